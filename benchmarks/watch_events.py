"""Pod watch events through the pipeline, beside the official client's `Watch` with its models."""

import time
from collections.abc import Iterator
from typing import Any

import msgspec

from benchmarks import load
from benchmarks.exporter import running_exporter
from benchmarks.measure import Row, cpu_seconds
from restart_loss.records import WatchEvent

PODS, WORKLOADS, UPDATES = 500, 50, 10
PEER_EVENTS, ROUNDS = 1000, 5
READY_IN = (3, 4, 5, 8, 9, 10)  # Of a pod's versions. So it is added, becomes ready, fails a probe and recovers.


class _Line(msgspec.Struct):
    type: str
    object: msgspec.Raw


def _line(index: int, version: int) -> bytes:
    """Four of a pod's ten events change what is read. The others change only another tool's annotation."""
    pod, ready = load.pod(index, WORKLOADS, version), version in READY_IN
    pod["metadata"]["annotations"] = {"example.com/checked": str(version)}
    pod["status"]["containerStatuses"][0]["ready"] = ready
    for condition in pod["status"]["conditions"]:
        if condition["type"] in ("Ready", "ContainersReady") and not ready:
            condition.update(status="False", reason="ContainersNotReady")
    return msgspec.json.encode({"type": "ADDED" if version == 1 else "MODIFIED", "object": pod})


def _exporter_rate(lines: list[bytes]) -> float:
    decode, now = msgspec.json.Decoder(_Line).decode, time.time()
    with running_exporter() as exporter:
        events = (WatchEvent(now, "pods", line.type, line.object) for line in map(decode, lines))
        seconds = cpu_seconds(lambda: exporter.read(events))
        if sum(report.processes for report in exporter.runtime.pipeline.engine.reports.values()) != PODS:
            raise RuntimeError("the exporter missed pods")
    return len(lines) / seconds


def _client_rate(lines: list[bytes]) -> float:
    from kubernetes import watch

    watcher: Any = watch.Watch()  # type: ignore[no-untyped-call]
    watcher.unmarshal_event(lines[0].decode(), "V1Pod")  # The first call builds the models.
    return len(lines) / cpu_seconds(lambda: [watcher.unmarshal_event(line.decode(), "V1Pod")["type"] for line in lines])


def rows() -> Iterator[Row]:
    lines = [_line(pod, version) for version in range(1, UPDATES + 1) for pod in range(PODS)]
    rounds = [(_exporter_rate(lines), _client_rate(lines[:: len(lines) // PEER_EVENTS])) for _ in range(ROUNDS)]
    ours, peer = map(max, zip(*rounds, strict=True))
    measured = f"{ours / peer:.1f} times the client ({ours:,.0f} and {peer:,.0f} events per CPU second)"
    yield Row("Pod watch events", measured, "at least 10 times", ours / peer >= 10)
