"""Prints the memory and CPU of the shipped containers, for docs/deployment.md. It is not part of the test run:

pytest -m cluster -s tests/cluster/measure_resources.py
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from restart_loss.install.inject import inject
from restart_loss.install.sidecar import Options
from restart_loss.kube.client import PODS, connect
from tests.cluster import extractor as example
from tests.cluster import installs, manifests
from tests.cluster.exporter import Exporter
from tests.cluster.extractor import Extractor
from tests.programs import ROOT, wait_for

EXAMPLE = (ROOT / "examples/extractor/k8s/memory/extractor.yaml").read_text()
SECONDS, SCRAPE_EVERY = 30, 15
WORKLOADS, REPLICAS = 500, 10
DOCTOR = (
    "import resource, subprocess; subprocess.run(['restart-loss', 'doctor'], capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(namespace, pods, each_second=lambda: None):
    exporters = {name: Exporter(namespace.url(f"pod/{pod}", 10097), None).wait_ready() for name, pod in pods.items()}

    def cpu():
        return {name: exporter.value("process_cpu_seconds_total") for name, exporter in exporters.items()}

    before, began = cpu(), time.monotonic()
    for second in range(1, SECONDS + 1):
        each_second()
        time.sleep(max(began + second - time.monotonic(), 0))
        if second % SCRAPE_EVERY == 0:
            after, took = cpu(), time.monotonic() - began
    for name, pod in pods.items():
        inside = ["exec", pod, "-c", "restart-loss", "--"]
        peak = int(re.search(r"VmHWM:\s*(\d+)", namespace.kubectl(*inside, "cat", "/proc/1/status"))[1])
        doctor = int(namespace.kubectl(*inside, "python", "-c", DOCTOR))
        millicores = 1000 * (after[name] - before[name]) / took
        print(f"\n{name}: peak {peak >> 10} MiB, {millicores:.0f} millicores; doctor {doctor >> 10} MiB")


def test_one_application(namespace):
    installs.with_helm(namespace)
    namespace.apply(inject(EXAMPLE, "restart-loss", Options()))
    (sidecar,), (standalone,) = namespace.ready_pods(example.SELECTOR), namespace.ready_pods(installs.SELECTOR)
    caller = Extractor.behind_service(namespace)
    measure(namespace, {"sidecar": sidecar, "standalone": standalone}, lambda: caller.poll(caller.submit(1)))


@pytest.mark.timeout(1200)
def test_many_pods(namespace, request):
    """Their objects are real, but they are bound to a node that runs nothing."""
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": namespace.name}, "spec": {"unschedulable": True}}
    namespace.apply([node])
    request.addfinalizer(lambda: namespace.kubectl("delete", "node", namespace.name))
    api, template = connect(None), manifests.parse(EXAMPLE)[0]["spec"]["template"]
    spec = template["spec"] | {"nodeName": namespace.name, "tolerations": [{"operator": "Exists"}]}
    running = {"running": {"startedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}}
    status = {"name": "extractor", "image": "x", "imageID": "x", "ready": True, "restartCount": 0, "state": running}

    def create(number):
        name, workload = f"pod-{number}", f"app-{number // REPLICAS}"
        owner = {"apiVersion": "none.test/v1", "kind": "App", "name": workload, "uid": workload, "controller": True}
        api.post(PODS.path(namespace.name), {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec})
        statuses = [status | {"containerID": f"none://{number:064}"}]
        patch = {"status": {"phase": "Running", "containerStatuses": statuses}}
        api.merge_patch(PODS.path(namespace.name, name, "status"), patch)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(WORKLOADS * REPLICAS)))
    installs.with_helm(namespace, settings={"logs": {"max_streams": 0}})
    (pod,) = namespace.ready_pods(installs.SELECTOR)
    exporter = Exporter(namespace.url(f"pod/{pod}", 10097), None)
    wait_for(lambda: (exporter.value("restart_loss_processes") or 0) >= WORKLOADS * REPLICAS, "every pod", every=5)
    measure(namespace, {f"standalone, {WORKLOADS * REPLICAS} pods": pod})
