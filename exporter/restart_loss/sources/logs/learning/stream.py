"""Reads one stream's lines into its workload's study, and by that study's lessons."""

from collections.abc import Callable, Iterator
from datetime import datetime
from math import inf

from restart_loss.evidence import Workload, WorkloadTrait
from restart_loss.sources.logs.http import access_text, unusual_access
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.learning import budget
from restart_loss.sources.logs.learning.counted_lines import CountedLines
from restart_loss.sources.logs.learning.findings import Finding
from restart_loss.sources.logs.learning.line_shapes import LineShape, ShapeCache
from restart_loss.sources.logs.learning.log_contents import LogContents
from restart_loss.sources.logs.learning.observations import Answer, Mention, key_of
from restart_loss.sources.logs.learning.route_templates import readings_of
from restart_loss.sources.logs.learning.study import Study
from restart_loss.sources.logs.learning.vocabulary import noun_of, says_all_are_done
from restart_loss.sources.logs.parsing.evidence_sink import LOG
from restart_loss.sources.logs.parsing.scanner import Scanner
from restart_loss.sources.logs.parsing.text import COLOUR

LONGEST_DRAIN = 60.0

# Finds the stream of the process that answered a request, which for a proxy's line is another, and when it did.
Answering = Callable[[Scanner, HttpRequest, float], tuple[Scanner, float] | None]


class Stream:
    def __init__(
        self,
        scanner: Scanner,
        study: Study,
        shapes: ShapeCache,
        answering: Answering,
        study_of: Callable[[Workload, str], Study | None],
    ) -> None:
        self.scanner = scanner
        self.study = study
        self.upstreams: dict[Study, None] = {}  # Of a proxy.
        self.counted = CountedLines()
        self._shapes = shapes
        self._answering = answering
        self._study_of = study_of
        self._contents = LogContents(scanner.sink)
        self._unusual = unusual_access.UnusualAccess()
        self._counted_until = self._stopping_at = -inf
        self._reported_open = 0
        self.learns_job_lines = False

    @property
    def has_known_job_lines(self) -> bool:
        sink = self.scanner.sink
        known = not {"events", "worker", "session"}.isdisjoint(sink.sources)
        return known or sink.process_state.names_runs

    def begin_buffer(self) -> None:
        # A collector may have filtered out a job's end.
        self.learns_job_lines = self.scanner.sink.channel == LOG and not (
            self.scanner.helper or self.study.has_known_job_lines or self.has_known_job_lines
        )

    def needles(self) -> Iterator[bytes]:
        for study in (self.study, *self.upstreams):
            yield from study.reader.needles
        if self._unusual.seen:
            yield from unusual_access.NEEDLES

    def read_line(self, line: bytes, *, observing: bool) -> int:
        """Returns the steps that it took."""
        stamp, _, line = line.partition(b" ")
        text = line.decode("utf-8", "replace")
        if "\x1b" in text:
            text = COLOUR.sub("", text)
            line = text.encode()
        if '" ' in text and (request := access_text.quoted_request(text)):  # The usual access line needs no shape.
            if (at := _time_of(stamp)) is not None:
                self._read_request(request, at, observing=observing)
            return budget.REQUEST
        misses = self._shapes.misses
        shape = self._shapes.shape_of(line, text)
        cost = 1 + (self._shapes.misses - misses) * budget.NEW_SHAPE
        may_be_a_request = shape.http or self._unusual.awaits_answers
        if self._contents.expects_a_banner and not shape.http:
            self._contents.add_line(line, self.scanner.sink.shared.now)
        if not (shape.values or may_be_a_request or shape.wording.verb or self.counted.balances):
            return cost
        if (at := _time_of(stamp)) is None:
            return cost
        if may_be_a_request:
            cost += budget.REQUEST
            usual = unusual_access.usual_request_in(text.strip()) if shape.http else None
            if request := usual or self._unusual.read(text.strip(), at):
                self._read_request(request, at, observing=observing, is_usual=usual is not None)
                return cost
        if self.learns_job_lines:
            self._read_values(text, at, shape, observing=observing)
        return cost

    def _read_request(self, request: HttpRequest, at: float, *, observing: bool, is_usual: bool = True) -> None:
        if (answering := self._answering(self.scanner, request, at)) is None:
            return
        scanner, at = answering
        if not is_usual:
            scanner.answer(request, at)
        study = self.study
        if scanner is self.scanner:
            study.logs_requests = True
            self._contents.add_request(request.status, at)
        else:
            upstream = self._study_of(scanner.sink.workload, scanner.sink.process_state.container)
            if upstream is None or upstream.logs_requests or "all" in upstream.switched_off:
                return
            self.upstreams[study := upstream] = None
        reading = readings_of(request.target)
        if reading.candidates and (known := scanner.rules.target(request.target)).run:
            candidates = tuple(candidate for candidate in reading.candidates if candidate.run != known.run)
            reading = reading._replace(candidates=candidates)
            if not candidates and request.method != "POST":
                return
        answer = Answer(at, scanner.sink, request)
        study.reader.read_answer(answer, reading)
        for _, run in reading.candidates:
            observing = observing or run in study.seen.followed
        if observing and reading.masked_path:
            study.seen.add_answer(answer, reading.candidates, reading.masked_path)

    def _read_values(self, text: str, at: float, shape: LineShape, *, observing: bool) -> None:
        seen, reader = self.study.seen, self.study.reader
        if shape.wording.verb in ("stop", "take") and shape.blames_shutdown:
            self._stopping_at = at
        if shape.is_plain and shape.wording.verb in ("done", "stop") and says_all_are_done(shape.wording.words):
            reader.finish_all(self.scanner.sink, at)
        named = set()
        for start, end, wording in shape.values:
            noun, value = noun_of(wording.slot), text[start:end]
            if noun not in (None, "job", "party") or value in named:
                continue
            named.add(value)
            in_shutdown = wording.verb == "fail" and (at < self._stopping_at + LONGEST_DRAIN or shape.blames_shutdown)
            value = seen.in_full(value) if seen.by_abbreviation else value
            mention = Mention(at, self.scanner.sink, value, wording, in_shutdown)
            key = key_of(value, wording)
            if shape.http and noun != "job":
                seen.request_ids.put(key, None)
            elif key not in seen.request_ids:
                is_observed = observing or key in seen.followed
                if reader.reads_lines:
                    # The end of a run whose start was pushed out of the observations would look like a sampled log.
                    is_observed = is_observed and (key in seen.mentions or not reader.follows_a_start(mention))
                    reader.read_mention(mention, text)
                if wording.verb and self._contents.counts_job_lines and wording.names_a_job:
                    self._contents.add_job_line(wording, at)
                if is_observed:
                    seen.add_mention(mention, text, start, end)
        if observing and shape.is_plain and not shape.http and at > self._counted_until:
            self._counted_until = at
            self.counted.add(shape.wording, text)

    def report_counted(self) -> None:
        study, sink, now = self.study, self.scanner.sink, self.scanner.sink.shared.now
        balances = {} if study.reader.reads_lines or not self.learns_job_lines else self.counted.reliable()
        findings = (
            Finding("lines_without_ids", subject, "unsure", [now] * one.starts, one.ends, example=one.example)
            for subject, one in balances.items()
            if one.ends <= 50
        )
        study.adopt(findings, now, self.scanner.sink.shared.out)
        active = {
            lesson.name for lesson in study.lessons.values() if lesson.active and lesson.kind == "lines_without_ids"
        }
        running = max((one.running for subject, one in balances.items() if subject in active), default=0)
        if running != self._reported_open:
            self._reported_open, at = running, max(self._counted_until, now)
            self.scanner.sink.shared.out.append(
                WorkloadTrait(sink.workload, at, at, "open_without_ids", sink.process, str(running))
            )


def _time_of(stamp: bytes) -> float | None:
    try:
        return datetime.fromisoformat(stamp.decode()).timestamp()
    except (ValueError, OverflowError):
        return None
