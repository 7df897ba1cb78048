"""Sums up what a workload's earlier deaths did to the runs that they found open."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from restart_loss.evidence import (
    Cause,
    Death,
    Lesson,
    Process,
    QueueBehaviour,
    RunEvent,
    StopSettings,
    Suspicion,
    TraitKind,
    Verdict,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge import visibility
from restart_loss.judge.blindness import NO_WORK, blindness
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.deliveries import is_held, is_held_untaken
from restart_loss.judge.policy import RECENT, SKEW, SLACK
from restart_loss.judge.run_state import is_work, state_after

LATEST_DEATHS = 20
SAMPLED_VERDICTS = 50  # Of one death, for what takes a look at the run's events.
# Those that send SIGTERM and wait for the pod's whole grace period. An eviction by the kubelet need not.
ORDERLY: tuple[Cause, ...] = ("rollout", "scale_down", "drain", "preempted", "deleted")


@dataclass
class PastDeath:
    """It does not change once it has been summed up."""

    death: Death
    process: Process | None
    outcomes: Counter[str] = field(default_factory=Counter)  # Of runs that had begun; also `suspected`.
    left_open: bool = False
    longest_open: float = 0.0
    repeated_effects: bool = False
    had_checkpoints: bool = False
    refused_a_caller: bool = False  # Someone asked for a lost run, and it was not found.
    finished_after_sigterm: bool = False
    started_after_sigterm: bool = False
    said_it_drains: bool = False
    resumed_unwarned: bool = False  # From a checkpoint that no SIGTERM can have prompted.
    resumed_on_another_node: bool = False
    prevention: str = ""
    kept_running: int = 0  # Runs that had begun, and that a store showed their broker to hold still.
    due_at: float | None = None  # When the broker was to have delivered those again.

    @cached_property
    def stop(self) -> StopSettings | None:
        return self.process.stop if self.process else None

    @cached_property
    def cut_short(self) -> bool:
        """It was killed well before its pod's own grace period was over, as by `kubectl delete --grace-period=1`."""
        death = self.death
        if not death.forced:  # With `--force` the pod vanishes at once, and no exit is seen.
            return death.cause == "deleted" and death.estimated and death.at <= death.began_at
        return self.stop is not None and death.at < death.began_at + self.stop.grace - SKEW

    @cached_property
    def ran_out_of_grace(self) -> bool:
        return self.death.forced and not self.cut_short

    @cached_property
    def orderly(self) -> bool:
        return self.death.cause in ORDERLY and not self.cut_short

    @cached_property
    def stopped_in_time(self) -> bool:
        death = self.death
        before_the_kill = self.stop is not None and death.at < death.began_at + self.stop.grace - SKEW
        return self.orderly and not death.forced and (before_the_kill or not death.estimated)

    @cached_property
    def destroyed_work(self) -> bool:
        return bool(self.outcomes["lost"] or self.outcomes["stranded"] or self.repeated_effects)

    @cached_property
    def harmed(self) -> bool:
        return self.destroyed_work or bool(self.outcomes["redone"] or self.outcomes["suspected"])

    @cached_property
    def drained(self) -> bool:
        shown = self.finished_after_sigterm or self.said_it_drains
        return self.stopped_in_time and shown and not (self.left_open or self.harmed)

    @cached_property
    def resumed(self) -> bool:
        """A restart in place proves too little: the checkpoint may be on a volume that goes with the pod."""
        return bool(self.outcomes["resumed"]) and not (self.harmed or self.death.in_place)


def past_deaths(context: JudgeContext, workload: Workload, pending: Iterable[Verdict] = ()) -> list[PastDeath]:
    """Oldest first: the latest that touched a run, and the latest of the others."""
    index = context.index
    sources = Death, Process, RunEvent, Verdict, Suspicion, WorkloadTrait, QueueBehaviour, Lesson
    known: dict[Workload, tuple[object, list[PastDeath]]] = index.derived("past deaths", sources, dict)
    waiting: defaultdict[str, list[Verdict]] = defaultdict(list)
    for verdict in pending:
        waiting[verdict.death].append(verdict)
    # All that is read of the pending verdicts, which are not evidence.
    read = {death: (len(each), [v.run for v in each[:SAMPLED_VERDICTS]]) for death, each in waiting.items()}
    if workload not in known or known[workload][0] != read:
        deaths = [
            _summed_up(context, death, [*index.current_verdicts_of(death.id).values(), *waiting[death.id]], suspected)
            for death, suspected in _latest_deaths(context, workload, set(read))
        ]
        known[workload] = read, deaths
    return known[workload][1]


def after_past_sigterms(context: JudgeContext, workload: Workload) -> Iterator[tuple[Death, TraitKind]]:
    """Yields what the processes of the same deaths went on doing once they had been told to stop."""
    for death, _ in _latest_deaths(context, workload, set()):
        if (past := PastDeath(death, context.index.processes.get(death.process))).orderly:
            yield from ((death, kind) for kind in sorted(_after_sigterm(context, past)))


def _latest_deaths(context: JudgeContext, workload: Workload, awaited: set[str]) -> list[tuple[Death, int]]:
    """Each comes with its number of suspected runs. `awaited` holds the deaths with pending verdicts."""
    suspected: Counter[str] = Counter()
    for suspicion in context.index.suspicions():
        suspected[suspicion.death] += suspicion.count
    chosen: list[tuple[Death, int]] = []
    busy = 0
    for death in reversed(context.deaths):
        if death.workload == workload and context.is_main(death.process):
            touched = context.index.current_verdicts_of(death.id) or death.id in awaited or suspected[death.id]
            is_busy = bool(touched) or context.has_trait("finished_after_sigterm", death.process)
            if is_busy or len(chosen) < LATEST_DEATHS:
                chosen.append((death, suspected[death.id]))
            if (busy := busy + is_busy) == LATEST_DEATHS:
                break
    return chosen[::-1]


def could_show_runs(context: JudgeContext, death: Death) -> bool:
    """Whether a death with no verdict is thereby known to have found its process idle."""
    index, process = context.index, context.index.processes.get(death.process)
    if not context.is_main(death.process):
        return True
    if process is None or any(suspicion.death == death.id for suspicion in index.suspicions()):
        return False
    traits = visibility.traits_of_revisions(index, death.workload, [process], death.at)
    if blind := visibility.silent_worker(index, [process], traits) or blindness(traits):
        return blind.reason == NO_WORK
    return bool(traits & {"shows_work", "store_bound"}) and not context.has_gap(death.process, death.began_at - RECENT)


def _summed_up(context: JudgeContext, death: Death, verdicts: list[Verdict], suspected: int) -> PastDeath:
    index = context.index
    past = PastDeath(death, index.processes.get(death.process))
    past.outcomes.update(verdict.outcome for verdict in verdicts if verdict.outcome != "delayed")
    past.outcomes["suspected"] = suspected
    past.repeated_effects = any(verdict.repeated_tools for verdict in verdicts)
    past.prevention = next((verdict.prevention for verdict in verdicts if verdict.prevention), "")
    past.had_checkpoints = context.has_trait("shows_durable_checkpoints", death.process)
    behaviour = index.fact(QueueBehaviour, death.workload, death.process)
    past.said_it_drains = bool(behaviour and behaviour.draining and death.detail.get("exit_code") == "0")
    for verdict in verdicts[:SAMPLED_VERDICTS]:
        _add_run(context, past, verdict)
    if past.orderly:
        late = _after_sigterm(context, past)
        past.finished_after_sigterm = "finished_after_sigterm" in late
        past.started_after_sigterm = "started_after_sigterm" in late
    return past


def _add_run(context: JudgeContext, past: PastDeath, verdict: Verdict) -> None:
    death, events = past.death, context.events_of(verdict.run)
    work = [e for e in events if e.process in (death.process, "") and is_work(e) and e.at <= death.at + SLACK]
    state = state_after(work)
    past.had_checkpoints |= state.checkpoint is not None
    held = verdict.outcome == "delayed" and is_held(events)
    only_waited = held and is_held_untaken(context.index.runs[verdict.run])
    if state.start and not state.closing and not (state.start.about.presumed and (past.said_it_drains or only_waited)):
        past.left_open = True
        if held:
            past.kept_running += 1
            past.due_at = max(filter(None, (past.due_at, verdict.due_at)), default=None)
        if not state.pause:
            past.longest_open = max(past.longest_open, death.at - max(state.start.at, state.resumed_at))
    elif state.waiting and verdict.outcome in ("lost", "pending") and _infers_starts(context, death):
        # It only seemed to wait, behind a job with a countdown. It began when its broker let go of it.
        began_at = max((e.at for e in events if e.kind == "released" and e.at <= death.at), default=state.waiting.at)
        past.left_open, past.longest_open = True, max(past.longest_open, death.at - began_at)
    past.refused_a_caller |= verdict.outcome == "lost" and verdict.run in context.index.not_found_runs
    if verdict.outcome == "resumed":
        saved_before = any(event.kind == "checkpoint" and event.at < death.began_at for event in work)
        past.resumed_unwarned |= death.cause not in ORDERLY or saved_before
        holders = (context.index.processes.get(event.process) for event in events if is_work(event))
        past.resumed_on_another_node |= len({process.node for process in holders if process and process.node}) > 1


def _infers_starts(context: JudgeContext, death: Death) -> bool:
    behaviour = context.queue_behaviour(death)
    return behaviour is not None and behaviour.infers_starts and behaviour.redelivers_queued


def _after_sigterm(context: JudgeContext, past: PastDeath) -> set[TraitKind]:
    """What the process went on doing once it had been told to stop."""
    index, death = context.index, past.death
    kinds: tuple[TraitKind, ...] = ("finished_after_sigterm", "started_after_sigterm")
    found = {kind for kind in kinds if context.has_trait(kind, death.process)}
    # `began_at` is cut to the second, so this is the latest that SIGTERM was due.
    told_at = death.began_at + 1 + ((past.stop.pre_stop or 0) if past.stop else 0)
    finished_across = 0
    for run in index.runs_in.get(death.process, ()):
        if index.runs[run][-1].at < told_at:
            continue
        state = state_after([e for e in context.events_of(run) if e.process == death.process and is_work(e)])
        start, end = state.start, state.closing
        if start and start.at >= told_at + SKEW and run not in index.parent and not start.about.presumed:
            found.add("started_after_sigterm")
        if end and end.at >= told_at:
            finished_across += bool(start and start.at < told_at and run not in index.parent)
            # One run that ends just then may only have been lucky.
            if end.at >= told_at + 1 or finished_across > 1:
                found.add("finished_after_sigterm")
    return found
