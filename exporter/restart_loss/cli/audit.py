"""`restart-loss audit`: ranks a running exporter's workloads by what a restart would lose."""

import json
from typing import Annotated

from typer import Option

from restart_loss.cli.client_options import Forwarded, Namespace, Url, Workloads, namespace_like_a_kind, workload_filter
from restart_loss.cli.options import AsJson, Config
from restart_loss.cli.report import Form
from restart_loss.errors import UserError
from restart_loss.outputs.models import Audit


def audit(
    workload: Workloads = None,
    namespace: Namespace = None,
    form: Annotated[Form, Option("--format", help="How to print the result.")] = Form.table,
    as_json: AsJson = False,
    url: Url = None,
    forward: Forwarded = None,
    config: Config = None,
) -> None:
    """Say which workloads would lose work in a restart, and how to fix each."""
    from restart_loss.cli.client import ExporterUnreachableError, connected
    from restart_loss.outputs.audit_report import audit_csv, audit_markdown, audit_table

    workloads = workload_filter(workload, namespace)
    with connected(url, forward, workloads["namespace"], config) as client:
        workloads = client.as_watched(workloads, namespace_like_a_kind(workload, namespace))
        try:
            result: Audit = client.get("audit", "workloads", **workloads)
        except ExporterUnreachableError:
            raise
        except UserError:
            client.get("workloads", "sources_down", **workloads)  # This fails too, unless only the route is missing.
            raise UserError("this exporter is from an older release, which has no audit: upgrade it") from None
    if as_json or form is Form.json:
        print(json.dumps(result, indent=2))
    elif form is Form.csv:
        print(audit_csv(result), end="")
    else:
        print(audit_markdown(result) if form is Form.markdown else audit_table(result))
