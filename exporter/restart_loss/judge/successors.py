"""Finds when a dead process had been replaced, which is when its runs could first be picked up."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, islice
from math import inf

from restart_loss.evidence import Death, Process, Replicas, Workload
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import LONGEST_WAIT_FOR_SUCCESSOR


class Successors:
    """Finds the replacements for the instances of one container of one workload, that died at `since` or later."""

    def __init__(self, index: EvidenceIndex, workload: Workload, container: str, since: float) -> None:
        self.since = since
        self._index = index
        self._ready = sorted(
            (p.ready_at, p.id, p)
            for p in index.processes_ending_since(since)
            if p.workload == workload and p.container == container and p.ready_at is not None
        )
        self._last_left_at = list(accumulate((self._left_at(process) for _, _, process in self._ready), max))
        replica_counts = sorted((r.at, r.wanted) for r in index.facts(Replicas) if r.workload == workload)
        self._readiness_changes = self._find_readiness_changes(replica_counts) if replica_counts else None

    def replaced_at(self, death: Death) -> float | None:
        """Returns when the process was replaced, or None if that has not happened or took too long."""
        if death.worker is not None or death.cause == "scale_down":
            return death.at
        time = max(death.at, min(self._all_ready_from(death.at), self._replacement_ready_at(death)))
        return time if time <= death.at + LONGEST_WAIT_FOR_SUCCESSOR else None

    def serving_again_at(self, death: Death) -> float | None:
        """Returns when a process that outlives the death was first Ready.

        After a scale to zero and back, this is later than `replaced_at`.
        """
        times = (ready_at for ready_at, _, process in self._from_first_to_outlive(death))
        return next(times, None)

    def _from_first_to_outlive(self, death: Death) -> Iterator[tuple[float, str, Process]]:
        return islice(self._ready, bisect_right(self._last_left_at, death.at), None)

    def _replacement_ready_at(self, death: Death) -> float:
        same_pod = death.in_place or death.workload.kind == "StatefulSet"
        dead = self._index.processes.get(death.process)
        for ready_at, _, process in self._from_first_to_outlive(death):
            if process.id == death.process or (same_pod and process.pod != death.pod):
                continue
            # If the wanted replica count is unknown, a new revision that was Ready before the death counts too.
            surged = (
                self._readiness_changes is None and dead and process.revision != dead.revision and process.at > dead.at
            )
            if (surged or process.at >= death.began_at) and self._left_at(process) > death.at:
                return ready_at
        return inf

    def _all_ready_from(self, time: float) -> float:
        changes = self._readiness_changes or []
        index = bisect_right(changes, time, key=lambda change: change[0])
        if index and changes[index - 1][1]:
            return time
        return changes[index][0] if index < len(changes) else inf

    def _find_readiness_changes(self, replica_counts: list[tuple[float, int]]) -> list[tuple[float, bool]]:
        """Lists each time that the Ready count reached the wanted count (True) or fell below it (False)."""
        surplus_change: defaultdict[float, int] = defaultdict(int)
        for ready_at, _, process in self._ready:
            if (left_at := self._left_at(process)) > ready_at:
                surplus_change[ready_at] += 1
                surplus_change[left_at] -= 1
        wanted_before = 0
        for index, (at, wanted) in enumerate(replica_counts):
            surplus_change[at if index else -inf] -= wanted - wanted_before
            wanted_before = wanted
        changes: list[tuple[float, bool]] = []
        surplus = 0
        for at in sorted(surplus_change):
            surplus += surplus_change[at]
            if not changes or changes[-1][1] != (surplus >= 0):
                changes.append((at, surplus >= 0))
        return changes

    def _left_at(self, process: Process) -> float:
        ends = (process.terminating_at, self._index.end_of(process.id))
        return min((end for end in ends if end is not None), default=inf)
