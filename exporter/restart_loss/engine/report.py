"""The figures of each workload, as the outputs show them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from math import inf

from msgspec.structs import replace

from restart_loss.engine import correlation as correlations
from restart_loss.engine import exposure, run_counts
from restart_loss.engine.loss_details import Loss, describe_losses
from restart_loss.engine.recent_harm import by_outcome, recent_harm
from restart_loss.engine.workload_state import OpenRun, WorkloadState
from restart_loss.evidence import (
    Counter,
    CounterBase,
    CounterIncrement,
    Death,
    Gap,
    Lesson,
    Rollout,
    RunEvent,
    RunTally,
    TraitKind,
    Verdict,
    Workload,
    WorkloadMetadata,
)
from restart_loss.judge import step_interval, visibility
from restart_loss.judge.audit import past_deaths
from restart_loss.judge.audit.findings import Findings, findings_on
from restart_loss.judge.audit.risk import Assessment, assess
from restart_loss.judge.blindness import Blindness, blindness
from restart_loss.judge.context import FEW_RUNS, JudgeContext
from restart_loss.judge.correlation import Correlation
from restart_loss.judge.deliveries import is_held, is_held_untaken
from restart_loss.judge.policy import ABANDONED_AFTER, HOUR, RECENT, Policy
from restart_loss.judge.run_state import kind_of, state_after

Labels = tuple[str, ...]
_Counters = dict[tuple[Workload, Counter], dict[Labels, float]]
NEVER = -inf
AUDIT_EVERY = 10.0


@dataclass(frozen=True, slots=True)
class Report:
    """One workload's figures. None means that the evidence cannot show a figure, which is not the same as zero."""

    workload: Workload
    has_ended: bool = False  # It was a one-off and did no harm, so it has no series any more.
    processes: int = 0
    recently_lost: int = 0
    recent_losses: dict[Labels, int] = field(default_factory=dict)  # The same runs, by loss and cause.
    losses: list[Loss] = field(default_factory=list)  # The same losses, and the rollouts with a surge.
    metadata: WorkloadMetadata | None = None
    recently_suspected: int = 0
    recent_runs: dict[Labels, int] = field(default_factory=dict)  # By outcome, certainty and cause.
    recent_repeated_effects: int = 0
    recent_rollouts: int = 0
    rollout_runs: dict[Labels, int] = field(default_factory=dict)  # Harmed by the latest rollout, by outcome.
    recent_gaps: int = 0
    pending: int = 0
    counters: dict[Counter, dict[Labels, float]] = field(default_factory=dict)
    run_counts: dict[str, int] = field(default_factory=dict)  # See `run_counts.totals`.
    open_runs: int | None = None
    runs_at_risk: int | None = None
    oldest_save: float | None = None  # When the run furthest behind last saved. Infinite with no open run.
    lag_steps: int | None = None
    step_interval: float | None = None
    correlation: Correlation | None = None
    rollouts_with_a_surge: list[str] = field(default_factory=list)  # Named as their losses are.
    blind: Blindness | None = None
    durability: visibility.Durability | None = None
    shared_state: bool = False
    memory_sessions: bool = False
    unread_lines: tuple[str, ...] = ()  # Why lines with the marker of event lines were not read.
    lessons: tuple[Lesson, ...] = field(default=(), repr=False)  # They hold users' data: only the API may show them.
    recent_forced_deaths: int = 0
    recent_idle_forced_deaths: int = 0  # Those of them that are known to have held no run.
    audit: Assessment | None = None
    exposed: tuple[exposure.Exposure, ...] = ()  # The runs that an orderly stop of their pods would harm.

    @property
    def shows_harm(self) -> bool:
        judged = any(outcome != "pending" for outcome, *_ in self.recent_runs)
        return bool(judged or self.recently_suspected or self.rollouts_with_a_surge)

    def runs_harmed_by_stopping(self, pod_uid: str) -> int:
        """How many runs a rollout, scale-down or drain of this pod would harm, including those of no known pod."""
        return sum(one.runs for one in self.exposed if one.pod_uid in (pod_uid, ""))

    def checkpoint_lag(self, now: float) -> float | None:
        return None if self.oldest_save is None else max(now - self.oldest_save, 0.0)


def reports_on(state: WorkloadState, workloads: Iterable[Workload], policy: Policy, now: float) -> Iterator[Report]:
    context = JudgeContext(state.index, policy, now)
    _update_open_runs(state, context)
    correlated = correlations.around_restarts(state, context)
    latest_deaths = [death for death in state.index.deaths_since(now - RECENT) if death.at > now - RECENT]
    for workload in workloads:
        traits = visibility.current_traits(state.index, workload, now)
        harm = recent_harm(state.index, workload, now)
        pending = [v for verdicts in state.pending.values() for v in verdicts if v.workload == workload]
        recent_pending = [verdict for verdict in pending if verdict.at > now - RECENT]
        open_runs = list(_open_runs(state, context, workload))
        running = [run for run in open_runs if not run.paused and run.shows_checkpoints]
        sees_runs = bool(traits & {"shows_work", "store_bound", "memory_sessions"})
        sees_checkpoints = bool(traits & {"shows_events", "store_checkpoints", "shows_durable_checkpoints"})
        last_death = next((death for death in reversed(context.deaths) if death.workload == workload), None)
        blind = visibility.silent_worker(
            state.index, visibility.current_processes(state.index, workload), traits
        ) or blindness(traits)
        findings = _findings(state, context, workload, traits, blind, open_runs, pending)
        audit = assess(findings)
        unkept = exposure.queued_without_a_copy(state, context, workload)
        forced = [death for death in latest_deaths if death.workload == workload and death.forced]
        awaited = {verdict.death for verdict in pending} if forced else set()
        idle = (d for d in forced if d.id not in awaited and not state.index.current_verdicts_of(d.id))
        surges = correlations.rollouts_with_a_surge(state, context, harm.restarts)
        causes = dict.fromkeys(surges, "rollout") | {loss.name: loss.cause for loss in harm.losses}
        yield Report(
            workload=workload,
            processes=sum(p.workload == workload and p.main for p in state.index.processes_ending_since(inf)),
            recently_lost=harm.lost_trees,
            recent_losses=harm.by_loss,
            losses=describe_losses(state.index, workload, causes, harm.restarts, harm.lost, now)
            if surges
            else harm.losses,
            metadata=state.index.fact(WorkloadMetadata, workload, ""),
            recently_suspected=sum(
                s.count for s in state.index.suspicions() if s.workload == workload and s.at > now - RECENT
            ),
            recent_runs=harm.by_outcome | by_outcome(recent_pending),
            recent_repeated_effects=harm.repeated_effects,
            recent_rollouts=sum(r.workload == workload and r.at > now - RECENT for r in state.index.facts(Rollout))
            or int(any(death.workload == workload and death.cause == "rollout" for death in latest_deaths)),
            rollout_runs=harm.rollout_runs,
            recent_gaps=sum(g.workload == workload and g.until > now - RECENT for g in state.index.facts(Gap)),
            pending=len(pending),
            counters=_counters(state, workload),
            run_counts=_run_counts(state, workload),
            open_runs=len(open_runs) if sees_runs else None,
            runs_at_risk=sum(run.durable_until < now for run in open_runs) + len(unkept) if sees_runs else None,
            oldest_save=min((run.saved_at for run in running), default=inf) if sees_checkpoints else None,
            lag_steps=max((run.unsaved_steps or 0 for run in running), default=0) if "shows_steps" in traits else None,
            step_interval=context.step_interval(workload) or (_learned_interval(context) if sees_checkpoints else None),
            correlation=correlated if last_death and last_death.at > now - HOUR else None,
            rollouts_with_a_surge=surges,
            blind=blind,
            durability=visibility.durability(traits),
            shared_state=context.shared_lately,
            memory_sessions="memory_sessions" in traits,
            unread_lines=_unread_lines(state, workload, now),
            lessons=tuple(
                sorted((one for one in state.index.facts(Lesson) if one.workload == workload), key=lambda one: one.id)
            ),
            recent_forced_deaths=len(forced),
            recent_idle_forced_deaths=sum(past_deaths.could_show_runs(context, death) for death in idle),
            audit=audit,
            exposed=exposure.exposed_runs(context, findings, open_runs, unkept),
        )


def _findings(
    state: WorkloadState,
    context: JudgeContext,
    workload: Workload,
    traits: set[TraitKind],
    blind: Blindness | None,
    open_runs: list[OpenRun],
    pending: list[Verdict],
) -> Findings:
    known, index = state.findings.get(workload), state.index
    if known and len(index.runs) > FEW_RUNS and context.now < known.at + AUDIT_EVERY and known.blind == blind:
        return known
    begun = (run for run in open_runs if run.is_work and not (run.paused or run.may_only_wait))
    working = [run for run in begun if index.end_of(run.process) is None]
    state.findings[workload] = findings_on(
        context,
        workload,
        traits,
        blind,
        pending,
        longest_open=max((context.now - run.started_at for run in working), default=0),
        misrouted=any(one.explanation == "misrouted" for ones in state.explained.values() for one in ones),
    )
    return state.findings[workload]


def _update_open_runs(workload_state: WorkloadState, context: JudgeContext) -> None:
    """Updates `open_runs` for the runs whose events or verdicts changed."""
    index = workload_state.index
    patterns_see_checkpoints = "shows_durable_checkpoints" in index.trait_kinds()
    runs, workload_state.unmeasured = workload_state.unmeasured, set()
    for run in runs:
        workload_state.open_runs.pop(run, None)
        workload_state.open_by_a_guess.discard(run)
        workload_state.queued_runs.pop(run, None)
        events = context.events_of(run)
        if not events or (state := state_after(events)).closing or not (latest := state.latest):
            continue
        if state.waiting:
            if state.waiting.kind == "queued":
                workload_state.queued_runs[run] = state.waiting
            continue
        if not context.is_sure(latest):
            workload_state.open_by_a_guess.add(run)
            continue
        run_kind = kind_of(events)
        if run_kind == "id" and not index.has_trait("memory_sessions", latest.process):
            continue
        if run in index.verdicts_on and any(
            verdict.outcome in ("lost", "stranded", "delayed") and latest.at <= verdict.at
            for verdict in index.current_verdicts_on(run).values()
        ):
            continue
        if run in index.parent and any(
            verdict.outcome in ("lost", "stranded") and run in verdict.children and latest.at <= verdict.at
            for verdict in index.current_verdicts_on(index.root(run)).values()
        ):
            continue
        saved = state.checkpoint
        saved_step = saved.step if saved else 0
        workload_state.open_runs[run] = OpenRun(
            workload=latest.workload,
            process=latest.process,
            # Time spent paused does not count as checkpoint lag.
            saved_at=max(state.saved_at, state.resumed_at),
            progressed_at=latest.at if run_kind == "work" else max(event.last for event in events),
            durable_until=inf if state.is_durable(inf) else (saved.about.ttl or inf) if saved else NEVER,
            unsaved_steps=None if state.step is None or saved_step is None else max(state.step - saved_step, 0),
            paused=state.pause is not None,
            shows_checkpoints=latest.source in ("events", "store")
            or (latest.about.from_pattern and patterns_see_checkpoints),
            is_work=run_kind == "work",
            started_at=max(state.start.at if state.start else state.turn_began_at, state.resumed_at),
            held=is_held(events),
            may_only_wait=latest.about.presumed and is_held_untaken(index.runs[run]),
        )


def _open_runs(workload_state: WorkloadState, context: JudgeContext, workload: Workload) -> Iterator[OpenRun]:
    """Yields the workload's open runs, and counts the idle ones as abandoned instead.

    A run whose process is gone is left out, unless its verdict is pending.
    """
    index, idle_since = workload_state.index, context.now - ABANDONED_AFTER
    is_gone = cache(lambda process: process in index.runs_in and process and index.end_of(process) is not None)
    for run, state in workload_state.open_runs.items():
        pending = workload_state.pending.get(index.root(run) if run in index.parent else run, ())
        if pending and not pending[0].death:
            continue  # No living process has touched it, so a death could not harm it.
        if state.workload != workload or (not pending and is_gone(state.process)):
            continue
        if state.paused or state.progressed_at > idle_since:
            # A run that waits for its verdict is not working, so it does not fall behind its checkpoint.
            yield replace(state, shows_checkpoints=False) if pending else state
        elif state.shows_checkpoints:
            at = state.progressed_at + ABANDONED_AFTER
            workload_state.count(CounterIncrement(workload, at, "abandoned", f"{run}/{at!r}", (), context.now))


def _unread_lines(state: WorkloadState, workload: Workload, now: float) -> tuple[str, ...]:
    kinds: tuple[TraitKind, ...] = ("unread_event_lines", "marker_without_event")
    reasons = {
        trait.detail
        for kind in kinds
        for trait in state.index.traits_of_kind(kind)
        if trait.workload == workload and (state.index.end_of(trait.process) is None or trait.until > now - HOUR)
    }
    return tuple(sorted(reasons))


def _counters(state: WorkloadState, workload: Workload) -> dict[Counter, dict[Labels, float]]:
    def bases() -> _Counters:
        # The tallies are part of `run_counts`.
        own = (base for base in state.index.facts(CounterBase) if base.counter != "run_tallies")
        return {(base.workload, base.counter): dict(base.counts) for base in own}

    def add(counters: _Counters, increment: CounterIncrement) -> _Counters:
        counts = counters.setdefault((increment.workload, increment.counter), {})
        counts[increment.labels] = counts.get(increment.labels, 0) + increment.amount
        return counters

    counters = state.index.accumulated("counters", CounterIncrement, (CounterBase,), bases, add)
    return {counter: dict(counts) for (of, counter), counts in counters.items() if of == workload}


def _run_counts(state: WorkloadState, workload: Workload) -> dict[str, int]:
    index = state.index
    return index.derived(("run counts", workload), (RunTally, CounterBase), lambda: run_counts.totals(index, workload))


def _learned_interval(context: JudgeContext) -> float | None:
    def learn() -> float | None:
        runs = step_interval.sample_of_runs(context.index)
        return step_interval.high_quantile([gap for run in runs for gap in step_interval.save_intervals(run)])

    return context.lately("saves", lambda: context.index.derived("saves", (RunEvent, Death), learn))
