"""Holds what the ledger or another exporter says about pods that the watch has not shown yet."""

import msgspec

from restart_loss.evidence import Death, Evidence, Outage, Process, SavedState, Workload, death_id
from restart_loss.sources.kubernetes.state.pods import (
    CauseFinding,
    ContainerInstance,
    Deletion,
    Disruption,
    Exit,
    PodState,
)

STATE_NAME = "termination"
LOOK_BACK = 3600.0  # Before the exporter last stopped. Older deaths may have been counted and then pruned.


class Termination(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a `SavedState`: what explains a death, and cannot be read once the pod is gone."""

    deletion: Deletion | None = None
    disruption: Disruption | None = None
    deleter: CauseFinding | None = None
    node_silent_at: float | None = None
    exit: Exit | None = None
    restart_policy: str = "Always"


def saved_states(pod: PodState, now: float) -> list[Evidence]:
    """The state of instances that are terminating and not yet reported dead, if it has changed."""
    known = {
        instance.id: Termination(
            pod.deletion, pod.disruption, pod.deleter, pod.node_silent_at, instance.exit, pod.restart_policy
        )
        for instance in pod.instances
        if not instance.closed
        and (instance.exit or pod.deletion or pod.disruption or pod.node_silent_at or pod.saved_digest)
    }
    digest = hash(msgspec.json.encode(known)) if known else 0
    if digest == pod.saved_digest:
        return []
    pod.saved_digest = digest
    return [
        SavedState(pod.workload, now, STATE_NAME, msgspec.to_builtins(body), process) for process, body in known.items()
    ]


class RestoredState:
    def __init__(self) -> None:
        self.started_at: float | None = None
        self._processes: dict[str, dict[str, Process]] = {}  # By pod.
        self._learned_at: dict[str, float | None] = {}
        self._dead: dict[str, dict[str, float]] = {}  # By pod: when each process died.
        self._saved_states: dict[str, SavedState] = {}
        self._alive_at: dict[str, float] = {}
        self._watched_until: dict[Workload, float] = {}
        self._last_watched: float | None = None
        self._stopped_at = 0.0

    def learn(self, evidence: Evidence, now: float | None) -> None:
        """`now` is None for what the ledger held at the start."""
        if isinstance(evidence, Process):
            known = self._processes.setdefault(evidence.uid, {})
            known[evidence.id] = evidence.merge(known.get(evidence.id, evidence))
            self._learned_at.setdefault(evidence.uid, now)
        elif isinstance(evidence, Death) and evidence.id == death_id(evidence.process):
            self._dead.setdefault(evidence.uid, {})[evidence.process] = evidence.at
            self._learned_at.setdefault(evidence.uid, now)
        elif isinstance(evidence, SavedState) and evidence.process:
            self._alive_at[evidence.process] = max(evidence.at, self._alive_at.get(evidence.process, 0))
            if evidence.name == STATE_NAME:
                self._saved_states[evidence.process] = evidence.merge(
                    self._saved_states.get(evidence.process, evidence)
                )
        elif now is None and isinstance(evidence, Outage) and evidence.source == "exporter":
            self._stopped_at = max(evidence.at, self._stopped_at)
        if now is None and isinstance(evidence, Process | Death):
            latest = max(evidence.seen_at, self._watched_until.get(evidence.workload, 0))
            self._watched_until[evidence.workload] = latest
            self._last_watched = max(latest, self._last_watched or 0)

    def horizon(self, workload: Workload) -> float:
        """Exits before this time are not reported: they were already counted, or nothing was watching yet."""
        started = self.started_at or 0
        watched = self._watched_until.get(workload) or self._last_watched or started
        return float(int(min(max(watched, self._stopped_at - LOOK_BACK), started)))

    def workloads(self) -> list[Workload]:
        return list(self._watched_until)

    def workload(self, uid: str) -> Workload | None:
        return next((process.workload for process in self._processes.get(uid, {}).values()), None)

    def unclaimed(self) -> list[tuple[str, float | None]]:
        """Pods that have not been seen here, and when each was learned of."""
        return list(self._learned_at.items())

    def alive_at(self, pod: PodState) -> float:
        """When the pod was last known to be alive and not terminating."""
        if stopping := [instance.stopping_at for instance in pod.running() if instance.stopping_at]:
            return min(stopping)
        saved_at = (self._alive_at.get(instance.id, 0) for instance in pod.instances)
        return max(self._watched_until.get(pod.workload, 0), pod.created, self._stopped_at, *saved_at)

    def rebuild(self, uid: str) -> PodState | None:
        """A pod that is no longer in the API, if any of its processes is known."""
        processes = self._processes.get(uid, {}).values()
        if not processes:
            self.forget(uid)
            return None
        first = min(processes, key=lambda process: process.at)
        pod = PodState(first.workload, first.pod, uid, first.at, revision=first.revision, restored=True)
        if first.workload.kind in ("Job", "CronJob"):
            pod.restart_policy = "Never"
        self.restore(pod)
        for instance in pod.instances:
            instance.sidecar = not instance.main
        return pod

    def restore(self, pod: PodState) -> None:
        dead = self.dead(pod.uid)
        for process in sorted(self._processes.get(pod.uid, {}).values(), key=lambda p: (not p.main, p.at)):
            instance = ContainerInstance(
                process.id, process.container, process.at, process.restarts, process.main, emitted=process
            )
            instance.ready, instance.stopping_at = process.ready_at is not None, process.terminating_at
            if ended_at := dead.get(process.id, process.ended_at):
                instance.closed, instance.exit = True, Exit(ended_at, "unreported", ended_at)
            pod.instances.append(instance)
            pod.counts[instance.container] = max(instance.restarts, pod.counts.get(instance.container, 0))
            if not instance.closed and (saved_state := self._saved_states.get(instance.id)):
                _apply_saved_state(pod, instance, saved_state)

    def reopen(self, pod: PodState) -> None:
        """For a ledger that came after the pod: an exit that seemed older than any watching was never counted."""
        for process in self._processes.get(pod.uid, {}).values():
            instance = pod.instance(process.id)
            if instance and instance.from_before and not process.ended_at and process.id not in self.dead(pod.uid):
                instance.closed = instance.from_before = False
        self.forget(pod.uid)

    def dead(self, uid: str) -> dict[str, float]:
        return self._dead.get(uid, {})

    def forget(self, uid: str) -> None:
        for process in self._processes.pop(uid, ()):
            self._saved_states.pop(process, None)
            self._alive_at.pop(process, None)
        self._dead.pop(uid, None)
        self._learned_at.pop(uid, None)

    def forget_orphaned_states(self) -> None:
        """Drops the saved states of processes that are no longer held here."""
        waiting = {process for known in self._processes.values() for process in known}
        self._saved_states = {
            process: saved_state for process, saved_state in self._saved_states.items() if process in waiting
        }
        self._alive_at = {process: at for process, at in self._alive_at.items() if process in waiting}


def _apply_saved_state(pod: PodState, instance: ContainerInstance, saved_state: SavedState) -> None:
    try:
        known = msgspec.convert(saved_state.body, Termination)
    except msgspec.ValidationError:
        return  # Written by a later version; the API and the Events may still give the cause.
    pod.deletion, pod.disruption, pod.deleter = known.deletion, known.disruption, known.deleter
    pod.node_silent_at, pod.restart_policy, instance.exit = known.node_silent_at, known.restart_policy, known.exit
