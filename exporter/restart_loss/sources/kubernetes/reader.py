"""Turns watch events into evidence: processes, deaths, replica counts and rollouts."""

import logging
from collections.abc import Iterable

import msgspec

from restart_loss.evidence import Death, Evidence, Process, Workload, WorkloadMetadata, death_id
from restart_loss.records import Listed, Record, SourceState, WatchEvent
from restart_loss.sources.kubernetes.causes import unseen_instances
from restart_loss.sources.kubernetes.causes.container_exits import Causes
from restart_loss.sources.kubernetes.causes.deletion_context import DeletionContext
from restart_loss.sources.kubernetes.causes.pod_deletions import Deletions
from restart_loss.sources.kubernetes.causes.replica_sets import ReplicaSets
from restart_loss.sources.kubernetes.death_timing import LATE_EVIDENCE, LONGEST_WAIT, DeathTiming
from restart_loss.sources.kubernetes.pod_tracker import PodTracker
from restart_loss.sources.kubernetes.state.container_statuses import (
    annotate,
    digest_of_instances,
    digest_of_parts,
    update_from_status,
    update_readiness,
)
from restart_loss.sources.kubernetes.state.events import Events
from restart_loss.sources.kubernetes.state.objects import (
    Metadata,
    PodObject,
    PodParts,
    decode_event,
    decode_owner,
    decode_pod,
    decode_status,
    epoch,
    shared,
)
from restart_loss.sources.kubernetes.state.own_metadata import WORKLOAD_KINDS, OwnMetadata, metadata_of
from restart_loss.sources.kubernetes.state.owners import KINDS, RESOURCES, Owners
from restart_loss.sources.kubernetes.state.pod_workload import likely_workload, workload_of
from restart_loss.sources.kubernetes.state.pods import Exit, PodState
from restart_loss.sources.kubernetes.state.restored_state import RestoredState
from restart_loss.sources.kubernetes.state.revisions import Revisions
from restart_loss.sources.kubernetes.state.watch_coverage import WatchCoverage
from restart_loss.sources.kubernetes.workload_metadata import MetadataReports
from restart_loss.sources.pod_index import PodIndex
from restart_loss.sources.reader import Drop, Reader

log = logging.getLogger(__name__)

OWN_POD = "own-pod:"  # Followed by the pod's uid, names the `SourceState` that a sidecar emits on SIGTERM.
SWEEP_INTERVAL = 60.0
PEER_REPORT_WAIT = 10.0  # Another exporter may see a new pod before we do.
SILENT_GAP = 60.0  # How long a watch that ends in a relist, with no outage, may have been missing events.

_PodVersion = tuple[WatchEvent, PodParts, PodObject]


class KubernetesReader(Reader):
    reads = (WatchEvent, Listed, SourceState)

    def __init__(self, pod_index: PodIndex, drop: Drop) -> None:
        self._drop = drop
        self._coverage, self._events, self._owners, self._restored = (
            WatchCoverage(),
            Events(),
            Owners(),
            RestoredState(),
        )
        context = DeletionContext(self._owners, self._events, self._coverage)
        self._replica_sets = ReplicaSets(context)
        self._causes = Causes(context, Deletions(context, self._replica_sets))
        self._pod_tracker = PodTracker(pod_index, DeathTiming(self._causes, self._coverage))
        self._revisions = Revisions(self._owners)
        self._awaiting_owner: dict[str, list[_PodVersion]] = {}  # Pods whose owner is not yet seen.
        self._own_metadata = OwnMetadata()
        self._metadata_reports = MetadataReports(self._own_metadata, self._owners)
        self._ignored: dict[str, PodObject] = {}  # By uid: pods to read again when `restart-loss/ignore` is lifted.
        self._now = 0.0
        self._next_sweep = 0.0
        self._peer_reports_due: float | None = None

    def read(self, record: Record) -> Iterable[Evidence]:
        now = self._now = record.seen_at
        emitted: list[Evidence] = []
        if self._restored.started_at is None:
            self._restored.started_at = now
            for workload in self._restored.workloads():
                self._revisions.follow(workload, now)
                self._coverage.resumed_at = now
        if isinstance(record, WatchEvent):
            try:
                emitted = self._read_object(record)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.debug("Skipped a malformed object of %r: %r", record.resource, error)
                self._drop("malformed_object", 1)
        elif isinstance(record, Listed):
            emitted = self._read_list(record)
        elif isinstance(record, SourceState):
            emitted = self._read_state(record)
        return emitted

    def tick(self, now: float) -> Iterable[Evidence]:
        self._now = now
        emitted = self._admit_awaiting(now) if self._awaiting_owner else []
        if self._peer_reports_due is not None and now >= self._peer_reports_due:
            emitted += self._check_peer_reports(now)
        emitted += self._pod_tracker.tick(now)
        if now >= self._next_sweep:
            self._next_sweep = now + SWEEP_INTERVAL
            self._owners.forget_deleted(now)
            self._replica_sets.forget_old(now)
            self._restored.forget_orphaned_states()
            with_pods = {*self._restored.workloads(), *(p.workload for p in self._pod_tracker.pods.values())}
            self._revisions.keep_only(with_pods)
            self._own_metadata.forget_deleted(lambda w: w in with_pods or self._owners.wanted(w) is not None)
            self._metadata_reports.keep_only(self._revisions.follows)
            self._ignored = {uid: found for uid, found in self._ignored.items() if uid in self._pod_tracker.pods}
        return emitted

    def learn(self, evidence: Evidence) -> None:
        if isinstance(evidence, WorkloadMetadata):
            self._metadata_reports.restore(evidence)
        started = self._restored.started_at is not None
        pod = self._pod_tracker.pods.get(evidence.uid) if isinstance(evidence, Process | Death) else None
        if pod is None or _is_from_before(pod, evidence):
            self._restored.learn(evidence, self._now if started else None)
            if started and self._peer_reports_due is None and isinstance(evidence, Process | Death):
                self._peer_reports_due = self._now + PEER_REPORT_WAIT
        elif isinstance(evidence, Death) and evidence.id == death_id(evidence.process):
            instance = pod.instance(evidence.process)
            # If the other exporter only estimated the death, keep it open: ours may be more exact.
            if instance and instance.exit and not evidence.estimated and evidence.cause != "unknown":
                instance.closed = True

    @property
    def waiting(self) -> bool:
        return bool(self._awaiting_owner) or self._pod_tracker.waiting or self._peer_reports_pending

    @property
    def _peer_reports_pending(self) -> bool:
        recent = (at and self._now < at + 2 * PEER_REPORT_WAIT for _, at in self._restored.unclaimed())
        return self._peer_reports_due is not None and any(recent)

    def _read_state(self, state: SourceState) -> list[Evidence]:
        if state.source == "kubernetes":
            self._coverage.record_state(state)
        if state.source != "exporter" or state.up or not state.name.startswith(OWN_POD):
            return []
        pod = self._pod_tracker.pods.get(state.name.removeprefix(OWN_POD))
        if pod is None:
            return []
        pod.sidecar_stopped_at = state.seen_at
        return self._pod_tracker.review(pod, state.seen_at)

    def _read_object(self, event: WatchEvent) -> list[Evidence]:
        if event.type not in ("ADDED", "MODIFIED", "DELETED"):
            return []
        if event.resource == "pods":
            return self._read_pod(event, decode_pod(event.object))
        if event.resource == "events" and event.type != "DELETED":
            object_event = self._events.add(decode_event(event.object), event.seen_at)
            return self._pod_tracker.record_kill(object_event, event.seen_at) if object_event else []
        if event.resource not in WORKLOAD_KINDS:
            return self._read_owner(event) if event.resource in KINDS else []
        workload, changed = self._own_metadata.update(event.resource, metadata_of(event.object), event.type)
        emitted = self._read_owner(event) if event.resource in KINDS else []
        if changed:
            emitted += self._annotate_pods(workload, event.seen_at)
        if self._revisions.follows(workload):
            emitted += self._metadata_reports.report(workload, event.seen_at)
        return emitted

    def _annotate_pods(self, workload: Workload, now: float) -> list[Evidence]:
        emitted: list[Evidence] = []
        annotations = self._own_metadata.annotations(workload)
        for pod in [p for p in self._pod_tracker.pods.values() if p.workload == workload and p.gone_at is None]:
            pod.spec_digest = 0
            annotate(pod, annotations, now)
            if found := self._ignored.get(pod.uid):
                update_from_status(pod, found, annotations, now, False, now)
            emitted += self._count_replicas(pod, now) + self._pod_tracker.review(pod, now)
        return emitted

    def _read_owner(self, event: WatchEvent) -> list[Evidence]:
        found, now = decode_owner(event.object), event.seen_at
        known = self._owners.get(found.metadata.uid)
        before = known.desired.revision if known else None
        since = self._coverage.interrupted_since(event.resource, found.metadata.namespace, now)
        if since is None and event.type != "ADDED":
            since = now
        owner = self._owners.update(KINDS[event.resource], found, now, since, gone=event.type == "DELETED")
        if owner is None:
            return []
        emitted = self._revisions.changed(owner, before, now, self._restored.horizon(owner.workload))
        return emitted + self._admit_awaiting(now) if self._awaiting_owner and not known else emitted

    def _read_pod(self, event: WatchEvent, parts: PodParts) -> list[Evidence]:
        meta = parts.metadata
        if pod := self._pod_tracker.pods.get(meta.uid):
            return self._read_change(pod, event, parts)
        version = event, parts, parts.decoded()
        workload = self._restored.workload(meta.uid) or workload_of(meta, self._owners)
        if workload is None or meta.uid in self._awaiting_owner:
            self._awaiting_owner.setdefault(meta.uid, []).append(version)
            return []
        return self._admit(workload, [version])

    def _admit_awaiting(self, now: float) -> list[Evidence]:
        emitted: list[Evidence] = []
        for uid, versions in list(self._awaiting_owner.items()):
            meta = versions[0][1].metadata
            workload = workload_of(meta, self._owners)
            if workload or not self._owner_expected(meta, now - versions[0][0].seen_at, now):
                emitted += self._admit(workload or likely_workload(meta), self._awaiting_owner.pop(uid))
        return emitted

    def _owner_expected(self, pod: Metadata, waited: float, now: float) -> bool:
        resource = RESOURCES.get(pod.controller.kind if pod.controller else "", "")
        if self._coverage.unreadable(resource, pod.namespace):
            return False
        return waited < (LONGEST_WAIT if self._coverage.behind(resource, pod.namespace, now) else LATE_EVIDENCE)

    def _admit(self, workload: Workload, versions: list[_PodVersion]) -> list[Evidence]:
        event, meta = versions[0][0], versions[0][1].metadata
        pod = PodState(shared(workload), meta.name, meta.uid, epoch(meta.creation_timestamp) or 0)
        self._restored.restore(pod)
        emitted: list[Evidence] = []
        for event, parts, found in versions:
            emitted += self._update(pod, event, parts, found)
        self._restored.forget(pod.uid)
        return emitted

    def _read_change(self, pod: PodState, event: WatchEvent, parts: PodParts) -> list[Evidence]:
        """Reads only as much as has changed: nothing, the pod's readiness, or all of it."""
        (spec_digest, status_digest), version, now = digest_of_parts(parts), parts.metadata.version, event.seen_at
        if spec_digest == pod.spec_digest and version >= pod.version and event.type != "DELETED" and pod.is_steady:
            if status_digest == pod.status_digest:
                pod.version = version
                return []
            if digest_of_instances(status := decode_status(parts.status)) == pod.instances_digest:
                pod.version, pod.status_digest = version, status_digest
                return self._pod_tracker.review(pod, now) if update_readiness(pod, status, now) else []
        return self._update(pod, event, parts, parts.decoded())

    def _update(self, pod: PodState, event: WatchEvent, parts: PodParts, found: PodObject) -> list[Evidence]:
        now, version = event.seen_at, found.metadata.version
        if 0 < version < pod.version:
            return []
        if pod.gone_at is not None:
            # Only a pod that left the selector can come back.
            if pod.deletion or event.type == "DELETED" or 0 < version <= pod.version:
                return []
            pod.gone_at = None
            for instance in pod.instances:
                if instance.exit and instance.exit.how == "unwatched":
                    instance.exit, instance.closed = None, False
        pod.spec_digest, pod.status_digest = digest_of_parts(parts)
        pod.instances_digest = digest_of_instances(found.status)
        self._metadata_reports.read_pod(pod, found.metadata)
        was_deleted = pod.deletion is not None
        watched = event.type != "ADDED" and self._coverage.interrupted_since("pods", pod.namespace, now) is None
        annotations = self._own_metadata.annotations(pod.workload)
        update_from_status(pod, found, annotations, now, watched, self._restored.horizon(pod.workload))
        if "restart-loss/ignore" in pod.annotations:
            self._ignored[pod.uid], pod.spec_digest = found, 0
        else:
            self._ignored.pop(pod.uid, None)
        for process in self._restored.dead(pod.uid):
            if dead := pod.instance(process):
                dead.closed = True
        if not was_deleted and pod.deletion and (request := self._causes.request(pod)):
            self._replica_sets.record_deletion(pod, request)
            self._pod_tracker.record_unready_peers(pod)
        if event.type == "DELETED":
            pod.gone_at = now
            # A pod that stops matching the selector is reported as deleted too, but has no deletionTimestamp.
            pod.end_all(Exit(now, "removed" if pod.deletion else "unwatched"))
        return self._count_replicas(pod, now) + self._pod_tracker.review(pod, now)

    def _count_replicas(self, pod: PodState, now: float) -> list[Evidence]:
        if not pod.instances:
            return []
        emitted = self._revisions.follow(pod.workload, now) + self._metadata_reports.report(pod.workload, now)
        if pod.workload.kind == "Pod" and not self._pod_tracker.name_taken(pod):
            emitted += self._revisions.count(pod.workload, 0 if pod.deletion or pod.gone_at or pod.terminal else 1, now)
        return emitted

    def _read_list(self, listed: Listed) -> list[Evidence]:
        gaps = self._unread_pods(listed) if listed.of == "pods" else []
        self._coverage.record_list(listed)
        if listed.of == "pods":
            return gaps + self._read_pod_list(listed)
        if listed.of in WORKLOAD_KINDS:
            self._own_metadata.listed(listed.of, listed.namespace, listed.uids)
        if listed.of not in KINDS:
            return []
        kind, now = KINDS[listed.of], listed.seen_at
        emitted: list[Evidence] = []
        for owner in self._owners.keep_only(kind, listed.namespace, listed.uids, now):
            emitted += self._revisions.count(owner.workload, self._owners.wanted(owner.workload), now)
        for workload in self._restored.workloads():
            if kind == workload.kind.removeprefix("Cron") and listed.namespace in ("", workload.namespace):
                emitted += self._revisions.count(workload, self._owners.wanted(workload) or 0, now)
        return emitted

    def _unread_pods(self, listed: Listed) -> list[Evidence]:
        now = listed.seen_at
        relisted = self._coverage.listed("pods", listed.namespace)
        missed_since = self._coverage.interrupted_since("pods", listed.namespace, now) or now - SILENT_GAP
        followed = self._revisions.followed(listed.namespace)
        since = {workload: missed_since if relisted else self._restored.horizon(workload) for workload in followed}
        known = {*listed.uids, *self._pod_tracker.pods, *self._awaiting_owner, *dict(self._restored.unclaimed())}
        return list(unseen_instances.unread_pods(self._events, self._owners, since, known, now))

    def _read_pod_list(self, listed: Listed) -> list[Evidence]:
        now = listed.seen_at
        emitted: list[Evidence] = []
        present = set(listed.uids)
        for uid in [uid for uid in self._awaiting_owner if uid not in present]:
            if listed.namespace in ("", (meta := self._awaiting_owner[uid][0][1].metadata).namespace):
                emitted += self._admit(likely_workload(meta), self._awaiting_owner.pop(uid))
        for pod in list(self._pod_tracker.pods.values()):
            if listed.namespace in ("", pod.namespace) and pod.gone_at is None:
                pod.version = 0  # Versions start again after the cluster is restored from a backup.
                if pod.uid not in present:
                    missed_since = self._coverage.interrupted_since("pods", pod.namespace, now)
                    emitted += self._end_vanished_pod(pod, missed_since or now - SILENT_GAP, now)
        for uid, learned_at in self._restored.unclaimed():
            workload = self._restored.workload(uid)
            if learned_at is None and workload and listed.namespace in ("", workload.namespace) and uid not in present:
                emitted += self._end_restored_pod(uid, now)
        return emitted

    def _check_peer_reports(self, now: float) -> list[Evidence]:
        """A process that another exporter reports alive is dead if we watch its workload and see no such pod."""
        emitted: list[Evidence] = []
        self._peer_reports_due = None
        watched = {pod.workload for pod in self._pod_tracker.pods.values()}
        for uid, learned_at in self._restored.unclaimed():
            workload = self._restored.workload(uid)
            if learned_at is None or uid in self._awaiting_owner:
                continue
            behind = workload and workload in watched and self._coverage.behind("pods", workload.namespace, now)
            if behind or now < learned_at + PEER_REPORT_WAIT:
                self._peer_reports_due = now + PEER_REPORT_WAIT / 2
            elif pod := self._pod_tracker.pods.get(uid):
                self._restored.reopen(pod)
                emitted += self._pod_tracker.review(pod, now)
            elif workload in watched:
                emitted += self._end_restored_pod(uid, now)
            else:
                self._restored.forget(uid)
        return emitted

    def _end_restored_pod(self, uid: str, now: float) -> list[Evidence]:
        pod = self._restored.rebuild(uid)
        if pod is None:
            return []
        alive_at = self._restored.alive_at(pod)
        self._restored.forget(uid)
        return self._end_vanished_pod(pod, alive_at, now)

    def _end_vanished_pod(self, pod: PodState, alive_at: float, now: float) -> list[Evidence]:
        pod.gone_at = now
        unseen_instances.add_restarts(pod, self._events, now)
        if pod.restored and all(instance.closed for instance in pod.instances):
            return []
        running, end = pod.running(), Exit(now, "vanished", alive_at=min(alive_at, now))
        if running and not pod.deletion and (request := self._causes.request(pod, running[0], end)):
            self._replica_sets.record_deletion(pod, request)
        pod.end_all(end)
        return self._count_replicas(pod, now) + self._pod_tracker.review(pod, now)


def _is_from_before(pod: PodState, evidence: Evidence) -> bool:
    process = evidence.id if isinstance(evidence, Process) else evidence.process if isinstance(evidence, Death) else ""
    return (instance := pod.instance(process)) is not None and instance.from_before
