"""Finds the one-off workloads, such as Jobs and bare pods, that have ended with nothing to report."""

from math import inf

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import Verdict, Workload

# These get new pods under the same name, even after a time with none.
LASTING_KINDS = frozenset(
    {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Rollout", "CronJob", "ScaledJob"}
)
REPORTED_AFTER_THE_END = 180.0  # Long enough for a scrape to see the end.
LONGEST_BACKOFF = 300.0  # The kubelet's, before it starts a crashed container again.


def ended_workloads(state: WorkloadState, now: float) -> dict[Workload, float]:
    """Those of the `harmless_workloads` whose runs have been forgotten, so that nothing of them need be kept."""
    ends = harmless_workloads(state, now)
    with_runs = {event.workload for events in state.index.runs.values() for event in events} if ends else set()
    return {workload: end for workload, end in ends.items() if workload not in with_runs}


def harmless_workloads(state: WorkloadState, now: float) -> dict[Workload, float]:
    """Those that have ended with no verdict, given or pending, and no suspected harm. Maps each to its end."""
    index = state.index
    ends = {workload: -inf for workload in state.workloads if workload.kind not in LASTING_KINDS}
    for process in index.processes.values() if ends else ():
        if process.workload in ends:
            end = index.end_of(process.id)
            deaths = index.deaths_in.get(process.id)
            backoff = LONGEST_BACKOFF if deaths and deaths[-1].in_place else 0
            ends[process.workload] = max(ends[process.workload], inf if end is None else end + backoff)
    ends = {workload: end for workload, end in ends.items() if end + REPORTED_AFTER_THE_END <= now}
    if not ends:
        return {}
    in_use = {verdict.workload for verdict in index.facts(Verdict)}
    in_use.update(verdict.workload for verdicts in state.pending.values() for verdict in verdicts)
    in_use.update(suspicion.workload for suspicion in index.suspicions())
    return {workload: end for workload, end in ends.items() if workload not in in_use}
