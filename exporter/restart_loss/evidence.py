"""The types of evidence: small frozen records, each with a time and a natural key.

Two records with one key state the same fact, and `merge` joins them in any order to the same result. That lets
evidence be read twice, arrive late, or come from another exporter. Times are epoch seconds. The ledger, the handover
record and recordings store these records as JSON, so a field may be added with a default, but no field or `tag`
may ever be renamed. `stored_evidence.py` keeps new types and values readable for older releases.
"""

from hashlib import sha256
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

Cause = Literal[
    "rollout",
    "scale_down",
    "drain",
    "evicted",
    "preempted",
    "node_lost",
    "oom_killed",
    "probe_failed",
    "crash",
    "exited",
    "deleted",
    "unknown",
]
Outcome = Literal["lost", "stranded", "resumed", "redone", "survived", "delayed", "pending", "cleared"]
Certainty = Literal["confirmed", "inferred"]
Safety = Literal["safe", "unsafe", "unknown"]
Explanation = Literal["restart", "misrouted", "ended", "unknown_id"]
Counter = Literal[
    "deaths", "runs", "not_founds", "rollouts", "abandoned", "gaps", "work_lost", "repeated_effects", "run_tallies"
]

RunEventKind = Literal[
    "queued",  # A worker has taken it from the broker, and has not begun it.
    "requeued",  # The worker gave it back to the broker.
    "abandoned",  # The framework gave it up, unfinished.
    "held",  # A store shows that the broker keeps it until it is acknowledged. This is no sign of life.
    "released",  # A store shows that the broker no longer keeps it. That alone is not an end.
    "started",
    "step",
    "checkpoint",
    "effect",
    "paused",
    "resumed",
    "finished",
    "failed",  # Ends a run, but after a death it is only the application tidying up.
    "cancelled",  # Ends a run. During a shutdown it is likely to be a loss.
    "ended",  # Deleted or expired.
    "alive",  # A process answered for the id.
    "not_found",  # `run` is empty when the answer named no id.
    "accepted",  # A job was taken and its id not logged; `run` is empty.
    "unreadable",  # Lines about the run were dropped, from `at` to `until`.
]

# What a run event's source is able to report, which decides what its silence means.
Source = Literal[
    "events",  # Starts, ends, steps, checkpoints and effects.
    "store",  # An application's database: starts and ends, and whatever else its preset knows.
    "worker",  # A framework's log of the work that it starts and ends (RQ, the LangGraph server).
    "session",  # A log of sessions opened and closed (MCP). A process that answers for one has resumed it.
    "access",  # Only that an id existed: access logs, HTTP spans, ADK's sessions.
    "proxy",  # The same, written by a proxy in front of the process.
]

TraitKind = Literal[
    "no_access_log",  # gunicorn or uvicorn runs, perhaps without an access log.
    "late_access_log",  # Cancels `no_access_log`: the server was only idle, and does log requests.
    "json_rpc",  # Requests that carry their ids and errors in the body only (A2A).
    "silent_recreation",  # The server recreates a missing session instead of answering "not found".
    "memory_sessions",  # The server said that it keeps sessions in memory.
    "several_workers",  # One container holds several processes that serve requests.
    "logs_unread",  # The logs are not being read: no permission, or past a limit.
    "store_bound",  # A run store is being read for the workload.
    "store_checkpoints",  # That store shows checkpoint times.
    "not_founds_shed",  # Not-founds of unknown ids were dropped between `at` and `until`.
    "unread_not_founds",  # A burst of not-founds on the path in `detail`, where no run id is read.
    "open_without_ids",  # Its log has shown `detail` more starts than ends, in lines that hold no id.
    "unread_event_lines",  # An event line was not read, for the reason in `detail`.
    "marker_without_event",  # A line held the marker but was no event, for the reason in `detail`.
    # What a log holds in place of runs, which decides the advice for a blind workload.
    "keeps_no_runs",  # The banner of a database, a proxy or the like.
    "fastmcp",
    "serves_http",
    "logs_requests",
    "logs_many_requests",
    "speaks_of_jobs",
    "logs_starts",
    "learning_off",
    # The same, read from its lessons.
    "has_unsure_lesson",
    "polled_without_ids",
    "counts_without_ids",
    "autoscaler",  # `detail` names the one that scales the workload, and is empty if none does.
    "disruption_budget",  # `detail` names the one that covers its pods, and is empty if none does.
    # What the audit has seen in runs, kept because finished runs are soon forgotten.
    "run_length",  # Its runs take up to `detail` seconds.
    "finished_after_sigterm",
    "started_after_sigterm",
    "shared_state",
    # What a process has shown that it reports. These are kept for longer than the events that showed them.
    "shows_ids",  # Something that could reveal a loss: a poll of an id, or a start whose end would be logged.
    "shows_answers",  # Requests for ids.
    "shows_accepted",  # Jobs that were accepted without an id.
    "shows_ends",
    "shows_pattern_work",  # Work that a user's pattern matched, which counts only together with `shows_ends`.
    "shows_work",
    "shows_events",
    "shows_steps",
    "shows_session_checkpoints",
    "shows_durable_checkpoints",
    "shows_keyed_effects",
    "shows_unkeyed_effects",
]

MAX_ID_LENGTH = 256

# Reasons for a `Gap` that are narrower than "any line may be missing".
EVICTED = "evicted"  # Open runs were forgotten whole, to stay under `max_sightings`.
UNREADABLE_PROGRESS = "unreadable_progress"  # An event line of an unknown run was not read, but it was no end.


class Workload(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False, cache_hash=True):
    """A pod's top owner."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


class Fact(msgspec.Struct, frozen=True, omit_defaults=True, gc=False, tag_field="type"):
    workload: Workload
    at: float

    @classmethod
    def tag(cls) -> str:
        """The type's name in stored JSON, and the prefix of its keys in the ledger."""
        return str(cls.__struct_config__.tag)

    @property
    def key(self) -> str:
        """Names the fact among those of its type and workload."""
        raise NotImplementedError

    def merge(self, other: Self) -> Self:
        return max(self, other, key=lambda fact: (fact.at, _encoded(fact)))


class LastingFact(Fact, frozen=True):
    """A fact that held from `at` to `until`."""

    until: float

    def merge(self, other: Self) -> Self:
        latest = max(self, other, key=lambda fact: (fact.until, _encoded(fact)))
        return replace(latest, at=min(self.at, other.at))


class StopSettings(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a pod's spec says about how one of its containers is stopped."""

    grace: int
    pre_stop: float | None = 0.0  # Seconds that its preStop hook waits. None for a hook of unknown length.
    shell: bool = False  # Its command is a shell that may not pass SIGTERM on.

    @property
    def after_sigterm(self) -> float:
        """The seconds from SIGTERM to SIGKILL, at most."""
        return max(self.grace - (self.pre_stop or 0), 0)


class Process(Fact, frozen=True, tag="process"):
    """A container instance that started at `at`. It is emitted again whenever more is known about it."""

    id: str  # The container id.
    pod: str
    uid: str
    container: str
    seen_at: float
    main: bool = True  # False for a proxy or another helper, which owns no run of a store.
    revision: str = ""
    restarts: int = 0
    ready_at: float | None = None
    terminating_at: float | None = None
    ended_at: float | None = None  # Set when it ended without a death, as a completed Job does.
    group: str = ""  # Workloads of one namespace and group share their run ids.
    step_interval: float | None = None
    node: str = ""
    stop: StopSettings | None = None

    @property
    def key(self) -> str:
        return self.id

    def merge(self, other: Self) -> Self:
        return replace(
            max(self, other, key=lambda p: (p.group, p.step_interval or 0, p.revision, p.restarts, p.main)),
            at=min(self.at, other.at),
            seen_at=min(self.seen_at, other.seen_at),
            ready_at=_earliest(self.ready_at, other.ready_at),
            terminating_at=_earliest(self.terminating_at, other.terminating_at),
            ended_at=_earliest(self.ended_at, other.ended_at),
            node=max(self.node, other.node),
            stop=max(self.stop, other.stop, key=lambda stop: (stop is not None, repr(stop))),
        )


class Death(Fact, frozen=True, tag="death"):
    """The end, at `at`, of a container instance or of one worker process inside it."""

    id: str  # From `death_id`, so that every exporter gives the same one.
    process: str
    pod: str
    uid: str
    container: str
    cause: Cause
    began_at: float  # When termination began; equal to `at` for a sudden death.
    seen_at: float
    forced: bool = False
    in_place: bool = False  # The pod lives on, and the container is started again in it.
    estimated: bool = False  # No exit was seen, so `at` is a best estimate.
    worker: int | None = None  # The pid, when only a worker died.
    other_workers: int = 0  # How many workers of the container outlived it.
    detail: dict[str, str] = {}  # What established the cause.

    def precedes(self, event: "RunEvent") -> bool:
        """`at` may be cut to whole seconds, so a dead container's own last lines can only seem to follow it."""
        return event.at > self.at and (event.process != self.process or self.worker is not None)

    @property
    def key(self) -> str:
        return self.id

    def merge(self, other: Self) -> Self:
        best = max(
            self,
            other,
            key=lambda d: (d.cause != "unknown", not d.estimated, len(d.detail), _encoded_without_seen_at(d)),
        )
        return replace(best, seen_at=min(self.seen_at, other.seen_at))


class RunDetails(msgspec.Struct, frozen=True, omit_defaults=True, gc=False, cache_hash=True):
    """The fields that few run events have."""

    workflow: str | None = None
    parent: str | None = None
    replay_of: str | None = None
    input: str | None = None
    effects_reported: bool = False  # On `started`: the run reports every side effect before it begins.
    tool: str | None = None
    idempotency_key: str | None = None
    session_scope: bool = False  # On `checkpoint`: it is kept in the process, and dies with it.
    ttl: float | None = None  # On `checkpoint`: when it expires.
    due_at: float | None = None  # On `held`, `queued` and `requeued`: when the broker will deliver it again.
    ordinary_end: bool = False  # On an end: no shutdown caused it. It was deleted, expired, or raised an error.
    may_end: bool = False  # On `unreadable`: the line may have been the run's end.
    from_pattern: bool = False  # A user's pattern matched the line.
    presumed: bool = False  # No line said so: it follows from the order in which the worker fetched its jobs.
    uncertain: bool = False  # On `started`: it may only have been waiting, or have been in another worker.
    lesson: str = ""  # The id of the `Lesson` by which the line was read.
    new_kind: bool = False  # On a learned `started`: no job with such a start line has been seen to end.
    status: int | None = None  # On `not_found`: an HTTP status that usually means something else, such as 400 or 500.


NO_DETAILS = RunDetails()


class RunEvent(Fact, frozen=True, tag="sighting"):
    """One event in a run's life.

    Repeated answers (`alive`, `not_found`) from one process merge into one event with their first and last time.
    """

    run: str
    kind: RunEventKind
    source: Source
    process: str = ""  # The container id; empty when no owner is recorded.
    until: float | None = None  # The last time of merged answers.
    worker: int | None = None  # The pid, when the line has one.
    step: int | None = None
    tokens: int | None = None  # Spent in this step.
    about: RunDetails = NO_DETAILS
    previous: float | None = None  # Of three or more merged answers, the time of the last but one.

    @property
    def last(self) -> float:
        return self.until or self.at

    @property
    def known_times(self) -> tuple[float, ...]:
        return tuple(time for time in (self.at, self.previous, self.until) if time is not None)

    @property
    def repeats(self) -> bool:
        return bool(self.run) and (self.kind == "alive" or self.kind == "not_found")

    @property
    def key(self) -> str:
        when = "" if self.repeats else f"{self.at!r}/{self.step}/{self.about.tool}/{self.about.idempotency_key}"
        return f"{self.run}/{self.kind}/{self.source}/{self.process}/{self.worker}/{when}"

    def merge(self, other: Self) -> Self:
        if not self.repeats:
            return max(self, other, key=lambda event: (len(encoded := _encoded(event)), encoded))
        first, *later = sorted({*self.known_times, *other.known_times})
        base = self
        if (self.step, self.tokens, self.about) != (other.step, other.tokens, other.about):
            base = max(self, other, key=lambda event: _encoded(replace(event, at=0.0, until=None, previous=None)))
        until, previous = later[-1] if later else None, later[-2] if len(later) > 1 else None
        return replace(base, at=first, until=until, previous=previous)


class Replicas(Fact, frozen=True, tag="replicas"):
    """From `at` on the workload wanted this many pods: 0 once it is deleted or, for a Job, over."""

    wanted: int

    @property
    def key(self) -> str:
        return repr(self.at)


class Rollout(Fact, frozen=True, tag="rollout"):
    """A new revision began to replace an older one."""

    revision: str
    detail: dict[str, str] = {}

    @property
    def key(self) -> str:
        return self.revision

    def merge(self, other: Self) -> Self:
        return min(self, other, key=lambda rollout: (rollout.at, _encoded(rollout)))


class WorkloadMetadata(Fact, frozen=True, tag="workload_metadata"):
    """The labels and annotations of a workload and of its newest pod. The latest, by `at`, holds."""

    api_version: str = ""
    uid: str = ""
    revision: str = ""
    step_interval: float | None = None  # From the workload's own annotation, which overrides that of a `Process`.
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}  # Only those that matter after the pods are gone.
    pod_labels: dict[str, str] = {}
    pod_annotations: dict[str, str] = {}

    @property
    def key(self) -> str:
        return ""

    def annotation(self, name: str) -> str:
        return (self.pod_annotations | self.annotations).get(f"restart-loss/{name}", "")


class Gap(LastingFact, frozen=True, tag="gap"):
    """Lines of a process's log that are gone for good."""

    process: str
    reason: str

    @property
    def key(self) -> str:
        return f"{self.process}/{self.at!r}"


class Outage(LastingFact, frozen=True, tag="outage"):
    """A source could not be read. The source `exporter` means that the exporter was down or had not caught up."""

    source: str

    @property
    def key(self) -> str:
        return f"{self.source}/{self.at!r}"


class WorkloadTrait(LastingFact, frozen=True, tag="hint"):
    """Something learned about a workload, rather than a run. It lasts as long as its process, if it has one."""

    kind: TraitKind
    process: str = ""
    detail: str = ""

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.process}"


class QueueBehaviour(Fact, frozen=True, tag="queue_behaviour"):
    """A process is a worker of a known framework, and this is what that does with the jobs of a killed worker."""

    process: str
    framework: str
    redelivers_running: bool = False
    redelivers_queued: bool = True
    delay: float | None = None  # Seconds until it delivers a job again; None if that varies too much to say.
    delay_from_delivery: bool = False  # The delay counts from when the worker took the job, not from the death.
    assumption: str = ""  # A sentence, if `redelivers_running` is only the default and the log cannot show the setting.
    prevention: str = ""  # A sentence that names the setting which would have prevented a loss.
    set_per_job: bool = False  # So one job's coming back does not correct the assumption for others.
    infers_starts: bool = False  # Its log marks no start, so which jobs had begun is presumed.
    blind_fix: str = ""  # A sentence on what to change if the worker shows no runs.
    draining: bool = False  # It said that it would end its running jobs before it exits.

    @property
    def key(self) -> str:
        return self.process


class LearnedLine(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One kind of line about a run. A line is of this kind if it has all the words, and the same slot and verb."""

    event: RunEventKind | None  # None for a line that names a run and says nothing about its work.
    slot: str  # What the id is called, such as `job`; or its place among the values with no name, such as `#1`.
    words: tuple[str, ...]
    verb: str | None = None
    lead: int = 0  # The most words that came before the id.
    label: str = ""  # The key or word before the id, as it is written.
    count: int = 0
    example: str = ""  # Users' data.
    pattern: str = ""  # The same as a user's pattern would match it.


class Lesson(Fact, frozen=True, tag="lesson"):
    """A route or a set of job lines that was learned from a workload's log. The latest revision, by `at`, holds."""

    id: str
    container: str
    kind: Literal["route", "lines", "route_without_ids", "lines_without_ids"]
    # Only a sure lesson can page. An unsure one gives suspected harm. The events of any other are ignored.
    state: Literal["sure", "unsure", "dropped", "off"]
    since: float  # Earlier events are ignored, because the lines between were not read.
    name: str  # A route, as the annotation takes it, or what the lines call a run.
    accepted_by: str = ""  # The path of the POST that makes the route's runs.
    missing: tuple[int, ...] = ()  # The statuses that the route has given for unknown ids.
    lines: tuple[LearnedLine, ...] = ()
    known_words: bool = False  # Its wording says that it is about jobs.
    runs: int = 0
    fitting: int = 0  # The runs that were closed, or that were accepted and polled.
    misfits: int = 0  # The runs that were left open, though later ones were closed.
    longest: float = 0.0  # Seconds from a start to its end.
    revision: str = ""  # The last one whose log fitted.
    example: str = ""  # Users' data.

    @property
    def key(self) -> str:
        return self.id

    @property
    def active(self) -> bool:
        return self.state in ("sure", "unsure")


class SavedState(Fact, frozen=True, tag="memo"):
    """What a source or an output wants back after a restart, such as a log cursor. The latest `at` wins.

    It is stored in one transaction with the evidence emitted before it, and kept as long as its process is known or,
    with no process, for the retention time.
    """

    name: str
    body: dict[str, Any]
    process: str = ""

    @property
    def key(self) -> str:
        return f"{self.name}/{self.process}"


class WorkLost(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The work done since the last durable checkpoint. None means unknown."""

    seconds: float | None = None
    steps: int | None = None
    tokens: int | None = None


class Verdict(Fact, frozen=True, tag="verdict"):
    """What a death did to a run, first judged at `at`.

    Of a run's verdicts for one death the last revised one holds, and `cleared` withdraws the earlier ones.
    """

    run: str
    death: str  # Empty for a run that was stranded before watching began.
    died_at: float
    outcome: Outcome
    cause: Cause
    reason: str
    root: str
    revised_at: float
    certainty: Certainty | None = None
    replay: Safety = "unknown"
    tools: tuple[str, ...] | None = None  # None is unknown.
    repeated_tools: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    rests_on_timing: bool = False
    input: str | None = None
    workflow: str | None = None
    work_lost: WorkLost = WorkLost()
    tools_in_flight: tuple[
        str, ...
    ] = ()  # Called without a key since the last checkpoint, so a resume calls them again.
    has_checkpoint: bool = True  # For `stranded`: whether there is anything to resume from.
    result_lost: bool = False  # For `lost`: the run had finished, and only its result is gone.
    due_at: float | None = None  # For `delayed`: when the broker should deliver it again, if that is known.
    overdue_at: float | None = None  # For `delayed`: when it becomes `stranded`.
    prevention: str | None = None  # For `lost`: the setting that would have prevented it.
    redelivered: bool = False  # For `redone`: it was running when it was killed, and its broker brought it back.
    picked_up_after: float | None = None  # Seconds from the dead process's replacement to an unprompted pickup.

    @property
    def key(self) -> str:
        return f"{self.death}/{self.run}/{self.outcome}"

    def merge(self, other: Self) -> Self:
        first = min(self.at, other.at)
        return max(replace(self, at=first), replace(other, at=first), key=lambda v: (v.revised_at, _encoded(v)))


class Suspicion(Fact, frozen=True, tag="suspicion"):
    """Harm that a death probably did, but that cannot be proven. First suspected at `at`; the last revision holds."""

    death: str
    died_at: float
    run: str  # Empty for runs that cannot be named.
    reason: str
    revised_at: float
    count: int = 1  # Of runs. 0 withdraws the suspicion.

    @property
    def key(self) -> str:
        return f"{self.death}/{self.run}"

    def merge(self, other: Self) -> Self:
        first = min(self.at, other.at)
        return max(replace(self, at=first), replace(other, at=first), key=lambda s: (s.revised_at, _encoded(s)))


class CounterIncrement(Fact, frozen=True, tag="tally"):
    """One addition to a counter, kept so that its subject counts only once. `at` is the time of that subject."""

    counter: Counter
    subject: str
    labels: tuple[str, ...]
    counted_at: float
    amount: float = 1

    @property
    def key(self) -> str:
        return f"{self.counter}/{self.subject}"

    def merge(self, other: Self) -> Self:
        return min(self, other, key=lambda increment: (increment.counted_at, _encoded(increment)))


class CounterBase(Fact, frozen=True, tag="carry"):
    """The sum of a counter's increments up to `at`, which lets those increments be forgotten."""

    counter: Counter
    counts: tuple[tuple[tuple[str, ...], float], ...]  # By labels.

    @property
    def key(self) -> str:
        return self.counter

    def merge(self, other: Self) -> Self:
        # After sorting, the greater count for the same labels comes last, so the dict keeps it.
        counts = dict(sorted(self.counts + other.counts))
        return replace(self, at=max(self.at, other.at), counts=tuple(counts.items()))


class RunTally(Fact, frozen=True, tag="run_tally"):
    """How many runs started and finished in one process, in the hour of `at` and up to that time."""

    process: str  # Empty for runs with no recorded owner.
    counts: dict[str, int]

    @staticmethod
    def key_for(process: str, at: float) -> str:
        return f"{process}/{at // 3600:.0f}"

    @property
    def key(self) -> str:
        return self.key_for(self.process, self.at)

    def merge(self, other: Self) -> Self:
        counts = dict(sorted([*self.counts.items(), *other.counts.items()]))  # It keeps the greater, which is last.
        return replace(self, at=max(self.at, other.at), counts=counts)


Evidence = (
    Process
    | Death
    | RunEvent
    | Replicas
    | Rollout
    | WorkloadMetadata
    | Gap
    | Outage
    | WorkloadTrait
    | QueueBehaviour
    | Lesson
    | SavedState
    | Verdict
    | Suspicion
    | CounterIncrement
    | CounterBase
    | RunTally
)


def death_id(process: str, worker: str = "") -> str:
    """Returns a short id that every exporter agrees on. `worker` separates worker deaths in one container."""
    return sha256(f"{process}/{worker}".encode()).hexdigest()[:16]


def _earliest(first: float | None, second: float | None) -> float | None:
    return second if first is None else first if second is None else min(first, second)


def _encoded(fact: Fact) -> bytes:
    return msgspec.json.encode(fact, order="deterministic")


def _encoded_without_seen_at(death: Death) -> bytes:
    return _encoded(replace(death, seen_at=0.0))
