"""All the evidence about one workload, or about several that share run ids."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from msgspec.structs import force_setattr

from restart_loss.evidence import Death, Evidence, Fact, Gap, Process, Sighting, Verdict, Workload

F = TypeVar("F", bound=Fact)

MAX_SIGHTINGS_OF_A_RUN = 256
DEEPEST_TREE = 64


class Case:
    def __init__(self) -> None:
        self.runs: dict[str, list[Sighting]] = {}  # Each in order of time.
        self._tables: defaultdict[type, dict[tuple[Workload, str], Any]] = defaultdict(dict)
        self.changes = 0
        # The rest are indexes.
        self.processes: dict[str, Process] = {}
        self.deaths_in: dict[str, list[Death]] = {}  # By process, in order of time.
        self.gaps_in: dict[str, list[Gap]] = {}
        self.verdicts_on: dict[str, list[Verdict]] = {}
        # By process; "" holds the runs with no recorded owner. A small dict is a fifth of the size of a set.
        self.runs_in: dict[str, dict[str, None]] = {}
        self.parent: dict[str, str] = {}
        self.children: dict[str, set[str]] = {}
        self.replayed_as: dict[str, str] = {}  # The run that was submitted in place of each.
        self.travelled: set[str] = set()  # Runs known to more than one process.
        self.missed: set[str] = set()  # Runs with a not-found.
        self.strangers: set[str] = set()  # Runs with nothing else.

    def facts(self, of: type[F]) -> Collection[F]:
        """Every fact of a type. Of sightings, only those that name no run."""
        return self._tables[of].values()

    def fact(self, of: type[F], workload: Workload, key: str) -> F | None:
        return self._tables[of].get((workload, key))

    def everything(self) -> Iterator[Evidence]:
        for table in self._tables.values():
            yield from table.values()
        for sightings in self.runs.values():
            yield from sightings

    def add_fact(self, fact: Evidence) -> bool:
        """Returns whether that changed anything."""
        table, key = self._tables[type(fact)], (fact.workload, fact.key)
        known = table.get(key)
        if known is not None:
            if known == fact or (fact := known.merge(fact)) == known:
                return False
            self.remove_fact(known)
        table[key] = fact
        self.changes += 1
        if isinstance(fact, Process):
            self.processes[fact.id] = fact
        elif isinstance(fact, Death):
            insort(self.deaths_in.setdefault(fact.process, []), fact, key=lambda d: (d.worker is None, d.at, d.id))
        elif isinstance(fact, Gap):
            self.gaps_in.setdefault(fact.process, []).append(fact)
        elif isinstance(fact, Verdict):
            self.verdicts_on.setdefault(fact.run, []).append(fact)
        return True

    def remove_fact(self, fact: Fact) -> None:
        del self._tables[type(fact)][fact.workload, fact.key]
        self.changes += 1
        if isinstance(fact, Process):
            self.processes.pop(fact.id, None)
        elif isinstance(fact, Death):
            _unlist(self.deaths_in, fact.process, fact)
        elif isinstance(fact, Gap):
            _unlist(self.gaps_in, fact.process, fact)
        elif isinstance(fact, Verdict):
            _unlist(self.verdicts_on, fact.run, fact)

    def add_sighting(self, seen: Sighting) -> bool:
        """Takes a sighting that names its run. Returns whether that changed anything."""
        run, kind = seen.run, seen.kind
        sightings = self.runs.get(run)
        if sightings:
            # Each line brings its own copy of the id, which is half the size of a sighting.
            run = sightings[0].run
            force_setattr(seen, "run", run)
        first = sightings is None
        if sightings is None:
            self.runs[run] = [seen]
        elif seen.at > sightings[-1].at and kind != "alive" and kind != "not_found":
            sightings.append(seen)
        elif not _merge_into(sightings, seen):
            return False
        self.changes += 1
        if sightings is not None and len(sightings) > MAX_SIGHTINGS_OF_A_RUN:
            _thin(sightings)

        if kind == "not_found":
            self.missed.add(run)
            if first:
                self.strangers.add(run)
            return True
        held = self.runs_in.get(seen.process)
        if held is None:
            held = self.runs_in[seen.process] = {}
        if run not in held:
            held[run] = None
            self.strangers.discard(run)
            if sightings and any(s.process != seen.process and s.kind != "not_found" for s in sightings):
                self.travelled.add(run)
        if seen.about.replay_of:
            self.replayed_as[seen.about.replay_of] = run
        if seen.about.parent and seen.about.parent != run:
            self._hang(run, seen.about.parent)
        return True

    def remove_run(self, run: str) -> None:
        sightings = self.runs.pop(run)
        self.changes += 1
        # That a run was submitted again matters for as long as it is known, whatever became of its replay.
        self.replayed_as.pop(run, None)
        for original in {seen.about.replay_of for seen in sightings if seen.about.replay_of}:
            if original not in self.runs:
                self.replayed_as.pop(original, None)
        for process in {seen.process for seen in sightings}:
            held = self.runs_in.get(process, {})
            held.pop(run, None)
            if not held:
                self.runs_in.pop(process, None)
        for index in (self.travelled, self.missed, self.strangers):
            index.discard(run)
        if (parent := self.parent.pop(run, None)) is not None:
            _unset(self.children, parent, run)

    def root(self, run: str) -> str:
        path = [run]
        while (parent := self.parent.get(path[-1])) is not None and len(path) < DEEPEST_TREE:
            if parent in path:
                return min(path[path.index(parent) :])
            path.append(parent)
        return path[-1]

    def tree(self, root: str) -> list[str]:
        """The root and all below it, parents first."""
        members, known = [root], {root}
        for member in members:
            below = sorted(self.children.get(member, set()) - known)
            members += below
            known.update(below)
        return members

    def end_of(self, process: str) -> float | None:
        """When the container instance ended, if it has."""
        deaths = self.deaths_in.get(process)
        if deaths and deaths[-1].worker is None:
            return deaths[-1].at
        known = self.processes.get(process)
        return known.ended_at if known else None

    def holding_verdicts(self, run: str) -> dict[str, Verdict]:
        """The verdict that holds on a run, for each death that has one."""
        in_order = sorted(self.verdicts_on.get(run, ()), key=lambda verdict: (verdict.revised_at, verdict.outcome))
        latest = {verdict.death: verdict for verdict in in_order}
        return {death: verdict for death, verdict in latest.items() if verdict.outcome != "cleared"}

    def _hang(self, run: str, parent: str) -> None:
        known = self.parent.get(run)
        if known is None or parent < known:
            if known is not None:
                _unset(self.children, known, run)
            self.parent[run] = parent
            self.children.setdefault(parent, set()).add(run)


def _merge_into(sightings: list[Sighting], seen: Sighting) -> bool:
    repeats = seen.repeats
    for index, known in enumerate(sightings):
        if known.kind != seen.kind or known.process != seen.process:
            continue
        if repeats:
            same = known.source == seen.source and known.worker == seen.worker
        else:
            same = known.at == seen.at and known.key == seen.key
        if same:
            seen = known.merge(seen)
            if seen == known:
                return False
            if seen.at == known.at:
                sightings[index] = seen
                return True
            del sightings[index]
            break
    insort(sightings, seen, key=_order)
    return True


_LIFE_CYCLE = ("started", "resumed", "alive", "step", "effect", "checkpoint", "paused", "finished", "failed", "ended")
_PLACE = {kind: place for place, kind in enumerate(_LIFE_CYCLE)}


def _order(seen: Sighting) -> tuple[float, int, int, str]:
    """Sightings of one instant stand in the order of a run's life, whichever arrived first."""
    return seen.at, _PLACE.get(seen.kind, len(_PLACE)), seen.step or 0, seen.process


def _thin(sightings: list[Sighting]) -> None:
    """Drops the older half of the commonest sort, so that the last start and each tool stay known."""
    sorts = [(s.kind, s.about.tool, bool(s.about.idempotency_key), s.about.session_scope) for s in sightings]
    commonest, count = Counter(sorts).most_common(1)[0]
    for index in reversed([i for i, sort in enumerate(sorts) if sort == commonest][: max(count // 2, 1)]):
        del sightings[index]


def _unlist(index: dict[str, list[F]], key: str, fact: F) -> None:
    index[key].remove(fact)
    if not index[key]:
        del index[key]


def _unset(index: dict[str, set[str]], key: str, member: str) -> None:
    if key in index:
        index[key].discard(member)
        if not index[key]:
            del index[key]
