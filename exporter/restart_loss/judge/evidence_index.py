"""Holds and indexes the evidence about one workload, or about a group of workloads that share run ids."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from itertools import islice
from math import inf
from typing import Any, TypeVar, cast

from msgspec.structs import force_setattr

from restart_loss.evidence import (
    Death,
    Evidence,
    Fact,
    Gap,
    Process,
    Suspicion,
    TraitKind,
    Verdict,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge.run_index import RunIndex
from restart_loss.judge.timeline import Timeline

F = TypeVar("F", bound=Fact)
T = TypeVar("T")


class EvidenceIndex(RunIndex):
    def __init__(self) -> None:
        super().__init__()
        self._tables: defaultdict[type, dict[Hashable, Any]] = defaultdict(dict)
        self._first_workload: Workload | None = None
        self._derived: dict[Hashable, tuple[int, object]] = {}
        self._removed_at: dict[type, int] = {}  # For each type, `changes` when one was last removed or replaced.
        self._accumulated: dict[str, tuple[int, int, object]] = {}
        # The rest are indexes.
        self.processes: dict[str, Process] = {}
        self._starts, self._ends = Timeline(), Timeline()  # Of processes. A living one ends at infinity.
        self._unplaced: set[str] = set()  # Processes that have changed since those two were last read.
        self._traits: dict[TraitKind, dict[Hashable, WorkloadTrait]] = {}  # By kind and process.
        self._other_workloads: set[Workload] = set()  # Those with traits, beside the first.
        self.deaths: list[Death] = []  # In order of time.
        self.deaths_as_seen: list[Death] = []  # In order of `known_at`.
        self.deaths_in: dict[str, list[Death]] = {}  # By process, in order of time.
        self.gaps_in: dict[str, list[Gap]] = {}
        self.verdicts_on: dict[str, list[Verdict]] = {}
        self._current_verdicts: dict[str, dict[str, Verdict]] = {}  # By death and run.
        self._judged_at = Timeline()  # For each death, when its newest verdict was first judged.
        self.suspicions_on: dict[str, list[Suspicion]] = {}  # By run, withdrawn ones included.

    def facts(self, of: type[F]) -> Collection[F]:
        """Returns every fact of a type. For `RunEvent`, that is only the events that name no run."""
        return self._tables[of].values()

    def fact(self, of: type[F], workload: Workload, key: str) -> F | None:
        return self._tables[of].get(self._key(workload, key))

    def derived(self, name: Hashable, sources: tuple[type, ...], compute: Callable[[], T]) -> T:
        """Keeps what `compute` returns until evidence of a type in `sources` changes. It must read no other."""
        known = self._derived.get(name)
        if known is None or (known[0] < self.changes and self.last_change(*sources) > known[0]):
            known = self._derived[name] = self.changes, compute()
        return cast("T", known[1])

    def accumulated(
        self, name: str, of: type[F], sources: tuple[type, ...], start: Callable[[], T], add: Callable[[T, F], T]
    ) -> T:
        """Folds the facts of a type in the order of their arrival, and on the next call only those that are new.

        It begins anew when one has been removed or replaced, or when `sources`, which `start` may read, have changed.
        """
        at, done, known = self._accumulated.get(name, (-1, 0, None))
        value = cast("T", known)
        if max(self._removed_at.get(of, 0), self.last_change(*sources)) > at:
            done, value = 0, start()
        facts = self._tables[of].values()
        for fact in reversed(list(islice(reversed(facts), len(facts) - done))):
            value = add(value, fact)
        self._accumulated[name] = self.changes, len(facts), value
        return value

    def last_change(self, *types: type) -> int:
        """A number that rises whenever evidence of one of these types changes."""
        return max([0, *[self._changed_at.get(of, 0) for of in types]])

    def everything(self) -> Iterator[Evidence]:
        for table in self._tables.values():
            yield from table.values()
        for events in self.runs.values():
            yield from events

    def add_fact(self, fact: Evidence) -> bool:
        """Returns whether that changed anything."""
        self._first_workload = self._first_workload or fact.workload
        table, key = self._tables[type(fact)], self._key(fact.workload, fact.key)
        known = table.get(key)
        if known is not None:
            if known == fact or (fact := known.merge(fact)) == known:
                return False
            self._take_out(known)
        table[key] = fact
        self._changed_at[type(fact)] = self.changes = self.changes + 1
        if isinstance(fact, Process):
            self.processes[fact.id] = fact
            self._unplaced.add(fact.id)
        elif isinstance(fact, WorkloadTrait):
            self._traits.setdefault(fact.kind, {})[self._key(fact.workload, fact.process)] = fact
            if fact.workload != self._first_workload:
                self._other_workloads.add(fact.workload)
        elif isinstance(fact, Death):
            insort(self.deaths, fact, key=lambda death: (death.at, death.id))
            insort(self.deaths_as_seen, fact, key=known_at)
            self._unplaced.add(fact.process)
            insort(self.deaths_in.setdefault(fact.process, []), fact, key=lambda d: (d.worker is None, d.at, d.id))
        elif isinstance(fact, Gap):
            self.gaps_in.setdefault(fact.process, []).append(fact)
        elif isinstance(fact, Verdict):
            self._share_ids(fact, "run", "root")
            self.verdicts_on.setdefault(fact.run, []).append(fact)
            self._find_current_verdict(fact.death, fact.run)
        elif isinstance(fact, Suspicion):
            self._share_ids(fact, "run")
            self.suspicions_on.setdefault(fact.run, []).append(fact)
        return True

    def remove_fact(self, fact: Fact) -> None:
        self._take_out(fact)
        if isinstance(fact, Process):
            self._derived.clear()  # Some are named after a workload, which may be gone now.

    def _take_out(self, fact: Fact) -> None:
        del self._tables[type(fact)][self._key(fact.workload, fact.key)]
        self._removed_at[type(fact)] = self._changed_at[type(fact)] = self.changes = self.changes + 1
        if isinstance(fact, Process):
            self.processes.pop(fact.id, None)
            self._unplaced.add(fact.id)
        elif isinstance(fact, WorkloadTrait):
            del self._traits[fact.kind][self._key(fact.workload, fact.process)]
            if not self._traits[fact.kind]:
                del self._traits[fact.kind]
        elif isinstance(fact, Death):
            del self.deaths[self.deaths.index(fact, bisect_left(self.deaths, fact.at, key=lambda death: death.at))]
            seen = self.deaths_as_seen
            del seen[seen.index(fact, bisect_left(seen, known_at(fact), key=known_at))]
            self._unplaced.add(fact.process)
            _unlist(self.deaths_in, fact.process, fact)
        elif isinstance(fact, Gap):
            _unlist(self.gaps_in, fact.process, fact)
        elif isinstance(fact, Verdict):
            _unlist(self.verdicts_on, fact.run, fact)
            self._find_current_verdict(fact.death, fact.run)
        elif isinstance(fact, Suspicion):
            _unlist(self.suspicions_on, fact.run, fact)

    def end_of(self, process: str) -> float | None:
        """When the container instance ended, if it has."""
        deaths = self.deaths_in.get(process)
        if deaths and deaths[-1].worker is None:
            return deaths[-1].at
        known = self.processes.get(process)
        return known.ended_at if known else None

    def processes_ending_since(self, time: float) -> list[Process]:
        """The living ones are among them, and are all that end since infinity."""
        self._place_processes()
        return [self.processes[name] for name in self._ends.since(time)]

    def processes_by_start(self, *, newest_first: bool) -> Iterator[Process]:
        self._place_processes()
        names = self._starts.latest_first() if newest_first else self._starts.earliest_first()
        return map(self.processes.__getitem__, names)

    def deaths_since(self, time: float) -> list[Death]:
        return self.deaths[bisect_left(self.deaths, time, key=lambda death: death.at) :]

    def trait_kinds(self) -> Collection[TraitKind]:
        return self._traits.keys()

    def traits_of_kind(self, kind: TraitKind) -> Iterator[WorkloadTrait]:
        """The last to arrive comes first."""
        return reversed(self._traits.get(kind, {}).values())

    def has_trait(self, kind: TraitKind, process: str) -> bool:
        traits = self._traits.get(kind, {})
        return process in traits or any((workload, process) in traits for workload in self._other_workloads)

    def current_verdicts_on(self, run: str) -> dict[str, Verdict]:
        """The verdict that holds on a run, for each death that has one."""
        verdicts = self.verdicts_on.get(run, ())
        latest = {verdict.death: verdict for verdict in (sorted(verdicts, key=_revision) if verdicts[1:] else verdicts)}
        return {death: verdict for death, verdict in latest.items() if verdict.outcome != "cleared"}

    def current_verdicts_of(self, death: str) -> Mapping[str, Verdict]:
        """The verdict that holds for a death, on each run that has one."""
        return self._current_verdicts.get(death, {})

    def deaths_judged_since(self, time: float) -> list[str]:
        """Includes every death of which a verdict was first judged since then."""
        return self._judged_at.since(time)

    def suspicions(self) -> Iterator[Suspicion]:
        """Yields those that have not been withdrawn."""
        return (suspicion for suspicion in self.facts(Suspicion) if suspicion.count)

    def _key(self, workload: Workload, key: str) -> Hashable:
        """Most indexes hold one workload, and a pair for each fact would add a tenth to a mass death's memory."""
        return key if workload == self._first_workload else (workload, key)

    def _share_ids(self, fact: Fact, *fields: str) -> None:
        """A fact that was read from the ledger comes with its own copy of a run's id."""
        for field in fields:
            if events := self.runs.get(getattr(fact, field)):
                force_setattr(fact, field, events[0].run)

    def _place_processes(self) -> None:
        """A process changes several times as it starts and stops, so this is put off until it is needed."""
        while self._unplaced:
            name = self._unplaced.pop()
            process, end = self.processes.get(name), self.end_of(name)
            self._starts.put(name, process.at if process else None)
            self._ends.put(name, (inf if end is None else end) if process else None)

    def _find_current_verdict(self, death: str, run: str) -> None:
        current = self._current_verdicts.setdefault(death, {})
        latest = max((v for v in self.verdicts_on.get(run, ()) if v.death == death), key=_revision, default=None)
        if latest and latest.outcome != "cleared":
            current[run] = latest
            self._judged_at.put(death, max(latest.at, self._judged_at.time_of(death) or -inf))
        else:
            current.pop(run, None)
        if not current:
            del self._current_verdicts[death]
            self._judged_at.put(death, None)


def known_at(death: Death) -> float:
    return max(death.at, death.seen_at)


def _revision(verdict: Verdict) -> tuple[float, str]:
    return verdict.revised_at, verdict.outcome


def _unlist(index: dict[str, list[F]], key: str, fact: F) -> None:
    index[key].remove(fact)
    if not index[key]:
        del index[key]
