"""Joins an object that was printed over several lines, as by Node's `console.log`, `pprint` or pino-pretty.

Such an object is a first line, the indented lines below it, and perhaps a closing bracket on a line of its own.
"""

import re

from restart_loss.sources.logs.parsing.text import COLOUR

MAX_BYTES = 8192  # Before the marker's line, and again after it.
WAIT = 1.0

_GOES_ON = re.compile(r"[{\[(]\Z|[{\[(].*,\Z|^\[[\d:. +-]++\] [A-Z]{4,5}\b", re.S)  # The last is pino-pretty's.
_MAX_FIRST_LINE = 1000


def is_indented(text: str) -> bool:
    return text[:1] in (" ", "\t")


class MultiLine:
    def __init__(self) -> None:
        self.at = 0.0  # Of the marker's line.
        self.lines: list[str] = []
        self._room = 0
        self._earlier = b""  # The end of the buffers before this one.

    def remember(self, data: bytes) -> None:
        """Keeps only what an object that goes on could reach back to, which is usually one line."""
        self._earlier = earlier = self._before(data, len(data))
        end = len(earlier) - 1
        while end > 0 and (start := earlier.rfind(b"\n", 0, end) + 1):
            if (text := _text_of(earlier[start:end])) != "(" and not is_indented(text):
                self._earlier = earlier[start:]
                return
            end = start - 1

    def begin(self, text: str, data: bytes, start: int, at: float) -> bool:
        """Whether the marker's line, which is at `start`, is a part of such an object."""
        lines = [text]
        if is_indented(text):
            before = self._before(data, start)
            for line in reversed(before.split(b"\n")[len(before) == MAX_BYTES : -1]):
                lines.append(_text_of(line))
                if lines[-1] != "(" and not is_indented(lines[-1]):  # PHP opens its bracket on the second line.
                    break
        opens = "(" in lines[-2:] or _GOES_ON.search(lines[-1].rstrip()[-_MAX_FIRST_LINE:])
        if not opens or is_indented(lines[-1]):
            return False
        self.lines, self.at, self._room = lines[::-1], at, MAX_BYTES
        return True

    def is_out_of_reach(self, text: str, data: bytes, start: int) -> bool:
        """Whether the line lies deep inside an object so large that it is more likely a body than an event."""
        before = self._before(data, start)
        lines = before.split(b"\n")[1:-1]
        return text.startswith("   ") and len(before) == MAX_BYTES and all(map(is_indented, map(_text_of, lines)))

    def extend(self, data: bytes, position: int) -> tuple[int, bool]:
        """Takes the object's lines from `position` on. Returns where they end, and whether the object does too."""
        while position < len(data):
            end = data.index(b"\n", position) + 1
            text = _text_of(data[position : end - 1])
            closes = text.strip(" ,;") in ("}", "]", ")", "}]", "})")
            if not (closes or is_indented(text)) or end - position > self._room:
                return position, True
            self.lines.append(text)
            self._room -= end - position
            position = end
            if not is_indented(text):
                return position, True
        return position, False

    def take(self) -> str:
        lines, self.lines = self.lines, []
        return "\n".join(lines)

    def _before(self, data: bytes, start: int) -> bytes:
        return (self._earlier + data[max(start - MAX_BYTES, 0) : start])[-MAX_BYTES:]


def _text_of(line: bytes) -> str:
    return COLOUR.sub("", line.decode(errors="replace").partition(" ")[2]).removesuffix("\r")
