"""Says which of the runs that a workload holds now would be harmed if their pods were stopped in an orderly way."""

from collections import Counter
from collections.abc import Iterable
from math import inf
from typing import Literal, NamedTuple

from restart_loss.engine.workload_state import OpenRun, WorkloadState
from restart_loss.evidence import RunEvent, Workload
from restart_loss.judge.audit.findings import Findings
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.deliveries import STORE_LAG, is_held
from restart_loss.judge.policy import ABANDONED_AFTER

Harm = Literal["lost", "stranded", "redone"]


class Exposure(NamedTuple):
    pod_uid: str  # Empty for the runs of a store that names no owner.
    harm: Harm
    runs: int


def exposed_runs(
    context: JudgeContext, found: Findings, open_runs: list[OpenRun], queued: list[RunEvent]
) -> tuple[Exposure, ...]:
    waits = _first_waits(open_runs)
    harms = [(run.process, harm_to(context, found, run, beside_a_wait=run.process in waits)) for run in open_runs]
    harms += ((event.process, "lost") for event in queued)
    processes = context.index.processes
    counts = Counter((processes[name].uid if name in processes else "", harm) for name, harm in harms if harm)
    return tuple(Exposure(uid, harm, runs) for (uid, harm), runs in sorted(counts.items()))


def queued_without_a_copy(state: WorkloadState, context: JudgeContext, workload: Workload) -> list[RunEvent]:
    """The runs that wait in a living worker, and that no broker would deliver again."""
    index, found, waits = context.index, [], _first_waits(state.open_runs.values() if state.queued_runs else ())
    for run, event in state.queued_runs.items():
        process = index.processes.get(event.process)
        if event.workload != workload or not process or index.end_of(process.id) is not None:
            continue
        behaviour = context.behaviour_of(workload, process.id, process.container)
        kept = is_held(index.runs[run])
        if kept is None and event.at > waits.get(process.id, inf):
            kept = False  # It has left its broker, so it runs in the slot that the waiting job seems to fill.
        elif kept is None:
            # A learned line does not tell a broker's queue from one in memory.
            kept = behaviour.redelivers_queued if behaviour else not event.about.lesson
        if not kept and context.is_sure(event) and event.at > context.now - ABANDONED_AFTER:
            found.append(event)
    return found


def _first_waits(open_runs: Iterable[OpenRun]) -> dict[str, float]:
    """For each worker with jobs that may only wait for a countdown, when the first of them seemed to begin."""
    waiting = sorted((run for run in open_runs if run.may_only_wait), key=lambda run: -run.started_at)
    return {run.process: run.started_at for run in waiting}


def harm_to(context: JudgeContext, found: Findings, run: OpenRun, *, beside_a_wait: bool = False) -> Harm | None:
    durable = run.durable_until >= context.now
    if durable and run.paused:
        return None
    if not durable and run.process and context.index.end_of(run.process) is not None:
        return None  # It waits for the verdict on an earlier death. Only a saved run could go on without a new start.
    if found.resume and (durable or not found.checkpoints) and not found.in_memory:
        return None
    if found.drain_suffices and run.is_work and not run.paused and _has_time_to_finish(context, found, run):
        return None
    # A store that shows this workload's jobs would show this one too if its broker had a copy.
    would_be_shown = beside_a_wait or (found.kept is not None and context.now > run.started_at + STORE_LAG)
    if run.held or (run.held is None and found.redelivers and not would_be_shown):
        return "redone"
    return "stranded" if durable else "lost"


def _has_time_to_finish(context: JudgeContext, found: Findings, run: OpenRun) -> bool:
    """Goes by the run's own pod, which may be older than a change to the grace period."""
    process = context.index.processes.get(run.process)
    if process and context.index.end_of(process.id) is not None:
        return False
    stop = process.stop if process else found.stop
    # Of a run that is already older than the grace period and than the others, nothing says when it will end.
    return bool(stop and found.length and max(found.length.seconds, context.now - run.started_at) <= stop.after_sigterm)
