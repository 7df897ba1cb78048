"""The routes under /api/v1. They run on worker threads, since they wait for the engine's lock."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse
from starlette.convertors import PathConvertor, register_url_convertor

from restart_loss.evidence import Suspicion, Verdict
from restart_loss.outputs import models
from restart_loss.outputs.api import parameters
from restart_loss.outputs.csv_report import runs_csv_in_parts
from restart_loss.outputs.serializers import death_json, suspicion_json, suspicions_by_death, verdict_json
from restart_loss.outputs.views import audit, gate, lists
from restart_loss.outputs.views.incident_choice import gravest_of_late, nearest_harm
from restart_loss.outputs.views.incident_detail import incident_in_full
from restart_loss.outputs.views.incidents import incident_json, incidents_in
from restart_loss.outputs.views.paging import SortKey, in_order, page_of
from restart_loss.outputs.views.read_model import ReadModel, worst_first
from restart_loss.outputs.views.run_detail import run_detail

Id = Annotated[str, Path(alias="id", max_length=parameters.MAX_TEXT)]


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # A store's id may even hold a newline.


register_url_convertor("any_text", _AnyText())


class AsciiJsonResponse(Response):
    """Escapes all but printable ASCII, so that an id cannot send control codes to the terminal of a curl user."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return json.dumps(content, separators=(",", ":")).replace("\x7f", "\\u007f").encode()


def router(read_model: ReadModel, retention_hours: float) -> APIRouter:
    routes = APIRouter(
        prefix="/api/v1", responses=_problems(401, 403, 422), generate_unique_id_function=lambda route: route.name
    )

    @routes.get("/deaths", response_model=models.Deaths)
    def list_deaths(query: Annotated[parameters.PageOfDeaths, Query()]) -> Response:
        """Deaths of containers, and of workers inside them."""
        page, following = page_of(lists.deaths(read_model, query.filter()), lambda d: (d.at, d.id), query.paging())
        suspicions = suspicions_by_death(lists.suspicions(read_model, query.filter()))
        deaths = [death_json(death, suspicions[death.id]) for death in page]
        return AsciiJsonResponse(models.Deaths(deaths=deaths, next=following))

    @routes.get("/runs", response_model=models.Runs)
    def list_runs(query: Annotated[parameters.PageOfRuns, Query()]) -> Response:
        """The verdicts that hold now, and the pending ones: one for each run and death."""
        page, following = page_of(lists.verdicts(read_model, query.filter()), _sort_key, query.paging())
        return AsciiJsonResponse(models.Runs(runs=read_model.with_advice(verdict_json, page), next=following))

    @routes.get("/suspicions", response_model=models.Suspicions)
    def list_suspicions(query: Annotated[parameters.PageOfDeaths, Query()]) -> Response:
        """Harm that a death probably did, but that cannot be proven."""
        page, following = page_of(lists.suspicions(read_model, query.filter()), _sort_key, query.paging())
        suspicions = read_model.with_advice(suspicion_json, page)
        return AsciiJsonResponse(models.Suspicions(suspicions=suspicions, next=following))

    @routes.get("/runs.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export_runs(query: Annotated[parameters.ExportQuery, Query()]) -> Response:
        """The verdicts and the suspicions, all at once, for a spreadsheet."""
        wanted = query.filter()
        found, order = lists.verdicts(read_model, wanted), query.order or ("gravest" if query.incident else "oldest")
        found = worst_first(found) if order == "gravest" else in_order(found, _sort_key, newest_first=order == "newest")
        suspected = sorted(lists.suspicions(read_model, wanted), key=lambda one: (one.died_at, one.run))
        judged = {(verdict.death, verdict.run) for verdict in found} if suspected else set()
        parts = runs_csv_in_parts(
            read_model.each_with_advice(verdict_json, found),
            read_model.each_with_advice(suspicion_json, [s for s in suspected if (s.death, s.run) not in judged]),
        )
        headers = {"Content-Disposition": 'attachment; filename="runs.csv"'}
        return StreamingResponse(parts, headers=headers, media_type="text/csv")

    @routes.get("/runs/{id:any_text}", response_model=models.RunDetail, responses=_problems(404))
    def get_run(run: Id, query: Annotated[parameters.WorkloadQuery, Query()]) -> Response:
        """What became of a run, why, and what to do about it. It need not have a verdict."""
        found = run_detail(read_model, run, query.workload_filter())
        if found is None:
            why = "No line was recognised as being about it, or its evidence has expired."
            raise HTTPException(404, f"No run of this id is known. {why}")
        return AsciiJsonResponse(found)

    @routes.get("/run", include_in_schema=False)
    def get_run_for_the_page(query: Annotated[parameters.OneRunQuery, Query()]) -> Response:
        """A browser cannot put an id such as `..` in a path."""
        return get_run(query.id, query)

    @routes.get("/matches", response_model=models.Matches)
    def list_matches(query: Annotated[parameters.SearchQuery, Query()]) -> Response:
        """The remembered runs with no verdict whose ids hold a text. `/runs` searches those with one."""
        return AsciiJsonResponse(lists.ids_matching(read_model, query.workload_filter(), query.search))

    @routes.get("/incidents", response_model=models.Incidents)
    def list_incidents(query: Annotated[parameters.PageOfIncidents, Query()]) -> Response:
        """Each rollout with its deaths, and each series of deaths of another cause."""
        wanted = query.filter()
        found = [
            incident
            for incident in incidents_in(read_model, wanted.workloads)
            if wanted.since <= incident.ended_at < wanted.until
            and (not wanted.causes or incident.cause in wanted.causes)
            and (not query.harmful or incident.may_have_done_harm)
        ]
        page, following = page_of(found, lambda incident: (incident.began_at, incident.id), query.paging())
        return AsciiJsonResponse(
            models.Incidents(incidents=[incident_json(incident) for incident in page], next=following)
        )

    @routes.get("/incidents/latest", response_model=models.IncidentModel, responses=_problems(404))
    def get_latest_incident(query: Annotated[parameters.LatestQuery, Query()]) -> Response:
        """With a workload or a time, the latest harm. With neither, the gravest of late."""
        found = incidents_in(read_model, query.workload_filter())
        if query.workload or query.at is not None:
            incident = nearest_harm(found, read_model.engine.now if query.at is None else query.at)
        else:
            incident = gravest_of_late(found)
        if incident is None:
            raise HTTPException(404, "No such incident is known. It may be past the retention time.")
        return AsciiJsonResponse(incident_json(incident))

    @routes.get("/incidents/{id}", response_model=models.IncidentInFull, responses=_problems(404))
    def get_incident(name: Id, query: Annotated[parameters.IncidentQuery, Query()]) -> Response:
        """An incident with its last 200 deaths, 200 of its verdicts, gravest first, and a timeline."""
        found = incident_in_full(read_model, name, query.outcome, query.offset)
        if found is None:
            raise HTTPException(404, "No incident of this id is known. It may be past the retention time.")
        return AsciiJsonResponse(found)

    @routes.get("/workloads", response_model=models.Watched)
    def list_workloads(query: Annotated[parameters.WorkloadQuery, Query()]) -> Response:
        """What is watched, what is blind, and which sources are down."""
        return AsciiJsonResponse(
            lists.watched(read_model, query.workload_filter()) | {"retention_hours": retention_hours}
        )

    @routes.get("/audit", response_model=models.Audit)
    def get_audit(query: Annotated[parameters.WorkloadQuery, Query()]) -> Response:
        """Which workloads would lose work in a restart, why, and the fix."""
        return AsciiJsonResponse(audit.audit(read_model, query.workload_filter()))

    @routes.get("/gate", response_model=models.Gate, responses=_problems(409))
    def get_gate(query: Annotated[parameters.GateQuery, Query()]) -> Response:
        """Whether a deploy or a drain may begin, or a deploy lost work. Ask until it is pass, fail or blind."""
        if not (query.workload or query.node):
            raise HTTPException(422, "Bad parameter workload. Give a workload, or a node.")
        if query.node and query.phase != "before":
            raise HTTPException(422, "Bad parameter node. It goes with phase=before.")
        reports = [
            report for workload, report in read_model.engine.reports.items() if query.workload_filter().has(workload)
        ]
        if query.node:
            return AsciiJsonResponse(gate.before_drain(read_model, reports, query.node, query.allow).json(read_model))
        if len(reports) > 1:
            names = ", ".join(sorted(str(report.workload) for report in reports)[:5])
            raise HTTPException(409, f"Several workloads have this name ({names}): give its namespace and kind.")
        if not reports:
            answer = gate.UNWATCHED if read_model.is_watching() else gate.STARTING
        elif query.phase == "before":
            answer = gate.before_deploy(read_model, reports[0], query.allow)
        else:
            answer = gate.after_deploy(read_model, reports[0], query.since, query.allow)
        if query.missing_ok and answer.nothing_to_judge:
            answer = answer._replace(state="pass")
        return AsciiJsonResponse(answer.json(read_model))

    return routes


def _sort_key(judged: Verdict | Suspicion) -> SortKey:
    return judged.died_at, f"{judged.death}/{judged.run}"


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": models.Problem} for status in statuses}
