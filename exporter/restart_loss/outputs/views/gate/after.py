"""Decides whether a finished deploy lost work."""

from collections import Counter
from collections.abc import Collection
from math import inf

from restart_loss.engine.report import Report
from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import (
    Death,
    Gap,
    Replicas,
    Rollout,
    Suspicion,
    TraitKind,
    Verdict,
)
from restart_loss.judge import visibility
from restart_loss.judge.affected_runs import deaths_affecting
from restart_loss.judge.blindness import NO_WORK, NOT_JUDGED, blindness
from restart_loss.judge.context import LATE_EVIDENCE, JudgeContext
from restart_loss.judge.id_expiry import MIN_ID_LIFETIME
from restart_loss.judge.policy import RECENT, SLACK
from restart_loss.judge.polling import polls_in
from restart_loss.outputs.formatting import clock_time, count, short_time
from restart_loss.outputs.views.gate.result import (
    MAX_NAMED,
    GateResult,
    recent_cutoff,
    running_processes,
    source_down,
    summary_of,
)
from restart_loss.outputs.views.incidents import Incident, gather
from restart_loss.outputs.views.read_model import HARMFUL, ReadModel, current_verdicts, worst_first
from restart_loss.outputs.views.run_status import state_of

WAIT_FOR_LATE_EVIDENCE = 5.0  # For a dead container's last lines, or another sidecar's handover record.


def _on_allowed(outcomes: Counter[str]) -> str:
    return f" Allowed: {summary_of(outcomes)}." if outcomes else ""


def after_deploy(
    read_model: ReadModel, report: Report, since: float | None, allowed: Collection[str] = ()
) -> GateResult:
    """Judges the latest rollout, if it began after `since` or, with no such time, is under way or just over."""
    workload, down = report.workload, source_down(read_model, report.workload)
    with read_model.lock:
        state = read_model.engine.state_of_workload(workload) or WorkloadState(workload)
        index = state.index
        incidents = [
            i for i in gather(index.facts(Rollout), index.facts(Death), index.processes) if i.workload == workload
        ]
        rollouts = sorted((i for i in incidents if i.cause == "rollout"), key=lambda incident: incident.began_at)
        if since is not None:
            # Kubernetes cuts its times to the second.
            rollouts = [rollout for rollout in rollouts if rollout.began_at > since - 1]
        elif rollouts:
            rollouts = [last for last in rollouts[-1:] if _is_current(state, last, recent_cutoff(read_model))]
        if not rollouts:
            lately = "in the last 15 minutes" if since is None else f"since {clock_time(since)}"
            return down or GateResult("waiting", f"No rollout has been seen {lately}.", nothing_to_judge=True)
        # A new revision that crashes with open runs is a bad deploy too.
        others = [d for i in incidents if i.cause != "rollout" for d in i.deaths if d.began_at >= rollouts[0].began_at]
        deaths = [death for rollout in rollouts for death in rollout.deaths] + others
        names = {death.id for death in deaths}
        verdicts = [verdict for verdict in current_verdicts(state) if verdict.death in names]
        context = JudgeContext(index, read_model.engine.policy, read_model.engine.now)
        suspicions = [suspicion for suspicion in index.suspicions() if suspicion.death in names]
        traits = _traits_of_old_pods(context, rollouts[0], deaths)
        answer = (
            _harm(verdicts, allowed)
            or down
            or (GateResult("blind", NOT_JUDGED.fix) if report.blind == NOT_JUDGED else None)
            or _unfinished(state, rollouts[-1])
            or _unjudged(state, context, deaths, verdicts)
            or _awaited_callers(context, traits, deaths, verdicts)
            or _suspected_harm(suspicions)
            or _no_work(report, traits, verdicts)
            or _blind_spot(context, report, traits, rollouts[0], deaths, verdicts)
            or _no_harm(traits, deaths, verdicts, context.now)
        )
    return answer._replace(incident=rollouts[-1].id)


def _is_current(state: WorkloadState, rollout: Incident, cutoff: float) -> bool:
    """A verdict can stay pending for longer than a rollout counts as recent, and the gate must see it through."""
    if rollout.ended_at > cutoff or _unfinished(state, rollout):
        return True
    deaths = {death.id for death in rollout.deaths}
    if any(verdict.death in deaths for pending in state.pending.values() for verdict in pending):
        return True
    # Harm is suspected throughout such a long wait, so the suspicion's last revision says when the wait ended.
    return any(
        suspicion.death in deaths and suspicion.revised_at > cutoff for suspicion in state.index.facts(Suspicion)
    )


def _harm(verdicts: list[Verdict], allowed: Collection[str]) -> GateResult | None:
    harmed = worst_first(v for v in verdicts if v.outcome in HARMFUL and v.outcome not in allowed)
    if not harmed:
        return None
    summary = summary_of(Counter(verdict.outcome for verdict in harmed))
    preventions = dict.fromkeys(verdict.prevention for verdict in harmed if verdict.prevention)
    only_redone = all(verdict.outcome == "redone" for verdict in harmed)
    hint = ["If its jobs are meant to run again after an interruption, add --allow redone."] if only_redone else []
    message = " ".join((f"The deploy destroyed work: {summary}.", *preventions, *hint))
    return GateResult("fail", message, runs=tuple(harmed[:MAX_NAMED]))


def _unfinished(state: WorkloadState, rollout: Incident) -> GateResult | None:
    index, living = state.index, running_processes(state, rollout.workload)
    replaced = {index.processes[death.process].revision for death in rollout.deaths if death.process in index.processes}
    # Pods of the wanted revision may already be running at a rollback, or at the first death of a retry.
    may_keep_pods = rollout.is_retry or (rollout.detail.get("change") in ("rollback", "abort") and bool(rollout.deaths))
    outgoing = {
        process.pod
        for process in living
        if process.terminating_at is not None
        or (process.at < rollout.began_at and process.revision in replaced)
        or (process.at < rollout.began_at - SLACK and not may_keep_pods)
    }
    if outgoing:
        return GateResult("waiting", f"The rollout has {count(len(outgoing), 'old pod')} still to replace.")
    replica_counts = [r for r in index.facts(Replicas) if r.workload == rollout.workload]
    wanted = max(replica_counts, key=lambda r: r.at).wanted if replica_counts else 1
    ready = {process.pod for process in living if process.ready_at is not None}
    if len(ready) < wanted or len({process.revision for process in living}) > 1:
        return GateResult("waiting", "The rollout's new pods are not all Ready.")
    # An old pod may also have gone by another cause, or by an unknown one.
    if wanted and not any(d.workload == rollout.workload and d.at >= rollout.began_at for d in index.facts(Death)):
        return GateResult("waiting", "No death of an old pod has been seen.")
    return None


def _unjudged(
    state: WorkloadState, context: JudgeContext, deaths: list[Death], verdicts: list[Verdict]
) -> GateResult | None:
    if state.full_pass:
        return GateResult("waiting", "Its runs are being judged.")
    if pending := sum(verdict.outcome == "pending" for verdict in verdicts):
        return GateResult("waiting", f"Waiting for the verdict on {count(pending, 'run')}.")
    if any(context.now < max(death.at, death.seen_at) + WAIT_FOR_LATE_EVIDENCE for death in deaths):
        return GateResult("waiting", "Waiting for the last log lines of the old pods.")
    return None


def _traits_of_old_pods(context: JudgeContext, rollout: Incident, deaths: list[Death]) -> set[TraitKind]:
    """What the replaced revisions could show, whatever the new one shows."""
    dead = [process for death in deaths if (process := context.index.processes.get(death.process)) and process.main]
    old = [process for process in dead if process.at < rollout.began_at] or dead
    return visibility.traits_of_revisions(context.index, rollout.workload, old, rollout.began_at)


def _shows_only_ids(traits: set[TraitKind]) -> bool:
    return "shows_ids" in traits and traits.isdisjoint(("shows_work", "store_bound", "memory_sessions"))


def _awaited_callers(
    context: JudgeContext, traits: set[TraitKind], deaths: list[Death], verdicts: list[Verdict]
) -> GateResult | None:
    """Some harm shows only in what callers do next, and leaves no pending verdict meanwhile."""
    survivors = [verdict for verdict in verdicts if verdict.outcome == "survived"]
    for death in deaths:
        settled_at = context.settled_at(death, context.settle_time(death.workload))
        if context.now < settled_at + SLACK:
            if _shows_only_ids(traits):
                return GateResult(
                    "waiting", "Waiting for callers to poll again: an access log shows a loss only as a not-found."
                )
            if _left_a_result_uncollected(context, death):
                return GateResult("waiting", "Waiting for callers to collect the results of the old pods' last runs.")
        if context.now < context.pickup_unlikely_at(death, settled_at):
            polls = (polls_in(context.index.runs.get(v.run, ())) for v in survivors if v.death == death.id)
            if any(one and one.were_due_again(context.now) for one in polls) and context.usual_polling_limit:
                return GateResult("waiting", "Waiting for the surviving runs to finish: their callers still poll them.")
    return None


def _left_a_result_uncollected(context: JudgeContext, death: Death) -> bool:
    # Where no caller has been seen to ask for an id, only the last results may still be wanted.
    since = -inf if context.shows_answers(death.workload) else death.began_at - MIN_ID_LIFETIME
    return not context.shared(death) and any(
        affected.death.id == death.id and affected.finished and affected.finished.at >= since and not affected.later
        for run in context.index.runs_in.get(death.process, ())
        if context.index.runs[run][-1].last >= death.began_at - LATE_EVIDENCE
        for affected in deaths_affecting(context, run)
    )


def _suspected_harm(suspicions: list[Suspicion]) -> GateResult | None:
    if not suspicions:
        return None
    harmed = count(sum(suspicion.count for suspicion in suspicions), "run")
    named = sorted(suspicions, key=lambda suspicion: (suspicion.died_at, suspicion.run))[:MAX_NAMED]
    return GateResult(
        "blind", f"The deploy probably harmed {harmed}, but that cannot be proven.", suspicions=tuple(named)
    )


def _no_work(report: Report, traits: set[TraitKind], verdicts: list[Verdict]) -> GateResult | None:
    """The new pods may be too young to have shown it too, but they must not have shown a sign of runs."""
    old, new = blindness(traits), report.blind
    if old and old.reason == NO_WORK and new and new.reason in (NO_WORK, "no_evidence") and not verdicts:
        return GateResult("pass", f"There was no run to lose. {old.fix}")
    return None


def _blind_spot(
    context: JudgeContext,
    report: Report,
    traits: set[TraitKind],
    rollout: Incident,
    deaths: list[Death],
    verdicts: list[Verdict],
) -> GateResult | None:
    """Blind if the old pods gave no evidence of runs, whatever the new ones give, or if a log gap may hide a loss."""
    index, dead = context.index, {death.process for death in deaths if context.is_main(death.process)}
    if not dead:
        return None
    # With ids alone, a loss shows in the new pods' answers, so those have to be readable too.
    silent = visibility.silent_worker(
        index, [index.processes[each] for each in dead if each in index.processes], traits
    )
    if blind := silent or blindness(traits) or (report.blind if _shows_only_ids(traits) else None):
        return GateResult("blind", blind.fix)
    for gap in index.facts(Gap):
        if gap.process in dead and (
            gap.until >= rollout.began_at - RECENT or _left_open(context, gap.process, verdicts)
        ):
            return GateResult("blind", f"A gap in an old pod's log ({gap.reason}) may hide what became of a run.")
        if gap.until >= rollout.began_at and gap.workload == rollout.workload and context.is_main(gap.process):
            return GateResult("blind", f"A gap in a new pod's log ({gap.reason}) may hide what became of a run.")
    return None


def _left_open(context: JudgeContext, process: str, verdicts: list[Verdict]) -> bool:
    """Whether the process had work that never ended and got no verdict, as happens when a gap may hide its end."""
    judged = {run for verdict in verdicts for run in (verdict.run, *verdict.children)}
    return any(
        state_of(context.events_of(run)) in ("open", "queued")
        for run in context.index.runs_in.get(process, {}).keys() - judged
    )


def _no_harm(traits: set[TraitKind], deaths: list[Death], verdicts: list[Verdict], now: float) -> GateResult:
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    summary = f"{count(len(deaths), 'death')}, {count(outcomes['resumed'], 'run')} resumed"
    allowed: Counter[str] = Counter(verdict.outcome for verdict in verdicts if verdict.outcome in HARMFUL)
    if allowed:
        message = f"No other harm was seen: {summary}.{_on_allowed(allowed)}"
    elif survived := outcomes["survived"]:
        message = (
            f"No loss was seen: {summary}, {count(survived, 'run')} survived. "
            "The new pods know the surviving ids, but may not be working on them."
        )
    else:
        message = f"No work was lost: {summary}."
    only_ids = " Its logs show a loss only when a caller asks." if _shows_only_ids(traits) else ""
    return GateResult("pass", message + _on_delayed(verdicts, now) + only_ids)


def _on_delayed(verdicts: list[Verdict], now: float) -> str:
    """A broker may take an hour to deliver a run again, and no pipeline should wait for that."""
    delayed = [verdict for verdict in verdicts if verdict.outcome == "delayed"]
    if not delayed:
        return ""
    times = [verdict.due_at for verdict in delayed if verdict.due_at]
    due = f", by about {short_time(max(times), now)}" if len(times) == len(delayed) else ""
    return f" {count(len(delayed), 'run')} delayed: the broker will deliver each again{due}."
