"""How the cost of an incident grows with its size, in a replay and live, for the shapes that strain the judge."""

import logging
import time
from collections.abc import Callable, Iterator
from statistics import fmean

from benchmarks import crashes
from benchmarks.exporter import running_exporter
from benchmarks.measure import Row
from restart_loss.config import Settings
from restart_loss.engine.engine import Engine
from restart_loss.pipeline.pipeline import TICK
from restart_loss.pipeline.replay import replay
from restart_loss.records import Record

Shape = Callable[[crashes.Pod, int], Iterator[Record]]
Path = Callable[[list[Record]], tuple[Engine, float]]
IDS = 10_000
LEAST_SECONDS = 3.0
# Nothing is judged or reported more often. Idle ticks between would add a linear cost, and so flatter the ratios.
TICK_EVERY = 1.0
# Each with its smaller size, and the number of runs that are lost at a size.
SHAPES: list[tuple[str, Shape, int, Callable[[int], int]]] = [
    ("one job retried through {} deaths", crashes.one_job_retried, 10, lambda _: 1),
    ("a crash loop with fresh jobs, {} deaths", crashes.fresh_jobs, 100, lambda size: size),
    ("{} children, after an old death", crashes.children, 200, lambda _: 1),
    ("a chain of {} parents", crashes.chain, 100, lambda _: 1),
]


def replayed(records: list[Record]) -> tuple[Engine, float]:
    settings, before = Settings(), time.process_time()
    return replay(records, settings).engine, time.process_time() - before


def live(records: list[Record]) -> tuple[Engine, float]:
    """Through the runtime, with its ticks, reports and ledger, on a clock that is moved instead of waited for."""
    with running_exporter() as exporter:
        runtime, now, before = exporter.runtime, records[0].seen_at, time.process_time()
        runtime.clock.now = lambda: now  # type: ignore[method-assign]
        engine = runtime.pipeline.engine
        for record in records:
            while now + TICK_EVERY <= record.seen_at:
                now += TICK_EVERY
                runtime.tick()
            runtime.feed(record)
        while True:
            now += TICK if engine.is_in_a_pass else TICK_EVERY
            runtime.tick()
            if not (engine.undecided or runtime.pipeline.readers_waiting):
                break
        exporter.read([])
        return engine, time.process_time() - before


def _seconds(path: Path, shape: Shape, size: int, lost: int = 0) -> float:
    engine, spent = path(list(shape(crashes.Pod(time.time() // 1), size)))
    if sum(verdict.outcome == "lost" for verdict in engine.verdicts()) != lost:
        raise RuntimeError(f"{shape.__name__} of size {size} did not lose {lost} runs")
    return spent


def _small_and_large(path: Path, shape: Shape, size: int, lost: Callable[[int], int]) -> tuple[float, float]:
    """A machine's speed drifts, so both sizes take turns, and each gets as much work in all. A first round warms up."""
    _seconds(path, shape, size, lost(size))
    small: list[float] = []
    large: list[float] = []
    while sum(large) < LEAST_SECONDS:
        small += (_seconds(path, shape, size, lost(size)) for _ in range(5))
        large.append(_seconds(path, shape, 10 * size, lost(10 * size)))
        small += (_seconds(path, shape, size, lost(size)) for _ in range(5))
    return fmean(small), fmean(large)


def rows() -> Iterator[Row]:
    logging.getLogger("restart_loss.service.verdict_log").addHandler(logging.NullHandler())
    for name, path in ("Replay", replayed), ("Live", live):
        for work, shape, size, lost in SHAPES:
            small, large = _small_and_large(path, shape, size, lost)
            measured = f"{large / small:.1f} times the time ({small:.2f} and {large:.2f} CPU s)"
            sizes = work.format(f"{size:,} and {10 * size:,}")
            yield Row(f"{name}: {sizes}", measured, "at most 11 times", large <= 11 * small)
        for ids in IDS, 10 * IDS:
            polled, logged = _seconds(path, crashes.polled_ids, ids), _seconds(path, crashes.finished_jobs, ids)
            measured = f"{polled / logged:.1f} times event lines ({polled:.1f} and {logged:.1f} CPU s)"
            yield Row(f"{name}: {ids:,} polled ids in a day", measured, "at most 1.5 times", polled <= 1.5 * logged)
