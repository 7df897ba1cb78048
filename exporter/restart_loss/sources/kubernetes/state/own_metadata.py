"""The labels and annotations on each workload's own object, which can be changed without a rollout."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from restart_loss.evidence import Workload
from restart_loss.sources.kubernetes.state.objects import ApiFields, Name

PREFIX = "restart-loss/"
_NONE: dict[str, str] = {}  # Shared by thousands of pods. Annotations are replaced, never changed.
INTERMEDIATE_KINDS = ("ReplicaSet", "ReplicationController", "Job")  # Workloads only if nothing controls them.
WORKLOAD_KINDS = {
    "deployments": ("apps/v1", "Deployment"),
    "statefulsets": ("apps/v1", "StatefulSet"),
    "daemonsets": ("apps/v1", "DaemonSet"),
    "replicasets": ("apps/v1", "ReplicaSet"),
    "replicationcontrollers": ("v1", "ReplicationController"),
    "jobs": ("batch/v1", "Job"),
    "cronjobs": ("batch/v1", "CronJob"),
    "rollouts": ("argoproj.io/v1alpha1", "Rollout"),
}


class _Owner(ApiFields, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class ObjectMetadata(ApiFields, frozen=True):
    name: Name
    uid: Name
    namespace: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[_Owner, ...] | None = None

    @property
    def controller(self) -> _Owner | None:
        return next((owner for owner in self.owner_references or () if owner.controller), None)


class _Object(ApiFields, frozen=True):
    metadata: ObjectMetadata


class Own(msgspec.Struct, gc=False):
    api_version: str
    uid: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}  # Only ours.
    exists: bool = False  # False once it is deleted, or while it is known only from what it controls.


def metadata_of(found: msgspec.Raw) -> ObjectMetadata:
    return msgspec.json.decode(found, type=_Object).metadata


def ours(annotations: Mapping[str, str] | None) -> dict[str, str]:
    return {name: text for name, text in (annotations or {}).items() if name.startswith(PREFIX)} or _NONE


class OwnMetadata:
    def __init__(self) -> None:
        self._own: dict[Workload, Own] = {}

    def of(self, workload: Workload) -> Own | None:
        return self._own.get(workload)

    def annotations(self, workload: Workload) -> dict[str, str]:
        return own.annotations if (own := self._own.get(workload)) else {}

    def update(self, resource: str, meta: ObjectMetadata, change: str) -> tuple[Workload, bool]:
        """Returns the workload that the object is or belongs to, and whether its annotations have changed."""
        api_version, kind = WORKLOAD_KINDS[resource]
        # A Deployment copies its annotations to its ReplicaSets and never takes them back, so those are not read.
        if kind in INTERMEDIATE_KINDS and (above := meta.controller):
            workload = Workload(meta.namespace, above.kind, above.name)
            self.presume(workload, Own(above.api_version, above.uid))
            return workload, False
        workload, annotations = Workload(meta.namespace, kind, meta.name), ours(meta.annotations)
        changed = annotations != self.annotations(workload)
        self._own[workload] = Own(api_version, meta.uid, meta.labels or {}, annotations, change != "DELETED")
        return workload, changed

    def presume(self, workload: Workload, own: Own) -> None:
        """Stands until the object itself is read, which it never is without the permission or for an unknown kind."""
        known = self._own.get(workload)
        if known is None or (not known.exists and own.uid and own.uid != known.uid):
            self._own[workload] = own

    def listed(self, resource: str, namespace: str, uids: Iterable[str]) -> None:
        present = set(uids)
        for workload, own in self._own.items():
            if workload.kind == WORKLOAD_KINDS[resource][1] and namespace in ("", workload.namespace):
                own.exists = own.exists and own.uid in present

    def forget_deleted(self, is_needed: Callable[[Workload], bool]) -> None:
        self._own = {workload: own for workload, own in self._own.items() if own.exists or is_needed(workload)}
