"""Groups deaths into restarts, and names each restart's loss, so that one loss is one page and the next is another.

A name depends on the deaths, not on when runs were judged, so it holds as verdicts come in and exporters agree on it.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from math import inf
from operator import attrgetter
from typing import NamedTuple

from restart_loss.evidence import Cause, Death, Verdict, Workload
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import HOUR, RECENT

TOGETHER = 10.0  # A drain or a scale-down stops its pods within seconds of each other.
MOST_LOSSES_AN_HOUR = 3  # Of one cause. Later ones share a name, so that a crash loop does not page at every turn.


class Restart(NamedTuple):
    """The deaths of one rollout, or those of another cause that began together."""

    cause: Cause
    deaths: list[Death]  # In the order in which they began.

    @property
    def name(self) -> str:
        # The first to end is the first to be known. One that began earlier may still be draining.
        return min(self.deaths, key=attrgetter("at", "id")).id

    @property
    def began_at(self) -> float:
        return self.deaths[0].began_at


def restarts_around(index: EvidenceIndex, workload: Workload, deaths: list[Death]) -> list[Restart]:
    """Returns the restarts of these deaths and those that their names depend on, in the order in which they began."""
    if not deaths:
        return []
    since = -inf  # A rollout can take any time.
    if all(death.cause != "rollout" for death in deaths):
        since = _between_restarts(index, _between_restarts(index, min(death.began_at for death in deaths)) - HOUR)
    restarts: list[Restart] = []
    by_cause: dict[Cause, Restart] = {}
    by_replaced_revision: dict[str, Restart] = {}
    for death in sorted(
        (d for d in index.deaths_since(since) if d.workload == workload), key=attrgetter("began_at", "id")
    ):
        process = index.processes.get(death.process)
        revision, started_at = (process.revision, process.at) if process else ("", -inf)
        rollout = by_replaced_revision.get(revision) if death.cause == "rollout" else None
        latest = by_cause.get(death.cause)
        # A process of that revision which started later was brought back by a rollback.
        if rollout and started_at <= rollout.began_at:
            restart = rollout
        elif latest and death.began_at - latest.deaths[-1].began_at <= TOGETHER:
            restart = latest
        else:
            restarts.append(restart := Restart(death.cause, []))
        restart.deaths.append(death)
        by_cause[death.cause] = restart
        if death.cause == "rollout":
            by_replaced_revision[revision] = restart
    return restarts


def _between_restarts(index: EvidenceIndex, time: float) -> float:
    """Goes back from that time until no later death can have begun together with an earlier one."""
    for death in reversed(index.deaths):
        if death.at < time:
            break
        time = min(time, death.began_at - TOGETHER)
    return time


def recent_losses(restarts: list[Restart], lost: list[Verdict], now: float) -> dict[tuple[str, ...], int]:
    """Counts the runs that were first judged lost in the last 15 minutes, by the name of their loss and its cause."""
    names = _names_by_death(restarts, {verdict.death for verdict in lost})
    roots: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for verdict in lost:
        if verdict.at > now - RECENT:
            roots[names.get(verdict.death, verdict.death), verdict.cause].add(verdict.root)
    return {labels: len(each) for labels, each in roots.items()}


def _names_by_death(restarts: Iterable[Restart], harmful: set[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    earlier: defaultdict[Cause, deque[float]] = defaultdict(lambda: deque(maxlen=MOST_LOSSES_AN_HOUR))
    for restart in restarts:
        ids = [death.id for death in restart.deaths]
        if harmful.isdisjoint(ids):
            continue
        times = earlier[restart.cause]
        repeats = len(times) == MOST_LOSSES_AN_HOUR and times[0] > restart.began_at - HOUR
        # Each rollout is somebody's decision, so each one pages.
        name = f"repeated_{restart.cause}" if repeats and restart.cause != "rollout" else restart.name
        names |= dict.fromkeys(ids, name)
        times.append(restart.began_at)
    return names
