"""A pod dies with very many open runs, and then the exporter restarts.

The clock moves by the CPU time spent, so that waits cost no time.
"""

import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks import crashes
from benchmarks.exporter import Exporter
from benchmarks.measure import Row, cpu_seconds, memory_mib
from restart_loss.config import Settings
from restart_loss.engine.engine import SWEEP_EVERY
from restart_loss.judge import pickup_wait
from restart_loss.ledger.ledger import Ledger, Scope
from restart_loss.pipeline.pipeline import TICK
from restart_loss.service.ledger_sync import LedgerSync
from restart_loss.service.runtime import Runtime
from restart_loss.service.web import Web

RUNS = 100_000
LONGEST_WAIT = 1200.0
DOWN_FOR = 10.0


class Figures(NamedTuple):
    late_seconds: float  # From the end of the wait for a pickup to the last verdict.
    cpu_seconds: float
    longest_tick: float
    api_seconds: float
    csv_seconds: float
    open_mib: float  # Before the death.
    kept_mib: float  # When all is judged and stored.
    judged_mib: float
    peak_mib: float
    ended_at: float


class Restart(NamedTuple):
    load_seconds: float
    longest_tick: float
    kept_mib: float
    peak_mib: float


def _die(runs: int, began_at: float, folder: str) -> Figures:
    exporter = Exporter(folder)
    exporter.ledger_sync.start()
    runtime, pod = exporter.runtime, crashes.Pod(began_at)
    runtime.clock.now = lambda: pod.now  # type: ignore[method-assign]
    engine, web = runtime.pipeline.engine, Web(runtime)
    web.start()
    open_mib = 0.0
    for record in crashes.mass_death(pod, runs):
        open_mib = memory_mib(peak=False)  # The last record is the death.
        runtime.feed(record)
        runtime.tick()
    died_at, began, longest_tick = pod.now, time.process_time(), 0.0
    while sum(report.recently_lost for report in engine.reports.values()) < runs:
        if pod.now > died_at + LONGEST_WAIT:
            raise RuntimeError("the exporter missed losses")
        before = time.thread_time()
        spent = cpu_seconds(runtime.tick)
        longest_tick = max(longest_tick, time.thread_time() - before)
        _pause_between_ticks(exporter)
        pod.after(TICK + spent)
    late, spent = pod.now - died_at - pickup_wait.AFTER_DEATH, time.process_time() - began
    exporter.read([])
    kept_mib, judged_mib, api = memory_mib(peak=False), memory_mib(), f"{web.api_url}/api/v1"
    api_seconds = max(_get(f"{api}/{path}")[0] for path in ("runs", "incidents/latest"))
    csv_seconds, lines = _get(f"{api}/runs.csv")
    if lines != runs + 1:
        raise RuntimeError("runs.csv is not whole")
    exporter.ledger_sync.stop()
    memory = open_mib, kept_mib, judged_mib, memory_mib()
    return Figures(late, spent, longest_tick, api_seconds, csv_seconds, *memory, pod.now)


def _restart(runs: int, began_at: float, ended_at: float, url: str) -> Restart:
    """Goes on until every run has been judged again, and the evidence has been swept once."""
    pod = crashes.Pod(began_at)
    for record in crashes.mass_death(pod, runs):
        listed = record  # The last one is the pod as it is now.
    runtime = Runtime(Settings.model_validate({"metrics_address": "127.0.0.1:0", "api_address": "127.0.0.1:0"}))
    runtime.clock.now = lambda: pod.now  # type: ignore[method-assign]
    runtime.started_at = pod.now = ended_at + DOWN_FOR
    engine, ledger_sync = runtime.pipeline.engine, LedgerSync(runtime, url, Scope("bench"))
    Web(runtime).start()
    load_seconds, longest_tick = cpu_seconds(ledger_sync.start), 0.0
    runtime.feed(listed)
    until = pod.now + load_seconds + SWEEP_EVERY + DOWN_FOR
    while pod.now < until or engine.is_in_a_pass:
        before = time.thread_time()
        pod.after(TICK + cpu_seconds(runtime.tick))
        longest_tick = max(longest_tick, time.thread_time() - before)
    ledger_sync.stop()
    if sum(report.recently_lost for report in engine.reports.values()) != runs or not ledger_sync.is_in_step:
        raise RuntimeError("the exporter did not get its losses back")
    return Restart(load_seconds, longest_tick, memory_mib(peak=False), memory_mib())


def _copy_to_postgresql(file: Path, url: str) -> int:
    """In the order in which it was written. Returns the bytes that it takes there."""
    import psycopg

    with closing(Ledger(url, Scope("bench"), print)) as ledger:
        ledger.last_watched_at()  # Creates the tables.
    with closing(sqlite3.connect(file)) as source, psycopg.connect(url) as target:
        with target.cursor().copy("COPY restart_loss_entries FROM STDIN") as copy:
            for row in source.execute("SELECT * FROM restart_loss_entries ORDER BY serial"):
                copy.write_row(row)
        target.execute("UPDATE restart_loss_head SET serial = (SELECT max(serial) FROM restart_loss_entries)")
        ((size,),) = target.execute("SELECT pg_total_relation_size('restart_loss_entries')")
    return int(size)


def _in_a_new_process(step: str, *arguments: object) -> Any:
    command = [sys.executable, "-m", "benchmarks.mass_death", step, json.dumps(arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def _pause_between_ticks(exporter: Exporter) -> None:
    """The clock skips that pause, but a ledger with much to write must still get its CPU time."""
    engine, until = exporter.runtime.pipeline.engine, time.process_time() + TICK
    while engine.is_in_a_pass and engine.unsaved_rows and time.process_time() < until:
        time.sleep(0.05)


def _get(url: str) -> tuple[float, int]:
    """Returns the CPU time, and the number of lines."""
    before = time.process_time()
    with build_opener(ProxyHandler({})).open(url) as response:
        lines = sum(part.count(b"\n") for part in iter(lambda: response.read(1 << 16), b""))
    return time.process_time() - before, lines


def rows() -> Iterator[Row]:
    from tests.servers import postgres  # Its imports would count in the memory of each step.

    with TemporaryDirectory() as folder:
        began_at, file = time.time(), Path(folder, "ledger.db")
        got = Figures(*_in_a_new_process("die", RUNS, began_at, folder))
        yield from _rows_of_the_death(got)
        with postgres() as server:
            url = server.new_database()
            sizes = _copy_to_postgresql(file, url), file.stat().st_size
            for name, ledger, size in zip(("PostgreSQL", "SQLite"), (url, str(file)), sizes, strict=True):
                again = Restart(*_in_a_new_process("restart", RUNS, began_at, got.ended_at, ledger))
                measured = (
                    f"{again.peak_mib:.0f} MiB at the peak, then {again.kept_mib:.0f}; {again.load_seconds:.0f} CPU s "
                    f"to load {size / RUNS / 1024:.1f} KiB on disk a run; longest tick {again.longest_tick:.1f} s"
                )
                yield Row(f"The exporter then restarts, on {name}", measured, "at most 350 MiB", again.peak_mib <= 350)


def _rows_of_the_death(got: Figures) -> Iterator[Row]:
    measured = (
        f"{got.judged_mib:.0f} MiB at the peak, {got.peak_mib:.0f} after `runs.csv` ({got.csv_seconds:.0f} CPU s)"
    )
    yield Row(f"A pod dies with {RUNS:,} open runs", measured, "at most 350 MiB", got.peak_mib <= 350)
    each, kept = (1024 * (mib - got.open_mib) / RUNS for mib in (got.peak_mib, got.kept_mib))
    measured = f"{each:.1f} KiB at the peak, and {kept:.1f} once it is stored"
    yield Row("The memory that each of its verdicts adds", measured, "at most 2 KiB", each <= 2)
    measured = f"{got.late_seconds:.0f} s after the wait for a pickup; {got.cpu_seconds:.0f} CPU s since the death"
    yield Row("Its last verdict", measured, "at most 60 s", got.late_seconds <= 60)
    measured = f"{got.longest_tick:.1f} and {got.api_seconds:.1f} CPU s"
    yield Row(
        "Its longest tick, and an API call", measured, "at most 3 s each", max(got.longest_tick, got.api_seconds) <= 3
    )


if __name__ == "__main__":
    print(json.dumps((_die if sys.argv[1] == "die" else _restart)(*json.loads(sys.argv[2]))))
