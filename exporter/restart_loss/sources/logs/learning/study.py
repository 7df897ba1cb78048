"""What is known of one container of one workload: its observations, its lessons, and the budget for both."""

from collections.abc import Iterable
from math import inf

from msgspec.structs import replace

from restart_loss.evidence import Evidence, Lesson, Workload
from restart_loss.sources.logs.learning import budget
from restart_loss.sources.logs.learning.findings import Finding, lesson_id, revised
from restart_loss.sources.logs.learning.lesson_reader import LessonReader
from restart_loss.sources.logs.learning.line_lessons import job_lines_in
from restart_loss.sources.logs.learning.observations import Observations
from restart_loss.sources.logs.learning.route_lessons import routes_in
from restart_loss.sources.logs.learning.route_templates import readings_of

MAX_LESSONS = 20
SAVE_COUNTS_EVERY = 60.0
RENEW_EVERY = 3600.0  # Retention forgets a lesson that no line has fitted for long.
CONCLUDE_AT_LEAST_EVERY = 10.0


class Study:
    def __init__(self, workload: Workload, container: str) -> None:
        self.workload = workload
        self.container = container
        self.revision = ""  # That of the newest pod.
        self.newest_pod_at = -inf
        self.seen = Observations()
        self.size = 0  # Of `seen`, when it was last counted.
        self.lessons: dict[str, Lesson] = {}
        self.reader = LessonReader()
        self.reading = budget.Budget(budget.WORKLOAD_BURST, budget.WORKLOAD_RATE)
        self.concluding = budget.Budget(budget.WORKLOAD_BURST, budget.WORKLOAD_RATE)
        self.skipping = False  # The budget ran out, and only followed values are observed.
        self.logs_requests = False
        self.has_known_job_lines = False  # In its latest revision.
        self.active_at = -inf
        self.switched_off: frozenset[str] = frozenset()  # Ids of lessons, or `all`.
        self._inherited: dict[str, Lesson] = {}
        self._concluded_at = -inf

    def is_due(self, now: float) -> bool:
        """Concluding costs as much as all the observations, so it waits until they have grown by a tenth."""
        self.concluding.refill(now)
        has_grown = self.seen.added > self.size / 10 or now >= self._concluded_at + CONCLUDE_AT_LEAST_EVERY
        return self.seen.added > 0 and has_grown and self.concluding.left > 0

    def conclude(self, now: float, out: list[Evidence]) -> None:
        self.size, self.seen.added, self._concluded_at = len(self.seen), 0, now
        self.concluding.left -= self.size
        known = [lesson for lesson in self.lessons.values() if lesson.kind == "lines" and lesson.active]
        job_lines = () if self.has_known_job_lines else job_lines_in(self.seen, known)
        self.adopt([*routes_in(self.seen), *job_lines], now, out)

    def adopt(self, findings: Iterable[Finding], now: float, out: list[Evidence]) -> None:
        changed = False
        for finding in findings:
            name = lesson_id(self.container, finding)
            known = self.lessons.get(name)
            where = self.workload, self.container, self.revision
            lesson = revised(known, self._inherited.get(name), finding, where, now)
            if lesson is None or not (known or self._make_room(lesson)):
                continue
            if name in self.switched_off:
                lesson = replace(lesson, state="off")
            if known is None or _meaning(known) != _meaning(lesson):
                changed = True
            elif (known.runs, known.fitting) == (lesson.runs, lesson.fitting) or (
                known.runs > 50 and now < known.at + SAVE_COUNTS_EVERY
            ):
                continue
            self._save(lesson, out)
            if known is None and lesson.state == "sure":
                changed |= self._drop_replaced(lesson, now, out)
        if changed:
            self._read_again()

    def inherit(self, lesson: Lesson) -> None:
        known = self.lessons.get(lesson.id)
        if known is None and not self._make_room(lesson):
            return
        if known is None or lesson.at > known.at:
            self.lessons[lesson.id] = self._inherited[lesson.id] = lesson
            if known is None or _meaning(known) != _meaning(lesson):
                self._read_again()
        elif lesson.id not in self._inherited and known.since == 0.0 and lesson.fitting > known.fitting:
            self._inherited[lesson.id] = lesson  # It came after this exporter had begun to learn the same.
            self.seen.added += 1

    def switch_off(self, names: frozenset[str], now: float, out: list[Evidence]) -> None:
        self.switched_off = names
        for lesson in list(self.lessons.values()):
            is_off = "all" in names or lesson.id in names
            if is_off != (lesson.state == "off"):
                self._save(replace(lesson, at=now, state="off" if is_off else "dropped"), out)
        self.reader.use(self.lessons.values())

    def leave_job_lines(self, now: float, out: list[Evidence]) -> None:
        """Event lines, a format or a pattern name its runs, and say more than a lesson could."""
        self.has_known_job_lines = True
        self.seen.forget_mentions()  # The next revision would learn the same lessons from them again.
        for lesson in [lesson for lesson in self.lessons.values() if lesson.kind.startswith("lines") and lesson.active]:
            self._save(replace(lesson, at=now, state="dropped"), out)
        self.reader.use(self.lessons.values())

    def renew(self, now: float, out: list[Evidence]) -> None:
        for lesson in [self.lessons[name] for name in sorted(self.reader.used & self.lessons.keys())]:
            if now >= lesson.at + RENEW_EVERY:
                self._save(replace(lesson, at=now), out)
                self.reader.used.discard(lesson.id)

    def forget_observations(self, now: float) -> None:
        records = self.seen.records
        self.seen, self.size = Observations(now), 0
        self.seen.records = records

    def _save(self, lesson: Lesson, out: list[Evidence]) -> None:
        if known := self.lessons.get(lesson.id):
            lesson = replace(lesson, at=max(lesson.at, known.at + 1e-3))
        self.lessons[lesson.id] = lesson
        out.append(lesson)

    def _drop_replaced(self, new: Lesson, now: float, out: list[Evidence]) -> bool:
        """A revision whose POST now leads to another route has stopped using the old one."""
        replaced = [
            old
            for old in self.lessons.values()
            if old.active
            and old.revision != new.revision
            and (old.kind, old.accepted_by) == (new.kind, new.accepted_by)
        ]
        replaced = [old for old in replaced if now > old.at + RENEW_EVERY]  # Its callers may still come back.
        for old in replaced:
            self._save(replace(old, at=now, state="dropped"), out)
        return bool(replaced)

    def _make_room(self, new: Lesson) -> bool:
        if len(self.lessons) >= MAX_LESSONS:
            weakest = min(self.lessons.values(), key=lambda lesson: (_worth(lesson), lesson.at))
            if _worth(weakest) >= _worth(new):
                return False
            del self.lessons[weakest.id]
            self._inherited.pop(weakest.id, None)
        return True

    def _read_again(self) -> None:
        """Runs that began before a lesson was learned still count. Evidence that is emitted twice merges."""
        self.reader.use(self.lessons.values())
        if self.reader.reads_lines:
            mentions = (each for key, each in self.seen.mentions.items() if key not in self.seen.request_ids)
            for mention in sorted((mention for each in mentions for mention in each), key=lambda mention: mention.at):
                self.reader.read_mention(mention)
        if self.reader.reads_requests or self.reader.reads_lines:
            for answer in sorted(self.seen.all_answers(), key=lambda answer: answer.at):
                self.reader.read_answer(answer, readings_of(answer.request.target))


def _worth(lesson: Lesson) -> tuple[bool, bool, bool]:
    return lesson.active, lesson.kind in ("route", "lines"), lesson.state == "sure" or lesson.known_words


def _meaning(lesson: Lesson) -> object:
    lines = {(line.event, line.slot, line.words, line.lead) for line in lesson.lines}
    return lesson.state, lesson.accepted_by, lesson.missing, lesson.revision, lines
