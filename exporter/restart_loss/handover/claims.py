"""What records say of open runs. A newer record must correct that, or their union shows a finished run as open."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from restart_loss.evidence import Evidence, Sighting, Verdict
from restart_loss.judge.history import standing_after

# A reader keeps what it has read, so a correction stays on offer for a while after the claim has left the Secret.
REMEMBERED_FOR = 300.0


class State(NamedTuple):
    """As much of a run as decides its verdict."""

    closed: bool
    judged: bool
    durable: bool
    paused: bool
    process: str


def state_of(sightings: Sequence[Sighting], judged: bool) -> State:
    now = standing_after(sightings)
    process = now.latest.process if now.latest else ""
    return State(now.closing is not None, judged, now.checkpoint is not None, now.pause is not None, process)


class Claims:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[str, State]] = {}
        self._former: dict[str, tuple[State, float]] = {}

    def replace(self, key: str, evidence: Iterable[Evidence], now: float) -> None:
        """The record under that key now holds this evidence."""
        runs: defaultdict[str, list[Sighting]] = defaultdict(list)
        judged = set()
        for item in evidence:
            if isinstance(item, Sighting) and item.run and item.kind != "not_found":
                runs[item.run].append(item)
            elif isinstance(item, Verdict):
                judged.add(item.run)
        states = {run: state_of(sightings, run in judged) for run, sightings in runs.items()}
        former = {run: claim for run, claim in self._former.items() if claim[1] > now - REMEMBERED_FOR}
        former |= {run: (s, now) for run, s in self._by_key.pop(key, {}).items() if s != states.get(run)}
        self._former = former
        if claimed := {run: state for run, state in states.items() if not state.closed}:
            self._by_key[key] = claimed

    def runs(self) -> set[str]:
        return set(self._former).union(*self._by_key.values())

    def contradict(self, run: str, state: State) -> bool:
        """Whether a record in the Secret tells it otherwise."""
        return any(claimed.get(run, state) != state for claimed in self._by_key.values())

    def contradicted(self, run: str, state: State) -> bool:
        """Whether one lately did."""
        return run in self._former and self._former[run][0] != state
