"""Whether a StatefulSet or a DaemonSet deleted a pod, and why."""

import math
from itertools import pairwise

from restart_loss.sources.kubernetes.inquiry import DISORDER, Inquiry, Request
from restart_loss.sources.kubernetes.objects import RollingUpdate, UpdateStrategy, number
from restart_loss.sources.kubernetes.owners import Owner, Wish
from restart_loss.sources.kubernetes.pods import Finding, PodState


def explain(inquiry: Inquiry, pod: PodState, owner: Owner, request: Request, now: float) -> Finding | None:
    named = inquiry.named(pod.namespace, pod.name, request)
    if not request.exact and request.at is not None:
        return None  # The kubelet's Event is still there and the controller's is not.
    wishes = owner.wishes_between(request.earliest - 1, request.latest + DISORDER)
    ordinal = number(pod.name.rpartition("-")[2]) if owner.kind == "StatefulSet" else None
    for wish in wishes if ordinal is not None else ():
        if ordinal not in range(wish.first_ordinal, wish.first_ordinal + wish.replicas):
            was = max(change.wish.replicas for change in owner.history)
            return inquiry.scale_down(pod.workload, request, was if was > wish.replicas else None, wish.replicas)
    revision = _newer_revision(inquiry, pod, owner, wishes, request)
    if revision and (named or _in_turn(pod, owner, ordinal)):
        detail = {"old_revision": pod.revision, "new_revision": revision}
        images = dict(owner.images)
        for life in pod.lives:
            if life.main and life.image and images.get(life.container, life.image) != life.image:
                detail |= {"old_image": life.image, "new_image": images[life.container]}
        return Finding("rollout", detail, firm=named)
    if owner.kind == "DaemonSet":
        cuts = (after for before, after in pairwise(owner.history) if after.wish.replicas < before.wish.replicas)
        shrank = any(map(request.could_follow, cuts))
        # Unwatched, a rollout that has been rolled back since would look the same.
        never_rolled = len(inquiry.owners.of(pod.workload, "ControllerRevision")) == 1
        # A drained node lowers the count too, but only the controller's own deletion has an Event.
        if (shrank or never_rolled) if named else (shrank and inquiry.coverage.blind("events", pod.namespace, now)):
            return Finding("scale_down", {"by": "the DaemonSet no longer wants a pod on the node"}, firm=False)
    if named:
        return Finding("unknown", {"missing": f"why {owner.kind} {owner.name} deleted the pod"}, firm=False)
    return None


def _in_turn(pod: PodState, owner: Owner, ordinal: int | None) -> bool:
    """Whether the update strategy allowed the controller to replace the pod then."""
    strategy = owner.strategy or UpdateStrategy()
    rolling = strategy.rolling_update or RollingUpdate()
    if strategy.type == "OnDelete" or (ordinal is not None and ordinal < rolling.partition):
        return False
    allowed = sum(_share(amount, owner.wish.replicas) for amount in (rolling.max_unavailable, rolling.max_surge))
    return pod.deletion is None or pod.deletion.unready_peers < max(allowed, 1)


def _newer_revision(inquiry: Inquiry, pod: PodState, owner: Owner, wishes: list[Wish], request: Request) -> str:
    """The revision that the pod was behind when it was deleted, if any."""
    if not pod.revision or not wishes:
        return ""
    revisions = inquiry.owners.of(pod.workload, "ControllerRevision")
    earlier = [revision for revision in revisions if revision.created <= request.latest + 1]
    if owner.kind == "StatefulSet":
        wished = next((wish.revision for wish in reversed(wishes) if wish.revision != pod.revision), "")
        if earlier and any(revision.name == wished for revision in revisions if revision not in earlier):
            wished = max(earlier, key=lambda revision: revision.rank).name
        return wished if wished != pod.revision else ""
    if own := next((revision for revision in earlier if revision.hash == pod.revision), None):
        # A rollback renumbers the old revision, perhaps moments after the rollout.
        rank = min(number(wish.revision) or 0 for wish in own.wishes_between(request.earliest - 1, request.latest))
        newer = [revision for revision in earlier if revision is not own and revision.rank > rank]
        if newer:
            return max(newer, key=lambda revision: revision.rank).hash
        if len(revisions) > 1:
            return ""
    return wishes[-1].revision if pod.template_generation not in ("", wishes[-1].revision) else ""


def _share(amount: int | str, replicas: int) -> int:
    if isinstance(amount, int):
        return amount
    return math.ceil((number(amount.removesuffix("%")) or 0) * replicas / 100)
