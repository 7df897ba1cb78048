"""Keeps the pods' controllers and their recent changes, to explain a deletion by their state at that time."""

from collections import deque
from collections.abc import Iterable

import msgspec

from restart_loss.evidence import Workload
from restart_loss.sources.kubernetes.state.objects import REVISION_HASH, OwnerObject, UpdateStrategy, epoch, number

KINDS = {
    "replicasets": "ReplicaSet",
    "deployments": "Deployment",
    "statefulsets": "StatefulSet",
    "daemonsets": "DaemonSet",
    "controllerrevisions": "ControllerRevision",
    "jobs": "Job",
    "horizontalpodautoscalers": "HorizontalPodAutoscaler",
    "rollouts": "Rollout",
    "replicationcontrollers": "ReplicationController",
}
REPLICA_SET_KINDS = ("ReplicaSet", "ReplicationController")  # One for each revision of the workload above them.
OPENSHIFT_VERSION = "openshift.io/deployment-config.latest-version"
OPENSHIFT_PHASE = "openshift.io/deployment.phase"
RESOURCES = {kind: resource for resource, kind in KINDS.items()}
MAX_HISTORY = 64
KEEP_DELETED = 600.0


class DesiredState(msgspec.Struct, frozen=True, gc=False):
    """What a controller is working towards."""

    replicas: int
    revision: str = ""
    total: int | None = None  # On a ReplicaSet: the replicas of the whole Deployment or Rollout.
    first_ordinal: int = 0


class Change(msgspec.Struct, frozen=True, gc=False):
    """A desired state that took effect between `since` and `at`, which differ when the watch was not running."""

    since: float
    at: float
    desired: DesiredState


class Owner(msgspec.Struct, gc=False):
    kind: str
    name: str
    uid: str
    workload: Workload
    created: float
    history: list[Change]
    seen_at: float = 0
    version: int = 0
    generation: int = 0
    deleted_at: float | None = None
    images: tuple[tuple[str, str], ...] = ()  # By container.
    restarted_at: str = ""  # The annotation set by `kubectl rollout restart`.
    reused: bool = False  # A ReplicaSet that a rollback brought back.
    hash: str = ""  # Of a ControllerRevision.
    strategy: UpdateStrategy | None = None
    acted_at: float | None = None  # An autoscaler's last scaling, or an Argo Rollout's `restartAt`.
    state: str = ""  # A Job's Complete, Suspended or reason for failing; Aborted for a deploy that was given up.

    @property
    def desired(self) -> DesiredState:
        return self.history[-1].desired

    @property
    def watched_since(self) -> float:
        return self.history[0].at

    @property
    def rank(self) -> int:
        return number(self.desired.revision) or 0

    def desired_between(self, start: float, end: float) -> list[DesiredState]:
        """The desired states that may have applied in that period, oldest first."""
        ends = [change.at for change in self.history[1:]] + [float("inf")]
        return [c.desired for c, until in zip(self.history, ends, strict=True) if c.since <= end and until >= start]


class Owners:
    def __init__(self) -> None:
        self._by_uid: dict[str, Owner] = {}
        self._by_workload: dict[Workload, dict[str, Owner]] = {}
        self._deleted: deque[tuple[float, Owner]] = deque()

    def get(self, uid: str) -> Owner | None:
        return self._by_uid.get(uid)

    def of(self, workload: Workload, kind: str) -> list[Owner]:
        """Oldest first. An autoscaler counts among the owners of its target."""
        found = [owner for owner in self._by_workload.get(workload, {}).values() if owner.kind == kind]
        return sorted(found, key=lambda owner: (owner.created, owner.rank))

    def top(self, workload: Workload) -> Owner | None:
        found = self.of(workload, workload.kind)
        return found[-1] if found else None

    def wanted(self, workload: Workload) -> int | None:
        controllers = self.of(workload, workload.kind) or self.of(workload, "Job") or self.of(workload, "ReplicaSet")
        if workload.kind == "DeploymentConfig":
            controllers = self.of(workload, "ReplicationController")
            if controllers and controllers[-1].deleted_at is None and controllers[-1].desired.total is not None:
                return controllers[-1].desired.total  # During a deploy the sum surges, or falls to 0.
        return sum(owner.desired.replicas for owner in controllers if owner.deleted_at is None) if controllers else None

    def update(self, kind: str, found: OwnerObject, now: float, since: float | None, gone: bool) -> Owner | None:
        """Returns the owner, or None for an outdated version. `since` is None for an object from a list."""
        meta, desired = found.metadata, _desired(kind, found)
        owner = self._by_uid.get(meta.uid)
        if owner is None:
            created = epoch(meta.creation_timestamp) or now
            owner = Owner(kind, meta.name, meta.uid, _workload(kind, found), created, [Change(0, now, desired)])
            self._by_uid[owner.uid] = owner
            self._by_workload.setdefault(owner.workload, {})[owner.uid] = owner
        elif 0 < meta.version < owner.version:
            return None
        elif desired != owner.desired:
            owner.history.append(Change(owner.seen_at if since is None else since, now, desired))
            del owner.history[:-MAX_HISTORY]
        if found.metadata.controller and (workload := _workload(kind, found)) != owner.workload:
            self._unindex(owner)  # It was adopted.
            owner.workload = workload
            self._by_workload.setdefault(workload, {})[owner.uid] = owner
        owner.seen_at, owner.version, owner.generation = now, meta.version, meta.generation
        _describe(owner, found)
        if meta.deletion_timestamp and owner.deleted_at is None:
            owner.deleted_at = epoch(meta.deletion_timestamp)
        if gone:
            self._mark_deleted(owner, now)
        return owner

    def keep_only(self, kind: str, namespace: str, uids: Iterable[str], now: float) -> list[Owner]:
        """Marks as deleted, and returns, the owners that a complete list lacks."""
        present, missing = set(uids), []
        for owner in self._by_uid.values():
            if owner.kind == kind and namespace in ("", owner.workload.namespace):
                owner.version = 0  # Versions start again after the cluster is restored from a backup.
                if owner.uid not in present:
                    missing.append(owner)
        for owner in missing:
            self._mark_deleted(owner, now)
        return missing

    def forget_deleted(self, now: float) -> None:
        while self._deleted and self._deleted[0][0] < now - KEEP_DELETED:
            _, owner = self._deleted.popleft()
            if self._by_uid.pop(owner.uid, None):
                self._unindex(owner)

    def _mark_deleted(self, owner: Owner, now: float) -> None:
        owner.deleted_at = owner.deleted_at or now
        self._deleted.append((now, owner))

    def _unindex(self, owner: Owner) -> None:
        del self._by_workload[owner.workload][owner.uid]
        if not self._by_workload[owner.workload]:
            del self._by_workload[owner.workload]


def _workload(kind: str, found: OwnerObject) -> Workload:
    meta = found.metadata
    above = (
        meta.controller if kind in (*REPLICA_SET_KINDS, "Job", "ControllerRevision") else found.spec.scale_target_ref
    )
    return Workload(meta.namespace, above.kind, above.name) if above else Workload(meta.namespace, kind, meta.name)


def _desired(kind: str, found: OwnerObject) -> DesiredState:
    spec, annotations = found.spec, found.metadata.annotations or {}

    def annotated(name: str) -> str:
        return annotations.get(f"deployment.kubernetes.io/{name}") or annotations.get(f"rollout.argoproj.io/{name}", "")

    match kind:
        case "ReplicaSet":
            return DesiredState(spec.replicas, annotated("revision"), number(annotated("desired-replicas")))
        case "ReplicationController":
            deploying = annotations.get(OPENSHIFT_PHASE) in ("New", "Pending", "Running")
            total = number(annotations.get("kubectl.kubernetes.io/desired-replicas", "")) if deploying else None
            return DesiredState(spec.replicas, annotations.get(OPENSHIFT_VERSION, ""), total)
        case "StatefulSet":
            first = spec.ordinals.start if spec.ordinals else 0
            return DesiredState(spec.replicas, found.status.update_revision, first_ordinal=first)
        case "DaemonSet":
            generation = annotations.get("deprecated.daemonset.template.generation", "")
            return DesiredState(found.status.desired_number_scheduled, generation)
        case "ControllerRevision":
            return DesiredState(0, str(found.revision))
        case "Job":
            return DesiredState(0 if _job_state(found) else spec.parallelism)
        case _:
            return DesiredState(spec.replicas, annotated("revision"))


def _job_state(job: OwnerObject) -> str:
    for condition in job.status.conditions or ():
        if condition.status == "True" and condition.type in ("Complete", "SuccessCriteriaMet"):
            return "Complete"
        if condition.status == "True" and condition.type in ("Failed", "FailureTarget"):
            return condition.reason or "Failed"
    return "Suspended" if job.spec.suspend else ""


def _describe(owner: Owner, found: OwnerObject) -> None:
    template = found.spec.template
    if template and template.spec:
        owner.images = tuple((container.name, container.image) for container in template.spec.containers)
    if template and template.metadata and template.metadata.annotations:
        owner.restarted_at = template.metadata.annotations.restarted_at
    owner.reused = any(name.endswith("/revision-history") for name in found.metadata.annotations or ())
    owner.hash = found.metadata.label(REVISION_HASH)
    owner.acted_at = epoch(found.status.last_scale_time or found.spec.restart_at)
    aborted = found.status.abort or (found.metadata.annotations or {}).get(OPENSHIFT_PHASE) == "Failed"
    owner.state = _job_state(found) if owner.kind == "Job" else "Aborted" if aborted else ""
    if owner.kind in ("StatefulSet", "DaemonSet"):
        owner.strategy = found.spec.update_strategy
    elif found.spec.strategy:
        owner.strategy = UpdateStrategy(type=found.spec.strategy.type)
