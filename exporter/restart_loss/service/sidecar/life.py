"""A sidecar from start to exit. It exits only when it is told to."""

import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from pydantic import SecretStr

from restart_loss.config import Settings
from restart_loss.config.address import host_and_port
from restart_loss.evidence import Evidence, Replicas
from restart_loss.ledger.ledger import Scope
from restart_loss.records import SourceState
from restart_loss.service.core import Part
from restart_loss.service.keeper import Keeper
from restart_loss.service.logs import start_logging
from restart_loss.service.parts import optional_parts
from restart_loss.service.sidecar.core import SidecarCore
from restart_loss.service.sidecar.deadline import Deadline, armed
from restart_loss.service.sidecar.exchange import Exchange
from restart_loss.service.sidecar.farewell import Farewell
from restart_loss.service.sidecar.hearsay import Hearsay
from restart_loss.service.sidecar.identity import Identity, Kinship
from restart_loss.service.sidecar.standby import Serving, Standby
from restart_loss.service.watching import Watching
from restart_loss.sources.kubernetes.client import Api, connect

log = logging.getLogger(__name__)

MAX_REPLICAS = 5  # Each follows every replica's logs, so the streams grow with the square.
DEFAULTS = {"ledger": SecretStr("sqlite:////var/lib/restart-loss/ledger.db"), "max_sightings": 100_000}


def run_sidecar(load_settings: Callable[[], Settings], metrics_flag: str | None) -> NoReturn:
    deadline = armed()
    start_logging("info")
    standby = Standby(_likely_metrics_address(metrics_flag), deadline)
    settings = standby.insist("settings", load_settings)
    settings = settings.model_copy(update={k: v for k, v in DEFAULTS.items() if k not in settings.model_fields_set})
    start_logging(settings.log_level)
    standby.address = settings.metrics_address

    def find_own_pod() -> tuple[Api, Kinship, Identity]:
        kinship = Kinship(api := connect(settings.context))
        return api, kinship, kinship.identify(settings.sidecar.pod)

    found = standby.insist("kubernetes", find_own_pod)
    standby.insist("settings", lambda: Sidecar(settings, deadline, *found)).run()


class Sidecar:
    def __init__(self, settings: Settings, deadline: Deadline, api: Api, kinship: Kinship, me: Identity) -> None:
        self._me, workload = me, me.workload
        core = self._core = SidecarCore(settings, workload, lambda record: kinship.is_of_another(record, workload))
        scope = Scope(f"sidecar/{workload}", (workload.namespace,), workload, me.group)
        keeper = self._keeper = Keeper(core, settings.ledger.get_secret_value(), scope)
        exchange = self._exchange = None if keeper.is_shared else Exchange(core, api, me)
        only_pod = me.pod if keeper.is_shared else None
        self._watching = Watching(core, api, (workload.namespace,), me.selector, only_pod)
        self._hearsay = Hearsay(core, me, lambda: (exchange or keeper).is_in_step, beats=bool(only_pod or me.group))
        self._hearsay.only_pod = only_pod
        self._farewell = Farewell(core, api, me, deadline)
        self._parts: list[Part] = [self._watching, *optional_parts(core, keeper, api)]
        self._parts.append(Serving(core, (workload.namespace, me.pod)))
        if exchange:
            keeper.leads = exchange.leads
            core.before_tick.append(self._heed_replica_limit)
            self._parts.append(exchange)
        core.before_tick.append(self._hearsay.look)
        self._application_has_exited = me.native
        core.stopping = deadline.running
        if not me.native:
            deadline.before_running = self._outlast_application

    def run(self) -> NoReturn:
        core = self._core
        self._keeper.start()
        if self._exchange:
            self._exchange.load()
        core.begin()
        core.tick()
        for part in self._parts:
            part.start()
        ledger = "handover" if self._exchange else "shared"
        log.info("watching", extra={"fields": {"workload": str(self._me.workload), "ledger": ledger}})
        while not core.stopping.is_set():
            try:
                core.run()
            except Exception:
                log.exception("judging failed, and goes on; please report this")
                core.pipeline.health.drop("internal_error", 1)
                core.stopping.wait(5)
        try:
            self._stop()
        except Exception:
            log.exception("stopping failed; please report this")
        os._exit(0)

    def _outlast_application(self) -> None:
        self._application_has_exited = self._farewell.outlast_application()

    def _stop(self) -> None:
        core = self._core
        core.save_before_reporting = lambda: None
        # A verdict given now would not be scraped, and might be too old to page when the next pod starts.
        core.feed(SourceState(time.time(), "exporter", "stop", up=False))
        endings = self._watching.stop_following()
        core.drain()
        final = self._application_has_exited and self._farewell.record_death(endings)
        core.tick()
        if self._exchange:
            self._exchange.write_last(final=final)
        self._keeper.stop()
        for part in self._parts:
            part.stop()
        log.info("stopped", extra={"fields": {"application_ended": final}})

    def _heed_replica_limit(self, now: float) -> Iterable[Evidence]:
        file = self._core.pipeline.docket.file_of(self._me.workload)
        wishes = (w for w in file.case.facts(Replicas) if w.workload == self._me.workload) if file else ()
        latest = max(wishes, key=lambda wish: wish.at, default=None)
        crowded = latest is not None and latest.wanted > MAX_REPLICAS
        if self._exchange and crowded != self._exchange.crowded:
            self._exchange.crowded = self._hearsay.crowded = crowded
            self._hearsay.only_pod = self._me.pod if crowded else None
            self._watching.follow_only(self._hearsay.only_pod)
            problem = (
                f"{self._me.workload} has over {MAX_REPLICAS} replicas, so only losses that a not-found confirms are "
                "reported: give the sidecars a PostgreSQL ledger, or run the standalone Deployment."
            )
            self._core.feed(SourceState(now, "handover", "replicas", not crowded, problem if crowded else "", True))
        return ()


def _likely_metrics_address(flag: str | None) -> str:
    """For when the settings cannot be read."""
    for address in (flag, os.environ.get("RESTART_LOSS_METRICS_ADDRESS")):
        with suppress(ValueError):
            if address and host_and_port(address):
                return address
    return Settings().metrics_address
