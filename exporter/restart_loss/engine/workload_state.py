"""The engine's state for one workload or group: its evidence, its results, and what is left to judge or save."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import NamedTuple, cast

import msgspec

from restart_loss.engine.run_counts import RunCounter
from restart_loss.evidence import (
    Counter,
    CounterBase,
    CounterIncrement,
    Evidence,
    Fact,
    RunEvent,
    Verdict,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge.audit.findings import Findings
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.not_founds import Explained

EVALUATE_EVERY = 1.0
MAX_UNSAVED_DELETIONS = 50_000
RUN_KEY_PREFIX = "run"  # Stored in the ledger. Other keys begin with the tag of their evidence.


class Entry(NamedTuple):
    """One ledger row: a fact, or all the events of one run. Empty `evidence` deletes the row."""

    workload: Workload
    key: str
    evidence: tuple[Evidence, ...]


class OpenRun(msgspec.Struct, frozen=True, gc=False):
    workload: Workload
    process: str
    saved_at: float
    progressed_at: float
    durable_until: float
    unsaved_steps: int | None
    paused: bool
    shows_checkpoints: bool
    is_work: bool  # Something reports its end, unlike that of a session.
    started_at: float
    held: bool | None  # Whether a broker would deliver it again. None if no event says.
    may_only_wait: bool  # Its start is presumed, and its broker holds it as it holds a job with a countdown.


class FullPass(msgspec.Struct):
    """A pass over every run that is due. After a mass death it takes many ticks, so that other work goes on."""

    runs: list[str]  # Those still to judge, with the next one last.
    changed_from: float
    evaluated: int = 0
    changed: bool = False  # A verdict or a suspicion has.
    next_deadline: float = inf


class WorkloadState:
    def __init__(self, workload: Workload) -> None:
        self.index = EvidenceIndex()
        self.workloads = {workload}
        self.pending: dict[str, list[Verdict]] = {}  # By the root of the tree.
        self.explained: dict[str, list[Explained]] = {}  # By run.
        self.idless_explained: list[Explained] = []
        self.open_runs: dict[str, OpenRun] = {}
        self.open_by_a_guess: set[str] = set()  # These join `open_runs` when their lesson becomes sure.
        self.queued_runs: dict[str, RunEvent] = {}  # Taken by a worker and not begun, each with its `queued` event.
        self.findings: dict[Workload, Findings] = {}  # The audit's latest, since it is too slow for every report.
        self.run_counter = RunCounter(self.index)
        # For each sort of event, the processes that have shown one.
        self.traits_noted: defaultdict[tuple[object, ...], dict[str | Workload, None]] = defaultdict(dict)

        self.unjudged: set[str] = set()
        self.undecided: set[str] = set()  # Runs whose verdict can change with time alone.
        self.overdue_at: dict[str, float] = {}  # For each delayed tree. A replay does not run its clock on for these.
        self.unmeasured: set[str] = set()
        self.uncounted: set[str] = set()
        self.changed_since_evaluation = False
        self.changed_since_report = True
        self.report_now = False  # It has news that should not wait for the next regular report.
        self.idless_undecided = False
        self.awaits_last_lines = False  # Of a dead process whose runs have no ids.
        self.has_shown_ends = False
        self.failed = False  # Judging it raised an exception, so its figures cannot be trusted.
        self.evaluated_at = self.reported_at = -inf
        self.rests_until = -inf  # Until then, the ordinary lines of a run have only that run judged.
        self.next_deadline = inf  # When the first of the undecided runs has waited long enough.
        self.changed_from = inf  # The time of the oldest evidence that has come since the last full pass.
        self.recheck_at = inf  # When to judge the undecided runs again, if facts have come that may shorten their wait.
        self.full_pass: FullPass | None = None  # The one that is under way.
        self.sweep_at: float | None = None

        self.unsaved_runs: set[str] = set()
        self.unsaved_facts: set[tuple[type[Fact], Workload, str]] = set()

    def keep(self, fact: Evidence) -> bool:
        """Adds a fact that names no run, to be stored. Returns whether that changed anything."""
        changed = self.index.add_fact(fact)
        if changed:
            self.unsaved_facts.add((type(fact), fact.workload, fact.key))
            self.changed_since_report = True
        return changed

    def forget(self, fact: Fact) -> None:
        self.index.remove_fact(fact)
        self.unsaved_facts.add((type(fact), fact.workload, fact.key))
        self.changed_since_report = True

    def forget_run(self, run: str) -> None:
        self.run_counter.forget_run(run)
        self.index.remove_run(run)
        self.unsaved_runs.add(run)
        self.changed_since_report = True
        self.explained.pop(run, None)
        self.open_runs.pop(run, None)
        self.open_by_a_guess.discard(run)
        self.queued_runs.pop(run, None)
        self.pending.pop(run, None)
        self.overdue_at.pop(run, None)

    def note_dropped_not_found(self, event: RunEvent) -> None:
        known = self.index.fact(WorkloadTrait, event.workload, "not_founds_shed/")
        if known is None or not known.at <= event.at <= known.until:
            self.keep(WorkloadTrait(event.workload, event.at, event.last + 1, "not_founds_shed"))

    def is_in_counter_base(self, workload: Workload, counter: Counter, at: float) -> bool:
        """Whether something this old has been counted and forgotten already."""
        base = self.index.fact(CounterBase, workload, counter)
        return base is not None and at <= base.at

    def count(self, increment: CounterIncrement) -> None:
        known = self.index.fact(CounterIncrement, increment.workload, increment.key)
        if known is None and not self.is_in_counter_base(increment.workload, increment.counter, increment.at):
            self.keep(increment)

    def count_changed_runs(self) -> None:
        runs, self.uncounted = self.uncounted, set()
        for tally in self.run_counter.count(runs):
            self.keep(tally)

    def bound_unsaved(self) -> None:
        """While the ledger is down, only the list of what to delete from it could grow without end."""
        if len(self.unsaved_runs) > len(self.index.runs) + MAX_UNSAVED_DELETIONS:
            self.unsaved_runs &= self.index.runs.keys()
        deleted = {key for key in self.unsaved_facts if self.index.fact(*key) is None}
        if len(deleted) > MAX_UNSAVED_DELETIONS:
            self.unsaved_facts -= deleted

    def unsaved_entries(self) -> Iterator[Entry]:
        for run in sorted(self.unsaved_runs):  # A database stores rows in order twice as fast.
            events = self.index.runs.get(run, ())
            for workload in self.workloads:
                own = events if len(self.workloads) == 1 else [event for event in events if event.workload == workload]
                yield Entry(workload, f"{RUN_KEY_PREFIX}/{run}", tuple(own))
        for of, workload, key in self.unsaved_facts:
            fact = cast("Evidence | None", self.index.fact(of, workload, key))
            yield Entry(workload, f"{of.tag()}/{key}", (fact,) if fact else ())
