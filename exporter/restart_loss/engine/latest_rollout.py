"""Counts the harm of a workload's latest attempt at a rollout, however long ago it began. Argo's gate reads this."""

from math import inf
from operator import attrgetter

from restart_loss.evidence import Death, Rollout, Workload
from restart_loss.judge.evidence_index import EvidenceIndex

HARMS = ("lost", "stranded", "redone")
SLACK = 3.0  # A rollout may be noticed a moment after its first death.


def harmed_runs(index: EvidenceIndex, workload: Workload) -> dict[tuple[str, ...], int]:
    """By outcome. Empty until the attempt has replaced a process."""
    deaths = {death.id for death in _deaths_of_latest_attempt(index, workload)}
    if not deaths:
        return {}
    own = [verdict for death in deaths for verdict in index.current_verdicts_of(death).values()]
    harmed: dict[tuple[str, ...], int] = {(harm,): len({v.root for v in own if v.outcome == harm}) for harm in HARMS}
    return harmed | {("suspected",): sum(each.count for each in index.suspicions() if each.death in deaths)}


def _deaths_of_latest_attempt(index: EvidenceIndex, workload: Workload) -> list[Death]:
    """Those of any cause, since a crash of the new revision counts against it too."""
    if not index.derived("rolled out", (Death,), lambda: "rollout" in map(attrgetter("cause"), index.deaths)):
        return []
    began = max((r.at - SLACK for r in index.facts(Rollout) if r.workload == workload), default=-inf)
    deaths = sorted(
        (death for death in index.deaths_since(began) if death.workload == workload and death.began_at >= began),
        key=lambda death: (death.began_at, death.id),
    )
    # A retry after an abort keeps its revision, and a rollout may have begun unwatched. Only their deaths show them.
    attempt: list[Death] = []
    target = ""
    for death in reversed([death for death in deaths if death.cause == "rollout"]):
        revision = death.detail.get("new_revision", "")
        if death.detail.get("change") == "abort" or (target and revision not in ("", target)):
            began = -inf
            break
        attempt.append(death)
        target = target or revision
    if not attempt:
        return []
    since = began if began > -inf else attempt[-1].began_at
    return attempt + [death for death in deaths if death.cause != "rollout" and death.began_at >= since]
