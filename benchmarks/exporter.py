"""The real pipeline with its ledger on disk, fed from memory instead of from sockets."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from restart_loss.config import Settings
from restart_loss.ledger.ledger import Scope
from restart_loss.pipeline.pipeline import TICK
from restart_loss.records import Record
from restart_loss.service.ledger_sync import LedgerSync
from restart_loss.service.runtime import Runtime


class Exporter:
    def __init__(self, folder: str) -> None:
        self.runtime = Runtime(
            Settings.model_validate({"metrics_address": "127.0.0.1:0", "api_address": "127.0.0.1:0"})
        )
        self.ledger_sync = LedgerSync(self.runtime, f"sqlite:///{folder}/ledger.db", Scope("bench"))

    def read(self, records: Iterable[Record]) -> None:
        """Ticks as often as a live exporter does, and returns once all is judged, reported and stored."""
        runtime, tick_at = self.runtime, time.monotonic() + TICK
        for record in records:
            runtime.feed(record)
            if time.monotonic() >= tick_at:
                runtime.tick()
                tick_at = time.monotonic() + TICK
        runtime.tick()
        while runtime.pipeline.engine.is_in_a_pass:
            runtime.tick()
        with runtime.lock:
            if any(state.changed_since_report for state in runtime.pipeline.engine.workload_states()):
                runtime.pipeline.engine.report(everything=True)
        judged_through = runtime.pipeline.engine.now
        while self.ledger_sync.saved_through < judged_through:
            self.ledger_sync.save_now()
            time.sleep(0.001)
        if dropped := runtime.pipeline.health.dropped:
            raise RuntimeError(f"the exporter dropped input, so the figure would flatter it: {dict(dropped)}")


@contextmanager
def running_exporter() -> Iterator[Exporter]:
    with TemporaryDirectory() as folder:
        exporter = Exporter(folder)
        exporter.ledger_sync.start()
        try:
            yield exporter
        finally:
            exporter.ledger_sync.stop()
