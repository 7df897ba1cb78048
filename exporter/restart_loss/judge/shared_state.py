"""Detects state that outlives a workload's processes, from runs that a second process answered for."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from restart_loss.evidence import Death, RunEvent
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import HOUR, SLACK

LARGEST_COUNTER_ID = 1000  # Larger ids are not checked, since each check is a pass over the accepted jobs.
_FIXED_PATH = re.compile(r"(?!(?:job|task|run|session|thread|execution|operation)-)[a-z]+(?:-[a-z]+)*|\d{4}-\d\d-\d\d")


class CrossProcessAnswer(NamedTuple):
    first: RunEvent  # In the process that knew the run first.
    second: RunEvent


def may_be_a_fixed_path(run: str) -> bool:
    """Whether the id is plain words or a date, and so may be a fixed path that every replica answers for.

    An example is the end of /exports/formats. Such an id proves shared state only if it was seen to start.
    """
    return _FIXED_PATH.fullmatch(run) is not None


def may_be_reissued(index: EvidenceIndex, event: RunEvent) -> bool:
    """Whether a small numeric id may name a different job in this process.

    A counter in memory starts again at 1, so a process that has accepted n jobs has a job n of its own.
    """
    if not (event.run.isascii() and event.run.isdigit() and int(event.run) <= LARGEST_COUNTER_ID):
        return False
    accepted = sum(
        s.kind == "accepted" and s.process == event.process and s.at <= event.last for s in index.facts(RunEvent)
    )
    return accepted >= max(int(event.run), 1)


def answers_for_others(index: EvidenceIndex, run: str) -> Iterator[CrossProcessAnswer]:
    events = index.runs[run]
    if not _was_answered(events):
        return
    # Some servers answer any DELETE with success, so one that follows a not-found shows nothing.
    was_not_found = any(event.kind == "not_found" for event in events[: _first_ending(events)])
    known = [s for s in events if s.process and s.kind != "not_found" and not (was_not_found and s.kind == "ended")]
    starters = {event.process for event in known if event.kind == "started"}
    if not known or (may_be_a_fixed_path(known[0].run) and not starters):
        return
    origin = next((event for event in known if event.kind == "started"), known[0])
    for event in known:
        # An API that answers for its workers' runs shows nothing about what its own death would destroy.
        same_workload = event.workload == origin.workload or any(
            other.workload == event.workload and other.process != event.process for other in known
        )
        answered = event.kind == "alive" or (event.kind == "ended" and event.source in ("access", "proxy"))
        if (
            answered
            and same_workload
            and event.process != origin.process
            and event.process not in starters
            and not may_be_reissued(index, event)
        ):
            yield CrossProcessAnswer(origin, event)


def shared_at_death(index: EvidenceIndex, death: Death, route: str = "") -> bool:
    """Whether state was shared when the process died.

    The proof can come from the dead process's revision, from the hour before, or from a run that outlived the death.
    """
    dead = index.processes.get(death.process)
    alike = {death.process} | {
        p.id for p in index.processes.values() if dead and dead.revision and p.revision == dead.revision
    }
    for run in index.multi_process_runs:
        for first, second in answers_for_others(index, run):
            if second.about.lesson != route:
                continue
            if first.process in alike or second.process in alike:
                return True
            if first.at <= death.at + SLACK and second.last >= death.began_at - HOUR:
                return True
    return _outlived_a_lone_worker(index, death.process, route)


def shared_lately(index: EvidenceIndex, now: float) -> bool:
    runs = index.multi_process_runs
    if not runs or not index.derived("answered", (RunEvent,), lambda: any(_was_answered(index.runs[r]) for r in runs)):
        return False
    return any(
        second.last >= now - HOUR or index.end_of(second.process) is None
        for run in index.multi_process_runs
        for _, second in answers_for_others(index, run)
    )


def _was_answered(events: Sequence[RunEvent]) -> bool:
    return not {"alive", "ended"}.isdisjoint(map(attrgetter("kind"), events))


def _first_ending(events: Sequence[RunEvent]) -> int:
    return next((index for index, event in enumerate(events) if event.kind == "ended"), 0)


def _outlived_a_lone_worker(index: EvidenceIndex, process: str, route: str) -> bool:
    times = [d.at for d in index.deaths_in.get(process, ()) if d.worker is not None and not d.other_workers]
    return bool(times) and any(
        event.kind == "alive"
        and event.process == process
        and event.about.lesson == route
        and event.at < time < event.last
        for run in index.runs_in.get(process, ())
        if not may_be_a_fixed_path(run)
        for event in index.runs[run]
        for time in times
    )
