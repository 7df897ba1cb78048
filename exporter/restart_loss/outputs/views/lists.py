"""Deaths, verdicts and workloads, filtered."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

from restart_loss.evidence import Death, Verdict
from restart_loss.outputs.shapes import Json, report_json
from restart_loss.outputs.views.incidents import incidents_in
from restart_loss.outputs.views.observer import Observer, Selection, standing_verdicts
from restart_loss.records import SourceState


class Filter(NamedTuple):
    """Times are those of the deaths. An empty part matches any."""

    workloads: Selection = Selection()
    since: float = -inf
    until: float = inf
    causes: Collection[str] = ()
    outcomes: Collection[str] = ()
    replays: Collection[str] = ()
    death: str = ""
    incident: str = ""
    search: str = ""


def deaths(observer: Observer, wanted: Filter) -> list[Death]:
    with observer.lock:
        found = [death for file in wanted.workloads.files(observer.docket) for death in file.case.facts(Death)]
    return [
        death
        for death in found
        if wanted.workloads.has(death.workload)
        and wanted.since <= death.at < wanted.until
        and (not wanted.causes or death.cause in wanted.causes)
    ]


def verdicts(observer: Observer, wanted: Filter) -> list[Verdict]:
    with observer.lock:
        found = [verdict for file in wanted.workloads.files(observer.docket) for verdict in standing_verdicts(file)]
    if wanted.incident:
        incidents = incidents_in(observer, wanted.workloads)
        own = {death.id for incident in incidents if incident.id == wanted.incident for death in incident.deaths}
        found = [verdict for verdict in found if verdict.death in own]
    if wanted.search:
        part, whole = wanted.search.casefold(), observer.stored_id(wanted.search)
        found = [v for v in found if any(run == whole or part in run.casefold() for run in (v.run, *v.children))]
    return [
        verdict
        for verdict in found
        if wanted.workloads.has(verdict.workload)
        and wanted.since <= verdict.died_at < wanted.until
        and wanted.death in ("", verdict.death)
        and (not wanted.causes or verdict.cause in wanted.causes)
        and (not wanted.outcomes or verdict.outcome in wanted.outcomes)
        and (not wanted.replays or verdict.replay in wanted.replays)
    ]


def watched(observer: Observer, workloads: Selection) -> Json:
    """Needs no lock: reports and states are replaced, never changed."""
    reports, now = observer.docket.reports, observer.docket.now
    return {
        "workloads": [report_json(reports[workload], now) for workload in sorted(reports) if workloads.has(workload)],
        "sources_down": [_source_json(state) for state in observer.health.sources.values() if not state.up],
        "watching": observer.is_watching(),
    }


def problem_of(state: SourceState) -> str:
    if state.source == "exporter":
        return "The exporter has just started, and is catching up."
    return state.problem or f"The source {state.source} cannot be read."


def _source_json(state: SourceState) -> Json:
    return {
        "source": state.source,
        "name": state.name,
        "namespace": state.workload.namespace if state.workload else state.namespace or None,
        "workload": state.workload.name if state.workload else None,
        "since": state.seen_at,
        "problem": problem_of(state),
    }
