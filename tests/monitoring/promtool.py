"""Runs promtool's unit tests."""

import subprocess

import yaml

from tests.programs import require


def run_tests(folder, tests, rule_files=(), every="1m"):
    # promtool would evaluate the groups in a random order, and some read what others have written.
    groups = [group["name"] for path in rule_files for group in yaml.safe_load(path.read_text())["groups"]]
    document = {
        "rule_files": list(map(str, rule_files)),
        "evaluation_interval": every,
        "group_eval_order": groups,
        "tests": tests,
    }
    (path := folder / "tests.yaml").write_text(yaml.safe_dump(document))
    result = subprocess.run([require("promtool"), "test", "rules", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
