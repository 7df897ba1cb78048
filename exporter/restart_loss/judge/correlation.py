"""Measures whether not-founds cluster around restarts. It needs no ids, so it checks the verdicts independently."""

from collections.abc import Iterable, Sequence
from math import exp, lgamma, log
from typing import NamedTuple

from restart_loss.judge.intervals import Interval, contains, length, merged, without

LEAST_VALUE = 0.7
FEWEST_INSIDE = 3
GREATEST_TAIL = 0.001


class Correlation(NamedTuple):
    value: float
    significant: bool


NO_NOT_FOUNDS = Correlation(0.0, significant=False)


def correlate(times: Iterable[float], windows: Iterable[Interval], observed: Sequence[Interval]) -> Correlation:
    """Compares the rate of not-founds inside the restart windows with the rate outside."""
    restarts = merged(windows)
    inside: list[float] = []
    outside: list[float] = []
    for time in sorted(times):
        if contains(observed, time):
            (inside if contains(restarts, time) else outside).append(time)
    total_time, time_outside = length(observed), length(without(observed, restarts))
    time_inside = total_time - time_outside
    rate_inside = len(inside) / time_inside if time_inside > 0 else 0.0
    rate_outside = len(outside) / time_outside if time_outside > 0 else 0.0
    if not rate_inside + rate_outside:
        return NO_NOT_FOUNDS
    value = (rate_inside - rate_outside) / (rate_inside + rate_outside)
    significant = (
        value >= LEAST_VALUE
        and len(inside) >= FEWEST_INSIDE
        and _busiest_minute(inside) >= 2 * _busiest_minute(outside)
        and _binomial_tail(len(inside), len(inside) + len(outside), time_inside / total_time) <= GREATEST_TAIL
    )
    return Correlation(value, significant)


def _busiest_minute(times: Sequence[float]) -> int:
    most = first = 0
    for last, time in enumerate(times):
        while times[first] <= time - 60:
            first += 1
        most = max(most, last - first + 1)
    return most


def _binomial_tail(successes: int, trials: int, chance: float) -> float:
    """The probability of at least that many successes."""
    if chance >= 1:
        return 1.0
    return sum(
        exp(
            lgamma(trials + 1)
            - lgamma(k + 1)
            - lgamma(trials - k + 1)
            + k * log(chance)
            + (trials - k) * log(1 - chance)
        )
        for k in range(successes, trials + 1)
    )
