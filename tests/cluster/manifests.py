"""Manifests as lists of dicts, which a test may change before it applies them."""

import os
import subprocess
from pathlib import Path

import yaml

from tests.programs import ROOT, require

IMAGES = [
    line.split()[0]
    for line in Path(__file__).with_name("images.txt").read_text().splitlines()
    if line.strip() and not line.startswith("#")
]


def image(name):
    assert name in IMAGES, f"add {name} to tests/cluster/images.txt"
    return f"localhost/{name}:{os.environ.get('TEST_IMAGE_TAG', 'test')}"


def parse(text):
    return [document for document in yaml.safe_load_all(text) if document]


def kustomize(directory):
    """Renders a kustomization. A relative path starts at the root of the repository."""
    return parse(subprocess.check_output([require("kubectl"), "kustomize", ROOT / directory], text=True))


def find(documents, kind, name=None):
    (found,) = (d for d in documents if d["kind"] == kind and name in (None, d["metadata"]["name"]))
    return found


def with_test_images(node):
    """A copy in which each image that images.txt names is the one built for the tests."""
    if isinstance(node, list):
        return [with_test_images(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: with_test_images(value) for key, value in node.items()}
    if isinstance(copy.get("image"), str):
        name = copy["image"].rpartition("/")[2].partition(":")[0]
        if name in IMAGES:
            copy["image"] = image(name)
        copy["imagePullPolicy"] = "IfNotPresent"
    return copy
