"""Puts each workload's risk into words, and ranks the workloads."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator

from restart_loss.engine.report import Report
from restart_loss.evidence import Workload
from restart_loss.judge.audit.findings import Findings
from restart_loss.judge.audit.past_deaths import ORDERLY, PastDeath
from restart_loss.judge.audit.risk import WORST_FIRST, Assessment, has_no_work
from restart_loss.judge.audit.run_lengths import ENOUGH_RUNS
from restart_loss.judge.blindness import NOT_JUDGED
from restart_loss.outputs.formatting import CAUSES, count, occasion, run_time
from restart_loss.outputs.models import Audit, AuditedWorkload
from restart_loss.outputs.serializers import workload_json
from restart_loss.outputs.views.lists import problem_of
from restart_loss.outputs.views.read_model import ReadModel, WorkloadFilter

_REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")
# The way to the pod's spec. A Job's or a bare pod's cannot be changed.
_POD_SPECS = dict.fromkeys((*_REPLICATED, "DaemonSet"), ("spec", "template", "spec")) | {
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec")
}


def audit(read_model: ReadModel, workloads: WorkloadFilter) -> Audit:
    """Needs no lock: the engine replaces reports, and never mutates them."""
    found = [
        _audited(report)
        for workload, report in read_model.engine.reports.items()
        if workloads.has(workload) and (report.processes or workloads.name or _may_run_again(report))
    ]
    found.sort(key=lambda one: (WORST_FIRST.index(one["risk"]), -(one["runs_exposed"] or 0), *_name(one)))
    down = (state for state in read_model.health.sources.values() if not state.up)
    problems = list(dict.fromkeys(problem_of(state) for state in down if workloads.touches(state)))
    return {"workloads": found, "watching": read_model.is_watching(), "problems": problems}


def _name(one: AuditedWorkload) -> tuple[str, str, str]:
    return one["namespace"], one["workload"], one["workload_kind"]


def _may_run_again(report: Report) -> bool:
    """Of the workloads with no pod, those with runs matter: a CronJob, or a worker that is scaled to zero."""
    return report.workload.kind not in ("Pod", "Job") and report.blind is None


def _audited(report: Report) -> AuditedWorkload:
    one: AuditedWorkload = {
        **workload_json(report.workload),
        "risk": "unknown",
        "reasons": [NOT_JUDGED.fix],
        "fix": None,
        "command": None,
        "safe_against": [],
        "grace_seconds": None,
        "needed_grace_seconds": None,
        "run_seconds": None,
        "runs_exposed": None,
        "not_checked": [],
    }
    if report.audit is None:
        return one
    risk, fix, safe_against, found = report.audit
    one["risk"], one["reasons"], one["safe_against"] = risk, list(_reasons(report.audit)), list(safe_against)
    one["grace_seconds"] = found.stop.grace if found.stop else None
    one["run_seconds"] = round(found.length.seconds, 1) if found.length else None
    one["runs_exposed"] = None if report.open_runs is None else sum(exposure.runs for exposure in report.exposed)
    one["not_checked"] = list(_not_checked(found))
    if fix:
        one["fix"], one["needed_grace_seconds"] = fix.text, fix.grace
        one["command"] = _patch(report.workload, fix.grace) if fix.grace else None
    return one


def _patch(workload: Workload, grace: int) -> str | None:
    if workload.kind not in _POD_SPECS:
        return None
    patch: object = {"terminationGracePeriodSeconds": grace}
    for key in reversed(_POD_SPECS[workload.kind]):
        patch = {key: patch}
    target, text = f"{workload.kind.lower()}/{workload.name}", json.dumps(patch, separators=(",", ":"))
    return shlex.join(["kubectl", "patch", target, "-n", workload.namespace, "--type", "merge", "-p", text])


def _reasons(assessment: Assessment) -> Iterator[str]:
    found = assessment.findings
    if has_no_work(found) and found.blind:
        yield found.blind.fix
        yield from _on_forced_deaths(found)
        return
    yield from _on_harm(found)
    yield from _on_forced_deaths(found)
    yield from _on_protection(found)
    if not (found.resume or found.sessions):
        yield from _on_time(found)
    if assessment.safe_against:
        yield _on_limits(assessment)
    if assessment.risk != "safe":
        yield from _on_what_stops_it(found)


def _when(found: Findings, past: PastDeath) -> str:
    return occasion(past.death.cause, past.death.at, found.at)


def _on_harm(found: Findings) -> Iterator[str]:
    if harmful := found.harmful_deaths:
        outcomes = sum((past.outcomes for past in harmful), Counter[str]())
        names = {"lost": "lost", "stranded": "stranded", "redone": "redone", "suspected": "probably harmed"}
        told = ", ".join(f"{count(outcomes[name], 'run')} {word}" for name, word in names.items() if outcomes[name])
        when = _when(found, harmful[-1])
        yield f"Harm at {when if len(harmful) == 1 else f'{len(harmful)} deaths, most recently {when}'}: {told}."
    if found.early_exit and not found.resume:
        yield f"In {_when(found, found.early_exit)} it exited with runs still open."


def _on_forced_deaths(found: Findings) -> Iterator[str]:
    if forced := found.forced_deaths:
        times = "" if len(forced) == 1 else f" {len(forced)} times, most recently"
        yield f"It was killed when its grace period ran out{times} in {_when(found, forced[-1])}."
        if any(past.started_after_sigterm for past in forced):
            yield "It went on starting runs after SIGTERM."
    for past in [past for past in (*found.harmful_deaths, *found.deaths[-1:]) if past.cut_short][-1:]:
        killed = f"it was killed after {past.death.at - past.death.began_at:.0f} s, without its full grace period"
        how = killed if past.death.forced else "it was gone at once, as with `--force`"
        yield f"In {_when(found, past)} {how}. That says nothing of how it handles SIGTERM."


def _on_protection(found: Findings) -> Iterator[str]:
    if found.blind:
        yield f"Its logs may not show every run, so a loss may go unseen. {found.blind.problem}".rstrip()
    elif found.resume:
        resumed = count(found.resume.outcomes["resumed"], "run")
        yield f"After {_when(found, found.resume)} another pod resumed {resumed}."
    elif found.checkpoints:
        yield "It saves checkpoints, but " + (
            "they did not prevent this harm." if found.harmful_deaths else "has not been seen to resume from one."
        )
    elif found.drain and not found.drain.finished_after_sigterm:
        yield f"In {_when(found, found.drain)} it logged that it waits for its runs, but it was not seen to have any."
    elif found.drain:
        yield f"In {_when(found, found.drain)} it finished its runs before it exited."
    elif found.sessions:
        yield "Its callers hold sessions open, which a longer grace period does not save."
    elif late := [past for past in found.forced_deaths if past.finished_after_sigterm]:
        yield "No durable checkpoint has been seen."
        yield f"In {_when(found, late[-1])} it went on finishing runs after SIGTERM."
    elif found.sees_work:
        yield "No durable checkpoint has been seen, and nothing shows that it finishes its runs on SIGTERM."
    else:
        yield "Its logs show ids, but not when work on them starts or ends."
    if found.in_memory:
        yield "The runs that callers ask for are kept in the memory of one process."
    elif found.results_may_vanish and not found.resume:
        yield (
            "Nothing shows that another pod could take over a session."
            if found.sessions
            else "Callers come back for results, and nothing shows that another pod could give them."
        )
    elif found.shared:
        yield "Any of its processes can look up a run, so results outlive a pod."
    if found.kept and not found.resume:
        yield _on_kept_runs(found, found.kept)
    elif found.redelivers and not found.resume:
        yield "Its broker delivers an interrupted job again, which then repeats what it had done."
    elif found.behaviour and not found.resume:
        framework, assumption = found.behaviour.framework, found.behaviour.assumption
        usually = " by default" if assumption else ""
        yield f"{framework} does not deliver a killed job again{usually}."


def _on_kept_runs(found: Findings, past: PastDeath) -> str:
    minutes = round((past.due_at - past.death.at) / 60) if past.due_at else 0
    wait = f", after a wait of about {count(minutes, 'minute')}" if minutes > 0 else ""
    return (
        f"In {_when(found, past)} its broker kept {count(past.kept_running, 'running job')}. "
        f"So a killed job runs again from the start{wait}."
    )


def _on_time(found: Findings) -> Iterator[str]:
    stop, length = found.stop, found.length
    grace = f"the grace period is {stop.grace} s" if stop else "the grace period is not known"
    if stop and stop.pre_stop:
        grace += f", of which the preStop hook waits {stop.pre_stop:g} s"
    elif stop and stop.pre_stop is None:
        grace += ", less the time of its preStop hook"
    if length is None:
        yield f"How long its runs take is not known, and {grace}."
    elif length.basis == "unfinished":
        yield f"A run took at least {run_time(round(length.seconds, 1))}, and {grace}."
        if found.longest_was_cut_off and not found.outlasts_grace:
            yield "That run was cut off before it finished, so the grace period may be too short."
    else:
        basis = (
            f" ({'p99 of ' if length.runs >= ENOUGH_RUNS else ''}{count(length.runs, 'run')})" if length.runs else ""
        )
        yield f"Runs take up to {run_time(round(length.seconds, 1))}{basis}, and {grace}."


def _on_limits(assessment: Assessment) -> str:
    if assessment.safe_against == ORDERLY:
        causes = ", ".join(CAUSES[cause] for cause in ORDERLY[:-2])
        return f"It is safe in an orderly stop ({causes}), but not in an OOM kill, a crash or a node failure."
    if "node_lost" in assessment.safe_against:
        return "It is safe whatever kills the process."
    return "It is safe in a sudden kill too. A node failure is untested, as no run has moved between nodes."


def _on_what_stops_it(found: Findings) -> Iterator[str]:
    if found.shell_in_doubt:
        yield "A shell is its PID 1, and may not pass SIGTERM on."
    if found.autoscaler:
        yield f"The autoscaler {found.autoscaler} can remove a busy pod at any time."
    if found.budget == "" and found.workload.kind in _REPLICATED:
        yield "No PodDisruptionBudget covers it, so a drain can evict all its pods at once."


def _not_checked(found: Findings) -> Iterator[str]:
    if found.workload.kind in _REPLICATED:
        if found.autoscaler is None:
            yield "Autoscalers were not checked: grant `list` and `watch` on horizontalpodautoscalers."
        if found.budget is None:
            yield "Disruption budgets were not checked: grant `list` and `watch` on poddisruptionbudgets."
