"""Everything about one run."""

from restart_loss.docket.file import CaseFile
from restart_loss.evidence import Death, Gap, Sighting, Verdict, Workload
from restart_loss.judge.case import Case
from restart_loss.judge.history import nature_of
from restart_loss.outputs.shapes import Json, death_json, verdict_json, workload_json
from restart_loss.outputs.views.advice import advice_json, state_of, verdict_on
from restart_loss.outputs.views.observer import Observer, Selection

MAX_TREE = 200
# How much a workload knows of a run. A gateway in front knows the id too, and is not where the run lives.
_MISSED, _ANSWERED, _WORKED, _JUDGED = range(4)
_NO_DETAILS = dict.fromkeys(("until", "source", "step", "tokens", "tool", "idempotency_key", "scope", "cause"))


def dossier(observer: Observer, asked: str, workloads: Selection) -> Json | None:
    """Takes the run's own id, or the hash that is shown for it."""
    ids = dict.fromkeys((observer.stored_id(asked), asked))
    with observer.lock:
        files = workloads.files(observer.docket)
        found = [(file, run) for file in files for run in ids if run in file.case.runs or run in file.case.verdicts_on]
        if not found:
            return None
        (file, run), *others = sorted(found, key=lambda pair: _claim(*pair), reverse=True)
        rivals = [other for other in others if _claim(*other)[0] >= min(_claim(file, run)[0], _WORKED)]
        verdict = verdict_on(file, run)
        death = file.case.fact(Death, verdict.workload, verdict.death) if verdict else None
        history = sorted(file.case.verdicts_on.get(run, ()), key=lambda earlier: earlier.revised_at)
        return {
            "id": run,
            **workload_json(_home(file, run)),
            "state": state_of(file.case.runs.get(run, [])),
            "outcome": verdict.outcome if verdict else None,
            "advice": advice_json(file, run, observer.docket.now, ambiguous=bool(rivals)),
            "verdict": verdict_json(verdict) if verdict else None,
            "death": death_json(death) if death else None,
            "history": [verdict_json(earlier) for earlier in history],
            "evidence": _evidence(file.case, run, [*history, *([verdict] if verdict else [])]),
            "tree": _tree(file, run),
            "also_in": [workload_json(_home(*other)) for other in others],
        }


def _claim(file: CaseFile, run: str) -> tuple[int, float]:
    sightings, verdict = file.case.runs.get(run, []), verdict_on(file, run)
    rank = _MISSED if run in file.case.strangers else _ANSWERED if nature_of(sightings) == "id" else _WORKED
    return (_JUDGED if verdict else rank), max((seen.last for seen in sightings), default=0)


def _home(file: CaseFile, run: str) -> Workload:
    facts: list[Verdict | Sighting | None] = [verdict_on(file, run), *file.case.runs.get(run, ())]
    return next(filter(None, [*facts, *file.case.verdicts_on.get(run, ())])).workload


def _evidence(case: Case, run: str, verdicts: list[Verdict]) -> list[Json]:
    """The run's sightings, the deaths that it was judged for, and the gaps in the logs of its processes."""
    sightings = case.runs.get(run, [])
    deaths = {death.id: death for v in verdicts if (death := case.fact(Death, v.workload, v.death))}
    processes = {seen.process for seen in sightings if seen.kind != "not_found"}
    gaps = [gap for process in processes for gap in case.gaps_in.get(process, ()) if gap.until >= sightings[0].at]
    entries = [_entry(case, seen, seen.kind, **_details(seen)) for seen in sightings]
    entries += [_entry(case, gap, "gap", until=gap.until) for gap in gaps]
    for death in deaths.values():
        # A death's time is cut to the second, and the process's own last lines came before it.
        own = (seen.at for seen in sightings if seen.process == death.process and seen.at < death.at + 1)
        entries.append(_entry(case, death, "death", cause=death.cause, at=max([death.at, *own])))
    return sorted(entries, key=lambda entry: entry["at"])


def _details(seen: Sighting) -> Json:
    scope = "session" if seen.about.session_scope else "persistent"
    return {
        "until": seen.until,
        "source": seen.source,
        "step": seen.step,
        "tokens": seen.tokens,
        "tool": seen.about.tool,
        "idempotency_key": seen.about.idempotency_key,
        "scope": scope if seen.kind == "checkpoint" else None,
    }


def _entry(case: Case, fact: Sighting | Death | Gap, kind: str, **details: object) -> Json:
    where = fact if isinstance(fact, Death) else case.processes.get(fact.process)
    place = {"pod": where.pod if where else None, "container": where.container if where else None}
    return {"at": fact.at, "kind": kind, **place, **_NO_DETAILS, **details}


def _tree(file: CaseFile, run: str) -> list[Json]:
    """Parents first."""
    case = file.case
    root = case.root(run)
    members = dict.fromkeys([*case.tree(root)[:MAX_TREE], run])
    return [
        {
            "id": member,
            "parent": None if member == root else case.parent.get(member),
            "state": state_of(sightings := case.runs.get(member, [])),
            "tools": list(dict.fromkeys(seen.about.tool for seen in sightings if seen.about.tool)),
        }
        for member in members
    ]
