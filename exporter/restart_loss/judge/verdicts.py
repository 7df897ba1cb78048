"""Combines the decisions on single runs into one verdict for each tree of runs and each death."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from restart_loss.evidence import NO_DETAILS, Death, Suspicion, Verdict, WorkLost
from restart_loss.judge import side_effects
from restart_loss.judge.affected_runs import AffectedRun, deaths_affecting
from restart_loss.judge.before_watching import verdict_before_watching
from restart_loss.judge.context import LONGEST_RESTART_WINDOW, JudgeContext
from restart_loss.judge.idless_requests import IdlessRequests
from restart_loss.judge.learned import decide_with_lessons
from restart_loss.judge.outcomes import (
    MAY_BE_MISROUTED,
    PENDING,
    RESTARTED,
    RESULT_LOST,
    UNLOGGED_RUN,
    Decision,
)
from restart_loss.judge.replay_safety import replay_safety
from restart_loss.judge.run_state import OPENINGS

WORST_FIRST = ("lost", "stranded", "redone", "pending", "delayed", "survived", "resumed")
Judged = tuple[AffectedRun, Decision]


def judge_tree(
    context: JudgeContext, idless: IdlessRequests, root: str, since: float = -inf
) -> tuple[list[Verdict], list[Suspicion]]:
    """Deaths up to `since` are left out."""
    if root in context.index.unknown_ids:
        death = idless.unlogged_runs.get(root)
        if death is None:
            return [], []
        waited = idless.has_waited_for_unlogged_runs(death)
        if waited and idless.may_be_misrouted(root, death):
            return [], [Suspicion(death.workload, context.now, death.id, death.at, root, MAY_BE_MISROUTED, context.now)]
        return [_on_unlogged_run(context, root, death, UNLOGGED_RUN if waited else PENDING)], []
    by_death: defaultdict[str, list[Judged]] = defaultdict(list)
    suspicions: dict[str, Suspicion] = {}
    for run in context.index.tree(root):
        for affected, decision in _decisions(context, idless, run, since):
            death = affected.death
            if decision.outcome:
                by_death[death.id].append((affected, decision))
            if decision.suspicion and death.id not in suspicions:
                suspicions[death.id] = Suspicion(
                    death.workload, context.now, death.id, death.at, run, decision.suspicion, context.now
                )
    verdicts = [_on_tree(context, root, judged) for judged in by_death.values()]
    if not verdicts and not suspicions and (verdict := verdict_before_watching(context, root)):
        return [verdict], []
    # A rollout that takes the root's pod and then a child's has still lost one tree.
    root_lost_at = [v.died_at for v in verdicts if v.run == root and v.outcome == "lost"]

    def is_apart(judged: Verdict | Suspicion) -> bool:
        return all(abs(judged.died_at - at) > LONGEST_RESTART_WINDOW for at in root_lost_at)

    known = {verdict.death for verdict in verdicts if verdict.outcome not in ("pending", "survived")}
    return (
        [verdict for verdict in verdicts if verdict.run == root or is_apart(verdict)],
        [suspicion for suspicion in suspicions.values() if suspicion.death not in known and is_apart(suspicion)],
    )


def _decisions(
    context: JudgeContext, idless: IdlessRequests, run: str, since: float
) -> Iterator[tuple[AffectedRun, Decision]]:
    gone_at = gone_until = -inf
    for affected in deaths_affecting(context, run, since):
        # A successor can die first, while the process that it took over from is slow to exit or its exit is estimated.
        handed_over = affected.run_kind == "work" and any(
            event.kind in OPENINGS and event.at < gone_at for event in affected.later
        )
        if affected.death.at < gone_until and not handed_over:
            continue  # An earlier death took it, and nothing had picked it up.
        decision = decide_with_lessons(context, idless, affected)
        if decision and not handed_over:
            gone_at, gone_until = affected.death.at, min((event.at for event in affected.later), default=inf) - 1
        if decision:
            yield affected, decision


def _on_tree(context: JudgeContext, root: str, judged: list[Judged]) -> Verdict:
    affected, decision = judged[0]
    worst = min(
        (candidate for _, candidate in judged),
        key=lambda candidate: (WORST_FIRST.index(candidate.outcome), candidate.certainty or ""),
    )
    # A root that goes on makes new children, and leaves the old ones open for ever.
    root_decides = affected.run == root and affected.run_kind == "work" and not affected.finished
    if not root_decides or (worst.certainty == "confirmed" and decision.outcome in ("pending", "lost")):
        decision = worst
    assert decision.outcome is not None
    below = context.index.tree(affected.run)[1:] if affected.run in context.index.children else []
    others = [other.run for other, _ in judged[1:]]
    replay, tools = replay_safety(context, affected, list(dict.fromkeys(below + others)))
    start = affected.state.start.about if affected.state.start else NO_DETAILS
    from_checkpoint = decision is not RESTARTED and decision.outcome != "lost"
    may_not_have_begun = start.presumed and decision.outcome == "delayed"
    expected, behaviour = decision.redelivery, context.queue_behaviour(affected.death)
    return Verdict(
        workload=affected.death.workload,
        at=context.now,
        revised_at=context.now,
        run=affected.run,
        root=root,
        death=affected.death.id,
        died_at=affected.death.at,
        cause=affected.death.cause,
        outcome=decision.outcome,
        certainty=decision.certainty,
        reason=decision.reason,
        replay=replay,
        tools=tools,
        repeated_tools=side_effects.repeated_in_tree(context.index, affected) if decision.outcome == "redone" else (),
        children=tuple(others),
        rests_on_timing=affected.rests_on_timing,
        input=start.input,
        workflow=start.workflow,
        work_lost=WorkLost()
        if may_not_have_begun
        else side_effects.work_lost(affected, from_checkpoint=from_checkpoint),
        tools_in_flight=side_effects.tools_in_flight(affected.state, affected.before)
        if decision.outcome == "stranded"
        else (),
        has_checkpoint=expected is None,
        due_at=expected.due_at if expected else None,
        overdue_at=expected.overdue_at(affected.death) if expected else None,
        prevention=behaviour.prevention or None if behaviour and decision.outcome == "lost" else None,
        redelivered=decision is RESTARTED and not (affected.state.waiting or affected.forced_end) and bool(behaviour),
        result_lost=decision is RESULT_LOST,
        picked_up_after=_pickup_delay(context, affected),
    )


def _pickup_delay(context: JudgeContext, affected: AffectedRun) -> float | None:
    """A start that follows a not-found is the caller's own retry, which says nothing of how the workload recovers."""
    if affected.run_kind != "work" or not affected.later:
        return None
    picked_up_at, replaced_at = affected.later[0].at, context.replaced_at(affected.death)
    if replaced_at is None or any(event.at < picked_up_at for event in affected.not_founds):
        return None
    return round(max(picked_up_at - replaced_at, 0.0), 1)


def _on_unlogged_run(context: JudgeContext, run: str, death: Death, decision: Decision) -> Verdict:
    assert decision.outcome is not None
    return Verdict(
        workload=death.workload,
        at=context.now,
        revised_at=context.now,
        run=run,
        root=run,
        death=death.id,
        died_at=death.at,
        cause=death.cause,
        outcome=decision.outcome,
        certainty=decision.certainty,
        reason=decision.reason,
        rests_on_timing=True,
    )
