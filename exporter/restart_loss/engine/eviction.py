"""Makes room when there are more run events than `max_sightings`, so that a noisy workload harms only itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from restart_loss.engine.retention import Rank, rank_of
from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import EVICTED, Gap, Workload

EVENTS_OF_A_THINNED_RUN = 8


def evict(states: Sequence[WorkloadState], target: int, now: float, drop: Callable[[str, int], None]) -> int:
    """Brings the number of run events down to `target`, and returns the new number."""
    sizes = {state: state.index.count_run_events() for state in states}
    trees = {}
    # First what no verdict needs, from the largest workload on.
    for state in sorted(states, key=lambda state: -sizes[state]):
        if (excess := sum(sizes.values()) - target) <= 0:
            break
        trees[state] = _Trees(state)
        freed = _forget(state, trees[state].in_order(needed=False), excess, now, drop)
        sizes[state] -= freed + _thin(state, excess - freed)
    if sum(sizes.values()) > target:
        share = _fair_share(sorted(sizes.values()), target)
        for state, size in sizes.items():
            sizes[state] -= _forget(state, trees[state].in_order(needed=True), size - share, now, drop)
    return sum(sizes.values())


_Tree = tuple[Rank, list[str]]


class _Trees:
    """A tree goes whole, since its root would look safe to run again without its children's side effects.

    Memory is at its fullest now, so a run that stands alone gets no object of its own.
    """

    def __init__(self, state: WorkloadState) -> None:
        self._runs = state.index.runs
        self._roots: defaultdict[Rank, list[str]] = defaultdict(list)
        self._linked: dict[str, list[str]] = {}
        for root, members in state.index.trees():
            self._roots[rank_of(state, root, members)].append(root)
            if members != [root]:
                self._linked[root] = members

    def in_order(self, *, needed: bool) -> Iterator[_Tree]:
        """Those that a verdict may need, or the others: by rank, and then the oldest first."""
        for rank, roots in sorted(self._roots.items()):
            if (rank > Rank.CLOSED) == needed:
                roots.sort()
                roots.sort(key=lambda root: max(e.last for run in self._members(root) for e in self._runs[run]))
                yield from ((rank, self._members(root)) for root in roots)

    def _members(self, root: str) -> list[str]:
        return self._linked.get(root) or [root]


def _forget(
    state: WorkloadState, trees: Iterable[_Tree], wanted: int, now: float, drop: Callable[[str, int], None]
) -> int:
    """Forgets trees until `wanted` events are gone, and returns how many went."""
    freed = 0
    left_blind: set[tuple[Workload, str]] = set()
    for rank, members in trees:
        if freed >= wanted:
            break
        for run in members:
            events = state.index.runs[run]
            was_open = rank >= Rank.OPEN or run in state.open_runs
            freed += len(events)
            state.forget_run(run)
            if rank == Rank.UNKNOWN_ID:
                drop("unknown_ids", 1)
                state.note_dropped_not_found(events[0])
            elif rank >= Rank.IDLE_ID:
                drop("runs", 1)
            if was_open:
                left_blind.update((event.workload, event.process) for event in events if event.kind != "not_found")
    for workload, process in left_blind:
        state.keep(Gap(workload, now, now, process, EVICTED))
    return freed


def _thin(state: WorkloadState, wanted: int) -> int:
    """Drops the middle steps of the longest runs, which costs only the count of their tokens."""
    runs, freed = state.index.runs, 0
    for run in sorted(
        (run for run in runs if len(runs[run]) > EVENTS_OF_A_THINNED_RUN), key=lambda run: -len(runs[run])
    ):
        if freed >= wanted:
            break
        freed += state.index.thin_run(run, EVENTS_OF_A_THINNED_RUN)
        state.unsaved_runs.add(run)
    return freed


def _fair_share(sizes: list[int], total: int) -> int:
    """Returns the most that one workload may keep, if the smaller ones keep all they have. `sizes` is sorted."""
    for place, size in enumerate(sizes):
        share = total // (len(sizes) - place)
        if size > share:
            return share
        total -= size
    return sizes[-1]
