"""`python -m benchmarks.soak`, on the cluster in KUBECONFIG, with the test images extractor and job-runner loaded."""

import argparse
import math
import os
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue

import msgspec

from benchmarks.measure import print_rows
from benchmarks.soak.callers import STEP_SECONDS, Caller
from benchmarks.soak.deployment import CAUSES, PATIENCE_SECONDS, Deployment
from benchmarks.soak.journal import Journal
from benchmarks.soak.report import Outcome, rows
from benchmarks.soak.watcher import Watcher
from benchmarks.soak.workloads import Workloads
from tests.cluster.job_runners import Redis
from tests.cluster.namespace import Namespace
from tests.cluster.postgres import Postgres
from tests.cluster.processes import Host
from tests.programs import wait_for

OUTCOME = "outcome.json"
NEEDED = ("TEST_HOST_ADDRESS", "TEST_PODS_ROUTABLE", "TEST_KILL_API_SERVER")
KINDS = ("memory", "durable", "celery", "routes", "lines", "memory", "durable", "celery")
JOBS_BEFORE_RESTARTS = 4  # A lesson is learned from the first few.
BETWEEN_RESTARTS_SECONDS = 3, 30  # With shorter pauses most restarts would fall in an outage.
# The share of restarts with which each is killed. Going by the clock, a slow machine would do nothing but recover.
VICTIMS = {"exporter": 0.08, "API server": 0.04, "database": 0.08}


def soak(journal: Journal, workloads: dict[Deployment, Caller], watcher: Watcher, restarts: int, seed: int) -> None:
    chance = random.Random(seed)
    plan = iter([(n, chance.choice(CAUSES), chance.uniform(*BETWEEN_RESTARTS_SECONDS)) for n in range(restarts)])
    kills = {victim: chance.sample(range(restarts), math.ceil(share * restarts)) for victim, share in VICTIMS.items()}
    cues = {victim: SimpleQueue[bool]() for victim in VICTIMS}
    over = threading.Event()

    def restart_in_turn(deployment: Deployment) -> None:
        first = deployment.serving()
        wait_for(
            lambda: journal.finished_in(first) >= JOBS_BEFORE_RESTARTS, "the first jobs", PATIENCE_SECONDS, every=1
        )
        for number, cause, pause in plan:
            if over.wait(pause):
                return
            print(f"{time.time():.0f} restart {number + 1}: {deployment.name}, {cause}", flush=True)
            for victim in VICTIMS:
                if number in kills[victim]:
                    cues[victim].put(True)
            deployment.restart(cause)

    for caller in workloads.values():
        threading.Thread(target=caller.call, args=(over,), daemon=True).start()
    with ThreadPoolExecutor(len(workloads) + len(VICTIMS)) as pool:
        beside = [pool.submit(watcher.kill_on_cue, v, seed, iter(cues[v].get, False)) for v in VICTIMS]
        try:
            list(pool.map(restart_in_turn, workloads))
        finally:
            over.set()
            for cue in cues.values():
                cue.put(False)
        for work in beside:
            work.result()
    wait_for(lambda: not any(c.is_waiting() for c in workloads.values()), "the last jobs", PATIENCE_SECONDS, every=1)
    time.sleep(12 * max(STEP_SECONDS))  # For the jobs that nobody polls.
    for caller in workloads.values():
        caller.note_last_answers()


def run(folder: Path, restarts: int, seed: int) -> Outcome:
    address, journal, scored = os.environ["TEST_HOST_ADDRESS"], Journal(), threading.Event()
    with ExitStack() as stack:
        stack.callback(lambda: (folder / "journal.json").write_bytes(msgspec.json.encode(journal)))  # Even on an error.
        host = stack.enter_context(closing(Host(folder)))
        namespace = stack.enter_context(closing(Namespace(host)))
        postgres = stack.enter_context(closing(Postgres(address)))
        workloads = Workloads(namespace, journal, stack.enter_context(closing(Redis(address))).url, address, seed)
        watcher = Watcher(host, postgres, namespace.name, folder / "recording.jsonl")
        sampling = stack.enter_context(ThreadPoolExecutor(1)).submit(watcher.sample, scored)
        stack.callback(scored.set)
        installed = dict(workloads.install(kind, f"{kind}-{n}") for n, kind in enumerate(KINDS))
        soak(journal, installed, watcher, restarts, seed)
        said = watcher.said()
        scored.set()
        sampling.result()
        return Outcome(journal, said, watcher.samples, dict(watcher.kills), watcher.ledger_mib())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--restarts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="of the causes, the traffic and the times of the kills")
    parser.add_argument("--score", type=Path, metavar="FOLDER", help="score an earlier run again, with no cluster")
    asked = parser.parse_args()
    if asked.score and not (asked.score / OUTCOME).is_file():
        sys.exit(f"{asked.score} has no {OUTCOME}: give the folder that a finished soak named")
    if not (folder := asked.score):
        if unset := [name for name in NEEDED if not os.environ.get(name)]:
            sys.exit(f"{unset[0]} is not set: tests/cluster/conftest.py says what it means")
        folder = Path(tempfile.mkdtemp(prefix="soak-"))
        print(f"The recording, the journal, the ledger and the list of faults go to {folder}", flush=True)
        (folder / OUTCOME).write_bytes(msgspec.json.encode(run(folder, asked.restarts, asked.seed)))
    outcome = msgspec.json.decode((folder / OUTCOME).read_bytes(), type=Outcome)
    return 0 if print_rows(rows(outcome, folder / "faults.txt")) else 1


sys.exit(main())
