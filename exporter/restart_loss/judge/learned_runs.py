"""Checks a lesson's job lines against all the runs of one dead process, before any of them may page."""

from bisect import bisect_left
from itertools import pairwise

from restart_loss.evidence import Death, Lesson, RunEvent
from restart_loss.judge import bursts, open_too_long
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import SLACK
from restart_loss.judge.run_state import CLOSINGS, is_work, state_after

LONGEST_WAIT_FOR_AN_END = 600.0  # After this, runs of which none has ended may as well have ended unlogged.
FEWEST_ENDS_BESIDE_A_BURST = 10


class LearnedRuns:
    def __init__(self, index: EvidenceIndex, death: Death, lesson: Lesson) -> None:
        self.went_on = False  # Another process went on with a run, so its state may have outlived this one.
        self.ids_are_reused = False  # The ids are counted from 1 in each process.
        self._death = death
        self._longest = lesson.longest
        self._open_since: dict[str, float] = {}
        self._closed: list[tuple[float, float]] = []  # Starts and ends.
        self._of_a_new_kind: set[str] = set()
        self._ends_without_start: list[float] = []
        for run in index.runs_in.get(death.process, ()):
            events = [
                event for event in index.runs[run] if event.about.lesson == lesson.id and event.at >= lesson.since
            ]
            state = state_after([event for event in events if event.process == death.process])
            later = next(
                (e for e in events if e.process != death.process and e.at > death.began_at and is_work(e)), None
            )
            if state.start is None:
                self._ends_without_start += [state.closing.at] if state.closing else []
                continue
            if state.closing:
                self._closed.append((state.start.at, state.closing.at))
                self._longest = max(self._longest, state.closing.at - state.start.at)
                self.ids_are_reused |= (
                    bool(later and later.kind in ("started", "queued")) and state.closing.kind == "finished"
                )
            elif not state.waiting:
                self._open_since[run] = (state.latest or state.start).at
                if state.start.about.new_kind:
                    self._of_a_new_kind.add(run)
                self.went_on |= later is not None and later.kind not in ("started", "queued")
        self._closed.sort()
        closed, last_end = len(self._closed), max((end for _, end in self._closed), default=0.0)
        self.doubtful, self.disregarded = self._weigh_open_runs(is_sure=lesson.state == "sure")
        self._ends_are_regular = open_too_long.are_rare(len(self.doubtful), closed)
        since = [
            events
            for events in index.runs.values()
            if death.precedes(events[0])
            and events[0].workload == death.workload
            and events[0].about.lesson == lesson.id
        ]
        self.later_ones_left_the_queue = any(
            (one.kind, other.kind) == ("queued", "started")
            for events in since
            for one, other in pairwise(filter(is_work, events))
        )
        # It took its time to exit, and logged no end meanwhile. Some programs drain without a word on each job.
        self._may_have_drained = (
            not death.forced and death.at - death.began_at > SLACK and last_end < death.began_at + 1
        )
        revision = process.revision if (process := index.processes.get(death.process)) else lesson.revision
        ended_since = any(event.kind in CLOSINGS for events in since for event in events)
        self._logs_ends = bool(closed) or revision == lesson.revision or ended_since

    def _weigh_open_runs(self, *, is_sure: bool) -> tuple[set[str], set[str]]:
        """Returns the open runs that may have ended unlogged, and those that are not even worth a warning."""
        open_since, now = self._open_since, self._death.began_at
        starts = [start for start, _ in self._closed]
        late = open_too_long.among(open_since, starts, self._longest, now)
        record = bisect_left(starts, min((open_since[run] for run in late), default=now))
        has_clean_record = record >= bursts.CLEAN_RECORD
        found = (
            list(bursts.among(open_since, starts, self._longest, has_clean_record=has_clean_record)) if starts else []
        )
        overdue = [burst for burst in found if not late.isdisjoint(burst)]
        strays = late.difference(*found)
        # A second burst with no end is how a batch of jobs that log none looks, each time that it comes round.
        doubtful = strays if len(overdue) == 1 and self._is_running(overdue[0]) else set(late)
        for burst in found:
            is_large = len(burst) > open_too_long.PILED_UP
            if is_large and len(starts) >= FEWEST_ENDS_BESIDE_A_BURST and self._is_of_a_new_kind(burst):
                doubtful = doubtful.union(burst)
        # A process that does not log every end leaves runs open from its first minutes on, and a backlog begins later.
        is_a_backlog = has_clean_record and record * len(strays) >= 5 * (len(starts) - record)
        if len(strays) <= 3 or is_a_backlog:
            return doubtful, set()
        if is_sure:  # The workload is not shown as blind, so its death must not look harmless.
            return doubtful, {run for run in strays if now - open_since[run] > LONGEST_WAIT_FOR_AN_END}
        if open_too_long.are_too_many(len(strays), len(starts)):
            return doubtful, set(open_since).difference(*(found if has_clean_record else ()))
        return doubtful, strays

    def _is_running(self, burst: list[str]) -> bool:
        """Whether the runs of a burst are long jobs, though later jobs have ended."""
        began_at = self._open_since[burst[0]]
        # A worker that runs one job at a time was done with each of them when it began the next.
        runs_several = any(start < end for (_, end), (start, _) in pairwise(self._closed))
        # A logger that samples drops lines in just such a burst, and then some ends have no start either.
        is_sampled = sum(at > began_at for at in self._ends_without_start) >= 3
        return (
            len(self._closed) >= FEWEST_ENDS_BESIDE_A_BURST
            and self._death.began_at - began_at <= LONGEST_WAIT_FOR_AN_END
            and runs_several
            and not (is_sampled or self._is_of_a_new_kind(burst))
        )

    def _is_of_a_new_kind(self, burst: list[str]) -> bool:
        return 2 * len(self._of_a_new_kind.intersection(burst)) >= len(burst)

    def can_page(self, start: RunEvent) -> bool:
        # A revision that has shown no end may have stopped logging them. Then only a young run is surely running.
        is_young = self._death.began_at - start.at <= open_too_long.usual_limit(self._longest)
        if self._may_have_drained and self._death.at - start.at <= open_too_long.usual_limit(self._longest) + SLACK:
            return False
        began = start.kind in ("started", "queued")
        return began and self._ends_are_regular and not self.went_on and (self._logs_ends or is_young)
