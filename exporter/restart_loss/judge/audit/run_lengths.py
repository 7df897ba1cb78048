"""Measures how long a workload's runs take."""

from itertools import islice
from math import ceil
from typing import Literal, NamedTuple

from restart_loss.evidence import Lesson, Workload, WorkloadTrait
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.run_state import is_work, state_after

SAMPLED_RUNS = 500
ENOUGH_RUNS = 20


class RunLength(NamedTuple):
    seconds: float
    basis: Literal["finished", "earlier", "unfinished"]  # `unfinished` gives only a lower bound.
    runs: int = 0
    at: float = 0.0  # When the last of them finished.


def run_length(
    context: JudgeContext, workload: Workload, measured: RunLength | None, longest_unfinished: float = 0.0
) -> RunLength | None:
    """The length that `measure` gave. While its runs are few, any longer run that is known of counts instead."""
    if measured and measured.runs >= ENOUGH_RUNS:
        return measured
    lengths = [measured] if measured else []
    if kept := context.index.fact(WorkloadTrait, workload, "run_length/"):
        lengths.append(RunLength(float(kept.detail), "earlier"))
    lessons = (one for one in context.index.facts(Lesson) if one.workload == workload and one.state == "sure")
    lengths += (RunLength(lesson.longest, "earlier") for lesson in lessons if lesson.longest)
    if longest_unfinished >= 1:
        lengths.append(RunLength(longest_unfinished, "unfinished"))
    return max(lengths, key=lambda length: round(length.seconds), default=None)


def measure(context: JudgeContext, workload: Workload) -> RunLength | None:
    """The 99th percentile of the latest runs."""
    name = "run length", workload
    return context.index.derived(name, context.types_read_for_events, lambda: _measured(context, workload))


def _measured(context: JudgeContext, workload: Workload) -> RunLength | None:
    lengths, latest = [], 0.0
    index = context.index
    if not (index.facts(Lesson) or {"shows_work", "shows_pattern_work"} & set(index.trait_kinds())):
        return None  # Looking for work would go through every polled id.
    runs = (run for run, events in reversed(index.runs.items()) if any(map(is_work, events)))
    for run in islice(runs, SAMPLED_RUNS):
        if len(index.runs[run]) == 1:
            continue
        state = state_after([event for event in context.events_of(run) if is_work(event)])
        start, end = state.start, state.closing
        # A run that was resumed spent some of its time waiting, for a person or for a new pod.
        if start and end and end.workload == workload and start.process == end.process and not state.resumed_at:
            lengths.append(end.at - start.at)
            latest = max(latest, end.at)
    if not lengths:
        return None
    return RunLength(sorted(lengths)[ceil(0.99 * len(lengths)) - 1], "finished", len(lengths), latest)
