"""The gate's answer, and what its questions before and after a deploy both look up."""

from collections import Counter
from typing import NamedTuple

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import (
    Process,
    Suspicion,
    Verdict,
    Workload,
)
from restart_loss.judge.policy import RECENT
from restart_loss.outputs.formatting import count
from restart_loss.outputs.models import Gate, GateState
from restart_loss.outputs.serializers import suspicion_json, verdict_json
from restart_loss.outputs.views.lists import problem_of
from restart_loss.outputs.views.read_model import ReadModel

MAX_NAMED = 20
# The judge eventually stops waiting for these sources, but a gate must not pass while one is down.
_EVIDENCE_SOURCES = ("logs", "store", "handover")


class GateResult(NamedTuple):
    state: GateState  # down: a source cannot be read for now. blind: waiting will not help.
    message: str
    incident: str | None = None
    runs: tuple[Verdict, ...] = ()
    suspicions: tuple[Suspicion, ...] = ()
    nothing_to_judge: bool = False
    has_caveat: bool = False  # It is a pass, but some run may still be harmed.

    def json(self, read_model: ReadModel) -> Gate:
        return {
            "state": self.state,
            "message": self.message,
            "incident": self.incident,
            "runs": read_model.with_advice(verdict_json, self.runs),
            "suspicions": read_model.with_advice(suspicion_json, self.suspicions),
        }


STARTING = GateResult("down", "The exporter is not watching yet.")
UNWATCHED = GateResult(
    "blind", "This exporter watches no workload of that name: check the name and the namespace.", nothing_to_judge=True
)


def summary_of(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count(number, 'run')} {outcome}" for outcome, number in outcomes.items())


def recent_cutoff(read_model: ReadModel) -> float:
    return read_model.engine.now - RECENT


def source_down(read_model: ReadModel, workload: Workload) -> GateResult | None:
    if not read_model.is_watching():
        return STARTING
    for state in read_model.health.sources.values():
        touched = state.workload in (None, workload) and state.namespace in ("", workload.namespace)
        if touched and not state.up and (not state.optional or state.source in _EVIDENCE_SOURCES):
            return GateResult("down", problem_of(state))
    return None


def running_processes(state: WorkloadState, workload: Workload) -> list[Process]:
    index = state.index
    return [p for p in index.processes.values() if p.workload == workload and p.main and index.end_of(p.id) is None]
