"""Decides when to report a container's exit: as soon as late Events can no longer change its cause."""

from restart_loss.evidence import Evidence
from restart_loss.sources.kubernetes import to_evidence
from restart_loss.sources.kubernetes.causes.container_exits import Causes
from restart_loss.sources.kubernetes.causes.pod_deletions import controller_kind
from restart_loss.sources.kubernetes.causes.unseen_instances import unread_log
from restart_loss.sources.kubernetes.state.owners import RESOURCES
from restart_loss.sources.kubernetes.state.pods import ContainerInstance, Exit, PodState
from restart_loss.sources.kubernetes.state.watch_coverage import WatchCoverage

LOG_TAIL = 1.0  # Lets a container's last log lines arrive before its death is reported.
LATE_EVIDENCE = 4.0
LONGEST_WAIT = 45.0  # For a watch that is down, or has not been listed yet.
RECHECK = 0.5
SILENT_NODE_WAIT = 10.0  # After a deletion, for a node that was only slow.
OVERDUE = 120.0  # After the grace period, for a kubelet that is busy unmounting volumes.
SIDECAR_RACE = 3.0  # A sidecar's SIGTERM can arrive before the watch event for its pod's deletion.


class DeathTiming:
    def __init__(self, causes: Causes, coverage: WatchCoverage) -> None:
        self._causes, self._coverage = causes, coverage

    def advance(self, pod: PodState, now: float) -> tuple[list[Evidence], float | None]:
        """Returns the evidence that can be reported now, and when to look at the pod again."""
        again: list[float] = []
        sidecar_stopping = self._end_with_sidecar(pod, now)
        if pod.deletion and pod.running():
            self._follow_deletion(pod, now, again)
        emitted: list[Evidence] = []
        for instance in pod.instances:
            if instance.exit is None or instance.closed:
                continue
            if not sidecar_stopping and now < instance.exit.seen_at + LOG_TAIL:
                again.append(instance.exit.seen_at + LOG_TAIL)
            elif evidence := self._conclude(pod, instance, instance.exit, now, sidecar_stopping):
                instance.closed = True
                emitted += [evidence, *unread_log(pod, instance, evidence.at)]
            else:
                again.append(now + RECHECK)
        return emitted, min(again, default=None)

    def expected(self, pod: PodState) -> bool:
        """Whether an exit will be reported even if no more watch events come. A pod that is merely slow to
        terminate does not count, since a recording may stop before it ends."""
        if any(instance.exit and not instance.closed for instance in pod.instances):
            return True
        return bool(pod.deletion and pod.running() and self._causes.node_silent_at(pod))

    def _end_with_sidecar(self, pod: PodState, now: float) -> bool:
        stopped = pod.sidecar_stopped_at
        if stopped is None or now > stopped + SIDECAR_RACE:
            return False
        if not (pod.deletion or self._causes.being_evicted(pod, now)):
            return False
        pod.end_all(Exit(now, "presumed", stopped, after_deletion=pod.deletion is not None))
        return True

    def _follow_deletion(self, pod: PodState, now: float, again: list[float]) -> None:
        deletion, request = pod.deletion, self._causes.request(pod)
        if deletion is None or request is None:
            return
        if not (pod.deleter and pod.deleter.firm):
            finding = self._causes.of_deletion(pod, request, now)
            early = now < deletion.seen_at + LATE_EVIDENCE
            if finding.firm or not (early or self._behind(pod, now)):
                pod.deleter = finding
            else:
                again.append(now + (RECHECK if early else LATE_EVIDENCE))
        silent = self._causes.node_silent_at(pod)
        limit = deletion.seen_at + SILENT_NODE_WAIT if silent else request.latest + deletion.grace + OVERDUE
        limit = max(limit, deletion.seen_at + LATE_EVIDENCE)
        if now < limit:
            again.append(limit)
        elif self._coverage.behind("pods", pod.namespace, now):
            again.append(now + LATE_EVIDENCE)
        else:
            pod.end_all(Exit(now, "presumed", after_deletion=True))

    def _conclude(
        self, pod: PodState, instance: ContainerInstance, end: Exit, now: float, sidecar_stopping: bool
    ) -> Evidence | None:
        finding = self._causes.of(pod, instance, end, now)
        # A status without an exit code is often followed by one that has it.
        final = finding is not None and finding.firm and end.how != "unreported"
        deleted = finding is not None and end.how == "reported" and pod.deletion and finding.began_at == pod.deletion.at
        since = pod.deletion.seen_at if deleted and pod.deletion and pod.deletion.at else end.seen_at
        if not (sidecar_stopping or final or self._waited(pod, since, now)):
            return None
        if finding:
            return to_evidence.death(pod, instance, end, finding)
        return to_evidence.process(pod, instance, now, ended_at=end.at or float(int(end.seen_at)))

    def _waited(self, pod: PodState, since: float, now: float) -> bool:
        return now >= since + (LONGEST_WAIT if self._behind(pod, now) else LATE_EVIDENCE)

    def _behind(self, pod: PodState, now: float) -> bool:
        needed = ("events", RESOURCES.get(controller_kind(pod)), RESOURCES.get(pod.workload.kind))
        behind = any(resource and self._coverage.behind(resource, pod.namespace, now) for resource in needed)
        return behind or self._coverage.events_may_be_late(pod.namespace, now)
