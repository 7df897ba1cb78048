"""The container that `inject` adds, idle with some open runs, and then full of them."""

import re
import time
from collections.abc import Iterator

from benchmarks import load, memory
from benchmarks.live.stage import staged
from benchmarks.measure import Row
from restart_loss.service.sidecar.handover_sync import USUAL_PAUSE
from tests.cluster.exporter import Exporter
from tests.cluster.sidecars import App, with_sidecar, workload
from tests.programs import wait_for

RUNS = 1000
SCRAPE_EVERY_SECONDS, SCRAPES = 15, 4


def rows() -> Iterator[Row]:
    with staged() as stage:
        stage.namespace.apply(with_sidecar(workload()))
        app, (pod,) = App(stage.namespace), stage.pods()
        stamped = load.open_runs(1, RUNS, time.time()).decode().splitlines()
        stage.say(pod, (line.partition(" ")[2] for line in stamped))
        wait_for(lambda: app.value(pod, "restart_loss_open_runs") == RUNS, "the open runs", 300, every=1)
        scrapes = []
        for _ in range(SCRAPES + 1):  # The first wait lets it store and hand over those runs.
            time.sleep(SCRAPE_EVERY_SECONDS)
            scrapes.append((app.value(pod, "process_cpu_seconds_total"), time.monotonic()))
        sidecar = Exporter.in_pod(stage.namespace, pod)
        for part, lines in enumerate(memory.filling_lines()):
            stage.say(pod, [*lines, memory.started(f"last-{part}")])
            memory.wait_until_known(sidecar, f"last-{part}")
        wait_for(lambda: sidecar.value("restart_loss_dropped_total", reason="runs"), "a full sidecar", every=1)
        time.sleep(USUAL_PAUSE + 1)  # It writes its handover record once more.
        memory.use_as_people_do(sidecar)
        status = stage.shell(pod, "cat /proc/1/status", container="restart-loss")
    yield memory.row(memory.FULL_SIDECAR, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024)
    millicores = 1000 * (scrapes[-1][0] - scrapes[0][0]) / (scrapes[-1][1] - scrapes[0][1])
    work = f"A sidecar idle with {RUNS:,} open runs, scraped every {SCRAPE_EVERY_SECONDS} s"
    yield Row(work, f"{millicores:.1f} millicores", "at most 5", millicores <= 5)
