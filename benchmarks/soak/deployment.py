"""One Deployment, and the ways in which it is restarted."""

import json
import time
from contextlib import suppress
from http.client import HTTPException

from benchmarks.soak.callers import ask
from benchmarks.soak.journal import Journal, pod_of
from tests.cluster.namespace import Namespace
from tests.programs import wait_for

CAUSES = ("rollout", "rollout", "deleted", "drain", "scale_down", "crash", "exited", "oom_killed", "probe_failed")
CONTROL_PORT = 8001
PATIENCE_SECONDS = 300


class Deployment:
    def __init__(self, namespace: Namespace, name: str, journal: Journal) -> None:
        self.name = name
        self._namespace, self._journal = namespace, journal
        self._control = namespace.url(f"service/{name}", CONTROL_PORT).removeprefix("http://")

    def serving(self, other_than: str = "") -> str:
        """Waits until the Service leads to the newest process."""

        def process() -> str | None:
            with suppress(OSError, HTTPException):
                answered_by = ask(self._control, "GET", "/").process
                return answered_by if other_than != answered_by == self._journal.newest(self.name) else None
            return None

        return str(wait_for(process, f"{self.name} to serve", PATIENCE_SECONDS, every=1))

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
            if ask(self._control, "POST", f"/{cause}/{process}").status == 200:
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
