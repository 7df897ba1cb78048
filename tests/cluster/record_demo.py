"""Makes the recording that `restart-loss demo` plays. It runs only when named:

pytest -m cluster tests/cluster/record_demo.py
"""

import gzip

import pytest

from tests.cluster.extractor import EMAIL_STEP, Extractor
from tests.cluster.namespace import Namespace
from tests.programs import ROOT, wait_for

DEMO = ROOT / "exporter/restart_loss/cli/demo.jsonl.gz"


@pytest.fixture
def namespace(keep, host):
    return keep(Namespace(host, "documents"))


def test_record_the_demo(namespace, run_exporter, tmp_path):
    recording = tmp_path / "demo.jsonl"
    namespace.install("examples/extractor/k8s/memory")
    caller = Extractor.behind_service(namespace)
    exporter = run_exporter("--record", recording)

    finished, lost = caller.submit(0.5), caller.submit(3)
    caller.wait_for_step(finished, 12)
    caller.wait_for_step(lost, EMAIL_STEP + 3)
    namespace.roll("deployment/extractor")
    assert Extractor.behind_service(namespace).poll(lost).status_code == 404

    wait_for(lambda: exporter.runs(id=lost, outcome="lost", certainty="confirmed", cause="rollout"), "the verdict")
    assert len(exporter.runs()) == 1
    exporter.program.stop()
    DEMO.write_bytes(gzip.compress(recording.read_bytes(), mtime=0))
