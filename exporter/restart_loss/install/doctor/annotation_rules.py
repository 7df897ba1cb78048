"""Says what is wrong with the `restart-loss/` annotations of one object."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from restart_loss.config.logs import LogSettings
from restart_loss.evidence import Workload
from restart_loss.outputs.alert_details import runs_to_page
from restart_loss.sources.kubernetes.state.own_metadata import PREFIX
from restart_loss.sources.kubernetes.to_evidence import interval_seconds
from restart_loss.sources.logs.parsing.match_counts import MatchCounts
from restart_loss.sources.logs.parsing.rule_cache import RuleCache
from restart_loss.sources.pod_index import Pod

NAMES = (
    "alert",
    "group",
    "ignore",
    "learn",
    "marks",
    "patterns",
    "protect",
    "routes",
    "secret",
    "step-interval",
    "unlearn",
)
# Also `restartloss/` and `restart-loss.io/`. No other product's prefix is so like ours.
_LIKE_OURS = re.compile(r"restart[-_.]?loss(?:\.\w+)?[/.](.*)", re.IGNORECASE | re.DOTALL)


class _RuleCheck(RuleCache):
    """Compiles routes and patterns as the exporter does, and keeps what it would refuse."""

    def __init__(self) -> None:
        self.refused: list[str] = []
        super().__init__(LogSettings(), lambda reason, count: None, MatchCounts())

    def _refuse(self, what: str, name: str, where: str, problem: str) -> None:
        self.refused.append(f"{PREFIX}{what}s: {name[:100]!r} is ignored: {problem}")


def mistakes(annotations: Mapping[str, str], containers: Collection[str]) -> Iterator[str]:
    """`containers` is empty if they are not known."""
    for key, text in annotations.items():
        if not (found := _LIKE_OURS.fullmatch(key)):
            continue
        if not key.startswith(PREFIX) or found[1] not in NAMES:
            close = get_close_matches(found[1].lower(), NAMES, n=1)
            fix = f"did you mean {PREFIX}{close[0]}?" if close else "remove it, or look its name up in docs/settings.md"
            yield f"{key[:100]} is not known, and is ignored: {fix}"
        elif problem := _fix_for_value(found[1], text.strip(), containers):
            yield f"{key}: {text[:100]!r} {problem}"
    if any(f"{PREFIX}{name}" in annotations for name in ("routes", "patterns")):
        check = _RuleCheck()
        check.for_pod(Pod(Workload("", "", ""), "", "", (), annotations=dict(annotations)))
        yield from check.refused


def misplaced(labels: Mapping[str, str]) -> Iterator[str]:
    for name in NAMES:
        if f"{PREFIX}{name}" in labels:
            yield f"{PREFIX}{name} is a label, which has no effect: make it an annotation"


def _fix_for_value(name: str, text: str, containers: Collection[str]) -> str | None:
    if not text:
        return None
    if name == "ignore" and text not in ("true", "false") and containers:
        unknown = [each for each in map(str.strip, text.split(",")) if each and each not in containers]
        choice = ", ".join(sorted(containers))
        return f'names no container {unknown[0][:70]}: write "true", or choose from {choice}' if unknown else None
    if name == "alert" and runs_to_page(text) is None:
        return 'is ignored, so every loss pages: write page, ticket, or the number of runs from which to page, as "5"'
    if name == "learn" and text.lower() not in ("true", "on", "yes", "false", "off", "no"):
        return 'is ignored: write "true" or "false"'
    if name == "protect" and text not in ("true", "nodes", "false"):
        return 'is ignored: write "true", "nodes" or "false"'
    if name == "step-interval" and interval_seconds(text) is None:
        return "is ignored: write a number of seconds above 0, or a time such as 90s, 15m or 2h"
    return None
