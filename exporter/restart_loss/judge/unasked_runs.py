"""Lists what the verdict on an open run that nobody has asked about depends on, beside its own events and the time.

Such runs are most of a mass death or a crash loop. While these inputs stay the same, they need not be judged again.
"""

from restart_loss.evidence import (
    Death,
    Gap,
    Outage,
    Process,
    QueueBehaviour,
    Replicas,
    Verdict,
    WorkloadMetadata,
    WorkloadTrait,
)
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.run_state import PROGRESS

_OWN_LINES = PROGRESS | {"unreadable"}  # That one stands for the lines that a long run has had to drop.


def is_unasked(index: EvidenceIndex, run: str) -> bool:
    """Whether the run stands alone, and all that is known of it is the progress that its processes logged."""
    events = index.runs.get(run)
    if not events or run in index.parent or run in index.children:
        return False
    for event in events:
        if event.kind not in _OWN_LINES or event.source not in ("events", "worker") or not event.process:
            return False
        about = event.about
        if (
            about.lesson
            or about.from_pattern
            or about.presumed
            or (event.kind == "queued" and event.source == "worker")
        ):
            return False  # What these mean depends on other runs.
    return True


def inputs_by_process(context: JudgeContext) -> dict[str, object]:
    """For each process with an open death. The values are only good for comparing."""
    index = context.index
    if not context.open_deaths:
        return {}
    # What a gap may hide depends on the other processes too.
    gaps = index.last_change(Gap, Process, Death, WorkloadTrait) if index.facts(Gap) else None
    marked = tuple(index.traits_of_kind("marker_without_event"))
    common = (
        gaps,
        marked,
        index.last_change(Outage),
        context.sources_down,
        context.learned_pickup_wait,
        context.usual_settle_time,
    )
    sources = Death, Process, Replicas, WorkloadMetadata, QueueBehaviour, Verdict
    key = common, len(context.open_deaths)
    last: list[tuple[object, dict[str, object]]] = index.derived("inputs", sources, list)
    if not last or last[0][0] != key:
        last[:] = [(key, _with_each_death(context, common))]
    return last[0][1]


def _with_each_death(context: JudgeContext, common: object) -> dict[str, object]:
    inputs: dict[str, object] = {}
    for death in context.open_deaths.values():
        behaviour = context.queue_behaviour(death)
        inputs[death.process] = (
            inputs.get(death.process, common),
            death,
            context.replaced_at(death),
            context.step_interval(death.workload),
            behaviour,
            behaviour and context.redelivering_deaths,
        )
    return inputs
