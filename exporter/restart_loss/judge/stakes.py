"""Decides which deaths a run was open in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from restart_loss.evidence import Death, Sighting
from restart_loss.judge.history import (
    CLOSINGS,
    OPENINGS,
    Nature,
    Standing,
    nature_of,
    signs_of_life,
    standing_after,
)
from restart_loss.judge.inquiry import LATE_EVIDENCE, Inquiry
from restart_loss.judge.policy import SKEW, SLACK

LONGEST_RUN_OF_MISROUTING = 30.0  # When a container's workers have only missed an id for longer, it is gone.


@dataclass
class Stake:
    """A run that was open in a process when it died."""

    run: str
    death: Death
    nature: Nature
    before: list[Sighting]
    standing: Standing
    later: list[Sighting]  # Signs of life from other processes.
    not_founds: list[Sighting]  # Those that are tied to the death.
    settled_at: float
    rests_on_timing: bool = False
    may_be_elsewhere: bool = False  # A process that still lives could be its owner.


def stakes_of(inquiry: Inquiry, run: str) -> Iterator[Stake]:
    """In order of death."""
    sightings = inquiry.case.runs.get(run, [])
    nature = nature_of(sightings)
    life = signs_of_life(sightings, nature)
    owners = {seen.process for seen in life if seen.process}
    if owners and life[-1].source == "store" and any(s.kind == "resumed" and not s.process for s in life):
        yield from _owned_until_resumed(inquiry, sightings, life)
    elif owners:
        deaths = [death for owner in owners for death in inquiry.case.deaths_in.get(owner, ())]
        for death in sorted(deaths, key=lambda death: (death.at, death.id)):
            if stake := _owned(inquiry, sightings, life, nature, death):
                yield stake
    elif life and nature == "work":
        for death in inquiry.deaths:
            near = death.at + 1 >= life[0].at and death.workload == life[0].workload
            if near and inquiry.is_main(death.process) and (stake := _by_timing(inquiry, sightings, life, death)):
                yield stake


def _owned_until_resumed(inquiry: Inquiry, sightings: list[Sighting], life: list[Sighting]) -> Iterator[Stake]:
    """A store may show that a paused run was continued, and not by whom until its next checkpoint."""
    for death in inquiry.deaths:
        earlier = [seen for seen in life if seen.at <= death.at + SLACK]
        unowned = earlier and earlier[-1].kind == "resumed" and not earlier[-1].process
        if unowned and all(seen.source == "store" for seen in earlier):
            near = death.workload == life[0].workload and inquiry.is_main(death.process)
            stake = _by_timing(inquiry, sightings, life, death) if near else None
        else:
            stake = _owned(inquiry, sightings, life, "work", death)
        if stake:
            yield stake


def answers_both_ways(life: Sequence[Sighting], not_found: Sighting) -> bool:
    """A container that finds a run again after missing it holds several workers, and only one has the run."""
    own = [seen for seen in life if seen.process == not_found.process]
    return bool(own) and own[0].at < not_found.at < max(seen.last for seen in own)


def _owned(
    inquiry: Inquiry, sightings: list[Sighting], life: list[Sighting], nature: Nature, death: Death
) -> Stake | None:
    own = [seen for seen in life if _is_in(seen, death)]
    if not own:
        return None
    died_at = inf if death.worker is None else death.at
    last_here = min(max(seen.last for seen in own), died_at)
    opened_at = max((seen.at for seen in own if seen.kind in OPENINGS), default=own[0].at)

    def is_later(seen: Sighting) -> bool:
        if not seen.process:
            return seen.at > death.at + (0 if seen.kind == "resumed" else SLACK)
        if _is_in(seen, death):
            return seen.worker is None and seen.last > died_at
        # The other node's clock may be behind.
        return seen.last > last_here or (seen.last > max(last_here - SKEW, opened_at) and nature == "work")

    later = [seen for seen in life if is_later(seen)]
    if later and later[0].at < _trouble_began_at(inquiry, death) - SKEW and later[0].process:
        spans_the_death = later[0].process == death.process and later[0].last > died_at
        if not spans_the_death:
            return None  # It had moved on before the trouble began.
    one_of_several = death.other_workers > 0 and own[-1].worker is None
    if one_of_several and later and later[0].process == death.process and later[0].kind not in OPENINGS:
        return None  # Another worker has it.

    not_founds = _tied_not_founds(inquiry, sightings, death)

    def is_before(seen: Sighting) -> bool:
        if _is_in(seen, death):
            return True
        if seen.kind == "ended" and any(missed.at <= seen.at for missed in not_founds):
            return False  # A caller tidying up after the loss.
        if seen.kind in CLOSINGS or not seen.process:
            return seen.at <= death.at + SLACK and (seen not in later or seen.at <= death.began_at)
        return seen.at <= last_here and seen not in later

    before = [seen for seen in sightings if seen.kind != "not_found" and is_before(seen)]
    standing = standing_after(before)
    if standing.closing or _already_missing(inquiry, sightings, own, nature, death):
        return None
    settled_at = inquiry.settled_at(death, inquiry.settle_time(death.workload, before if nature == "work" else ()))
    if one_of_several:
        not_founds = [seen for seen in not_founds if seen.at <= settled_at]
    return Stake(
        own[0].run, death, nature, before, standing, later, not_founds, settled_at, one_of_several, one_of_several
    )


def _trouble_began_at(inquiry: Inquiry, death: Death) -> float:
    """A lost node may have stopped any time after its last line, though Kubernetes notices within minutes."""
    if death.cause != "node_lost":
        return death.began_at
    silences = [gap.at for gap in inquiry.case.gaps_in.get(death.process, ()) if gap.until >= death.began_at]
    return max(min([death.began_at, *silences]), death.began_at - LATE_EVIDENCE)


def _is_in(seen: Sighting, death: Death) -> bool:
    if seen.process != death.process:
        return False
    if death.worker is None:
        return True
    return seen.at <= death.at if seen.worker is None else seen.worker == death.worker


def _already_missing(
    inquiry: Inquiry, sightings: list[Sighting], own: list[Sighting], nature: Nature, death: Death
) -> bool:
    last_life = max(seen.last for seen in own)
    for seen in sightings:
        if seen.kind == "not_found" and _is_in(seen, death) and seen.last > last_life:
            if death.worker is not None and seen.at < own[0].at and seen.last > death.at:
                continue  # Asked for too early, and again after the death.
            other_worker = nature != "id" and inquiry.hinted("several_workers", death.process)
            found_lately = seen.last - last_life <= LONGEST_RUN_OF_MISROUTING
            if not (other_worker or (found_lately and answers_both_ways(own, seen))):
                return True
    return False


def _tied_not_founds(inquiry: Inquiry, sightings: list[Sighting], death: Death) -> list[Sighting]:
    deleted_at = min((s.at for s in sightings if s.kind == "ended" and s.at > death.at), default=inf)
    latest = min(death.at + inquiry.policy.not_found_window, deleted_at)

    def is_tied(seen: Sighting) -> bool:
        if seen.process == death.process:
            return death.worker is not None and seen.last > death.at
        # One that only goes on from earlier misrouting gets no benefit of the clocks' doubt.
        return seen.at >= death.began_at - SKEW or seen.last >= death.began_at + SKEW

    return [seen for seen in sightings if seen.kind == "not_found" and seen.at <= latest and is_tied(seen)]


def _by_timing(inquiry: Inquiry, sightings: list[Sighting], life: list[Sighting], death: Death) -> Stake | None:
    """For a run whose store names no owner."""
    later = [seen for seen in life if seen.at > death.at + (0 if seen.kind == "resumed" else SLACK)]
    before = [s for s in sightings if s.at <= death.at + SLACK and s.kind != "not_found" and s not in later]
    standing = standing_after(before)
    if standing.closing or standing.latest is None or standing.turn_began_at > death.at + 1:
        return None
    progressed_at = standing.latest.at
    ends = _ends_of_possible_owners(inquiry, death, progressed_at)
    if death.process not in ends:
        return None
    settle_time = inquiry.settle_time(death.workload, before)
    settled_at = inquiry.settled_at(death, settle_time)
    all_died = max(ends.values()) == (death.at, death.id)
    if not all_died:
        shows_progress = standing.checkpoint is not None or standing.step is not None
        stopped_here = shows_progress and death.began_at - progressed_at <= settle_time
        went_on = any(
            death.at + SLACK < seen.at <= settled_at and (seen in later or seen.kind in CLOSINGS) for seen in sightings
        )
        if not stopped_here or went_on:
            return None
    not_founds = _tied_not_founds(inquiry, sightings, death)
    return Stake(life[0].run, death, "work", before, standing, later, not_founds, settled_at, True, not all_died)


def _ends_of_possible_owners(inquiry: Inquiry, death: Death, time: float) -> dict[str, tuple[float, str]]:
    """When, and by which death, each process that was alive at a time lost what it held then."""
    ends = {}
    for process in inquiry.case.processes.values():
        if process.workload != death.workload or not process.main or process.at > time:
            continue
        end = inquiry.case.end_of(process.id)
        if end is None or end + SLACK >= time:
            deaths = inquiry.case.deaths_in.get(process.id, ())
            wipes = [(d.at, d.id) for d in deaths if not d.other_workers and d.at + SLACK >= time]
            ends[process.id] = min(wipes, default=(inf, ""))
    return ends
