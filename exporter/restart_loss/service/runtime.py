"""Runs a pipeline against the real clock, on the main thread, until a signal comes."""

import gc
import signal
import threading
import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from restart_loss.config import Settings
from restart_loss.evidence import Outage
from restart_loss.pipeline.pipeline import TICK, Pipeline
from restart_loss.recording import Recorder
from restart_loss.records import ImportedEvidence, LogLines, Record, SourceState
from restart_loss.service.allocator import share_freed_memory
from restart_loss.service.clock import Clock
from restart_loss.service.clock_steps import ClockSteps
from restart_loss.service.load_shedding import LoadShedder
from restart_loss.service.record_queue import RecordQueue
from restart_loss.service.verdict_log import VerdictLog
from restart_loss.supervisor import count_errors_with, keep_running

LONGEST_PAUSE = 10.0
LONGEST_WAIT_AFTER_A_PAUSE = 30.0  # As long as it takes to find that a connection has died.
LONGEST_DRAIN = 0.3


class Component(Protocol):
    """A feed or an output that runs in the background. `stop` returns at once."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


class Runtime:
    def __init__(self, settings: Settings) -> None:
        # Evidence holds no cycles, so frequent collections would only walk over it again and again.
        gc.set_threshold(20_000, 20, 20)
        share_freed_memory()
        self.settings = settings
        self.clock = Clock()
        self.clock_steps = ClockSteps(self.clock)
        self.started_at = self.clock.now()
        self.pipeline = Pipeline(settings)
        self.lock = threading.RLock()  # Held by whoever uses the pipeline.
        self.ready = threading.Event()
        self.stopping = threading.Event()
        self.save_before_reporting: Callable[[], None] = lambda: None
        self.after_tick: list[Callable[[float], None]] = []  # Called with the lock held.
        self._queue, self._shedder = RecordQueue(), LoadShedder()
        self._recorder = Recorder(settings.record, self.started_at) if settings.record else None
        self._ticked_at = self.started_at
        self.pipeline.engine.on_verdict.append(VerdictLog().add)
        count_errors_with(lambda: self.pipeline.health.drop("internal_error", 1))

    @property
    def is_watching(self) -> bool:
        return self.ready.is_set() and self.is_judging

    @property
    def is_judging(self) -> bool:
        return self.clock.now() < self._ticked_at + 6 * LONGEST_PAUSE

    def emit(self, record: Record) -> None:
        """Queues a record for the pipeline. It can block, so call it from any thread but the main one."""
        self._queue.put(self._dated(record))

    def wait_until_read(self) -> None:
        """Returns when all that was emitted so far has been read and judged."""
        read = threading.Event()
        self._queue.put(read)
        read.wait()

    def feed(self, record: Record, *, stored: bool = False) -> None:
        """Gives a record to the pipeline at once, ahead of those in the queue."""
        self._feed(self._dated(record), stored=stored)

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())

    def run(self) -> None:
        """Returns when `stopping` is set."""
        self._ticked_at = self.clock.now()
        keep_running("main loop", self._read_and_judge, self.stopping)

    def _read_and_judge(self) -> None:
        while not self.stopping.is_set():
            self._read_until(time.monotonic() + TICK, wait=True)
            self.tick()

    def drain(self) -> None:
        self._read_until(time.monotonic() + LONGEST_DRAIN, wait=False)
        self.tick()

    def tick(self) -> None:
        engine, health = self.pipeline.engine, self.pipeline.health
        with self.lock:
            for state in self._queue.backlog_changes(self.pipeline.pod_index):
                self.feed(state)
            now = max(self.clock.now(), engine.now)
            if now > self._ticked_at + LONGEST_PAUSE:
                self._note_pause(now)
            if clock_state := self.clock_steps.changed_state():
                self._feed(replace(clock_state, seen_at=now))
            self._ticked_at = now
            self.pipeline.tick(now)
            self._record(Recorder.flush)
            for listener in self.after_tick:
                listener(now)
            counted = engine.has_unsaved_counts
        if counted:
            self.save_before_reporting()
        with self.lock:
            awaits_history = health.awaits_history
            engine.report(everything=health.shows_only_harm and not awaits_history)
            health.shows_only_harm = awaits_history

    def _note_pause(self, now: float) -> None:
        """The process was frozen or its machine suspended, and what its sockets hold has yet to be read."""
        since = self._ticked_at
        until = now + min((now - since) / 2, LONGEST_WAIT_AFTER_A_PAUSE)
        outages = tuple(Outage(workload, since, until, "exporter") for workload in self.pipeline.engine.workloads)
        self._feed(ImportedEvidence(now, outages))
        if self.ready.is_set():
            self.clock_steps.note_pause(now - since)

    def _dated(self, record: Record) -> Record:
        """Sources stamp their records by the system clock, which may have stepped."""
        seen_at = self.clock.corrected(record.seen_at)
        return record if seen_at == record.seen_at else replace(record, seen_at=seen_at)

    def _feed(self, record: Record, *, stored: bool = False) -> None:
        with self.lock:
            if self._recorder:
                self._record(lambda recorder: recorder.write(record))
            self.pipeline.feed(record, stored=stored)

    def _read_until(self, deadline: float, *, wait: bool) -> None:
        while (left := deadline - time.monotonic()) > 0:
            item = self._queue.get(left if wait else 0)
            if item is None:
                return
            if isinstance(item, threading.Event):
                self.tick()
                item.set()
            elif isinstance(item, LogLines):
                for record in self._shedder.thin(item, self.clock.now(), self._queue.idle_seconds):
                    self._feed(record)
            else:
                self._feed(item)

    def _record(self, action: Callable[[Recorder], None]) -> None:
        try:
            if self._recorder:
                action(self._recorder)
        except OSError as error:
            self._recorder = None
            problem = f"recording to {self.settings.record} has stopped ({error.strerror}): free some space and restart"
            self.pipeline.feed(SourceState(self.clock.now(), "recording", "", up=False, problem=problem, optional=True))
