"""Caches what the verdicts on a workload's runs have in common, such as settle times, for one moment in time."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import inf, nextafter
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from restart_loss.evidence import (
    Death,
    Lesson,
    Outage,
    Process,
    QueueBehaviour,
    Replicas,
    RunEvent,
    TraitKind,
    Verdict,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge import id_expiry, pickup_wait, polling, shared_state, step_interval, visibility
from restart_loss.judge.evidence_index import EvidenceIndex, known_at
from restart_loss.judge.intervals import Interval, deadline_after, merged
from restart_loss.judge.learned_runs import LearnedRuns
from restart_loss.judge.policy import ABANDONED_AFTER, LONGEST_WAIT_FOR_SUCCESSOR, Policy
from restart_loss.judge.run_state import is_work
from restart_loss.judge.shutdown_ends import ShutdownEnds
from restart_loss.judge.successors import Successors

AFTER_RESTART = 60.0
LONGEST_RESTART_WINDOW = 600.0
LONGEST_WAIT_FOR_LAST_LINES = 30.0
LATE_EVIDENCE = 300.0
FEW_RUNS = 100  # With no more than these, every report works out all its figures anew.
SAMPLE_EVERY = 60.0
T = TypeVar("T")


class JudgeContext:
    def __init__(self, index: EvidenceIndex, policy: Policy, now: float) -> None:
        self.index = index
        self.policy = policy
        self.now = now
        self.next_deadline = inf  # The earliest time at which an answer that was given may change by itself.
        self._windows: dict[str, Interval] = {}
        self._shared: dict[tuple[str, str], bool] = {}
        self._learned_runs: dict[tuple[str, str], LearnedRuns] = {}
        self._shutdown_ends: dict[str, ShutdownEnds] = {}
        self._declared: dict[Workload, float | None] = {}

    def lately(self, name: Hashable, compute: Callable[[], T]) -> T:
        """For a figure that is taken from hundreds of runs, and so moves slowly. No verdict may depend on it."""
        known: dict[Hashable, tuple[float, T]] = self.index.derived("lately", (), dict)
        if len(self.index.runs) <= FEW_RUNS or name not in known or not 0 <= self.now - known[name][0] < SAMPLE_EVERY:
            known[name] = self.now, compute()
        return known[name][1]

    def is_before(self, deadline: float) -> bool:
        """Every wait goes through here, so that the engine knows when to ask again."""
        if self.now < deadline:
            self.next_deadline = min(self.next_deadline, deadline)
        return self.now < deadline

    @property
    def deaths(self) -> list[Death]:
        return self.index.deaths

    @cached_property
    def open_deaths(self) -> dict[str, Death]:
        """The deaths that can still get new verdicts. Older ones cannot, since contrary evidence is being forgotten."""
        span = LONGEST_WAIT_FOR_SUCCESSOR + self.policy.settle + self.policy.not_found_window + LATE_EVIDENCE
        seen = self.index.deaths_as_seen
        first = bisect_left(seen, self.now, key=lambda death: deadline_after(known_at(death), span, self._outages))
        return {death.id: death for death in sorted(seen[first:], key=attrgetter("at", "id"))}

    @cached_property
    def terminations(self) -> list[float]:
        """When termination began for each process that is terminating and has not ended yet."""
        living = self.index.processes_ending_since(inf)
        return [process.terminating_at for process in living if process.terminating_at is not None]

    @cached_property
    def shared_lately(self) -> bool:
        return shared_state.shared_lately(self.index, self.now)

    @cached_property
    def shortest_id_lifetime(self) -> float:
        return id_expiry.shortest_id_lifetime(self.index)

    @cached_property
    def usual_polling_limit(self) -> float | None:
        return polling.usual_polling_limit(self.index, self.now)

    @cached_property
    def oldest_process(self) -> Process | None:
        return next((process for process in self.index.processes_by_start(newest_first=False) if process.main), None)

    def shared(self, death: Death, route: str = "") -> bool:
        """Each learned route, named by its lesson, is judged apart: its neighbours may be rows of a database."""
        if (death.id, route) not in self._shared:
            self._shared[death.id, route] = shared_state.shared_at_death(self.index, death, route)
        return self._shared[death.id, route]

    def lesson_of(self, event: RunEvent) -> Lesson | None:
        """Returns the lesson by which the event was read, if that still holds."""
        lesson = self.index.fact(Lesson, event.workload, event.about.lesson) if event.about.lesson else None
        return lesson if lesson and lesson.active and event.last >= lesson.since else None

    def is_sure(self, event: RunEvent) -> bool:
        return not event.about.lesson or ((lesson := self.lesson_of(event)) is not None and lesson.state == "sure")

    def learned_runs(self, death: Death, lesson: Lesson) -> LearnedRuns:
        if (death.id, lesson.id) not in self._learned_runs:
            self._learned_runs[death.id, lesson.id] = LearnedRuns(self.index, death, lesson)
        return self._learned_runs[death.id, lesson.id]

    def has_trait(self, kind: TraitKind, process: str) -> bool:
        return self.index.has_trait(kind, process)

    def step_interval(self, workload: Workload) -> float | None:
        """Returns the step interval that the user set, by annotation or in the settings."""
        if workload not in self._declared:
            declared = step_interval.declared_interval(self.index, workload)
            self._declared[workload] = declared or self.policy.step_interval
        return self._declared[workload]

    def settle_time(self, workload: Workload, events: Sequence[RunEvent] = ()) -> float:
        interval = self.step_interval(workload)
        if interval is None and events:
            longest = min(max(step_interval.step_intervals(events), default=0), ABANDONED_AFTER)
            return max(self.usual_settle_time, longest)
        return max(self.policy.settle, interval or 0)

    @cached_property
    def usual_settle_time(self) -> float:
        """For a run that has had no long step, if the user has set no step interval."""
        return max(self.policy.settle, self._learned_step_interval or 0)

    def settled_at(self, death: Death, settle_time: float) -> float:
        start = self.replaced_at(death)
        if start is None:
            start = death.at + LONGEST_WAIT_FOR_SUCCESSOR
        return deadline_after(start, settle_time, self._outages)

    def pickup_unlikely_at(self, death: Death, settled_at: float) -> float:
        """When silence has lasted longer than most brokers and leases take to hand a run to another process."""
        if not self.policy.waits_for_pickups:
            return settled_at
        after_death = deadline_after(death.at, pickup_wait.AFTER_DEATH, self._outages)
        replaced = self.replaced_at(death) is not None  # If it never was, the settle time has waited long enough.
        return max(settled_at, after_death, self.settled_at(death, pickup_wait.AFTER_REPLACEMENT) if replaced else 0)

    def pickups_usual_until(self, death: Death, settle_time: float) -> float:
        """The same with no allowance for outages, which delay what we read and not what the workload does."""
        replaced_at = self.replaced_at(death)
        settled_at = (death.at + LONGEST_WAIT_FOR_SUCCESSOR if replaced_at is None else replaced_at) + settle_time
        if not self.policy.waits_for_pickups:
            return settled_at
        return max(settled_at, death.at + pickup_wait.AFTER_DEATH, (replaced_at or 0) + pickup_wait.AFTER_REPLACEMENT)

    def late_pickup_unlikely_at(self, death: Death) -> float:
        """The same, going by the pickups that this workload has shown."""
        return self.settled_at(death, self.learned_pickup_wait) if self.policy.waits_for_pickups else 0.0

    def shutdown_ends(self, death: Death) -> ShutdownEnds:
        if death.id not in self._shutdown_ends:
            self._shutdown_ends[death.id] = ShutdownEnds(self.index, death)
        return self._shutdown_ends[death.id]

    def queue_behaviour(self, death: Death) -> QueueBehaviour | None:
        """Returns that of the dead process, or else that of the latest instance of the same container."""
        return self.behaviour_of(death.workload, death.process, death.container)

    def behaviour_of(self, workload: Workload, process: str, container: str) -> QueueBehaviour | None:
        return self.index.fact(QueueBehaviour, workload, process) or self._behaviours.get((workload, container))

    @cached_property
    def redelivering_deaths(self) -> set[bool]:
        """Holds True if a container's death has shown that running jobs come back, and False if a worker's has.

        All of that death's jobs must have come back, since one alone may have been taken for running by mistake.
        """

        def shows_it(death: Death) -> bool:
            verdicts = self.index.current_verdicts_of(death.id).values()
            return not any(v.outcome == "lost" for v in verdicts) and any(v.redelivered for v in verdicts)

        return self.index.derived(
            "redelivering", (Verdict, Death), lambda: {d.worker is None for d in self.deaths if shows_it(d)}
        )

    def shows_answers(self, workload: Workload) -> bool:
        """Whether its logs show callers asking for ids."""
        return any(trait.workload == workload for trait in self.index.traits_of_kind("shows_answers"))

    @property
    def types_read_for_events(self) -> tuple[type, ...]:
        """What `events_of` depends on."""
        for_lessons = (Verdict,) if self.index.facts(Lesson) else ()
        for_patterns = (Process,) if "shows_pattern_work" in self.index.trait_kinds() else ()
        return RunEvent, WorkloadTrait, Lesson, QueueBehaviour, *for_lessons, *for_patterns

    def events_of(self, run: str) -> Sequence[RunEvent]:
        """Returns the run's events. Those of users' patterns show only that an id existed, until an end has matched.

        The settings may hold another application's pattern for an end, and every run here would then look open.
        """
        events: Sequence[RunEvent] = self.index.runs.get(run, ())
        if any(event.about.lesson for event in events):
            events = self._without_unlearned(run, events)
        reads_a_store = "store_bound" in self.index.trait_kinds()
        if reads_a_store and any(event.source != "store" and is_work(event) for event in events):
            # A broker cannot tell a fetched job from a running one, but the worker's log can.
            events = [event for event in events if event.source != "store" or event.kind != "queued"]
        if self._logging_their_starts:
            events = [e for e in events if not (e.about.presumed and e.process in self._logging_their_starts)]
        if not self._unproven_patterns:
            return events
        return [
            replace(event, source="access")
            if event.about.from_pattern and event.process in self._unproven_patterns
            else event
            for event in events
        ]

    def _without_unlearned(self, run: str, events: Sequence[RunEvent]) -> Sequence[RunEvent]:
        others = [event for event in events if not event.about.lesson and event.kind != "not_found"]
        # Learned lines give way to lines that are known. Unless they are sure, they give way to polls too.
        if any(map(is_work, others)) or (others and not all(map(self.is_sure, events))):
            events = [event for event in events if not (event.about.lesson and event.source == "worker")]
        if any(verdict.outcome == "lost" for verdict in self.index.current_verdicts_on(run).values()):
            return events
        return [event for event in events if not event.about.lesson or self.lesson_of(event)]

    def restart_window(self, death: Death) -> Interval:
        if death.id not in self._windows:
            replaced_at = self.replaced_at(death)
            end = max(death.began_at + LONGEST_RESTART_WINDOW, death.at + AFTER_RESTART)
            if replaced_at is not None:
                serving_at = self._successors(death).serving_again_at(death) or 0
                end = min(max(replaced_at, serving_at if serving_at < end else 0) + AFTER_RESTART, end)
            self._windows[death.id] = death.began_at, end
        return self._windows[death.id]

    def awaits_last_lines(self, death: Death) -> bool:
        """Whether the line that ends a run may be still on its way."""
        fresh = self.is_before(death.seen_at + LONGEST_WAIT_FOR_LAST_LINES)
        return "exporter" in self.sources_down or (fresh and "logs" in self.sources_down)

    def has_gap(self, process: str, since: float) -> bool:
        return any(gap.until >= since for gap in self.index.gaps_in.get(process, ()))

    def is_main(self, process: str) -> bool:
        known = self.index.processes.get(process)
        return known is None or known.main

    def replaced_at(self, death: Death) -> float | None:
        known = self._replaced_at
        if death.id not in known:
            known[death.id] = self._successors(death).replaced_at(death)
        return known[death.id]

    @cached_property
    def _replaced_at(self) -> dict[str, float | None]:
        return self.index.derived("replaced", (Process, Death, Replicas), dict)

    def _successors(self, death: Death) -> Successors:
        """The open deaths, which are asked about far more often, need only the processes of their own time."""
        is_open = death.id in self.open_deaths
        since = next(iter(self.open_deaths.values())).at if is_open else -inf
        key = death.workload, death.container, is_open
        known: dict[object, Successors] = self.index.derived("successors", (Process, Death, Replicas), dict)
        if key not in known or known[key].since > since:
            known[key] = Successors(self.index, death.workload, death.container, since)
        return known[key]

    @cached_property
    def learned_pickup_wait(self) -> float:
        return pickup_wait.learned_wait(self.index)

    @cached_property
    def _behaviours(self) -> dict[tuple[Workload, str], QueueBehaviour]:
        in_order = sorted(self.index.facts(QueueBehaviour), key=lambda behaviour: behaviour.at)
        return {
            (b.workload, process.container): b for b in in_order if (process := self.index.processes.get(b.process))
        }

    @cached_property
    def _logging_their_starts(self) -> set[str]:
        """The workers that print an event line when a fetched job begins, so that no start need be presumed."""

        def has_both(events: Sequence[RunEvent]) -> bool:
            kinds = {(event.kind, event.source) for event in events}
            return ("queued", "worker") in kinds and ("started", "events") in kinds

        workers = (b.process for b in self.index.facts(QueueBehaviour) if self.has_trait("shows_events", b.process))
        return {w for w in workers if any(has_both(self.index.runs[run]) for run in self.index.runs_in.get(w, ()))}

    @cached_property
    def _unproven_patterns(self) -> set[str]:
        return self.index.derived(
            "unproven", (WorkloadTrait, Process), lambda: visibility.processes_with_unproven_patterns(self.index)
        )

    @cached_property
    def _outages(self) -> list[Interval]:
        return merged((outage.at, outage.until) for outage in self.index.facts(Outage))

    @cached_property
    def sources_down(self) -> set[str]:
        begun = (outage for outage in self.index.facts(Outage) if outage.at <= self.now)
        return {outage.source for outage in begun if self.is_before(nextafter(outage.until, inf))}

    @cached_property
    def _learned_step_interval(self) -> float | None:
        def learn() -> float | None:
            runs = step_interval.sample_of_runs(self.index)
            return step_interval.high_quantile([gap for run in runs for gap in step_interval.step_intervals(run)])

        return self.index.derived("steps", (RunEvent, Death), learn)
