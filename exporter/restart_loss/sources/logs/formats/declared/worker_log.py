"""Turns the lines that one format matches in one stream into evidence."""

from collections import deque
from datetime import UTC, datetime
from typing import Any

from restart_loss.evidence import NO_DETAILS, QueueBehaviour, RunDetails, RunEventKind
from restart_loss.sources.logs.formats.declared.held_jobs import MAX_JOBS, ORDINARY_END, HeldJobs
from restart_loss.sources.logs.formats.declared.line_format import Found, LineFormat
from restart_loss.sources.logs.formats.declared.slots import Slots
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink

_INTERRUPTION_TO_FAILURE = 10.0  # A job may tidy up before it fails.


class WorkerLog:
    def __init__(self, sink: EvidenceSink, line_format: LineFormat) -> None:
        self.format = line_format
        self.jobs = (Slots if line_format.definition.infers_starts else HeldJobs)(sink, line_format)
        self._sink = sink
        self._is_announced = False
        self._shows_jobs = False
        self._has_logger: bool | None = None  # Whether its first job line came behind a prefix, or in fields.
        self._interruptions: deque[float] = deque(maxlen=MAX_JOBS)  # When the shutdown interrupted an unnamed job.
        sink.process_state.framework = line_format.name

    def read(self, found: Found, at: float, *, is_structured: bool) -> bool:
        """Returns whether the line was the framework's own."""
        line, values = found.rule.line, found.values
        if "run" in values:
            is_bare = not found.prefix and not is_structured
            if is_bare and self._has_logger and not found.rule.spells_out_its_prefix:
                return False  # A job printed it.
            if self._has_logger is None:
                self._has_logger, self.jobs.changed = not is_bare, True
        before = self._shows_jobs, self.jobs.is_draining
        self.jobs.advance(at)
        self._act(found, at)
        if self.format.logs_ends and (line.shows_jobs or line.event in ("queued", "started")):
            self._shows_jobs = self._sink.process_state.names_runs = True
        if line.shows_jobs and self._shows_jobs and not self.format.is_users:
            # It has had no job yet, but it would have logged one.
            self._sink.add_trait(at, "shows_ids")
            self._sink.add_trait(at, "shows_work")
        if not self._is_announced or before != (self._shows_jobs, self.jobs.is_draining):
            self._announce(at)
        return True

    def saved(self) -> dict[str, Any]:
        return {**self.jobs.saved(), "shows_jobs": self._shows_jobs, "has_logger": self._has_logger}

    def restore(self, body: dict[str, Any]) -> None:
        self.jobs.restore(body)
        self._shows_jobs, self._has_logger = bool(body["shows_jobs"]), body["has_logger"]
        self._sink.process_state.names_runs |= self._shows_jobs

    def _act(self, found: Found, at: float) -> None:
        jobs, line, values = self.jobs, found.rule.line, found.values
        run, worker = values.get("run", ""), values.get("worker", "")
        if slots := line.slots or ("slots" in values and int(values["slots"])):
            jobs.set_slots(at, slots)
        match line.event:
            case "queued":
                jobs.take(at, run, values.get("name", ""), _due(values, at))
            case "started":
                jobs.start(at, run, worker)
            case "running":
                jobs.prove_running(at, run, worker)
            case "interrupting":
                self._interruptions.append(at)
            case "failed" if self._interruptions and at <= self._interruptions[-1] + _INTERRUPTION_TO_FAILURE:
                self._interruptions.popleft()
                self._end("abandoned", found, at)
            case "finished" | "failed" | "cancelled" | "requeued" | "abandoned":
                self._end(line.event, found, at)
            case "not_found":
                jobs.emit(at, run, "not_found")
            case "prefetch_returned":
                jobs.return_prefetched(at, int(values["count"]) if "count" in values else None)
            case "worker_exited":
                jobs.note_exit(at, int(values.get("pid", 0)), worker)
            case "worker_died":
                # The template's words, since the line's own may hold an id or a job's data.
                words = "...".join(found.rule.text.literals) if found.rule.text else "worker_died"
                jobs.lose_worker(at, int(values["pid"]) if "pid" in values else None, worker, words)
            case "draining" | "stopping":
                jobs.is_draining = line.event == "draining" and (jobs.is_draining or jobs.stopping_since is None)
                jobs.stopping_since, jobs.changed = jobs.stopping_since or at, True

    def _end(self, kind: RunEventKind, found: Found, at: float) -> None:
        values, about = found.values, ORDINARY_END if kind == "failed" else NO_DETAILS
        if (due := _due(values, at)) is not None:
            about = RunDetails(ordinary_end=kind == "failed", due_at=due)
        if "run" not in values:
            self.jobs.end_running(at, kind, about, values.get("worker", ""))
        elif (instead := found.rule.line.if_not_held) and not self.jobs.has_held(values["run"]):
            self.jobs.emit(at, values["run"], instead)
        elif kind != "requeued" or not self.format.tracks_jobs or self.jobs.has_held(values["run"]):
            # One that puts back a dead worker's job has not gone on with it.
            self.jobs.end(at, values["run"], kind, about, float(values["seconds"]) if "seconds" in values else None)

    def _announce(self, at: float) -> None:
        definition, sink = self.format.definition, self._sink
        interrupted = definition.interrupted
        self._is_announced = self.jobs.changed = True
        behaviour = QueueBehaviour(
            sink.workload,
            at,
            sink.process,
            definition.name,
            redelivers_running=interrupted.running == "redelivered",
            redelivers_queued=interrupted.queued == "redelivered",
            delay=interrupted.delay_seconds,
            delay_from_delivery=interrupted.delay_from == "delivery",
            assumption=interrupted.assumption,
            prevention=interrupted.prevention,
            infers_starts=definition.infers_starts,
            blind_fix="" if self._shows_jobs else definition.blind_fix,
            draining=self.jobs.is_draining,
        )
        sink.shared.out.append(behaviour)


def _due(values: dict[str, str], at: float) -> float | None:
    if "delay" in values:
        return at + float(values["delay"])
    try:
        due = datetime.fromisoformat(values["due"]) if "due" in values else None
        return due.replace(tzinfo=due.tzinfo or UTC).timestamp() if due else None
    except (ValueError, OverflowError):
        return None
