"""Finds why a container ended, from its pod's status, its Events and, for a deletion, the pod's owners."""

import math

from msgspec.structs import replace

from restart_loss.evidence import Cause
from restart_loss.sources.kubernetes.causes.deletion_context import WATCH_SKEW, DeletionContext, DeletionRequest
from restart_loss.sources.kubernetes.causes.pod_deletions import Deletions, controller_kind, controller_name
from restart_loss.sources.kubernetes.state.events import ObjectEvent, Topic
from restart_loss.sources.kubernetes.state.pods import (
    UNSEEN,
    CauseFinding,
    ContainerInstance,
    Disruption,
    Exit,
    PodState,
)

SIGKILLED, SIGTERMED = 137, 143
KILL_SLACK = 30.0  # Beyond the grace period, how long after the decision to stop it a container may end.
NODE_DETECTION_DELAY = 60.0  # How long a node can be dead before Kubernetes first says so.
CONDITION_LEAD = 10.0  # A DisruptionTarget condition is written just before the deletion that it explains.

_BEFORE_DELETION: dict[str, Cause] = {
    "EvictionByEvictionAPI": "drain",
    "PreemptionByScheduler": "preempted",
    "PreemptionByKubeScheduler": "preempted",
    "DeletionByTaintManager": "evicted",
    "DeletionByDeviceTaintManager": "evicted",
}
_BY_NODE: dict[str, Cause] = {
    "TerminationByKubelet": "evicted",
    "Evicted": "evicted",
    "DeadlineExceeded": "evicted",
    "Preempting": "preempted",
    "DeletionByPodGC": "node_lost",
    "NodeLost": "node_lost",
    "NodeShutdown": "node_lost",
    "Shutdown": "node_lost",
    "Terminated": "node_lost",
}


class Causes:
    def __init__(self, context: DeletionContext, deletions: Deletions) -> None:
        self._owners, self._events, self._coverage = context.owners, context.events, context.coverage
        self._deletions = deletions

    def of(self, pod: PodState, instance: ContainerInstance, end: Exit, now: float) -> CauseFinding | None:
        """The cause of the exit, or None if it is not a death (a Job that completed, say)."""
        if instance.id.startswith(UNSEEN):
            return CauseFinding("unknown", {"missing": "the restart count rose, and no status showed this instance"})
        if end.how != "reported" and _next_was_unseen(pod, instance):
            return CauseFinding("unknown", {"missing": "when it ended, so the Events may be about a later instance"})
        if end.how == "unwatched" and not self._events_about(
            "stopping", pod, instance, end.seen_at - WATCH_SKEW, now + WATCH_SKEW
        ):
            return None
        if by_node := self._by_node(pod, instance, end, now):
            return by_node
        deleted, killed = self._by_deletion(pod, instance, end, now), self._by_kubelet(pod, instance, end)
        unexplained = deleted and not pod.deletion and (instance.sidecar or deleted.began_at is None)
        if unexplained and self._job_completed(pod, instance):
            return None
        trigger = min(filter(None, (deleted, killed)), key=lambda first: first.began_at or math.inf, default=None)
        # The status says OOMKilled even if only a child was, so a SIGKILL after the grace period is not an OOM kill.
        if end.reason == "OOMKilled" and end.code == SIGKILLED and not (trigger and grace_expired(trigger, end)):
            return CauseFinding("oom_killed", {"during": trigger.cause} if trigger else {})
        if trigger or self._completed(pod, instance, end):
            return trigger
        return self._by_exit(pod, instance, end, now)

    def request(
        self, pod: PodState, instance: ContainerInstance | None = None, end: Exit | None = None
    ) -> DeletionRequest | None:
        """When the pod's deletion was asked for, if it was."""
        deletion = pod.deletion
        if deletion and deletion.at is not None:
            seen = deletion.seen_at if deletion.watched else deletion.at + 1
            return DeletionRequest(min(deletion.at, seen), max(deletion.at, seen), deletion.at, exact=True)
        if instance is None or end is None or not (deletion or end.how in ("vanished", "unwatched")):
            return None
        until = end.at or end.seen_at
        if deletion and pod.restart_policy != "Always" and instance.sidecar:
            return None
        stopping = self._events_about("stopping", pod, instance, instance.started_at, until + 1)[:1]
        # The kubelet's Event names this very pod. The controller's has only a name, which may have been used again.
        around = (
            (stopping[0].at - WATCH_SKEW, stopping[0].at + WATCH_SKEW) if stopping else (instance.started_at + 1, until)
        )
        named = self._events_about("controller_delete", pod, instance, *around)[:1]
        if stopping or named:
            at = min(event.at for event in stopping + named)
            return DeletionRequest(at - 1, at + 1, at, exact=bool(deletion or named))
        if deletion and pod.restart_policy != "Always":
            return None  # It ended by itself, and was cleaned up.
        return DeletionRequest(end.alive_at or until - pod.grace, until, None, exact=False)

    def of_deletion(self, pod: PodState, request: DeletionRequest, now: float) -> CauseFinding:
        if pod.deleter and pod.deleter.firm:
            return pod.deleter
        finding = self._deletions.explain(pod, request, now)
        marked = pod.disruption
        if marked and marked.reason in _BEFORE_DELETION:
            # An old condition may belong to an eviction that was refused, and not to this deletion.
            stale = marked.at is not None and marked.at < request.earliest - CONDITION_LEAD
            if not (stale and finding.cause in ("rollout", "scale_down")):
                finding = self._of_condition(pod, marked, request)
        elif finding.cause in ("unknown", "deleted") and not finding.firm:
            finding = self._of_events(pod, request) or finding
        return finding if finding.firm or not pod.deleter or pod.deleter.cause == "unknown" else pod.deleter

    def node_silent_at(self, pod: PodState) -> float | None:
        """When the node stopped reporting, unless it has been heard from since."""
        if pod.node_silent_at or pod.ready_at:
            return pod.node_silent_at
        if pod.deletion and pod.disruption and pod.disruption.reason == "DeletionByTaintManager":
            # A pod that was already not Ready keeps its condition, so only an Event gives the time.
            end = pod.deletion.seen_at + WATCH_SKEW
            events = self._events.find("node_not_ready", pod.namespace, pod.name, (end - 900, end), pod.uid)
            return events[-1].at if events else None
        return None

    def being_evicted(self, pod: PodState, now: float) -> bool:
        between = (now - pod.grace - KILL_SLACK, now + WATCH_SKEW)
        topics: tuple[Topic, ...] = ("evicted", "preempted")
        announced = any(self._events.find(topic, pod.namespace, pod.name, between, pod.uid) for topic in topics)
        return announced or bool(pod.disruption and pod.disruption.reason in _BY_NODE)

    def _events_about(
        self, topic: Topic, pod: PodState, instance: ContainerInstance, start: float, end: float
    ) -> list[ObjectEvent]:
        return self._events.find(topic, pod.namespace, pod.name, (start, end), pod.uid, instance.container)

    def _of_condition(self, pod: PodState, marked: Disruption, request: DeletionRequest) -> CauseFinding:
        cause = _BEFORE_DELETION[marked.reason]
        if cause == "drain" and pod.workload.kind == "Rollout":
            top = self._owners.top(pod.workload)
            if top and top.acted_at and pod.created < top.acted_at <= request.latest + 1:
                return CauseFinding("rollout", {"change": "restart", "condition": marked.reason})
            return CauseFinding(cause, _disruption_detail(marked), firm=False)
        return CauseFinding(cause, _disruption_detail(marked))

    def _of_events(self, pod: PodState, request: DeletionRequest) -> CauseFinding | None:
        """For a pod whose conditions were not seen, or a cluster too old to write them."""
        between = (request.earliest - WATCH_SKEW, request.latest + WATCH_SKEW)
        for event in self._events.find("preempted", pod.namespace, pod.name, between, pod.uid):
            return CauseFinding("preempted", {"message": event.message})
        for event in self._events.find("drained", pod.namespace, pod.name, between, pod.uid):
            return CauseFinding("drain", {"message": event.message})
        for event in self._events.find("tainted", pod.namespace, pod.name, between, pod.uid):
            lost = self._events.find("node_not_ready", pod.namespace, pod.name, (event.at - 900, event.at), pod.uid)
            return CauseFinding("node_lost" if lost and not pod.ready_at else "evicted", {"message": event.message})
        return None

    def _by_node(self, pod: PodState, instance: ContainerInstance, end: Exit, now: float) -> CauseFinding | None:
        """The node was lost, or its kubelet evicted the pod."""
        ended = end.at or end.seen_at
        if end.reason == "Unknown" and end.code == 255:
            missed = self._events_about("node_not_ready", pod, instance, max(instance.started_at, ended - 900), ended)
            began = missed[-1].at - NODE_DETECTION_DELAY if missed else None
            return CauseFinding("node_lost", {"node": pod.node, "message": "the node restarted"}, began_at=began)
        silent = self.node_silent_at(pod) if end.how != "reported" else None
        silent = silent or self._silent_before_vanishing(pod, instance, end)
        collected = pod.disruption and pod.disruption.reason == "DeletionByPodGC" and end.how != "reported"
        if silent or collected:
            noticed = silent or (pod.disruption and pod.disruption.at) or int(ended)
            detail = {"node": pod.node, "message": "the node is gone" if collected else "the node stopped reporting"}
            return CauseFinding("node_lost", detail, began_at=noticed - NODE_DETECTION_DELAY)
        start = (
            instance.started_at if end.how == "vanished" else max(instance.started_at, ended - pod.grace - KILL_SLACK)
        )
        events = self._events_about("evicted", pod, instance, start, ended + 1)
        began = events[0].at if events else None
        marked = pod.disruption
        # The kubelet writes its reason only once every container has stopped.
        recent = marked and (marked.at or 0) <= ended + pod.grace + KILL_SLACK and not pod.restarted(instance)
        if marked and recent and marked.reason in _BY_NODE:
            cause, message = _BY_NODE[marked.reason], marked.message.lower()
            if marked.reason == "TerminationByKubelet":
                cause = "node_lost" if "shutdown" in message else "preempted" if "preempt" in message else cause
            return CauseFinding(cause, _disruption_detail(marked), began_at=began, grace=pod.grace)
        # Some tools that evict through the API send an Event of the same name.
        if events and not (marked and marked.reason in _BEFORE_DELETION):
            detail = {"message": events[0].message}
            return CauseFinding("evicted", detail, began_at=began, grace=pod.grace)
        return None

    def _silent_before_vanishing(self, pod: PodState, instance: ContainerInstance, end: Exit) -> float | None:
        """A pod that is collected with its node leaves only the Event that the node was not ready."""
        if end.how != "vanished" or pod.deletion:
            return None
        since = max(instance.started_at, (end.alive_at or 0) - NODE_DETECTION_DELAY)
        missed = self._events_about("node_not_ready", pod, instance, since, end.seen_at + WATCH_SKEW)
        # A kubelet that stopped the container was still there, or had come back.
        if not missed or self._events_about("stopping", pod, instance, since, end.seen_at + WATCH_SKEW):
            return None
        return missed[-1].at

    def _by_deletion(self, pod: PodState, instance: ContainerInstance, end: Exit, now: float) -> CauseFinding | None:
        request = self.request(pod, instance, end)
        if request is None or (end.how in ("reported", "unreported") and not end.after_deletion):
            return None
        # The node's clock may be behind the API server's, but the kubelet's Event is by the node's clock too.
        ended_first = request.at is not None and end.at is not None and end.at < request.at
        if ended_first and not self._events_about("stopping", pod, instance, instance.started_at, end.at or 0):
            return None
        grace = pod.deletion.grace if pod.deletion and pod.deletion.at is not None else pod.grace
        return replace(self.of_deletion(pod, request, now), began_at=request.at, grace=grace)

    def _by_kubelet(self, pod: PodState, instance: ContainerInstance, end: Exit) -> CauseFinding | None:
        """The kubelet stopped this one container, to start it again."""
        ended = end.at or end.seen_at
        earlier = [
            o.exit.at or 0 for o in pod.instances if o.container == instance.container and o.exit and o is not instance
        ]
        start = max([instance.started_at, *(at + 1 for at in earlier if at <= instance.started_at)])
        if probe := self._by_probe(pod, instance, start, ended + 1):
            if end.how == "unreported" and not self._was_alive_at(pod, instance, probe.began_at or ended):
                return CauseFinding(
                    "unknown", {"missing": "the exit status, and a dead process fails a probe too"}, firm=False
                )
            return probe
        redefined = self._events_about("redefined", pod, instance, start, ended + 1)
        began = redefined[-1].at if redefined else None
        if instance.new_image:
            detail = {"change": "in place", "old_image": instance.image, "new_image": instance.new_image}
            return CauseFinding("rollout", detail, firm=bool(redefined), began_at=began, grace=pod.grace)
        if redefined:
            detail = {"change": "in place", "message": redefined[-1].message}
            return CauseFinding("rollout", detail, began_at=began, grace=pod.grace)
        for event in self._events_about("hook_failed", pod, instance, start, ended + 1)[:1]:
            return CauseFinding("crash", {"message": "the postStart hook failed"}, began_at=event.at)
        return None

    def _was_alive_at(self, pod: PodState, instance: ContainerInstance, kill: float) -> bool:
        """Whether the last probe before a kill reached it. A busy kubelet can kill a container that has ended."""
        failures = self._events_about("probe_failure", pod, instance, max(instance.started_at, kill - KILL_SLACK), kill)
        return bool(failures) and "connection refused" not in failures[-1].message

    def _by_probe(self, pod: PodState, instance: ContainerInstance, start: float, until: float) -> CauseFinding | None:
        kill = failure = next(iter(self._events_about("probe_kill", pod, instance, start, until)), None)
        if kill is None and pod.restart_policy == "Never":
            # Where there will be no restart the kubelet does not give a reason, but acts straight after a failure.
            kill = next(iter(self._events_about("stopping", pod, instance, start, until)), None)
            failures = self._events_about("probe_failure", pod, instance, kill.at - 1, kill.at) if kill else []
            failure = failures[-1] if failures else None
        if kill is None or failure is None:
            return None
        detail = {"probe": "startup" if "startup probe" in failure.message.lower() else "liveness"}
        return CauseFinding("probe_failed", detail, began_at=kill.at, grace=instance.probe_grace or pod.grace)

    def _completed(self, pod: PodState, instance: ContainerInstance, end: Exit) -> bool:
        if pod.restart_policy == "Always":
            return False
        if instance.sidecar:
            # Once the main containers have ended a sidecar is stopped, and its exit code means nothing.
            work = {other.container: other for other in pod.instances if not other.sidecar}.values()
            ended = end.at or end.seen_at
            over = all((other.exit.at or 0) <= ended if other.exit else other.closed for other in work)
            retried = pod.restart_policy == "OnFailure" and any(other.exit and other.exit.code for other in work)
            return over and (pod.terminal or (bool(work) and not retried))
        return end.code == 0 or (end.how != "reported" and pod.phase == "Succeeded")

    def _job_completed(self, pod: PodState, instance: ContainerInstance) -> bool:
        if controller_kind(pod) != "Job":
            return False
        job = self._deletions.controller(pod)
        since = (instance.started_at, float("inf"))
        announced = self._events.find("job_completed", pod.namespace, controller_name(pod), since)
        return bool(announced or (job and job.state == "Complete"))

    def _by_exit(self, pod: PodState, instance: ContainerInstance, end: Exit, now: float) -> CauseFinding:
        if end.code is None:
            return CauseFinding("unknown", {"missing": "the exit status"}, firm=False)
        ended = end.at or end.seen_at
        if end.code not in (0, SIGKILLED, SIGTERMED):
            # A program may answer SIGTERM with any code, so a late Event can still change the cause,
            # unless the container has no probe and has already restarted.
            return CauseFinding("crash", firm=pod.restarted(instance) and not instance.probed)
        if self._events_about(
            "sandbox_changed", pod, instance, max(instance.started_at + 1, ended - pod.grace - 2), ended + 1
        ):
            return CauseFinding("unknown", {"message": "the pod's sandbox was made anew"})
        if pod.terminal and pod.restart_policy == "Always" and not (pod.deletion or pod.restarted(instance)):
            return CauseFinding(
                "unknown", {"missing": "why the kubelet ended a pod that is meant to restart"}, firm=False
            )
        if instance.probed:
            failing = self._events_about(
                "probe_failure", pod, instance, max(instance.started_at, ended - pod.grace - 10), ended
            )
            suspect = end.code != 0 and (failing or not instance.ready)
            if suspect or self._coverage.blind("events", pod.namespace, now):
                return CauseFinding("unknown", {"missing": "an Event to tell a probe's kill from an exit"}, firm=False)
        return CauseFinding("exited" if end.code == 0 else "crash", firm=False)


def _next_was_unseen(pod: PodState, instance: ContainerInstance) -> bool:
    """Whether more than one restart lies between the instance's start and the end that is estimated for it."""
    later = [o for o in pod.instances if o.container == instance.container and o.restarts > instance.restarts]
    return len(later) > 1 and min(later, key=lambda other: other.restarts).id.startswith(UNSEEN)


def grace_expired(finding: CauseFinding, end: Exit) -> bool:
    """Whether the container was killed at the end of its grace period. Both times are cut to whole seconds."""
    if not finding.grace or finding.began_at is None or end.at is None:
        return False
    if end.how == "presumed":
        return finding.cause != "node_lost" and end.at >= finding.began_at + finding.grace
    return end.code == SIGKILLED and end.at >= finding.began_at + finding.grace - 1


def _disruption_detail(marked: Disruption) -> dict[str, str]:
    return {"condition": marked.reason, "message": marked.message}
