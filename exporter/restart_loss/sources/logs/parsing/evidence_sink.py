"""Collects the evidence about one process from one channel: its own log, OTLP logs, spans, or a proxy's log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from restart_loss.evidence import (
    MAX_ID_LENGTH,
    NO_DETAILS,
    Evidence,
    RunDetails,
    RunEvent,
    RunEventKind,
    Source,
    TraitKind,
    Workload,
    WorkloadTrait,
)
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.http.run_names import RunNames
from restart_loss.sources.logs.parsing.match_counts import MatchCounts
from restart_loss.sources.pod_index import PodIndex
from restart_loss.sources.reader import Drop

# The channels that report on a process, best first. A proxy's channel is `proxy/` and the proxy's name.
LOG, OTLP_LOG, SPANS = "log", "otlp", "spans"

UNVERIFIED = "otlp_unverified"  # The reason for a gap where lines came over OTLP and may not all have arrived.

BETTER_CHANNEL_WAIT = 5.0
MAX_HELD = 10_000

ServerFeature = Literal["serves_mcp", "serves_adk", "answers_404", "prints_answers"]


@dataclass
class ReaderState:
    """What all the streams of one reader have in common."""

    pod_index: PodIndex
    drop: Drop
    hash_id: Callable[[str], str] = str  # Gives the form in which a run id may be saved.
    matches: MatchCounts = field(default_factory=MatchCounts)
    now: float = 0.0  # The reader's clock.
    out: list[Evidence] = field(default_factory=list)
    # This batch's `alive` and `not_found` events, merged into their first time and their last two.
    answers: dict[tuple["EvidenceSink", str, RunEventKind, Source, int | None, RunDetails], list[float]] = field(
        default_factory=dict
    )
    word_ids: BoundedDict[tuple[str, str], None] = field(default_factory=lambda: BoundedDict(5_000))
    polled_parts: BoundedDict[int, int] = field(default_factory=lambda: BoundedDict(10_000))
    features: BoundedDict[tuple[Workload, ServerFeature], None] = field(default_factory=lambda: BoundedDict(10_000))
    run_names: RunNames = field(default_factory=RunNames)
    # The times of 404s that are not yet a burst, by process, channel and masked path.
    unread_not_founds: BoundedDict[tuple[str, str, str], list[float]] = field(
        default_factory=lambda: BoundedDict(2_000)
    )
    # When a job's retry is due, and the names of the jobs that have been seen to wait for a time that no line shows.
    retry_times: BoundedDict[tuple[Workload, str], float] = field(default_factory=lambda: BoundedDict(5_000))
    names_that_wait: BoundedDict[Workload, set[str]] = field(default_factory=lambda: BoundedDict(2_000))

    @property
    def untaken(self) -> int:
        return len(self.out) + len(self.answers)

    def take(self) -> list[Evidence]:
        out, self.out = self.out, []
        for (sink, run, kind, source, worker, about), (first, previous, last) in self.answers.items():
            until, before = last if last > first else None, previous if previous > first else None
            out.append(
                RunEvent(
                    sink.workload, first, run, kind, source, sink.process, until, worker, None, None, about, before
                )
            )
        self.answers.clear()
        return out


@dataclass
class ProcessState:
    """What is known of one process, shared by all its channels."""

    workload: Workload
    id: str
    pod: str
    uid: str
    container: str
    names_runs: bool = False  # It logs the ids of the runs that it takes.
    framework: str = ""  # The name of the format that recognised the program, if one has.
    has_queue_hook: bool = False  # Its event lines tell what its broker holds, which is more than its framework logs.
    serves: bool = False  # It is known to be an application server.
    missed_sweeps: int = 0
    unverified_since: float | None = None  # Its runs come over OTLP, with nothing to show that no line is lost.
    traits: tuple[TraitKind, ...] = ()
    not_found_bursts: dict[str, float] = field(default_factory=dict)  # When each masked path had its first.
    sinks: list["EvidenceSink"] = field(default_factory=list)


class EvidenceSink:
    def __init__(self, shared: ReaderState, process_state: ProcessState, channel: str) -> None:
        self.shared = shared
        self.process_state = process_state
        self.channel = channel
        self.workload = process_state.workload
        self.process = process_state.id
        self.request_source: Source = "proxy" if channel.startswith("proxy/") else "access"
        self.first_request = float("inf")
        self.last_request = float("-inf")
        self.logs_requests = False
        self.sources: tuple[Source, ...] = ()  # Of the events that showed more than an answer for an id.
        self.held: list[RunEvent] = []
        process_state.sinks.append(self)

    def note_request(self, at: float) -> None:
        if at > self.last_request:
            self.last_request = at
        if at < self.first_request:
            self.first_request, self.logs_requests = at, True

    def add_event(
        self,
        at: float,
        run: str,
        kind: RunEventKind,
        source: Source,
        worker: int | None = None,
        step: int | None = None,
        tokens: int | None = None,
        about: RunDetails = NO_DETAILS,
    ) -> None:
        shared = self.shared
        if len(run) > MAX_ID_LENGTH:
            shared.drop("long_id", 1)
        elif not run.isprintable() or not run:
            shared.drop("bad_id", 1)
        elif kind == "alive" or kind == "not_found":
            self.add_answer(at, run, kind, source, worker, about)
        else:
            if source not in self.sources:
                self.sources += (source,)
            if kind == "started" and not any(map(str.isdigit, run)):
                shared.word_ids.put((self.workload.namespace, run), None)
            shared.out.append(
                RunEvent(self.workload, at, run, kind, source, self.process, None, worker, step, tokens, about)
            )

    def add_answer(
        self,
        at: float,
        run: str,
        kind: RunEventKind,
        source: Source,
        worker: int | None,
        about: RunDetails = NO_DETAILS,
    ) -> None:
        """Adds an `alive` or a `not_found` for an id that has been checked."""
        answers = self.shared.answers
        times = answers.get(key := (self, run, kind, source, worker, about))
        if times is None:
            answers[key] = [at, at, at]
        elif at > times[2]:
            times[1], times[2] = times[2], at
        elif at not in times:
            first, *later = sorted({at, *times})
            times[:] = first, later[-2] if len(later) > 1 else first, later[-1]

    def add_idless(self, at: float, kind: RunEventKind, source: Source, worker: int | None = None) -> None:
        """Adds a request with no run id. Duplicates could not be merged, so only the best channel's count."""
        run_event = RunEvent(self.workload, at, "", kind, source, self.process, worker=worker)
        if self.channel == LOG:
            self.shared.out.append(run_event)
        elif len(self.held) < MAX_HELD:
            self.held.append(run_event)
        else:
            self.shared.drop("too_many_held", 1)

    def add_unlogged_not_found(self, at: float) -> None:
        """Adds a not-found with no run id that no other channel shows, such as an error in a response body."""
        self.shared.out.append(RunEvent(self.workload, at, "", "not_found", "access", self.process))

    def add_trait(self, at: float, kind: TraitKind, detail: str = "") -> None:
        if kind not in self.process_state.traits:
            self.process_state.traits += (kind,)
            self.shared.out.append(WorkloadTrait(self.workload, at, at, kind, self.process, detail))

    def has_feature(self, feature: ServerFeature) -> bool:
        return (self.workload, feature) in self.shared.features

    def add_feature(self, feature: ServerFeature) -> None:
        if not self.has_feature(feature):
            self.shared.features.put((self.workload, feature), None)

    def settle(self, clock: float) -> None:
        due = [seen for seen in self.held if seen.at + BETTER_CHANNEL_WAIT <= clock]
        if not due:
            return
        self.held = [seen for seen in self.held if seen.at + BETTER_CHANNEL_WAIT > clock]
        better = [sink for sink in self.process_state.sinks if sink._rank < self._rank]
        self.shared.out.extend(
            seen
            for seen in due
            if not (seen.kind == "accepted" and self.process_state.names_runs)
            and not any(sink._covers(seen.at) for sink in better)
        )

    @property
    def _rank(self) -> tuple[bool, str]:
        return self.request_source == "proxy", self.channel

    def _covers(self, at: float) -> bool:
        # A proxy may date a request by its start, and its node's clock may differ.
        return self.first_request - 30 <= at <= self.last_request + 3
