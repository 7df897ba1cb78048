"""Keeps the docket and the ledger in step, on a thread of its own so that a slow database stops no judging."""

import threading
import time
from collections.abc import Callable

from restart_loss.docket.file import Entry
from restart_loss.evidence import Evidence, Outage
from restart_loss.ledger.database import describe
from restart_loss.ledger.ledger import Ledger, Scope
from restart_loss.records import Learned, SourceState
from restart_loss.service.core import Core

SAVE_EVERY = 1.0
HEARTBEAT_EVERY = 10.0
RETRY_AFTER = 2.0
WAIT_FOR_A_SAVE = 0.5


class Keeper:
    """While the ledger is down the docket holds the backlog, so the docket's limits bound that too."""

    def __init__(self, core: Core, url: str, scope: Scope) -> None:
        self.saved_through = 0.0  # Everything that was judged up to this time is in the ledger.
        self._core = core
        self._ledger = Ledger(url, scope, core.pipeline.health.drop)
        self._using = threading.Lock()
        self._wake = threading.Event()
        self._saved = threading.Condition()
        self._rounds = 0
        self._problem: str | None = None  # Empty while the ledger works.
        self._loaded = False
        self._beat_at = 0.0
        self._stopping = False
        core.save_before_reporting = self.save_now

    def start(self) -> None:
        """Loads what is stored, before any source starts."""
        self._round()
        threading.Thread(target=self._run, name="ledger", daemon=True).start()

    def stop(self) -> None:
        self._beat_at = 0.0
        self.save_now()
        self._stopping = True
        self._wake.set()

    def save_now(self) -> None:
        """Waits a moment for it, so that a counter which has been scraped is not lower after a SIGKILL."""
        if not self._problem:
            with self._saved:
                # A round that is under way may have missed the latest.
                wanted = self._rounds + 1 + self._using.locked()
                self._wake.set()
                self._saved.wait_for(lambda: self._rounds >= wanted, WAIT_FOR_A_SAVE)

    def hold_lease(self, name: str, holder: str, seconds: float) -> bool:
        """Whether this observer, of all that share the ledger, is the one to do something."""
        try:
            with self._using:
                return self._ledger.hold_lease(name, holder, time.time(), seconds)
        except Exception:
            return False

    def _run(self) -> None:
        while not self._stopping:
            self._wake.wait(RETRY_AFTER if self._problem else SAVE_EVERY)
            self._wake.clear()
            self._round()
        self._ledger.close()

    def _round(self) -> None:
        with self._using:
            try:
                self._exchange() if self._loaded else self._load()
                problem = ""
            except Exception as error:
                problem = describe(self._ledger.url, error)
        if problem != self._problem:
            self._problem = problem
            # Without a shared ledger an observer misses what the others see, and must not judge by silence.
            optional = not self._ledger.is_shared
            self._core.feed(SourceState(time.time(), "ledger", "", not problem, problem, optional))
        with self._saved:
            self._rounds += 1
            self._saved.notify_all()

    def _load(self) -> None:
        watched_at = self._ledger.last_watched_at()
        self._ledger.read(self._absorb)
        self._loaded = True
        if watched_at is not None:
            with self._core.lock:
                workloads = self._core.pipeline.docket.workloads
            unwatched = [Outage(w, watched_at, self._core.started_at, "exporter") for w in workloads]
            self._core.feed(Learned(time.time(), tuple(o for o in unwatched if o.at < o.until)))

    def _exchange(self) -> None:
        core, now = self._core, time.time()
        with core.lock:
            unsaved, judged_through = core.pipeline.docket.has_unsaved, core.pipeline.docket.now
        beat = now >= self._beat_at + HEARTBEAT_EVERY
        if self._ledger.is_shared:
            self._ledger.read(self._absorb)
        if unsaved or beat or self._problem:
            undo: list[Callable[[], None]] = []

            def take() -> list[Entry]:
                with core.lock:
                    entries, put_back = core.pipeline.docket.take_unsaved()
                undo.append(put_back)
                return entries

            try:
                self._ledger.write(self._absorb, take, now if beat and core.is_watching else None)
            except Exception:
                with core.lock:
                    for put_back in undo:
                        put_back()
                raise
            self._beat_at = now if beat else self._beat_at
        self.saved_through = judged_through

    def _absorb(self, evidence: list[Evidence]) -> None:
        self._core.feed(Learned(time.time(), tuple(evidence)), stored=True)
