"""Suspects harm to runs that cannot be named, as when refusals begin with a death or starts outnumber ends."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from restart_loss.evidence import Death, Lesson, RunEvent, Suspicion, Verdict, WorkloadTrait
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.policy import SKEW
from restart_loss.judge.run_state import state_after

FEWEST_REFUSALS = 3
WAIT_FOR_LAST_LINES = 10.0
ONE_ROUND_OF_POLLS = 0.5
NEAR_A_DEATH = 600.0

REFUSALS = "After the death, callers got errors on a path that they poll. No ids are logged, so there may be more."
MORE_STARTS = "Its log shows more starts than ends. The lines hold no id, so the runs cannot be named."
UNREAD = "Runs were open when its job lines stopped fitting what was learned, so their ends were not looked for."


def is_waiting(context: JudgeContext) -> bool:
    return "open_without_ids" in context.index.trait_kinds() and any(
        _open_runs(context, death) and not _has_last_lines(context, death) for death in context.open_deaths.values()
    )


def suspicions(context: JudgeContext) -> Iterator[Suspicion]:
    answers: defaultdict[str, list[RunEvent]] = defaultdict(list)
    for event in sorted(context.index.facts(RunEvent), key=lambda event: event.at) if context.open_deaths else ():
        if event.kind != "accepted" and context.lesson_of(event):
            answers[event.about.lesson].append(event)
    relearned = [one for one in context.index.facts(Lesson) if one.kind == "lines" and one.active and one.since]
    if not (answers or relearned) and "open_without_ids" not in context.index.trait_kinds():
        return
    explained: set[RunEvent] = set()  # The deaths of one rollout must not each count the same refusals.
    with_named_losses = {verdict.death for verdict in context.index.facts(Verdict) if verdict.outcome == "lost"}
    for death in context.open_deaths.values():
        if death.id in with_named_losses or context.has_trait("shows_work", death.process):
            continue  # It names its runs, so these would be the same ones.
        refused = sum(_refused_callers(context, death, events, explained) for events in answers.values())
        count = refused or (_open_runs(context, death) if _has_last_lines(context, death) else 0)
        reason = REFUSALS if refused else MORE_STARTS
        if not count:
            count, reason = sum(_unread_runs(context, death, lesson) for lesson in relearned), UNREAD
        if count:
            yield Suspicion(death.workload, context.now, death.id, death.at, "", reason, context.now, count)


def _refused_callers(context: JudgeContext, death: Death, events: Sequence[RunEvent], explained: set[RunEvent]) -> int:
    start, end = context.restart_window(death)
    refusals = [event for event in events if event.kind == "not_found" and event.workload == death.workload]
    after = [e for e in refusals if start - SKEW <= e.at <= end and e.process != death.process and e not in explained]
    before = sum(start - 5 * (end - start) <= event.at < start - SKEW for event in refusals)
    if len(after) < max(FEWEST_REFUSALS, 2 * before):
        return 0
    lesson = context.lesson_of(after[0])
    if not (lesson and lesson.known_words):
        # Any path may be refused by a revision that has removed or changed it. But then it does not begin with
        # nothing but refusals and work afterwards.
        works_from = next((e.at for e in events if e.kind == "alive" and e.process == after[0].process), None)
        if works_from is None or works_from < after[FEWEST_REFUSALS - 1].at:
            return 0
    explained.update(after)
    times = [event.at for event in after]
    return max(bisect_left(times, time + ONE_ROUND_OF_POLLS) - place for place, time in enumerate(times))


def _open_runs(context: JudgeContext, death: Death) -> int:
    trait = context.index.fact(WorkloadTrait, death.workload, f"open_without_ids/{death.process}")
    if trait is None or death.worker is not None or context.has_gap(death.process, trait.at):
        return 0
    return int(trait.detail) if trait.detail.isdecimal() else 0


def _unread_runs(context: JudgeContext, death: Death, lesson: Lesson) -> int:
    """While a lesson is dropped its workload is blind. Once it is learned again, only this shows what was missed."""
    if lesson.since < death.began_at - NEAR_A_DEATH or death.worker is not None or not lesson.known_words:
        return 0
    index = context.index

    def count() -> int:
        runs = (index.runs[run] for run in index.runs_in.get(death.process, ()))
        states = (state_after([event for event in events if event.about.lesson == lesson.id]) for events in runs)
        return sum(bool(state.start and state.start.at < lesson.since and not state.closing) for state in states)

    return index.derived(("unread runs", death.id, lesson.id), (RunEvent, Lesson), count)


def _has_last_lines(context: JudgeContext, death: Death) -> bool:
    return not context.is_before(death.seen_at + WAIT_FOR_LAST_LINES)
