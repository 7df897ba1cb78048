"""Puts incidents through the product's replay, and adds up their scores."""

import logging
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.simulator.incident import simulate
from benchmarks.simulator.scoring import Score, Scorer
from tests.replaying import replay


def try_incident(seed: int, index: int) -> Score:
    world, records = simulate(seed, index)
    try:
        result = replay(records)
    except Exception as error:
        error.add_note(f"To get the recording: python -m benchmarks.simulator --seed {seed} --dump {index} FILE")
        raise
    return Scorer(world, result, index, len(records)).score()


def try_incidents(seed: int, incidents: int, processes: int | None = None) -> Score:
    total = Score()
    # The product warns of every simulated outage.
    with ProcessPoolExecutor(processes, initializer=logging.disable, initargs=(logging.WARNING,)) as pool:
        for score in pool.map(partial(try_incident, seed), range(incidents), chunksize=20):
            total.add(score)
    return total
