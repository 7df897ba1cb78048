"""Works out whether a broker will deliver an interrupted job again, and when."""

from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from restart_loss.evidence import Death, QueueBehaviour, RunEvent
from restart_loss.judge.affected_runs import AffectedRun
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.deliveries import HOLDS, STORE_LAG, is_held, is_held_untaken
from restart_loss.judge.policy import HOUR, SLACK
from restart_loss.judge.run_state import OPENINGS

OVERDUE_AFTER = 600.0  # Brokers look for due jobs only now and then.
OVERDUE_WITHOUT_A_TIME = HOUR

HELD = "Its broker still holds it, and will deliver it again."
PUT_BACK = "Its worker put it back while shutting down, and it will begin again."
NOT_BEGUN = "It had not begun, and its broker will deliver it again."
PRESUMED_NOT_BEGUN = (
    "It had probably not begun, so its broker will deliver it again. "
    "It may have been running if an earlier job was waiting for a countdown or a rate limit."
)


class Redelivery(NamedTuple):
    reason: str
    due_at: float | None
    given_up_at: float | None = None

    def overdue_at(self, death: Death) -> float:
        if self.given_up_at is not None:
            return self.given_up_at
        return death.at + OVERDUE_WITHOUT_A_TIME if self.due_at is None else max(self.due_at, death.at) + OVERDUE_AFTER


def expected_redelivery(context: JudgeContext, affected: AffectedRun) -> Redelivery | None:
    """What a store shows of the broker comes first, and then what the framework is known to do."""
    waiting, death = affected.state.waiting, affected.death
    if waiting and waiting.kind == "requeued":
        return Redelivery(PUT_BACK, waiting.about.due_at)
    if hold := hold_at_death(context, affected):
        end = _abandonment(context, affected)
        return Redelivery(HELD, hold.about.due_at, end.at if end else None) if hold.kind == "held" else None
    behaviour = context.queue_behaviour(death)
    if behaviour is None:
        # A learned line does not tell a broker's queue from one in memory.
        return Redelivery(NOT_BEGUN, waiting.about.due_at) if waiting and not waiting.about.lesson else None
    if waiting:
        not_begun = PRESUMED_NOT_BEGUN if behaviour.infers_starts and waiting.source == "worker" else NOT_BEGUN
        reason = not_begun if behaviour.redelivers_queued else None
    elif behaviour.redelivers_running:
        reason = f"{behaviour.framework} delivers an interrupted job again."
    elif behaviour.assumption and not behaviour.set_per_job and (death.worker is None) in context.redelivering_deaths:
        reason = f"{behaviour.framework} has delivered this workload's interrupted jobs again before."
    else:
        reason = None
    return Redelivery(reason, _due_at(behaviour, affected)) if reason else None


def hold_at_death(context: JudgeContext, affected: AffectedRun) -> RunEvent | None:
    """Returns the last word of a store on whether the broker held the job when its worker died."""
    latest = affected.death.at + STORE_LAG  # A job that is released this soon had left the broker before the death.
    events = context.index.runs[affected.run]
    # Once a store has lost track of a job, what it said earlier no longer holds.
    ends = (e.at for e in events if e.kind == "ended" and e.source == "store" and e.last < affected.death.at)
    unknown_until = max(ends, default=0.0)
    holds = [event for event in events if event.kind in HOLDS and event.at > unknown_until]
    if is_held(events) is None and _left_the_broker_unseen(context, affected):
        return replace(affected.before[-1], kind="released", source="store")
    # A later `released` is the broker taking the job back from the dead worker, to queue it again.
    holds = [event for event in holds if event.kind == "held" or event.at <= latest]
    return holds[-1] if holds and holds[-1].at >= affected.state.turn_began_at - SLACK - STORE_LAG else None


def may_only_have_waited(context: JudgeContext, affected: AffectedRun) -> bool:
    """Whether the store always showed the job as it shows one with a countdown, and no line says that it ran."""
    latest = affected.state.latest
    if latest is None or not latest.about.presumed:
        return False
    since, until = affected.state.turn_began_at - STORE_LAG, affected.death.at + SLACK
    events = [event for event in context.index.runs[affected.run] if since <= event.at <= until]
    was_watched = any(event.kind == "held" and event.at <= latest.at + STORE_LAG for event in events)
    return was_watched and is_held_untaken(events)


def _left_the_broker_unseen(context: JudgeContext, affected: AffectedRun) -> bool:
    """Whether a job that no poll has shown was acknowledged, for a worker that does not log its starts.

    The store shows other jobs of that worker, so it would show this one if the broker had a copy. If this one seemed to
    wait, an earlier one must be held although it was presumed to run: that one may only have waited for a countdown.
    """
    waiting, death, index = affected.state.waiting, affected.death, context.index
    behaviour = context.queue_behaviour(death)
    if not (behaviour and behaviour.infers_starts and death.worker is None):
        return False

    def first_presumed_start_of_those_held() -> float | None:
        jobs = (index.runs[run] for run in index.runs_in.get(death.process, ()))
        held = [events for events in jobs if is_held([e for e in events if e.at <= death.at + STORE_LAG])]
        return min((e.at for events in held for e in events if e.about.presumed), default=inf) if held else None

    first = index.derived(("held at", death.id), (RunEvent, Death), first_presumed_start_of_those_held)
    return first is not None and (waiting is None or first < waiting.at)


def given_up(context: JudgeContext, affected: AffectedRun) -> bool:
    """Whether the framework said, at or after the death, that it will not run the job again.

    A job that its broker held, and of which only the store says so, is stranded: it waits among the failed jobs.
    """
    end = _abandonment(context, affected)
    if end and end.source == "store" and (hold := hold_at_death(context, affected)) and hold.kind == "held":
        return any(event.kind == "abandoned" and event.source != "store" for event in context.index.runs[affected.run])
    return end is not None


def _abandonment(context: JudgeContext, affected: AffectedRun) -> RunEvent | None:
    events = context.index.runs[affected.run]
    end = next((e for e in events if e.kind == "abandoned" and e.at >= affected.death.began_at - SLACK), None)
    # BullMQ announces a start just before it gives a job up, without running it.
    return None if end is None or any(e.kind in OPENINGS and e.at < end.at - SLACK for e in affected.later) else end


def _due_at(behaviour: QueueBehaviour, affected: AffectedRun) -> float | None:
    if behaviour.delay is None:
        return None
    taken = next((event for event in reversed(affected.before) if event.kind == "queued"), affected.state.start)
    return (taken.at if taken and behaviour.delay_from_delivery else affected.death.at) + behaviour.delay
