"""`python -m benchmarks.soak`, on the cluster in KUBECONFIG, with the test image of the example service loaded."""

import argparse
import math
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue

import msgspec

from benchmarks.measure import Row, print_rows
from benchmarks.soak.journal import Journal
from benchmarks.soak.score import Fault, death_faults, rightly_stranded, verdict_faults
from benchmarks.soak.service import CAUSES, PATIENCE_SECONDS, STEP_SECONDS, Service
from benchmarks.soak.watcher import Watcher
from tests.cluster.namespace import Namespace
from tests.cluster.postgres import Postgres
from tests.cluster.processes import Host
from tests.programs import wait_for

NEEDED = ("TEST_HOST_ADDRESS", "TEST_PODS_ROUTABLE", "TEST_KILL_API_SERVER")
KINDS = ("memory", "durable") * 3
BETWEEN_RESTARTS_SECONDS = 3, 12
# The share of restarts with which each is killed. Going by the clock, a slow machine would do nothing but recover.
VICTIMS = {"exporter": 0.08, "API server": 0.04, "database": 0.08}


def soak(services: list[Service], watcher: Watcher, restarts: int, seed: int) -> None:
    chance = random.Random(seed)
    plan = iter([(n, chance.choice(CAUSES), chance.uniform(*BETWEEN_RESTARTS_SECONDS)) for n in range(restarts)])
    kills = {victim: chance.sample(range(restarts), math.ceil(share * restarts)) for victim, share in VICTIMS.items()}
    cues = {victim: SimpleQueue[bool]() for victim in VICTIMS}
    over = threading.Event()

    def restart_in_turn(service: Service) -> None:
        service.serving()
        for number, cause, pause in plan:
            if over.wait(pause):
                return
            print(f"{time.time():.0f} restart {number + 1}: {service.name}, {cause}", flush=True)
            for victim in VICTIMS:
                if number in kills[victim]:
                    cues[victim].put(True)
            service.restart(cause)

    for service in services:
        threading.Thread(target=service.call, args=(over,), daemon=True).start()
    with ThreadPoolExecutor(len(services) + len(VICTIMS) + 1) as pool:
        beside = [pool.submit(watcher.kill_on_cue, v, seed, iter(cues[v].get, False)) for v in VICTIMS]
        beside.append(pool.submit(watcher.sample, over))
        try:
            list(pool.map(restart_in_turn, services))
        finally:
            over.set()
            for cue in cues.values():
                cue.put(False)
        for work in beside:
            work.result()
    time.sleep(12 * max(STEP_SECONDS))  # A job whose caller never heard its id is not polled.
    wait_for(lambda: not any(service.open_jobs for service in services), "the last jobs", PATIENCE_SECONDS)


def fault_row(work: str, faults: list[Fault]) -> Row:
    def counts(blind: bool) -> str:
        found = Counter(fault.kind for fault in faults if bool(fault.within) == blind)
        return ", ".join(f"{found[kind]} {kind}" for kind in ("missed", "false", "doubled"))

    measured = f"{counts(False)}; inside a reported gap or outage {counts(True)}"
    return Row(work, measured, "0, 0 and 0 outside them", all(fault.within for fault in faults))


def rows(journal: Journal, watcher: Watcher, folder: Path) -> Iterator[Row]:
    said = watcher.said()
    (folder / "outcome.json").write_bytes(msgspec.json.encode({"journal": journal, "said": said}))
    verdicts, deaths = list(verdict_faults(journal, said)), list(death_faults(journal, said))
    (folder / "faults.txt").write_text("".join(" ".join(fault) + "\n" for fault in verdicts + deaths))
    truth, samples = Counter(journal.outcomes().values()), watcher.samples
    yield fault_row(
        f"Verdicts: {truth['lost']} lost and {truth['resumed']} resumed, of {len(journal.jobs)} jobs", verdicts
    )
    yield Row("Stranded by a scale to zero, and resumed later", str(len(rightly_stranded(journal, said))), "", True)
    yield fault_row(f"Deaths and their causes: {len(journal.lives) - len(KINDS)}", deaths)
    falls = sum(after.counted < before.counted for before, after in pairwise(samples))
    kills = ", ".join(f"{victim} {watcher.kills[victim]}" for victim in VICTIMS)
    yield Row(f"Kills: {kills}", f"the count of verdicts fell in {falls} of {len(samples)} scrapes", "", True)
    memory = [sample.memory_mib for sample in samples]
    grown = f"{memory[0]:.0f} MiB at first, {memory[-1]:.0f} at the end, {max(memory):.0f} at most"
    yield Row("The exporter's memory", grown, "at most 250 MiB", max(memory) <= 250)
    size = watcher.ledger_mib()
    yield Row("The ledger", f"{size:.1f} MiB, {size * 1024 / len(journal.jobs):.1f} KiB a job", "", True)
    yield Row("Load average", f"{statistics.mean(sample.load for sample in samples):.1f}", "", True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="of the causes, the traffic and the times of the kills")
    asked = parser.parse_args()
    if unset := [name for name in NEEDED if not os.environ.get(name)]:
        sys.exit(f"{unset[0]} is not set: tests/cluster/conftest.py says what it means")
    address, folder, journal = os.environ["TEST_HOST_ADDRESS"], Path(tempfile.mkdtemp(prefix="soak-")), Journal()
    print(f"The recording, the journal and the list of faults go to {folder}", flush=True)
    with ExitStack() as stack:
        host = stack.enter_context(closing(Host(folder)))
        namespace = stack.enter_context(closing(Namespace(host)))
        postgres = stack.enter_context(closing(Postgres(address)))
        watcher = Watcher(host, postgres, namespace.name, folder / "recording.jsonl")
        callers = address, journal.take_receipts(address)
        services = [Service(namespace, f"{kind}-{n}", journal, asked.seed) for n, kind in enumerate(KINDS)]
        for service, kind in zip(services, KINDS, strict=True):
            service.install(kind, callers)
        soak(services, watcher, asked.restarts, asked.seed)
        return 0 if print_rows(rows(journal, watcher, folder)) else 1


sys.exit(main())
