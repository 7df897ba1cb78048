"""`restart-loss explain`: asks a running exporter about one run."""

import json
import sys
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Exit, Option

from restart_loss.cli import older_exporters
from restart_loss.cli.client_options import Forwarded, Namespace, Url, namespace_like_a_kind, workload_filter
from restart_loss.cli.options import AsJson, Config
from restart_loss.errors import UserError


def explain(
    run: Annotated[str, Argument(metavar="RUN", help="The run's id. Put `--` before one that begins with a dash.")],
    workload: Annotated[
        str | None, Option(metavar="NAME", help="The run's workload, if several workloads have a run with this id.")
    ] = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
    url: Url = None,
    forward: Forwarded = None,
    config: Config = None,
) -> None:
    """Say what became of one run, and what to do about it.

    It also lists the evidence. It exits with 1 if the exporter knows no run with this id.
    """
    from restart_loss.cli.client import NotFoundError, connected
    from restart_loss.outputs.explain_text import explanation
    from restart_loss.outputs.formatting import plain

    if not run:
        raise UserError("the run's id is empty: `restart-loss report` lists the ids")
    workloads = workload_filter(workload, namespace)
    with connected(url, forward, workloads["namespace"], config) as client:
        workloads = client.as_watched(workloads, namespace_like_a_kind(workload, namespace))
        try:
            found = client.get(f"runs/{quote(run, safe='', errors='replace')}", "advice", **workloads)
        except NotFoundError as error:
            print(f"restart-loss: {plain(error)}", file=sys.stderr)
            raise Exit(1) from None
    print(json.dumps(found, indent=2) if as_json else explanation(older_exporters.run_detail(found)))
