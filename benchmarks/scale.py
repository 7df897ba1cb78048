"""A standalone exporter's memory, time and scrape with many pods and runs. Each size gets a new process."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from benchmarks import load
from benchmarks.exporter import running_exporter
from benchmarks.measure import Row, cpu_seconds, memory_mib
from restart_loss.outputs.metrics import Metrics
from restart_loss.outputs.metrics_text import SERIES_AT_ONCE, text_in_parts
from restart_loss.records import Record
from restart_loss.service.web import Web

PODS, RUNS = 5000, 100_000
PODS_IN_A_WORKLOAD = 10
MOST_MIB = 220


class Figures(NamedTuple):
    seconds: float
    empty_mib: float
    peak_mib: float
    series: int
    scrape_seconds: float
    constant_scrape_seconds: float


class _Constants(Collector):
    """The same series, from a collector that computes nothing."""

    def __init__(self, like: Collector) -> None:
        self.families = [
            (metric.name, list(metric.samples[0].labels), [(list(s.labels.values()), s.value) for s in metric.samples])
            for metric in like.collect()
            if metric.samples
        ]

    def collect(self) -> Iterator[Metric]:
        for name, labels, series in self.families:
            family = GaugeMetricFamily(name, "A constant.", labels=labels)
            for values, value in series:
                family.add_metric(values, value)
            yield family


def _scrape_seconds(metrics: Metrics) -> float:
    """As /metrics renders it."""
    return min(cpu_seconds(lambda: sum(map(len, text_in_parts(metrics.in_parts(SERIES_AT_ONCE))))) for _ in range(5))


def _constant_scrape_seconds(collector: Collector) -> float:
    return min(cpu_seconds(lambda: generate_latest(collector)) for _ in range(5))


def _measure_here(pods: int, runs: int) -> Figures:
    workloads, now = pods // PODS_IN_A_WORKLOAD, time.time()

    def records() -> Iterator[Record]:
        yield from (load.pod_event(pod, workloads, now) for pod in range(pods))
        yield from (load.lines_of_pod(p, workloads, now, load.open_runs(p, runs // pods, now)) for p in range(pods))

    with running_exporter() as exporter:
        Web(exporter.runtime).start()
        pipeline, empty_mib = exporter.runtime.pipeline, memory_mib()
        making = cpu_seconds(lambda: sum(1 for _ in records()))
        seconds = cpu_seconds(lambda: exporter.read(records())) - making
        if sum(report.open_runs or 0 for report in pipeline.engine.reports.values()) != runs:
            raise RuntimeError("the exporter missed runs")
        metrics = Metrics(pipeline.engine, pipeline.health)
        scrape_seconds, peak_mib = _scrape_seconds(metrics), memory_mib()
        constants = _Constants(metrics)
        series = sum(len(series) for _, _, series in constants.families)
        return Figures(seconds, empty_mib, peak_mib, series, scrape_seconds, _constant_scrape_seconds(constants))


def _measure(pods: int, runs: int) -> Figures:
    command = [sys.executable, "-m", "benchmarks.scale", str(pods), str(runs)]
    return Figures(*json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def _fastest(pods: int, runs: int) -> Figures:
    return min(_measure(pods, runs) for _ in range(3))


def rows() -> Iterator[Row]:
    full = _measure(PODS, RUNS)
    work = f"Standalone: {PODS:,} pods in {PODS // PODS_IN_A_WORKLOAD} workloads, {RUNS:,} open runs"
    yield Row(
        work,
        f"{full.peak_mib:.0f} MiB at the peak, {full.empty_mib:.0f} empty",
        f"at most {MOST_MIB} MiB",
        full.peak_mib <= MOST_MIB,
    )
    ratio = full.scrape_seconds / full.constant_scrape_seconds
    measured = f"{ratio:.2f} times constant series ({full.series:,} series, {full.scrape_seconds * 1000:.0f} ms)"
    yield Row("A scrape of that", measured, "at most 2 times", ratio <= 2)
    for work, base, larger in (
        ("Ten times the pods", _fastest(PODS // 10, PODS // 10), _fastest(PODS, PODS)),
        ("Ten times the runs", _fastest(100, RUNS // 10), _fastest(100, RUNS)),
    ):
        time_ratio = larger.seconds / base.seconds
        memory_ratio = (larger.peak_mib - larger.empty_mib) / (base.peak_mib - base.empty_mib)
        measured = f"{time_ratio:.1f} times the time, {memory_ratio:.1f} times the added memory"
        yield Row(work, measured, "at most 11 times", max(time_ratio, memory_ratio) <= 11)


if __name__ == "__main__":
    print(json.dumps(_measure_here(*map(int, sys.argv[1:]))))
