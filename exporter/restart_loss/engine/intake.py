"""Files incoming evidence under its workload, within the limits, and marks what must be judged and stored again."""

from collections.abc import Callable, Iterable
from math import inf

from msgspec.structs import replace

from restart_loss.engine import eviction, retention
from restart_loss.engine.workload_state import EVALUATE_EVERY, WorkloadState
from restart_loss.engine.workloads import Workloads
from restart_loss.evidence import (
    CounterBase,
    CounterIncrement,
    Death,
    Evidence,
    Gap,
    Lesson,
    Outage,
    Process,
    Replicas,
    Rollout,
    RunEvent,
    SavedState,
    Suspicion,
    Verdict,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge.policy import SLACK
from restart_loss.judge.visibility import traits_of

MAX_UNKNOWN_IDS = 10_000
MAX_IDLESS = 20_000


class Intake:
    def __init__(self, workloads: Workloads, max_sightings: int, drop: Callable[[str, int], None]) -> None:
        self._workloads = workloads
        self._max_sightings = max_sightings
        self._drop = drop
        self._now = 0.0
        self._run_events = 0  # An upper bound, which `evict_excess_runs` recounts.

    def add(self, evidence: Iterable[Evidence], now: float, *, stored: bool) -> None:
        self._now = now
        workload, state = None, None
        for item in evidence:
            if state is None or item.workload is not workload:
                workload = item.workload
                state = self._workloads.states.get(workload) or self._workloads.admit(workload, stored)
                if state is None:
                    continue
            if type(item) is RunEvent and item.run:
                self._add_run_event(state, item, stored)
            else:
                self._add_fact(state, item, stored)
                state = None  # The fact may have merged this workload's state into that of its group.

    def _add_run_event(self, state: WorkloadState, event: RunEvent, stored: bool) -> None:
        index, run = state.index, event.run
        if event.kind == "alive" and index.extend_last_answer(event):
            if event.about.lesson:  # It may have become recent enough for its lesson.
                state.uncounted.add(run)
            if event.about.lesson or run in state.open_runs:
                state.unmeasured.add(run)
        elif event.kind == "not_found" and len(index.unknown_ids) >= MAX_UNKNOWN_IDS and run not in index.runs:
            return self._drop_not_found(state, event)
        elif index.add_run_event(event):
            self._run_events += 1
            state.uncounted.add(run)
            state.unmeasured.add(run)
        else:
            return None
        if event.kind == "not_found" or (index.deaths and event.at <= index.deaths[-1].at + SLACK):
            state.rests_until = -inf
        if event.at < state.changed_from:
            state.changed_from = event.at
        state.unjudged.add(run)
        state.changed_since_evaluation = state.changed_since_report = True
        if stored:
            return None
        state.unsaved_runs.add(run)
        return self._note_traits(state, event)

    def _note_traits(self, state: WorkloadState, event: RunEvent) -> None:
        about = event.about
        signature = (
            event.kind,
            event.source,
            about.session_scope,
            about.from_pattern,
            about.lesson,
            not about.idempotency_key,
        )
        noted, owner = state.traits_noted[signature], event.process or event.workload
        if owner not in noted:
            noted[owner] = None
            for trait in traits_of(event):
                self._add_fact(state, WorkloadTrait(event.workload, event.at, event.at, trait, event.process), False)

    def _add_fact(self, state: WorkloadState, fact: Evidence, stored: bool) -> None:
        index, workload = state.index, fact.workload
        if isinstance(fact, RunEvent) and len(index.facts(RunEvent)) >= MAX_IDLESS:
            if fact.kind == "not_found":
                return self._drop_not_found(state, fact)
            retention.trim_accepted(state)
        if isinstance(fact, Death) and self._is_forgotten(state, fact) and fact.worker is None:
            known = index.processes.get(fact.process)
            fact = replace(known, ended_at=fact.at) if known else fact
        if self._is_forgotten(state, fact) or not (index.add_fact(fact) if stored else state.keep(fact)):
            return None
        if isinstance(fact, SavedState):
            return None
        state.changed_since_evaluation = state.changed_since_report = True
        state.rests_until = -inf
        if isinstance(fact, Process | Death | Replicas | Gap | Outage):
            state.next_deadline = min(state.next_deadline, state.recheck_at)
        if isinstance(fact, Death | Gap):
            state.changed_from = min(state.changed_from, fact.at)
        if isinstance(fact, Death):
            state.evaluated_at = min(state.evaluated_at, self._now - EVALUATE_EVERY)
            state.report_now = True
        elif isinstance(fact, Verdict):
            state.unjudged.add(fact.run)
            state.unmeasured.add(fact.run)
            state.report_now = True
        elif isinstance(fact, Process) and len(index.processes) == 1:
            state.unjudged |= index.runs.keys()  # A store may have shown runs from before this process.
        elif isinstance(fact, Lesson):
            state.unmeasured |= state.open_runs.keys() | state.open_by_a_guess
        elif isinstance(fact, Suspicion):
            state.report_now = True
        elif isinstance(fact, RunEvent) and not stored:
            self._note_traits(state, fact)
        elif isinstance(fact, WorkloadTrait) and fact.kind == "shows_ends" and not state.has_shown_ends:
            state.has_shown_ends = True
            state.unmeasured |= index.runs.keys()  # Runs that patterns had matched may now count as open.
        elif isinstance(fact, CounterBase):
            for increment in [
                increment
                for increment in index.facts(CounterIncrement)
                if state.is_in_counter_base(increment.workload, increment.counter, increment.at)
            ]:
                state.forget(increment)
        if not stored and (new_increment := self._increment(fact)):
            state.count(new_increment)
        if isinstance(fact, Process) and fact.group:
            self._merge_states(workload, self._workloads.groups.setdefault((workload.namespace, fact.group), workload))
        return None

    def _increment(self, fact: Evidence) -> CounterIncrement | None:
        if isinstance(fact, Death):
            return CounterIncrement(fact.workload, fact.at, "deaths", fact.id, (fact.cause,), self._now)
        if isinstance(fact, Rollout):
            return CounterIncrement(fact.workload, fact.at, "rollouts", fact.key, (), self._now)
        if isinstance(fact, Gap):
            return CounterIncrement(fact.workload, fact.at, "gaps", fact.key, (), self._now)
        return None

    def _is_forgotten(self, state: WorkloadState, fact: Evidence) -> bool:
        if isinstance(fact, CounterIncrement):
            return state.is_in_counter_base(fact.workload, fact.counter, fact.at)
        return isinstance(fact, Death) and state.is_in_counter_base(fact.workload, "deaths", fact.at)

    def _drop_not_found(self, state: WorkloadState, event: RunEvent) -> None:
        self._drop("unknown_ids", 1)
        state.note_dropped_not_found(event)

    def _merge_states(self, workload: Workload, other: Workload) -> None:
        joining, joined = (
            self._workloads.states[workload],
            self._workloads.states.setdefault(other, self._workloads.states[workload]),
        )
        if joining is joined:
            return
        joined.workloads |= joining.workloads
        joined.unsaved_runs |= joining.unsaved_runs
        joined.unsaved_facts |= joining.unsaved_facts
        self._workloads.states.update(dict.fromkeys(joining.workloads, joined))
        self.add(list(joining.index.everything()), self._now, stored=True)

    def evict_excess_runs(self, now: float) -> None:
        if self._run_events <= self._max_sightings:
            return
        states = self._workloads.distinct_states()
        self._run_events = sum(state.index.count_run_events() for state in states)
        if self._run_events > self._max_sightings * 0.95:
            self._run_events = eviction.evict(states, int(self._max_sightings * 0.8), now, self._drop)
