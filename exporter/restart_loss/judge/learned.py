"""Weighs what was read by a lesson. Strong evidence gives the ordinary verdict, and a guess only a suspicion."""

from dataclasses import replace
from typing import Literal

from restart_loss.evidence import Death, RunEvent
from restart_loss.judge.affected_runs import AffectedRun
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.idless_requests import IdlessRequests
from restart_loss.judge.outcomes import PENDING, RESTARTED, SILENT, Decision, decide
from restart_loss.judge.run_state import is_work

WAIT_FOR_SURVIVORS = 20.0  # One id that survived shows that the others were deleted, not lost.
ENOUGH_FOR_A_RETRY = 3

REFUSED_BY_A_GUESS = "It was not found after the death, but it is not yet certain that this route serves jobs."
ODD_STATUS = "After the death its caller got an error other than 404. That may mean that the run is gone."
OPEN_BY_A_GUESS = "Its log lines look like a job that was started and did not end, but that is not certain."
OPEN_TOO_LONG = "It was still open, though other jobs had ended. It was a long job, or its end was not logged."
ONLY_QUEUED = "It was queued and never started. It is lost if that queue was in memory."


def decide_with_lessons(context: JudgeContext, idless: IdlessRequests, affected: AffectedRun) -> Decision | None:
    if not any(event.about.lesson or event.about.status for event in context.index.runs[affected.run]):
        return decide(context, idless, affected)
    verdict = context.index.current_verdicts_on(affected.run).get(affected.death.id)
    has_paged = verdict is not None and verdict.outcome == "lost"  # What is learned later does not undo that.
    decision = decide(context, idless, affected) if has_paged else _weigh_not_founds(context, idless, affected)
    if decision is None:
        return None
    if affected.run_kind == "work":
        return _weigh_lines(context, affected, decision, has_paged=has_paged)
    if has_paged or all(context.is_sure(event) for event in affected.before):
        return decision
    # An id that may not be a run's gets no outcome, since it would be listed and waited for.
    is_waiting = decision.outcome == "pending" and affected.not_founds
    return decision if is_waiting or (decision.outcome is None and affected.not_founds) else None


def _weigh_not_founds(context: JudgeContext, idless: IdlessRequests, affected: AffectedRun) -> Decision | None:
    weights = [_weight(context, affected.death, event) for event in affected.not_founds]
    believed = [event for event, weight in zip(affected.not_founds, weights, strict=True) if weight == "believed"]
    decision = decide(context, idless, replace(affected, not_founds=believed))
    if len(believed) == len(weights) or decision not in (None, PENDING):
        return decision
    if_believed = decide(context, idless, affected)
    if if_believed is None or if_believed.outcome not in ("lost", "pending"):
        return decision
    if "too early" in weights or if_believed.outcome == "pending":
        return PENDING
    why = ODD_STATUS if all(event.about.status for event in affected.not_founds) else REFUSED_BY_A_GUESS
    return (decision or Decision(None))._replace(suspicion=why)


def _weight(context: JudgeContext, death: Death, event: RunEvent) -> Literal["believed", "too early", "guess"]:
    if not (event.about.lesson or event.about.status):
        return "believed"
    if context.is_before(max(event.at, death.at) + WAIT_FOR_SURVIVORS):
        return "too early"
    lesson = context.lesson_of(event)
    if lesson and lesson.kind == "lines" and event.until is not None:
        return "believed"  # The program said that it had started this id, and now keeps saying that it has none.
    if not context.is_sure(event) or (event.about.status and not _means_unknown(context, death, event)):
        return "guess"
    return "believed"


def _means_unknown(context: JudgeContext, death: Death, refusal: RunEvent) -> bool:
    """A server that cannot reach its database answers 500 too, but then it does so for new ids as well."""
    index, route = context.index, (refusal.about.lesson, refusal.about.status)
    firsts = (
        next(event for event in index.runs[run] if event.kind != "not_found")
        for run in index.runs_in.get(refusal.process, ())
    )
    new_ids_work_from = min((first.at for first in firsts if first.at > death.began_at), default=None)
    if new_ids_work_from is None:
        return False
    answered = (index.runs[run] for run in index.runs_in.get(death.process, {}).keys() & index.not_found_runs)
    ordinary = (e for events in answered for e in events if e.process == death.process and e.kind == "not_found")
    if sum((event.about.lesson, event.about.status) == route for event in ordinary) >= 2:
        return False  # It is also the answer for a job that has failed or finished.
    unknown_ids = (index.runs[run][0] for run in index.unknown_ids)
    return refusal.last > new_ids_work_from or any(
        (event.about.lesson, event.about.status) == route and event.at < death.began_at for event in unknown_ids
    )


def _weigh_lines(
    context: JudgeContext, affected: AffectedRun, decision: Decision, *, has_paged: bool
) -> Decision | None:
    work = [event for event in affected.before if is_work(event)]
    if not work or not all(event.about.lesson for event in work):
        return decision
    death, start = affected.death, affected.state.start or work[0]
    if (lesson := context.lesson_of(start)) is None:
        return decision if has_paged else None
    others = context.learned_runs(death, lesson)
    if decision is RESTARTED and others.ids_are_reused:
        decision = SILENT
    refused_on_its_own = decision.certainty == "confirmed" and not context.shared(death, affected.route)
    if has_paged or refused_on_its_own or affected.finished:
        return decision
    if affected.run in others.disregarded or (others.went_on and not lesson.known_words):
        return None
    if decision.outcome == "pending":
        return decision
    if not any(line.event == "finished" for line in lesson.lines):
        return None  # What is only ever stopped, as a kernel or a tunnel is, is missed only if a caller asks for it.
    if affected.run in others.doubtful:
        why = OPEN_TOO_LONG
    elif not affected.has_begun and not others.later_ones_left_the_queue:
        why = ONLY_QUEUED if lesson.state == "sure" else ""
    elif decision is RESTARTED and lesson.fitting >= ENOUGH_FOR_A_RETRY and not lesson.misfits:
        return decision  # That the same id starts again is evidence of its own.
    elif lesson.state == "sure" and (decision.outcome in ("resumed", "redone", "delayed") or others.can_page(start)):
        return decision
    else:
        why = OPEN_BY_A_GUESS
    return Decision(None, suspicion=why) if why and decision.outcome not in ("resumed", "delayed") else None
