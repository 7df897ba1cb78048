"""Keeps names in order of a time, so that a question about the present need not look at days of history."""

from bisect import bisect_left, insort
from collections.abc import Iterator


class Timeline:
    """Each name has one time. Equal times are in order of name."""

    __slots__ = ("_entries", "_in_order")

    def __init__(self) -> None:
        self._entries: dict[str, tuple[float, str]] = {}
        self._in_order: list[tuple[float, str]] = []

    def time_of(self, name: str) -> float | None:
        entry = self._entries.get(name)
        return entry[0] if entry else None

    def put(self, name: str, time: float | None) -> None:
        """With no time, the name is taken out."""
        if time == self.time_of(name):
            return
        if known := self._entries.pop(name, None):
            del self._in_order[bisect_left(self._in_order, known)]
        if time is not None:
            self._entries[name] = entry = time, name
            insort(self._in_order, entry)

    def since(self, time: float) -> list[str]:
        """Earliest first, beginning with those at exactly that time."""
        return [name for _, name in self._in_order[bisect_left(self._in_order, (time, "")) :]]

    def earliest_first(self) -> Iterator[str]:
        return (name for _, name in self._in_order)

    def latest_first(self) -> Iterator[str]:
        return (name for _, name in reversed(self._in_order))
