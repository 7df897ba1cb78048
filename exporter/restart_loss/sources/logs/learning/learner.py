"""Hands each buffer of log lines to its workload's study: every line while the budget lasts, and then only a few."""

from restart_loss.evidence import Lesson, Workload
from restart_loss.sources.logs.learning import budget
from restart_loss.sources.logs.learning.counted_lines import CountedLines
from restart_loss.sources.logs.learning.line_shapes import ShapeCache
from restart_loss.sources.logs.learning.observations import MAX_FOLLOWED
from restart_loss.sources.logs.learning.stream import Answering, Stream
from restart_loss.sources.logs.learning.study import Study
from restart_loss.sources.logs.parsing import prefilter
from restart_loss.sources.logs.parsing.evidence_sink import LOG, ReaderState
from restart_loss.sources.logs.parsing.scanner import Scanner
from restart_loss.sources.pod_index import Pod

LEARN_ANNOTATION = "restart-loss/learn"
UNLEARN_ANNOTATION = "restart-loss/unlearn"
MAX_STUDIES = 2000
MAX_OBSERVATIONS = 30_000  # In all studies together.
UNUSED_STUDY_KEPT = 72 * 3600.0  # A workload may be scaled to zero for days.


class Learner:
    def __init__(self, shared: ReaderState, answering: Answering, *, enabled: bool) -> None:
        self._shared = shared
        self._answering = answering
        self._enabled = enabled
        self._studies: dict[tuple[Workload, str], Study] = {}
        self._streams: dict[Scanner, Stream] = {}
        self._unconcluded: dict[Study, None] = {}
        self._shapes = ShapeCache()
        self._budget = budget.Budget(budget.TOTAL_BURST, budget.TOTAL_RATE)
        self._size = 0

    @property
    def waiting(self) -> bool:
        return bool(self._unconcluded)

    def read(self, pod: Pod, scanner: Scanner, data: bytes) -> None:
        stream = self._stream(pod, scanner)
        if stream is None:
            return
        if "all" in stream.study.switched_off:
            if LEARN_ANNOTATION in pod.annotations:
                scanner.sink.add_trait(self._shared.now, "learning_off")
            return
        study, now = stream.study, self._shared.now
        study.active_at = now
        study.reading.refill(now)
        self._budget.refill(now)
        if not study.has_known_job_lines and pod.revision == study.revision and stream.has_known_job_lines:
            study.leave_job_lines(now, self._shared.out)
        stream.begin_buffer()
        if study.skipping and study.reading.is_half_full and self._budget.is_half_full:
            study.skipping = False
        position = 0 if study.skipping else self._read_every_line(stream, data)
        for each in (study, *stream.upstreams):
            self._conclude_if_due(each)
        if position < len(data):
            self._read_some_lines(stream, data[position:] if position else data)
        stream.report_counted()

    def tick(self) -> None:
        for study in list(self._unconcluded):
            self._conclude_if_due(study)

    def inherit(self, lesson: Lesson) -> None:
        if study := self._study(lesson.workload, lesson.container):
            study.inherit(lesson)
            if study.switched_off:
                study.switch_off(study.switched_off, max(self._shared.now, lesson.at), self._shared.out)

    def sweep(self, scanners: set[Scanner]) -> None:
        self._streams = {scanner: stream for scanner, stream in self._streams.items() if scanner in scanners}
        in_use = {stream.study for stream in self._streams.values()}
        for key, study in list(self._studies.items()):
            study.renew(self._shared.now, self._shared.out)
            last_used = max([study.active_at, *(lesson.at for lesson in study.lessons.values())])
            if study not in in_use and (last_used < self._shared.now - UNUSED_STUDY_KEPT or not study.lessons):
                del self._studies[key]
        self._size = sum(study.size for study in self._studies.values())

    def _study(self, workload: Workload, container: str) -> Study | None:
        if (workload, container) not in self._studies:
            if len(self._studies) >= MAX_STUDIES:
                return None
            self._studies[workload, container] = Study(workload, container)
        return self._studies[workload, container]

    def _stream(self, pod: Pod, scanner: Scanner) -> Stream | None:
        sink = scanner.sink
        if sink.channel != LOG and any(other.channel == LOG for other in sink.process_state.sinks):
            return None  # The same lines come both ways.
        stream = self._streams.get(scanner)
        if stream is None:
            if (study := self._study(pod.workload, sink.process_state.container)) is None:
                return None
            stream = self._streams[scanner] = Stream(scanner, study, self._shapes, self._answering, self._study)
            # An old pod's log may be the last to be opened, when it has nothing to say until it shuts down.
            started_at = min((instance.started_at for instance in pod.instances), default=study.newest_pod_at)
            study.newest_pod_at = max(study.newest_pod_at, started_at)
            if study.revision != pod.revision and started_at == study.newest_pod_at:
                study.revision, study.has_known_job_lines = pod.revision, False
            # Its first answers may follow a death.
            study.reading.left, study.skipping = max(study.reading.left, budget.NEW_PROCESS), False
        # During a rollout the old and the new pods may disagree, and the new ones decide.
        if pod.revision == stream.study.revision and (off := self._switched_off(pod)) != stream.study.switched_off:
            stream.study.switch_off(off, self._shared.now, self._shared.out)
        return stream

    def _switched_off(self, pod: Pod) -> frozenset[str]:
        wanted = pod.annotations.get(LEARN_ANNOTATION, "").strip().lower()
        if wanted in ("false", "off", "no") or not (self._enabled or wanted in ("true", "on", "yes")):
            return frozenset({"all"})
        return frozenset(pod.annotations.get(UNLEARN_ANNOTATION, "").replace(",", " ").split())

    def _read_every_line(self, stream: Stream, data: bytes) -> int:
        """Returns how far the budget reached."""
        study, position = stream.study, 0
        allowed = left = min(study.reading.left, self._budget.left)
        while position < len(data) and left > 0:
            end = data.find(b"\n", position)
            left -= stream.read_line(data[position:end], observing=True)
            position = end + 1
        self._spend(study, allowed - left)
        return position

    def _read_some_lines(self, stream: Stream, data: bytes) -> None:
        """Reads the lines of the lessons, at any rate, and those of the followed values while the budget lasts."""
        study = stream.study
        cost = MAX_FOLLOWED * len(data) / budget.BYTES_SEARCHED_IN_A_STEP
        can_follow = min(study.reading.left + study.reading.burst, self._budget.left + self._budget.burst / 4) > cost
        if not study.skipping or (study.seen.followed and not can_follow):
            study.skipping = True
            study.seen.narrow(MAX_FOLLOWED if can_follow else 0)
        study.seen.note_skipped(self._shared.now)
        stream.counted = CountedLines()
        starts = prefilter.search_for(*study.seen.followed_words()).lines_in(data)
        self._spend(study, len(starts) + cost * len(study.seen.followed) / MAX_FOLLOWED)
        starts |= prefilter.search_for(frozenset(stream.needles())).lines_in(data)
        for start in sorted(starts):
            stream.read_line(data[start : data.find(b"\n", start)], observing=False)
        if study.seen.added:
            self._unconcluded[study] = None

    def _conclude_if_due(self, study: Study) -> None:
        now, size = self._shared.now, study.size
        self._budget.refill(now)
        if study.is_due(now) and self._budget.left > -self._budget.burst / 4:
            study.conclude(now, self._shared.out)
            self._budget.left -= study.size
            self._size += study.size - size
        while self._size > MAX_OBSERVATIONS:
            largest = max(self._studies.values(), key=lambda each: each.size)
            self._size -= largest.size or self._size
            largest.forget_observations(now)
        if study.seen.added:
            self._unconcluded[study] = None
        else:
            self._unconcluded.pop(study, None)

    def _spend(self, study: Study, steps: float) -> None:
        study.reading.left -= steps
        self._budget.left -= steps
