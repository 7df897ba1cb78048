"""The CPU and memory of the whole exporter process while pods print as fast as they can. The peer is mtail."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load, memory
from benchmarks.lines import LINES, PODS, ROUNDS, WORKLOADS, mtail_seconds
from benchmarks.live.stage import LOG, staged
from benchmarks.measure import Row, memory_mib
from benchmarks.mixes import BUILT_IN_ROUTE, MIXES
from restart_loss.service.ledger_sync import LONGEST_BETWEEN_SAVES
from tests.cluster.sidecars import workload

LAST_SAVE_SECONDS = LONGEST_BETWEEN_SAVES + 1


def last_run_in(lines: list[str]) -> str:
    line = next(line for line in reversed(lines) if "job_" in line)
    return str(re.findall(r"job_[0-9a-f]{12}|(?<=\[)[0-9a-f-]{36}", line)[-1])


def seconds_and_mib(texts: list[list[str]]) -> tuple[float, float]:
    with staged() as stage:
        names, replicas = [f"app-{number}" for number in range(WORKLOADS)], PODS // WORKLOADS
        stage.namespace.apply([workload(name, replicas=replicas) for name in names])
        exporter = stage.run_exporter()
        # From each workload by turns, as the mixes take turns between their programs.
        pods = [pod for turn in zip(*(stage.pods(replicas, name) for name in names), strict=True) for pod in turn]

        def poll(word: str, pod: str) -> str:
            """Marks a place in the log. An event line would stop the learning of job lines."""
            return f'INFO:     10.244.0.9:40112 - "GET /jobs/{word}-{pod} HTTP/1.1" 200 OK'

        def wait_until_read(word: str) -> None:
            for pod in pods:
                memory.wait_until_known(exporter, f"{word}-{pod}", every=1)

        for pod, lines in zip(pods, texts, strict=True):
            stage.shell(pod, f"echo '{poll('first', pod)}' > {LOG}")
            stage.upload(pod, [*lines, poll("last", pod)])
        wait_until_read("first")
        before = exporter.value("process_cpu_seconds_total")
        with ThreadPoolExecutor(PODS) as pool:
            list(pool.map(lambda pod: stage.shell(pod, f"cat /tmp/lines > {LOG}"), pods))
        wait_until_read("last")
        time.sleep(LAST_SAVE_SECONDS)
        seconds = exporter.value("process_cpu_seconds_total") - before
        if exporter.value("restart_loss_dropped_total") or exporter.value("restart_loss_recent_log_gaps"):
            raise RuntimeError("the exporter missed lines, so the figure would flatter it")
        for lines in texts:  # The lines must have been understood, too.
            memory.wait_until_known(exporter, last_run_in(lines), every=0.1)
        return float(seconds), memory_mib(exporter.program.process.pid)


def rows() -> Iterator[Row]:
    for name, mix in MIXES.items():
        texts = [list(mix(LINES // PODS, pod)) for pod in range(PODS)]
        data = b"".join(load.stamped(lines, time.time()) for lines in texts)
        rounds = [(*seconds_and_mib(texts), mtail_seconds(data)) for _ in range(ROUNDS)]
        ratio, ours, peer = min((peer / ours, ours, peer) for ours, _, peer in rounds)
        peak = max(mib for _, mib, _ in rounds)
        rates = f"{LINES / ours:,.0f} and {LINES / peer:,.0f} lines per CPU second"
        measured = f"{ratio:.1f} times mtail in the worst of {ROUNDS} rounds ({rates}), at up to {peak:.0f} MiB"
        yield Row(f"Live log streams from {PODS} pods: {name}", measured, "at least 1.5 times", ratio >= 1.5)
        if mix is BUILT_IN_ROUTE:
            yield memory.row("The exporter's memory in those rounds", peak)
