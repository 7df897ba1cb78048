"""Why a container instance ended: from the pod, its Events and, for a deletion, its owners."""

import math

from msgspec.structs import replace

from restart_loss.evidence import Cause
from restart_loss.sources.kubernetes.deletions import Deletions, controller_kind, controller_name
from restart_loss.sources.kubernetes.events import Note, Topic
from restart_loss.sources.kubernetes.inquiry import DISORDER, Inquiry, Request
from restart_loss.sources.kubernetes.pods import UNSEEN, Disruption, Exit, Finding, Life, PodState

SIGKILLED, SIGTERMED = 137, 143
KILL_SLACK = 30.0  # Beyond the grace period, how long after the decision to stop it a container may end.
NODE_PATIENCE = 60.0  # How long a node can be dead before Kubernetes first says so.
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
    def __init__(self, inquiry: Inquiry, deletions: Deletions) -> None:
        self._owners, self._events, self._coverage = inquiry.owners, inquiry.events, inquiry.coverage
        self._deletions = deletions

    def of(self, pod: PodState, life: Life, end: Exit, now: float) -> Finding | None:
        """None when the end was no death."""
        if life.id.startswith(UNSEEN):
            return Finding("unknown", {"missing": "the restart count rose, and no status showed this instance"})
        if end.how == "unwatched" and not self._notes("stopping", pod, life, end.seen_at - DISORDER, now + DISORDER):
            return None
        if by_node := self._by_node(pod, life, end, now):
            return by_node
        deleted, killed = self._by_deletion(pod, life, end, now), self._by_kubelet(pod, life, end)
        unexplained = deleted and not pod.deletion and (life.sidecar or deleted.began_at is None)
        if unexplained and self._job_completed(pod, life):
            return None
        trigger = min(filter(None, (deleted, killed)), key=lambda first: first.began_at or math.inf, default=None)
        # The reason sticks after any child's OOM kill, so a kill at the end of a grace period is not one.
        if end.reason == "OOMKilled" and end.code == SIGKILLED and not (trigger and ran_out(trigger, end)):
            return Finding("oom_killed", {"during": trigger.cause} if trigger else {})
        if trigger or self._completed(pod, life, end):
            return trigger
        return self._by_exit(pod, life, end, now)

    def request(self, pod: PodState, life: Life | None = None, end: Exit | None = None) -> Request | None:
        """When the pod's deletion was asked for, if it was."""
        deletion = pod.deletion
        if deletion and deletion.at is not None:
            seen = deletion.seen_at if deletion.watched else deletion.at + 1
            return Request(min(deletion.at, seen), max(deletion.at, seen), deletion.at, exact=True)
        if life is None or end is None or not (deletion or end.how in ("vanished", "unwatched")):
            return None
        until = end.at or end.seen_at
        if deletion and pod.restart_policy != "Always" and life.sidecar:
            return None
        stopping = self._notes("stopping", pod, life, life.started_at, until + 1)[:1]
        # The kubelet's Event names this very pod. The controller's has only a name, which may have been used again.
        around = (stopping[0].at - DISORDER, stopping[0].at + DISORDER) if stopping else (life.started_at + 1, until)
        named = self._notes("controller_delete", pod, life, *around)[:1]
        if stopping or named:
            at = min(note.at for note in stopping + named)
            return Request(at - 1, at + 1, at, exact=bool(deletion or named))
        if deletion and pod.restart_policy != "Always":
            return None  # It ended by itself, and was cleaned up.
        return Request(end.alive_at or until - pod.grace, until, None, exact=False)

    def of_deletion(self, pod: PodState, request: Request, now: float) -> Finding:
        if pod.deleter and pod.deleter.firm:
            return pod.deleter
        finding = self._deletions.explain(pod, request, now)
        marked = pod.disruption
        if marked and marked.reason in _BEFORE_DELETION:
            # The deletion that it announced may have been refused, and this may be another one.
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
            # A pod that was not Ready before shows no change.
            end = pod.deletion.seen_at + DISORDER
            notes = self._events.find("node_not_ready", pod.namespace, pod.name, (end - 900, end), pod.uid)
            return notes[-1].at if notes else None
        return None

    def being_evicted(self, pod: PodState, now: float) -> bool:
        between = (now - pod.grace - KILL_SLACK, now + DISORDER)
        topics: tuple[Topic, ...] = ("evicted", "preempted")
        announced = any(self._events.find(topic, pod.namespace, pod.name, between, pod.uid) for topic in topics)
        return announced or bool(pod.disruption and pod.disruption.reason in _BY_NODE)

    def _notes(self, topic: Topic, pod: PodState, life: Life, start: float, end: float) -> list[Note]:
        return self._events.find(topic, pod.namespace, pod.name, (start, end), pod.uid, life.container)

    def _of_condition(self, pod: PodState, marked: Disruption, request: Request) -> Finding:
        cause = _BEFORE_DELETION[marked.reason]
        if cause == "drain" and pod.workload.kind == "Rollout":
            top = self._owners.top(pod.workload)
            if top and top.acted_at and pod.created < top.acted_at <= request.latest + 1:
                return Finding("rollout", {"change": "restart", "condition": marked.reason})
            return Finding(cause, _told(marked), firm=False)
        return Finding(cause, _told(marked))

    def _of_events(self, pod: PodState, request: Request) -> Finding | None:
        """For a pod whose conditions were not seen, or a cluster too old to write them."""
        between = (request.earliest - DISORDER, request.latest + DISORDER)
        for note in self._events.find("preempted", pod.namespace, pod.name, between, pod.uid):
            return Finding("preempted", {"message": note.message})
        for note in self._events.find("tainted", pod.namespace, pod.name, between, pod.uid):
            lost = self._events.find("node_not_ready", pod.namespace, pod.name, (note.at - 900, note.at), pod.uid)
            return Finding("node_lost" if lost and not pod.ready_at else "evicted", {"message": note.message})
        return None

    def _by_node(self, pod: PodState, life: Life, end: Exit, now: float) -> Finding | None:
        """The node was lost, or its kubelet put the pod out."""
        ended = end.at or end.seen_at
        if end.reason == "Unknown" and end.code == 255:
            missed = self._notes("node_not_ready", pod, life, max(life.started_at, ended - 900), ended)
            began = missed[-1].at - NODE_PATIENCE if missed else None
            return Finding("node_lost", {"node": pod.node, "message": "the node restarted"}, began_at=began)
        silent = self.node_silent_at(pod) if end.how != "reported" else None
        collected = pod.disruption and pod.disruption.reason == "DeletionByPodGC" and end.how != "reported"
        if silent or collected:
            noticed = silent or (pod.disruption and pod.disruption.at) or int(ended)
            detail = {"node": pod.node, "message": "the node is gone" if collected else "the node stopped reporting"}
            return Finding("node_lost", detail, began_at=noticed - NODE_PATIENCE)
        start = life.started_at if end.how == "vanished" else max(life.started_at, ended - pod.grace - KILL_SLACK)
        notes = self._notes("evicted", pod, life, start, ended + 1)
        began = notes[0].at if notes else None
        marked = pod.disruption
        # The kubelet writes its reason only once every container has stopped.
        recent = marked and (marked.at or 0) <= ended + pod.grace + KILL_SLACK and not pod.restarted(life)
        if marked and recent and marked.reason in _BY_NODE:
            cause, message = _BY_NODE[marked.reason], marked.message.lower()
            if marked.reason == "TerminationByKubelet":
                cause = "node_lost" if "shutdown" in message else "preempted" if "preempt" in message else cause
            return Finding(cause, _told(marked), began_at=began, grace=pod.grace)
        # Some tools that evict through the API send an Event of the same name.
        if notes and not (marked and marked.reason in _BEFORE_DELETION):
            detail = {"message": notes[0].message}
            return Finding("evicted", detail, began_at=began, grace=pod.grace)
        return None

    def _by_deletion(self, pod: PodState, life: Life, end: Exit, now: float) -> Finding | None:
        request = self.request(pod, life, end)
        if request is None or (end.how in ("reported", "unreported") and not end.after_deletion):
            return None
        # The node's clock may be behind the API server's, but the kubelet's Event is by the node's clock too.
        ended_first = request.at is not None and end.at is not None and end.at < request.at
        if ended_first and not self._notes("stopping", pod, life, life.started_at, end.at or 0):
            return None
        grace = pod.deletion.grace if pod.deletion and pod.deletion.at is not None else pod.grace
        return replace(self.of_deletion(pod, request, now), began_at=request.at, grace=grace)

    def _by_kubelet(self, pod: PodState, life: Life, end: Exit) -> Finding | None:
        """The kubelet stopped this one container, to start it again."""
        ended = end.at or end.seen_at
        earlier = [o.exit.at or 0 for o in pod.lives if o.container == life.container and o.exit and o is not life]
        start = max([life.started_at, *(at + 1 for at in earlier if at <= life.started_at)])
        if probe := self._by_probe(pod, life, start, ended + 1):
            return probe
        redefined = self._notes("redefined", pod, life, start, ended + 1)
        began = redefined[-1].at if redefined else None
        if life.new_image:
            detail = {"change": "in place", "old_image": life.image, "new_image": life.new_image}
            return Finding("rollout", detail, firm=bool(redefined), began_at=began, grace=pod.grace)
        if redefined:
            detail = {"change": "in place", "message": redefined[-1].message}
            return Finding("rollout", detail, began_at=began, grace=pod.grace)
        for note in self._notes("hook_failed", pod, life, start, ended + 1)[:1]:
            return Finding("crash", {"message": "the postStart hook failed"}, began_at=note.at)
        return None

    def _by_probe(self, pod: PodState, life: Life, start: float, until: float) -> Finding | None:
        kill = failure = next(iter(self._notes("probe_kill", pod, life, start, until)), None)
        if kill is None and pod.restart_policy == "Never":
            # Where there will be no restart the kubelet does not give a reason, but acts straight after a failure.
            kill = next(iter(self._notes("stopping", pod, life, start, until)), None)
            failures = self._notes("probe_failure", pod, life, kill.at - 1, kill.at) if kill else []
            failure = failures[-1] if failures else None
        if kill is None or failure is None:
            return None
        detail = {"probe": "startup" if "startup probe" in failure.message.lower() else "liveness"}
        return Finding("probe_failed", detail, began_at=kill.at, grace=life.probe_grace or pod.grace)

    def _completed(self, pod: PodState, life: Life, end: Exit) -> bool:
        if pod.restart_policy == "Always":
            return False
        if life.sidecar:
            # Once the work is over a sidecar is stopped, and its exit code means nothing.
            work = {other.container: other for other in pod.lives if not other.sidecar}.values()
            ended = end.at or end.seen_at
            over = all((other.exit.at or 0) <= ended if other.exit else other.closed for other in work)
            retried = pod.restart_policy == "OnFailure" and any(other.exit and other.exit.code for other in work)
            return over and (pod.terminal or (bool(work) and not retried))
        return end.code == 0 or (end.how != "reported" and pod.phase == "Succeeded")

    def _job_completed(self, pod: PodState, life: Life) -> bool:
        if controller_kind(pod) != "Job":
            return False
        job = self._deletions.controller(pod)
        since = (life.started_at, float("inf"))
        announced = self._events.find("job_completed", pod.namespace, controller_name(pod), since)
        return bool(announced or (job and job.state == "Complete"))

    def _by_exit(self, pod: PodState, life: Life, end: Exit, now: float) -> Finding:
        if end.code is None:
            return Finding("unknown", {"missing": "the exit status"}, firm=False)
        ended = end.at or end.seen_at
        if end.code not in (0, SIGKILLED, SIGTERMED):
            # A program may answer SIGTERM with any code, so only a restart with no probe rules out a late Event.
            return Finding("crash", firm=pod.restarted(life) and not life.probed)
        if self._notes("sandbox_changed", pod, life, max(life.started_at + 1, ended - pod.grace - 2), ended + 1):
            return Finding("unknown", {"message": "the pod's sandbox was made anew"})
        if pod.terminal and pod.restart_policy == "Always" and not (pod.deletion or pod.restarted(life)):
            return Finding("unknown", {"missing": "why the kubelet ended a pod that is meant to restart"}, firm=False)
        if life.probed:
            failing = self._notes("probe_failure", pod, life, max(life.started_at, ended - pod.grace - 10), ended)
            suspect = end.code != 0 and (failing or not life.ready)
            if suspect or self._coverage.blind("events", pod.namespace, now):
                return Finding("unknown", {"missing": "an Event to tell a probe's kill from an exit"}, firm=False)
        return Finding("exited" if end.code == 0 else "crash", firm=False)


def ran_out(finding: Finding, end: Exit) -> bool:
    """Whether it was killed at the end of its grace period. Both times are cut to whole seconds."""
    if not finding.grace or finding.began_at is None or end.at is None:
        return False
    if end.how == "presumed":
        return finding.cause != "node_lost" and end.at >= finding.began_at + finding.grace
    return end.code == SIGKILLED and end.at >= finding.began_at + finding.grace - 1


def _told(marked: Disruption) -> dict[str, str]:
    return {"condition": marked.reason, "message": marked.message}
