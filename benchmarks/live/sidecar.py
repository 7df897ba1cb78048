"""The container that `inject` adds, with open runs and nothing happening."""

import re
import time
from collections.abc import Iterator

from benchmarks import load
from benchmarks.live.stage import staged
from benchmarks.measure import Row
from tests.cluster.sidecars import App, with_sidecar, workload
from tests.programs import wait_for

RUNS = 1000
SCRAPE_EVERY_SECONDS, SCRAPES = 15, 4


def rows() -> Iterator[Row]:
    with staged() as stage:
        stage.namespace.apply(with_sidecar(workload()))
        app, (pod,) = App(stage.namespace), stage.pods()
        stamped = load.open_runs(0, RUNS, time.time()).decode().splitlines()
        stage.say(pod, (line.partition(" ")[2] for line in stamped))
        wait_for(lambda: app.value(pod, "restart_loss_open_runs") == RUNS, "the open runs", 300, every=1)
        scrapes = []
        for _ in range(SCRAPES + 1):  # The first wait lets it store and hand over those runs.
            time.sleep(SCRAPE_EVERY_SECONDS)
            scrapes.append((app.value(pod, "process_cpu_seconds_total"), time.monotonic()))
        status = stage.shell(pod, "cat /proc/1/status", container="restart-loss")
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
    yield Row(f"Sidecar memory, {RUNS:,} open runs", f"{peak:.0f} MiB at its peak", "at most 100 MiB", peak <= 100)
    millicores = 1000 * (scrapes[-1][0] - scrapes[0][0]) / (scrapes[-1][1] - scrapes[0][1])
    work = f"That sidecar idle, scraped every {SCRAPE_EVERY_SECONDS} s"
    yield Row(work, f"{millicores:.1f} millicores", "at most 5", millicores <= 5)
