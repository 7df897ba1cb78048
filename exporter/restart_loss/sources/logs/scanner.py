"""Takes one stream's lines to the formats that can read them."""

from collections.abc import Callable
from datetime import datetime
from math import inf, nextafter

from restart_loss.sources.logs import sieve
from restart_loss.sources.logs.answers import read_answer
from restart_loss.sources.logs.formats import FORMATS, access, events, structured
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.formats.rich_text import RichText
from restart_loss.sources.logs.request import Request
from restart_loss.sources.logs.routes import MAX_PATH, path_of
from restart_loss.sources.logs.rules import Rules
from restart_loss.sources.logs.stream import Stream
from restart_loss.sources.logs.text import COLOUR, Fields, json_fields, logfmt_fields, message_of

_SIGNS = sieve.Signs([RichText.sign, *(sign for kind in FORMATS for sign in kind.signs)])
_parse_time = datetime.fromisoformat


class Scanner:
    def __init__(self, stream: Stream, rules: Rules, pass_on: Callable[["Scanner", Request, float], None]) -> None:
        self.stream = stream
        self.rules = rules
        self.helper = False  # The container is a proxy or the like beside the application.
        self.formats: list[Format] = [kind(stream) for kind in FORMATS]
        self._answerers = [each for each in self.formats if type(each).answered is not Format.answered]
        self._awake = [each for each in self.formats if each.awake]
        self._rich = RichText()
        self._pass_on = pass_on
        self._line = b""
        self._stamp = self._at = -inf
        self.latest = -inf  # The latest time of a line or request that was read.
        self.lag = 0.0  # How far the reader's clock was ahead of that, when it came.

    def scan(self, data: bytes) -> None:
        find, rich, patterns, stream = data.find, self._rich, self.rules.patterns, self.stream
        for start in sorted(self._candidates(data)):
            line = data[start : find(b"\n", start)]
            if line == self._line:  # The same words in the same nanosecond: one line, delivered twice.
                continue
            self._line = line
            stamp, _, text = line.decode("utf-8", "replace").partition(" ")
            try:
                at = _parse_time(stamp).timestamp()
            except (ValueError, OverflowError):
                stream.shared.drop("bad_timestamp", 1)
                continue
            # Lines with one stamp keep their order, each a least step after the one before.
            tied = self._stamp <= at <= self._at
            self._stamp = at
            self._at = at = nextafter(self._at, inf) if tied else at
            if at > self.latest:
                self.latest = at
            if "\x1b" in text:
                text = COLOUR.sub("", text)
            if patterns and patterns.read(stream, text.removesuffix("\r"), at):
                continue
            if rich.awake:
                taken, whole = rich.take(text, at)
                if whole:
                    self._read_message(*whole, None)
                if taken:
                    continue
            if not (text.startswith(events.OPENING) and events.read_plain(stream, text, at)):
                self._read(text.strip(), at)
        if not stream.logs_requests and self.waiting:
            stream.logs_requests = b" HTTP/1." in data
        hints = stream.subject.hints
        if "no_access_log" in hints and "late_access_log" not in hints and b" HTTP/1." in data:
            stream.hint(self.latest, "late_access_log")

    def answer(self, request: Request, at: float) -> None:
        """Reads a request that this stream's own process answered."""
        stream = self.stream
        if at > stream.last_request:
            stream.last_request = at
        if at < stream.first_request:
            stream.first_request, stream.logs_requests = at, True
        path = path_of(request.target)
        if len(path) > MAX_PATH:
            stream.shared.drop("long_path", 1)
            return
        target = self.rules.target(path)
        if target.run or target.collection:
            read_answer(stream, self.rules.routes, target, request, at)
        else:
            for each in self._answerers:
                each.answered(request, path, at)

    @property
    def waiting(self) -> bool:
        return bool(self.stream.held) or self._rich.waiting or any(each.waiting for each in self.formats)

    def settle(self, now: float) -> None:
        clock = now - self.lag
        if whole := self._rich.settle(clock):
            self._read_message(*whole, None)
        for each in self.formats:
            each.settle(clock)
        self.stream.settle(clock)

    def _candidates(self, data: bytes) -> set[int]:
        starts: set[int] = set()
        sieve.mark(data, events.NEEDLE, starts)
        sieve.mark_paths(data, self.rules.paths, starts)
        first = _SIGNS.first_in(data)
        for sign, position in first.items():
            sieve.mark(data, sign, starts, position)
        for each in self.formats:
            if each.awake:
                since = 0
            elif first and (positions := [first[sign] for sign in each.signs if sign in first]):
                each.awake, since = True, min(positions)
            else:
                continue
            for needle in each.needles:
                sieve.mark(data, needle, starts, since)
        self._awake = [each for each in self.formats if each.awake]
        self._rich.awake |= RichText.sign in first
        if self._rich.awake:
            sieve.mark(data, RichText.needle, starts)
        if self.rules.patterns:
            self.rules.patterns.mark(data, starts)
        return starts

    def _read(self, text: str, at: float) -> None:
        fields = None
        if text[:1] == "{":
            fields = json_fields(text)
        elif (request := access.quoted_request(text)) is not None:
            self._read_request(request, at)
            return
        elif "=" in text:
            fields = logfmt_fields(text)
            if len(fields) < 2:
                fields = None
        if fields is None:
            self._read_message(text, at, None)
        elif text[0] == "{" and events.read_fields(self.stream, fields, at):
            return
        elif request := structured.request_in(fields):
            self._read_request(request, at)
        else:
            self._read_message(message_of(fields), at, fields)

    def _read_message(self, message: str, at: float, fields: Fields | None) -> None:
        if request := access.request_in(message):
            self._read_request(request, at)
        elif not events.read_text(self.stream, message, at):
            if fields is None:
                fields = structured.fields_behind_prefix(message)
                if fields and (request := structured.request_in(fields)):
                    self._read_request(request, at)
                    return
            for each in self._awake:
                each.read(message, fields or {}, at)

    def _read_request(self, request: Request, at: float) -> None:
        if request.upstream is not None or (self.helper and request.common_format and not self.stream.subject.serves):
            self._pass_on(self, request, at)
        else:
            self.answer(request, at)
