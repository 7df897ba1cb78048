"""`restart-loss report`: lists a running exporter's verdicts as a table, JSON, Markdown or CSV."""

import json
import sys
import time
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

from typer import Option

from restart_loss.cli import older_exporters
from restart_loss.cli.client_options import (
    Forwarded,
    Namespace,
    Url,
    Workloads,
    namespace_like_a_kind,
    time_in,
    workload_filter,
)
from restart_loss.cli.options import AsJson, Config
from restart_loss.outputs.models import DeathModel, Watched
from restart_loss.outputs.packed_list import PackedList, packed_in_order
from restart_loss.outputs.terminal import Listing, report_table, without_verdict

USUAL_RETENTION_HOURS = 72  # An older exporter does not say.
Form = StrEnum("Form", "table json markdown csv")
Outcome = StrEnum("Outcome", "lost stranded redone resumed survived delayed pending")


def report(
    workload: Workloads = None,
    namespace: Namespace = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="Only restarts since then, such as 1h (an hour ago) or 2026-03-03T14:20Z."),
    ] = None,
    outcome: Annotated[
        list[Outcome] | None,
        Option(
            "--outcome",
            metavar="OUTCOME",
            help=f"Only runs with this outcome; may be repeated. One of {', '.join(Outcome)}.",
        ),
    ] = None,
    form: Annotated[Form, Option("--format", help="How to print the result.")] = Form.table,
    as_json: AsJson = False,
    url: Url = None,
    forward: Forwarded = None,
    config: Config = None,
) -> None:
    """List the runs that restarts touched, and what to do about each."""
    from restart_loss.cli.client import connected
    from restart_loss.outputs.csv_report import runs_csv_in_parts
    from restart_loss.outputs.markdown import post_mortem

    workloads = workload_filter(workload, namespace)
    now = time.time()
    start = None if since is None else time_in(since, "--since")
    with connected(url, forward, workloads["namespace"], config) as client:
        workloads = client.as_watched(workloads, namespace_like_a_kind(workload, namespace))
        # Runs first, so that each one's death is in the list that follows.
        runs = packed_in_order(
            map(older_exporters.verdict, client.every("runs", **workloads, since=start, outcome=outcome)),
            lambda run: (run["died_at"], run["death"], run["id"]),
        )
        # A death whose time is revised between two pages is on both.
        deaths = PackedList(_once(map(older_exporters.death, client.every("deaths", **workloads, since=start))))
        suspected = not outcome and any(death["suspected"] for death in deaths)
        suspicions = PackedList(client.every("suspicions", **workloads, since=start) if suspected else ())
        watched: Watched = client.get("workloads", "sources_down", **workloads)
    result: Listing = {"deaths": deaths, "runs": runs, "suspicions": suspicions, **watched}
    form, hours = Form.json if as_json else form, watched.get("retention_hours", USUAL_RETENTION_HOURS)
    if start is not None and start < now - hours * 3600:
        note = f"Only the last {hours:g} hours are kept (retention_hours), so anything before that is missing here."
        # JSON and CSV have to stay readable for programs.
        print(f"{note}\n", file=sys.stdout if form in (Form.table, Form.markdown) else sys.stderr)
    if form is Form.json:
        sys.stdout.writelines(_json_in_parts(result))
    elif form is Form.csv:
        sys.stdout.writelines(runs_csv_in_parts(runs, without_verdict(suspicions, runs)))
    else:
        lines = post_mortem(result) if form is Form.markdown else report_table(result)
        sys.stdout.writelines(f"{line}\n" for line in lines)


def _once(deaths: Iterator[DeathModel]) -> Iterator[DeathModel]:
    seen = set()
    for death in deaths:
        if death["id"] not in seen:
            seen.add(death["id"])
            yield death


def _json_in_parts(result: Listing) -> Iterator[str]:
    """Gives what `json.dumps` would with an indent of 2, one item of a list at a time."""

    def indented(value: object, depth: int) -> str:
        return json.dumps(value, indent=2).replace("\n", "\n" + "  " * depth)

    for place, (name, value) in enumerate(result.items()):
        yield f"{',' if place else '{'}\n  {json.dumps(name)}: "
        if isinstance(value, PackedList):
            before = "["
            for item in value:
                yield f"{before}\n    {indented(item, 2)}"
                before = ","
            yield "[]" if before == "[" else "\n  ]"
        else:
            yield indented(value, 1)
    yield "\n}\n"
