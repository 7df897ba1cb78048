"""One Deployment of the example service: its caller, and the ways in which it is restarted."""

import json
import random
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.soak.journal import Journal, pod_of
from tests.cluster import manifests
from tests.cluster.extractor import PORT
from tests.cluster.namespace import Namespace
from tests.programs import wait_for

CAUSES = ("rollout", "rollout", "deleted", "drain", "scale_down", "crash", "exited", "oom_killed", "probe_failed")
CALL_EVERY_SECONDS = 2.0
STEP_SECONDS = 0.3, 2.0
PATIENCE_SECONDS = 300


class Service:
    def __init__(self, namespace: Namespace, name: str, journal: Journal, seed: int) -> None:
        self.name = name
        self.open_jobs: list[str] = []
        self._namespace, self._journal, self._seed = namespace, journal, seed
        self._address = self._answered_by = ""

    def install(self, kind: str, callers: tuple[str, int]) -> None:
        text = json.dumps(manifests.kustomize(f"examples/extractor/k8s/{kind}"))
        documents = json.loads(text.replace('"extractor"', f'"{self.name}"').replace('"extractor-', f'"{self.name}-'))
        (container,) = manifests.find(documents, "Deployment")["spec"]["template"]["spec"]["containers"]
        container["command"] = ["python", "-c", Path(__file__).with_name("mortal.py").read_text()]
        container["env"] += [
            {"name": f"CALLERS_{key}", "value": str(value)}
            for key, value in zip(("HOST", "PORT"), callers, strict=True)
        ]
        container["resources"]["requests"]["cpu"] = "100m"
        container["startupProbe"] = container["readinessProbe"] | {"failureThreshold": PATIENCE_SECONDS}
        patient = {"periodSeconds": 2, "timeoutSeconds": 30}
        container["livenessProbe"] = {"httpGet": {"path": "/healthz", "port": "http"}, **patient}
        self._namespace.apply(documents)
        self._address = self._namespace.url(f"service/{self.name}", PORT).removeprefix("http://")

    def call(self, last_orders: threading.Event) -> None:
        """Submits jobs at a steady rate, and polls each until it is done or not found."""
        chance = random.Random(f"{self._seed}/calls/{self.name}")
        while self.open_jobs or not last_orders.is_set():
            began = time.monotonic()
            with suppress(OSError, HTTPException):
                if not last_orders.is_set():
                    order = {"step_seconds": chance.uniform(*STEP_SECONDS)}
                    self.open_jobs.append(self._ask("POST", "/jobs", order)[1]["id"])
                for job in list(self.open_jobs):
                    status, body = self._ask("GET", f"/jobs/{job}")
                    if status == 404 or body["status"] == "done":
                        self._journal.jobs[job].answer = "not found" if status == 404 else "done"
                        self.open_jobs.remove(job)
            time.sleep(max(began + CALL_EVERY_SECONDS - time.monotonic(), 0))

    def serving(self, other_than: str = "") -> str:
        """Waits until the newest process answers the caller."""

        def process() -> str | None:
            return self._answered_by if other_than != self._answered_by == self._journal.newest(self.name) else None

        return str(wait_for(process, f"{self.name} to serve", PATIENCE_SECONDS))

    def restart(self, cause: str) -> None:
        process = self.serving()
        life, pod, deployment = self._journal.lives[process], pod_of(process), f"deployment/{self.name}"
        life.cause, life.doomed_at = cause, time.time()
        if cause == "rollout":
            patch = {"spec": {"template": {"metadata": {"annotations": {"replaces": process}}}}}
            self._kubectl("patch", deployment, "--patch", json.dumps(patch))
        elif cause == "deleted":
            self._kubectl("delete", "pod", pod, "--wait=false", "--ignore-not-found")
        elif cause == "drain":
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
            path = f"/api/v1/namespaces/{self._namespace.name}/pods/{pod}/eviction"
            self._kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))
        elif cause == "scale_down":
            self._kubectl("scale", deployment, "--replicas=0")
            self._kubectl("wait", "--for=delete", f"pod/{pod}")
            self._kubectl("scale", deployment, "--replicas=1")
        else:
            wait_for(lambda: self._doom(cause, process), f"{process} to take its doom", PATIENCE_SECONDS, every=0.5)
        self.serving(other_than=process)
        life.replaced_at = time.time()

    def _doom(self, cause: str, process: str) -> bool:
        with suppress(OSError, HTTPException):
            if self._ask("POST", f"/doom?{urlencode({'cause': cause, 'process': process})}")[0] == 200:
                return True
        return self._journal.newest(self.name) != process

    def _kubectl(self, *arguments: str, stdin: str | None = None) -> None:
        """Tries until the API server is back. Each command does no harm if an earlier try had got through."""

        def done() -> bool:
            try:
                self._namespace.kubectl(*arguments, stdin=stdin)
            except AssertionError as failure:
                return "(NotFound)" in str(failure)
            return True

        wait_for(done, f"kubectl {arguments}", PATIENCE_SECONDS, every=1)

    def _ask(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        """On a new connection, so that the Service chooses the pod each time."""
        connection = HTTPConnection(self._address, timeout=3)
        try:
            connection.request(method, path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
            response = connection.getresponse()
            self._answered_by = response.headers["x-process"]
            return response.status, json.loads(response.read() or "null")
        finally:
            connection.close()
