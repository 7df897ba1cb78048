"""Flags of the commands that call the exporter's API, and parsers for workload names, durations and times."""

import re
import time
from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from restart_loss.durations import parse_duration
from restart_loss.errors import UserError

Url = Annotated[
    str | None,
    Option(
        "--url",
        metavar="URL",
        help="The exporter's API. Put its token in RESTART_LOSS_API_TOKEN. [default: http://127.0.0.1:10098]",
    ),
]
Forwarded = Annotated[
    str | None,
    Option(
        "--forward",
        metavar="[NS/]KIND/NAME",
        help="Reach the exporter through kubectl port-forward, as in ops/deployment/restart-loss.",
    ),
]
Workloads = Annotated[
    str | None, Argument(metavar="WORKLOAD", help="Only this workload, such as deployment/extractor; by default all.")
]
Namespace = Annotated[str | None, Option("--namespace", "-n", metavar="NS", help="The workload's namespace.")]

_KINDS = ("deployment", "statefulset", "daemonset", "replicaset", "rollout", "cronjob", "deploymentconfig")
_SHORT_KINDS = dict(zip(("deploy", "sts", "ds", "rs", "ro", "cj", "dc"), _KINDS, strict=True))
_SHORT_KINDS |= {f"{kind}s": kind for kind in (*_KINDS, "job", "pod")}


def workload_filter(text: str | None, namespace: str | None) -> dict[str, str]:
    """Takes NAME, KIND/NAME as kubectl writes it, NAMESPACE/NAME as the alerts do, or NAMESPACE/KIND/NAME."""
    *before, name = (text or "").split("/")
    kind = before[-1].lower().partition(".")[0] if before else ""
    kind = _SHORT_KINDS.get(kind, kind)
    if len(before) > 2 or (text is not None and not name):
        raise UserError("write the workload as NAME or KIND/NAME, such as deployment/extractor")
    if len(before) == 2:
        namespace = before[0]
    elif before and not namespace and kind not in _SHORT_KINDS.values():
        namespace, kind = before[0], ""
    return {"namespace": namespace or "", "workload_kind": kind, "workload": name}


def namespace_like_a_kind(text: str | None, namespace: str | None) -> str:
    """Returns `jobs` for `jobs/x`, which `workload_filter` reads as a Job."""
    *before, _ = (text or "").split("/")
    return before[0] if len(before) == 1 and not namespace and before[0] in _SHORT_KINDS else ""


def seconds_in(text: str, flag: str) -> float:
    seconds = parse_duration(text if text[-1:].isalpha() else f"{text}s")
    if seconds is None:
        raise UserError(f"write {flag} as a duration, such as 90s, 10m or 1h30m")
    return seconds


def time_in(text: str, flag: str) -> float:
    """Takes a duration back from now, epoch seconds, or an ISO time, which is in UTC unless it says otherwise."""
    if (ago := parse_duration(text)) is not None:
        return max(time.time() - ago, 0)
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)
    except ValueError:
        raise UserError(
            f"write {flag} as 10m (ten minutes ago), as 2026-03-03T14:20:00Z, or in epoch seconds"
        ) from None
