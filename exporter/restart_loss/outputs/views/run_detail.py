"""Gathers one run's verdict, advice, evidence and related runs, for the API and `explain`."""

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import Death, Gap, Lesson, RunEvent, Suspicion, Verdict, Workload
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.run_state import kind_of
from restart_loss.outputs.models import EvidenceKind, EvidenceModel, LessonModel, RunDetail, TreeMember
from restart_loss.outputs.serializers import death_json, suspicions_by_death, verdict_json, workload_json
from restart_loss.outputs.views.advice import Adviser
from restart_loss.outputs.views.lessons import lessons_json
from restart_loss.outputs.views.read_model import ReadModel, WorkloadFilter
from restart_loss.outputs.views.run_status import death_of, state_of, suspicion_on, verdict_on

MAX_TREE = 200
# Ranks the workloads that know a run's id. A gateway logs the id too, but is not where the run lives.
_NOT_FOUND, _ANSWERED, _WORKED, _JUDGED = range(4)


def run_detail(read_model: ReadModel, asked: str, workloads: WorkloadFilter) -> RunDetail | None:
    """Takes the run's own id, or the hash that is shown for it."""
    ids = dict.fromkeys((read_model.stored_id(asked), asked))
    with read_model.lock:
        workload_states = workloads.workload_states(read_model.engine)
        found = [
            (state, run)
            for state in workload_states
            for run in ids
            if run in state.index.runs or run in state.index.verdicts_on or suspicion_on(state, run)
        ]
        if not found:
            return None
        (state, run), *others = sorted(found, key=lambda pair: _ownership_rank(*pair), reverse=True)
        rivals = [
            other for other in others if _ownership_rank(*other)[0] >= min(_ownership_rank(state, run)[0], _WORKED)
        ]
        verdict, suspicion, adviser = verdict_on(state, run), suspicion_on(state, run), Adviser(read_model.engine)
        judged: list[Verdict | Suspicion] = [one for one in (verdict, suspicion) if one]
        death = death_of(state, max(judged, key=lambda one: one.died_at)) if judged else None
        history = sorted(state.index.verdicts_on.get(run, ()), key=lambda earlier: earlier.revised_at)
        advice = adviser.on_run(state, run, ambiguous=bool(rivals))
        return {
            "id": run,
            **workload_json(_workload_of(state, run)),
            "state": state_of(adviser.events_of(state, run)),
            "outcome": verdict.outcome if verdict else None,
            "suspected_reason": suspicion.reason if suspicion else None,
            "advice": advice,
            "verdict": verdict_json(verdict, adviser) | {"advice": advice} if verdict else None,
            "death": death_json(death, suspicions_by_death(state.index.suspicions())[death.id]) if death else None,
            "history": [verdict_json(earlier, adviser) | {"advice": advice} for earlier in history],
            "evidence": _evidence(state.index, run, [*history, *judged]),
            "tree": _tree(adviser, state, run),
            "also_in": [workload_json(_workload_of(*other)) for other in others],
            "lessons": _lessons(read_model, state, run),
        }


def _lessons(read_model: ReadModel, state: WorkloadState, run: str) -> list[LessonModel]:
    workload = _workload_of(state, run)
    names = {event.about.lesson for event in state.index.runs.get(run, ()) if event.workload == workload}
    lessons = [lesson for name in names if name and (lesson := state.index.fact(Lesson, workload, name))]
    return lessons_json(lessons, read_model.annotations().get(workload, {})) if lessons else []


def _ownership_rank(state: WorkloadState, run: str) -> tuple[int, float]:
    events, verdict = state.index.runs.get(run, ()), verdict_on(state, run)
    rank = _NOT_FOUND if run in state.index.unknown_ids else _ANSWERED if kind_of(events) == "id" else _WORKED
    return (_JUDGED if verdict or suspicion_on(state, run) else rank), max((event.last for event in events), default=0)


def _workload_of(state: WorkloadState, run: str) -> Workload:
    facts: list[Verdict | Suspicion | RunEvent | None] = [
        verdict_on(state, run),
        suspicion_on(state, run),
        *state.index.runs.get(run, ()),
    ]
    return next(filter(None, [*facts, *state.index.verdicts_on.get(run, ())])).workload


def _evidence(index: EvidenceIndex, run: str, judged: list[Verdict | Suspicion]) -> list[EvidenceModel]:
    """The run's events, the deaths that it was judged for, and the gaps in the logs of its processes."""
    events = index.runs.get(run, ())
    deaths = {death.id: death for one in judged if (death := index.fact(Death, one.workload, one.death))}
    processes = {event.process for event in events if event.kind != "not_found"}
    gaps = [gap for process in processes for gap in index.gaps_in.get(process, ()) if gap.until >= events[0].at]
    entries = [_event_entry(index, event) for event in events]
    entries += [_entry(index, gap, "gap") | {"until": gap.until} for gap in gaps]
    for death in deaths.values():
        # A death's time is cut to the second, and the process's own last lines came before it.
        own = (event.at for event in events if event.process == death.process and event.at < death.at + 1)
        entries.append(_entry(index, death, "death") | {"cause": death.cause, "at": max([death.at, *own])})
    return sorted(entries, key=lambda entry: entry["at"])


def _event_entry(index: EvidenceIndex, event: RunEvent) -> EvidenceModel:
    entry = _entry(index, event, event.kind)
    if event.kind == "checkpoint":
        entry["scope"] = "session" if event.about.session_scope else "persistent"
    return entry | {
        "until": event.until,
        "source": event.source,
        "assumed": event.about.presumed,
        "step": event.step,
        "tokens": event.tokens,
        "tool": event.about.tool,
        "idempotency_key": event.about.idempotency_key,
    }


def _entry(index: EvidenceIndex, fact: RunEvent | Death | Gap, kind: EvidenceKind) -> EvidenceModel:
    where = fact if isinstance(fact, Death) else index.processes.get(fact.process)
    return {
        "at": fact.at,
        "kind": kind,
        "pod": where.pod if where else None,
        "container": where.container if where else None,
        "until": None,
        "source": None,
        "assumed": False,
        "step": None,
        "tokens": None,
        "tool": None,
        "idempotency_key": None,
        "scope": None,
        "cause": None,
    }


def _tree(adviser: Adviser, state: WorkloadState, run: str) -> list[TreeMember]:
    """The runs that share this run's root, parents first."""
    index = state.index
    root = index.root(run)
    members = dict.fromkeys([*index.tree(root)[:MAX_TREE], run])
    return [
        {
            "id": member,
            "parent": None if member == root else index.parent.get(member),
            "state": state_of(events := adviser.events_of(state, member)),
            "tools": list(dict.fromkeys(event.about.tool for event in events if event.about.tool)),
        }
        for member in members
    ]
