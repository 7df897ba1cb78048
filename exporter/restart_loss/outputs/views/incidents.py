"""Groups deaths into incidents: a rollout with its deaths, or a workload's deaths of one cause in a row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256

from restart_loss.evidence import Cause, Death, Process, Rollout, Suspicion, Verdict, Workload
from restart_loss.judge.policy import LONGEST_WAIT_FOR_SUCCESSOR, SLACK
from restart_loss.outputs.models import IncidentModel
from restart_loss.outputs.serializers import suspicions_by_death, workload_json
from restart_loss.outputs.views.read_model import HARMFUL, ReadModel, WorkloadFilter, current_verdicts

_ROLLOUT_DETAIL_KEYS = ("old_revision", "new_revision", "old_image", "new_image", "change")
# How many seconds after an incident's last death another of the same cause still belongs to it.
_USUAL_PAUSE = 60.0
_LONGEST_PAUSE: dict[Cause, float] = {
    "scale_down": 120.0,  # An autoscaler goes down in steps.
    "node_lost": 120.0,
    "drain": 300.0,  # A disruption budget holds each eviction until the last pod's replacement is ready.
    # The kubelet forgets its back-off once a container has run for 10 minutes.
    "crash": 600.0,
    "oom_killed": 600.0,
    "probe_failed": 600.0,
    "exited": 600.0,
}


@dataclass
class Incident:
    id: str
    workload: Workload
    cause: Cause
    began_at: float
    detail: dict[str, str] = field(default_factory=dict)
    deaths: list[Death] = field(default_factory=list)  # In order of time.
    verdicts: list[Verdict] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)
    is_retry: bool = False  # Of an aborted rollout. It keeps the revision, so it is known only from its first death.

    def is_called(self, name: str) -> bool:
        """Any death's id names it too, so that a link holds when an earlier death is learned of, or expires."""
        return name == self.id or any(name == death.id for death in self.deaths)

    @property
    def outcomes(self) -> Counter[str]:
        """Counts runs, so one that is redone at every turn of a crash loop counts once."""
        return Counter(outcome for outcome, _ in dict.fromkeys((v.outcome, v.run) for v in self.verdicts))

    @property
    def counts(self) -> Counter[str]:
        return self.outcomes + Counter(suspected=sum(suspicion.count for suspicion in self.suspicions))

    @property
    def may_have_done_harm(self) -> bool:
        return bool(self.suspicions) or any(verdict.outcome in (*HARMFUL, "pending") for verdict in self.verdicts)

    @property
    def ended_at(self) -> float:
        return max([self.began_at, *(death.at for death in self.deaths)])


def incidents_in(read_model: ReadModel, workloads: WorkloadFilter) -> list[Incident]:
    with read_model.lock:
        copies = [
            (
                list(state.index.facts(Rollout)),
                list(state.index.facts(Death)),
                dict(state.index.processes),
                list(current_verdicts(state)),
                suspicions_by_death(state.index.suspicions()),
            )
            for state in workloads.workload_states(read_model.engine)
        ]
    incidents = []
    for rollouts, deaths, processes, verdicts, suspicions in copies:
        by_death = defaultdict(list)
        for verdict in verdicts:
            by_death[verdict.death].append(verdict)
        for incident in gather(rollouts, deaths, processes):
            incident.verdicts = [verdict for death in incident.deaths for verdict in by_death[death.id]]
            incident.suspicions = [suspicion for death in incident.deaths for suspicion in suspicions[death.id]]
            incidents.append(incident)
    return [incident for incident in incidents if workloads.has(incident.workload)]


def gather(rollouts: Iterable[Rollout], deaths: Iterable[Death], processes: Mapping[str, Process]) -> list[Incident]:
    """Groups the deaths into incidents, and leaves their `verdicts` and `suspicions` empty."""
    recorded: defaultdict[Workload, dict[str, Incident]] = defaultdict(dict)
    for rollout in sorted(rollouts, key=lambda rollout: rollout.at):
        name = sha256(f"{rollout.workload}/{rollout.revision}".encode()).hexdigest()[:16]
        detail = {"new_revision": rollout.revision} | rollout.detail
        recorded[rollout.workload][rollout.revision] = Incident(name, rollout.workload, "rollout", rollout.at, detail)
    incidents = [incident for by_revision in recorded.values() for incident in by_revision.values()]
    latest: dict[tuple[Workload, Cause], Incident] = {}
    ended_at: dict[str, float] = {}
    for death in sorted(deaths, key=lambda death: (death.began_at, death.id)):
        incident = latest.get((death.workload, death.cause))
        if death.cause == "rollout" and _begins_a_retry(death, recorded[death.workload], incident):
            incidents.append(incident := Incident(death.id, death.workload, "rollout", death.began_at, is_retry=True))
        elif death.cause == "rollout":
            incident = _rollout_of(death, recorded[death.workload], incident, processes)
        elif incident and death.began_at > ended_at[incident.id] + _LONGEST_PAUSE.get(death.cause, _USUAL_PAUSE):
            incident = None
        if incident is None:
            incidents.append(incident := Incident(death.id, death.workload, death.cause, death.began_at))
        incident.deaths.append(death)
        incident.began_at = min(incident.began_at, death.began_at)
        latest[death.workload, death.cause] = incident
        ended_at[incident.id] = max(death.at, ended_at.get(incident.id, death.at))
        if death.cause == "rollout":
            incident.detail = {k: death.detail[k] for k in _ROLLOUT_DETAIL_KEYS if k in death.detail} | incident.detail
    for incident in incidents:
        incident.deaths.sort(key=lambda death: (death.at, death.id))
    return incidents


def incident_json(incident: Incident) -> IncidentModel:
    return {
        "id": incident.id,
        **workload_json(incident.workload),
        "cause": incident.cause,
        "began_at": incident.began_at,
        "ended_at": incident.ended_at,
        "detail": incident.detail,
        "deaths": len(incident.deaths),
        "outcomes": dict(incident.outcomes),
        "suspected": incident.counts["suspected"],
    }


def _begins_a_retry(death: Death, recorded: dict[str, Incident], previous: Incident | None) -> bool:
    """Whether the death follows an abort, and makes way for the revision that was aborted."""
    named = recorded.get(death.detail.get("new_revision", ""))
    if not (named and previous) or _is_abort(death):
        return False
    return _is_abort(previous.deaths[-1]) and named.began_at < previous.deaths[-1].began_at


def _is_abort(death: Death) -> bool:
    return death.detail.get("change") == "abort"


def _rollout_of(
    death: Death, recorded: dict[str, Incident], previous: Incident | None, processes: Mapping[str, Process]
) -> Incident | None:
    """A rollout may be unrecorded: the exporter may have been down, and a change in place makes no revision."""
    old = death.detail.get("old_revision", "")
    # With the Recreate strategy the new revision is made only after the deaths, which therefore cannot name it.
    following = str(int(old) + 1) if old.isdecimal() and len(old) < 8 else ""
    named = recorded.get(death.detail.get("new_revision", following))
    if named and not _is_abort(death) and named.began_at <= death.at + LONGEST_WAIT_FOR_SUCCESSOR:
        retried = previous and previous.is_retry and previous.detail["new_revision"] == named.detail["new_revision"]
        return previous if retried else named
    process = processes.get(death.process)
    for slack in (0, SLACK):  # A rollout may be noticed a moment after its first death.
        begun = [i for i in (*recorded.values(), previous) if i and i.began_at <= death.began_at + slack]
        last = max(begun, key=lambda incident: incident.began_at, default=None)
        # A rollout does not replace the pods that it made.
        if last and (process is None or process.at < last.began_at):
            return last
    return None
