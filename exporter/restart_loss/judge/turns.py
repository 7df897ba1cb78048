"""Splits a run's events into turns, each from a start to an end. An id that ends and starts again has several."""

from collections.abc import Iterable

import msgspec

from restart_loss.evidence import RunEvent
from restart_loss.judge.run_state import WORK_SOURCES

_SHOW_IT_BEGUN = frozenset({"started", "resumed", "step", "checkpoint", "effect", "paused", "alive"})
_REPORT_ENDS = WORK_SOURCES | {"session"}


class Turn(msgspec.Struct, gc=False):
    """Several sources may each show one start or end. Either list is empty if none did."""

    life: list[RunEvent] = []
    ends: list[RunEvent] = []

    @property
    def seconds(self) -> float | None:
        """From its first start to its end, which includes pauses and the wait after a death."""
        for event in self.life:
            if event.kind == "started" and self.ends:
                return self.ends[0].at - event.at
        return None


def turns_in(events: Iterable[RunEvent]) -> list[Turn]:
    turn = Turn()
    turns, put_back = [turn], False
    for event in events:
        if event.kind in _SHOW_IT_BEGUN:
            if not turn.ends:
                turn.life.append(event)
            elif event.kind == "started" and _starts_again(turn, event):
                turns.append(turn := Turn([event]))
            put_back = False
        elif event.kind == "requeued":
            put_back = True
        elif _is_an_end(event, turn) and not (put_back and event.kind != "finished"):
            turn.ends.append(event)
    return turns


def _starts_again(turn: Turn, start: RunEvent) -> bool:
    """A store or an access log can date the start of a short run after its end."""
    starts = [event for event in turn.life if event.kind == "started"]
    return start.source == (starts or turn.ends)[0].source


def _is_an_end(event: RunEvent, turn: Turn) -> bool:
    if event.kind == "ended":  # For anything but a session, this says only that the id is gone.
        return any(earlier.source == "session" for earlier in turn.life)
    return event.kind in ("finished", "failed", "cancelled") and event.source in _REPORT_ENDS
