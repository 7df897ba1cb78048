"""What learning costs: under a flood of lines that are all different, and once a lesson has been learned."""

import random
import string
import time
import tracemalloc
from collections.abc import Iterator

from benchmarks import load, mixes
from benchmarks.measure import Row, cpu_seconds
from restart_loss.config import Settings
from restart_loss.pipeline.pipeline import Pipeline

LINES, LINES_IN_A_BUFFER, ROUNDS = 100_000, 1000, 3
WORKLOADS = 50


def _all_different(count: int, seed: int) -> Iterator[str]:
    chance = random.Random(seed)
    for index in range(count):
        a, b, c, d = ("".join(chance.choices(string.ascii_lowercase + "0123", k=8)) for _ in range(4))
        yield f"{a} {b} started {c}_id={d}" if index % 2 else f'INFO:     10.0.0.1:4 - "GET /{a}/{b}/{c} HTTP/1.1" 200'


def _read(texts: list[str], *, learn: bool = True, workloads: int = 1) -> tuple[float, Pipeline]:
    """Returns the CPU seconds of the readers and the engine, with no ledger."""
    now, pipeline = time.time(), Pipeline(Settings.model_validate({"logs": {"learn": learn}}))
    for pod in range(workloads):
        pipeline.feed(load.pod_event(pod, workloads, now))
    starts = enumerate(range(0, len(texts), LINES_IN_A_BUFFER))
    buffers = [(n, load.stamped(texts[first : first + LINES_IN_A_BUFFER], now + first / 1e5)) for n, first in starts]
    records = [load.lines_of_pod(number % workloads, workloads, now, data) for number, data in buffers]
    seconds = cpu_seconds(lambda: list(map(pipeline.feed, records)))
    return seconds + cpu_seconds(lambda: pipeline.tick(now)), pipeline


def _best_seconds(mix: mixes.Mix) -> float:
    texts = list(mix(LINES, 0))
    seconds, pipeline = min((_read(texts) for _ in range(ROUNDS)), key=lambda result: result[0])
    if sum(len(state.index.runs) for state in pipeline.engine.workload_states()) < mixes.POLLED_IDS:
        raise RuntimeError("the exporter missed runs, so the figure would flatter it")
    return seconds


def _added_seconds(texts: list[str]) -> float:
    on, off = (min(_read(texts, learn=learn, workloads=WORKLOADS)[0] for _ in range(2)) for learn in (True, False))
    return on - off


def _added_mib(texts: list[str]) -> float:
    sizes = []
    for learn in (False, True):
        tracemalloc.start()
        pipeline = _read(texts, learn=learn, workloads=WORKLOADS)[1]
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        del pipeline
    return (sizes[1] - sizes[0]) / 2**20


def rows() -> Iterator[Row]:
    for name, learned, built_in in (
        ("A learned route, beside `/jobs/{id}`", mixes.LEARNED_ROUTE, mixes.BUILT_IN_ROUTE),
        ("Learned job lines, beside Celery's", mixes.LEARNED_LINES, mixes.BUILT_IN_LINES),
    ):
        ratio = _best_seconds(learned) / _best_seconds(built_in)
        yield Row(name, f"{ratio:.1f} times the CPU", "at most 1.5 times", ratio <= 1.5)
    flood = list(_all_different(5 * LINES, 0))
    growth = _added_seconds(flood) / _added_seconds(flood[: LINES // 2])
    work = f"Learning from ten times as many distinct lines, in {WORKLOADS} workloads"
    yield Row(work, f"{growth:.1f} times the CPU", "at most 2 times", growth <= 2)
    mib = _added_mib(flood[:LINES])
    yield Row("The memory that learning keeps under that flood", f"{mib:.0f} MiB", "at most 25 MiB", mib <= 25)
