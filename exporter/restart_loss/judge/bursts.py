"""Finds bursts among a process's open runs. Jobs whose end is not logged come among the others, and at their pace."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence

from restart_loss.judge.open_too_long import OVERTAKEN_BY, usual_limit

CLEAN_RECORD = 20  # A process that has ended so many runs, and left none open, is known to log its ends.
FEWEST_RUNS = 4
TIMES_AS_FAST = 4
LONGEST_BURST = 60.0


def among(
    open_since: Mapping[str, float], closed_starts: Sequence[float], longest: float, *, has_clean_record: bool
) -> Iterator[list[str]]:
    """Takes one process's open runs, and the sorted starts of its closed ones. Each burst is in order of time."""
    limit = usual_limit(longest)
    pace = len(closed_starts) / max(closed_starts[-1] - closed_starts[0], limit) if closed_starts else 0.0
    # With no record, starts that keep coming may be all that this program ever logs of most jobs.
    longest_burst = max(limit, LONGEST_BURST) if has_clean_record else limit
    for runs in _groups(open_since, closed_starts, limit):
        first, last = open_since[runs[0]], open_since[runs[-1]]
        others = max(_between(closed_starts, first, last), pace * (last - first))
        if len(runs) >= max(FEWEST_RUNS, TIMES_AS_FAST * others) and last - first <= longest_burst:
            yield runs


def _groups(open_since: Mapping[str, float], closed_starts: Sequence[float], limit: float) -> list[list[str]]:
    """Splits the open runs at each pause, and wherever several runs in a row have ended."""
    groups: list[list[str]] = []
    previous = 0.0
    for at, run in sorted((at, run) for run, at in open_since.items()):
        if not groups or at - previous > limit or _between(closed_starts, previous, at) >= OVERTAKEN_BY:
            groups.append([])
        groups[-1].append(run)
        previous = at
    return groups


def _between(times: Sequence[float], start: float, end: float) -> int:
    return max(bisect_left(times, end) - bisect_right(times, start), 0)
