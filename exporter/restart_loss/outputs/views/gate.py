"""Whether a deploy may begin, and whether one that was made did harm. Whatever cannot be seen is not a pass."""

from collections import Counter
from typing import Literal, NamedTuple

from restart_loss.docket.file import CaseFile
from restart_loss.docket.report import Report
from restart_loss.evidence import Death, Gap, Hint, Process, Replicas, Rollout, Verdict, Workload
from restart_loss.judge import sight
from restart_loss.judge.case import Case
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import HOUR, RECENT, SLACK
from restart_loss.outputs.shapes import Json, verdict_json
from restart_loss.outputs.views.advice import state_of
from restart_loss.outputs.views.incidents import Incident, gather
from restart_loss.outputs.views.lists import problem_of
from restart_loss.outputs.views.observer import HARMFUL, Observer, gravest_first, standing_verdicts
from restart_loss.outputs.words import clock_time, count

# down: a source cannot be read for now. blind: waiting will not help.
State = Literal["pass", "fail", "waiting", "down", "blind"]

MAX_NAMED = 20
WAIT_FOR_LATE_EVIDENCE = 5.0  # A dead container's last lines, or a sibling's handover.
_EVIDENCE_SOURCES = ("logs", "store", "handover")  # Verdicts go on without these in the end, but a gate must not.


class Answer(NamedTuple):
    state: State
    message: str
    incident: str | None = None
    runs: tuple[Verdict, ...] = ()

    def json(self) -> Json:
        return self._asdict() | {"runs": [verdict_json(verdict) for verdict in self.runs]}


STARTING = Answer("down", "The exporter is not watching yet.")
UNWATCHED = Answer("blind", "This exporter watches no workload of that name: check the name and the namespace.")


def before_deploy(observer: Observer, report: Report) -> Answer:
    if down := _source_down(observer, report.workload):
        return down
    if report.blind:
        return Answer("blind", report.blind.fix)
    if report.runs_at_risk is None:
        return Answer("blind", "Its logs do not show which runs are open: print event lines, or add its run store.")
    if report.runs_at_risk:
        return Answer("waiting", f"{count(report.runs_at_risk, 'run')} would be lost by a deploy now.")
    with observer.lock:
        file = observer.docket.file_of(report.workload) or CaseFile(report.workload)
        gaps = [gap for process in _living(file, report.workload) for gap in file.case.gaps_in.get(process.id, ())]
    if any(gap.until > _lately(observer) for gap in gaps):
        return Answer("down", "A gap in its log in the last 15 minutes may hide the start of a run.")
    return Answer("pass", "No run is at risk.")


def after_deploy(observer: Observer, report: Report, since: float | None) -> Answer:
    """Judges the latest rollout, if it began after `since` or, with no such time, is under way or just over."""
    workload, down = report.workload, _source_down(observer, report.workload)
    with observer.lock:
        file = observer.docket.file_of(workload) or CaseFile(workload)
        case = file.case
        incidents = [
            i for i in gather(case.facts(Rollout), case.facts(Death), case.processes) if i.workload == workload
        ]
        rollouts = sorted((i for i in incidents if i.cause == "rollout"), key=lambda incident: incident.began_at)
        if since is not None:
            # Kubernetes cuts its times to the second.
            rollouts = [rollout for rollout in rollouts if rollout.began_at > since - 1]
        elif rollouts:
            rollouts = [last for last in rollouts[-1:] if last.ended_at > _lately(observer) or _unfinished(file, last)]
        if not rollouts:
            lately = "in the last 15 minutes" if since is None else f"since {clock_time(since)}"
            return down or Answer("waiting", f"No rollout has been seen {lately}.")
        # A new revision that crashes with work in hand is a bad deploy too.
        others = [i for i in incidents if i.cause != "rollout" and i.began_at >= rollouts[0].began_at]
        deaths = [death for incident in rollouts + others for death in incident.deaths]
        names = {death.id for death in deaths}
        verdicts = [verdict for verdict in standing_verdicts(file) if verdict.death in names]
        inquiry = Inquiry(case, observer.docket.policy, observer.docket.now)
        answer = (
            _harm(verdicts)
            or down
            or _unfinished(file, rollouts[-1])
            or _unjudged(inquiry, report, deaths, verdicts)
            or _unseen(inquiry, rollouts[0], deaths, verdicts)
            or _no_harm(report, deaths, verdicts)
        )
    return answer._replace(incident=rollouts[-1].id)


def _lately(observer: Observer) -> float:
    return observer.docket.now - RECENT


def _source_down(observer: Observer, workload: Workload) -> Answer | None:
    if not observer.is_watching():
        return STARTING
    for state in observer.health.sources.values():
        touched = state.workload in (None, workload) and state.namespace in ("", workload.namespace)
        if touched and not state.up and (not state.optional or state.source in _EVIDENCE_SOURCES):
            return Answer("down", problem_of(state))
    return None


def _living(file: CaseFile, workload: Workload) -> list[Process]:
    case = file.case
    return [p for p in case.processes.values() if p.workload == workload and p.main and case.end_of(p.id) is None]


def _harm(verdicts: list[Verdict]) -> Answer | None:
    harmed = gravest_first(verdict for verdict in verdicts if verdict.outcome in HARMFUL)
    if not harmed:
        return None
    outcomes = Counter(verdict.outcome for verdict in harmed)
    told = ", ".join(f"{count(number, 'run')} {outcome}" for outcome, number in outcomes.items())
    return Answer("fail", f"The deploy destroyed work: {told}.", runs=tuple(harmed[:MAX_NAMED]))


def _unfinished(file: CaseFile, rollout: Incident) -> Answer | None:
    case, living = file.case, _living(file, rollout.workload)
    replaced = {case.processes[death.process].revision for death in rollout.deaths if death.process in case.processes}
    # Only a rollback can find pods of the revision that it wants already running.
    going_back = rollout.detail.get("change") in ("rollback", "abort") and bool(rollout.deaths)
    outgoing = {
        process.pod
        for process in living
        if process.terminating_at is not None
        or (process.at < rollout.began_at and process.revision in replaced)
        or (process.at < rollout.began_at - SLACK and not going_back)
    }
    if outgoing:
        return Answer("waiting", f"The rollout has {count(len(outgoing), 'old pod')} still to replace.")
    wishes = [wish for wish in case.facts(Replicas) if wish.workload == rollout.workload]
    wanted = max(wishes, key=lambda wish: wish.at).wanted if wishes else 1
    ready = {process.pod for process in living if process.ready_at is not None}
    if len(ready) < wanted or len({process.revision for process in living}) > 1:
        return Answer("waiting", "The rollout's new pods are not all Ready.")
    # An old pod may also have gone by another cause, or by one that could not be told.
    if wanted and not any(d.workload == rollout.workload and d.at >= rollout.began_at for d in case.facts(Death)):
        return Answer("waiting", "No death of an old pod has been seen.")
    return None


def _unjudged(inquiry: Inquiry, report: Report, deaths: list[Death], verdicts: list[Verdict]) -> Answer | None:
    if pending := sum(verdict.outcome == "pending" for verdict in verdicts):
        return Answer("waiting", f"Waiting for the verdict on {count(pending, 'run')}.")
    if any(inquiry.now < max(death.at, death.seen_at) + WAIT_FOR_LATE_EVIDENCE for death in deaths):
        return Answer("waiting", "Waiting for the last lines of the old pods.")
    if report.open_runs is None and not report.blind:
        settle_time = inquiry.settle_time(report.workload)
        if any(inquiry.now < inquiry.settled_at(death, settle_time) + SLACK for death in deaths):
            return Answer("waiting", "Waiting for callers to come back: in access logs only a not-found shows a loss.")
    return None


def _unseen(inquiry: Inquiry, rollout: Incident, deaths: list[Death], verdicts: list[Verdict]) -> Answer | None:
    """The old pods are the ones that had to be in sight, whatever the new ones show."""
    case, dead = inquiry.case, {death.process for death in deaths if inquiry.is_main(death.process)}
    if not dead:
        return None
    older = {
        process.id
        for process in case.processes.values()
        if process.at < rollout.began_at and (case.end_of(process.id) or inquiry.now) >= rollout.began_at - HOUR
    }
    hints = {
        hint.kind
        for hint in case.facts(Hint)
        if hint.workload == rollout.workload
        and (hint.process in dead or not hint.process or (hint.process in older and hint.kind.startswith("shows_")))
    }
    if blind := sight.blindness(hints):
        return Answer("blind", blind.fix)
    for gap in case.facts(Gap):
        if gap.process in dead and (gap.until >= rollout.began_at - RECENT or _left_open(case, gap.process, verdicts)):
            return Answer("blind", f"A gap in an old pod's log ({gap.reason}) may hide what became of a run.")
        if gap.until >= rollout.began_at and gap.workload == rollout.workload and inquiry.is_main(gap.process):
            return Answer("blind", f"A gap in a new pod's log ({gap.reason}) may hide what became of a run.")
    return None


def _left_open(case: Case, process: str, verdicts: list[Verdict]) -> bool:
    """Whether the process had work that never ended and got no verdict, as happens when a gap may hide its end."""
    judged = {run for verdict in verdicts for run in (verdict.run, *verdict.children)}
    return any(state_of(case.runs[run]) == "open" for run in case.runs_in.get(process, {}).keys() - judged)


def _no_harm(report: Report, deaths: list[Death], verdicts: list[Verdict]) -> Answer:
    only_ids = " Its logs show a loss only when a caller asks." if report.open_runs is None else ""
    told = f"{count(len(deaths), 'death')}, {count(len(verdicts), 'run')} resumed"
    return Answer("pass", f"No work was lost: {told}.{only_ids}")
