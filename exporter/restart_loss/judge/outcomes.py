"""Decides what a death did to one run."""

from typing import Literal, NamedTuple

from restart_loss.evidence import Certainty, Outcome, QueueBehaviour
from restart_loss.judge import gaps, redelivery, side_effects
from restart_loss.judge.affected_runs import AffectedRun
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.id_expiry import MIN_ID_LIFETIME
from restart_loss.judge.idless_requests import IdlessRequests
from restart_loss.judge.policy import ABANDONED_AFTER, SKEW, SLACK
from restart_loss.judge.polling import polls_in
from restart_loss.judge.redelivery import NOT_BEGUN, PRESUMED_NOT_BEGUN, Redelivery
from restart_loss.judge.shared_state import may_be_reissued

# How long a not-found that no caller was waiting for is held, so that an id which survived can show shared state.
WAIT_FOR_A_SURVIVOR = 5.0


class Decision(NamedTuple):
    outcome: Outcome | None
    reason: str = ""
    certainty: Certainty | None = None
    suspicion: str = ""  # Why harm is suspected, where it cannot be proven.
    redelivery: Redelivery | None = None


def _suspected(why: str) -> Decision:
    return Decision(None, suspicion=why)


CONFIRMED = Decision("lost", "It was alive in the process that died, and was then not found.", "confirmed")
CLOSED_AND_MISSED = Decision(
    "lost", "Its process ended it while shutting down, and it was then not found.", "confirmed"
)
RESULT_LOST = Decision(
    "lost", "It finished, but nobody had collected its result, and it was then not found.", "confirmed"
)
SILENT = Decision(
    "lost",
    "It was unfinished when its process died. It had no saved checkpoint, and nothing has picked it up.",
    "inferred",
)
PRESUMED_START = "The log does not show that it began. It may only have been waiting for a countdown or a rate limit."
CUT_SHORT = Decision(
    "lost", "Its process ended it unfinished while shutting down, and nothing picked it up.", "inferred"
)
IDLESS = Decision(
    "lost",
    "It was unfinished when its process died. Callers then got `not found`, but the log does not say for which ids.",
    "inferred",
)
UNLOGGED_RUN = Decision(
    "lost", "The dead process accepted a job without logging its id, and this id was not found just after.", "inferred"
)
UNOWNED = Decision(
    "lost",
    "It is not known which process held it. After the death it was not found, and it has not been seen since.",
    "inferred",
)
GIVEN_UP = Decision("lost", "It was interrupted, and its framework will not run it again.", "confirmed")
NOT_HELD = Decision(
    "lost", "It was running when its worker died. Its broker has no copy, and nothing has picked it up.", "inferred"
)
OVERDUE = Decision("stranded", "Its broker should have delivered it again by now, and no worker has taken it.")
SET_ASIDE = Decision("stranded", "Its broker has given up delivering it, and keeps it among the failed jobs.")
STRANDED = Decision("stranded", "It has a durable checkpoint, and nothing has picked it up.")
RESUMED = Decision("resumed", "Another process went on with it.")
SURVIVED = Decision("survived", "Another process still knows its id, but nothing shows that the work continues.")
RESTARTED = Decision("redone", "It began again from the start.")
REPEATED = Decision("redone", "It went on, and repeated a side effect.")
PENDING = Decision("pending", "It is too early to say: another process may yet pick it up, or a caller ask for it.")
AWAITS_CALLER = Decision("pending", "It finished just before the death, and nobody has collected its result yet.")

MAY_HAVE_EXPIRED = _suspected(
    "It was not found after the death. It may simply have expired, or its result may already have been fetched."
)
HIDDEN_BY_A_GAP = _suspected("Log lines are missing, so it is not known whether it finished or was picked up.")
FAILED_IN_SHUTDOWN = _suspected("It ended unfinished while its process was shutting down, and nothing picked it up.")
MAY_NOT_HAVE_BEGUN = _suspected(
    "Nothing has picked it up. Its worker's log does not show whether it had begun or was still waiting."
)
MAY_BE_IN_ANOTHER_WORKER = _suspected("A worker died with one of the running jobs, and the log does not show which.")
MAY_BE_MISROUTED = "It was not found just after the death, but a living process that was not asked may have it."
STILL_POLLED = SURVIVED._replace(
    suspicion="Its caller is still polling long after such runs usually end, so it may be stuck."
)
LATE_PICKUP = PENDING._replace(
    suspicion="Nothing has picked it up yet, but this workload has taken longer than this before."
)


def decide(context: JudgeContext, idless: IdlessRequests, affected: AffectedRun) -> Decision | None:
    """Returns None if the death did it no harm, as far as the evidence shows."""
    if affected.state.is_safely_paused(affected.settled_at):
        return None
    if _was_left_by_a_drain(context, affected):
        return None
    if not affected.ended_by_itself and redelivery.given_up(context, affected):
        return GIVEN_UP
    if affected.later:
        unharmed = affected.ended_by_itself or not affected.has_begun or affected.is_uncertain
        return None if unharmed or redelivery.may_only_have_waited(context, affected) else _went_on(context, affected)
    if not affected.ended_by_itself and affected.run_kind == "work":
        if not affected.has_begun and _was_given_back(context, affected):
            return None
        if expected := redelivery.expected_redelivery(context, affected):
            return _delayed(context, affected, expected)
    proof = weigh_not_founds(context, affected)
    if proof == "proof":
        return MAY_HAVE_EXPIRED if _may_have_expired_since(idless, affected) else _confirmed(context, affected)
    if affected.finished:
        return MAY_HAVE_EXPIRED if proof == "doubtful" else AWAITS_CALLER if _awaits_caller(context, affected) else None
    if affected.ended_by_itself or (affected.run_kind != "work" and context.shared(affected.death, affected.route)):
        return None
    decision = _from_silence(context, idless, affected)
    if proof == "doubtful" and (decision is None or decision is PENDING):
        return MAY_HAVE_EXPIRED if decision is None else PENDING._replace(suspicion=MAY_HAVE_EXPIRED.suspicion)
    return decision


def weigh_not_founds(context: JudgeContext, affected: AffectedRun) -> Literal["proof", "doubtful", "nothing"]:
    """Says whether the not-founds after the death prove a loss, or could also be for an id that had gone anyway."""
    not_founds, death = affected.not_founds, affected.death
    if not not_founds:
        return "nothing"
    insists = _caller_insists(affected)
    if affected.finished or affected.run_kind == "id":
        return _weigh_for_stored_state(context, affected, insists=insists)
    said_by_the_application = any(event.source == "events" for event in not_founds)
    # A process whose exit was not seen, as on a lost node, may have stopped right after its last line.
    idle = 0.0 if death.estimated else not_founds[0].last - max(event.last for event in affected.before)
    enough = insists or death.cause == "node_lost" or (said_by_the_application and idle < MIN_ID_LIFETIME)
    if affected.run_kind == "work" and not enough and _may_have_ended_unseen(context, affected):
        return "doubtful"  # It may have finished unseen, and then have been collected or have expired.
    unsaved_work = affected.run_kind == "work" and not affected.state.is_durable(affected.settled_at)
    return (
        "proof" if unsaved_work or said_by_the_application or not context.shared(death, affected.route) else "nothing"
    )


def _caller_insists(affected: AffectedRun) -> bool:
    """A caller who asks again after a not-found is still waiting. One who only looks again has had its answer."""
    own = (event for event in affected.not_founds if event.source == affected.not_founds[0].source)
    # A not-found from before the death, which another worker gave, is no part of that.
    return len({time for event in own for time in event.known_times if time >= affected.death.began_at - SKEW}) > 1


def _may_have_expired_since(idless: IdlessRequests, affected: AffectedRun) -> bool:
    """One late look at an id proves little where ids seem to outlive their process."""
    polls = polls_in(affected.before)
    if affected.run_kind != "id" or polls is None or polls.were_due_again(affected.death.began_at):
        return False
    is_late = affected.not_founds[0].last >= polls.last + MIN_ID_LIFETIME
    return is_late and not _caller_insists(affected) and idless.were_answered_elsewhere(affected.death)


def _weigh_for_stored_state(
    context: JudgeContext, affected: AffectedRun, *, insists: bool
) -> Literal["proof", "doubtful", "nothing"]:
    """For a result, or for an id of which nothing more is known. Either can expire without a line."""
    death = affected.death
    said_by_the_application = not affected.finished and any(e.source == "events" for e in affected.not_founds)
    if context.shared(death, affected.route) and not said_by_the_application:
        return "nothing"
    idle = death.began_at - max(event.last for event in affected.before)
    # With several workers, a 404 that looked like an expiry may only have come from the wrong one.
    if idle >= context.shortest_id_lifetime and not context.has_trait("several_workers", death.process):
        return "nothing"
    polls = polls_in(affected.before)
    if affected.finished and not insists:
        if not context.shows_answers(death.workload):
            if idle >= MIN_ID_LIFETIME:
                return "nothing"
            # A log of requests would have shown that it was collected. Event lines would not.
            logs_requests = any(event.source != "events" for event in affected.not_founds)
            came_soon = affected.not_founds[0].at < affected.finished.at + MIN_ID_LIFETIME
            return "proof" if logs_requests or came_soon else "doubtful"
        if idle > 0 and gaps.may_hide_the_end(context, death, affected.finished.at):
            return "doubtful"
    never_asked_for = polls is None and not affected.finished
    still_wanted = insists or never_asked_for or (polls is not None and polls.were_due_again(death.began_at))
    never_expires = context.has_trait("memory_sessions", death.process)
    return "proof" if idle < MIN_ID_LIFETIME or still_wanted or never_expires else "doubtful"


def _was_left_by_a_drain(context: JudgeContext, affected: AffectedRun) -> bool:
    """A worker that drained and then exited by itself had ended every job that it began, and gave back the rest."""
    death, latest = affected.death, affected.state.latest
    if latest is None or not (latest.about.presumed or latest.kind == "queued") or affected.forced_end:
        return False
    behaviour = context.index.fact(QueueBehaviour, death.workload, death.process)
    exited = death.worker is None and not death.forced and death.detail.get("exit_code") == "0"
    return exited and behaviour is not None and behaviour.draining and behaviour.redelivers_queued


def _was_given_back(context: JudgeContext, affected: AffectedRun) -> bool:
    waiting, hold = affected.state.waiting, redelivery.hold_at_death(context, affected)
    # One that left the broker any earlier was acknowledged, so it had begun after all.
    released_in_shutdown = hold and hold.kind == "released" and hold.at > affected.death.began_at + SLACK
    return bool(released_in_shutdown or (waiting and waiting.kind == "requeued"))


def _delayed(context: JudgeContext, affected: AffectedRun, expected: Redelivery) -> Decision:
    if context.awaits_last_lines(affected.death):
        return PENDING
    if expected.reason in (NOT_BEGUN, PRESUMED_NOT_BEGUN) and _may_have_ended_unseen(context, affected):
        return HIDDEN_BY_A_GAP  # It may also have begun unseen.
    if context.is_before(expected.overdue_at(affected.death)):
        return Decision("delayed", expected.reason, redelivery=expected)
    if expected.given_up_at is not None:
        return SET_ASIDE._replace(redelivery=expected)
    unseen = _may_have_ended_unseen(context, affected) or gaps.may_hide_a_pickup(context, affected.death, context.now)
    return HIDDEN_BY_A_GAP if unseen else OVERDUE._replace(redelivery=expected)


def _confirmed(context: JudgeContext, affected: AffectedRun) -> Decision:
    # A successor may answer 404 until it has loaded a checkpoint, and a survivor may yet show that it has the run.
    may_turn_up = affected.may_be_elsewhere or affected.state.is_durable(affected.settled_at)
    if end := affected.finished:
        # Its result may have been saved at the end, which only a later not-found disproves.
        may_turn_up = affected.may_be_elsewhere or all(event.last < end.at for event in affected.not_founds)
    if (may_turn_up and context.is_before(affected.settled_at)) or context.awaits_last_lines(affected.death):
        return PENDING
    polls = polls_in(affected.before) if affected.run_kind == "id" else None
    caller_had_stopped = polls and polls.interval is not None and not polls.were_due_again(affected.death.began_at)
    if caller_had_stopped and context.is_before(
        max(affected.not_founds[0].at, affected.death.at) + WAIT_FOR_A_SURVIVOR
    ):
        return PENDING
    if affected.may_be_elsewhere:
        return UNOWNED
    return RESULT_LOST if affected.finished else CLOSED_AND_MISSED if affected.forced_end else CONFIRMED


def _awaits_caller(context: JudgeContext, affected: AffectedRun) -> bool:
    """Whether a caller is likely to come for the result, so that it is too early to call the death harmless."""
    death, polls = affected.death, polls_in(affected.before)
    if not context.is_before(affected.settled_at) or not affected.finished or context.shared(death, affected.route):
        return False
    if polls:
        return polls.were_due_again(death.began_at) or polls.last > death.began_at - MIN_ID_LIFETIME
    return affected.finished.at >= death.began_at and context.shows_answers(death.workload)


def _from_silence(context: JudgeContext, idless: IdlessRequests, affected: AffectedRun) -> Decision | None:
    death, is_work = affected.death, affected.run_kind == "work"
    # A job that its broker has let go cannot come back, and only work is picked up without a caller's asking.
    released = is_work and redelivery.hold_at_death(context, affected) is not None
    silent_until = (
        context.pickup_unlikely_at(death, affected.settled_at) if is_work and not released else affected.settled_at
    )
    if context.is_before(silent_until):
        return PENDING
    if _was_abandoned(affected):
        return None
    if is_work:
        decision = STRANDED if affected.state.is_durable(silent_until) else SILENT
    elif affected.may_be_elsewhere:
        return None
    elif affected.state.start and not affected.forced_end and idless.began_with(death):
        decision = IDLESS
    elif affected.run_kind == "session":
        decision = SILENT
    else:
        return None
    if affected.forced_end == "possible":
        return FAILED_IN_SHUTDOWN
    if _may_have_ended_unseen(context, affected) or (is_work and _may_have_gone_on_unseen(context, affected)):
        return HIDDEN_BY_A_GAP
    if affected.is_uncertain and not (released and death.worker is None):
        return MAY_NOT_HAVE_BEGUN if death.worker is None else MAY_BE_IN_ANOTHER_WORKER
    if released and decision is SILENT:
        return NOT_HELD
    if is_work and context.is_before(context.late_pickup_unlikely_at(death)):
        return LATE_PICKUP
    if decision is SILENT and not affected.forced_end and (behaviour := context.queue_behaviour(death)):
        presumed = PRESUMED_START if affected.state.latest and affected.state.latest.about.presumed else ""
        return decision._replace(reason=" ".join(filter(None, [decision.reason, presumed, behaviour.assumption])))
    return CUT_SHORT if affected.forced_end and decision is SILENT else decision


def _went_on(context: JudgeContext, affected: AffectedRun) -> Decision | None:
    if affected.run_kind == "work":
        if side_effects.began_again(affected):
            return RESTARTED
        return REPEATED if side_effects.repeated_in_tree(context.index, affected) else RESUMED
    starts = [event for event in affected.later if event.kind == "started"]
    if not starts:
        if all(may_be_reissued(context.index, event) for event in affected.later):
            return CONFIRMED if weigh_not_founds(context, affected) == "proof" else None
        if affected.run_kind == "session":
            return RESUMED  # To answer for a session is to go on with it.
        if _is_polled_too_long(context, affected):
            return STILL_POLLED
        return None if gaps.may_hide_a_whole_run(context, affected.death) else SURVIVED
    if context.shared(affected.death, affected.route):
        return None
    # A caller who got "not found" and created the id again has still lost what it held.
    return CONFIRMED if any(event.at < starts[0].at for event in affected.not_founds) else RESTARTED


def _is_polled_too_long(context: JudgeContext, affected: AffectedRun) -> bool:
    events, death = context.index.runs[affected.run], affected.death
    polls = polls_in(events)
    if polls is None or polls.interval is None or polls.last - polls.interval < death.at + MIN_ID_LIFETIME:
        return False
    if any(event.kind == "ended" for event in events) or (limit := context.usual_polling_limit) is None:
        return False
    # An id that had already been polled for that long, as by a dashboard, says nothing about this death.
    return death.began_at - polls.first < limit and polls.last - polls.interval > max(
        polls.first + limit, death.at + limit / 2
    )


def _may_have_ended_unseen(context: JudgeContext, affected: AffectedRun) -> bool:
    if affected.forced_end or any(event.source == "store" for event in affected.before):
        return False
    progressed_at = affected.state.latest.at if affected.state.latest else affected.state.turn_began_at
    if any(event.about.may_end and event.at >= progressed_at for event in affected.before):
        return True
    # An end cannot lie in a gap if the run made progress after it.
    return gaps.may_hide_the_end(context, affected.death, progressed_at)


def _may_have_gone_on_unseen(context: JudgeContext, affected: AffectedRun) -> bool:
    if any(event.source == "store" for event in affected.before):
        return False
    death = affected.death
    unread = any(e.kind == "unreadable" and e not in affected.before for e in context.index.runs[affected.run])
    usual_until = context.pickups_usual_until(death, context.settle_time(death.workload, affected.before))
    return unread or gaps.may_hide_a_pickup(context, death, usual_until)


def _was_abandoned(affected: AffectedRun) -> bool:
    idle = affected.death.at - max(event.last for event in affected.before)
    return affected.state.pause is None and idle > ABANDONED_AFTER
