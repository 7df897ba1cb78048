"""Renders the chart and kustomizations, with no cluster."""

import json
import os
import subprocess

import yaml

from tests.install.samples import objects_in
from tests.programs import ROOT, require


class RenderError(Exception):
    pass


def _render(command, stdin=None):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise RenderError(result.stderr)
    return objects_in(result.stdout)


def chart(release="restart-loss", **values):
    command = [require("helm"), "template", release, ROOT / "k8s/chart", "--namespace=ops", "--values=-"]
    return _render(command, json.dumps(values))


def overlay(folder, resources=(), components=(), objects=(), **fields):
    """`resources` and `components` are paths under k8s/."""

    def paths(names):
        return [os.path.relpath(ROOT / "k8s" / name, folder) for name in names]

    (folder / "own.yaml").write_text(yaml.safe_dump_all(objects))
    fields |= {"resources": paths(resources) + ["own.yaml"] * bool(objects), "components": paths(components)}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(fields))
    return _render([require("kubectl"), "kustomize", folder])
