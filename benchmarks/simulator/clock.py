"""Simulated time. An activity is a generator that yields the seconds it wants to sleep."""

from collections.abc import Iterator
from datetime import UTC, datetime
from heapq import heappop, heappush
from itertools import count

Activity = Iterator[float]

START = 1_780_000_000.0


class Clock:
    def __init__(self) -> None:
        self.now = START
        self._sleeping: list[tuple[float, int, Activity]] = []
        self._order = count()

    def start(self, activity: Activity, after: float = 0) -> None:
        heappush(self._sleeping, (self.now + after, next(self._order), activity))

    def run(self) -> None:
        """Returns when every activity has ended, so that no job is cut short by the end of a recording."""
        while self._sleeping:
            self.now, _, activity = heappop(self._sleeping)
            if (seconds := next(activity, None)) is not None:
                self.start(activity, seconds)


def api_time(at: float) -> str:
    """The API cuts times to whole seconds."""
    return datetime.fromtimestamp(int(at), UTC).isoformat()[:19] + "Z"


def kubelet_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")[:26] + "000Z"
