"""Reads a run's sightings: what kind of run it is, and where it stood."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from restart_loss.evidence import Sighting

# work: something reports its progress and its end. session: something reports its opening and closing.
# id: all that is known is that the id existed.
Nature = Literal["work", "session", "id"]

WORK_SOURCES = frozenset({"events", "store", "worker"})
OPENINGS = frozenset({"started", "resumed"})
CLOSINGS = frozenset({"finished", "failed", "ended"})
PROGRESS = OPENINGS | {"step", "checkpoint", "effect", "paused"}


def is_work(seen: Sighting) -> bool:
    return seen.source in WORK_SOURCES and (seen.kind in PROGRESS or seen.kind == "finished")


def nature_of(sightings: Iterable[Sighting]) -> Nature:
    nature: Nature = "id"
    for seen in sightings:
        if is_work(seen):
            return "work"
        if seen.source == "session" and seen.kind == "started":
            nature = "session"
    return nature


def signs_of_life(sightings: Iterable[Sighting], nature: Nature) -> list[Sighting]:
    """A poll is no sign that work goes on: a row can say `running` for ever."""
    if nature == "work":
        return [seen for seen in sightings if is_work(seen)]
    return [seen for seen in sightings if seen.kind == "alive" or seen.kind == "started"]


class Standing(msgspec.Struct, gc=False):
    """Where a run stood after some of its sightings. An id that ends and starts again is a new turn."""

    closing: Sighting | None = None
    start: Sighting | None = None  # The latest, since a run that starts again leaves its checkpoints behind.
    latest: Sighting | None = None  # The last progress.
    checkpoint: Sighting | None = None  # The last one that outlives the process.
    pause: Sighting | None = None
    turn_began_at: float = 0.0
    resumed_at: float = 0.0
    step: int | None = None

    def is_durable(self, time: float) -> bool:
        if self.pause is not None and self.pause.source == "store":
            return True
        return self.checkpoint is not None and (self.checkpoint.about.ttl or time) >= time

    def is_resting(self, time: float) -> bool:
        return self.pause is not None and self.is_durable(time)

    @property
    def saved_at(self) -> float:
        saved = self.checkpoint or self.start
        return saved.at if saved else self.turn_began_at


def standing_after(sightings: Sequence[Sighting]) -> Standing:
    now = Standing(turn_began_at=sightings[0].at if sightings else 0.0)
    for seen in sightings:
        kind = seen.kind
        if kind == "alive":
            continue
        if kind in CLOSINGS:
            now.closing = seen
        elif kind in OPENINGS:
            if seen.source not in WORK_SOURCES and now.latest and now.latest.source in WORK_SOURCES:
                # The access line of the request that made a job follows the job's own first lines.
                continue
            if kind == "started":
                if now.closing:
                    now = Standing(turn_began_at=seen.at)
                elif now.start is None or now.start.source == seen.source:
                    now.checkpoint = now.step = None
                now.start = seen
            else:
                now.resumed_at = seen.at
            now.closing = now.pause = None
            now.latest = seen
        elif kind in PROGRESS and not now.closing:
            now.latest = seen
            if kind == "paused":
                now.pause = seen
            elif kind != "checkpoint":
                now.pause = None
                if kind == "step" and seen.step is not None:
                    now.step = seen.step
            elif not seen.about.session_scope:
                now.checkpoint = seen
    return now
