"""One account of one process, and the evidence taken from it."""

from dataclasses import dataclass, field
from typing import Literal

from restart_loss.evidence import (
    MAX_ID_LENGTH,
    NO_PARTICULARS,
    Evidence,
    Hint,
    HintKind,
    Particulars,
    Sighting,
    SightingKind,
    Source,
    Workload,
)
from restart_loss.sources.directory import Directory
from restart_loss.sources.logs.recent import Recent
from restart_loss.sources.reader import Drop

# Who tells of the process, best first. A proxy's account is `proxy/` and the proxy's name.
LOG, OTLP_LOG, SPANS = "log", "otlp", "spans"

SECOND_HAND_WAIT = 5.0
MAX_HELD = 10_000

Trait = Literal["serves_mcp", "serves_adk", "answers_404"]


@dataclass
class Shared:
    """What all the streams of one reader have in common."""

    directory: Directory
    drop: Drop
    now: float = 0.0  # The reader's clock.
    out: list[Evidence] = field(default_factory=list)
    # Answers of the present batch, merged: (stream, run, kind, source, worker) -> [first, last].
    answers: dict[tuple["Stream", str, SightingKind, Source, int | None], list[float]] = field(default_factory=dict)
    word_ids: Recent[tuple[str, str], None] = field(default_factory=lambda: Recent(5_000))
    polled_parts: Recent[int, int] = field(default_factory=lambda: Recent(10_000))
    traits: Recent[tuple[Workload, Trait], None] = field(default_factory=lambda: Recent(10_000))

    def take(self) -> list[Evidence]:
        out, self.out = self.out, []
        for (stream, run, kind, source, worker), (first, last) in self.answers.items():
            until = last if last > first else None
            out.append(Sighting(stream.workload, first, run, kind, source, stream.process, until, worker))
        self.answers.clear()
        return out


@dataclass
class Subject:
    """A process, as all its streams know it."""

    workload: Workload
    id: str
    pod: str
    uid: str
    container: str
    names_runs: bool = False  # It logs the ids of the runs that it takes.
    serves: bool = False  # It is known to be an application server.
    missed_sweeps: int = 0
    hints: set[HintKind] = field(default_factory=set)
    streams: list["Stream"] = field(default_factory=list)


class Stream:
    def __init__(self, shared: Shared, subject: Subject, channel: str) -> None:
        self.shared = shared
        self.subject = subject
        self.channel = channel
        self.workload = subject.workload
        self.process = subject.id
        self.request_source: Source = "proxy" if channel.startswith("proxy/") else "access"
        self.first_request = float("inf")
        self.last_request = float("-inf")
        self.logs_requests = False
        self.held: list[Sighting] = []
        subject.streams.append(self)

    def see(
        self,
        at: float,
        run: str,
        kind: SightingKind,
        source: Source,
        worker: int | None = None,
        step: int | None = None,
        tokens: int | None = None,
        about: Particulars = NO_PARTICULARS,
    ) -> None:
        shared = self.shared
        if len(run) > MAX_ID_LENGTH:
            shared.drop("long_id", 1)
        elif not run.isprintable() or not run:
            shared.drop("bad_id", 1)
        elif kind == "alive" or kind == "not_found":
            times = shared.answers.get(key := (self, run, kind, source, worker))
            if times is None:
                shared.answers[key] = [at, at]
            elif at > times[1]:
                times[1] = at
            elif at < times[0]:
                times[0] = at
        else:
            if kind == "started" and not any(map(str.isdigit, run)):
                shared.word_ids.put((self.workload.namespace, run), None)
            shared.out.append(
                Sighting(self.workload, at, run, kind, source, self.process, None, worker, step, tokens, about)
            )

    def see_nameless(self, at: float, kind: SightingKind, source: Source, worker: int | None = None) -> None:
        """Tells of a request with no id. Nothing could merge two of these, so only the best account gives them."""
        sighting = Sighting(self.workload, at, "", kind, source, self.process, worker=worker)
        if self.channel == LOG:
            self.shared.out.append(sighting)
        elif len(self.held) < MAX_HELD:
            self.held.append(sighting)
        else:
            self.shared.drop("too_many_held", 1)

    def see_unlogged_not_found(self, at: float) -> None:
        """Tells of an answer with no id that no other account shows, such as an error in a body."""
        self.shared.out.append(Sighting(self.workload, at, "", "not_found", "access", self.process))

    def hint(self, at: float, kind: HintKind, detail: str = "") -> None:
        if kind not in self.subject.hints:
            self.subject.hints.add(kind)
            self.shared.out.append(Hint(self.workload, at, at, kind, self.process, detail))

    def has(self, trait: Trait) -> bool:
        return (self.workload, trait) in self.shared.traits

    def shows(self, trait: Trait) -> None:
        if not self.has(trait):
            self.shared.traits.put((self.workload, trait), None)

    def settle(self, clock: float) -> None:
        due = [seen for seen in self.held if seen.at + SECOND_HAND_WAIT <= clock]
        if not due:
            return
        self.held = [seen for seen in self.held if seen.at + SECOND_HAND_WAIT > clock]
        better = [stream for stream in self.subject.streams if stream._rank < self._rank]
        self.shared.out.extend(
            seen
            for seen in due
            if not (seen.kind == "accepted" and self.subject.names_runs)
            and not any(stream._covers(seen.at) for stream in better)
        )

    @property
    def _rank(self) -> tuple[bool, str]:
        return self.request_source == "proxy", self.channel

    def _covers(self, at: float) -> bool:
        # A proxy may date a request by its start, and its node's clock may differ.
        return self.first_request - 30 <= at <= self.last_request + 3
