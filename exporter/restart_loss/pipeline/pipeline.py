"""Hands each record to the readers, and their evidence to the engine."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable

from restart_loss.config import Settings
from restart_loss.engine.engine import Engine
from restart_loss.engine.health import Health
from restart_loss.evidence import Evidence, RunEvent
from restart_loss.judge.policy import Policy
from restart_loss.pipeline.future_times import FutureTimes
from restart_loss.pipeline.id_hashing import evidence_hasher, id_hasher
from restart_loss.records import Dropped, ImportedEvidence, Record, SourceState
from restart_loss.sources.kubernetes.disruption_reader import DisruptionReader
from restart_loss.sources.kubernetes.reader import KubernetesReader
from restart_loss.sources.logs.cursors import Cursors
from restart_loss.sources.logs.reader import LogReader
from restart_loss.sources.otlp.reader import OtlpReader
from restart_loss.sources.pod_index import PodIndex
from restart_loss.sources.reader import Reader
from restart_loss.sources.stores.reader import StoreReader
from restart_loss.supervisor import log_error

log = logging.getLogger(__name__)

TICK = 0.2


class Pipeline:
    """The readers and the engine. It has no clock or thread: the caller drives it with `feed` and `tick`."""

    def __init__(self, settings: Settings) -> None:
        self.health = Health(settings)
        self.pod_index = PodIndex()
        self.engine = Engine(
            Policy(
                settle=settings.settle_seconds or Policy.settle,
                waits_for_pickups=settings.settle_seconds is None,
                not_found_window=settings.not_found_window_seconds,
                step_interval=settings.step_interval_seconds,
            ),
            retention_seconds=settings.retention_hours * 3600,
            max_sightings=settings.max_sightings,
            drop=self.health.drop,
        )
        self.engine.on_error = lambda workload, error: self._contain(f"judging {workload}", error)
        self._hash_ids = evidence_hasher(settings)
        self._future_times = FutureTimes(self.health.drop)
        self.cursors = Cursors(self.pod_index)
        logs = LogReader(self.pod_index, settings.logs, self.health.drop, id_hasher(settings))
        self.health.log_matches = logs.matches.counts
        self._readers: list[Reader] = [
            KubernetesReader(self.pod_index, self.health.drop),
            DisruptionReader(self.pod_index),
            logs,
            self.cursors,
            OtlpReader(self.pod_index, logs, self.health.drop),
            StoreReader(self.pod_index, self.health.drop, id_hasher(settings)),
        ]
        self._readers_of: defaultdict[type, list[Reader]] = defaultdict(list)
        for reader in self._readers:
            for kind in reader.reads:
                self._readers_of[kind].append(reader)

    @property
    def readers_waiting(self) -> bool:
        return any(reader.waiting for reader in self._readers)

    def feed(self, record: Record, *, stored: bool = False) -> None:
        """Set `stored` for an `ImportedEvidence` record that comes from the ledger."""
        self.health.now = self.engine.now = max(self.engine.now, record.seen_at)
        if isinstance(record, ImportedEvidence):
            self._import_evidence(self._future_times.corrected(record.evidence, record.seen_at), stored=stored)
        elif isinstance(record, Dropped):
            self.health.drop(record.reason, record.count)
        elif isinstance(record, SourceState) and self.health.note(record):
            _log_state(record)
        for reader in self._readers_of[type(record)]:
            self._add_evidence_from(reader.read, record)

    def tick(self, now: float) -> None:
        self.health.now = self.engine.now = now
        for reader in self._readers:
            self._add_evidence_from(reader.tick, now)
        self.engine.add(self.health.outages(self.engine.workloads))
        self.engine.evaluate_due(now)

    def _add_evidence_from(self, read: Callable[..., Iterable[Evidence]], argument: Record | float) -> None:
        try:
            if evidence := read(argument):
                self.engine.add(self._hash_ids(evidence))
        except Exception as error:
            # One bad record must not stop the others from being read.
            self._contain(f"reading a {type(argument).__name__}", error)

    def _contain(self, what: str, error: Exception) -> None:
        log_error(what, error)
        self.health.drop("internal_error", 1)

    def _import_evidence(self, evidence: list[Evidence], *, stored: bool) -> None:
        self.engine.add(evidence, stored=stored)
        for item in evidence:
            if not isinstance(item, RunEvent):
                for reader in self._readers:
                    reader.learn(item)


def _log_state(state: SourceState) -> None:
    if state.source == "exporter":
        return
    where = {"source": state.source, "part": state.name, "workload": str(state.workload or state.namespace)}
    if state.source == "logs" and state.workload and not state.optional:
        # Every rollout has a moment in which a dead container's last lines are still to come.
        log.debug("%s", state.problem or "the logs are in", extra={"fields": where})
    elif state.up:
        log.info("the source works again", extra={"fields": where})
    else:
        log.warning("%s", state.problem or f"the source `{state.source}` is down", extra={"fields": where})
