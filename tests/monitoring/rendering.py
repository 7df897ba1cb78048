"""The monitoring objects, as kustomize and Helm render them."""

import os
import subprocess

import yaml

from tests.cluster import manifests
from tests.programs import ROOT, require


def component(folder):
    kustomization = {"components": [os.path.relpath(ROOT / "k8s/monitoring", folder)]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return manifests.kustomize(folder)


def chart(*values, namespace="watcher"):
    command = [require("helm"), "template", "restart-loss", ROOT / "k8s/chart", f"--namespace={namespace}"]
    command += [f"--set={value}" for value in ("monitoring.enabled=true", *values)]
    return manifests.parse(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
