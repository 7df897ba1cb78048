"""Watches the handover Secret, learns the records in it, and keeps this pod's record up to date."""

import threading
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from restart_loss.evidence import Outage
from restart_loss.handover.priorities import RecordSelection
from restart_loss.handover.record import VERSION, Head
from restart_loss.handover.secret_records import SecretRecords, pack
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.kube.client import Api, ApiError, Resource
from restart_loss.kube.list_watch import ListWatch
from restart_loss.pipeline.future_times import unwatched_since
from restart_loss.records import Dropped, ImportedEvidence, SourceState
from restart_loss.service.runtime import Runtime
from restart_loss.service.sidecar.identity import Identity
from restart_loss.supervisor import contained, internal_error, start_thread

SECRETS = Resource("secrets")
# Each write makes etcd store, and every sidecar fetch, the whole Secret. So records are small until they matter.
USUAL_BYTES, LAST_BYTES = 64 * 1024, 192 * 1024
USUAL_PAUSE, BRISK_PAUSE = 15.0, 2.0
BRISK_FOR = 120.0  # After a termination begins, or a death.
FIRST_READ_SECONDS = 20.0
LONGEST_OUTAGE = 60.0  # Verdicts wait no longer for the Secret.
WRITE_SECONDS = 5.0


class _Secret(msgspec.Struct):
    data: dict[str, str] | None = None


class HandoverSync:
    def __init__(self, runtime: Runtime, api: Api, me: Identity) -> None:
        self.crowded = False  # There are too many replicas for each to write all the time.
        self._runtime, self._api, self._me = runtime, api, me
        self._name = runtime.settings.sidecar.secret
        self._head = Head(VERSION, me.workload, me.pod, me.uid, runtime.started_at, me.group)
        self._secret_records = SecretRecords(self._head)  # Used under the runtime's lock.
        self._watch = ListWatch(api, SECRETS, api.namespace, self, field_selector=f"metadata.name={self._name}")
        self._tried = threading.Event()
        self._writing = threading.Lock()
        self._has_read = self._exists = self._finished = self._told_termination = False
        self._failing_since: float | None = None
        self._written_at = 0.0
        self._written_digest: int | None = None
        self._reads = 0
        self._settled: tuple[EvidenceIndex, int, int] | None = None  # What the record was last found to be right for.
        self._told: dict[str, tuple[str, bool]] = {}

    @property
    def is_in_step(self) -> bool:
        """Whether what the others write arrives, or waiting for that has been given up."""
        problem, optional = self._told.get("read", ("unread", False))
        return not problem or optional

    def load(self) -> None:
        """Returns when the Secret has been read, or could not be."""
        self._watch.start()
        if not self._tried.wait(FIRST_READ_SECONDS):
            self.failed(ApiError(f"The Secret {self._name} is slow to come: check the API server's health."))

    def start(self) -> None:
        start_thread("handover", self._run, restart_until=self._runtime.stopping)

    def stop(self) -> None:
        self._watch.stop()

    def leads(self) -> bool:
        """Whether this is the oldest of the workload's running pods that have a record."""
        with self._runtime.lock:
            heads = (stored.head for stored in self._secret_records.records.values())
            writers = {head.uid for head in heads if head and not head.final} | {self._me.uid}
            by_age = sorted((at, uid) for uid, at in self._living().items() if uid in writers)
        return not by_age or by_age[0][1] == self._me.uid

    def write_last(self, *, final: bool) -> None:
        """No other write lands after this one."""
        self._finished = True
        self._guarded(lambda: self._write(LAST_BYTES, always=True, last=True, final=final))

    def listing(self) -> None:
        pass

    def changed(self, change: str, body: msgspec.Raw) -> None:
        self._exists = change != "DELETED"
        self._read(msgspec.json.decode(body, type=_Secret).data or {} if self._exists else {})
        self.working()

    def listed(self, uids: tuple[str, ...]) -> None:
        if not uids:
            self._exists = False
            self._read({})
        self.working()
        self._tried.set()

    def working(self) -> None:
        self._failing_since = None
        missing = f"There is no Secret {self._name}, so evidence ends with its pod: create it, empty."
        self._tell("read", "" if self._exists else missing, optional=True)

    def failed(self, error: ApiError) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        given_up = error.status in (403, 404) or time.monotonic() >= self._failing_since + LONGEST_OUTAGE
        self._tell("read", self._explain(error), optional=given_up)
        self._tried.set()

    def _read(self, data: dict[str, str]) -> None:
        runtime, secret_records, now = self._runtime, self._secret_records, self._runtime.clock.now()
        # Nothing is judged between a stale record and the one that corrects it.
        with runtime.lock:
            self._reads += 1
            for key, stored, evidence in secret_records.read(data, now):
                if stored.problem:
                    runtime.feed(Dropped(now, "handover_unreadable"))
                elif stored.head and (key != secret_records.own_key or not self._has_read):
                    runtime.feed(ImportedEvidence(now, tuple(evidence)))
                    if stored.head.final and stored.head.left_out > 0:
                        runtime.feed(Dropped(now, "handover_full", stored.head.left_out))
            if not self._has_read:
                self._has_read = True
                self._note_unwatched_time()
            faults = sorted((key, stored.problem) for key, stored in secret_records.records.items() if stored.problem)
            problem = f"The record {faults[0][0]} in the Secret {self._name} {faults[0][1]}." if faults else ""
            self._tell("records", problem, optional=True)

    def _note_unwatched_time(self) -> None:
        """A sidecar writes regularly while a death is open, so the last record tells when watching stopped."""
        heads = (stored.head for stored in self._secret_records.records.values())
        own, started_at = self._me.workload, self._runtime.started_at
        times = (unwatched_since(head.at, started_at) for head in heads if head and head.workload == own)
        last = max(times, default=started_at)
        if last < started_at:
            self._runtime.feed(
                ImportedEvidence(self._runtime.clock.now(), (Outage(own, last, started_at, "exporter"),))
            )

    def _run(self) -> None:
        self._runtime.ready.wait()
        while not self._runtime.stopping.wait(0.5):
            self._guarded(self._write_if_due)

    def _write_if_due(self) -> None:
        now = self._runtime.clock.now()
        with self._runtime.lock:
            state = self._runtime.pipeline.engine.state_of_workload(self._me.workload)
            if state is None or not self._exists:
                return
            index = state.index
            terminating = any(p.terminating_at for p in index.processes.values() if p.uid == self._me.uid)
            ends = (index.end_of(p.id) or p.terminating_at or 0 for p in index.processes.values())
            brisk = terminating or now < max(ends, default=0) + BRISK_FOR
        news = terminating and not self._told_termination
        if news or (not self.crowded and now >= self._written_at + (BRISK_PAUSE if brisk else USUAL_PAUSE)):
            self._told_termination, self._written_at = terminating, now
            self._write(LAST_BYTES if news else USUAL_BYTES, always=news)

    def _write(self, limit: int, *, always: bool, last: bool = False, final: bool = False) -> None:
        runtime, secret_records = self._runtime, self._secret_records
        with runtime.lock:
            now, engine = self._runtime.clock.now(), runtime.pipeline.engine
            workload_state = engine.state_of_workload(self._me.workload)
            if workload_state is None or not self._exists:
                return
            spent = secret_records.removable_keys(self._living(), now) if runtime.ready.is_set() else []
            state = workload_state.index, workload_state.index.changes, self._reads
            if state == self._settled and not always and not spent:
                return
            selection = RecordSelection(workload_state, engine.policy, secret_records.claims, self._me.uid, now)
            limit = min(limit, secret_records.room(spent))
            stored = secret_records.records.get(secret_records.own_key)
        head = replace(self._head, at=now, final=final)
        packed = pack(head, selection, limit)
        is_current = stored and stored.head and not (selection.has_open_deaths and now > stored.head.at + USUAL_PAUSE)
        if not always and not spent and is_current and packed.digest == self._written_digest:
            self._settled = None if selection.has_open_deaths else state
            return
        try:
            self._patch(packed.text, spent, last=last)
        except ApiError as error:
            if error.status not in (413, 422):
                raise
            # Others wrote at the same moment, and took the room.
            self._patch(pack(head, selection, limit // 4).text, spent, last=last)
        self._written_digest = packed.digest
        self._tell("write", "", optional=True)

    def _patch(self, text: str, spent: list[str], *, last: bool) -> None:
        """The spent records go in the same write that carries their evidence on."""
        patch = {"data": dict.fromkeys(spent) | {self._secret_records.own_key: text}}
        with self._writing:
            if last or not self._finished:
                self._api.merge_patch(SECRETS.path(self._api.namespace, self._name), patch, WRITE_SECONDS)

    def _guarded(self, write: Callable[[], None]) -> None:
        with contained("handover", lambda: self._tell("write", internal_error("The handover record"), optional=True)):
            try:
                write()
            except ApiError as error:
                self._tell("write", self._explain(error), optional=True)

    def _explain(self, error: ApiError) -> str:
        if error.status == 403:
            return f"Not allowed to use the Secret {self._name}: grant `list`, `watch` and `patch` on it by name."
        if error.status in (413, 422):
            return f"The Secret {self._name} is full or immutable: give each workload a plain one of its own."
        return str(error)

    def _living(self) -> dict[str, float]:
        """When each pod with a running container began, by uid."""
        pods = (pod for pod in self._runtime.pipeline.pod_index.pods() if not pod.deleted)
        return {
            pod.uid: min(instance.started_at for instance in running)
            for pod in pods
            if (running := [instance for instance in pod.instances if instance.ended_at is None])
        }

    def _tell(self, name: str, problem: str, *, optional: bool) -> None:
        if self._told.get(name) != (problem, optional):
            self._told[name] = problem, optional
            self._runtime.feed(SourceState(self._runtime.clock.now(), "handover", name, not problem, problem, optional))
