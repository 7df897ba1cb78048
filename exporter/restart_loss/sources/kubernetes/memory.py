"""What an earlier run, or another observer, knew of pods that this run has not seen yet."""

import msgspec

from restart_loss.evidence import Death, Evidence, Memo, Outage, Process, Workload, death_id
from restart_loss.sources.kubernetes.pods import Deletion, Disruption, Exit, Finding, Life, PodState

MEMO = "termination"
LOOK_BACK = 3600.0  # From the end of the last run. Older ends may have been counted, and since left the ledger.


class Termination(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a memo: all that would be gone with the pod."""

    deletion: Deletion | None = None
    disruption: Disruption | None = None
    deleter: Finding | None = None
    node_silent_at: float | None = None
    exit: Exit | None = None
    restart_policy: str = "Always"


def memos(pod: PodState, now: float) -> list[Evidence]:
    """For the instances whose end has begun and is not yet told, when there is news."""
    known = {
        life.id: Termination(
            pod.deletion, pod.disruption, pod.deleter, pod.node_silent_at, life.exit, pod.restart_policy
        )
        for life in pod.lives
        if not life.closed and (life.exit or pod.deletion or pod.disruption or pod.node_silent_at or pod.memorised)
    }
    digest = hash(msgspec.json.encode(known)) if known else 0
    if digest == pod.memorised:
        return []
    pod.memorised = digest
    return [Memo(pod.workload, now, MEMO, msgspec.to_builtins(body), process) for process, body in known.items()]


class Memory:
    def __init__(self) -> None:
        self.started_at: float | None = None
        self._processes: dict[str, dict[str, Process]] = {}  # By pod.
        self._learned_at: dict[str, float | None] = {}
        self._dead: dict[str, dict[str, float]] = {}  # By pod: when each process died.
        self._memos: dict[str, Memo] = {}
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
        elif isinstance(evidence, Memo) and evidence.process:
            self._alive_at[evidence.process] = max(evidence.at, self._alive_at.get(evidence.process, 0))
            if evidence.name == MEMO:
                self._memos[evidence.process] = evidence.merge(self._memos.get(evidence.process, evidence))
        elif now is None and isinstance(evidence, Outage) and evidence.source == "exporter":
            self._stopped_at = max(evidence.at, self._stopped_at)
        if now is None and isinstance(evidence, Process | Death):
            latest = max(evidence.seen_at, self._watched_until.get(evidence.workload, 0))
            self._watched_until[evidence.workload] = latest
            self._last_watched = max(latest, self._last_watched or 0)

    def horizon(self, workload: Workload) -> float:
        """What ended before this was either counted by an earlier run, or happened before anything watched."""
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
        """When its end may have begun."""
        if stopping := [life.stopping_at for life in pod.running() if life.stopping_at]:
            return min(stopping)
        told = (self._alive_at.get(life.id, 0) for life in pod.lives)
        return max(self._watched_until.get(pod.workload, 0), pod.created, self._stopped_at, *told)

    def rebuild(self, uid: str) -> PodState | None:
        """A pod that is no longer in the API, if any of its processes was thought to be alive."""
        processes = self._processes.get(uid, {}).values()
        if all(process.ended_at or process.id in self._dead.get(uid, ()) for process in processes):
            self.forget(uid)
            return None
        first = min(processes, key=lambda process: process.at)
        pod = PodState(first.workload, first.pod, uid, first.at, revision=first.revision, remembered=True)
        if first.workload.kind in ("Job", "CronJob"):
            pod.restart_policy = "Never"
        self.restore(pod)
        for life in pod.lives:
            life.sidecar = not life.main
        return pod

    def restore(self, pod: PodState) -> None:
        dead = self.dead(pod.uid)
        for process in sorted(self._processes.get(pod.uid, {}).values(), key=lambda p: (not p.main, p.at)):
            life = Life(process.id, process.container, process.at, process.restarts, process.main, told=process)
            life.ready, life.stopping_at = process.ready_at is not None, process.terminating_at
            if ended_at := dead.get(process.id, process.ended_at):
                life.closed, life.exit = True, Exit(ended_at, "unreported", ended_at)
            pod.lives.append(life)
            pod.counts[life.container] = max(life.restarts, pod.counts.get(life.container, 0))
            if not life.closed and (memo := self._memos.get(life.id)):
                _recall(pod, life, memo)

    def dead(self, uid: str) -> dict[str, float]:
        return self._dead.get(uid, {})

    def forget(self, uid: str) -> None:
        for process in self._processes.pop(uid, ()):
            self._memos.pop(process, None)
            self._alive_at.pop(process, None)
        self._dead.pop(uid, None)
        self._learned_at.pop(uid, None)

    def forget_strays(self) -> None:
        """Memos of processes that are not waiting to be claimed."""
        waiting = {process for known in self._processes.values() for process in known}
        self._memos = {process: memo for process, memo in self._memos.items() if process in waiting}
        self._alive_at = {process: at for process, at in self._alive_at.items() if process in waiting}


def _recall(pod: PodState, life: Life, memo: Memo) -> None:
    try:
        known = msgspec.convert(memo.body, Termination)
    except msgspec.ValidationError:
        return  # Written by a later version; the API and the Events may still tell.
    pod.deletion, pod.disruption, pod.deleter = known.deletion, known.disruption, known.deleter
    pod.node_silent_at, pod.restart_policy, life.exit = known.node_silent_at, known.restart_policy, known.exit
