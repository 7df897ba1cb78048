"""Works out which jobs have begun, for a worker such as Celery's that logs only when it fetches and ends them.

Jobs take the pool's slots in the order in which they were fetched. The exception is a job with a countdown or a rate
limit, which the log need not show. Once a kind of job has been seen to wait, starts that depend on it are uncertain.
"""

from collections import deque
from itertools import takewhile
from math import inf
from typing import Any

import msgspec

from restart_loss.evidence import RunDetails, RunEventKind
from restart_loss.sources.logs.formats.declared.held_jobs import BEGUN, UNCERTAIN, HeldJobs, Job
from restart_loss.sources.logs.formats.declared.line_format import LineFormat
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink

_PRESUMED = RunDetails(presumed=True)
_LATE_START = 5.0  # Longer than a pool takes to replace a child or to grow.
_EARLY_START = 0.5  # Longer than a line takes to get its timestamp.
_OVERLAP = 0.1
_SAME_RETRY = 5.0  # A retry may be fetched just before the failure that caused it is logged.
_MAX_NAMES = 200


class Slots(HeldJobs):
    def __init__(self, sink: EvidenceSink, line_format: LineFormat) -> None:
        super().__init__(sink, line_format)
        self._slots: int | None = None  # None if the banner was not seen.
        self._fewest_slots = 1
        self._next_due = inf
        self._recent: deque[tuple[float, float]] = deque(maxlen=64)  # When the last jobs began and ended.
        # The workload's workers share these, since a retry or a job of that name may come to any of them.
        self._retries = sink.shared.retry_times
        self._names_that_wait = sink.shared.names_that_wait.get(sink.workload, set())
        sink.shared.names_that_wait.put(sink.workload, self._names_that_wait)

    def take(self, at: float, run: str, name: str, due: float | None) -> None:
        held = self._job(run)
        if held and at <= held.since:
            return  # The same line, delivered again.
        if held and held.place in BEGUN and not any(held.key in loss.candidates for loss in self._losses):
            held.taken_again_at, self.changed = at, True
            return
        due = due or self._retries.get((self.sink.workload, run))
        job = self._hold(at, run, "waiting", name)
        self.emit(at, run, "queued")
        if job and due is not None:
            job.due = due
            if due > at:
                self._move(job, "scheduled", at)
                self._next_due = min(self._next_due, due)
        elif job and name in self._names_that_wait:
            self._doubt(job, at)
        self._update(at)

    def prove_running(self, at: float, run: str, worker: str) -> None:
        if (job := self._job(run)) and job.place == "waiting":
            self._doubt_those_before(job, at)
        super().prove_running(at, run, worker)

    def end(self, at: float, run: str, kind: RunEventKind, about: RunDetails, seconds: float | None = None) -> None:
        job = self._job(run)
        if job and seconds is not None:
            self._learn(job, at - seconds, at, is_retry=(self.sink.workload, run) in self._retries)
        if about.due_at is not None:
            self._retries.put((self.sink.workload, run), about.due_at)
        super().end(at, run, kind, about)
        if job and kind != "finished" and job.taken_again_at and job.taken_again_at >= at - _SAME_RETRY:
            self.take(at, run, job.name, None)

    def set_slots(self, at: float, slots: int) -> None:
        self._slots = self._fewest_slots = max(slots, 1)
        self.changed = True
        self._update(at)

    def advance(self, clock: float) -> None:
        if clock < self._next_due:
            return
        for due, key in sorted((job.due or 0.0, key) for key, job in self._in["scheduled"].items()):
            if due > clock:
                self._next_due = due
                return
            self._move(self._jobs[key], "waiting", due)
            self._update(due)
        self._next_due = inf

    @property
    def next_due(self) -> float:
        return self._next_due if self._in["scheduled"] and self.stopping_since is None else inf

    def saved(self) -> dict[str, Any]:
        names = sorted(self._names_that_wait)
        return {**super().saved(), "slots": self._slots, "fewest_slots": self._fewest_slots, "names_that_wait": names}

    def restore(self, body: dict[str, Any]) -> None:
        super().restore(body)
        self._slots = msgspec.convert(body["slots"], int | None)
        self._fewest_slots = msgspec.convert(body["fewest_slots"], int)
        self._names_that_wait.update(msgspec.convert(body["names_that_wait"], list[str]))
        self._next_due = min((job.due or 0.0 for job in self._in["scheduled"].values()), default=inf)

    def _had_not_begun(self, job: Job) -> bool:
        """A worker that drains gives back only what it never began."""
        return job.place != "running" or self.is_draining

    def _update(self, at: float) -> None:
        if self._losses:
            super()._update(at)
        waiting, next_up = self._in["waiting"], self._in["next"]
        if self.stopping_since is not None or not (waiting or next_up):
            return
        running, unsure = self._in["running"], self._in["unsure"]
        dead = len(self._losses)  # That many of the jobs are gone, though it is not known which.
        while (line := next_up or waiting) and len(running) + len(unsure) - dead < self._fewest_slots:
            self._move(job := next(iter(line.values())), "running", at)
            self._emit_for(job, at, "started", _PRESUMED)
        while waiting and len(running) + len(next_up) - dead < (self._slots or inf):
            self._move(job := next(iter(waiting.values())), "next", at)
            self._emit_for(job, at, "started", UNCERTAIN)

    def _learn(self, job: Job, began_at: float, ended_at: float, *, is_retry: bool) -> None:
        """Compares when the job really began with when it was presumed to."""
        if job.place == "running" and not job.proven and began_at > job.since + _LATE_START:
            if job.due is None and not is_retry:
                self._note_waiting(job.name)
        elif self._slots is None:
            if job.due is None and len(self._recent) + len(self._jobs) > self._fewest_slots:
                moment = began_at + _OVERLAP
                beside = sum(began < moment < ended for began, ended in self._recent) if moment < ended_at else 0
                earlier = sum(other.place in ("running", "next") for other in self._taken_before(job))
                self._fewest_slots = max(self._fewest_slots, 1 + beside + earlier)
            self._recent.append((began_at, ended_at))
        elif job.due is None and not job.proven and (job.place == "waiting" or began_at < job.free_at - _EARLY_START):
            self._doubt_those_before(job, ended_at)

    def _doubt_those_before(self, job: Job, at: float) -> None:
        """It ran when no slot seemed free, so some job that was fetched before it is only waiting."""
        suspects = [o for o in self._taken_before(job) if not o.proven and o.due is None and o.place != "unsure"]
        for suspect in suspects:
            self._doubt(suspect, at)
        if len({suspect.name for suspect in suspects}) == 1:
            self._note_waiting(suspects[0].name)

    def _taken_before(self, job: Job) -> list[Job]:
        return list(takewhile(lambda other: other is not job, self._jobs.values()))

    def _doubt(self, job: Job, at: float) -> None:
        self._move(job, "unsure", at)
        self._emit_for(job, at, "started", UNCERTAIN)

    def _note_waiting(self, name: str) -> None:
        if len(self._names_that_wait) < _MAX_NAMES:
            self._names_that_wait.add(name)
