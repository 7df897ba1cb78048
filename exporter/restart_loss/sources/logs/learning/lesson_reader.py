"""Reads lines and requests by the lessons of one workload's container, and emits the events that they show."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from restart_loss.evidence import Gap, LearnedLine, Lesson, RunDetails, RunEvent, RunEventKind, Source
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.http.id_shapes import is_unique
from restart_loss.sources.logs.http.responses import ODD_REFUSALS, REFUSALS
from restart_loss.sources.logs.http.routes import Route, Target
from restart_loss.sources.logs.learning.line_kinds import best_match
from restart_loss.sources.logs.learning.line_roles import BY_VERB
from restart_loss.sources.logs.learning.line_shapes import Wording
from restart_loss.sources.logs.learning.observations import MAX_EXAMPLE, Answer, Mention, key_of
from restart_loss.sources.logs.learning.route_templates import Reading
from restart_loss.sources.logs.learning.vocabulary import noun_of
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import DIGITS_TO_ZERO

MAX_OPEN = 2000
MAX_START_WORDS = 500
_WORD = re.compile(r"\b[^\W\d]{3,40}\b")
_CLOSERS = ("finished", "failed", "cancelled", "requeued")
_ODD_REFUSALS = {*ODD_REFUSALS, 302}  # A web framework may redirect to its home page.


class _OpenRun(NamedTuple):
    lesson: str
    id: str
    new_words: tuple[str, ...]  # Those of its start line that no ended run's had.


class LessonReader:
    def __init__(self) -> None:
        self.needles: tuple[bytes, ...] = ()  # Every line that a lesson reads holds one of these.
        self.reads_lines = self.reads_requests = False
        self.used: set[str] = set()  # The lessons that have matched.
        self._lines: dict[LearnedLine, str] = {}
        self._routes: dict[str, str] = {}
        self._accepting: dict[str, str] = {}
        self._matches: dict[Wording, tuple[str, RunEventKind | None]] = {}
        self._open: BoundedDict[tuple[str, str], _OpenRun] = BoundedDict(MAX_OPEN)  # By process and value.
        self._overflowed: BoundedDict[str, None] = BoundedDict(1000)  # The processes with open runs that are forgotten.
        self._ended_words: BoundedDict[str, None] = BoundedDict(MAX_START_WORDS)  # From the starts of ended runs.
        self._last_new_words: tuple[str, ...] = ()
        self._working: BoundedDict[tuple[str, str], None] = BoundedDict(1000)  # By lesson and process.
        self._subjects: dict[str, str] = {}  # Maps the words of start lines, such as `kernel`, to their lessons.

    def use(self, lessons: Iterable[Lesson]) -> None:
        active = [lesson for lesson in lessons if lesson.active]
        self._lines = {line: lesson.id for lesson in active for line in lesson.lines}
        self._routes = {lesson.name: lesson.id for lesson in active if lesson.kind.startswith("route")}
        self._accepting = {one.accepted_by: one.id for one in active if one.kind == "route" and one.state == "sure"}
        self._matches.clear()
        self.reads_lines, self.reads_requests = bool(self._lines), bool(self._routes)
        starts = ((line, lesson) for line, lesson in self._lines.items() if line.event == "started")
        self._subjects = {word.lower(): lesson for line, lesson in starts for word in (line.slot, *line.words)}
        # Any busy POST may be a route without ids, so those are read only while the budget lasts.
        with_ids = (name for name in (*self._routes, *self._accepting) if name.startswith("/"))
        paths = (re.split(r"\{\w+\}|\?", path) for path in with_ids)
        needles = {max(pieces, key=len) for pieces in paths} | {each for line in self._lines for each in _needles(line)}
        shortest = (needle for needle in needles if not any(other != needle and other in needle for other in needles))
        self.needles = tuple(sorted(needle.encode() for needle in shortest))

    def follows_a_start(self, mention: Mention) -> bool:
        """Whether the line is about a run whose start was read, or may have been."""
        wording, process = mention.wording, mention.sink.process
        _, kind = self._matches.get(wording) or self._match(wording)
        if kind == "started":
            return False
        return (process, key_of(mention.value, wording)) in self._open or (
            kind in _CLOSERS and process in self._overflowed
        )

    def read_mention(self, mention: Mention, text: str = "") -> None:
        wording = mention.wording
        lesson, kind = self._matches.get(wording) or self._match(wording)
        key = mention.sink.process, key_of(mention.value, wording)
        if lesson:
            self.used.add(lesson)
        elif key in self._open:
            lesson, kind = self._open[key].lesson, _doubt(wording) or _guess(wording)
        elif lesson := self._lesson_of_slot(wording):
            may_be_forgotten = key[0] in self._overflowed and wording.verb != "missing"
            kind = (_doubt(wording) if may_be_forgotten else None) or _guess(wording)
        else:
            return
        is_new = False
        if kind == "started":
            is_new = self._start(key, lesson, mention.value, text)
        elif (kind in _CLOSERS or kind == "queued") and (run := self._open.pop(key, None)):
            for word in run.new_words if kind == "finished" else ():
                self._ended_words.put(word, None)
        if kind:
            is_ordinary = kind == "failed" and not mention.in_shutdown
            about = _about(lesson, is_ordinary, kind == "unreadable", new_kind=is_new)
            _emit(mention.sink, mention.at, mention.value, kind, "worker", about)

    def finish_all(self, sink: EvidenceSink, at: float) -> None:
        """A drain may end its jobs with one line for all of them."""
        for key in [key for key in self._open if key[0] == sink.process]:
            run = self._open.pop(key)
            _emit(sink, at, run.id, "finished", "worker", _about(run.lesson))
        if sink.process in self._overflowed:  # It ended the forgotten runs too, and they cannot be named.
            del self._overflowed[sink.process]
            sink.shared.out.append(Gap(sink.workload, at, at, sink.process, "overload"))

    def read_answer(self, answer: Answer, reading: Reading) -> None:
        at, sink, request = answer.at, answer.sink, answer.request
        succeeded = answer.succeeded
        method, status, source = request.method, request.status, sink.request_source
        if lesson := self._routes.get(f"{method} {reading.masked_path}"):
            self._read_without_id(answer, lesson)
        if method == "POST" and succeeded and (lesson := self._accepting.get(reading.masked_path)):
            _emit(sink, at, "", "accepted", source, _about(lesson))
        for template, value in reading.candidates if method in ("GET", "DELETE") else ():
            if (lesson := self._routes.get(template)) is None:
                if method == "GET" and status in (404, 410) and (lesson := self._lesson_behind(template, value)):
                    sink.add_event(at, value, "not_found", source, request.worker, about=_about(lesson))
                continue
            self.used.add(lesson)
            target = _target(template, value, request.target)
            run = sink.shared.run_names.name(sink.workload, target, at, sink.shared.out, exists=succeeded)
            if succeeded:
                sink.add_event(
                    at, run, "alive" if method == "GET" else "ended", source, request.worker, about=_about(lesson)
                )
            elif status in (404, 410) or (status in _ODD_REFUSALS and method == "GET"):
                about = _about(lesson, status=status if status in _ODD_REFUSALS else None)
                sink.add_event(at, run, "not_found", source, request.worker, about=about)

    def _start(self, key: tuple[str, str], lesson: str, run: str, text: str) -> bool:
        """Returns whether it is of a kind that has never ended, as when `type=email` is new in two starts in a row."""
        if not text and key in self._open:
            return False  # It is being read again.
        words = _words_in(text[:MAX_EXAMPLE].replace(run, "").encode().translate(DIGITS_TO_ZERO))
        new_words = tuple(word for word in words if word not in self._ended_words)
        is_new = any(word in self._last_new_words for word in new_words)
        self._last_new_words = new_words
        if len(self._open) >= MAX_OPEN and key not in self._open:
            self._overflowed.put(next(iter(self._open))[0], None)
        self._open.put(key, _OpenRun(lesson, run, new_words))
        return is_new and bool(self._ended_words)

    def _match(self, wording: Wording) -> tuple[str, RunEventKind | None]:
        """The lesson that reads such a line, and the event. They are empty if none does."""
        if len(self._matches) > 2000:
            self._matches.clear()
        line = best_match(self._lines, wording)
        self._matches[wording] = (self._lines[line], line.event) if line else ("", None)
        return self._matches[wording]

    def _read_without_id(self, answer: Answer, lesson: str) -> None:
        """Emits each refusal, and each success that is a process's first or follows a refusal."""
        self.used.add(lesson)
        at, sink, request = answer.at, answer.sink, answer.request
        kind: RunEventKind
        if request.status in REFUSALS and request.status < 500:
            kind = "not_found"
            self._working.pop((lesson, sink.process), None)
        elif answer.succeeded and (lesson, sink.process) not in self._working:
            kind = "alive"
            self._working.put((lesson, sink.process), None)
        else:
            return
        _emit(sink, at, "", kind, sink.request_source, _about(lesson))

    def _lesson_behind(self, template: str, value: str) -> str:
        """Some servers log only the requests that fail. Then /kernels/{id} is known by "Kernel started"."""
        if not (template.endswith("/{id}") and is_unique(value)):
            return ""
        return self._subjects.get(template.split("/")[-2].removesuffix("s"), "")

    def _lesson_of_slot(self, wording: Wording) -> str:
        """A run of an earlier process is not remembered here, but a line can still call it by the same name."""
        is_named = noun_of(wording.slot) == "job" or wording.slot == "id" or wording.verb == "missing"
        return next((lesson for line, lesson in self._lines.items() if is_named and line.slot == wording.slot), "")


def _emit(sink: EvidenceSink, at: float, run: str, kind: RunEventKind, source: Source, about: RunDetails) -> None:
    """The sink itself would take these for lines of a known format."""
    sink.shared.out.append(RunEvent(sink.workload, at, run, kind, source, sink.process, about=about))


@lru_cache(maxsize=256)
def _words_in(line: bytes) -> list[str]:
    return _WORD.findall(line.decode())


def _guess(wording: Wording) -> RunEventKind | None:
    """The meaning of a line that no lesson has, such as one that is printed only at a shutdown."""
    if wording.verb == "missing":
        # "Not found in the cache" is said of healthy runs.
        return None if {"in", "cache", "file"}.intersection(word.lower() for word in wording.words) else "not_found"
    is_of_a_step = wording.verb == "done" and {"step", "stage"}.intersection(wording.words)
    return None if is_of_a_step else BY_VERB.get(wording.verb)


def _doubt(wording: Wording) -> RunEventKind | None:
    """Of an open run, a line that cannot be understood may be its end."""
    return "unreadable" if wording.verb in (None, "hold", "stop", "missing") else None


def _needles(line: LearnedLine) -> set[str]:
    """The id's label also finds the lines that are not learned yet."""
    if len(label := line.label.rpartition(".")[2]) >= 3:
        return {label, label[0].swapcase() + label[1:]}
    # An event's name, such as `JobStarted`, is split into words in lower case.
    word = max((*line.words, label), key=len)
    return {word, word.capitalize(), word.upper()}


@lru_cache(maxsize=256)
def _about(
    lesson: str, ordinary_end: bool = False, may_end: bool = False, status: int | None = None, new_kind: bool = False
) -> RunDetails:
    return RunDetails(lesson=lesson, ordinary_end=ordinary_end, may_end=may_end, status=status, new_kind=new_kind)


@lru_cache(maxsize=2048)  # A run is polled many times.
def _target(template: str, run: str, whole: str) -> Target:
    return _route(template).target_of(run, whole)


@lru_cache(maxsize=256)
def _route(template: str) -> Route:
    return Route(template)
