"""What an alert says of each recent loss, beyond its count."""

from collections.abc import Iterable
from typing import NamedTuple

from restart_loss.engine.losses import Restart
from restart_loss.evidence import Rollout, Verdict, Workload, WorkloadMetadata
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import RECENT

SEEN_LATE = 5.0  # A new revision may be seen a little after the first deletion that it causes.


class Loss(NamedTuple):
    name: str
    cause: str
    revision: str  # The workload's at that time, so for a rollout the one that came in. Empty if it is not known.
    first_at: float
    last_at: float  # When the last of its restarts began. Only a `repeated_` loss has several.
    runs: int  # It does not fall as verdicts grow old, and is 0 for a surge of not-founds alone.


def describe_losses(
    index: EvidenceIndex,
    workload: Workload,
    causes: dict[str, str],
    restarts: list[Restart],
    lost: Iterable[Verdict],
    now: float,
) -> list[Loss]:
    """`causes` has the name and the cause of each loss."""
    if not causes:
        return []
    restart_of = {death.id: restart for restart in restarts for death in restart.deaths}
    names = {death.id: name for restart in restarts for name in [restart.name] for death in restart.deaths}
    began = {name: {restart_of[name].began_at} if names.get(name) == name else set() for name in causes}
    roots: dict[str, set[str]] = {name: set() for name in causes}
    for verdict in lost:
        name = names.get(verdict.death, verdict.death)
        if name not in causes and verdict.at > now - RECENT:
            name = f"repeated_{verdict.cause}"
        if name in causes:
            roots[name].add(verdict.root)
            began[name].add(restart.began_at if (restart := restart_of.get(verdict.death)) else verdict.died_at)
    losses = []
    for name, cause in causes.items():
        first, last = min(began[name], default=now), max(began[name], default=now)
        revision = _revision_at(index, workload, last + SEEN_LATE * (cause == "rollout"))
        losses.append(Loss(name, cause, revision, first, last, len(roots[name])))
    return losses


def _revision_at(index: EvidenceIndex, workload: Workload, at: float) -> str:
    rollouts = sorted((r for r in index.facts(Rollout) if r.workload == workload), key=lambda r: (r.at, r.revision))
    if not rollouts:
        metadata = index.fact(WorkloadMetadata, workload, "")
        return metadata.revision if metadata else ""
    if earlier := [rollout.revision for rollout in rollouts if rollout.at <= at]:
        # A StatefulSet's rollout is named after its revision and its generation.
        return earlier[-1].rsplit(".", 1)[0] if workload.kind == "StatefulSet" else earlier[-1]
    following = rollouts[0].revision
    return str(int(following) - 1) if following.isdecimal() else ""
