"""The real pipeline with its ledger on disk, fed from memory instead of from sockets."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from restart_loss.config import Settings
from restart_loss.ledger.ledger import Scope
from restart_loss.pipeline.pipeline import TICK
from restart_loss.records import Record
from restart_loss.service.core import Core
from restart_loss.service.keeper import Keeper


class Exporter:
    def __init__(self, folder: str) -> None:
        self.core = Core(Settings.model_validate({"metrics_address": "127.0.0.1:0", "api_address": "127.0.0.1:0"}))
        self.keeper = Keeper(self.core, f"sqlite:///{folder}/ledger.db", Scope("bench"))

    def read(self, records: Iterable[Record]) -> None:
        """Ticks as often as a live exporter does, and returns once all is judged, reported and stored."""
        core, tick_at = self.core, time.monotonic() + TICK
        for record in records:
            core.feed(record)
            if time.monotonic() >= tick_at:
                core.tick()
                tick_at = time.monotonic() + TICK
        core.tick()
        with core.lock:
            core.pipeline.docket.report(everything=True)
        judged_through = core.pipeline.docket.now
        while self.keeper.saved_through < judged_through:
            self.keeper.save_now()
        if dropped := core.pipeline.health.dropped:
            raise RuntimeError(f"the exporter dropped input, so the figure would flatter it: {dict(dropped)}")


@contextmanager
def running_exporter() -> Iterator[Exporter]:
    with TemporaryDirectory() as folder:
        exporter = Exporter(folder)
        exporter.keeper.start()
        try:
            yield exporter
        finally:
            exporter.keeper.stop()
