"""Looks up what holds for a run now: its state, its latest verdict, and any suspicion."""

from collections.abc import Sequence

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import Death, RunEvent, Suspicion, Verdict
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.run_state import kind_of, state_after
from restart_loss.judge.shutdown_ends import is_during_shutdown, is_unfinished_end
from restart_loss.outputs.models import State

_CLOSED: dict[str, State] = {
    "finished": "finished",
    "failed": "failed",
    "cancelled": "cancelled",
    "abandoned": "abandoned",
    "ended": "ended",
    "released": "seen",  # Only its broker knew of it, and has let it go.
}


def state_of(events: Sequence[RunEvent]) -> State:
    """What the run's own evidence last said, whatever became of its process."""
    state = state_after(events)
    if state.closing:
        # Deleting a finished job does not unfinish it.
        finished = any(event.kind == "finished" and event.at >= state.turn_began_at for event in events)
        return "finished" if finished and state.closing.kind == "ended" else _CLOSED[state.closing.kind]
    if kind_of(events) != "id":
        return "queued" if state.waiting else "paused" if state.pause else "open"
    return "seen" if any(event.kind != "not_found" for event in events) else "unknown"


def events_as_judged(state: WorkloadState, context: JudgeContext, run: str) -> Sequence[RunEvent]:
    """The run's events as the judge reads them: an end that a shutdown forced on it is no end."""
    events = context.events_of(run)
    if not any(map(is_unfinished_end, events)):
        return events
    judged: list[Verdict | Suspicion | None] = [
        verdict_on(state, run),
        suspicion_on(state, run),
        *state.index.current_verdicts_on(run).values(),
    ]
    deaths = [death for one in judged if one and (death := death_of(state, one))]
    return [e for e in events if not (is_unfinished_end(e) and any(is_during_shutdown(e, death) for death in deaths))]


def death_of(state: WorkloadState, judged: Verdict | Suspicion) -> Death | None:
    """None for a run that was stranded before watching began, or if the death has been forgotten."""
    return state.index.fact(Death, judged.workload, judged.death)


def verdict_on(state: WorkloadState, run: str) -> Verdict | None:
    """The verdict for the latest death: the run's own, or else one that lists it among its children."""
    index = state.index
    root = index.root(run)
    pending = state.pending.get(root, [])
    own = [*index.current_verdicts_on(run).values(), *(verdict for verdict in pending if verdict.run == run)]
    if not own and run != root:
        of_tree = [*(v for member in index.tree(root) for v in index.current_verdicts_on(member).values()), *pending]
        own = [verdict for verdict in of_tree if run in verdict.children]
    return max(own, key=lambda verdict: (bool(verdict.death), verdict.died_at, verdict.death), default=None)


def suspicion_on(state: WorkloadState, run: str) -> Suspicion | None:
    """The latest suspicion, unless a later verdict has shown what became of the run."""
    standing = (suspicion for suspicion in state.index.suspicions_on.get(run, ()) if suspicion.count)
    latest = max(standing, key=lambda suspicion: (suspicion.died_at, suspicion.death), default=None)
    verdict = verdict_on(state, run) if latest else None
    if latest and verdict and verdict.died_at >= latest.died_at and verdict.outcome not in ("pending", "survived"):
        return None
    return latest
