"""Finds the deaths that affected a run: those of processes in which the run was still open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from restart_loss.evidence import Death, RunEvent
from restart_loss.judge.context import LATE_EVIDENCE, JudgeContext
from restart_loss.judge.deliveries import HOLDS, SHOWN_AGAIN_WITHIN, Delivery, as_logged, deliveries_in
from restart_loss.judge.policy import SKEW, SLACK
from restart_loss.judge.polling import was_collected
from restart_loss.judge.run_state import (
    CLOSINGS,
    OPENINGS,
    RunKind,
    RunState,
    is_work,
    kind_of,
    signs_of_life,
    state_after,
)
from restart_loss.judge.shutdown_ends import Likelihood, is_during_shutdown, is_unfinished_end

# An id that a container's workers have not found for longer than this is gone, not misrouted.
LONGEST_MISROUTING = 30.0
_WAITS = ("queued", "requeued")


@dataclass
class AffectedRun:
    """A run that a process held when it died: it was open, the shutdown ended it, or its result was uncollected."""

    run: str
    death: Death
    run_kind: RunKind
    before: list[RunEvent]
    state: RunState
    later: list[RunEvent]  # Signs of life from other processes.
    not_founds: list[RunEvent]  # The not-founds that the death may have caused.
    settled_at: float
    rests_on_timing: bool = False
    may_be_elsewhere: bool = False  # A process that still lives could be its owner.
    finished: RunEvent | None = None  # Its end, if only its result was left to lose.
    forced_end: Likelihood | None = None  # If it ended unfinished in the shutdown: whether the shutdown did that.

    @property
    def has_begun(self) -> bool:
        """False for a job that its worker had only fetched."""
        taken_at = max((event.at for event in self.before if event.kind == "queued"), default=None)
        return taken_at is None or any(e.at >= taken_at and is_work(e) and e.kind not in _WAITS for e in self.before)

    @property
    def is_uncertain(self) -> bool:
        """Whether it may only have been waiting, or have been in another worker of the container."""
        return self.state.latest is not None and self.state.latest.about.uncertain

    @property
    def route(self) -> str:
        """The lesson by which its polls were read. Empty for a built-in route or a user's."""
        polls = (event for event in (*self.before, *self.not_founds) if event.source in ("access", "proxy"))
        return next((event.about.lesson for event in polls), "")

    @property
    def ended_by_itself(self) -> bool:
        return self.finished is not None or self.forced_end == "unlikely"


def deaths_affecting(context: JudgeContext, run: str, since: float = -inf) -> Iterator[AffectedRun]:
    """Yields the run once for each death after `since` that affected it, earliest death first."""
    events = context.events_of(run)
    run_kind = kind_of(events)
    life = signs_of_life(events, run_kind)
    owners = {event.process for event in life if event.process}
    if any(event.kind in HOLDS for event in events):
        yield from (affected for affected in _in_a_broker(context, events) if affected.death.at > since)
    elif owners and life[-1].source == "store" and any(event.kind == "resumed" and not event.process for event in life):
        yield from (affected for affected in _owned_until_resumed(context, events, life) if affected.death.at > since)
    elif owners:
        deaths = [death for owner in owners for death in context.index.deaths_in.get(owner, ()) if death.at > since]
        for death in sorted(deaths, key=lambda death: (death.at, death.id)):
            if affected := _owned(context, events, life, run_kind, death):
                yield affected
    elif life and run_kind == "work":
        for death in context.index.deaths_since(max(life[0].at - SLACK, since)):
            near = death.at + 1 >= life[0].at and death.at > since and death.workload == life[0].workload
            if near and context.is_main(death.process) and (affected := _by_timing(context, events, life, death)):
                yield affected


def _owned_until_resumed(
    context: JudgeContext, events: Sequence[RunEvent], life: list[RunEvent]
) -> Iterator[AffectedRun]:
    """Handles a run that a store shows as resumed. The store may not name the new owner until the next checkpoint."""
    for death in context.deaths:
        earlier = [event for event in life if event.at <= death.at + SLACK]
        unowned = earlier and earlier[-1].kind == "resumed" and not earlier[-1].process
        if unowned and all(event.source == "store" for event in earlier):
            near = death.workload == life[0].workload and context.is_main(death.process)
            affected = _by_timing(context, events, life, death) if near else None
        else:
            affected = _owned(context, events, life, "work", death)
        if affected:
            yield affected


def _in_a_broker(context: JudgeContext, events: Sequence[RunEvent]) -> Iterator[AffectedRun]:
    """Handles a job that a broker's store shows. Where the worker's log shows the same delivery, that comes first."""
    unlogged = [one for one in deliveries_in(events) if not one.is_logged and not one.ended_normally]
    owners = {event.process for event in events if event.process and event.source != "store"}
    for death in context.deaths if unlogged or not owners.isdisjoint(context.index.deaths_in) else ():
        affected = None
        if death.process in owners:
            logged = as_logged(events, death, log_shows_ends=context.has_trait("shows_ends", death.process))
            run_kind = kind_of(logged)
            affected = _owned(context, logged, signs_of_life(logged, run_kind), run_kind, death)
        for delivery in reversed(unlogged):
            if not affected or affected.run_kind != "work":
                affected = _by_delivery(context, events, delivery, death) or affected
        if affected:
            yield affected


def _by_delivery(
    context: JudgeContext, events: Sequence[RunEvent], delivery: Delivery, death: Death
) -> AffectedRun | None:
    taken = delivery.taken
    if taken.at > death.at + 1 or taken.workload != death.workload or not context.is_main(death.process):
        return None
    ends = (
        {taken.process: (death.at, death.id)} if taken.process else _ends_of_possible_owners(context, death, taken.at)
    )
    if death.process not in ends:
        return None
    settled_at = context.settled_at(death, context.settle_time(death.workload))
    if not delivery.was_cut_off_by(death):
        is_the_owner = not death.other_workers and max(ends.values()) == (death.at, death.id)
        if not is_the_owner or delivery.is_explained:
            return None
        if not delivery.was_shown_after(death):
            # It may have ended just before the death, unseen, as when a sidecar stops with its pod.
            settled_at = max(settled_at, context.settled_at(death, SHOWN_AGAIN_WITHIN))
            if delivery.following or not context.is_before(settled_at):
                return None
    before = [event for event in delivery.events if event.at <= death.at + SLACK and event.kind not in CLOSINGS]
    logs_its_jobs = context.has_trait("shows_work", death.process) and context.has_trait("shows_ends", death.process)
    if logs_its_jobs and not taken.process:
        # The process would have logged its start, so it had at most fetched it.
        if not any(event.kind == "held" for event in delivery.events):
            return None
        before[0] = replace(taken, kind="queued")
    later = [event for event in delivery.following if is_work(event) and event.kind != "requeued"]
    not_founds = _tied_not_founds(context, events, death)
    return AffectedRun(
        taken.run, death, "work", before, state_after(before), later, not_founds, settled_at, not taken.process
    )


def answers_both_ways(life: Sequence[RunEvent], not_found: RunEvent) -> bool:
    """Whether the container found the run both before and after this not-found.

    That shows that it has several workers, and that only one of them has the run.
    """
    own = [event for event in life if event.process == not_found.process]
    return bool(own) and own[0].at < not_found.at < max(event.last for event in own)


def _owned(
    context: JudgeContext, events: Sequence[RunEvent], life: list[RunEvent], run_kind: RunKind, death: Death
) -> AffectedRun | None:
    own = [event for event in life if event.process == death.process and _is_in(event, death)]
    if not own:
        return None
    died_at = inf if death.worker is None else death.at
    last_here = min(max(event.last for event in own), died_at)
    opened_at = max((event.at for event in own if event.kind in OPENINGS or event.kind == "queued"), default=own[0].at)

    def is_later(event: RunEvent) -> bool:
        if event.about.presumed:
            return False  # Only a line can show that it came back.
        if not event.process:
            return event.at > death.at + (0 if event.kind == "resumed" else SLACK)
        if _is_in(event, death):
            return event.worker is None and event.last > died_at
        # The other node's clock may be behind.
        return event.last > last_here or (event.last > max(last_here - SKEW, opened_at) and run_kind == "work")

    # Most events of a run that has been through many deaths are plainly older, and need no closer look.
    old_until = min(last_here - SKEW, death.at)
    later = [event for event in life if (event.until or event.at) > old_until and is_later(event)]
    if later and later[0].at < _trouble_began_at(context, death) - SKEW and later[0].process:
        spans_the_death = later[0].process == death.process and later[0].last > died_at
        if not spans_the_death:
            return None  # The run had moved to another process before this one began to die.
    if death.worker is not None and own[-1].about.uncertain and _was_another_workers(context, events, death):
        return None
    one_of_several = death.other_workers > 0 and own[-1].worker is None
    if one_of_several and later and later[0].process == death.process and later[0].kind not in OPENINGS:
        return None  # Another worker has it.

    not_founds = _tied_not_founds(context, events, death)
    picked_up_at = next((e.at for e in later if e.kind in OPENINGS and run_kind == "work"), inf)

    def is_before(event: RunEvent) -> bool:
        if _is_in(event, death):
            return True
        if event.kind == "ended" and any(not_found.at <= event.at for not_found in not_founds):
            return False  # A caller tidying up after the loss.
        if event.kind in CLOSINGS and event.at > max(picked_up_at, death.began_at):
            return False  # The end of the next attempt. A lost node's death is declared minutes after it stopped.
        if event.kind in CLOSINGS or not event.process:
            return event.at <= death.at + SLACK and (event not in later or event.at <= death.began_at)
        return event.at <= last_here and event not in later

    before = [
        event
        for event in events
        if event.kind != "not_found"
        and (((event.until or event.at) <= old_until and event.kind not in CLOSINGS) or is_before(event))
    ]
    state = state_after(before)
    finished, forced_end = None, None
    if state.waiting and state.waiting.kind == "requeued" and not is_during_shutdown(state.waiting, death):
        return None  # It was back with its broker before the process began to die.
    if state.closing and state.closing.kind == "abandoned" and state.closing.at >= death.began_at - SKEW:
        state = state_after(before := [event for event in before if event.at < state.closing.at])
    if end := state.closing:
        ordinary = any(
            event.about.ordinary_end or event.kind == "finished" for event in before if event.at >= end.at - 1
        )
        if is_unfinished_end(end) and is_during_shutdown(end, death) and not ordinary:
            forced_end = context.shutdown_ends(death).forced(end)
            if forced_end != "likely" and end.kind == "failed" and was_collected(events, end):
                not_founds = []  # Its caller has had the error, and the id may expire like any other.
            before = [event for event in before if not (is_unfinished_end(event) and is_during_shutdown(event, death))]
            if (state := state_after(before)).closing or state.latest is None:
                return None
        elif _leaves_a_result(end, run_kind) and _is_in(end, death) and not was_collected(events, end):
            # Where another workload answers the callers, the result was never kept in this process.
            finished, not_founds = end, [event for event in not_founds if event.workload == death.workload]
        else:
            return None
    if _already_missing(context, events, own, run_kind, death):
        return None
    if finished and not not_founds and finished.at < death.began_at - LATE_EVIDENCE:
        return None  # The usual case, which needs no more work.
    # Nothing waits for work that has been picked up, unless a pause or a not-found must be weighed.
    may_be_awaited = run_kind == "work" and (not later or state.pause or not_founds)
    settled_at = context.settled_at(death, context.settle_time(death.workload, before if may_be_awaited else ()))
    if one_of_several:
        not_founds = [event for event in not_founds if event.at <= settled_at]
    return AffectedRun(
        own[0].run,
        death,
        run_kind,
        before,
        state,
        later,
        not_founds,
        settled_at,
        one_of_several,
        one_of_several,
        finished,
        forced_end,
    )


def _leaves_a_result(end: RunEvent, run_kind: RunKind) -> bool:
    """An error is a result too: a caller who never gets it cannot tell whether the job ran."""
    return end.source != "store" and (end.kind == "finished" or (end.kind == "failed" and run_kind == "work"))


def _was_another_workers(context: JudgeContext, events: Sequence[RunEvent], death: Death) -> bool:
    """For a job that may have been a dead worker's. It was not if any line about it follows, or it had died before."""
    sure = [event for event in events if event.process == death.process and not event.about.uncertain]
    earlier = (d for d in context.index.deaths_in.get(death.process, ()) if d.at < death.at)
    return bool(sure) and (sure[-1].at > death.at or any(_is_in(sure[-1], other) for other in earlier))


def _trouble_began_at(context: JudgeContext, death: Death) -> float:
    """A lost node may have stopped any time after its last line, though Kubernetes notices within minutes."""
    if death.cause != "node_lost":
        return death.began_at
    gap_starts = [gap.at for gap in context.index.gaps_in.get(death.process, ()) if gap.until >= death.began_at]
    return max(min([death.began_at, *gap_starts]), death.began_at - LATE_EVIDENCE)


def _is_in(event: RunEvent, death: Death) -> bool:
    if event.process != death.process:
        return False
    if death.worker is None:
        return True
    if event.worker is None or event.worker == death.worker == 0:  # The pid 0 stands for one that was not logged.
        return event.at <= death.at
    return event.worker == death.worker


def _already_missing(
    context: JudgeContext, events: Sequence[RunEvent], own: Sequence[RunEvent], run_kind: RunKind, death: Death
) -> bool:
    last_life = max(event.last for event in own)
    for event in events:
        if event.kind == "not_found" and not event.about.status and _is_in(event, death) and event.last > last_life:
            if death.worker is not None and event.at < own[0].at and event.last > death.at:
                continue  # Asked for too early, and again after the death.
            other_worker = run_kind != "id" and context.has_trait("several_workers", death.process)
            found_lately = event.last - last_life <= LONGEST_MISROUTING
            if not (other_worker or (found_lately and answers_both_ways(own, event))):
                return True
    return False


def _tied_not_founds(context: JudgeContext, events: Sequence[RunEvent], death: Death) -> list[RunEvent]:
    deleted_at = min((event.at for event in events if event.kind == "ended" and death.precedes(event)), default=inf)
    latest = min(death.at + context.policy.not_found_window, deleted_at)

    def is_tied(event: RunEvent) -> bool:
        if event.process == death.process:
            return death.worker is not None and event.last > death.at
        # Not-founds that began earlier were misrouting, so they must outlast any clock skew to count.
        return event.at >= death.began_at - SKEW or event.last >= death.began_at + SKEW

    return [event for event in events if event.kind == "not_found" and event.at <= latest and is_tied(event)]


def _by_timing(
    context: JudgeContext, events: Sequence[RunEvent], life: list[RunEvent], death: Death
) -> AffectedRun | None:
    """Ties a run to a death by timing alone, because its store names no owner."""
    later = [event for event in life if event.at > death.at + (0 if event.kind == "resumed" else SLACK)]
    before = [
        event for event in events if event.at <= death.at + SLACK and event.kind != "not_found" and event not in later
    ]
    state = state_after(before)
    if state.closing or state.latest is None or state.turn_began_at > death.at + 1:
        return None
    progressed_at = state.latest.at
    ends = _ends_of_possible_owners(context, death, progressed_at)
    if death.process not in ends:
        return None
    settle_time = context.settle_time(death.workload, before)
    settled_at = context.settled_at(death, settle_time)
    all_died = max(ends.values()) == (death.at, death.id)
    if not all_died:
        shows_progress = state.checkpoint is not None or state.step is not None
        stopped_here = shows_progress and death.began_at - progressed_at <= settle_time
        went_on = any(
            death.at + SLACK < event.at <= settled_at and (event in later or event.kind in CLOSINGS) for event in events
        )
        if not stopped_here or went_on:
            return None
    not_founds = _tied_not_founds(context, events, death)
    return AffectedRun(life[0].run, death, "work", before, state, later, not_founds, settled_at, True, not all_died)


def _ends_of_possible_owners(context: JudgeContext, death: Death, time: float) -> dict[str, tuple[float, str]]:
    """Maps each process that was alive at `time` to the time and id of the death that next wiped its memory."""
    ends = {}
    for process in context.index.processes_ending_since(time - 2 * SLACK):
        if process.workload != death.workload or not process.main or process.at > time:
            continue
        end = context.index.end_of(process.id)
        if end is None or end + SLACK >= time:
            deaths = context.index.deaths_in.get(process.id, ())
            state_losses = [(d.at, d.id) for d in deaths if not d.other_workers and d.at + SLACK >= time]
            ends[process.id] = min(state_losses, default=(inf, ""))
    return ends
