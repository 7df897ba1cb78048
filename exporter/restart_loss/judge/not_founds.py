"""Explains each "not found" answer: a restart, a misrouted request, a run that ended, or an unknown id."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from restart_loss.evidence import Explanation, RunEvent, Workload
from restart_loss.judge.affected_runs import AffectedRun, answers_both_ways, deaths_affecting
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.idless_requests import IdlessRequests
from restart_loss.judge.intervals import contains, merged
from restart_loss.judge.outcomes import weigh_not_founds
from restart_loss.judge.policy import SKEW
from restart_loss.judge.run_state import kind_of, signs_of_life, state_after

WAIT_FOR_A_DEATH = 10.0  # A crash shows in a peer's 404 before it shows in the API.


class Explained(NamedTuple):
    workload: Workload
    at: float
    explanation: Explanation
    held: bool = False  # It may yet become `restart`, so it is not counted.
    presumed: bool = False  # The expiry is assumed, not seen, so the correlation still counts it.
    death: str = ""  # The death that it is tied to, if any.

    @property
    def correlates(self) -> bool:
        return self.presumed or self.explanation in ("restart", "unknown_id")


def explain_run(context: JudgeContext, idless: IdlessRequests, run: str) -> list[Explained]:
    """Returns the run's earliest not-found for each explanation that applies."""
    events = context.index.runs[run]
    if not any(verdict.outcome == "lost" for verdict in context.index.current_verdicts_on(run).values()):
        # A surge of not-founds can page, so those that were read by a guess count only once they are a loss.
        events = tuple(event for event in events if not (event.about.lesson or event.about.status))
    if events and run in context.index.unknown_ids:
        return [_of_unknown_id(context, idless, events[0])]
    affected_by = list(deaths_affecting(context, run))
    explained = [e for event in events if event.kind == "not_found" for e in _of_known(context, event, affected_by)]
    return list({e.explanation: e for e in sorted(explained, key=lambda e: e.at, reverse=True)}.values())


def explain_idless(context: JudgeContext, idless: IdlessRequests) -> Iterator[tuple[RunEvent, Explained]]:
    if not idless.not_founds:
        return
    recent = [death for death in context.deaths if idless.window(death)[1] >= idless.not_founds[0].at]
    windows = merged(idless.window(death) for death in recent if idless.began_with(death))
    terminating_since = _terminating_since(context)
    for event in idless.not_founds:
        if contains(windows, event.at):
            yield event, Explained(event.workload, event.at, "restart")
        else:
            held = _is_fresh(context, event) or event.at >= terminating_since
            yield event, Explained(event.workload, event.at, "unknown_id", held)


def _of_unknown_id(context: JudgeContext, idless: IdlessRequests, event: RunEvent) -> Explained:
    if death := idless.unlogged_runs.get(event.run):
        unsettled = not idless.has_waited_for_unlogged_runs(death)
        return Explained(event.workload, max(event.at, death.began_at), "restart", unsettled, death=death.id)
    held = _is_fresh(context, event) or event.at >= _terminating_since(context)
    return Explained(event.workload, event.at, "unknown_id", held)


def _of_known(context: JudgeContext, event: RunEvent, affected_by: list[AffectedRun]) -> Iterator[Explained]:
    for affected in affected_by:
        if event in affected.not_founds:
            at = max(event.at, affected.death.began_at)
            if weigh_not_founds(context, affected) == "proof":
                yield Explained(event.workload, at, "restart", death=affected.death.id)
            else:
                yield Explained(event.workload, at, "ended", presumed=not affected.finished, death=affected.death.id)
            if event.at >= affected.death.began_at - SKEW:
                return
            break
    yield _without_a_death(context, event)


def _without_a_death(context: JudgeContext, event: RunEvent) -> Explained:
    def explained(explanation: Explanation, *, held: bool = False, presumed: bool = False) -> Explained:
        return Explained(event.workload, event.at, explanation, held or _is_fresh(context, event), presumed)

    events = context.events_of(event.run)
    if state_after(
        [other for other in events if other.at <= event.at + SKEW * (other.process != event.process)]
    ).closing:
        return explained("ended")
    life = signs_of_life(events, kind_of(events))
    earlier = [other for other in life if other.at <= event.at]
    several_workers = context.has_trait("several_workers", event.process) or answers_both_ways(life, event)
    if not earlier:
        elsewhere = life and life[0].kind == "alive" and (several_workers or life[0].process != event.process)
        return explained("misrouted" if elsewhere else "unknown_id")
    owner = max(earlier, key=lambda other: min(other.last, event.at)).process
    if not owner or context.shared_lately:
        return explained("ended", presumed=True)
    if owner == event.process:
        return explained("misrouted" if several_workers else "ended")
    if any(
        other.kind == "not_found"
        and other.process == owner
        and other.at < event.at
        and not answers_both_ways(life, other)
        for other in events
    ):
        return explained("ended")
    end = context.index.end_of(owner)
    if end is not None and end < event.at:
        return explained("unknown_id")
    process = context.index.processes.get(owner)
    terminating_at = process.terminating_at if process and end is None else None
    return explained("misrouted", held=terminating_at is not None and event.at >= terminating_at - SKEW)


def _is_fresh(context: JudgeContext, event: RunEvent) -> bool:
    return context.is_before(event.at + WAIT_FOR_A_DEATH)


def _terminating_since(context: JudgeContext) -> float:
    return min(context.terminations, default=inf) - SKEW
