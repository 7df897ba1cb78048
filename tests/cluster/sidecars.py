"""A tiny application with the sidecar in its pods. It prints whatever event lines a test tells it to."""

import base64
import gzip
import json
import shlex
from contextlib import suppress

import httpx
import yaml

from restart_loss.install.inject import inject
from restart_loss.install.sidecar import Options
from tests.cluster import manifests
from tests.cluster.exporter import METRICS_PORT, Exporter
from tests.programs import wait_for

SETTLE_SECONDS = 4
# It prints /tmp/last as its very last lines. SIGUSR1 crashes it. Where a pod shares its processes, /tmp/pid finds it.
SCRIPT = """
trap 'cat /tmp/last; exit 0' TERM; trap 'cat /tmp/last; exit 3' USR1
cut -d ' ' -f 4 /proc/self/stat > /tmp/pid; touch /tmp/last; while :; do sleep 1000 & wait; done
"""
DEAF_SCRIPT = "trap 'cat /tmp/last' TERM; touch /tmp/last; while :; do sleep 1000 & wait; done"


def workload(name="app", kind="Deployment", replicas=1, script=SCRIPT, labels=None, grace=20, **spec):
    labels = labels or {"app": name}
    container = {"name": "app", "image": "busybox", "command": ["sh", "-c", script]}
    pod = {"containers": [container], "terminationGracePeriodSeconds": grace}
    template = {"metadata": {"labels": dict(labels)}, "spec": pod}
    spec |= {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def with_sidecar(document, plain=False, **env):
    """What `restart-loss inject` makes of it."""
    env = {"RESTART_LOSS_SETTLE_SECONDS": SETTLE_SECONDS, **env}
    options = Options(plain=plain, env=tuple((name, str(value)) for name, value in env.items()))
    documents = manifests.parse(inject(yaml.safe_dump(document), "restart-loss", options))
    pod = manifests.find(documents, document["kind"])["spec"]["template"]["spec"]
    (sidecar,) = (c for c in pod["containers"] + pod.get("initContainers", []) if c["name"] == "restart-loss")
    sidecar["resources"]["requests"]["cpu"] = "100m"  # It shares two cores with the control plane and the tests.
    return documents


def event_lines(events):
    return " ".join(shlex.quote(json.dumps({"restart_loss": kind, "run": run})) for kind, run in events)


class App:
    """Give it to the fixture `keep`, and a failure shows its sidecars' metrics and records."""

    def __init__(self, namespace, name="app"):
        self.namespace, self.name = namespace, name
        self._sidecars = {}

    def pods(self, count=1):
        return self.namespace.ready_pods(f"app={self.name}", count)

    def shell(self, pod, script):
        self.namespace.kubectl("exec", pod, "--container=app", "--", "sh", "-c", script)

    def say(self, pod, *events, at_exit=()):
        # A container is Ready before its script has begun, so its log may not be open to us yet.
        script = f"printf '%s\\n' {event_lines(events)} > /proc/$(cat /tmp/pid 2>/dev/null || echo 1)/fd/1"
        script += f" && printf '%s\\n' {event_lines(at_exit)} > /tmp/last" if at_exit else ""
        command = "exec", pod, "--container=app", "--", "sh", "-c", f"{script} && echo printed"
        wait_for(
            lambda: "printed" in self.namespace.kubectl(*command, check=False).split(), f"{pod} to print", every=0.5
        )

    def take_jobs(self, pod):
        """One job is never finished. Another is finished by the last line that the application prints."""
        started = [("started", run) for run in ("job_early", "job_just_in_time", "job_lost")]
        self.say(pod, *started, ("finished", "job_early"), at_exit=[("finished", "job_just_in_time")])
        self.wait_for(pod, "restart_loss_open_runs", 2)

    def values(self, pod, metric, /, **labels):
        """Empty also while the sidecar does not answer."""
        try:
            if pod not in self._sidecars:
                self._sidecars[pod] = Exporter(self.namespace.url(f"pod/{pod}", METRICS_PORT), None)
            return [sample.value for sample in self._sidecars[pod].samples(metric, **labels)]
        except httpx.TransportError:
            del self._sidecars[pod]  # A StatefulSet's next pod has the same name and another address.
            return []

    def value(self, pod, metric, /, **labels):
        values = self.values(pod, metric, **labels)
        return sum(values) if values else None

    def wait_for(self, pod, metric, expected, /, **labels):
        wait_for(lambda: self.value(pod, metric, **labels) == expected, f"{metric}{labels} = {expected}", every=0.5)

    def wait_until_judged(self, pod, deaths):
        self.wait_for(pod, "restart_loss_deaths_total", deaths)
        wait_for(lambda: self.values(pod, "restart_loss_recent_runs", outcome="pending") == [], "verdicts", every=0.5)

    def assert_one_loss(self, pods, cause, deaths=1, certainty="inferred", gaps=0):
        for pod in pods:
            self.wait_for(pod, "restart_loss_runs_total", 1, outcome="lost", cause=cause)
            self.wait_until_judged(pod, deaths)
            assert self.value(pod, "in_flight_state_loss_count") == 1
            assert self.value(pod, "restart_loss_runs_total") == 1
            assert gaps is None or self.value(pod, "restart_loss_recent_log_gaps") == gaps
        verdicts = Exporter.in_pod(self.namespace, pods[0]).runs()
        assert [(run["id"], run["outcome"], run["certainty"]) for run in verdicts] == [("job_lost", "lost", certainty)]

    def records(self):
        """The text of each handover record, read as docs/stored-formats.md says."""
        (secret,) = self.namespace.get("secrets")["items"]
        data = secret.get("data", {})
        return [gzip.decompress(base64.b64decode(value)).decode() for value in data.values()]

    def wait_until_handed_over(self, text):
        wait_for(lambda: any(text in record for record in self.records()), f"a record with {text}", every=0.5)

    def log(self, pod):
        return self.namespace.kubectl("logs", pod, "--container=restart-loss")

    def diagnostics(self):
        for pod in self._sidecars:
            with suppress(httpx.TransportError):
                lines = self._sidecars[pod].scrape().splitlines()
                shown = (line for line in lines if line[0] != "#" and line.endswith(" 0.0") == ("source_up" in line))
                yield f"{pod}: metrics", "\n".join(shown)
        with suppress(ValueError):
            yield f"{self.name}: handover", "\n".join(self.records())[:20_000]

    def close(self):
        self._sidecars.clear()
