"""Keeps the jobs that a worker holds, for the lines that name none: a push back, or the death of a pool's child."""

from math import inf, nextafter
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from restart_loss.evidence import NO_DETAILS, RunDetails, RunEventKind
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats.declared.line_format import LineFormat
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.worker_death import UNKNOWN_PID, add_worker_death
from restart_loss.sources.reader import HashedId

MAX_JOBS = 2000
NO_CHILD = -1  # As an event's pid, this keeps a child's death from being blamed for a job that was not the child's.
UNCERTAIN = RunDetails(presumed=True, uncertain=True)
ORDINARY_END = RunDetails(ordinary_end=True)

_MAX_LOSSES = 100
_SAME_LINE = 0.001
_EXIT_TO_LOSS = 30.0  # Celery reports a child's task as lost up to 10 s after the child's exit.
_KILLED_BY_THE_SHUTDOWN = 15.0

# waiting: for a slot. scheduled: for a known time. next: runs, unless `unsure` jobs do or there are fewer slots than
# there might be. unsure: runs, or waits for a time that the log does not show.
Place = Literal["waiting", "scheduled", "next", "unsure", "running"]
BEGUN: tuple[Place, ...] = ("running", "next", "unsure")


class Job(msgspec.Struct, array_like=True, gc=False):
    key: str  # The id as it may be stored: its hash, with `id_hash_key`.
    place: Place
    free_at: float  # When a slot may first have been free for it.
    since: float  # When it came to its place.
    name: str = ""
    worker: str = ""
    proven: bool = False  # A line showed that it had begun.
    due: float | None = None
    taken_again_at: float | None = None


class Loss(msgspec.Struct, array_like=True):
    """A child died with one of these jobs. Which one shows as the others end."""

    at: float
    pid: int
    candidates: list[str]
    by_shutdown: bool


class HeldJobs:
    def __init__(self, sink: EvidenceSink, line_format: LineFormat) -> None:
        self.sink = sink
        self.stopping_since: float | None = None
        self.is_draining = False  # It is stopping, and lets its running jobs end first.
        self.changed = False
        self._at = -inf  # Of the last event.
        self._format = line_format
        self._jobs: dict[str, Job] = {}
        self._in: dict[Place, dict[str, Job]] = {place: {} for place in ("waiting", "scheduled", *BEGUN)}
        self._ids: dict[str, str] = {}  # By key.
        self._ended: BoundedDict[str, float] = BoundedDict(1000)
        self._exits: list[tuple[float, int, str]] = []
        self._losses: list[Loss] = []

    def take(self, at: float, run: str, name: str, due: float | None) -> None:
        self._hold(at, run, "waiting", name)
        self.emit(at, run, "queued")

    def start(self, at: float, run: str, worker: str) -> None:
        if job := self._hold(at, run, "running", ""):
            job.worker, job.proven = worker, True
        self.emit(at, run, "started")

    def prove_running(self, at: float, run: str, worker: str) -> None:
        """Takes a line that a job logged itself."""
        if (job := self._job(run)) is None or (job.proven and not self._losses):
            return
        was_suspected = self._rule_out(job)
        if was_suspected or not job.proven:
            self._move(job, "running", at)
            job.worker, job.proven = worker, True
            self.emit(at, run, "started")
            self._update(at)

    def end(self, at: float, run: str, kind: RunEventKind, about: RunDetails, seconds: float | None = None) -> None:
        self.emit(at, run, kind, about)
        if self._format.tracks_jobs:
            self._ended.put(run, at)
        if job := self._job(run):
            self._forget(job)
            self._update(at)

    def end_running(self, at: float, kind: RunEventKind, about: RunDetails, worker: str) -> None:
        """Takes an end that names no job: it means that worker's, or else all."""
        for job in self._last_of(worker) if worker else list(self._in["running"].values()):
            self._emit_for(job, at, kind, about)
            self._forget(job)
        self._update(at)

    def return_prefetched(self, at: float, count: int | None) -> None:
        """If the count covers every job, the running ones were not acknowledged either."""
        everything = count is not None and count >= len(self._jobs)
        unsure_too = count is not None and count >= len(self._jobs) - len(self._in["running"])
        for job in list(self._jobs.values()):
            if everything or job.place not in BEGUN or (unsure_too and job.place != "running"):
                if job.place in BEGUN and not job.proven and self._had_not_begun(job):
                    self._emit_for(job, at, "queued", RunDetails(presumed=True))
                self._emit_for(job, at, "requeued")
                self._forget(job)
        self._update(at)

    def note_exit(self, at: float, pid: int, worker: str) -> None:
        """A child is gone, perhaps killed on purpose. A later line says whether a job went with it."""
        self._exits = [*self._exits[-_MAX_LOSSES:], (at, pid, worker)]
        self.changed = True

    def lose_worker(self, at: float, pid: int | None, worker: str, words: str) -> None:
        if self.sink.process_state.has_queue_hook:
            return
        is_named = bool(worker)
        if not is_named and pid is None and self._exits and self._exits[-1][0] >= at - _EXIT_TO_LOSS:
            _, pid, worker = self._exits.pop()
        begun = [job for job in self._jobs.values() if job.place in BEGUN]
        candidates = self._last_of(worker) or [job for job in begun if not (worker and job.worker)]
        if is_named and not candidates:
            return  # It was idle, and may only have been recycled.
        by_shutdown = self.stopping_since is not None and at <= self.stopping_since + _KILLED_BY_THE_SHUTDOWN
        at = self._in_order(at)
        loss = Loss(at, pid or UNKNOWN_PID, [job.key for job in candidates], by_shutdown)
        if not by_shutdown:
            add_worker_death(self.sink, at, pid, words)
            for job in candidates if len(candidates) > 1 else ():
                self._add_event(at - 2e-6, self._id_of(job), "started", UNCERTAIN, loss.pid)
        self._losses = [*self._losses[-_MAX_LOSSES:], loss]
        self.changed = True
        self._update(at)

    def has_held(self, run: str) -> bool:
        return self._job(run) is not None or run in self._ended

    def set_slots(self, at: float, slots: int) -> None:
        """Takes the number of jobs that can run at once."""

    def advance(self, clock: float) -> None:
        """Takes the passing of time."""

    @property
    def next_due(self) -> float:
        return inf

    def emit(self, at: float, run: str, kind: RunEventKind, about: RunDetails = NO_DETAILS) -> None:
        self._add_event(self._in_order(at), run, kind, about, NO_CHILD if self._format.has_workers else None)

    def saved(self) -> dict[str, Any]:
        body = {"jobs": list(self._jobs.values()), "losses": self._losses, "exits": self._exits}
        return {**msgspec.to_builtins(body), "stopping_since": self.stopping_since, "draining": self.is_draining}

    def restore(self, body: dict[str, Any]) -> None:
        for job in msgspec.convert(body["jobs"], list[Job]):
            self._jobs[job.key] = self._in[job.place][job.key] = job
        self._losses = msgspec.convert(body["losses"], list[Loss])
        self._exits = msgspec.convert(body["exits"], list[tuple[float, int, str]])
        self.stopping_since = msgspec.convert(body["stopping_since"], float | None)
        self.is_draining = bool(body["draining"])

    def _in_order(self, at: float) -> float:
        """One line can give several events, which must keep their order."""
        self._at = nextafter(self._at, inf) if at <= self._at <= at + _SAME_LINE else at
        return self._at

    def _add_event(self, at: float, run: str, kind: RunEventKind, about: RunDetails, pid: int | None) -> None:
        if self.sink.process_state.has_queue_hook:
            return
        if self._format.is_users:  # As with patterns, its starts count only once an end has matched.
            about = replace(about, from_pattern=True)
        # With no line for an end every job would look open for ever, so a start then shows only that the id existed.
        is_work = self._format.logs_ends and kind != "not_found"
        self.sink.add_event(at, run, kind, "worker" if is_work else "access", pid if is_work else None, about=about)

    def _emit_for(self, job: Job, at: float, kind: RunEventKind, about: RunDetails = NO_DETAILS) -> None:
        self.emit(at, self._id_of(job), kind, about)

    def _id_of(self, job: Job) -> str:
        return self._ids.get(job.key) or (job.key if self.sink.shared.hash_id is str else HashedId(job.key))

    def _job(self, run: str) -> Job | None:
        return self._jobs.get(self.sink.shared.hash_id(run)) if self._jobs else None

    def _last_of(self, worker: str) -> list[Job]:
        """A worker runs one job at a time, though the end of its last may not have been logged yet."""
        return [job for job in self._in["running"].values() if worker and job.worker == worker][-1:]

    def _hold(self, at: float, run: str, place: Place, name: str) -> Job | None:
        if not self._format.tracks_jobs or self._ended.get(run, -inf) > at:  # Its end may have been delivered first.
            return None
        if earlier := self._job(run):
            self._note_return(earlier)
            self._forget(earlier)
        if len(self._jobs) >= MAX_JOBS:
            self._forget(next(iter((self._in["scheduled"] or self._in["unsure"] or self._jobs).values())))
            self.sink.shared.drop("too_many_jobs", 1)
        job = Job(self.sink.shared.hash_id(run), place, at, at, name)
        self._jobs[job.key] = self._in[place][job.key] = job
        self._ids[job.key] = run
        self.changed = True
        return job

    def _move(self, job: Job, place: Place, at: float) -> None:
        del self._in[job.place][job.key]
        if job.place == "waiting":
            job.free_at = at
        job.place, job.since, self._in[place][job.key] = place, at, job
        self.changed = True

    def _forget(self, job: Job) -> None:
        if self._jobs.pop(job.key, None):
            del self._in[job.place][job.key]
            self._ids.pop(job.key, None)
            if self._losses:
                self._rule_out(job)
            self.changed = True

    def _rule_out(self, job: Job) -> bool:
        losses = [loss for loss in self._losses if job.key in loss.candidates]
        for loss in losses:
            loss.candidates.remove(job.key)
        return bool(losses)

    def _had_not_begun(self, job: Job) -> bool:
        return job.place != "running"

    def _note_return(self, job: Job) -> None:
        """A job that comes again after a child's death is the one that died with it."""
        if loss := next((loss for loss in self._losses if job.key in loss.candidates), None):
            self._blame(loss, job)

    def _update(self, at: float) -> None:
        for loss in list(self._losses):
            candidates = set(loss.candidates)
            if not candidates:
                self._losses.remove(loss)
            elif len(candidates) <= sum(bool(o.candidates) and candidates >= set(o.candidates) for o in self._losses):
                self._blame(loss, self._jobs[loss.candidates[0]])

    def _blame(self, loss: Loss, job: Job) -> None:
        if loss.by_shutdown:
            self._add_event(loss.at, self._id_of(job), "cancelled", NO_DETAILS, NO_CHILD)
        else:
            self._add_event(loss.at - 1e-6, self._id_of(job), "started", NO_DETAILS, loss.pid)
        self._losses.remove(loss)
        self._forget(job)
