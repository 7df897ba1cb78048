"""Parses one stream's lines, and hands each to the event line, access line or framework format that fits."""

import re
from collections.abc import Callable
from datetime import datetime
from math import inf, nextafter

from restart_loss.sources.logs.formats import FORMATS
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.formats.declared.stream import DeclaredFormats
from restart_loss.sources.logs.formats.event_lines.events import OPENING, read_plain
from restart_loss.sources.logs.formats.event_lines.stream import EventLines
from restart_loss.sources.logs.formats.rich_text import RichText
from restart_loss.sources.logs.http import access_structured, access_text
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.http.responses import read_response
from restart_loss.sources.logs.http.routes import MAX_PATH, NO_TARGET, Target, path_of
from restart_loss.sources.logs.parsing import marker
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.line_selection import LineSelection
from restart_loss.sources.logs.parsing.rule_cache import Rules
from restart_loss.sources.logs.parsing.text import COLOUR, Fields, json_fields, logfmt_fields, message_of

_PART_OF_AN_OBJECT = re.compile(rb"^[^ ]*+ [ \t]|[,{](?:\x1b\[[\d;]*m|\s)*$")
_parse_time = datetime.fromisoformat


class Scanner:
    def __init__(
        self, sink: EvidenceSink, rules: Rules, read_proxied: Callable[["Scanner", HttpRequest, float], None]
    ) -> None:
        self.sink = sink
        self.rules = rules
        self.helper = False  # The container is a proxy or the like beside the application.
        self.gateway = False  # It runs a program that answers for no run itself.
        self._declared = DeclaredFormats(sink, rules.formats)
        self.formats: list[Format] = [*(kind(sink) for kind in FORMATS), self._declared]
        self._request_formats = [each for each in self.formats if type(each).answered is not Format.answered]
        self._rich = RichText()
        self._selection = LineSelection(self.formats, self._rich)
        self._event_lines = EventLines(sink)
        self._read_proxied = read_proxied
        self._line = b""
        self._stamp = self._at = -inf
        self.latest = -inf  # The latest time of a line or request that was read.
        self.lag = 0.0  # How far the reader's clock was ahead of that, when it came.

    def scan(self, data: bytes) -> None:
        data = marker.completed(data)
        find, rich, patterns, sink = data.find, self._rich, self.rules.patterns, self.sink
        event_lines, declared = self._event_lines, self._declared
        polls, is_a_server = self.rules.polls, not (self.helper or self.gateway)
        event_lines.begin_buffer(data)
        declared.look_for_programs(data)
        starts = self._selection.lines_in(data, self.rules.paths, declared.wanted)
        if patterns:
            patterns.mark(data, starts)
        has_rare_marker = self._selection.has_rare_marker
        for start in sorted(starts):
            line = data[start : find(b"\n", start)]
            stamp, _, text = line.decode("utf-8", "replace").partition(" ")
            is_marked = marker.WORD in text or (has_rare_marker and marker.is_in(line))
            # The same text at the same time is one line, delivered twice, unless it is a part of a longer object.
            if line == self._line and not (is_marked and _PART_OF_AN_OBJECT.search(line)):
                continue
            self._line = line
            try:
                at = _parse_time(stamp).timestamp()
            except (ValueError, OverflowError):
                self._read_undated(text if stamp[:1].isdigit() else f"{stamp} {text}")
                continue
            # Lines with equal timestamps keep their order: each gets the next larger float.
            tied = self._stamp <= at <= self._at
            self._stamp = at
            self._at = at = nextafter(self._at, inf) if tied else at
            if at > self.latest:
                self.latest = at
            if "\x1b" in text:
                text = COLOUR.sub("", text)
            if patterns and patterns.read(sink, text.removesuffix("\r"), at):
                continue
            if rich.active:
                taken, whole = rich.take(text, at)
                if whole:
                    self._read_message(*whole, None)
                if taken and not is_marked:
                    continue
            if text.startswith(OPENING) and read_plain(sink, text, at):
                continue
            if is_marked and (start < event_lines.joined_until or event_lines.read(text, at, data, start)):
                continue
            if declared.wanted and declared.take(text.strip(), at):
                continue
            text = text.strip()
            if text[:1] == "{":
                self._read(text, at)
            elif is_a_server and (run := polls.run_in(text)):
                sink.note_request(at)
                sink.add_answer(at, run, "alive", sink.request_source, None)
            elif (request := access_text.quoted_request(text)) is None:
                self._read(text, at)
            elif self.is_proxied(request):
                self._read_proxied(self, request, at)
            elif (target := self.answer(request, at)).run:
                polls.remember(text, request, target)
        if declared.wanted:
            declared.save()
        event_lines.end_buffer(data)
        if not sink.logs_requests and self.waiting:
            sink.logs_requests = b" HTTP/1." in data
        traits = sink.process_state.traits
        if "no_access_log" in traits and "late_access_log" not in traits and b" HTTP/1." in data:
            sink.add_trait(self.latest, "late_access_log")

    def answer(self, request: HttpRequest, at: float) -> Target:
        """Reads a request that this stream's own process answered, and returns what it asked for."""
        sink = self.sink
        sink.note_request(at)
        path = path_of(request.target)
        if len(path) > MAX_PATH:
            sink.shared.drop("long_path", 1)
            return NO_TARGET
        target = self.rules.target(request.target if self.rules.routes.reads_queries else path)
        if target.run or target.collection:
            read_response(sink, self.rules.routes, target, request, at)
        else:
            for each in self._request_formats:
                each.answered(request, path, at)
        return target

    @property
    def waiting(self) -> bool:
        joining = self._rich.waiting or self._event_lines.waiting
        return bool(self.sink.held) or joining or any(each.waiting for each in self.formats)

    def settle(self, now: float) -> None:
        clock = now - self.lag
        if whole := self._rich.settle(clock):
            self._read_message(*whole, None)
        for each in self.formats:
            each.settle(clock)
        self._event_lines.settle(clock)
        self.sink.settle(clock)

    def _read_undated(self, text: str) -> None:
        # It was printed after the line before it, and that is all that a verdict needs to know.
        at = nextafter(self.latest, inf) if self.latest > -inf else self.sink.shared.now
        if not self._event_lines.read_undated(text, at):
            self.sink.shared.drop("bad_timestamp", 1)

    def _read(self, text: str, at: float) -> None:
        fields = None
        if text[:1] == "{":
            fields = json_fields(text)
        elif "=" in text:
            fields = logfmt_fields(text)
            if len(fields) < 2:
                fields = None
        if fields is None:
            self._read_message(text, at, None)
        elif request := access_structured.request_in(fields):
            self._read_request(request, at)
        else:
            self._read_message(message_of(fields), at, fields)

    def _read_message(self, message: str, at: float, fields: Fields | None) -> None:
        if request := access_text.request_in(message):
            self._read_request(request, at)
            return
        if fields is None:
            fields = access_structured.fields_behind_prefix(message)
            if fields and (request := access_structured.request_in(fields)):
                self._read_request(request, at)
                return
        shared = self.sink.shared
        for each in self._selection.active:
            before = len(shared.out)
            each.read(message, fields or {}, at)
            if each.name and len(shared.out) > before:
                shared.matches.add("format", each.name)

    def is_proxied(self, request: HttpRequest) -> bool:
        beside_the_server = self.helper and request.common_format and not self.sink.process_state.serves
        return request.upstream is not None or beside_the_server or self.gateway

    def _read_request(self, request: HttpRequest, at: float) -> None:
        if self.is_proxied(request):
            self._read_proxied(self, request, at)
        else:
            self.answer(request, at)
