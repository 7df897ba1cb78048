"""restart-loss as its users see it, whether it runs on the host or in the cluster."""

import os
import sys
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.processes import try_get
from tests.programs import wait_for
from tests.servers import free_port

METRICS_PORT = 10097
API_PORT = 10098


class Exporter:
    def __init__(self, metrics_url, api_url, program=None):
        self.metrics_url = metrics_url
        self.api_url = api_url
        self.program = program  # On the host only.

    @classmethod
    def on_host(cls, host, arguments, env):
        metrics, api = (f"127.0.0.1:{free_port()}" for _ in range(2))
        directory = host.directory / f"exporter-{len(host.programs)}"  # The default ledger lands here.
        directory.mkdir()
        command = [Path(sys.executable).with_name("restart-loss"), "run", *arguments]
        command += ["--metrics-address", metrics, "--api-address", api]
        program = host.start("restart-loss", command, cwd=directory, env=os.environ | env)
        return cls(f"http://{metrics}", f"http://{api}", program)

    @classmethod
    def in_pod(cls, namespace, pod):
        return cls(namespace.url(f"pod/{pod}", METRICS_PORT), namespace.forward(f"pod/{pod}", API_PORT))

    def wait_ready(self):
        url = f"{self.metrics_url}/readyz"
        if self.program:
            self.program.wait_for_url(url)
        else:
            wait_for(lambda: (response := try_get(url)) and response.is_success, url)
        return self

    def scrape(self):
        return httpx.get(f"{self.metrics_url}/metrics", trust_env=False).raise_for_status().text

    def samples(self, name, /, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.scrape())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def value(self, name, /, **labels):
        """The sum of the matching series, or None if there is none."""
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None

    def api(self, path, **parameters):
        response = httpx.get(f"{self.api_url}/api/v1/{path}", params=parameters, trust_env=False)
        return response.raise_for_status().json()

    def runs(self, **fields):
        return [run for run in self.api("runs")["runs"] if fields.items() <= run.items()]

    def deaths(self, **fields):
        return [death for death in self.api("deaths")["deaths"] if fields.items() <= death.items()]
