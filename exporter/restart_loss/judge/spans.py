"""Arithmetic on stretches of time."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

Stretch = tuple[float, float]


def united(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Sorted and without overlap, which is what the other functions take."""
    result: list[Stretch] = []
    for start, end in sorted(stretches):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start <= end:
            result.append((start, end))
    return result


def without(stretches: Sequence[Stretch], holes: Sequence[Stretch]) -> list[Stretch]:
    result = []
    for start, end in stretches:
        for hole_start, hole_end in holes:
            if hole_start < end and hole_end > start:
                if hole_start > start:
                    result.append((start, hole_start))
                start = hole_end
        if start < end:
            result.append((start, end))
    return result


def length(stretches: Iterable[Stretch]) -> float:
    return sum(end - start for start, end in stretches)


def contains(stretches: Sequence[Stretch], time: float) -> bool:
    index = bisect_right(stretches, time, key=lambda stretch: stretch[0])
    return index > 0 and time <= stretches[index - 1][1]


def after_running(start: float, duration: float, stops: Sequence[Stretch]) -> float:
    """When a clock that stands still during `stops` has run for `duration`."""
    end = start + duration
    for stop_start, stop_end in stops:
        if stop_start < end and stop_end > start:
            end += stop_end - max(stop_start, start)
    return end
