"""Made-up load: log lines, and pods shaped like those of a real recording."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from restart_loss.recording import read_recording
from restart_loss.records import LogLines, WatchEvent

NAMESPACE = "bench"
STEPS = 12
_RECORDING = Path(__file__).parent.parent / "exporter/restart_loss/cli/demo.jsonl.gz"
_OTHER_LINES = (
    'INFO:     10.244.0.{n}:4{n:04} - "GET /healthz HTTP/1.1" 200 OK',
    'INFO:     10.244.0.{n}:4{n:04} - "GET /api/v1/documents/{n}?fields=title HTTP/1.1" 200 OK',
    "2026-03-03 14:21:05,{n:03} INFO extractor.pages parsed page {n} of the document in 0.{n} s",
    '{{"level": "info", "logger": "model", "msg": "completion received", "latency_ms": {n}, "model": "large"}}',
)


def log_texts(count: int, seed: int) -> Iterator[str]:
    """Every tenth is about a run: by turns an event line of a 12-step job, and a poll of that job."""
    chance = random.Random(seed)
    jobs = [_job(chance) for _ in range(20)]
    for index in range(count):
        if index % 10:
            yield chance.choice(_OTHER_LINES).format(n=chance.randrange(250))
            continue
        slot = index // 20 % len(jobs)
        if not (line := next(jobs[slot], None)):
            jobs[slot] = _job(chance)
            line = next(jobs[slot])
        yield line


def _job(chance: random.Random) -> Iterator[str]:
    run = f"job_{chance.getrandbits(48):012x}"
    steps = [{"restart_loss": "step", "run": run, "step": step + 1, "tokens": 1200} for step in range(STEPS)]
    for event in ({"restart_loss": "started", "run": run}, *steps, {"restart_loss": "finished", "run": run}):
        yield json.dumps(event)
        yield f'INFO:     10.244.0.9:40112 - "GET /jobs/{run} HTTP/1.1" 200 OK'


def stamped(texts: list[str], start: float) -> bytes:
    """As the kubelet serves them, ten microseconds apart."""
    times = (datetime.fromtimestamp(start + index / 1e5, UTC) for index in range(len(texts)))
    return "".join(f"{at:%Y-%m-%dT%H:%M:%S.%f}000Z {text}\n" for at, text in zip(times, texts, strict=True)).encode()


@cache
def _running_pod() -> bytes:
    events = (r for r in read_recording(_RECORDING, print) if isinstance(r, WatchEvent) and r.resource == "pods")
    return next(bytes(event.object) for event in events if b'"ready":true' in bytes(event.object))


def pod(index: int, workloads: int, version: int = 1) -> dict[str, Any]:
    made: dict[str, Any] = json.loads(_running_pod())
    meta, name = made["metadata"], f"app-{index % workloads}"
    replica_set = f"{name}-{meta['labels']['pod-template-hash']}"
    meta.update(name=f"{replica_set}-{index}", namespace=NAMESPACE, uid=f"uid-{index}", resourceVersion=str(version))
    meta["ownerReferences"][0].update(name=replica_set, uid=f"uid-{replica_set}")
    address = f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}"
    made["status"].update(podIP=address, podIPs=[{"ip": address}])
    made["status"]["containerStatuses"][0]["containerID"] = _container_id(index)
    return made


def pod_event(index: int, workloads: int, now: float, version: int = 1) -> WatchEvent:
    body = msgspec.Raw(msgspec.json.encode(pod(index, workloads, version)))
    return WatchEvent(now, "pods", "ADDED" if version == 1 else "MODIFIED", body)


def lines_of_pod(index: int, workloads: int, now: float, data: bytes) -> LogLines:
    made = pod(index, workloads)
    container = made["status"]["containerStatuses"][0]["name"]
    return LogLines(now, NAMESPACE, made["metadata"]["name"], f"uid-{index}", container, _container_id(index), data)


def open_runs(index: int, count: int, now: float) -> bytes:
    """Runs that have started, taken a step and saved it."""
    runs = [f"job_{index:06x}{number:06x}" for number in range(count)]
    events = (
        {"restart_loss": "started"},
        {"restart_loss": "step", "step": 1},
        {"restart_loss": "checkpoint", "step": 1},
    )
    return stamped([json.dumps(event | {"run": run}) for run in runs for event in events], now)


def _container_id(index: int) -> str:
    return f"containerd://{index:064x}"
