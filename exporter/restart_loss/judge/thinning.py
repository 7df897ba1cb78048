"""Bounds the events of one run, and keeps those that its verdict depends on."""

from collections import defaultdict
from collections.abc import Sequence

from restart_loss.evidence import RunEvent

MAX_EVENTS_PER_RUN = 256


def thin(events: Sequence[RunEvent], limit: int) -> tuple[tuple[RunEvent, ...], RunEvent | None]:
    """Returns at most `limit` events, or as few as are left once all repeats are gone.

    If the dropped events could have decided whether the run is safe to run again, also returns an `unreadable` event
    that stands for them.
    """
    alike: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, event in enumerate(events):
        about = event.about
        details = about.tool, bool(about.idempotency_key), about.session_scope, about.effects_reported, about.parent
        alike[event.kind, event.source, event.process, event.worker, details].append(place)
    dropped: set[int] = set()
    for places in sorted(alike.values(), key=len, reverse=True):
        # The first and the last of each sort stay, and the newest of the rest if there is room.
        dropped.update(places[1:-1][: max(len(events) - len(dropped) - limit, 0)])
    if (excess := len(events) - len(dropped) - max(limit, MAX_EVENTS_PER_RUN * 3 // 4)) > 0:
        # It has hundreds of tools or processes.
        dropped.update([place for place in range(1, len(events)) if place not in dropped][:excess])
    kept = tuple(event for place, event in enumerate(events) if place not in dropped)
    missed = [events[place] for place in sorted(dropped) if _bears_on_safety(events[place])]
    if not missed:
        return kept, None
    first, until = missed[0], max(event.last for event in missed)
    return kept, RunEvent(first.workload, first.at, first.run, "unreadable", first.source, first.process, until)


def _bears_on_safety(event: RunEvent) -> bool:
    if event.kind == "started":
        return not event.about.effects_reported
    return event.kind == "unreadable" or (event.kind == "effect" and not event.about.idempotency_key)
