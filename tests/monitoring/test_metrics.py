"""The series that the rules and dashboards rely on."""

import subprocess

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from restart_loss.docket.health import Health
from restart_loss.outputs.metrics import Metrics
from tests.programs import ROOT, require
from tests.replaying import load, replayed_pipeline


@pytest.fixture
def pipeline():
    return replayed_pipeline(load(ROOT / "tests/recordings/incidents/four-outcomes.jsonl.gz"))


def samples(docket, health, name):
    return [s for family in Metrics(docket, health).collect() for s in family.samples if s.name == name]


def test_only_a_sidecar_labels_its_own_health_with_a_workload(pipeline):
    docket, health = pipeline.docket, pipeline.health
    (alone,) = samples(docket, health, "restart_loss_build_info")
    # An empty `namespace` would keep the target's own from being added.
    assert (alone.labels.keys(), alone.labels["placement"]) == ({"version", "placement"}, "standalone")

    docket.only, health.placement = docket.workloads[0], "sidecar"
    (beside,) = samples(docket, health, "restart_loss_build_info")
    own = {"namespace": docket.only.namespace, "workload": docket.only.name, "workload_kind": docket.only.kind}
    assert beside.labels == alone.labels | own | {"placement": "sidecar"}

    registry = CollectorRegistry()
    registry.register(Metrics(docket, health))
    subprocess.run([require("promtool"), "check", "metrics"], input=generate_latest(registry), check=True)


def test_a_verdicts_counter_is_zero_before_the_first_death_of_its_cause(pipeline):
    counted = samples(pipeline.docket, pipeline.health, "restart_loss_runs_total")
    assert {s.value for s in counted if (s.labels["outcome"], s.labels["cause"]) == ("lost", "node_lost")} == {0}


def test_an_exporter_that_has_yet_to_judge_does_not_look_stalled(pipeline):
    assert samples(pipeline.docket, pipeline.health, "restart_loss_last_judged_timestamp_seconds")
    assert not samples(pipeline.docket, Health(), "restart_loss_last_judged_timestamp_seconds")
