"""From a confirming not-found to the metric, beside the arrival of the same line on a plain log stream."""

import json
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator

import httpx

from benchmarks.live.stage import LOG, staged
from benchmarks.measure import Row
from tests.cluster.sidecars import workload
from tests.programs import wait_for

RUNS = 200
BETWEEN_LINES_SECONDS = 0.17  # Out of step with the exporter's loops.
SCRAPE_EVERY_SECONDS = 0.05
_LOST = re.compile(r"^in_flight_state_loss_count\S* (\d+)", re.MULTILINE)


def rows() -> Iterator[Row]:
    runs = [f"job_{number:012x}" for number in range(RUNS)]
    delivered: list[float] = []
    counted: list[float] = []
    with staged() as stage:
        stage.namespace.apply([workload()])
        exporter, (pod,) = stage.run_exporter(RESTART_LOSS_SETTLE_SECONDS="3600"), stage.pods()
        stage.say(pod, (json.dumps({"restart_loss": "started", "run": run}) for run in runs))
        wait_for(lambda: exporter.value("restart_loss_open_runs") == RUNS, "the open runs")
        stage.namespace.roll("deployment/app")
        wait_for(lambda: len(exporter.runs(outcome="pending")) == RUNS, "the death", every=1)
        (pod,) = stage.pods()
        command = ["kubectl", "--namespace", stage.namespace.name, "logs", "--follow", pod]

        def follow() -> None:
            with subprocess.Popen(command, stdout=subprocess.PIPE) as stream:
                for _ in zip(range(RUNS + 1), stream.stdout or (), strict=False):
                    delivered.append(time.monotonic())
                stream.terminate()

        threading.Thread(target=follow, daemon=True).start()
        stage.say(pod, ["following"])
        wait_for(lambda: delivered, "the plain stream")
        script = f'while read -r line; do echo "$line"; sleep {BETWEEN_LINES_SECONDS}; done < /tmp/lines > {LOG}'
        lines = [f'INFO:     10.244.0.9:40112 - "GET /jobs/{run} HTTP/1.1" 404 Not Found' for run in runs]
        stage.upload(pod, lines)
        threading.Thread(target=stage.shell, args=(pod, script), daemon=True).start()
        with httpx.Client(trust_env=False) as client:

            def all_counted() -> bool:
                lost = int(_LOST.findall(client.get(f"{exporter.metrics_url}/metrics").text)[0])
                counted.extend([time.monotonic()] * (lost - len(counted)))
                return len(counted) == RUNS == len(delivered) - 1

            wait_for(all_counted, "every loss", 300, every=SCRAPE_EVERY_SECONDS)
    delays = [late - early for early, late in zip(delivered[1:], counted, strict=True)]
    p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
    measured = f"{p99:.2f} s after the API delivered the line at p99, {statistics.median(delays):.2f} s at the median"
    yield Row(f"From a confirming not-found to the metric, {RUNS} times", measured, "at most 1 s", p99 <= 1)
