"""`restart-loss gate`: polls the exporter before or after a deploy, and turns its answer into an exit status."""

import json
import sys
import time
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option

from restart_loss.cli import older_exporters
from restart_loss.cli.client_options import (
    Forwarded,
    Namespace,
    Url,
    namespace_like_a_kind,
    seconds_in,
    time_in,
    workload_filter,
)
from restart_loss.cli.options import AsJson, Config
from restart_loss.errors import UserError
from restart_loss.outputs.formatting import plain
from restart_loss.outputs.models import Gate
from restart_loss.outputs.terminal import columns, name_of, outcome_of, replay_in_words, tools_of

Harm = StrEnum("Harm", "lost stranded redone")

ASK_EVERY = 0.5
CONFIRM_FOR = 2.0  # The exporter may be a moment behind a deploy or a job that has only just begun.
REMIND_EVERY = 30.0
_FINAL = ("pass", "fail", "blind")
_EXIT_STATUS_AND_LABEL = {
    "pass": (0, "PASS"),
    "fail": (1, "FAIL"),
    "blind": (3, "BLIND"),
    "down": (3, "BLIND"),
    "waiting": (4, "TIMED OUT"),
}


def gate(
    workload: Annotated[
        str | None, Argument(metavar="WORKLOAD", help="The workload, such as deployment/extractor.")
    ] = None,
    before: Annotated[
        bool, Option("--before", help="Before a deploy: wait until a restart would harm no run.")
    ] = False,
    after: Annotated[
        bool, Option("--after", help="After a deploy: wait for its verdicts, and fail if work was lost.")
    ] = False,
    node: Annotated[
        str | None, Option(metavar="NAME", help="Before a drain: wait until it would harm no run on this node.")
    ] = None,
    allow: Annotated[
        list[Harm] | None,
        Option(metavar="OUTCOME", help="Pass in spite of lost, stranded or redone runs; may be repeated."),
    ] = None,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Pass if the workload does not exist yet, or has had no rollout.")
    ] = False,
    since: Annotated[
        str | None, Option(metavar="TIME", help="With --after: when the deploy began, such as 10m (ten minutes ago).")
    ] = None,
    timeout: Annotated[str, Option(metavar="DURATION", help="How long to wait before giving up.")] = "30m",
    namespace: Namespace = None,
    as_json: AsJson = False,
    url: Url = None,
    forward: Forwarded = None,
    config: Config = None,
) -> None:
    """Hold a deploy while runs are at risk, or fail one that lost work.

    \b
    Exit status:
      0  Pass.
      1  Work was lost.
      2  The command has a mistake.
      3  The gate cannot tell: it cannot see the runs, or it only suspects harm.
      4  The time ran out.
    """
    from restart_loss.cli.client import ExporterUnreachableError, connected

    if node is not None and (after or not node):
        raise UserError("--node takes the name of a node that is about to be drained, and does not go with --after")
    if workload is None and not node:
        raise UserError("name a workload, such as deployment/extractor, or give --node")
    before = before or bool(node)
    if before == after:
        raise UserError("give --before (wait until no run is at risk) or --after (fail if the deploy lost work)")
    if before and since is not None:
        raise UserError("--since says when a deploy began, so it goes with --after")
    workloads, longest = workload_filter(workload, namespace), seconds_in(timeout, "--timeout")
    start = None if since is None else time_in(since, "--since")
    question = {"phase": "before" if before else "after", "since": start, "node": node, "allow": allow}
    question["missing_ok"] = missing_ok or None  # An older exporter refuses a parameter that it does not know.

    with connected(url, forward, workloads["namespace"], config) as client:

        def ask() -> Gate:
            try:
                meant = client.as_watched(workloads, namespace_like_a_kind(workload, namespace))
                return older_exporters.gate(client.get("gate", "state", **meant, **question))
            except ExporterUnreachableError as error:
                # A sidecar is replaced by the very deploy that it judges.
                return {"state": "down", "message": str(error), "incident": None, "runs": [], "suspicions": []}

        answer = _wait(ask, longest)
    status, word = _EXIT_STATUS_AND_LABEL[answer["state"]]
    if as_json:
        print(json.dumps(answer, indent=2))
    else:
        harmed = columns(
            (
                "",
                run["id"],
                outcome_of(run),
                f"replay {replay_in_words(run)}",
                f"effects: {tools_of(run)}",
            )
            for run in answer["runs"]
        )
        suspected = columns(("", name_of(one), one["suspected_reason"]) for one in answer["suspicions"])
        print(plain(f"{'SUSPECTED' if suspected else word}: {answer['message']}"), *harmed, *suspected, sep="\n")
    raise Exit(status)


def _wait(ask: Callable[[], Gate], longest: float) -> Gate:
    """Gives the first final answer that holds for a moment, or the last one when the time is up."""
    began = time.monotonic()
    current, current_since = None, 0.0
    shown, shown_at = "", 0.0
    while True:
        answer, waited = ask(), time.monotonic() - began
        if (answer["state"], answer["incident"]) != current:
            current, current_since = (answer["state"], answer["incident"]), waited
        if answer["state"] in _FINAL:
            if waited >= current_since + CONFIRM_FOR:
                return answer
        elif waited >= longest:
            return answer
        elif answer["message"] != shown or waited >= shown_at + REMIND_EVERY:
            shown, shown_at = answer["message"], waited
            print(plain(f"[{int(waited) // 60}:{int(waited) % 60:02}] {shown}"), file=sys.stderr, flush=True)
        time.sleep(ASK_EVERY)
