"""Learns how long a workload's healthy runs go between steps, and between checkpoints."""

import heapq
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil

from restart_loss.evidence import Death, RunEvent, Workload, WorkloadMetadata
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import ABANDONED_AFTER, SLACK
from restart_loss.judge.run_state import is_work

SAMPLED_RUNS = 200
FEWEST_SAMPLES = 20
QUANTILE = 0.99
HEADROOM = 1.5
ONE_WRITE = 0.001  # Events this close come from one write, such as a checkpoint and the calls in it.


def declared_interval(index: EvidenceIndex, workload: Workload) -> float | None:
    """The step interval in the annotation of the workload, or else of its newest pod."""
    if (metadata := index.fact(WorkloadMetadata, workload, "")) and metadata.step_interval:
        return metadata.step_interval
    own = (process for process in index.processes_by_start(newest_first=True) if process.workload == workload)
    return next((process.step_interval for process in own), None)


def step_intervals(events: Sequence[RunEvent]) -> list[float]:
    """Returns the times between a run's steps. A run that shows only its start and its end gives none."""
    pairs = _neighbours([event for event in events if is_work(event)])
    return [b.at - a.at for a, b in pairs if (a.kind, b.kind) != ("started", "finished")]


def save_intervals(events: Sequence[RunEvent]) -> list[float]:
    """Returns the times between a run's saves, which are the peaks of its checkpoint lag."""
    saves = [
        event
        for event in events
        if is_work(event) and event.kind not in ("step", "effect") and not event.about.session_scope
    ]
    return [b.at - a.at for a, b in _neighbours(saves)]


def sample_of_runs(index: EvidenceIndex) -> list[Sequence[RunEvent]]:
    """Returns the events of the most recent runs.

    A run with no recorded owner that spans a death is left out, because its wait would look like one long step.
    """
    has_unowned_runs = "" in index.runs_in or bool(index.not_found_runs)

    def deaths_until(time: float) -> int:
        return bisect(index.deaths, time, key=lambda death: death.at)

    def may_have_waited(events: Sequence[RunEvent]) -> bool:
        is_unowned = has_unowned_runs and bool(index.deaths) and any(not event.process for event in events)
        return is_unowned and deaths_until(events[0].at - SLACK) < deaths_until(events[-1].at)

    def sample() -> list[Sequence[RunEvent]]:
        busy = [events for events in index.runs.values() if len(events) > 1 and not may_have_waited(events)]
        return heapq.nlargest(SAMPLED_RUNS, busy, key=lambda events: (events[-1].at, events[-1].run))

    return index.derived("sample", (RunEvent, Death) if has_unowned_runs else (RunEvent,), sample)


def high_quantile(intervals: list[float]) -> float | None:
    if len(intervals) < FEWEST_SAMPLES:
        return None
    return min(HEADROOM * sorted(intervals)[ceil(QUANTILE * len(intervals)) - 1], ABANDONED_AFTER)


def _neighbours(events: Sequence[RunEvent]) -> Iterator[tuple[RunEvent, RunEvent]]:
    """Yields consecutive events with only work between them: no pause, no end and no change of process."""
    for a, b in pairwise(events):
        waited = a.kind in ("paused", "finished") or b.kind in ("started", "resumed")
        if not waited and a.process == b.process and b.at > a.at + ONE_WRITE:
            yield a, b
