"""Whether a ReplicaSet deleted a pod, and whether its workload was rolling out or scaling down."""

import math
import re
from collections import deque
from itertools import pairwise

from msgspec.structs import replace

from restart_loss.sources.kubernetes.causes.deletion_context import (
    CONTROLLER_DELAY,
    UNKNOWN_DELETER,
    WATCH_SKEW,
    DeletionContext,
    DeletionRequest,
)
from restart_loss.sources.kubernetes.state.owners import REPLICA_SET_KINDS, RESOURCES, Change, DesiredState, Owner
from restart_loss.sources.kubernetes.state.pods import CauseFinding, PodState
from restart_loss.sources.kubernetes.state.revisions import difference

KEEP_DELETIONS = 900.0
MAX_DELETIONS = 200  # Deletions kept for each ReplicaSet. A larger cut in replicas is taken to explain them all.
RECREATE_SLACK = 30.0  # Beyond the grace period, until the Recreate strategy makes the new ReplicaSet.
TIME_FOR_ONE_CHANGE = 60.0  # A pod that vanished unwatched in a longer time may have gone for an earlier reason.

Cut = tuple[DesiredState, Change]  # A drop in replicas: the state before it, and the change.


class ReplicaSets:
    def __init__(self, context: DeletionContext) -> None:
        self._context = context
        self._deletions: dict[str, deque[tuple[str, DeletionRequest]]] = {}

    def record_deletion(self, pod: PodState, request: DeletionRequest) -> None:
        """Records a deletion. Pods that never ran count too: each uses up one of the replicas that were cut."""
        if pod.owner and pod.owner.kind in REPLICA_SET_KINDS and not pod.disruption and not pod.terminal:
            self._deletions.setdefault(pod.owner.uid, deque(maxlen=MAX_DELETIONS)).append((pod.name, request))

    def forget_old(self, now: float) -> None:
        for uid, deletions in list(self._deletions.items()):
            if deletions[-1][1].latest < now - KEEP_DELETIONS:
                del self._deletions[uid]

    def explain(self, pod: PodState, owner: Owner, request: DeletionRequest, now: float) -> CauseFinding | None:
        named = self._context.named(pod.namespace, pod.name, request)
        cuts = [
            (was, cut) for was, cut in _cuts(owner) if request.could_follow(cut, was.replicas - cut.desired.replicas)
        ]
        if cuts and (named or self._among_the_cut(pod, owner, request, cuts)):
            before, cut = min(cuts, key=lambda pair: abs(pair[1].at - request.latest))
            finding = self._rollout_or_scale_down(pod, owner, request, before, cut.desired)
            if cut.since < cut.at:
                finding = self._as_things_stood(finding, pod, owner, request, named, cut.at)
            return replace(finding, firm=finding.firm and named)
        behind = self._context.coverage.behind(RESOURCES[owner.kind], pod.namespace, now)
        if cuts or (not named and not behind and owner.watched_since < request.earliest):
            return None
        if after := self._unwatched_cut(pod, owner, request, named, now):
            finding = self._rollout_or_scale_down(pod, owner, request, None, after)
            return replace(self._as_things_stood(finding, pod, owner, request, named, owner.watched_since), firm=False)
        return UNKNOWN_DELETER if self._context.coverage.blind("events", pod.namespace, now) else None

    def _as_things_stood(
        self, finding: CauseFinding, pod: PodState, owner: Owner, request: DeletionRequest, named: bool, seen_at: float
    ) -> CauseFinding:
        """Checks a cause that was read from the owners at `seen_at`, after a time without a watch.

        They show only the last of the changes in that time, and an earlier one may have removed the pod.
        """
        if request.at is None:
            return finding if request.latest - request.earliest <= TIME_FOR_ONE_CHANGE else UNKNOWN_DELETER
        if pod.workload.kind == "DeploymentConfig" or (
            finding.cause == "rollout" and self._had_rival(pod, owner, request)
        ):
            return finding
        context = self._context
        cuts = context.events.find(
            "scaled_down", pod.namespace, owner.name, (request.earliest - CONTROLLER_DELAY, math.inf)
        )
        cut_then = cuts[0].at <= request.latest if cuts else seen_at - request.earliest <= TIME_FOR_ONE_CHANGE
        if not (named or cut_then):
            return UNKNOWN_DELETER
        if finding.cause != "rollout":
            return finding
        top, revisions = context.owners.top(pod.workload), context.owners.of(pod.workload, owner.kind)
        if any(other.reused and other.rank >= owner.rank for other in revisions):
            return UNKNOWN_DELETER  # A rollback has renumbered the revisions, and nothing says when.
        # Only Recreate removes pods before the next ReplicaSet is there, and it does so with a single cut.
        rolls = top and top.strategy and top.strategy.type != "Recreate"
        if rolls or any(cut.at > request.latest + 1 for cut in cuts):
            return context.scale_down(pod.workload, request, None, _size("to", cuts[0].message) or 0 if cuts else 0)
        return finding

    def _had_rival(self, pod: PodState, owner: Owner, request: DeletionRequest) -> bool:
        """Whether another revision had begun to replace the pod's by the time of the deletion."""
        for other in self._context.owners.of(pod.workload, owner.kind):
            if other is owner or other.created > request.latest + 1:
                continue
            is_newer = other.rank > owner.rank and not other.reused
            in_its_life = (pod.created + 1, request.latest + 1)
            if (
                is_newer
                or other.created > pod.created
                or self._context.events.find("scaled_up", pod.namespace, other.name, in_its_life)
            ):
                return True
        return False

    def _unwatched_cut(
        self, pod: PodState, owner: Owner, request: DeletionRequest, named: bool, now: float
    ) -> DesiredState | None:
        """A cut that came before the ReplicaSet was first seen, from the Events and its current size."""
        events, between = self._context.events, (request.earliest - CONTROLLER_DELAY, request.latest + WATCH_SKEW)
        scalings = events.find("scaled_down", pod.namespace, owner.name, (between[0], request.latest))
        sizes = [(_size("from", event.message), _size("to", event.message)) for event in scalings]
        room = sum(max((before or MAX_DELETIONS) - (after or 0), 0) for before, after in sizes)
        taken = len(events.find("deleted_a_pod", pod.namespace, owner.name, between))
        if sizes and (named or taken < room):
            return DesiredState(sizes[-1][1] or 0, total=owner.desired.total)
        no_events = request.at is None or self._context.coverage.blind("events", pod.namespace, now)
        return owner.desired if named or (owner.desired.replicas == 0 and no_events and not sizes) else None

    def _among_the_cut(self, pod: PodState, owner: Owner, request: DeletionRequest, cuts: list[Cut]) -> bool:
        """For a pod that no Event names: whether enough replicas were cut to explain it and all likelier pods."""
        room = sum(before.replicas - cut.desired.replicas for before, cut in cuts)
        deletions = self._deletions.get(owner.uid, ())
        since = min(max(cut.since, request.earliest - CONTROLLER_DELAY) for _, cut in cuts) - WATCH_SKEW
        between = (since, max(cut.at for _, cut in cuts) + CONTROLLER_DELAY)
        every_cut = (
            was.replicas - cut.desired.replicas for was, cut in _cuts(owner) if cut.at >= since - CONTROLLER_DELAY
        )
        if len(self._context.events.find("deleted_a_pod", pod.namespace, owner.name, between)) >= sum(every_cut):
            return False  # Events name other pods for every replica that was cut.
        if len(deletions) <= room:
            return True

        def distance(other: DeletionRequest) -> float:
            # An effect that is seen before its cause is possible, as watches lag, but less likely.
            return min(max(other.latest - cut.at, (cut.at - other.latest) * 2) for _, cut in cuts)

        own = distance(request)
        likelier = [
            other
            for name, other in deletions
            if name != pod.name
            and any(other.could_follow(cut, room) for _, cut in cuts)
            and (distance(other) < own or not request.exact or self._context.named(pod.namespace, name, other))
        ]
        # Another pod may be explained by a cut that was too early for this one.
        other_room = sum(
            before.replicas - cut.desired.replicas
            for before, cut in _cuts(owner)
            if (before, cut) not in cuts and any(other.could_follow(cut) for other in likelier)
        )
        return len(likelier) < room + other_room

    def _rollout_or_scale_down(
        self, pod: PodState, owner: Owner, request: DeletionRequest, before: DesiredState | None, after: DesiredState
    ) -> CauseFinding:
        context, workload = self._context, pod.workload
        replicas_before = before.replicas if before else None
        if workload.kind == owner.kind:
            return context.scale_down(workload, request, replicas_before, after.replicas)
        top = context.owners.top(workload)
        newer = [
            other
            for other in context.owners.of(workload, owner.kind)
            if other.rank > owner.rank and other.state != "Aborted"
        ]
        successor = max((o for o in newer if o.created <= request.latest + 1), key=lambda o: o.rank, default=None)
        if workload.kind == "DeploymentConfig":
            # OpenShift makes the next controller first, whatever the strategy, and marks one whose deploy failed.
            if successor or owner.state == "Aborted":
                return _rollout(owner, successor, None)
            return context.scale_down(workload, request, replicas_before, after.replicas)
        if before and before.total is not None and after.total is not None:
            # The controller notes the workload's size on a ReplicaSet whenever it scales one.
            if after.total < before.total and not (after.replicas == 0 < after.total):
                return context.scale_down(workload, request, before.total, after.total)
            if successor or after.replicas < after.total:
                return _rollout(owner, successor, top)
        for was, cut in _cuts(top) if top else ():
            if request.could_follow(cut, was.replicas) and not (successor and cut.desired.replicas):
                return context.scale_down(workload, request, was.replicas, cut.desired.replicas)
        total = after.total if after.total is not None else top.desired.replicas if top else None
        following = min(newer, key=lambda other: other.rank, default=None)
        in_time = following is None or following.created <= request.latest + pod.grace + RECREATE_SLACK
        came_back = not following and not owner.reused and owner.desired.replicas > 0  # Scaled to zero and up again.
        recreating = after.replicas == 0 and total and in_time and not came_back
        if total != 0 and (successor or recreating or (top and top.state == "Aborted")):
            return _rollout(owner, successor or following, top)
        if before is None or total == after.replicas:
            return context.scale_down(workload, request, replicas_before, after.replicas)
        return CauseFinding("unknown", {"missing": f"why ReplicaSet {owner.name} was scaled down"}, firm=False)


def _cuts(owner: Owner) -> list[Cut]:
    return [(was.desired, now) for was, now in pairwise(owner.history) if now.desired.replicas < was.desired.replicas]


def _size(word: str, message: str) -> int | None:
    """The wording depends on the Kubernetes version: "to 1", "to 1 from 2" and "from 2 to 1"."""
    found = re.search(rf" {word} (\d{{1,9}})\b", message)
    return int(found[1]) if found else None


def _rollout(old: Owner, new: Owner | None, top: Owner | None) -> CauseFinding:
    detail = {"old_revision": old.desired.revision, "new_revision": new.desired.revision if new else ""}
    # With the Recreate strategy the new ReplicaSet comes only after the old pods are gone.
    if template := new or top:
        detail |= difference(old, template)
    if (top or old).state == "Aborted":
        detail["change"] = "abort"
    return CauseFinding("rollout", detail)
