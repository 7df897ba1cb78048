"""A scrape that is rendered in parts is the one that prometheus-client renders whole."""

import pytest
from prometheus_client import generate_latest

from restart_loss.outputs import metrics_text
from restart_loss.outputs.metrics import Metrics
from tests.programs import ROOT
from tests.replaying import load, replayed_pipeline


@pytest.mark.parametrize("most_series", [1, 5, 500])
def test_the_parts_make_the_whole(most_series, monkeypatch):
    monkeypatch.setattr(metrics_text, "PART_BYTES", 2000)
    pipeline = replayed_pipeline(load(ROOT / "exporter/restart_loss/cli/demo.jsonl.gz"), cluster_name="east")
    metrics = Metrics(pipeline.engine, pipeline.health)
    parts = list(metrics_text.text_in_parts(metrics.in_parts(most_series)))
    assert len(parts) > 3
    assert b"".join(parts) == generate_latest(metrics)
