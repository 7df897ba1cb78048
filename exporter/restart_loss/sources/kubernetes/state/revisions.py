"""Reports each workload's rollouts and desired replica count."""

from restart_loss.evidence import Evidence, Replicas, Rollout, Workload
from restart_loss.sources.kubernetes.state.owners import REPLICA_SET_KINDS, Owner, Owners


def difference(old: Owner, new: Owner) -> dict[str, str]:
    """What changed between two pod templates, as far as it is kept."""
    detail = {"change": "rollback"} if new.reused else {}
    images = dict(old.images)
    for container, image in new.images:
        if images.get(container, image) != image:
            return detail | {"old_image": images[container], "new_image": image}
    if not detail and new.restarted_at and new.restarted_at != old.restarted_at:
        return {"change": "restart"}
    return detail


class Revisions:
    """Reports only workloads that have had a watched pod, since a selector narrows pods and not their owners."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._wanted: dict[Workload, int | None] = {}

    def follow(self, workload: Workload, now: float) -> list[Evidence]:
        if workload in self._wanted:
            return []
        self._wanted[workload] = None
        return self.count(workload, self._owners.wanted(workload), now)

    def follows(self, workload: Workload) -> bool:
        return workload in self._wanted

    def followed(self, namespace: str) -> list[Workload]:
        """An empty namespace stands for all of them."""
        return [workload for workload in self._wanted if namespace in ("", workload.namespace)]

    def keep_only(self, with_pods: set[Workload]) -> None:
        for workload in self._wanted.keys() - with_pods:
            if self._owners.wanted(workload) is None:
                del self._wanted[workload]

    def count(self, workload: Workload, wanted: int | None, now: float) -> list[Evidence]:
        if wanted is None or self._wanted.get(workload, wanted) == wanted:
            return []
        self._wanted[workload] = wanted
        return [Replicas(workload, now, wanted)]

    def changed(self, owner: Owner, before: str | None, now: float, horizon: float) -> list[Evidence]:
        """`before` is the revision that the owner had, or None if it is new to us."""
        if owner.workload not in self._wanted:
            return []
        emitted = self.count(owner.workload, self._owners.wanted(owner.workload), now)
        revision = owner.desired.revision
        if not revision or revision == before or owner.deleted_at:
            return emitted
        if owner.kind in REPLICA_SET_KINDS and owner.rank > 1 and (before or owner.created >= horizon):
            older = [other for other in self._owners.of(owner.workload, owner.kind) if other.rank < owner.rank]
            previous = max(older, key=lambda other: other.rank, default=None)
            detail = difference(previous, owner) if previous else {}
            emitted.append(Rollout(owner.workload, float(int(now)) if before else owner.created, revision, detail))
        elif owner.kind in ("StatefulSet", "DaemonSet") and before:
            # A rollback brings a StatefulSet's old revision name back, and is a rollout of its own.
            name = f"{revision}.{owner.generation}" if owner.kind == "StatefulSet" else revision
            emitted.append(Rollout(owner.workload, float(int(now)), name))
        return emitted
