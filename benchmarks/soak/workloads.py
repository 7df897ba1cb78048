"""The kinds of workload in the soak: what each runs, and who calls it."""

import json
from pathlib import Path
from typing import Any

from benchmarks.soak.callers import Caller, CeleryProducer, Poller, Producer
from benchmarks.soak.deployment import CONTROL_PORT, PATIENCE_SECONDS, Deployment
from benchmarks.soak.journal import Journal
from tests.cluster import manifests
from tests.cluster.extractor import PORT
from tests.cluster.namespace import Namespace

PROGRAM_OF = {
    "memory": "extractor",
    "durable": "extractor",
    "celery": "tasks",
    "routes": "reports",
    "lines": "renderer",
}
PACKAGE = "benchmarks.soak.pods"
WORKER_GRACE_SECONDS = 3  # Some of Celery's shutdowns finish their tasks in that time, and some are killed.


class Workloads:
    def __init__(self, namespace: Namespace, journal: Journal, redis_url: str, host: str, seed: int) -> None:
        self._namespace, self._journal, self._redis_url, self._seed = namespace, journal, redis_url, seed
        port = journal.take_receipts(host)
        self._env = {"CALLERS_HOST": host, "CALLERS_PORT": port, "CONTROL_PORT": CONTROL_PORT, "PYTHONPATH": "/soak"}
        programs = {path.name: path.read_text() for path in Path(__file__).with_name("pods").glob("*.py")}
        namespace.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "soak"}, "data": programs}])

    def install(self, kind: str, name: str) -> tuple[Deployment, Caller]:
        """Each is the example's Deployment and Service, with a program of pods/ as its command."""
        program = PROGRAM_OF[kind]
        text = json.dumps(manifests.kustomize(f"examples/extractor/k8s/{'durable' if kind == 'durable' else 'memory'}"))
        documents = json.loads(text.replace('"extractor"', f'"{name}"').replace('"extractor-', f'"{name}-'))
        manifests.find(documents, "Service")["spec"]["ports"].append({"name": "control", "port": CONTROL_PORT})
        self._adapt(manifests.find(documents, "Deployment")["spec"]["template"]["spec"], program, name)
        self._namespace.apply(documents)
        return Deployment(self._namespace, name, self._journal), self._caller(program, name)

    def _adapt(self, pod: dict[str, Any], program: str, name: str) -> None:
        (container,) = pod["containers"]
        env = self._env | {"REDIS_URL": self._redis_url, "QUEUE": name}
        container["command"] = ["python", "-m", f"{PACKAGE}.{program}"]
        container["env"] += [{"name": key, "value": str(value)} for key, value in env.items()]
        mount = {"name": "soak", "mountPath": f"/soak/{PACKAGE.replace('.', '/')}"}
        container.setdefault("volumeMounts", []).append(mount)
        pod.setdefault("volumes", []).append({"name": "soak", "configMap": {"name": "soak"}})
        container["resources"]["requests"]["cpu"] = "100m"
        if program != "extractor":
            container["image"] = "job-runner"
            container["resources"]["limits"]["memory"] = "256Mi"
            container["securityContext"]["readOnlyRootFilesystem"] = False
        if program in ("tasks", "renderer"):
            container["readinessProbe"]["tcpSocket"]["port"] = CONTROL_PORT
            pod["terminationGracePeriodSeconds"] = WORKER_GRACE_SECONDS
        container["startupProbe"] = container["readinessProbe"] | {"failureThreshold": PATIENCE_SECONDS}
        container["livenessProbe"] = {"httpGet": {"port": CONTROL_PORT}, "periodSeconds": 2, "timeoutSeconds": 30}

    def _caller(self, program: str, name: str) -> Caller:
        journal, seed = self._journal, f"{self._seed}/calls/{name}"
        if program in ("tasks", "renderer"):
            return (CeleryProducer if program == "tasks" else Producer)(journal, seed, self._redis_url, name)
        address = self._namespace.url(f"service/{name}", PORT).removeprefix("http://")
        if program == "extractor":
            return Poller(journal, seed, address, ("/jobs", "/jobs"), looks_again=True)
        # In an access log a job that is done looks like one that runs, so every 404 there is a loss.
        return Poller(journal, seed, address, ("/api/v1/reports", "/api/v1/status"), looks_again=False)
