"""Holds the events of each run in order, and indexes the runs by process and by parent."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import force_setattr, replace

from restart_loss.evidence import (
    RunEvent,
)
from restart_loss.judge.thinning import MAX_EVENTS_PER_RUN, thin

Events = tuple[RunEvent, ...]  # A short tuple is half the size of a list.
_BESIDES_TIMES = attrgetter("kind", "source", "process", "worker", "step", "tokens", "about")


class RunIndex:
    def __init__(self) -> None:
        self.runs: dict[str, Events] = {}  # Each run's events, in order of time.
        self.changes = 0
        self._changed_at: dict[type, int] = {}  # For each type of evidence, `changes` at its last change.
        # The rest are indexes.
        # By process; "" holds the runs with no recorded owner. A small dict is a fifth of the size of a set.
        self.runs_in: dict[str, dict[str, None]] = {}
        self.parent: dict[str, str] = {}
        self.children: dict[str, set[str]] = {}
        self._roots: dict[str, str] = {}  # A cache, since a chain of parents can be long.
        self.replayed_as: dict[str, str] = {}  # Maps a run to the run that was submitted to replace it.
        self.multi_process_runs: set[str] = set()  # Runs known to more than one process.
        self.not_found_runs: set[str] = set()  # Runs with a not-found.
        self.unknown_ids: set[str] = set()  # Runs with nothing but not-founds.

    def add_run_event(self, event: RunEvent) -> bool:
        """Adds an event that names its run. Returns whether that changed anything."""
        run, kind = event.run, event.kind
        known = self.runs.get(run, ())
        if known:
            # Share one copy of the id, since a copy is half the size of an event.
            run = known[0].run
            force_setattr(event, "run", run)
        if not known or (event.at > known[-1].at and kind != "alive" and kind != "not_found"):
            events = known + (event,)  # noqa: RUF005
        elif (events := _merged(known, event)) is known:
            return False
        self.runs[run] = events
        self._changed_at[RunEvent] = self.changes = self.changes + 1
        if kind == "not_found":
            self.not_found_runs.add(run)
            if not known:
                self.unknown_ids.add(run)
        else:
            self._index_event(event, known)
        if len(events) > MAX_EVENTS_PER_RUN:
            self.thin_run(run, MAX_EVENTS_PER_RUN // 2)
        return True

    def extend_last_answer(self, answer: RunEvent) -> bool:
        """A short cut for the commonest event, a later poll of a run that is answered as the last one was.

        It does what `add_run_event` would. If it returns False, it has done nothing.
        """
        events = self.runs.get(answer.run, ())
        index = len(events) - 1
        while index >= 0 and events[index].kind != "alive":
            index -= 1
        if index < 0 or answer.at <= ((known := events[index]).until or known.at):
            return False
        if _BESIDES_TIMES(known) != _BESIDES_TIMES(answer):
            return False
        previous = (answer.previous or answer.at) if answer.until else known.until
        extended = replace(known, until=answer.until or answer.at, previous=previous)
        self.runs[answer.run] = (*events[:index], extended, *events[index + 1 :]) if len(events) > 1 else (extended,)
        self._changed_at[RunEvent] = self.changes = self.changes + 1
        return True

    def thin_run(self, run: str, limit: int) -> int:
        """Drops repeated events of a run, down to `limit` if it can. Returns how many fewer it has."""
        events = self.runs[run]
        kept, marker = thin(events, limit)
        if marker:
            kept = _merged(kept, marker)
        self.runs[run] = kept
        self._changed_at[RunEvent] = self.changes = self.changes + 1
        holders = {event.process for event in kept if event.kind != "not_found"}
        self._unindex_processes(run, {event.process for event in events} - holders)
        if not any(event.kind == "not_found" for event in kept):
            self.not_found_runs.discard(run)
        return len(events) - len(kept)

    def count_run_events(self) -> int:
        return sum(map(len, self.runs.values()))

    def remove_run(self, run: str) -> None:
        events = self.runs.pop(run)
        self._changed_at[RunEvent] = self.changes = self.changes + 1
        # Remember that a run was replayed for as long as that run is known, even after its replay is removed.
        self.replayed_as.pop(run, None)
        for original in {event.about.replay_of for event in events if event.about.replay_of}:
            if original not in self.runs:
                self.replayed_as.pop(original, None)
        self._unindex_processes(run, {event.process for event in events})
        for index in (self.multi_process_runs, self.not_found_runs, self.unknown_ids):
            index.discard(run)
        if (parent := self.parent.pop(run, None)) is not None:
            _unset(self.children, parent, run)
            self._roots.clear()

    def root(self, run: str) -> str:
        path: dict[str, None] = {}
        while run not in self._roots and run in self.parent and run not in path:
            path[run] = None
            run = self.parent[run]
        if run in path:  # Runs that are each other's parents.
            run = min(list(path)[list(path).index(run) :])
        root = self._roots.get(run, run)
        self._roots.update(dict.fromkeys(path, root))
        return root

    def trees(self) -> Iterator[tuple[str, list[str]]]:
        """Yields each root, with those of its tree's runs that have events. The root itself may have none."""
        linked: defaultdict[str, list[str]] = defaultdict(list)
        for run in list(self.runs):
            if run in self.parent or run in self.children:
                linked[self.root(run)].append(run)
            else:
                yield run, [run]
        yield from linked.items()

    def tree(self, root: str) -> list[str]:
        """The root and all below it, parents first."""
        members, known = [root], {root}
        for member in members:
            below = sorted(self.children.get(member, set()) - known)
            members += below
            known.update(below)
        return members

    def _index_event(self, event: RunEvent, events: Events) -> None:
        run, held = event.run, self.runs_in.get(event.process)
        if held is None:
            held = self.runs_in[event.process] = {}
        if run not in held:
            held[run] = None
            self.unknown_ids.discard(run)
            if events and any(other.process != event.process and other.kind != "not_found" for other in events):
                self.multi_process_runs.add(run)
        if event.about.replay_of:
            self.replayed_as[event.about.replay_of] = run
        if event.about.parent and event.about.parent != run:
            self._set_parent(run, event.about.parent)

    def _unindex_processes(self, run: str, processes: set[str]) -> None:
        for process in processes:
            held = self.runs_in.get(process, {})
            held.pop(run, None)
            if not held:
                self.runs_in.pop(process, None)

    def _set_parent(self, run: str, parent: str) -> None:
        known = self.parent.get(run)
        if known is None or parent < known:
            if known is not None:
                _unset(self.children, known, run)
            self.parent[run] = parent
            if known is not None or run in self.children:
                self._roots.clear()
            self.children.setdefault(parent, set()).add(run)


def _merged(events: Events, event: RunEvent) -> Events:
    """Returns the same tuple if the event adds nothing."""
    repeats = event.repeats
    for index, known in enumerate(events):
        if known.kind != event.kind or known.process != event.process:
            continue
        if repeats:
            same = known.source == event.source and known.worker == event.worker
        else:
            same = known.at == event.at and known.key == event.key
        if same:
            event = known.merge(event)
            if event == known:
                return events
            if event.at == known.at:
                return (*events[:index], event, *events[index + 1 :])
            events = events[:index] + events[index + 1 :]
            break
    place = bisect(events, _order(event), key=_order)
    return (*events[:place], event, *events[place:])


_LIFE_CYCLE = (
    "queued",
    "started",
    "resumed",
    "alive",
    "step",
    "effect",
    "checkpoint",
    "paused",
    "finished",
    "failed",
    "cancelled",
    "ended",
)
_LIFE_CYCLE_ORDER = {kind: place for place, kind in enumerate(_LIFE_CYCLE)}


def _order(event: RunEvent) -> tuple[float, int, int, str]:
    """Sorts events with the same time in the order of a run's life, whichever arrived first."""
    return event.at, _LIFE_CYCLE_ORDER.get(event.kind, len(_LIFE_CYCLE_ORDER)), event.step or 0, event.process


def _unset(index: dict[str, set[str]], key: str, member: str) -> None:
    if key in index:
        index[key].discard(member)
        if not index[key]:
            del index[key]
