"""Finds who deleted a pod. The pod does not say, so this looks at its owners and their Events."""

from itertools import pairwise

from restart_loss.sources.kubernetes.causes import stateful_and_daemon_sets
from restart_loss.sources.kubernetes.causes.deletion_context import (
    UNKNOWN_DELETER,
    WATCH_SKEW,
    DeletionContext,
    DeletionRequest,
)
from restart_loss.sources.kubernetes.causes.replica_sets import ReplicaSets
from restart_loss.sources.kubernetes.state.owners import REPLICA_SET_KINDS, RESOURCES, Owner
from restart_loss.sources.kubernetes.state.pods import CauseFinding, PodState

_CONTROLLER_KINDS = {
    "Deployment": "ReplicaSet",
    "Rollout": "ReplicaSet",
    "DeploymentConfig": "ReplicationController",
    "CronJob": "Job",
}


def controller_kind(pod: PodState) -> str:
    if pod.restored:
        return _CONTROLLER_KINDS.get(pod.workload.kind, pod.workload.kind)
    return pod.owner.kind if pod.owner else ""


def controller_name(pod: PodState) -> str:
    """A pod known only from the ledger has no owner reference, so the name is derived from its workload."""
    if pod.owner:
        return pod.owner.name
    if pod.workload.kind in ("Deployment", "Rollout", "DeploymentConfig"):
        return f"{pod.workload.name}-{pod.revision}"
    return pod.name.rpartition("-")[0] if pod.workload.kind == "CronJob" else pod.workload.name


class Deletions:
    def __init__(self, context: DeletionContext, replica_sets: ReplicaSets) -> None:
        self._context, self._replica_sets = context, replica_sets

    def controller(self, pod: PodState) -> Owner | None:
        if pod.owner:
            return self._context.owners.get(pod.owner.uid)
        name, candidates = controller_name(pod), self._context.owners.of(pod.workload, controller_kind(pod))
        return next((o for o in reversed(candidates) if o.name == name and o.created <= pod.created + WATCH_SKEW), None)

    def explain(self, pod: PodState, request: DeletionRequest, now: float) -> CauseFinding:
        context, kind, owner = self._context, controller_kind(pod), self.controller(pod)
        if kind not in RESOURCES:
            by = f"{kind} {controller_name(pod)}, a person or a tool" if pod.owner else "a person or a tool"
            return CauseFinding("deleted", {"by": by}, firm=False) if request.exact else UNKNOWN_DELETER
        named = context.named(pod.namespace, pod.name, request)
        if not named and (gone := self._deleted_owner(pod, owner, request)):
            return CauseFinding("deleted", {"by": f"the deletion of {gone.kind} {gone.name}"}, firm=False)
        if owner is None:
            return self._without_owner(pod, request, named, now)
        if kind in REPLICA_SET_KINDS:
            finding = self._replica_sets.explain(pod, owner, request, now)
        elif kind == "Job":
            finding = self._by_job(pod, owner, request, named)
        else:
            finding = stateful_and_daemon_sets.explain(context, pod, owner, request, now)
        if finding:
            return finding
        if not request.exact or context.coverage.blind(RESOURCES[kind], pod.namespace, now):
            return UNKNOWN_DELETER
        return CauseFinding("deleted", {"by": "a person or a tool (such as kubectl delete)"}, firm=False)

    def _deleted_owner(self, pod: PodState, owner: Owner | None, request: DeletionRequest) -> Owner | None:
        if request.at is None and controller_kind(pod) == "Job":
            return None  # A finished Job is deleted too.
        if owner and owner.kind in REPLICA_SET_KINDS and owner.desired.replicas == 0:
            return None  # So is an emptied ReplicaSet, with a short revision history.
        for above in self._context.owners.top(pod.workload), owner:
            in_time = above and above.deleted_at and above.deleted_at <= request.latest + WATCH_SKEW
            if above and in_time and above.created <= pod.created + WATCH_SKEW:
                return above
        return None

    def _without_owner(self, pod: PodState, request: DeletionRequest, named: bool, now: float) -> CauseFinding:
        coverage, kind = self._context.coverage, controller_kind(pod)
        if kind == "Job":
            return CauseFinding("deleted", firm=False) if request.exact else UNKNOWN_DELETER

        def absent(kind: str) -> bool:
            resource = RESOURCES.get(kind, "")
            return coverage.listed(resource, pod.namespace) and not coverage.blind(resource, pod.namespace, now)

        if not absent(kind):
            return CauseFinding(
                "unknown", {"missing": f"the pod was deleted, and its {kind} cannot be read"}, firm=False
            )
        top = self._context.owners.top(pod.workload)
        if not named and (top.created > pod.created if top else absent(pod.workload.kind)):
            return CauseFinding(
                "deleted", {"by": f"the deletion of {pod.workload.kind} {pod.workload.name}"}, firm=False
            )
        if named and top and kind == "ReplicaSet":
            # Only a ReplicaSet that has been replaced is cleaned up.
            return CauseFinding("rollout", {"new_revision": top.desired.revision}, firm=False)
        return UNKNOWN_DELETER

    def _by_job(self, pod: PodState, job: Owner, request: DeletionRequest, named: bool) -> CauseFinding | None:
        if job.state and request.at is not None and (named or job.state == "Suspended"):
            return CauseFinding("deleted", {"by": f"Job {job.name}", "job": job.state})
        for before, after in pairwise(job.history):
            if 0 < after.desired.replicas < before.desired.replicas and request.could_follow(after):
                return self._context.scale_down(pod.workload, request, before.desired.replicas, after.desired.replicas)
        return CauseFinding("deleted", {"by": f"Job {job.name}"}, firm=False) if named else None
