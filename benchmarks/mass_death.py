"""A pod dies with very many open runs. The clock moves by the CPU time spent, so that waits cost no time."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks import crashes
from benchmarks.exporter import Exporter, running_exporter
from benchmarks.measure import Row, cpu_seconds, memory_mib
from restart_loss.judge import pickup_wait
from restart_loss.pipeline.pipeline import TICK
from restart_loss.service.web import Web

RUNS = 100_000
LONGEST_WAIT = 1200.0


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


def _measure_here(runs: int) -> Figures:
    with running_exporter() as exporter:
        runtime, pod = exporter.runtime, crashes.Pod(time.time())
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
        return Figures(
            late, spent, longest_tick, api_seconds, csv_seconds, open_mib, kept_mib, judged_mib, memory_mib()
        )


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
    command = [sys.executable, "-m", "benchmarks.mass_death", str(RUNS)]
    got = Figures(*json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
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
    print(json.dumps(_measure_here(int(sys.argv[1]))))
