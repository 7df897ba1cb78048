"""Binds each run store to its workload, and starts its feed."""

import threading
import time
from contextlib import suppress

from restart_loss.config.stores import StoreSettings
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.judge.history import standing_after
from restart_loss.records import SourceState
from restart_loss.service.core import Core, Part
from restart_loss.service.keeper import Keeper
from restart_loss.sources.kubernetes.client import Api
from restart_loss.sources.stores.binding import bound_workload, named

BIND_EVERY = 1.0


def make(core: Core, keeper: Keeper, api: Api | None) -> Part | None:
    return Stores(core) if core.settings.stores else None


class Stores:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._stores = named(core.settings.stores)
        self._stopping = threading.Event()

    def start(self) -> None:
        for name, settings in self._stores.items():
            # Until it is bound, any workload's runs may be in it.
            self._core.feed(SourceState(time.time(), "exporter", f"store/{name}", up=False))
            threading.Thread(target=self._run, args=(name, settings), name=f"store-{name}", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, name: str, settings: StoreSettings) -> None:
        from restart_loss.sources.stores.feed import Feed

        core, problem = self._core, ""
        core.ready.wait()
        while not self._stopping.is_set():
            try:
                workload = self._bind(settings)
            except UserError as error:
                if problem != str(error):
                    problem = str(error)
                    core.emit(SourceState(time.time(), "store", name, up=False, problem=problem, optional=True))
                    core.emit(SourceState(time.time(), "exporter", f"store/{name}", up=True))
                self._stopping.wait(BIND_EVERY)
                continue
            feed = Feed(name, settings, workload, core.emit, core.settings.settle_seconds, self._open_runs(workload))
            source, part = ("store", name) if problem else ("exporter", f"store/{name}")
            core.emit(SourceState(time.time(), source, part, up=True))
            feed.run(self._stopping)

    def _bind(self, settings: StoreSettings) -> Workload:
        if own := self._core.pipeline.docket.only:
            with suppress(UserError):
                return bound_workload(settings, [own])  # A sidecar also watches the rest of its group.
        with self._core.lock:
            watched = {pod.workload for pod in self._core.pipeline.directory.pods() if pod.instances}
            remembered = set(self._core.pipeline.docket.workloads)
        try:
            return bound_workload(settings, watched)
        except UserError:
            if not settings.workload and watched:
                raise
        return bound_workload(settings, watched | remembered)  # It may be scaled to zero.

    def _open_runs(self, workload: Workload) -> list[str]:
        """Those that this store showed before the exporter stopped. They may have ended since, or been deleted."""
        sharing = [store for store in self._stores.values() if _may_belong(store, workload)]
        if len(sharing) > 1 or self._core.settings.id_hash_key:
            return []  # The ids may be another store's, or are not the store's own any more.
        with self._core.lock:
            return [
                run
                for file in self._core.pipeline.docket.files()
                if workload in file.workloads
                for run, sightings in file.case.runs.items()
                if any(seen.source == "store" and seen.workload == workload for seen in sightings)
                and not standing_after(sightings).closing
            ]


def _may_belong(settings: StoreSettings, workload: Workload) -> bool:
    try:
        return bound_workload(settings, [workload]) == workload
    except UserError:
        return False
