"""A caller of the example service."""

import httpx

from tests.cluster.processes import try_get
from tests.programs import wait_for

SELECTOR = "app.kubernetes.io/name=extractor"
PORT = 8000
EMAIL_STEP = 2


class Extractor:
    def __init__(self, url):
        self.url = url
        wait_for(lambda: try_get(f"{url}/openapi.json", timeout=1), "the extractor to answer")

    @classmethod
    def behind_service(cls, namespace):
        namespace.wait_rolled_out("deployment/extractor")
        return cls(namespace.url("service/extractor", PORT))

    def submit(self, step_seconds):
        response = httpx.post(f"{self.url}/jobs", json={"step_seconds": step_seconds}, trust_env=False)
        assert response.status_code == 202
        return response.json()["id"]

    def poll(self, job):
        """The response, after as many tries as a Service needs to find its new pod."""
        return wait_for(lambda: try_get(f"{self.url}/jobs/{job}", timeout=2), f"an answer about {job}")

    def wait_for_step(self, job, step):
        wait_for(lambda: self.poll(job).raise_for_status().json()["step"] >= step, f"step {step} of {job}", every=0.5)
