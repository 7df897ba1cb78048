"""Counts a workload's verdicts of the last 15 minutes, and keeps the counts until one of them can change."""

from collections import defaultdict
from math import inf
from typing import NamedTuple

from restart_loss.engine import latest_rollout, losses
from restart_loss.engine.loss_details import Loss, describe_losses
from restart_loss.engine.losses import Restart
from restart_loss.evidence import Death, Process, Rollout, Suspicion, Verdict, Workload, WorkloadMetadata
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import RECENT

_Labels = tuple[str, ...]


class RecentHarm(NamedTuple):
    counted_at: float
    oldest: float  # When the oldest of these verdicts was first judged.
    lost_trees: int
    by_outcome: dict[_Labels, int]  # By outcome, certainty and cause.
    by_loss: dict[_Labels, int]  # By the name of the loss and its cause.
    repeated_effects: int
    restarts: list[Restart]  # Includes those with a recent loss, and the recent rollouts.
    lost: list[Verdict]  # The recent ones, and all of those restarts.
    losses: list[Loss]
    rollout_runs: dict[_Labels, int]


def recent_harm(index: EvidenceIndex, workload: Workload, now: float) -> RecentHarm:
    sources = Verdict, Suspicion, Death, Process, Rollout, WorkloadMetadata
    known: dict[Workload, RecentHarm] = index.derived("harm", sources, dict)
    harm = known.get(workload)
    if harm is None or now < harm.counted_at or harm.oldest <= now - RECENT:
        harm = known[workload] = _counted(index, workload, now)
    return harm


def by_outcome(verdicts: list[Verdict]) -> dict[_Labels, int]:
    """Counts trees, by outcome, certainty and cause."""
    roots: defaultdict[_Labels, set[str]] = defaultdict(set)
    for verdict in verdicts:
        roots[verdict.outcome, verdict.certainty or "", verdict.cause].add(verdict.root)
    return {labels: len(each) for labels, each in roots.items()}


def _counted(index: EvidenceIndex, workload: Workload, now: float) -> RecentHarm:
    since = now - RECENT
    judged = (v for death in index.deaths_judged_since(since) for v in index.current_verdicts_of(death).values())
    recent = [verdict for verdict in judged if verdict.at > since and verdict.workload == workload]
    harmful = {verdict.death for verdict in recent if verdict.outcome == "lost"}
    deaths = [death for name in harmful if (death := index.fact(Death, workload, name))]
    deaths += (d for d in index.deaths_since(since) if d.cause == "rollout" and d.workload == workload)
    restarts = losses.restarts_around(index, workload, deaths)
    lost = [
        verdict
        for death in harmful.union(death.id for restart in restarts for death in restart.deaths)
        for verdict in index.current_verdicts_of(death).values()
        if verdict.outcome == "lost" and verdict.workload == workload
    ]
    by_loss = losses.recent_losses(restarts, lost, now)
    return RecentHarm(
        counted_at=now,
        oldest=min([verdict.at for verdict in recent], default=inf),
        lost_trees=len({verdict.root for verdict in recent if verdict.outcome == "lost"}),
        by_outcome=by_outcome(recent),
        by_loss=by_loss,
        repeated_effects=sum(len(verdict.repeated_tools) for verdict in recent),
        restarts=restarts,
        lost=lost,
        losses=describe_losses(index, workload, {labels[0]: labels[1] for labels in by_loss}, restarts, lost, now),
        rollout_runs=latest_rollout.harmed_runs(index, workload),
    )
