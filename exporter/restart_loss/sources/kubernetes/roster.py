"""The pods that are being followed, with a timer for each one that is waiting for something."""

import heapq

from msgspec.structs import replace

from restart_loss.evidence import Evidence, Workload
from restart_loss.sources.directory import Directory
from restart_loss.sources.kubernetes import telling
from restart_loss.sources.kubernetes.endings import Endings
from restart_loss.sources.kubernetes.events import Note
from restart_loss.sources.kubernetes.memory import memos
from restart_loss.sources.kubernetes.pods import PodState

KEEP_GONE = 300.0  # For late lines and repeated watch events.


class Roster:
    def __init__(self, directory: Directory, endings: Endings) -> None:
        self.pods: dict[str, PodState] = {}
        self._directory, self._endings = directory, endings
        self._timers: list[tuple[float, str]] = []
        self._unsettled: set[str] = set()
        self._out_of_service: dict[Workload, set[str]] = {}

    @property
    def waiting(self) -> bool:
        return any(self._endings.expected(self.pods[uid]) for uid in self._unsettled)

    def review(self, pod: PodState, now: float) -> list[Evidence]:
        """Tells what is new about a pod that changed, or whose timer ran out."""
        self.pods[pod.uid] = pod
        told: list[Evidence] = []
        ending = pod.deletion is not None or pod.gone_at is not None or pod.sidecar_stopped_at is not None
        for life in pod.lives:
            if not life.closed:
                ending = ending or life.exit is not None
                if process := telling.process(pod, life, now):
                    told.append(process)
        if ending:
            told += self._advance(pod, now)
        if ending or pod.disruption or pod.node_silent_at or pod.memorised:
            told += memos(pod, now)
        if pod.annotations.get("restart-loss/ignore", "").strip() == "true":
            self._directory.remove(pod.uid)
        else:
            self._directory.put(telling.entry(pod))
        if pod.workload.kind in ("StatefulSet", "DaemonSet"):
            self._track_service(pod)
        return told

    def note_kill(self, note: Note, now: float) -> list[Evidence]:
        """The kubelet's own kills show on the pod only when they are over."""
        pod = self.pods.get(note.uid)
        if pod is None or note.topic not in ("evicted", "probe_kill", "redefined"):
            return []
        for life in pod.running():
            if note.container in ("", life.container) and life.started_at < note.at:
                life.stopping_at = life.stopping_at or note.at
        return self.review(pod, now)

    def name_taken(self, pod: PodState) -> bool:
        """Whether a pod that is gone has been followed by another of its name."""
        holder = self._directory.by_name(pod.namespace, pod.name)
        return pod.gone_at is not None and holder is not None and holder.uid != pod.uid

    def note_unready_peers(self, pod: PodState) -> None:
        """A rolling update waits for these, so a deletion while they are too many is not its doing."""
        if pod.deletion:
            peers = self._out_of_service.get(pod.workload, set())
            pod.deletion = replace(pod.deletion, unready_peers=len(peers) - (pod.uid in peers))

    def tick(self, now: float) -> list[Evidence]:
        told: list[Evidence] = []
        while self._timers and self._timers[0][0] <= now:
            due, uid = heapq.heappop(self._timers)
            pod = self.pods.get(uid)
            if pod is None or pod.due != due:
                continue
            pod.due = None
            if pod.gone_at is not None and now >= pod.gone_at + KEEP_GONE and uid not in self._unsettled:
                del self.pods[uid]
                self._directory.remove(uid)
            else:
                told += self.review(pod, now)
        return told

    def _advance(self, pod: PodState, now: float) -> list[Evidence]:
        told, again = self._endings.advance(pod, now)
        if again is not None:
            self._unsettled.add(pod.uid)
        else:
            self._unsettled.discard(pod.uid)
            again = None if pod.gone_at is None else pod.gone_at + KEEP_GONE
        if again is not None and (pod.due is None or again < pod.due):
            pod.due = again
            heapq.heappush(self._timers, (again, pod.uid))
        return told

    def _track_service(self, pod: PodState) -> None:
        if pod.gone_at is None and (pod.ready_at is None or pod.deletion):
            self._out_of_service.setdefault(pod.workload, set()).add(pod.uid)
        elif peers := self._out_of_service.get(pod.workload):
            peers.discard(pod.uid)
            if not peers:
                del self._out_of_service[pod.workload]
