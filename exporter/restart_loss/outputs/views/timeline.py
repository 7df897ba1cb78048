"""The data for an incident's timeline: a lane for each process, and in it a bar for each run."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from restart_loss.evidence import Process, RunEvent, Suspicion, Verdict
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import LONGEST_WAIT_FOR_SUCCESSOR, RECENT
from restart_loss.outputs.models import Json
from restart_loss.outputs.views.incidents import Incident

MAX_DRAWN_RUNS = 12
MAX_IDLE_LANES = 8
MAX_LANES = 24
MAX_MARKS = 40
_MARKED = ("checkpoint", "effect", "not_found", "finished")


def timeline(index: EvidenceIndex, incident: Incident, verdicts: list[Verdict], suspicions: list[Suspicion]) -> Json:
    earliest, latest = incident.began_at - RECENT, incident.ended_at + RECENT
    named: list[Verdict | Suspicion] = [*verdicts, *(suspicion for suspicion in suspicions if suspicion.run)]
    runs: dict[str, Verdict | Suspicion] = {}
    for judged in named:
        runs.setdefault(judged.run, judged)
    chosen = _of_every_outcome(list(runs.values()))
    deaths = {death.id: death for death in incident.deaths}
    bars: defaultdict[str, list[Json]] = defaultdict(list)
    for judged in chosen:
        by_process = defaultdict(list)
        for run in (judged.run, *(judged.children[:MAX_MARKS] if isinstance(judged, Verdict) else ())):
            for event in index.runs.get(run, ()):
                if event.at <= latest:
                    by_process[event.process].append(event)
        death = deaths[judged.death]
        for process, events in by_process.items():
            cut_off = process == death.process or (not process and _outcome(judged) not in ("resumed", "survived"))
            bars[process].append(_bar(judged, events, death.at if cut_off else None))

    dead = [death.process for death in incident.deaths]
    successors = sorted(
        (p for p in index.processes.values() if _is_successor(p, incident)), key=lambda process: process.at
    )
    idle = [*dead[:MAX_IDLE_LANES], *(process.id for process in successors[:MAX_IDLE_LANES])]
    lanes = list(dict.fromkeys([*bars, *idle]))[:MAX_LANES]
    drawn = [_lane(index, incident, process, bars[process]) for process in lanes]
    drawn.sort(key=lambda lane: (min((d["at"] for d in lane["deaths"]), default=inf), lane["started_at"] or 0))

    times = [incident.began_at, incident.ended_at, *(p.ready_at or p.at for p in successors[:MAX_IDLE_LANES])]
    for bar in (bar for lane in drawn for bar in lane["runs"]):
        times += [mark["at"] for mark in bar["marks"]]
        times += [] if bar["from"] is None else [bar["from"], bar["until"]]
    return {
        "from": max(min(times), earliest),
        "until": min(max(times), latest),
        "runs_drawn": len(chosen),
        "runs": len(runs),
        "lanes": drawn,
    }


def _outcome(judged: Verdict | Suspicion) -> str:
    return judged.outcome if isinstance(judged, Verdict) else "suspected"


def _of_every_outcome(runs: list[Verdict | Suspicion]) -> list[Verdict | Suspicion]:
    """The first runs, with room kept for one of each outcome."""
    examples = {_outcome(judged): judged.run for judged in reversed(runs)}.values()
    chosen = list(dict.fromkeys([*examples, *(judged.run for judged in runs)]))[:MAX_DRAWN_RUNS]
    return [judged for judged in runs if judged.run in chosen]


def _is_successor(process: Process, incident: Incident) -> bool:
    in_time = incident.began_at <= process.at <= incident.ended_at + LONGEST_WAIT_FOR_SUCCESSOR
    return in_time and process.main and process.workload == incident.workload


def _lane(index: EvidenceIndex, incident: Incident, process_id: str, bars: list[Json]) -> Json:
    process = index.processes.get(process_id)
    deaths = [death for death in incident.deaths if death.process == process_id]
    named = process or next(iter(deaths), None)
    return {
        "pod": named.pod if named else None,
        "container": named.container if named else None,
        "restarts": process.restarts if process else 0,
        "started_at": process.at if process else None,
        "ended_at": index.end_of(process_id),
        "deaths": [{"began_at": death.began_at, "at": death.at, "cause": death.cause} for death in deaths],
        "gaps": [{"from": gap.at, "until": gap.until} for gap in index.gaps_in.get(process_id, [])[-MAX_MARKS:]],
        "runs": bars,
    }


def _bar(judged: Verdict | Suspicion, events: Sequence[RunEvent], cut_off_at: float | None) -> Json:
    """A process that only said "not found" has marks and no bar."""
    held = [event for event in events if event.kind != "not_found"]
    marks = [event for event in events if event.kind in _MARKED]
    if len(marks) > MAX_MARKS:
        marks = sorted(marks, key=lambda event: (event.kind == "checkpoint", abs(event.at - judged.died_at)))[
            :MAX_MARKS
        ]
    return {
        "id": judged.run,
        "outcome": _outcome(judged),
        "from": min((event.at for event in held), default=None),
        "until": max(*(event.last for event in held), cut_off_at or 0) if held else None,
        "marks": [
            {
                "at": event.at,
                "kind": event.kind,
                "step": event.step,
                "tool": event.about.tool,
                "session_scope": event.about.session_scope,
            }
            for event in marks
        ],
    }
