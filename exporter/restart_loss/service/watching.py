"""Starts the watches and the log follower, and says when they have caught up."""

import threading
import time

from restart_loss.records import SourceState
from restart_loss.service.core import Core
from restart_loss.sources.kubernetes.client import Api
from restart_loss.sources.kubernetes.watches import Watches
from restart_loss.sources.logs.follower import Follower

LONGEST_CATCH_UP = 60.0


class Watching:
    def __init__(
        self, core: Core, api: Api, namespaces: tuple[str, ...], selector: str, only_pod: str | None = None
    ) -> None:
        pipeline = core.pipeline
        self._core = core
        self.watches = Watches(api, namespaces, selector, core.emit)
        self._follower = Follower(api, pipeline.directory, pipeline.cursors, core.settings.logs, core.emit, only_pod)

    def start(self) -> None:
        # Until the logs have caught up, the line that ends a run may be unread.
        self._core.feed(SourceState(self._core.started_at, "exporter", "start", up=False))
        self.watches.start()
        threading.Thread(target=self._catch_up, name="catch-up", daemon=True).start()

    def stop(self) -> None:
        self.watches.stop()
        self._follower.stop()

    def _catch_up(self) -> None:
        core = self._core
        synced = self.watches.synced.wait(LONGEST_CATCH_UP)
        if not synced:
            core.emit(SourceState(time.time(), "exporter", "start", up=True))
            self.watches.synced.wait()
        core.wait_until_read()
        self._follower.start()
        core.ready.set()
        self._follower.caught_up.wait(LONGEST_CATCH_UP)
        core.emit(SourceState(time.time(), "exporter", "start", up=True))
