"""Keeps the engine and the ledger in step, on a thread of its own so that a slow database stops no judging."""

import threading
import time
from collections.abc import Callable
from math import inf

from restart_loss.engine.engine import Engine
from restart_loss.engine.workload_state import Entry
from restart_loss.evidence import Evidence, Outage, RunEvent
from restart_loss.ledger.backend import DATABASE_ERRORS, describe
from restart_loss.ledger.ledger import Ledger, Scope
from restart_loss.pipeline.future_times import unwatched_since
from restart_loss.records import ImportedEvidence, SourceState
from restart_loss.service.runtime import Runtime
from restart_loss.supervisor import contained, internal_error, start_thread

SAVE_EVERY = 1.0
LONGEST_BETWEEN_SAVES = 5.0
SAVING_SHARE = 0.01  # Of a core.
MOST_ROWS_HELD_BACK = 5000  # A larger write would raise the peak of memory.
MOST_PARTS = 40
HEARTBEAT_EVERY = 10.0
RETRY_AFTER = 2.0
WAIT_FOR_A_SAVE = 0.5
WAIT_FOR_THE_LAST_SAVE = 5.0


class LedgerSync:
    """While the ledger is down the engine holds the backlog, so the engine's limits bound that too."""

    def __init__(self, runtime: Runtime, url: str, scope: Scope) -> None:
        self.saved_through = 0.0  # Everything that was judged up to this time is in the ledger.
        self._runtime = runtime
        self._ledger = Ledger(url, scope, runtime.pipeline.health.drop, runtime.lock)
        self.is_shared = self._ledger.is_shared
        self.leads: Callable[[], bool] = lambda: True  # Picks one leader among exporters that do not share a ledger.
        self._some_pods = scope.some_pods
        self._using = threading.Lock()
        self._wake = threading.Event()
        self._progress = threading.Condition()
        self._rounds_begun = self._rounds_ended = self._awaited_round = 0
        self._problem: str | None = None  # Empty while the ledger works.
        self._loaded = False
        self._heartbeat_at = 0.0
        self._stopped = threading.Event()
        runtime.save_before_reporting = self.save_now

    def start(self) -> None:
        """Loads what is stored, before any source starts."""
        self._round()
        start_thread("ledger", self._run, restart_until=self._stopped)

    @property
    def is_in_step(self) -> bool:
        return self._problem == ""

    def stop(self) -> None:
        """Tries once more even if the ledger was down a moment ago."""
        self._heartbeat_at = 0.0
        self._await_round(WAIT_FOR_THE_LAST_SAVE)
        self._stopped.set()
        self._wake.set()

    def save_now(self) -> None:
        """Saves and waits briefly, so that a counter which has been scraped is not lower after a SIGKILL."""
        if not self._problem and self._rounds_ended >= self._awaited_round:  # Otherwise it is stuck, or far behind.
            self._await_round(WAIT_FOR_A_SAVE)

    def hold_lease(self, name: str, holder: str, seconds: float) -> bool:
        """Whether this exporter, of all that share the ledger, holds the named lease."""
        try:
            with self._using:
                return self.leads() and self._ledger.hold_lease(name, holder, self._runtime.clock.now(), seconds)
        except DATABASE_ERRORS:
            return False

    def _await_round(self, seconds: float) -> None:
        with self._progress:
            wanted = self._rounds_begun + 1  # A round that is under way may have missed the latest changes.
            self._awaited_round = wanted
            self._wake.set()
            self._progress.wait_for(lambda: self._rounds_ended >= wanted, seconds)

    def _run(self) -> None:
        rests_until = 0.0
        while True:
            self._wake.wait(RETRY_AFTER if self._problem else SAVE_EVERY)
            self._wake.clear()
            if self._stopped.is_set():  # The last save has been made, and the ledger's folder may be gone.
                break
            if time.monotonic() >= rests_until or not self._can_wait():
                began = time.thread_time()
                self._round()
                rest = min((time.thread_time() - began) / SAVING_SHARE, LONGEST_BETWEEN_SAVES - SAVE_EVERY)
                rests_until = time.monotonic() + rest
        self._ledger.close()

    def _can_wait(self) -> bool:
        """Polled runs change every second, so a busy exporter writes fewer rows by saving less often.

        A new count is saved at once anyway, and lines whose evidence a kill loses are read again.
        """
        if self.is_shared or self._problem or self._awaited_round > self._rounds_begun:
            return False
        with self._runtime.lock:
            return self._runtime.pipeline.engine.unsaved_rows < MOST_ROWS_HELD_BACK

    def _round(self) -> None:
        with self._progress:
            self._rounds_begun += 1
        problem = internal_error("The ledger")
        with self._using, contained("ledger"):
            try:
                if not self._loaded:
                    self._load()
                if self._problem is not None:  # The first round only loads: nothing has been seen yet.
                    self._sync()
                problem = ""
            except DATABASE_ERRORS as error:
                problem = describe(self._ledger.shown, error)
        self._report(problem)
        with self._progress:
            self._rounds_ended += 1
            self._progress.notify_all()

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            # While a shared ledger is down, this exporter misses what the others see, so verdicts must wait.
            optional = not self._ledger.is_shared
            self._runtime.feed(SourceState(self._runtime.clock.now(), "ledger", "", not problem, problem, optional))

    def _load(self) -> None:
        watched_at = self._ledger.last_watched_at()
        if self._some_pods and (self._ledger.is_shared or watched_at is None):
            # Evidence loaded before the first record is assumed to be about pods that this exporter watched, and those
            # count as dead if they are not listed. Sending a record first prevents that.
            self._runtime.feed(SourceState(self._runtime.clock.now(), "exporter", "ledger", up=True))

        until = self._runtime.started_at
        since = until if watched_at is None else unwatched_since(watched_at, self._runtime.clock.now())

        def absorb(evidence: list[Evidence]) -> None:
            """Also records the exporter's downtime as an outage, so that it does not count as settle time."""
            self._absorb(evidence)
            if since < until:
                workloads = {item.workload for item in evidence}
                self._runtime.feed(
                    ImportedEvidence(
                        self._runtime.clock.now(), tuple(Outage(w, since, until, "exporter") for w in workloads)
                    )
                )

        self._ledger.read(absorb)
        self._loaded = True

    def _sync(self) -> None:
        runtime, now = self._runtime, self._runtime.clock.now()
        with runtime.lock:
            unsaved, judged_through = runtime.pipeline.engine.unsaved_rows, runtime.pipeline.engine.now
        if self._ledger.reopen_if_replaced():
            self._heartbeat_at = 0.0
            self._report(
                f"the ledger {self._ledger.shown} was deleted or replaced while in use, so all evidence is being "
                "written again: keep clean-up jobs away from its folder"
            )
        heartbeat_due = now >= self._heartbeat_at + HEARTBEAT_EVERY
        if self._ledger.is_shared:
            self._ledger.read(self._absorb)
        if unsaved or heartbeat_due or self._problem or self._ledger.has_lost_entries:
            self._write_backlog()
            self._write(inf, now if heartbeat_due and runtime.is_watching else None)
            self._heartbeat_at = now if heartbeat_due else self._heartbeat_at
        if self._ledger.has_lost_entries:  # The write found that out, after it had taken its entries.
            self._sync()
        self.saved_through = judged_through

    def _write_backlog(self) -> None:
        """Writes all but the last part of a large backlog, or gives up if it grows as fast as it is written."""
        for _ in range(MOST_PARTS):
            with self._runtime.lock:
                if self._runtime.pipeline.engine.unsaved_rows <= 2 * MOST_ROWS_HELD_BACK:
                    return
            self._write(MOST_ROWS_HELD_BACK, None)

    def _write(self, rows: float, watched_at: float | None) -> None:
        runtime = self._runtime
        undo: list[Callable[[], None]] = []

        def take() -> list[Entry]:
            with runtime.lock:
                if self._ledger.has_lost_entries:
                    self._ledger.has_lost_entries = False
                    _mark_all_unsaved(runtime.pipeline.engine)
                entries, put_back = runtime.pipeline.engine.take_unsaved(rows)
            undo.append(put_back)
            return entries

        try:
            self._ledger.write(self._absorb, take, watched_at)
        except Exception:
            with runtime.lock:
                for put_back in undo:
                    put_back()
            raise

    def _absorb(self, evidence: list[Evidence]) -> None:
        self._runtime.feed(ImportedEvidence(self._runtime.clock.now(), tuple(evidence)), stored=True)


def _mark_all_unsaved(engine: Engine) -> None:
    for state in engine.workload_states():
        state.unsaved_runs |= state.index.runs.keys()
        facts = (fact for fact in state.index.everything() if not (isinstance(fact, RunEvent) and fact.run))
        state.unsaved_facts |= {(type(fact), fact.workload, fact.key) for fact in facts}
