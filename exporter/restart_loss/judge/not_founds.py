"""Gives each not-found its explanation."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from restart_loss.evidence import Explanation, Sighting, Workload
from restart_loss.judge.history import nature_of, signs_of_life, standing_after
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.nameless import Nameless
from restart_loss.judge.outcomes import confirms
from restart_loss.judge.policy import SKEW
from restart_loss.judge.spans import contains, united
from restart_loss.judge.stakes import Stake, answers_both_ways, stakes_of

WAIT_FOR_A_DEATH = 10.0  # A crash shows in a peer's 404 before it shows in the API.


class Explained(NamedTuple):
    workload: Workload
    at: float
    explanation: Explanation
    held: bool = False  # It may yet become `restart`, so it is not counted.
    presumed: bool = False  # The expiry was not seen. The correlation is the check on that.

    @property
    def correlates(self) -> bool:
        return self.presumed or self.explanation in ("restart", "unknown_id")


def explain_run(inquiry: Inquiry, nameless: Nameless, run: str) -> list[Explained]:
    """The first not-found of each explanation."""
    sightings = inquiry.case.runs[run]
    if run in inquiry.case.strangers:
        return [_of_stranger(inquiry, nameless, sightings[0])]
    stakes = list(stakes_of(inquiry, run))
    explained = [e for seen in sightings if seen.kind == "not_found" for e in _of_known(inquiry, seen, stakes)]
    return list({e.explanation: e for e in sorted(explained, key=lambda e: e.at, reverse=True)}.values())


def explain_nameless(inquiry: Inquiry, nameless: Nameless) -> Iterator[tuple[Sighting, Explained]]:
    if not nameless.not_founds:
        return
    recent = [death for death in inquiry.deaths if nameless.window(death)[1] >= nameless.not_founds[0].at]
    windows = united(nameless.window(death) for death in recent if nameless.began_with(death))
    terminating_since = _terminating_since(inquiry)
    for seen in nameless.not_founds:
        if contains(windows, seen.at):
            yield seen, Explained(seen.workload, seen.at, "restart")
        else:
            held = _is_fresh(inquiry, seen) or seen.at >= terminating_since
            yield seen, Explained(seen.workload, seen.at, "unknown_id", held)


def _of_stranger(inquiry: Inquiry, nameless: Nameless, seen: Sighting) -> Explained:
    if death := nameless.orphans.get(seen.run):
        unsettled = not nameless.has_waited_for_orphans(death)
        return Explained(seen.workload, max(seen.at, death.began_at), "restart", unsettled)
    held = _is_fresh(inquiry, seen) or seen.at >= _terminating_since(inquiry)
    return Explained(seen.workload, seen.at, "unknown_id", held)


def _of_known(inquiry: Inquiry, seen: Sighting, stakes: list[Stake]) -> Iterator[Explained]:
    for stake in stakes:
        if seen in stake.not_founds:
            at = max(seen.at, stake.death.began_at)
            if confirms(inquiry, stake):
                yield Explained(seen.workload, at, "restart")
            else:
                yield Explained(seen.workload, at, "ended", presumed=True)
            if seen.at >= stake.death.began_at - SKEW:
                return
            break
    yield _without_a_death(inquiry, seen)


def _without_a_death(inquiry: Inquiry, seen: Sighting) -> Explained:
    def explained(explanation: Explanation, *, held: bool = False, presumed: bool = False) -> Explained:
        return Explained(seen.workload, seen.at, explanation, held or _is_fresh(inquiry, seen), presumed)

    sightings = inquiry.case.runs[seen.run]
    if standing_after([s for s in sightings if s.at <= seen.at + SKEW * (s.process != seen.process)]).closing:
        return explained("ended")
    life = signs_of_life(sightings, nature_of(sightings))
    earlier = [s for s in life if s.at <= seen.at]
    several_workers = inquiry.hinted("several_workers", seen.process) or answers_both_ways(life, seen)
    if not earlier:
        elsewhere = life and life[0].kind == "alive" and (several_workers or life[0].process != seen.process)
        return explained("misrouted" if elsewhere else "unknown_id")
    owner = max(earlier, key=lambda s: min(s.last, seen.at)).process
    if not owner or inquiry.shared_lately:
        return explained("ended", presumed=True)
    if owner == seen.process:
        return explained("misrouted" if several_workers else "ended")
    if any(
        s.kind == "not_found" and s.process == owner and s.at < seen.at and not answers_both_ways(life, s)
        for s in sightings
    ):
        return explained("ended")
    end = inquiry.case.end_of(owner)
    if end is not None and end < seen.at:
        return explained("unknown_id")
    process = inquiry.case.processes.get(owner)
    terminating_at = process.terminating_at if process and end is None else None
    return explained("misrouted", held=terminating_at is not None and seen.at >= terminating_at - SKEW)


def _is_fresh(inquiry: Inquiry, seen: Sighting) -> bool:
    return inquiry.now < seen.at + WAIT_FOR_A_DEATH


def _terminating_since(inquiry: Inquiry) -> float:
    return min(inquiry.terminations, default=inf) - SKEW
