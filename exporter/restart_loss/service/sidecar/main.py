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
from restart_loss.kube.client import Api, connect
from restart_loss.ledger.ledger import Scope
from restart_loss.ledger.sidecar_default import sidecar_ledger
from restart_loss.records import SourceState
from restart_loss.service.ledger_sync import LedgerSync
from restart_loss.service.logging_setup import start_logging
from restart_loss.service.optional_components import optional_components
from restart_loss.service.runtime import Component
from restart_loss.service.sidecar.application_exit import ApplicationExit
from restart_loss.service.sidecar.exit_deadline import Deadline, armed
from restart_loss.service.sidecar.handover_sync import HandoverSync
from restart_loss.service.sidecar.identity import Identity, WorkloadResolver
from restart_loss.service.sidecar.peer_coverage import PeerCoverage
from restart_loss.service.sidecar.runtime import SidecarRuntime
from restart_loss.service.sidecar.startup_retry import Serving, StartupRetry
from restart_loss.service.watching import Watching
from restart_loss.supervisor import contained

log = logging.getLogger(__name__)

MAX_REPLICAS = 5  # Each follows every replica's logs, so the streams grow with the square.
MAX_SIGHTINGS = 100_000
DEFAULTS = {"ledger": SecretStr(sidecar_ledger()), "max_sightings": MAX_SIGHTINGS}


def run_sidecar(load_settings: Callable[[], Settings], metrics_flag: str | None) -> NoReturn:
    deadline = armed()
    start_logging("info")
    startup_retry = StartupRetry(_likely_metrics_address(metrics_flag), deadline)
    settings = startup_retry.retry_until_done("settings", load_settings)
    settings = settings.model_copy(update={k: v for k, v in DEFAULTS.items() if k not in settings.model_fields_set})
    start_logging(settings.log_level)
    startup_retry.address = settings.metrics_address

    def find_own_pod() -> tuple[Api, WorkloadResolver, Identity]:
        resolver = WorkloadResolver(api := connect(settings.context))
        return api, resolver, resolver.identify(settings.sidecar.pod)

    found = startup_retry.retry_until_done("kubernetes", find_own_pod)
    startup_retry.retry_until_done("settings", lambda: Sidecar(settings, deadline, *found)).run()


class Sidecar:
    def __init__(
        self, settings: Settings, deadline: Deadline, api: Api, resolver: WorkloadResolver, me: Identity
    ) -> None:
        self._me, workload = me, me.workload
        runtime = self._runtime = SidecarRuntime(
            settings, workload, lambda record: resolver.is_of_another(record, workload)
        )
        scope = Scope(f"sidecar/{workload}", (workload.namespace,), workload, me.group)
        ledger_sync = self._ledger_sync = LedgerSync(runtime, settings.ledger.get_secret_value(), scope)
        runtime.clock_steps.follow_cluster(api, ledger_sync.save_now)
        handover = self._handover = None if ledger_sync.is_shared else HandoverSync(runtime, api, me)
        only_pod = me.pod if ledger_sync.is_shared else None
        self._watching = Watching(runtime, api, (workload.namespace,), me.selector, only_pod)
        self._peer_coverage = PeerCoverage(
            runtime, me, lambda: (handover or ledger_sync).is_in_step, beats=bool(only_pod or me.group)
        )
        self._peer_coverage.only_pod = only_pod
        self._application_exit = ApplicationExit(runtime, api, me, deadline)
        self._components: list[Component] = [self._watching, *optional_components(runtime, ledger_sync, api)]
        self._components.append(Serving(runtime, (workload.namespace, me.pod)))
        if handover:
            ledger_sync.leads = handover.leads
            runtime.before_tick.append(self._apply_replica_limit)
            self._components.append(handover)
        runtime.before_tick.append(self._peer_coverage.look)
        self._application_has_exited = me.native
        runtime.stopping = deadline.running
        if not me.native:
            deadline.before_running = self._outlast_application

    def run(self) -> NoReturn:
        runtime = self._runtime
        self._ledger_sync.start()
        if self._handover:
            self._handover.load()
        runtime.begin()
        runtime.tick()
        for component in self._components:
            component.start()
        ledger = "handover" if self._handover else "shared"
        log.info("watching", extra={"fields": {"workload": str(self._me.workload), "ledger": ledger}})
        runtime.run()
        with contained("shutdown"):
            self._stop()
        os._exit(0)

    def _outlast_application(self) -> None:
        self._application_has_exited = self._application_exit.outlast_application()

    def _stop(self) -> None:
        runtime = self._runtime
        runtime.save_before_reporting = lambda: None
        # A verdict given now would not be scraped, and might be too old to page when the next pod starts.
        runtime.feed(SourceState(time.time(), "exporter", "stop", up=False))
        endings = self._watching.stop_following()
        runtime.drain()
        final = self._application_has_exited and self._application_exit.record_death(endings)
        runtime.tick()
        if self._handover:
            self._handover.write_last(final=final)
        self._ledger_sync.stop()
        for component in self._components:
            component.stop()
        log.info("stopped", extra={"fields": {"application_ended": final}})

    def _apply_replica_limit(self, now: float) -> Iterable[Evidence]:
        state = self._runtime.pipeline.engine.state_of_workload(self._me.workload)
        replica_counts = (w for w in state.index.facts(Replicas) if w.workload == self._me.workload) if state else ()
        latest = max(replica_counts, key=lambda replicas: replicas.at, default=None)
        crowded = latest is not None and latest.wanted > MAX_REPLICAS
        if self._handover and crowded != self._handover.crowded:
            self._handover.crowded = self._peer_coverage.crowded = crowded
            self._peer_coverage.only_pod = self._me.pod if crowded else None
            self._watching.follow_only(self._peer_coverage.only_pod)
            problem = (
                f"{self._me.workload} has over {MAX_REPLICAS} replicas, so only losses that a not-found confirms are "
                "reported: give the sidecars a PostgreSQL ledger, or run the standalone Deployment."
            )
            self._runtime.feed(SourceState(now, "handover", "replicas", not crowded, problem if crowded else "", True))
        return ()


def _likely_metrics_address(flag: str | None) -> str:
    """For when the settings cannot be read."""
    for address in (flag, os.environ.get("RESTART_LOSS_METRICS_ADDRESS")):
        with suppress(ValueError):
            if address and host_and_port(address):
                return address
    return Settings().metrics_address
