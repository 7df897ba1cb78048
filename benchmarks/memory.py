"""The peak memory of the real program, as a standalone exporter and as a sidecar, watching a fake API server."""

import base64
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import load
from benchmarks.lines import LINES, PODS, WORKLOADS
from benchmarks.measure import Row, memory_mib
from benchmarks.mixes import BUILT_IN_ROUTE
from restart_loss.service.sidecar.main import MAX_SIGHTINGS
from tests.cluster.exporter import Exporter
from tests.cluster.processes import Host, try_get
from tests.programs import wait_for
from tests.servers import free_port
from tests.transport.fake_cluster import FakeCluster, Log

MOST_MIB = 100
FULL_SIDECAR = f"A full sidecar, at its {MAX_SIGHTINGS:,} sightings"
SECRET = "restart-loss-handover"
FILLING_RUNS = MAX_SIGHTINGS * 6 // 5 // 3  # With three lines each. It must make room for the last ones.
LINES_AT_ONCE = 12_000


def row(work: str, peak: float) -> Row:
    return Row(work, f"{peak:.0f} MiB at its peak", f"at most {MOST_MIB} MiB", peak <= MOST_MIB)


def started(run: str) -> str:
    return json.dumps({"restart_loss": "started", "run": run})


def filling_lines() -> Iterator[list[str]]:
    """More than a sidecar keeps, in parts that it can read without shedding any."""
    lines = [line.partition(" ")[2] for line in load.open_runs(0, FILLING_RUNS, 0).decode().splitlines()]
    return (lines[first : first + LINES_AT_ONCE] for first in range(0, len(lines), LINES_AT_ONCE))


def wait_until_known(exporter: Any, run: str, every: float = 0.25) -> None:
    url = f"{exporter.api_url}/api/v1/runs/{run}"
    wait_for(lambda: (found := try_get(url)) and found.is_success, url, 300, every=every)


def use_as_people_do(exporter: Any) -> None:
    exporter.scrape()
    for path in ("runs", "deaths", "workloads", "audit"):
        exporter.api(path)


class _Scene:
    """A fake API server with running pods and an empty handover Secret."""

    def __init__(self, host: Any, cluster: Any, pods: int, workloads: int) -> None:
        self.host, self.cluster, self.logs, self._said = host, cluster, [], 0
        for pod in (load.pod(index, workloads) for index in range(pods)):
            name, status = pod["metadata"]["name"], pod["status"]["containerStatuses"][0]
            cluster.objects["pods"][name] = pod
            self.logs.append(Log(status["containerID"]))
            cluster.logs[name, status["name"]] = self.logs[-1:]
        cluster.put("secrets", SECRET)
        cluster.fault = self._answer

    def start(self, command: str, **env: str) -> Any:
        folder, (metrics, api) = self.host.directory, (f"127.0.0.1:{free_port()}" for _ in range(2))
        kubeconfig = {
            "current-context": "fake",
            "clusters": [{"name": "fake", "cluster": {"server": self.cluster.url}}],
            "contexts": [{"name": "fake", "context": {"cluster": "fake", "namespace": load.NAMESPACE}}],
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        env |= {"LEDGER": str(folder / "ledger.db"), "METRICS_ADDRESS": metrics, "API_ADDRESS": api}
        env = {f"RESTART_LOSS_{name}": value for name, value in env.items()} | {
            "KUBECONFIG": str(folder / "kubeconfig")
        }
        program = self.host.start(command, [sys.executable, "-m", "restart_loss", command], env=os.environ | env)
        return Exporter(f"http://{metrics}", f"http://{api}", program).wait_ready()

    def say(self, exporter: Any, texts: Iterable[list[str]]) -> None:
        """Each pod prints its lines. Returns when all have been read."""
        self._said += 1
        for pod, (log, lines) in enumerate(zip(self.logs, texts, strict=True)):
            log.write(*lines, started(f"last-{self._said}-{pod}"))
        for pod in range(len(self.logs)):
            wait_until_known(exporter, f"last-{self._said}-{pod}")

    def _answer(self, request: Any) -> tuple[int, object] | None:
        if request.method == "PATCH" and request.resource == "secrets":
            self.cluster.put("secrets", SECRET, **json.loads(request.body))
        elif request.name and request.resource in ("pods", "replicasets"):
            found = self.cluster.objects[request.resource].get(request.name)
            return (200, found) if found else (404, {})
        return None

    def has_handed_over(self) -> bool:
        records = self.cluster.objects["secrets"][SECRET].get("data", {}).values()
        return any(len(base64.b64decode(record)) > 30_000 for record in records)


@contextmanager
def _scene(pods: int, workloads: int) -> Iterator[_Scene]:
    with TemporaryDirectory() as folder, closing(FakeCluster()) as cluster, closing(Host(Path(folder))) as host:
        yield _Scene(host, cluster, pods, workloads)


def standalone_mib() -> float:
    with _scene(PODS, WORKLOADS) as scene:
        exporter = scene.start("run")
        scene.say(exporter, (list(BUILT_IN_ROUTE(LINES // PODS, pod)) for pod in range(PODS)))
        use_as_people_do(exporter)
        if exporter.value("restart_loss_dropped_total"):
            raise RuntimeError("the exporter missed lines, so the figure would flatter it")
        return memory_mib(exporter.program.process.pid)


def sidecar_mib() -> float:
    with _scene(1, 1) as scene:
        sidecar = scene.start("sidecar", SIDECAR__POD=next(iter(scene.cluster.objects["pods"])))
        for lines in filling_lines():
            scene.say(sidecar, [lines])
        wait_for(lambda: sidecar.value("restart_loss_dropped_total", reason="runs"), "a full sidecar", every=1)
        version, full_at = scene.cluster.version, time.monotonic()
        wait_for(lambda: scene.cluster.version > version or time.monotonic() > full_at + 20, "a handover")
        if not scene.has_handed_over():
            raise RuntimeError("the sidecar handed no runs over")
        use_as_people_do(sidecar)
        return memory_mib(sidecar.program.process.pid)


def rows() -> Iterator[Row]:
    yield row(f"Standalone, after the log of a web service from {PODS} pods", standalone_mib())
    yield row(FULL_SIDECAR, sidecar_mib())
