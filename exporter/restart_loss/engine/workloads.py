"""The workloads that the engine knows: which it admits, when it forgets one, and what is still to be stored."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from math import inf

from restart_loss.engine import one_off
from restart_loss.engine.workload_state import MAX_UNSAVED_DELETIONS, Entry, WorkloadState
from restart_loss.evidence import (
    CounterIncrement,
    Workload,
)

MAX_WORKLOADS = 5000


class Workloads:
    def __init__(self, drop: Callable[[str, int], None]) -> None:
        self.states: dict[Workload, WorkloadState] = {}  # The workloads of a group share one state.
        self.groups: dict[tuple[str, str], Workload] = {}
        self.ended: dict[Workload, float] = {}  # One-off workloads, with the time of their end.
        self._deletions: deque[Entry] = deque(maxlen=MAX_UNSAVED_DELETIONS)  # Of workloads that are forgotten.
        self._drop = drop

    def distinct_states(self) -> list[WorkloadState]:
        return list(dict.fromkeys(self.states.values()))

    def admit(self, workload: Workload, stored: bool) -> WorkloadState | None:
        """What is stored was admitted before, and may turn out to have ended."""
        if not stored and len(self.states) - len(self.ended) >= MAX_WORKLOADS:
            self._drop("workloads", 1)
            return None
        return self.states.setdefault(workload, WorkloadState(workload))

    def forget(self, workloads: Iterable[Workload], now: float) -> None:
        by_state: defaultdict[WorkloadState, set[Workload]] = defaultdict(set)
        for workload in workloads:
            by_state[self.states[workload]].add(workload)
        for state, gone in by_state.items():
            if not gone.isdisjoint(self.ended):  # Evidence may have come since the last report.
                gone &= one_off.ended_workloads(state, now).keys()
            for fact in [fact for fact in state.index.everything() if fact.workload in gone]:
                state.forget(fact)
            state.traits_noted.clear()
            if gone == state.workloads:
                self._deletions.extend(state.unsaved_entries())
            state.workloads -= gone
            for workload in gone:
                del self.states[workload]
                self.ended.pop(workload, None)
                state.findings.pop(workload, None)
            for group in [group for group, first in self.groups.items() if first in gone]:
                if state.workloads:
                    self.groups[group] = min(state.workloads)
                else:
                    del self.groups[group]

    @property
    def unsaved_rows(self) -> int:
        return len(self._deletions) + sum(len(s.unsaved_runs) + len(s.unsaved_facts) for s in self.distinct_states())

    @property
    def has_unsaved_counts(self) -> bool:
        return any(of is CounterIncrement for state in self.states.values() for of, _, _ in state.unsaved_facts)

    def take_unsaved(self, rows: float = inf) -> tuple[list[Entry], Callable[[], None]]:
        """Returns the entries to write to the ledger, and a function that puts them back if the write fails.

        It stops after about so many `rows`, but never within a workload, whose counts must be stored with its runs.
        """
        workload_states = []
        for state in self.distinct_states():
            if rows > 0 and (state.unsaved_runs or state.unsaved_facts):
                workload_states.append(state)
                rows -= len(state.unsaved_runs) + len(state.unsaved_facts)
        entries = [entry for state in workload_states for entry in state.unsaved_entries()]
        deletions = list(self._deletions)
        self._deletions.clear()
        if deletions:  # A workload may have come back under the same name.
            written = {entry[:2] for entry in entries}
            deletions = [entry for entry in deletions if entry[:2] not in written]
        taken = [(next(iter(state.workloads)), state.unsaved_runs, state.unsaved_facts) for state in workload_states]
        for state in workload_states:
            state.unsaved_runs, state.unsaved_facts = set(), set()

        def put_back() -> None:
            self._deletions.extend(deletions)
            for workload, runs, facts in taken:
                if state := self.states.get(workload):
                    state.unsaved_runs |= runs
                    state.unsaved_facts |= facts

        return deletions + entries, put_back
