"""Forgets old evidence, so that memory and the ledger stay bounded. No counter goes down as a result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from math import inf

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import (
    Counter,
    CounterBase,
    CounterIncrement,
    Death,
    Fact,
    Gap,
    Lesson,
    Outage,
    QueueBehaviour,
    Replicas,
    Rollout,
    RunEvent,
    SavedState,
    Suspicion,
    Verdict,
    Workload,
    WorkloadMetadata,
    WorkloadTrait,
)
from restart_loss.judge.audit.findings import worth_remembering
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.policy import ABANDONED_AFTER, HOUR
from restart_loss.judge.run_state import kind_of, state_after

MAX_DEATHS = 2000
MAX_VERDICTS = 50_000
MAX_ACCEPTED = 10_000
IDLE_IDS_KEPT = 24 * HOUR
_KEPT_WITH_A_DEATH = (Death, Verdict, Suspicion, CounterIncrement)


class Rank(IntEnum):
    """The order in which trees of runs are evicted when there are too many events."""

    UNKNOWN_ID = auto()
    CLOSED = auto()
    JUDGED = auto()
    IDLE_ID = auto()
    OPEN = auto()
    PENDING = auto()


def sweep(state: WorkloadState, context: JudgeContext, retention: float) -> int:
    """Returns how many old trees of runs and how many facts it had to keep."""
    index, now = state.index, context.now
    for workload in state.workloads:
        for trait in worth_remembering(context, workload):
            state.keep(trait)
    # Rules about not-founds look an hour back from a death, for as long as that death is open.
    needed_since = min((death.began_at for death in context.open_deaths.values()), default=now) - HOUR - 60
    old = min(max(now - retention, _overflow(state)), needed_since)
    _fold_into_base(
        state,
        [
            increment
            for increment in index.facts(CounterIncrement)
            if increment.at < (needed_since if increment.counter == "not_founds" else old)
        ],
    )
    old_tallies, bases = state.run_counter.fold(needed_since)
    _forget(state, old_tallies)
    for base in bases:
        state.keep(base)
    _mark_runs_open_in(state, max((gap.until for gap in index.facts(Gap) if gap.until < old), default=None))
    _forget(state, _expired(state, old, needed_since))
    kept, idle_since = 0, max(old, now - IDLE_IDS_KEPT)
    # A tree goes whole: a finished child's side effects still decide whether its root is safe to run again.
    for root, members in index.trees():
        events = index.runs[members[0]]
        if events[-1].at >= needed_since or (
            members[1:] and any(index.runs[run][-1].at >= needed_since for run in members)
        ):
            continue
        kept += 1
        if len(events) == 1 and events[0].kind == "alive" and events[0].at >= idle_since:
            continue  # A polled id, which is the usual case and needs no ranking.
        last = max(event.last for run in members for event in index.runs[run])
        if last >= old and root in index.verdicts_on:
            continue  # It is kept for as long as its verdict.
        rank = rank_of(state, root, members)
        # A run that was stranded before watching began can be much older than its verdict.
        last = max([last, *(v.died_at for run in members for v in index.verdicts_on.get(run, ()) if not v.death)])
        kept_until = needed_since if rank <= Rank.CLOSED else idle_since if rank == Rank.IDLE_ID else old
        if rank != Rank.PENDING and last < min(kept_until, needed_since):
            for run in members:
                state.forget_run(run)
            kept -= 1
    state.traits_noted.clear()
    return kept + sum(len(index.facts(of)) for of in _KEPT_WITH_A_DEATH)


def trim_accepted(state: WorkloadState) -> None:
    """Drops the oldest `accepted` events. This is not reported, since it only makes an inferred loss less likely."""
    accepted = sorted(
        (event for event in state.index.facts(RunEvent) if event.kind == "accepted"), key=lambda event: event.at
    )
    _forget(state, accepted[: -MAX_ACCEPTED // 2])


def rank_of(state: WorkloadState, root: str, members: list[str]) -> Rank:
    index = state.index
    if root in state.pending:
        return Rank.PENDING
    if root in index.unknown_ids and root not in index.verdicts_on:
        return Rank.UNKNOWN_ID
    rank = Rank.CLOSED
    for run in members:
        events, verdicts = index.runs[run], index.current_verdicts_on(run) if run in index.verdicts_on else {}
        if any(verdict.outcome in ("lost", "stranded") for verdict in verdicts.values()):
            return Rank.JUDGED
        if run in index.verdicts_on or run in index.suspicions_on:
            rank = max(rank, Rank.JUDGED)
        state_now = state_after(events)
        if not (state_now.closing or (state_now.waiting and state_now.waiting.kind == "requeued")):
            rank = max(rank, Rank.IDLE_ID if kind_of(events) != "work" else Rank.OPEN)
    return rank


def _mark_runs_open_in(state: WorkloadState, gap_until: float | None) -> None:
    """A run can outlive a gap that is being forgotten, and must not then look complete."""
    for run, events in list(state.index.runs.items()) if gap_until else ():
        first = events[0]
        if gap_until and first.source == "events" and first.at <= gap_until + HOUR and not state_after(events).closing:
            marker = RunEvent(first.workload, first.at, run, "unreadable", "events", first.process)
            if state.index.add_run_event(marker):
                state.unsaved_runs.add(run)


def _overflow(state: WorkloadState) -> float:
    deaths = sorted(death.at for death in state.index.facts(Death))
    judged: list[Verdict | Suspicion] = [*state.index.facts(Verdict), *state.index.facts(Suspicion)]
    verdicts = sorted(one.died_at for one in judged)
    return max(deaths[:-MAX_DEATHS][-1:] + verdicts[:-MAX_VERDICTS][-1:], default=-inf)


def _expired(state: WorkloadState, old: float, needed_since: float) -> Iterator[Fact]:
    index = state.index
    yield from (death for death in index.facts(Death) if death.at < old)
    for process in index.processes.values():
        end = index.end_of(process.id)
        if end is not None and end < (old if process.id in index.deaths_in else needed_since):
            yield process
    yield from (verdict for verdict in index.facts(Verdict) if verdict.died_at < old)
    yield from (suspicion for suspicion in index.facts(Suspicion) if suspicion.died_at < old)
    yield from (event for event in index.facts(RunEvent) if event.at < needed_since)
    yield from (outage for outage in index.facts(Outage) if outage.until < needed_since - ABANDONED_AFTER)
    yield from (rollout for rollout in index.facts(Rollout) if rollout.at < old)
    yield from (gap for gap in index.facts(Gap) if gap.until < old)
    newest = {
        replicas.workload: replicas for replicas in sorted(index.facts(Replicas), key=lambda replicas: replicas.at)
    }
    for replicas in index.facts(Replicas):
        superseded = replicas is not newest[replicas.workload] and newest[replicas.workload].at < needed_since
        if (replicas.at < old or superseded) and (replicas is not newest[replicas.workload] or not index.processes):
            yield replicas
    for trait in index.facts(WorkloadTrait):
        short_lived = trait.kind == "not_founds_shed" or bool(trait.process)
        if trait.process not in index.processes and trait.until < (needed_since if short_lived else old):
            yield trait
    yield from (b for b in index.facts(QueueBehaviour) if b.process not in index.processes and b.at < needed_since)
    yield from (lesson for lesson in index.facts(Lesson) if lesson.at < old)
    yield from (each for each in index.facts(WorkloadMetadata) if each.at < old and not index.processes)
    for saved_state in index.facts(SavedState):
        if saved_state.process not in index.processes and saved_state.at < (
            needed_since if saved_state.process else old
        ):
            yield saved_state


def _forget(state: WorkloadState, facts: Iterable[Fact]) -> None:
    for fact in list(facts):
        state.forget(fact)


def _fold_into_base(state: WorkloadState, increments: list[CounterIncrement]) -> None:
    by_counter: defaultdict[tuple[Workload, Counter], list[CounterIncrement]] = defaultdict(list)
    for increment in increments:
        by_counter[increment.workload, increment.counter].append(increment)
        state.forget(increment)
    for (workload, counter), folded in by_counter.items():
        base = state.index.fact(CounterBase, workload, counter)
        counts = dict(base.counts) if base else {}
        for increment in folded:
            counts[increment.labels] = counts.get(increment.labels, 0) + increment.amount
        state.keep(
            CounterBase(workload, max(increment.at for increment in folded), counter, tuple(sorted(counts.items())))
        )
