"""Who deleted a pod. Every deletion looks the same on the pod, so the answer is in its owners and their Events."""

import math
import re
from collections import deque
from itertools import pairwise

import msgspec

from restart_loss.evidence import Workload
from restart_loss.sources.kubernetes.coverage import Coverage
from restart_loss.sources.kubernetes.events import Events, Note
from restart_loss.sources.kubernetes.objects import RollingUpdate, UpdateStrategy, number
from restart_loss.sources.kubernetes.owners import RESOURCES, Change, Owner, Owners, Wish
from restart_loss.sources.kubernetes.pods import Finding, PodState
from restart_loss.sources.kubernetes.revisions import difference

DISORDER = 3.0  # How far one watch may run ahead of another.
REACTION = 10.0  # How long a controller may take to delete its first pod.
DELETES_PER_SECOND = 10  # Half of the controller manager's default rate.
KEEP_DEPARTURES = 900.0


class Request(msgspec.Struct, frozen=True, gc=False):
    """When a deletion was asked for, by the API server's clock and by ours."""

    earliest: float
    latest: float
    exact: bool  # False when all that is known is a time at which the pod still lived.


class Departure(msgspec.Struct, frozen=True, gc=False):
    name: str
    request: Request


def controller_name(pod: PodState) -> str:
    """Of a pod known only from the ledger, the name is worked out."""
    if pod.owner:
        return pod.owner.name
    if pod.workload.kind in ("Deployment", "Rollout"):
        return f"{pod.workload.name}-{pod.revision}"
    return pod.name.rpartition("-")[0] if pod.workload.kind == "CronJob" else pod.workload.name


def controller_kind(pod: PodState) -> str:
    kind = pod.owner.kind if pod.owner else pod.workload.kind
    return {"Deployment": "ReplicaSet", "Rollout": "ReplicaSet", "CronJob": "Job"}.get(kind, kind)


class Deletions:
    def __init__(self, owners: Owners, events: Events, coverage: Coverage) -> None:
        self._owners, self._events, self._coverage = owners, events, coverage
        self._departures: dict[str, deque[Departure]] = {}

    def note(self, pod: PodState, request: Request) -> None:
        """Pods that never ran count too: each uses up one of the replicas that were cut."""
        if pod.owner and pod.owner.kind == "ReplicaSet" and not pod.disruption and not pod.terminal:
            self._departures.setdefault(pod.owner.uid, deque()).append(Departure(pod.name, request))

    def forget_old(self, now: float) -> None:
        for uid, departures in list(self._departures.items()):
            while departures and departures[0].request.latest < now - KEEP_DEPARTURES:
                departures.popleft()
            if not departures:
                del self._departures[uid]

    def controller(self, pod: PodState) -> Owner | None:
        if pod.owner:
            return self._owners.get(pod.owner.uid)
        name = controller_name(pod)
        named = [owner for owner in self._owners.of(pod.workload, controller_kind(pod)) if owner.name == name]
        return next((owner for owner in reversed(named) if owner.created <= pod.created + DISORDER), None)

    def explain(self, pod: PodState, request: Request, now: float) -> Finding:
        kind, owner = controller_kind(pod), self.controller(pod)
        resource = RESOURCES.get(kind)
        if resource is None:
            return Finding("deleted", {"by": "a direct request"}, firm=request.exact)
        for above in owner, self._owners.top(pod.workload):
            if above and above.deleted_at and above.created <= pod.created + DISORDER:
                if above.deleted_at <= request.latest + DISORDER and not self._named(pod.namespace, pod.name, request):
                    return Finding("deleted", {"by": f"the deletion of {above.kind} {above.name}"})
        if owner is None:
            if self._coverage.listed(resource, pod.namespace) and not self._coverage.blind(
                resource, pod.namespace, now
            ):
                if not self._named(pod.namespace, pod.name, request):
                    return Finding("deleted", {"by": f"the deletion of {kind} {controller_name(pod)}"}, firm=False)
            if kind == "Job":
                return Finding("deleted", firm=False)
            return Finding("unknown", {"missing": f"the pod was deleted, and its {kind} was not seen"}, firm=False)
        explain = {"ReplicaSet": self._by_replica_set, "Job": self._by_job}.get(kind, self._by_set)
        if finding := explain(pod, owner, request, now):
            return finding
        if not request.exact or self._coverage.blind(resource, pod.namespace, now):
            return Finding("unknown", {"missing": "nothing that is left says who deleted the pod"}, firm=False)
        return Finding("deleted", {"by": "a direct request: no controller wanted the pod gone"}, firm=False)

    def _named(self, namespace: str, pod: str, request: Request) -> Note | None:
        """The Event in which a controller owns up. A StatefulSet uses names again, so the time matters."""
        between = (request.earliest - 1, request.latest + DISORDER)
        return next(iter(self._events.find("controller_delete", namespace, pod, between)), None)

    def _by_job(self, pod: PodState, job: Owner, request: Request, now: float) -> Finding | None:
        if job.state and (job.state == "Suspended" or self._named(pod.namespace, pod.name, request)):
            return Finding("deleted", {"by": f"Job {job.name}", "job": job.state})
        for before, after in pairwise(job.history):
            if 0 < after.wish.replicas < before.wish.replicas and _could_cause(after, request, 1):
                return self._scale_down(pod.workload, request, before.wish.replicas, after.wish.replicas)
        return None

    def _by_replica_set(self, pod: PodState, owner: Owner, request: Request, now: float) -> Finding | None:
        named = self._named(pod.namespace, pod.name, request)
        cuts = [
            (before.wish, after)
            for before, after in pairwise(owner.history)
            if (fewer := before.wish.replicas - after.wish.replicas) > 0 and _could_cause(after, request, fewer)
        ]
        if cuts and (named or self._among_the_cut(pod, owner, request, cuts)):
            before, cut = min(cuts, key=lambda pair: abs(pair[1].at - request.latest))
            finding = self._purpose_of_cut(pod, owner, request, before, cut.wish)
            return msgspec.structs.replace(finding, firm=finding.firm and bool(named or cut.wish.replicas == 0))
        watched = request.exact and owner.history[0].at <= request.earliest + DISORDER and len(owner.history) > 0
        if watched and not named:
            return None
        # The cut came before the ReplicaSet was first seen, or its watch is late.
        scaled = self._events.find(
            "scaled_down", pod.namespace, owner.name, (request.earliest - REACTION, request.latest)
        )
        emptied = owner.wish.replicas == 0 and (not request.exact or self._coverage.blind("events", pod.namespace, now))
        if not (named or scaled or emptied):
            return None
        left = re.search(r" to (\d{1,9})", scaled[-1].message) if scaled else None
        after = Wish(int(left[1]) if left else owner.wish.replicas, total=owner.wish.total)
        finding = self._purpose_of_cut(pod, owner, request, None, after)
        return msgspec.structs.replace(finding, firm=False)

    def _among_the_cut(self, pod: PodState, owner: Owner, request: Request, cuts: list[tuple[Wish, Change]]) -> bool:
        """With no Event to name it: whether the cuts were deep enough to have taken this pod as well as likelier ones."""
        room = sum(before.replicas - cut.wish.replicas for before, cut in cuts)
        departures = self._departures.get(owner.uid, ())
        if len(departures) <= room:
            return True

        def distance(other: Request) -> float:
            # An effect that comes before its cause is possible, as watches lag, but less likely.
            return min(max(other.latest - cut.at, (cut.at - other.latest) * 2) for _, cut in cuts)

        own = distance(request)
        rivals = [
            other
            for other in departures
            if other.name != pod.name
            and any(_could_cause(cut, other.request, room) for _, cut in cuts)
            and (distance(other.request) < own or self._named(pod.namespace, other.name, other.request))
        ]
        earlier_room = sum(
            max(before.wish.replicas - after.wish.replicas, 0)
            for before, after in pairwise(owner.history)
            if all(after is not cut for _, cut in cuts) and any(_could_cause(after, r.request, 1) for r in rivals)
        )
        return len(rivals) < room + earlier_room

    def _purpose_of_cut(
        self, pod: PodState, owner: Owner, request: Request, before: Wish | None, after: Wish
    ) -> Finding:
        workload, top = pod.workload, self._owners.top(pod.workload)
        if workload.kind == "ReplicaSet":
            return self._scale_down(workload, request, before.replicas if before else None, after.replicas)
        newer = [other for other in self._owners.of(workload, "ReplicaSet") if other.rank > owner.rank]
        successor = max((o for o in newer if o.created <= request.latest + 1), key=lambda o: o.rank, default=None)
        if before and before.total is not None and after.total is not None:
            # The controller notes the workload's size on a ReplicaSet whenever it scales one.
            if after.total < before.total and not (after.replicas == 0 < after.total):
                return self._scale_down(workload, request, before.total, after.total)
            if successor or after.replicas < after.total:
                return self._rollout(owner, successor, top)
        for was, now in pairwise(top.history if top else ()):
            shrank = now.wish.replicas < was.wish.replicas and _could_cause(now, request, was.wish.replicas)
            if shrank and not (successor and now.wish.replicas):
                return self._scale_down(workload, request, was.wish.replicas, now.wish.replicas)
        total = after.total if after.total is not None else top.wish.replicas if top else None
        if total != 0 and (successor or (after.replicas == 0 and total) or (top and top.state == "Aborted")):
            return self._rollout(owner, successor or min(newer, key=lambda o: o.rank, default=None), top)
        if before is None or total == after.replicas:
            return self._scale_down(workload, request, before.replicas if before else None, after.replicas)
        return Finding("unknown", {"missing": f"why ReplicaSet {owner.name} was scaled down"}, firm=False)

    def _rollout(self, old: Owner, new: Owner | None, top: Owner | None) -> Finding:
        detail = {"old_revision": old.wish.revision} if old.wish.revision else {}
        if new:
            detail["new_revision"] = new.wish.revision
        # With the Recreate strategy the new ReplicaSet comes only after the old pods are gone.
        if template := new or top:
            detail |= difference(old, template)
        if top and top.state == "Aborted":
            detail["change"] = "abort"
        return Finding("rollout", detail)

    def _by_set(self, pod: PodState, owner: Owner, request: Request, now: float) -> Finding | None:
        """StatefulSets and DaemonSets, which delete pods themselves."""
        named = self._named(pod.namespace, pod.name, request)
        wishes = owner.wishes_between(request.earliest - 1, request.latest + DISORDER)
        ordinal = number(pod.name.rpartition("-")[2]) if owner.kind == "StatefulSet" else None
        for wish in wishes if ordinal is not None else ():
            if ordinal not in range(wish.first_ordinal, wish.first_ordinal + wish.replicas):
                was = max(change.wish.replicas for change in owner.history)
                return self._scale_down(pod.workload, request, was if was > wish.replicas else None, wish.replicas)
        strategy = owner.strategy or UpdateStrategy()
        rolling = strategy.rolling_update or RollingUpdate()
        revision = self._newer_revision(pod, owner, wishes, request)
        if revision and strategy.type != "OnDelete" and (ordinal is None or ordinal >= rolling.partition):
            replicas = owner.wish.replicas
            allowed = _share(rolling.max_unavailable, replicas) + _share(rolling.max_surge, replicas)
            if named or not pod.deletion or pod.deletion.unready_peers < max(allowed, 1):
                detail = {"old_revision": pod.revision, "new_revision": revision}
                images = dict(owner.images)
                for life in pod.lives:
                    if life.main and life.image and images.get(life.container, life.image) != life.image:
                        detail |= {"old_image": life.image, "new_image": images[life.container]}
                return Finding("rollout", detail, firm=bool(named))
        if owner.kind == "DaemonSet":
            shrank = any(
                after.wish.replicas < before.wish.replicas and _could_cause(after, request, 1)
                for before, after in pairwise(owner.history)
            )
            if named or shrank:
                return Finding("scale_down", {"by": "the DaemonSet no longer wants a pod on the node"}, firm=False)
        if named:
            return Finding("unknown", {"missing": f"why {owner.kind} {owner.name} deleted the pod"}, firm=False)
        return None

    def _newer_revision(self, pod: PodState, owner: Owner, wishes: list[Wish], request: Request) -> str:
        """The revision that the pod was behind when it was deleted, if any."""
        if not pod.revision or not wishes:
            return ""
        if owner.kind == "StatefulSet":
            return wishes[-1].revision if wishes[-1].revision != pod.revision else ""
        revisions = self._owners.of(pod.workload, "ControllerRevision")
        known = [revision for revision in revisions if revision.created <= request.latest + 1 and revision.hash]
        if newest := max(known, key=lambda revision: revision.rank, default=None):
            return newest.hash if newest.hash != pod.revision else ""
        generation = wishes[-1].revision
        return generation if pod.template_generation not in ("", generation) else ""

    def _scale_down(self, workload: Workload, request: Request, before: int | None, after: int) -> Finding:
        detail = {"replicas": f"{before} to {after}" if before is not None else f"to {after}"}
        start, end = request.earliest - REACTION, request.latest + DISORDER
        autoscalers = self._owners.of(workload, "HorizontalPodAutoscaler")
        for scaler in autoscalers:
            rescaled = self._events.find("rescaled", workload.namespace, scaler.name, (start, end), scaler.uid)
            if rescaled or start <= (scaler.acted_at or 0) <= end:
                return Finding("scale_down", detail | {"autoscaler": scaler.name})
        # KEDA scales to zero by itself, and an autoscaler that may not be read often bears its target's name.
        for note in self._events.find("rescaled", workload.namespace, workload.name, (start, end)):
            return Finding("scale_down", detail | {"autoscaler": note.sender})
        return Finding("scale_down", detail, firm=not autoscalers)


def _could_cause(change: Change, request: Request, pods: int) -> bool:
    slowest = REACTION + pods / DELETES_PER_SECOND
    return change.since - DISORDER <= request.latest and request.earliest <= change.at + slowest


def _share(amount: int | str, replicas: int) -> int:
    if isinstance(amount, int):
        return amount
    return math.ceil((number(amount.removesuffix("%")) or 0) * replicas / 100)
