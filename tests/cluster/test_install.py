"""Installs beyond the default one, and `doctor`, against a real API server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from restart_loss.install.inject import inject, remove
from restart_loss.install.sidecar import Options
from tests.cluster import extractor as example
from tests.cluster import installs, manifests
from tests.cluster.extractor import Extractor
from tests.install.rendering import overlay
from tests.install.samples import FOLDER
from tests.programs import ROOT, wait_for

EXAMPLE = (ROOT / "examples/extractor/k8s/memory/extractor.yaml").read_text()


def test_the_api_server_takes_every_kind_as_inject_prints_it(namespace):
    text = (FOLDER / "every-kind.yaml").read_text().replace(": jobs", f": {namespace.name}")
    text += "---\n" + (FOLDER / "anchors.yaml").read_text()
    as_json = json.dumps(manifests.parse(EXAMPLE)[0], indent=2)
    namespace.kubectl("create", "serviceaccount", "debug-pod-restart-loss")  # A dry run makes none for the Pods.
    namespace.kubectl("create", "serviceaccount", "lists-pod-restart-loss")
    for source, sidecars in (text, 10), (as_json, 1):
        arguments = ["apply", "--dry-run=server", "--output=yaml", "--filename=-"]
        admitted = namespace.kubectl(*arguments, stdin=inject(source, "sidecar:1", Options()))
        assert admitted.count("image: sidecar:1") == sidecars


def test_an_injected_application_gains_no_token_and_can_go_back(namespace):
    namespace.restrict()
    source = EXAMPLE.replace("      automountServiceAccountToken: false\n", "")
    injected = inject(source, "restart-loss", Options())
    namespace.apply(injected)
    (name,) = namespace.ready_pods(example.SELECTOR)
    (application,) = namespace.get("pod", name)["spec"]["containers"]
    assert "volumeMounts" not in application

    Extractor.behind_service(namespace).submit(60)
    wait_for(lambda: '"watching"' in namespace.kubectl("logs", name, "-c", "restart-loss"), "the sidecar", every=0.5)
    findings = installs.doctor_in(namespace, name)
    assert [finding["status"] for finding in findings if finding["check"] == "ledger"] == ["ok"]
    node = namespace.get("pod", name)["spec"]["nodeName"]
    namespace.kubectl("label", "pod", name, f"drained-by={namespace.name}")
    assert name in namespace.kubectl("drain", node, "--dry-run=client", f"--pod-selector=drained-by={namespace.name}")

    namespace.apply(remove(injected))
    pod = namespace.get("deployment/extractor")["spec"]["template"]["spec"]
    assert not pod.keys() & {"serviceAccountName", "serviceAccount", "initContainers", "volumes"}


def test_the_chart_with_postgresql_a_token_and_every_namespace(namespace, new_namespace, postgres, request):
    namespace.restrict()
    literals = [f"--from-literal=url={postgres.new_database()}", "--from-literal=token=open-sesame\n"]
    namespace.kubectl("create", "secret", "generic", "keys", *literals)
    secret = {"secret": {"name": "keys"}}
    settings = {"selector": f"watched-by={namespace.name}"}
    installs.with_helm(
        namespace, replicas=2, ledger=secret, api=secret, watch={"allNamespaces": True}, settings=settings
    )
    request.addfinalizer(lambda: installs.helm(namespace, "uninstall", "restart-loss"))
    elsewhere = new_namespace()
    elsewhere.apply(
        EXAMPLE.replace("  labels:\n        app", f"  labels:\n        watched-by: {namespace.name}\n        app")
    )
    namespace.ready_pods(installs.SELECTOR, 2)

    url = namespace.url("service/restart-loss", 10098) + "/api/v1/workloads"
    with httpx.Client(trust_env=False, transport=httpx.HTTPTransport(retries=5)) as client:
        assert client.get(url).status_code == 401
        client.headers["Authorization"] = "Bearer open-sesame"
        (seen,) = wait_for(lambda: client.get(url).json()["workloads"], "the other namespace's workload")
    assert (seen["namespace"], seen["workload"]) == (elsewhere.name, "extractor")
    subjects = {
        finding["check"]: finding["subject"] for finding in installs.doctor_in(namespace, "service/restart-loss")
    }
    assert subjects["permissions"] == "all namespaces"
    assert subjects["ledger"].startswith("postgresql://")


def test_the_kustomize_sidecar_runs_under_restricted(namespace, tmp_path):
    namespace.restrict()
    namespace.apply(overlay(tmp_path, [], ["sidecar"], manifests.parse(EXAMPLE), namePrefix="prod-"))
    namespace.ready_pods(example.SELECTOR)
    wait_for(lambda: namespace.get("secret/prod-restart-loss-handover").get("data"), "the sidecar's record", every=0.5)


def test_doctor_on_the_host_names_missing_permissions_and_evidence(namespace, tmp_path):
    documents = manifests.kustomize("k8s/rbac")
    role = manifests.find(documents, "Role")
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["events"]]
    namespace.apply(documents + manifests.parse(EXAMPLE))
    config = yaml.safe_load(namespace.kubectl("config", "view", "--minify", "--flatten"))
    config["users"][0]["user"] = {"token": namespace.kubectl("create", "token", "restart-loss").strip()}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    namespace.ready_pods(example.SELECTOR)
    caller = Extractor.behind_service(namespace)
    caller.poll(caller.submit(60)).raise_for_status()

    command = [Path(sys.executable).with_name("restart-loss"), "doctor", "--namespace", namespace.name]
    env = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr) == (1, "")
    (permissions,) = (line for line in result.stdout.splitlines() if line.startswith("FAULT    permissions"))
    assert "grant list, watch on events in a Role" in permissions
    assert "extractor: starts, ends and checkpoints of runs are seen (1 open)" in result.stdout
    assert not list(tmp_path.glob("*.db"))
