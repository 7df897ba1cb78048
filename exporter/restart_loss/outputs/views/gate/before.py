"""Decides whether a deploy or a drain may begin."""

from collections import Counter
from collections.abc import Collection

from restart_loss.engine.report import Report
from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import (
    EVICTED,
    Gap,
    Workload,
)
from restart_loss.judge.blindness import NO_WORK
from restart_loss.judge.policy import ABANDONED_AFTER
from restart_loss.outputs.formatting import count, run_time
from restart_loss.outputs.views.gate.result import (
    MAX_NAMED,
    STARTING,
    GateResult,
    recent_cutoff,
    running_processes,
    source_down,
    summary_of,
)
from restart_loss.outputs.views.lists import problem_of
from restart_loss.outputs.views.read_model import HARMFUL, ReadModel

_NO_OPEN_RUNS = (
    "Its log does not show which runs are open now. "
    "Alerts and --after still work. To check beforehand, print event lines or add its run store."
)
_FORECASTS = {
    "lost": "{} would be lost by a {} now.",
    "stranded": "{} may be stranded by a {} now: nothing shows that a new pod resumes from a checkpoint. "
    "To go ahead and find out, add --allow stranded.",
    "redone": "{} would begin again after a {} now. If that is acceptable, add --allow redone.",
}


def before_deploy(read_model: ReadModel, report: Report, allowed: Collection[str] = ()) -> GateResult:
    return _before_stopping(read_model, report, None, allowed)


def before_drain(read_model: ReadModel, reports: list[Report], node: str, allowed: Collection[str] = ()) -> GateResult:
    """Judges the pods that a drain of the node would evict, which leaves out those of DaemonSets."""
    if not read_model.is_watching():
        return STARTING
    answers, pods, is_known = [], 0, False
    for report in sorted(reports, key=lambda report: report.workload):
        with read_model.lock:
            state = read_model.engine.state_of_workload(report.workload) or WorkloadState(report.workload)
            is_known = is_known or any(process.node == node for process in state.index.processes.values())
            uids = {process.uid for process in running_processes(state, report.workload) if process.node == node}
        if uids and report.workload.kind != "DaemonSet":
            pods += len(uids)
            answers.append((report.workload, _before_stopping(read_model, report, uids, allowed)))
    for worst in ("waiting", "down", "blind"):
        if found := [(workload, answer) for workload, answer in answers if answer.state == worst]:
            return GateResult(worst, _listed(found))
    for source in read_model.health.sources.values():
        if (source.source, source.name, source.up) == ("kubernetes", "pods", False):
            return GateResult("down", problem_of(source))
    if not is_known:
        return GateResult("blind", "This exporter has seen no pod on a node of that name: check the name.")
    if caveats := [(workload, answer) for workload, answer in answers if answer.has_caveat]:
        return GateResult("pass", _listed(caveats), has_caveat=True)
    return GateResult("pass", f"No run is at risk in the {count(pods, 'watched pod')} that a drain would evict.")


def _listed(answers: list[tuple[Workload, GateResult]]) -> str:
    told = [f"{workload.namespace}/{workload.name}: {answer.message}" for workload, answer in answers[:MAX_NAMED]]
    more = [f"And {len(answers) - MAX_NAMED} more."] if len(answers) > MAX_NAMED else []
    return " ".join(told + more)


def _before_stopping(
    read_model: ReadModel, report: Report, uids: set[str] | None, allowed: Collection[str]
) -> GateResult:
    """Judges the pods with these uids, or else all of the workload's."""
    if down := source_down(read_model, report.workload):
        return down
    if report.blind and report.blind.reason == NO_WORK:
        return GateResult("pass", f"No run is at risk. {report.blind.fix}")
    if report.blind:
        return GateResult("blind", report.blind.fix)
    if report.runs_at_risk is None:
        return GateResult("blind", _NO_OPEN_RUNS)
    harms: Counter[str] = Counter()
    for exposure in report.exposed:
        if uids is None or not exposure.pod_uid or exposure.pod_uid in uids:
            harms[exposure.harm] += exposure.runs
    stop = "deploy" if uids is None else "drain"
    if told := [_FORECASTS[h].format(count(harms[h], "run"), stop) for h in HARMFUL if harms[h] and h not in allowed]:
        return GateResult("waiting", " ".join(told))
    with read_model.lock:
        state = read_model.engine.state_of_workload(report.workload) or WorkloadState(report.workload)
        running = running_processes(state, report.workload)
        holders = {"", *(process.id for process in running if uids is None or process.uid in uids)}  # "" is its store.
        gaps = [gap for gap in state.index.facts(Gap) if gap.process in holders and gap.workload == report.workload]
    if any(gap.reason == EVICTED and gap.until > read_model.engine.now - ABANDONED_AFTER for gap in gaps):
        return GateResult(
            "blind", "Open runs were forgotten in the last 6 hours, and may be at risk: raise max_sightings."
        )
    if any(gap.until > recent_cutoff(read_model) for gap in gaps):
        return GateResult("down", "A gap in its log in the last 15 minutes may hide the start of a run.")
    if not ((draining := _on_draining(report)) or harms):
        return GateResult("pass", "No run is at risk.")
    forecast = f"No run would be harmed, except as allowed: {summary_of(harms)}." if harms else "No harm is expected."
    return GateResult("pass", forecast + draining, has_caveat=True)


def _on_draining(report: Report) -> str:
    """Nothing shows how long an open run will take, so a pass that counts on its finishing says so."""
    found = report.audit.findings if report.audit else None
    if not (report.open_runs and found and found.drain_suffices and found.length) or found.resume:
        return ""
    runs = f" ({count(found.length.runs, 'run')})" if found.length.runs else ""
    longest = run_time(round(found.length.seconds, 1))
    return (
        f" It finishes its open runs on SIGTERM, and runs have taken up to {longest}{runs}."
        " A run that outlasts the grace period would still be killed."
    )
