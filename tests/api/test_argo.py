"""The queries of the Argo Rollouts templates, run by promtool. Series have a sample every 15 seconds."""

import pytest
import yaml

from restart_loss.outputs.metrics import EXPORTER_METRICS, WORKLOAD_METRICS
from tests.monitoring.promtool import run_tests
from tests.programs import ROOT

LOST, REDONE, SUSPECTED = (f'restart_loss_latest_rollout_runs{{outcome="{o}",' for o in ("lost", "redone", "suspected"))
PENDING = 'restart_loss_recent_runs{outcome="pending",cause="rollout",'
# The question is asked at 13 minutes. test_latest_rollout.py has what the first gauge reads after a retry or a pause.
CLEAN = {
    **dict.fromkeys((LOST, REDONE, SUSPECTED), "_x41 0x20"),
    "restart_loss_blind{": "0x60",
    "restart_loss_recent_log_gaps{": "0x60",
    "restart_loss_runs_at_risk{": "0x60",
    'restart_loss_source_up{source="logs",required="true",': "1x60",
}
UNSEEN = [
    {"restart_loss_blind{": "1x60"},
    {"restart_loss_recent_log_gaps{": "1x60"},
    {'restart_loss_source_up{source="logs",required="true",': "0x60"},
    dict.fromkeys(CLEAN, "_x60"),
]
CASES = {
    "before": [({}, 0), ({"restart_loss_runs_at_risk{": "2x60"}, 2), ({"restart_loss_runs_at_risk{": "_x60"}, -1)],
    "after": [
        ({}, 0),
        ({LOST: "_x43 1x20"}, 1),
        ({REDONE: "_x43 1x20", PENDING: "_x43 1x20"}, 1),
        ({LOST: "1x30 stale _x10 0x20"}, 0),
        ({f'{LOST}pod="another-sidecar",': "_x45 1x20"}, 1),
        ({PENDING: "_x43 1x20"}, -1),
        (dict.fromkeys((LOST, REDONE, SUSPECTED), "0x40 stale"), -1),
        ({SUSPECTED: "0x43 1x20"}, -1),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_the_query(name, tmp_path):
    (metric,) = yaml.safe_load((ROOT / f"k8s/argo/{name}.yaml").read_text())["spec"]["metrics"]
    query = metric["provider"]["prometheus"]["query"]
    query = query.replace("{{args.namespace}}", "shop").replace("{{args.workload}}", "agent")
    tests = [
        {
            "interval": "15s",
            "input_series": [
                {"series": f'{series}namespace="shop",workload="agent"}}', "values": values}
                for series, values in (CLEAN | changes).items()
            ],
            "promql_expr_test": [{"expr": query, "eval_time": "13m", "exp_samples": [{"value": expected}]}],
        }
        for changes, expected in CASES[name] + [(changes, -1) for changes in UNSEEN]
    ]
    run_tests(tmp_path, tests)


def test_those_series_are_ones_that_the_exporter_has():
    exported = {family.name for family in (*WORKLOAD_METRICS, *EXPORTER_METRICS)}
    assert {series.partition("{")[0] for series in (*CLEAN, PENDING)} <= exported
