"""Schedules each workload's judging, reporting and clean-up."""

import dataclasses
import heapq
from collections.abc import Callable, Iterable, Iterator
from math import inf

from restart_loss.engine import one_off, retention
from restart_loss.engine.evaluation import EvaluationPass
from restart_loss.engine.intake import Intake
from restart_loss.engine.report import Report, reports_on
from restart_loss.engine.workload_state import EVALUATE_EVERY, MAX_UNSAVED_DELETIONS, Entry, WorkloadState
from restart_loss.engine.workloads import Workloads
from restart_loss.evidence import (
    CounterBase,
    Death,
    Evidence,
    Suspicion,
    Verdict,
    Workload,
)
from restart_loss.judge.blindness import NOT_JUDGED
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.policy import Policy

MAX_ENDED_WORKLOADS = 2000
REPORT_EVERY = 1.0
IDLE_REPORT_EVERY = 60.0
REPORT_EVERY_AFTER_A_DEATH = 5.0
CHECK_OVERDUE_EVERY = 30.0
SWEEP_EVERY = 120.0
LONGEST_BETWEEN_SWEEPS = 1800.0
KEPT_ITEMS_SWEPT_PER_SECOND = 4
RETRY_AFTER_ERROR = 5.0
RUNS_REPORTED_PER_SECOND = 10_000
WORKLOADS_REPORTED_PER_SECOND = 100  # Each second, 500 busy workloads would take a quarter of a core.
LONGEST_REPORT_PAUSE = 5.0
AGES_RENEWED_PER_SECOND = 10
# A verdict takes twice the memory until it is stored, so a long pass lets the ledger catch up, unless that is stuck.
MOST_FACTS_AHEAD_OF_THE_LEDGER = 10_000
LONGEST_WAIT_FOR_THE_LEDGER = 3.0


class Engine:
    """Not thread-safe, except that `reports` may be read at any time: it is replaced, never changed."""

    def __init__(
        self, policy: Policy, *, retention_seconds: float, max_sightings: int, drop: Callable[[str, int], None]
    ) -> None:
        self.policy = policy
        self.now = 0.0
        self._writing_since = -inf  # When the ledger began its latest write.
        self._write_failed = False
        self.reports: dict[Workload, Report] = {}
        self.only: Workload | None = None  # A sidecar holds its group's evidence, but reports only on this one.
        self.on_verdict: list[Callable[[Verdict], None]] = []  # Called when a new outcome is reached here.
        self.on_error: Callable[[Workload, Exception], None] = _reraise  # Called when judging a workload fails.
        self._retention = retention_seconds
        self._workloads = Workloads(drop)
        self._intake = Intake(self._workloads, max_sightings, drop)

    @property
    def workloads(self) -> list[Workload]:
        return list(self._workloads.states)

    @property
    def undecided(self) -> bool:
        return self.is_in_a_pass or any(
            state.undecided or state.unjudged or state.changed_since_evaluation or state.awaits_last_lines
            for state in self._workloads.states.values()
        )

    @property
    def is_in_a_pass(self) -> bool:
        """Whether runs that are due have been left for the next tick."""
        return any(state.full_pass for state in self._workloads.states.values())

    def workload_states(self) -> list[WorkloadState]:
        return self._workloads.distinct_states()

    def state_of_workload(self, workload: Workload) -> WorkloadState | None:
        return self._workloads.states.get(workload)

    def add(self, evidence: Iterable[Evidence], *, stored: bool = False) -> None:
        """Set `stored` for evidence that comes from the ledger, so that it is not written back."""
        self._intake.add(evidence, self.now, stored=stored)

    def evaluate_due(self, now: float) -> None:
        self.now = now
        self._intake.evict_excess_runs(now)
        if (excess := len(self._workloads.ended) - MAX_ENDED_WORKLOADS) > 0:
            self._workloads.forget(
                heapq.nsmallest(excess, self._workloads.ended, key=self._workloads.ended.__getitem__), self.now
            )
        for state in self.workload_states():
            try:
                self._evaluate_if_due(state)
            except Exception as error:
                self._mark_not_judged(state, error)

    def report(self, *, everything: bool = False) -> None:
        """Renews the reports that are due. A death or a verdict makes one due at once."""
        changed = sum(state.changed_since_report for state in self.workload_states())
        busy = sum(bool(state.open_runs) for state in self.workload_states())
        pause = min(max(REPORT_EVERY, changed / WORKLOADS_REPORTED_PER_SECOND), LONGEST_REPORT_PAUSE)
        due = [
            state
            for state in self.workload_states()
            if everything or state.report_now or self._report_is_due(state, pause, busy)
        ]
        if not due and self.reports.keys() <= self._workloads.states.keys():
            return
        reports = {workload: report for workload, report in self.reports.items() if workload in self._workloads.states}
        for state in due:
            for workload in state.workloads:
                reports.pop(workload, None)
            try:
                renewed = self._reports_on(state)
            except Exception as error:
                self._mark_not_judged(state, error)
                renewed = [self.reports.get(workload) or Report(workload) for workload in state.workloads]
            for report in renewed:
                reports[report.workload] = (
                    dataclasses.replace(report, blind=NOT_JUDGED, audit=None) if state.failed else report
                )
            state.reported_at, state.changed_since_report, state.report_now = self.now, False, False
        self.reports = {w: report for w, report in reports.items() if self.only in (None, w)}

    @property
    def unsaved_rows(self) -> int:
        return self._workloads.unsaved_rows

    @property
    def has_unsaved_counts(self) -> bool:
        return self._workloads.has_unsaved_counts

    def take_unsaved(self, rows: float = inf) -> tuple[list[Entry], Callable[[], None]]:
        """Returns the entries to write to the ledger, and a function that puts them back if the write fails."""
        entries, put_back = self._workloads.take_unsaved(rows)
        if not self._write_failed:
            self._writing_since = self.now
        self._write_failed = False

        def on_failure() -> None:
            self._writing_since, self._write_failed = -inf, True
            put_back()

        return entries, on_failure

    def deaths(self) -> list[Death]:
        return sorted(
            (d for state in self.workload_states() for d in state.index.facts(Death)), key=lambda d: (d.at, d.id)
        )

    def verdicts(self) -> Iterator[Verdict]:
        """Yields the current verdicts, pending ones included."""
        for state in self.workload_states():
            for run in state.index.verdicts_on:
                yield from state.index.current_verdicts_on(run).values()
            for pending in state.pending.values():
                yield from pending

    def suspicions(self) -> Iterator[Suspicion]:
        for state in self.workload_states():
            yield from state.index.suspicions()

    def withdrawn(self) -> Iterator[Verdict]:
        """Yields the `lost` verdict of each run that once counted as lost and now does not."""
        for state in self.workload_states():
            index = state.index
            current = (verdict for run in index.verdicts_on for verdict in index.current_verdicts_on(run).values())
            still_lost = {run for v in current if v.outcome == "lost" for run in (v.run, *v.children)}
            once_lost = {v.run: v for v in index.facts(Verdict) if v.outcome == "lost"}
            yield from (verdict for run, verdict in once_lost.items() if run not in still_lost)

    def _reports_on(self, state: WorkloadState) -> list[Report]:
        """A workload that has ended keeps a report only for its deaths, which mean little if it was blind."""
        ended = {} if self.only else one_off.ended_workloads(state, self.now)
        for workload in state.workloads - ended.keys():
            self._workloads.ended.pop(workload, None)
        self._workloads.ended |= ended
        shown = state.workloads - (ended.keys() - {death.workload for death in state.index.deaths} if ended else set())
        harmless = {} if self.only else one_off.harmless_workloads(state, self.now)
        return [
            dataclasses.replace(report, has_ended=True) if report.workload in harmless else report
            for report in (reports_on(state, shown, self.policy, self.now) if shown else ())
        ]

    def _evaluate_if_due(self, state: WorkloadState) -> None:
        due = state.changed_since_evaluation or state.failed
        if state.overdue_at and self.now >= state.evaluated_at + CHECK_OVERDUE_EVERY:
            due = True
        is_waiting = state.undecided or state.idless_undecided or state.awaits_last_lines
        has_waited = is_waiting and not state.failed and self.now >= state.next_deadline
        evaluate_all = has_waited or (due and self.now >= max(state.evaluated_at + EVALUATE_EVERY, state.rests_until))
        evaluate_all |= state.full_pass is not None and not state.failed
        if state.full_pass and len(state.unsaved_facts) > MOST_FACTS_AHEAD_OF_THE_LEDGER:
            evaluate_all &= self.now >= self._writing_since + LONGEST_WAIT_FOR_THE_LEDGER
        if evaluate_all or state.unjudged:
            state.count_changed_runs()
            evaluation = EvaluationPass(state, self.policy, self.now, self._announce)
            evaluation.evaluate_all() if evaluate_all else evaluation.evaluate_changed()
            if evaluation.urgent:
                state.report_now = True
            if evaluation.error:
                raise evaluation.error
            if evaluate_all and state.failed:
                state.failed, state.changed_since_report = False, True
        if state.sweep_at is None:
            state.sweep_at = self.now + SWEEP_EVERY
        elif self.now >= state.sweep_at and not state.full_pass:
            self._sweep(state)

    def _mark_not_judged(self, state: WorkloadState, error: Exception) -> None:
        """A bug that one workload's evidence sets off must not stop the verdicts on the others."""
        if not state.failed:
            state.report_now = True
        state.failed, state.evaluated_at = True, self.now + RETRY_AFTER_ERROR
        self.on_error(min(state.workloads), error)

    def _announce(self, verdict: Verdict) -> None:
        for listener in self.on_verdict:
            listener(verdict)

    def _report_is_due(self, state: WorkloadState, pause: float, busy: int) -> bool:
        waited = self.now - state.reported_at
        least_wait = pause + len(state.index.runs) / RUNS_REPORTED_PER_SECOND
        if state.changed_since_report:
            return waited >= least_wait
        # The audit and the gate go by how long the open runs have lasted.
        if state.open_runs and waited >= least_wait + (busy + len(state.open_runs)) / AGES_RENEWED_PER_SECOND:
            return True
        soon = state.index.deaths_in and len(state.index.runs) < RUNS_REPORTED_PER_SECOND
        return waited >= (REPORT_EVERY_AFTER_A_DEATH if soon else IDLE_REPORT_EVERY)

    def _sweep(self, state: WorkloadState) -> None:
        state.sweep_at = self.now + SWEEP_EVERY
        kept = retention.sweep(state, JudgeContext(state.index, self.policy, self.now), self._retention)
        # Every sweep would look at those again.
        state.sweep_at = self.now + min(SWEEP_EVERY + kept / KEPT_ITEMS_SWEPT_PER_SECOND, LONGEST_BETWEEN_SWEEPS)
        if max(len(state.unsaved_runs), len(state.unsaved_facts)) > MAX_UNSAVED_DELETIONS:
            state.bound_unsaved()
        index = state.index
        if not index.processes and all(isinstance(fact, CounterBase) for fact in index.everything()):
            self._workloads.forget(state.workloads, self.now)
        elif ended := state.workloads & self._workloads.ended.keys():
            self._workloads.forget(ended - {process.workload for process in index.processes.values()}, self.now)


def _reraise(_: Workload, error: Exception) -> None:
    raise error
