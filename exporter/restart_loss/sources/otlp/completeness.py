"""Records a gap wherever a process's OTLP logs cannot be shown to be complete.

OTLP has no sequence numbers, but a collector can number the lines of each file. A jump in those numbers shows lost
lines. Nothing follows a process's last lines, so they count as complete only if the same collector goes on to deliver
later lines of any pod, promptly and with no loss.
"""

from collections.abc import Iterator
from math import inf, nextafter

import msgspec

from restart_loss.evidence import Evidence, Gap, Outage, SavedState, Workload
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.parsing.evidence_sink import LOG, OTLP_LOG, UNVERIFIED, ProcessState
from restart_loss.sources.otlp.batch import Numbered
from restart_loss.sources.pod_index import Instance, Pod, PodIndex

STATE_NAME = "otlp_position"
LOST = "otlp_lost"
LAST_LINES_WAIT = 15.0
SILENT_AFTER = 45.0  # Under the default settle time, so that the gap comes before a verdict.
PICKUPS_WATCHED_FOR = 600.0
MAX_STREAMS = 50_000

_AFTER_THE_EXIT = 2.0  # Exits are dated to the second, and a collector reads its files in turn.
_CHECK_EVERY = 1.0


class _Position(msgspec.Struct, omit_defaults=True):
    """The body of a `SavedState`."""

    uid: str
    started_at: float
    collector: str = ""
    number: int = 0  # Of the last line; 0 if lines come without numbers.
    at: float = 0.0  # That line's time.
    arrived_at: float = 0.0
    relied_on: bool = False  # It has shown starts or ends of runs, of a kind that the kubelet's log has not.
    closed: bool = False  # The process has ended, and its last lines have been checked.


class _Stream(msgspec.Struct):
    workload: Workload
    position: _Position
    saved_at: float = 0.0
    process_state: ProcessState | None = None
    end: tuple[float, float] | None = None  # When the process ended, and when that was noticed.


class Completeness:
    def __init__(self, pod_index: PodIndex) -> None:
        self._pod_index = pod_index
        self._streams: BoundedDict[str, _Stream] = BoundedDict(MAX_STREAMS)
        self._ending: dict[str, _Stream] = {}
        self._new: set[str] = set()
        self._checked_version = 0
        self._next_check = 0.0
        self._heard_until: BoundedDict[str, float] = BoundedDict(10_000)  # Each collector's latest line.
        self._lost_at: BoundedDict[str, float] = BoundedDict(10_000)  # When each was last found to have lost some.
        self._refused_at = -inf
        self._awaited_pickups: dict[tuple[Workload, str], float] = {}  # By container, since its latest death.

    @property
    def waiting(self) -> bool:
        return bool(self._ending)

    def note_refusal(self, now: float) -> None:
        """A request that was refused for good may have come from any collector."""
        self._refused_at = now

    def note_lines(
        self, instance: Instance, state: ProcessState, collector: str, numbered: list[Numbered], now: float
    ) -> Iterator[Evidence]:
        """Takes the numbers of the lines that were just read, or none if they had no numbers."""
        stream = self._streams.get(instance.id)
        if stream is None:
            stream = _Stream(state.workload, _Position(state.uid, instance.started_at))
            self._new.add(instance.id)
        self._streams.put(instance.id, stream)
        position, was_relied_on = stream.position, stream.position.relied_on
        stream.process_state = state
        for lines in numbered:
            position.collector = collector
            since = position.at or position.started_at
            if self._skips_lines(position, lines, now) and not _is_followed(state):
                # It ends before the next line, which shows that its own run had not ended in the gap.
                yield Gap(state.workload, since, max(since, nextafter(lines.at, -inf)), instance.id, LOST)
        position.relied_on = _is_relied_on(stream)
        state.unverified_since = position.started_at if position.relied_on and not position.number else None
        if position.relied_on and not was_relied_on:
            position.closed = False
            self._new.add(instance.id)
        if numbered or position.relied_on != was_relied_on:
            yield _saved_state(instance.id, stream, now)

    def learn(self, saved: SavedState) -> None:
        known = self._streams.get(saved.process)
        if saved.name != STATE_NAME or (known and (known.process_state or known.saved_at >= saved.at)):
            return
        try:
            self._streams.put(saved.process, _Stream(saved.workload, msgspec.convert(saved.body, _Position), saved.at))
        except msgspec.ValidationError:
            return  # The next line then shows a gap.
        self._new.add(saved.process)

    def check(self, now: float) -> Iterator[Evidence]:
        """Must run before the judge sees a death, or a run could be called safe and then not."""
        if self._streams and (version := self._pod_index.version):
            changed = list(self._streams) if version != self._checked_version else self._new
            self._checked_version, self._new = version, set()
            for process in changed:
                self._look_for_the_end(process, now)
        for process, stream in list(self._ending.items()):
            yield from self._check_last_lines(process, stream, now)
        if self._awaited_pickups and now >= self._next_check:
            self._next_check = now + _CHECK_EVERY
            yield from self._check_successors(now)

    def _skips_lines(self, position: _Position, lines: Numbered, now: float) -> bool:
        """Moves the position past the lines, and returns whether any are missing before them."""
        follows = lines.first <= position.number + 1 <= lines.last
        if not follows and lines.until <= position.at:
            return False  # They were sent again.
        rotated = lines.first == 1 and lines.at > position.at
        skips = not (follows or (rotated and not self._may_have_lost_lines(position)))
        if skips and not rotated:
            self._lost_at.put(position.collector, now)
        position.number, position.at, position.arrived_at = lines.last, lines.until, now
        if position.collector:
            heard_until = self._heard_until.get(position.collector, -inf)
            self._heard_until.put(position.collector, max(heard_until, min(lines.until, now)))
        return skips

    def _may_have_lost_lines(self, position: _Position) -> bool:
        """Whether anything that the collector sent after this stream's last line went missing."""
        return max(self._refused_at, self._lost_at.get(position.collector, -inf)) > position.arrived_at

    def _look_for_the_end(self, process: str, now: float) -> None:
        stream = self._streams.get(process)
        if stream is None or stream.position.closed:
            return
        pod = self._pod_index.by_uid(stream.position.uid)
        instance = next((each for each in pod.instances if each.id == process), None) if pod else None
        if pod and instance and instance.ended_at is None and not pod.deleted:
            stream.end = None
            self._ending.pop(process, None)
        elif stream.end is None:
            stream.end = (instance and instance.ended_at) or now, now
            self._ending[process] = stream

    def _check_last_lines(self, process: str, stream: _Stream, now: float) -> Iterator[Evidence]:
        assert stream.end
        position, (ended_at, noticed_at), state = stream.position, stream.end, stream.process_state
        if _is_relied_on(stream) or (position.number and not (state and _is_followed(state))):
            heard = self._heard_until.get(position.collector, -inf) >= ended_at + _AFTER_THE_EXIT
            if position.number and position.collector and not heard and now < noticed_at + LAST_LINES_WAIT:
                yield Outage(stream.workload, noticed_at, now + _CHECK_EVERY, "logs")  # Verdicts wait meanwhile.
                return
            if not heard or self._may_have_lost_lines(position):
                # Without numbers, any line of its life may be missing.
                since = position.at if position.number else position.started_at
                yield Gap(stream.workload, since, max(since, ended_at) + 1, process, UNVERIFIED)
            elif pod := self._pod_index.by_uid(position.uid):
                for instance in pod.instances:
                    if instance.id == process and instance.main:
                        self._awaited_pickups[stream.workload, instance.container] = now
        del self._ending[process]
        position.closed, stream.end = True, None
        if position.number or position.relied_on:
            yield _saved_state(process, stream, now)
        stream.process_state = None

    def _check_successors(self, now: float) -> Iterator[Gap]:
        """A run that looks lost may have been picked up on a node whose collector is down."""
        self._awaited_pickups = {key: at for key, at in self._awaited_pickups.items() if now < at + PICKUPS_WATCHED_FOR}
        for pod in self._pod_index.pods():
            for instance in pod.instances:
                died_at = self._awaited_pickups.get((pod.workload, instance.container))
                if died_at is not None and instance.ended_at is None and not pod.deleted:
                    yield from self._gap_if_silent(pod, instance, died_at, now)

    def _gap_if_silent(self, pod: Pod, instance: Instance, died_at: float, now: float) -> Iterator[Gap]:
        stream = self._streams.get(instance.id)
        heard_until = self._heard_until.get(stream.position.collector, -inf) if stream else -inf
        since = max(heard_until, instance.started_at, died_at)
        if now > since + SILENT_AFTER and not (stream and stream.process_state and _is_followed(stream.process_state)):
            yield Gap(pod.workload, since, now, instance.id, UNVERIFIED)


def _is_followed(state: ProcessState) -> bool:
    """The kubelet serves the same file, and gaps in that stream are recorded where it is followed."""
    return any(sink.channel == LOG for sink in state.sinks)


def _is_relied_on(stream: _Stream) -> bool:
    sources = {sink.channel: sink.sources for sink in stream.process_state.sinks} if stream.process_state else {}
    sent = sources.get(OTLP_LOG)
    return not set(sent).issubset(sources.get(LOG, ())) if sent else stream.position.relied_on


def _saved_state(process: str, stream: _Stream, now: float) -> SavedState:
    stream.saved_at = max(now, stream.saved_at + 1e-6)
    return SavedState(stream.workload, stream.saved_at, STATE_NAME, msgspec.to_builtins(stream.position), process)
