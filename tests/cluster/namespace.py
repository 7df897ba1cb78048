"""One test's own namespace, and kubectl inside it."""

import json
import os
import re
import secrets
import subprocess
from pathlib import Path

from tests.cluster import manifests
from tests.programs import require, wait_for

TEST_LABEL = "restart-loss/test"
PODS_ROUTABLE = bool(os.environ.get("TEST_PODS_ROUTABLE"))


def is_ready(pod):
    conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


class Namespace:
    def __init__(self, host, name=None):
        self.name = name or f"test-{secrets.token_hex(4)}"
        self._host = host
        self._kubectl = [require("kubectl"), "--namespace", self.name]
        self.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}])

    def kubectl(self, *arguments, stdin=None, check=True):
        """What kubectl printed. With `check=False` that includes its errors."""
        result = subprocess.run([*self._kubectl, *map(str, arguments)], input=stdin, capture_output=True, text=True)
        assert not check or result.returncode == 0, f"kubectl {arguments} failed: {result.stderr}"
        return result.stdout if check else result.stdout + result.stderr

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def restrict(self):
        """From now on, only pods that meet the `restricted` Pod Security level are admitted."""
        self.kubectl("label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")

    def apply(self, documents):
        """Applies YAML text or a list of dicts, with the test images and with a volume for each claim."""
        documents = manifests.parse(documents) if isinstance(documents, str) else documents
        claims = [d["metadata"]["name"] for d in documents if d["kind"] == "PersistentVolumeClaim"]
        self.provide_volumes(*claims)
        items = manifests.with_test_images(documents)
        self.kubectl("apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def install(self, *directories):
        self.apply([document for directory in directories for document in manifests.kustomize(directory)])

    def provide_volumes(self, *claims):
        """Stands in for a storage provisioner where TEST_VOLUME_DIR says that the cluster has none."""
        if not (root := os.environ.get("TEST_VOLUME_DIR")):
            return
        for claim in claims:
            path = Path(root, f"{self.name}-{claim}")
            if path.exists():
                continue
            path.mkdir()
            path.chmod(0o777)  # fsGroup does not apply to a hostPath.
            spec = {
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
                "capacity": {"storage": "100Gi"},
                "claimRef": {"namespace": self.name, "name": claim},
                "hostPath": {"path": str(path)},
            }
            metadata = {"name": path.name, "labels": {TEST_LABEL: self.name}}
            self.apply([{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}])

    def pods(self, selector=""):
        return self.get("pods", f"--selector={selector}")["items"]

    def ready_pods(self, selector="", count=1):
        """Waits until exactly `count` pods match, all of them Ready, and returns their names."""

        def names():
            pods = self.pods(selector)
            return len(pods) == count and all(map(is_ready, pods)) and [pod["metadata"]["name"] for pod in pods]

        return wait_for(names, f"{count} ready pods with {selector!r}", timeout=120, every=0.5)

    def wait_rolled_out(self, workload):
        self.kubectl("rollout", "status", workload, "--timeout=120s")

    def roll(self, workload):
        """Rolls `deployment/NAME` or the like, and returns once its old pods are gone."""
        labels = self.get(workload)["spec"]["selector"]["matchLabels"]
        selector = ",".join(f"{key}={value}" for key, value in labels.items())

        def uids():
            return {pod["metadata"]["uid"] for pod in self.pods(selector)}

        old = uids()
        self.kubectl("rollout", "restart", workload)
        self.wait_rolled_out(workload)
        wait_for(lambda: not old & uids(), f"the old pods of {workload} to go", every=0.5)

    def url(self, target, port):
        """Reaches `pod/NAME` or `service/NAME`. Ask again after a rollout: a forwarded port stays with one pod."""
        if not PODS_ROUTABLE:
            return self.forward(target, port)
        found = self.get(target)
        return f"http://{found['status'].get('podIP') or found['spec']['clusterIP']}:{port}"

    def forward(self, target, port):
        """Like `url`, but also reaches a port that the pod opens on its loopback address only."""
        forwarder = self._host.start("port-forward", [*self._kubectl, "port-forward", target, f":{port}"])
        found = forwarder.wait_for(lambda: re.search(r"127\.0\.0\.1:\d+", forwarder.log()), f"a port to {target}")
        return f"http://{found[0]}"

    def close(self):
        self.kubectl("delete", "namespace", self.name, "--wait=false", check=False)
        self.kubectl("delete", "persistentvolumes", f"--selector={TEST_LABEL}={self.name}", "--wait=false", check=False)

    def diagnostics(self):
        def tell(*arguments):
            return self.kubectl(*arguments, "--request-timeout=5s", check=False)

        yield f"{self.name}: objects", tell("get", "pods,deployments,persistentvolumeclaims", "--output=wide")
        yield f"{self.name}: events", tell("get", "events", "--sort-by=.lastTimestamp")
        for pod in re.findall(r"^pod/\S+", tell("get", "pods", "--output=name"), re.MULTILINE)[:10]:
            yield f"{self.name}: {pod}", tell("logs", pod, "--all-containers", "--prefix", "--tail=40")
