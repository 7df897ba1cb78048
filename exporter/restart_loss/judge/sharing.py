"""Tells whether a workload's state outlives its processes, from runs that a second process answered for."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from restart_loss.evidence import Death, Sighting
from restart_loss.judge.case import Case
from restart_loss.judge.policy import HOUR, SLACK

LONGEST_COUNT = 1000  # Each such id costs a pass over the accepted jobs.
_FIXED_PATH = re.compile(r"(?!(?:job|task|run|session|thread|execution|operation)-)[a-z]+(?:-[a-z]+)*|\d{4}-\d\d-\d\d")


class Answer(NamedTuple):
    first: Sighting  # In the process that knew the run first.
    second: Sighting


def may_be_a_fixed_path(run: str) -> bool:
    """Every replica answers for /exports/formats, so plain words or a date show nothing unless seen to start."""
    return _FIXED_PATH.fullmatch(run) is not None


def may_be_reissued(case: Case, seen: Sighting) -> bool:
    """A counter in memory starts again at 1, so a process that has accepted n jobs has a job n of its own."""
    if not (seen.run.isascii() and seen.run.isdigit() and int(seen.run) <= LONGEST_COUNT):
        return False
    accepted = sum(
        s.kind == "accepted" and s.process == seen.process and s.at <= seen.last for s in case.facts(Sighting)
    )
    return accepted >= max(int(seen.run), 1)


def answers_for_others(case: Case, run: str) -> Iterator[Answer]:
    sightings = case.runs[run]
    # Some servers answer any DELETE with success, so one that follows a not-found shows nothing.
    missed = any(seen.kind == "not_found" for seen in sightings[: _first_ending(sightings)])
    known = [s for s in sightings if s.process and s.kind != "not_found" and not (missed and s.kind == "ended")]
    starters = {seen.process for seen in known if seen.kind == "started"}
    if not known or (may_be_a_fixed_path(known[0].run) and not starters):
        return
    origin = next((seen for seen in known if seen.kind == "started"), known[0])
    for seen in known:
        # An API that answers for its workers' runs tells nothing about what its own death would destroy.
        same_workload = seen.workload == origin.workload or any(
            other.workload == seen.workload and other.process != seen.process for other in known
        )
        answered = seen.kind == "alive" or (seen.kind == "ended" and seen.source in ("access", "proxy"))
        if (
            answered
            and same_workload
            and seen.process != origin.process
            and seen.process not in starters
            and not may_be_reissued(case, seen)
        ):
            yield Answer(origin, seen)


def shared_at_death(case: Case, death: Death) -> bool:
    """By the dead process's own revision, by anything in the hour before, or by a run that outlived the death."""
    dead = case.processes.get(death.process)
    alike = {death.process} | {
        p.id for p in case.processes.values() if dead and dead.revision and p.revision == dead.revision
    }
    for run in case.travelled:
        for first, second in answers_for_others(case, run):
            if first.process in alike or second.process in alike:
                return True
            if first.at <= death.at + SLACK and second.last >= death.began_at - HOUR:
                return True
    return _outlived_a_lone_worker(case, death.process)


def shared_lately(case: Case, now: float) -> bool:
    return any(
        second.last >= now - HOUR or case.end_of(second.process) is None
        for run in case.travelled
        for _, second in answers_for_others(case, run)
    )


def _first_ending(sightings: Sequence[Sighting]) -> int:
    return next((index for index, seen in enumerate(sightings) if seen.kind == "ended"), 0)


def _outlived_a_lone_worker(case: Case, process: str) -> bool:
    times = [d.at for d in case.deaths_in.get(process, ()) if d.worker is not None and not d.other_workers]
    return bool(times) and any(
        seen.kind == "alive" and seen.process == process and seen.at < time < seen.last
        for run in case.runs_in.get(process, ())
        if not may_be_a_fixed_path(run)
        for seen in case.runs[run]
        for time in times
    )
