"""Finds, from their Events, the containers that began and ended while nothing was watching.

Such a container may have been the one that a deletion ended, and it may have picked a run up and finished it.
"""

import math
from collections.abc import Container, Iterable, Iterator

from restart_loss.evidence import Gap, Workload
from restart_loss.sources.kubernetes.state.container_statuses import MAX_UNSEEN
from restart_loss.sources.kubernetes.state.events import Events
from restart_loss.sources.kubernetes.state.owners import Owners
from restart_loss.sources.kubernetes.state.pods import UNSEEN, ContainerInstance, Exit, PodState

USUAL_GRACE = 30.0


def add_restarts(pod: PodState, events: Events, now: float) -> None:
    """For a pod that has vanished, and its restart counts with it. The `Started` Event has a count too."""
    for instance in pod.running():
        if pod.restarted(instance):  # Its exit was seen, but did not reach the ledger.
            starts_at = (o.started_at for o in pod.instances if o.container == instance.container)
            instance.exit = Exit(
                now,
                "unreported",
                min((at for at in starts_at if at > instance.started_at), default=instance.started_at),
            )
    for container, last in {instance.container: instance for instance in pod.instances}.items():
        later = events.find("restarted", pod.namespace, pod.name, (last.started_at + 1, math.inf), pod.uid, container)
        if not later or later[-1].starts <= last.restarts + 1:
            continue
        at, starts = later[-1].at, later[-1].starts
        for restarts in range(max(last.restarts + 1, starts - MAX_UNSEEN), starts):
            last.exit = last.exit or Exit(now, "unreported", at)
            name = f"{UNSEEN}{pod.uid}/{container}/{restarts}"
            last = ContainerInstance(name, container, at, restarts, last.main, last.sidecar)
            pod.instances.append(last)


def unread_log(pod: PodState, instance: ContainerInstance, ended_at: float) -> list[Gap]:
    """The log of an instance that no status showed cannot be asked for."""
    if not instance.id.startswith(UNSEEN):
        return []
    seen = (o for o in pod.instances if o.container == instance.container and not o.id.startswith(UNSEEN))
    ends = [
        (other.exit.at if other.exit and other.exit.how == "reported" else None) or other.started_at
        for other in seen
        if other.restarts < instance.restarts
    ]
    return [Gap(pod.workload, min(max(ends, default=pod.created), ended_at), ended_at, instance.id, "gone")]


def unread_pods(
    events: Events, owners: Owners, unwatched_since: dict[Workload, float], known_uids: Container[str], now: float
) -> Iterator[Gap]:
    """A gap for each pod that the kubelet stopped and no watch had shown.

    It gives no death, since another exporter may have counted that under the container's id.
    """
    by_controller = {
        (workload.namespace, name): workload for workload in unwatched_since for name in _controllers(owners, workload)
    }
    for namespace, pod, event in events.since("stopping", min(unwatched_since.values(), default=math.inf)):
        workload = by_controller.get((namespace, pod.rpartition("-")[0]))
        if workload and event.uid and event.uid not in known_uids and unwatched_since[workload] < min(event.at, now):
            until = min(event.at + USUAL_GRACE, now)
            yield Gap(workload, unwatched_since[workload], until, f"{UNSEEN}{event.uid}", "gone")


def _controllers(owners: Owners, workload: Workload) -> Iterable[str]:
    """A pod's name is its controller's and one more word."""
    return [owner.name for owner in owners.of(workload, "ReplicaSet")] or [workload.name]
