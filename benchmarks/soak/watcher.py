"""The exporter and its ledger: killing them, and reading what they hold."""

import os
import random
import shlex
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import psycopg

from benchmarks.measure import memory_mib
from benchmarks.soak.score import SETTLE_SECONDS, Said, Sample
from restart_loss.stored_evidence import decode
from tests.cluster.exporter import Exporter
from tests.cluster.postgres import Postgres
from tests.cluster.processes import Host
from tests.programs import wait_for

DOWN_SECONDS = 1, 8
LONG_DOWN_SECONDS = 40, 60  # For every fourth kill of the exporter: time for several restarts of one workload.
AFTER_RESTART_SECONDS = 0, 8
SAMPLE_EVERY_SECONDS = 2


class Watcher:
    def __init__(self, host: Host, postgres: Postgres, namespace: str, recording: Path) -> None:
        env = {"RESTART_LOSS_LEDGER": postgres.url(), "RESTART_LOSS_SETTLE_SECONDS": str(SETTLE_SECONDS)}
        self._exporter = Exporter.on_host(host, ["--namespace", namespace, "--record", recording], env).wait_ready()
        self._postgres = postgres
        self.kills: Counter[str] = Counter()
        self.samples: list[Sample] = []
        self._paged: dict[tuple[str, str], dict[str, Any]] = {}

    def kill_on_cue(self, victim: str, seed: int, cues: Iterable[object]) -> None:
        """At a random time after each cue, and for a random while."""
        program, chance = self._exporter.program, random.Random(f"{seed}/{victim}")
        command = shlex.split(os.environ["TEST_KILL_API_SERVER"])
        kill, revive = {
            "exporter": (program.kill, program.start),
            "database": (self._postgres.crash, self._postgres.start),
            "API server": (lambda: subprocess.run(command, check=True), lambda: None),
        }[victim]
        for _ in cues:
            time.sleep(chance.uniform(*AFTER_RESTART_SECONDS))
            print(f"{time.time():.0f} killing the {victim}", flush=True)
            kill()
            self.kills[victim] += 1
            is_long = victim == "exporter" and self.kills[victim] % 4 == 2
            time.sleep(chance.uniform(*(LONG_DOWN_SECONDS if is_long else DOWN_SECONDS)))
            revive()
            if victim == "exporter":
                self._keep_alive()

    def sample(self, over: threading.Event) -> None:
        while not over.wait(SAMPLE_EVERY_SECONDS):
            with suppress(httpx.HTTPError, OSError, StopIteration):
                counted = self._counted()
                memory = memory_mib(self._exporter.program.process.pid, peak=False)
                self.samples.append(Sample(memory, counted, os.getloadavg()[0]))
                for run in self._exporter.api("runs", outcome="lost", limit=10_000)["runs"]:
                    self._paged.setdefault((run["id"], run["death"]), run)

    def said(self) -> Said:
        """Once nothing is pending, or it has been for too long."""
        exporter = self._exporter.wait_ready()
        time.sleep(SETTLE_SECONDS)
        with suppress(AssertionError):
            wait_for(lambda: not exporter.api("runs", outcome="pending")["runs"], "verdicts", 120, every=2)
        deaths, runs = (exporter.api(name, limit=10_000)[name] for name in ("deaths", "runs"))
        counted = self._counted()
        exporter.program.stop()
        with psycopg.connect(self._postgres.url()) as connection:
            bodies = connection.execute("SELECT body FROM restart_loss_entries").fetchall()
        ledger = [item for (body,) in bodies for item in decode(body)]
        return Said(deaths, runs, counted, ledger, list(self._paged.values()))

    def ledger_mib(self) -> float:
        """On disk, with its indexes and the rows that await a vacuum."""
        with psycopg.connect(self._postgres.url()) as connection:
            ((size,),) = connection.execute("SELECT pg_total_relation_size('restart_loss_entries')")
        return int(size) / 2**20

    def _counted(self) -> int:
        return int(self._exporter.value("restart_loss_runs_total") or 0)

    def _keep_alive(self) -> None:
        """It refuses to start while the API server is away, and a kubelet would then start it again."""
        program = self._exporter.program

        def is_up() -> bool:
            if program.process.poll() is not None:
                program.start()
            with suppress(httpx.HTTPError):
                return bool(self._exporter.scrape())
            return False

        wait_for(is_up, "the exporter to start", 300, every=1)
