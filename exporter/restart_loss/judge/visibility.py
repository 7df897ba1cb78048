"""Works out what a workload's evidence is able to show, and how durable its runs are."""

from collections.abc import Collection, Iterator
from itertools import islice
from math import inf
from typing import Literal, NamedTuple

from restart_loss.evidence import (
    Death,
    Lesson,
    Process,
    QueueBehaviour,
    RunEvent,
    SavedState,
    TraitKind,
    Workload,
    WorkloadTrait,
)
from restart_loss.judge.blindness import Blindness
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import HOUR, LONGEST_WAIT_FOR_SUCCESSOR, SKEW
from restart_loss.judge.run_state import PROGRESS, is_work

Level = Literal["none", "session", "persistent", "idempotent"]

LONGEST_WAIT_FOR_A_START = 300.0  # From accepting a job to logging it.
_WHILE_IT_LIVES: set[TraitKind] = {"logs_unread", "store_bound", "store_checkpoints", "not_founds_shed"}


class Durability(NamedTuple):
    level: Level
    next_step: str


_NEXT_STEPS: dict[Level, str] = {
    "none": "Save a checkpoint outside the process after each step.",
    "session": "Move the checkpoints out of the process, into a database.",
    "persistent": "Give each side effect an idempotency key made from what it is meant to do.",
    "idempotent": "Resume open runs at start-up, and keep each run's input.",
}


def traits_of(event: RunEvent) -> Iterator[TraitKind]:
    """Yields what this event proves that its process can report."""
    if event.about.lesson:  # It shows no more than its lesson is sure of, which may change.
        if event.kind == "alive" and event.run:
            yield "shows_answers"
        return
    if event.source == "store" and event.kind in ("queued", "requeued"):
        return  # A broker that shows only what waits cannot show a running job's loss.
    if event.kind == "accepted":
        yield "shows_accepted"
    elif event.kind == "finished" and is_work(event):
        yield "shows_ends"
    # An end, a failure or a not-found by itself names no run that a death could then be seen to destroy.
    if not event.run or (event.kind != "alive" and event.kind not in PROGRESS):
        return
    if event.kind == "alive":
        yield from ("shows_ids", "shows_answers")
    elif not event.about.from_pattern:
        yield "shows_ids"
        if is_work(event) or event.source == "session":
            yield "shows_work"
    elif is_work(event):
        yield "shows_pattern_work"
    if event.source == "events":
        yield "shows_events"
    if event.kind == "step" and (event.step is not None or event.source != "store"):
        yield "shows_steps"
    elif event.kind == "checkpoint":
        yield "shows_session_checkpoints" if event.about.session_scope else "shows_durable_checkpoints"
    elif event.kind == "effect":
        yield "shows_keyed_effects" if event.about.idempotency_key else "shows_unkeyed_effects"


def processes_with_unproven_patterns(index: EvidenceIndex) -> set[str]:
    """Returns the processes in which a pattern has matched work, though their container has never shown an end."""

    def container_of(trait: WorkloadTrait) -> tuple[Workload, str]:
        process = index.processes.get(trait.process)
        return trait.workload, process.container if process else ""

    if "shows_pattern_work" not in index.trait_kinds():
        return set()
    ending = set(map(container_of, index.traits_of_kind("shows_ends")))
    return {t.process for t in index.traits_of_kind("shows_pattern_work") if container_of(t) not in ending}


def current_processes(index: EvidenceIndex, workload: Workload) -> list[Process]:
    """Returns the workload's living processes, or else its latest."""
    living = [process for process in index.processes_ending_since(inf) if process.workload == workload]
    return living or list(islice((p for p in index.processes_by_start(newest_first=True) if p.workload == workload), 1))


def current_traits(index: EvidenceIndex, workload: Workload, now: float) -> set[TraitKind]:
    """Returns the traits of the workload's running revisions."""
    current = current_processes(index, workload)
    kinds = traits_of_revisions(index, workload, current, now)
    alive = {process.id for process in current if process.main and index.end_of(process.id) is None} | {""}
    lasting = (t for kind in _WHILE_IT_LIVES for t in index.traits_of_kind(kind) if t.workload == workload)
    return (kinds - _WHILE_IT_LIVES) | {trait.kind for trait in lasting if trait.process in alive}


def traits_of_revisions(
    index: EvidenceIndex, workload: Workload, processes: Collection[Process], now: float
) -> set[TraitKind]:
    """Returns what the revisions of these processes have shown.

    A new revision has often had no job yet. It is taken to log what the earlier ones did, until it shows work of
    its own or accepts a job without logging it.
    """
    revisions = {process.revision for process in processes}
    found = _shown_in(index, workload, {None, *revisions})
    for lesson in index.facts(Lesson):
        if lesson.workload == workload and lesson.state != "dropped":
            found.update(_shown_by(lesson))
    if not processes or "shows_work" in found:
        return found
    started_at = max(process.at for process in processes)
    older = (p for p in index.processes.values() if p.workload == workload and p.at <= started_at)
    earlier = dict.fromkeys(p.revision for p in sorted(older, key=lambda p: -p.at) if p.revision not in revisions)
    accepted_at = min((trait.at for trait in _traits_in(index, workload, revisions, "shows_accepted")), default=inf)
    for revision in earlier:
        if "shows_work" in found or accepted_at < now - LONGEST_WAIT_FOR_A_START:
            break
        shown = _shown_in(index, workload, {revision})
        # An hour without a poll suggests that requests are no longer logged. Jobs can be much rarer than that.
        if "shows_work" in shown or now < min(process.at for process in processes) + HOUR:
            found |= {kind for kind in shown if kind.startswith("shows_")}
        accepted_at = min([accepted_at, *(t.at for t in _traits_in(index, workload, {revision}, "shows_accepted"))])
    return found


def _shown_in(index: EvidenceIndex, workload: Workload, revisions: Collection[str | None]) -> set[TraitKind]:
    """None stands for the workload as a whole."""

    def shows(kind: TraitKind) -> bool:
        traits = _traits_in(index, workload, revisions, kind)
        return any(kind != "unread_not_founds" or _began_with_a_death(index, trait) for trait in traits)

    def find() -> set[TraitKind]:
        kinds = set(filter(shows, index.trait_kinds()))
        unproven = processes_with_unproven_patterns(index)
        if any(t.process not in unproven for t in _traits_in(index, workload, revisions, "shows_pattern_work")):
            kinds.update(("shows_ids", "shows_work"))
        return kinds

    known: dict[object, set[TraitKind]] = index.derived(
        "shown", (WorkloadTrait, Process, Death, Lesson, SavedState), dict
    )
    if (key := (workload, frozenset(revisions))) not in known:
        known[key] = find()
    return set(known[key])


def _traits_in(
    index: EvidenceIndex, workload: Workload, revisions: Collection[str | None], kind: TraitKind
) -> Iterator[WorkloadTrait]:
    for trait in index.traits_of_kind(kind):
        process = index.processes.get(trait.process)
        is_known = trait.workload == workload and (process or not trait.process)
        if is_known and (process.revision if process else None) in revisions:
            yield trait


def _shown_by(lesson: Lesson) -> tuple[TraitKind, ...]:
    if lesson.state == "off":
        return ("learning_off",)
    if lesson.kind == "lines_without_ids":
        return ("counts_without_ids",)
    if lesson.kind == "route_without_ids":
        return ("polled_without_ids",) if lesson.known_words else ()
    if lesson.state != "sure":
        return ("has_unsure_lesson",)
    return ("shows_ids", "shows_work") if lesson.kind == "lines" else ("shows_ids",)


def _began_with_a_death(index: EvidenceIndex, trait: WorkloadTrait) -> bool:
    """Ordinary traffic has bursts of 404s too, but then the path also had one when nothing had died."""

    def follows_a_death(at: float) -> bool:
        return any(d.began_at - SKEW <= at <= d.at + LONGEST_WAIT_FOR_SUCCESSOR for d in index.facts(Death))

    def bursts_of(trait: WorkloadTrait) -> dict[str, float]:
        # The trait holds one path. The reader saves when each of the process's paths had its first burst.
        saved = index.fact(SavedState, trait.workload, trait.key)
        return saved.body if saved else {trait.detail: trait.at}

    learned = [one.name for one in index.facts(Lesson) if one.workload == trait.workload and one.state == "sure"]
    after_a_death = {
        path: at
        for path, at in bursts_of(trait).items()
        if follows_a_death(at) and not any(_is_same_path(path, route) for route in learned)
    }
    for other in index.facts(WorkloadTrait) if after_a_death else ():
        if (other.kind, other.workload) == (trait.kind, trait.workload):
            for path, at in bursts_of(other).items():
                if at < after_a_death.get(path, -inf) and not follows_a_death(at):
                    del after_a_death[path]
    return bool(after_a_death)


def silent_worker(index: EvidenceIndex, processes: Collection[Process], traits: set[TraitKind]) -> Blindness | None:
    """Finds among the processes a queue worker whose log cannot show its jobs, whatever earlier revisions logged."""
    if traits & {"store_bound", "shows_events", "shows_pattern_work"} or not index.facts(QueueBehaviour):
        return None
    working = {
        (process.workload, process.revision, process.container)
        for trait in index.traits_of_kind("shows_work")
        if (process := index.processes.get(trait.process))
    }
    for process in sorted(processes, key=lambda process: process.id):
        behaviour = index.fact(QueueBehaviour, process.workload, process.id)
        if behaviour and behaviour.blind_fix and (process.workload, process.revision, process.container) not in working:
            return Blindness("silent_worker", behaviour.blind_fix)
    return None


def _is_same_path(masked: str, route: str) -> bool:
    parts, others = masked.split("/"), route.partition("?")[0].split("/")
    return len(parts) == len(others) and all(a == b or "{" in a + b for a, b in zip(parts, others, strict=True))


def durability(traits: set[TraitKind]) -> Durability | None:
    """Returns None for a workload whose checkpoints cannot be seen."""
    level: Level
    if "shows_durable_checkpoints" in traits:
        keyed = "shows_keyed_effects" in traits and "shows_unkeyed_effects" not in traits
        level = "idempotent" if keyed else "persistent"
    elif "shows_session_checkpoints" in traits or "memory_sessions" in traits:
        level = "session"
    elif "shows_events" in traits or ("store_bound" in traits and "store_checkpoints" not in traits):
        level = "none"
    else:
        return None
    return Durability(level, _NEXT_STEPS[level])
