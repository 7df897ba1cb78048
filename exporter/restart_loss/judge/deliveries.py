"""Splits what a broker's store shows of a job into its deliveries to workers, and combines that with their logs.

A store's `held` or `released` says that it showed the job at that time. With `until`, it says that the job's worker
went silent between the two times. Its `ended` says that the job is gone and nothing shows how, as after a flush.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from restart_loss.evidence import Death, RunEvent
from restart_loss.judge.context import LATE_EVIDENCE
from restart_loss.judge.policy import SKEW, SLACK
from restart_loss.judge.run_state import CLOSINGS, OPENINGS, WORK_SOURCES

HOLDS = ("held", "released")
STORE_LAG = 15.0  # How long a store may take to show a change.
SHOWN_AGAIN_WITHIN = 50.0  # A store repeats every 30 s that it still shows a job.
_TAKINGS = OPENINGS | {"queued"}


def is_held(events: Sequence[RunEvent]) -> bool | None:
    """Whether a broker keeps the job, by the last event that says so. None if none does."""
    return next((event.kind == "held" for event in reversed(events) if event.kind in HOLDS), None)


def is_held_untaken(events: Sequence[RunEvent]) -> bool:
    """A store shows no taking of a job that only waits for its countdown, though the log makes it look begun."""
    return bool(is_held(events)) and not any(event.kind == "queued" and event.source == "store" for event in events)


@dataclass
class Delivery:
    events: Sequence[RunEvent]  # From its being taken until it is taken again.
    following: Sequence[RunEvent]
    is_logged: bool

    @property
    def taken(self) -> RunEvent:
        return self.events[0]

    @property
    def is_explained(self) -> bool:
        """Whether the store has shown more than that the job is there."""
        return any(event.kind == "ended" or event.until for event in self._stored)

    def was_cut_off_by(self, death: Death) -> bool:
        """Whether its worker went silent, or gave it back unfinished, just when this process died."""
        if put_back := next((event for event in self._stored if event.kind == "requeued"), None):
            return self.taken.kind != "queued" and _overlaps(put_back, death.began_at, death.at)
        # Kubernetes notices the loss of a node only after minutes.
        since = death.began_at - LATE_EVIDENCE if death.cause == "node_lost" else death.began_at
        silences = (event for event in self._stored if event.kind in HOLDS and event.until)
        return any(_overlaps(silence, since if death.estimated else death.at, death.at) for silence in silences)

    def was_shown_after(self, death: Death) -> bool:
        return any(event.kind in HOLDS and event.at > death.at + SLACK for event in self._stored)

    @property
    def _stored(self) -> list[RunEvent]:
        return [event for event in self.events if event.source == "store"]

    @property
    def ended_normally(self) -> bool:
        if self.taken.kind == "queued" and any(event.kind == "released" for event in self.events):
            return True
        return any(event.kind in ("finished", "failed") and event.source in WORK_SOURCES for event in self.events)


def deliveries_in(events: Sequence[RunEvent]) -> list[Delivery]:
    logged = [event.at for event in events if event.kind in _TAKINGS and event.source in ("worker", "events")]
    starts = [place for place, event in enumerate(events) if event.kind in _TAKINGS and event.source == "store"]
    deliveries = []
    for start, end in pairwise([*starts, len(events)]):
        taken_at, until = events[start].at, events[end].at - SLACK if end < len(events) else None
        # A line after its worker went silent, or gave it back, is the next worker's.
        cut_off = (e for e in events[start:end] if e.source == "store" and e.until and e.kind not in CLOSINGS)
        until = min((event.last for event in cut_off), default=until)
        is_logged = any(taken_at - STORE_LAG <= at and (until is None or at < until) for at in logged)
        deliveries.append(Delivery(events[start:end], events[end:], is_logged))
    return deliveries


def as_logged(events: Sequence[RunEvent], death: Death, *, log_shows_ends: bool) -> Sequence[RunEvent]:
    """Returns the job's events without those of the store that only repeat the log, with less certain times."""
    first_start = next((event for event in events if event.source == "store" and event.kind == "started"), None)
    log_shows_put_back = any(event.kind == "requeued" and event.process == death.process for event in events)
    kept, hold = [], None
    for event in events:
        if event.source != "store" or event.kind == "abandoned":
            kept.append(event)
        elif event.kind in ("finished", "failed"):
            # Some logs show no ends. This one must not come before a start that the same poll covers.
            starts = (e.at for e in events if e.source != "store" and e.kind in _TAKINGS and e.at < event.last)
            kept.append(replace(event, at=max([event.at, *starts]), until=None))
        elif event.kind == "ended":
            # Only the store could have shown its end. It is gone, and was not seen to outlast the death.
            if not log_shows_ends and hold and hold.kind == "held" and hold.last <= death.at + SLACK:
                kept.append(replace(event, at=min(event.at, death.at), until=None))
        elif event.kind in HOLDS:
            hold = event
        elif event.kind == "started":
            if event.at > death.at + SLACK + (STORE_LAG if event is first_start else 0):
                kept.append(event)
        elif event.kind == "requeued" and not log_shows_put_back and _overlaps(event, death.began_at, death.at):
            kept.append(replace(event, at=max(event.at, death.began_at), until=None, process=death.process))
    return sorted(kept, key=lambda event: (event.at, event.source == "store"))


def _overlaps(event: RunEvent, since: float, until: float) -> bool:
    return event.at <= until + SLACK and event.last >= since - SKEW
