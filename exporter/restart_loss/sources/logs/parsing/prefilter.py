"""Finds the lines worth reading by searching whole buffers, so that Python never touches the others."""

import string
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from restart_loss.sources.logs.parsing.marker import cut_line

# Slack over the line limit, so that a line that the follower has already cut is not counted again.
_STAMP_ROOM = 64
BUSY_BYTES = 64 * 1024
# For words that begin with three bytes or fewer, the library picks a search that is ten times slower on logs.
_FILLERS = [bytes([byte]) * 4 for byte in range(0xF8, 0xFC)]  # UTF-8 has no such bytes.
_IN_A_SEGMENT = frozenset(each.encode() for each in string.ascii_letters + string.digits + "_-")


class Words:
    """Searches for many words in one pass. Preparing that has a cost, so it waits until there is much to search."""

    def __init__(self, words: Iterable[bytes], segments: Iterable[bytes] = ()) -> None:
        """`segments` are whole parts of a path, so that `/job` does not find `/job_1`."""
        plain = [word for word in words if word]
        self._words, self._plain = [*plain, *(each for each in segments if each not in plain)], len(plain)
        self._searched = 0
        self._automaton: BytesAhoCorasick | None = None

    def lines_in(self, data: bytes, position: int = 0) -> set[int]:
        """The offset of each line that holds one of them at or after `position`."""
        rfind, plain = data.rfind, self._plain
        if automaton := self._automaton or self._prepare(data):
            found = automaton.find_matches_as_indexes(data)
        else:
            found = [(number, *span) for number, word in enumerate(self._words) for span in _spans(word, data)]
        return {
            rfind(b"\n", 0, at) + 1
            for number, at, end in found
            if end > position and (number < plain or data[end : end + 1] not in _IN_A_SEGMENT)
        }

    def first_in(self, data: bytes) -> dict[bytes, int]:
        """Where each one first occurs. It is meant for words that most buffers lack."""
        start = 0
        if automaton := self._automaton or self._prepare(data):
            if not (found := automaton.find_matches_as_indexes(data)):
                return {}
            start = found[0][1]
        return {word: position for word in self._words if (position := data.find(word, start)) >= 0}

    def _prepare(self, data: bytes) -> BytesAhoCorasick | None:
        self._searched += len(data)
        if self._searched > BUSY_BYTES and self._words:
            self._automaton = BytesAhoCorasick(self._words + _FILLERS, MatchKind.LeftmostLongest)
        return self._automaton


@lru_cache(maxsize=32)
def search_for(words: frozenset[bytes], segments: frozenset[bytes] = frozenset()) -> Words:
    """The streams of one program look for the same words, and so share one search."""
    return Words(words, segments)


def _spans(word: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (at := data.find(word, end)) >= 0:
        yield at, (end := at + len(word))


def cut_long_lines(data: bytes, limit: int) -> tuple[bytes, int]:
    """The buffer with no line over the limit, and how many were."""
    pieces, kept, position = [], 0, 0
    while position + limit + _STAMP_ROOM < len(data):
        end = data.rfind(b"\n", position, position + limit + _STAMP_ROOM + 1)
        if end < 0:
            end = data.find(b"\n", position)
            end = len(data) if end < 0 else end
            pieces.append(data[kept:position] + cut_line(data, position, end, limit))
            kept = end
        position = end + 1
    return (b"".join([*pieces, data[kept:]]), len(pieces)) if pieces else (data, 0)
