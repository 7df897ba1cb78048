"""Picks the not-founds and the times that each correlation compares."""

from math import inf, nextafter

from restart_loss.engine.losses import Restart
from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import Death, Gap, Process
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.correlation import NO_NOT_FOUNDS, Correlation, correlate
from restart_loss.judge.intervals import Interval, merged, without
from restart_loss.judge.not_founds import Explained
from restart_loss.judge.policy import HOUR, RECENT


def around_restarts(state: WorkloadState, context: JudgeContext) -> Correlation | None:
    """Compares the not-founds around every restart of the last hour with those at other times."""
    if not context.deaths or context.deaths[-1].at <= context.now - 2 * HOUR:
        return None
    if not (times := [one.at for one in _not_founds(state)]):
        return NO_NOT_FOUNDS
    return correlate(times, map(context.restart_window, _deaths(context)), _observed(context, times))


def rollouts_with_a_surge(state: WorkloadState, context: JudgeContext, restarts: list[Restart]) -> list[str]:
    """Names the rollouts of the last 15 minutes after which not-founds surged."""
    return [
        restart.name
        for restart in restarts
        if restart.cause == "rollout"
        and any(death.at > context.now - RECENT for death in restart.deaths)
        and _surged_after(state, context, restart)
    ]


def _surged_after(state: WorkloadState, context: JudgeContext, rollout: Restart) -> bool:
    """The not-founds of any other restart do not count."""
    own = {death.id: death for death in rollout.deaths}
    not_founds = [one for one in _not_founds(state) if one.death in ("", *own)]
    if any(one.presumed for one in not_founds) and _some_id_survived(state, own):
        # The state outlived this rollout, so the ids that are gone were purged or expired.
        not_founds = [one for one in not_founds if not one.presumed]
    windows = merged(map(context.restart_window, rollout.deaths))
    rollouts = merged(context.restart_window(d) for d in _deaths(context) if d.cause == "rollout" and d.id not in own)
    others = [context.restart_window(death) for death in _deaths(context) if death.cause != "rollout"]
    # Time that two rollouts share counts for both, or each would hide the other's surge.
    observed = without(_observed(context, [one.at for one in not_founds]), merged(others + without(rollouts, windows)))
    return correlate((one.at for one in not_founds), windows, observed).significant


def _deaths(context: JudgeContext) -> list[Death]:
    return context.index.deaths_since(nextafter(context.now - 2 * HOUR, inf))


def _not_founds(state: WorkloadState) -> list[Explained]:
    """Each id's first not-found, and every one that carries no id."""
    firsts = (
        min((e for e in each if e.correlates), key=lambda e: e.at, default=None) for each in state.explained.values()
    )
    return [*filter(None, firsts), *state.idless_explained]


def _some_id_survived(state: WorkloadState, deaths: dict[str, Death]) -> bool:
    """Whether the new revision has answered for an id of a dead process. An old pod's answer shows nothing."""
    index = state.index
    replaced = {index.processes[d.process].revision for d in deaths.values() if d.process in index.processes}
    new = {process.id for process in index.processes.values() if process.revision not in replaced}
    verdicts = (verdict for death in deaths for verdict in index.current_verdicts_of(death).values())
    return any(
        event.kind == "alive" and event.process in new and event.last >= deaths[verdict.death].began_at
        for verdict in verdicts
        if verdict.outcome in ("survived", "resumed")
        for event in index.runs.get(verdict.run, ())
    )


def _observed(context: JudgeContext, times: list[float]) -> list[Interval]:
    index, now = context.index, context.now
    seen = (process.seen_at for process in index.processes.values())
    watched_since = index.derived("watched since", (Process,), lambda: min(seen, default=-inf))
    unseen = [(gap.at, gap.until) for gap in index.facts(Gap) if context.is_main(gap.process)]
    unseen += [(trait.at, trait.until) for trait in index.traits_of_kind("not_founds_shed")]
    # A node's clock may be ahead of this one.
    return without([(max(watched_since, now - HOUR), max([now, *times]))], merged(unseen))
