"""The recording rules and the burn-rate alert. `1x4` is five samples a minute apart, and `_` is none."""

import re
import subprocess

import pytest
import yaml

from tests.install.rendering import RenderError, chart, overlay
from tests.monitoring.promtool import run_tests
from tests.monitoring.scenarios import WORKLOAD, series
from tests.programs import ROOT, require

FILES = [ROOT / "alerts/slo.yaml", ROOT / "alerts/slo-alert.yaml"]
LABELS = "{" + ", ".join(f'{name}="{value}"' for name, value in WORKLOAD.items()) + "}"
BURNING = 'count by (namespace, workload, workload_kind) (ALERTS{alertname="RestartLossBudgetBurn"})'


def exporter(pod, started, lost):
    return {
        series("restart_loss_runs_started_total", pod): started,
        series("restart_loss_runs_total", pod, outcome="lost", cause="rollout"): lost,
        series("restart_loss_runs_total", pod, outcome="resumed", cause="rollout"): started,
    }


def check(folder, inputs, *expectations, alerts=()):
    """Each expectation is a time, a query, and its value for the workload or None."""
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "alert_rule_test": list(alerts),
        "promql_expr_test": [
            {
                "eval_time": at,
                "expr": query,
                "exp_samples": [] if value is None else [{"labels": LABELS, "value": value}],
            }
            for at, query, value in expectations
        ],
    }
    run_tests(folder, [test], FILES)


def share(window):
    return f"1 * workload:restart_loss_lost_runs:ratio_{window}"


@pytest.mark.parametrize(
    "inputs",
    [
        exporter("a", "1000+10x20", "7x9 9x10"),
        exporter("a", "1000+10x20", "7x9 9x10") | exporter("b", "1000 1000+10x20", "7x10 9x10"),
        exporter("a", "1000+10x9 stale", "7x9 stale") | exporter("b", "_x10 1100+10x10", "_x10 9x10"),
        exporter("a", "1000+10x9 stale", "7x9 stale") | exporter("b", "_x10 0 0 1120+10x8", "_x10 0 0 9x8"),
        exporter("a", "1000+10x2 stale", "7x2 stale") | exporter("b", "_x22 1200x2", "_x22 9x2"),
    ],
    ids=["one exporter", "a second that lags", "a successor", "a successor that starts at 0", "a scale to zero"],
)
def test_two_of_200_runs_are_lost_whichever_exporters_tell_of_them(inputs, tmp_path):
    check(tmp_path, inputs, ("28m", share("1h"), 0.01), ("28m", share("30d"), 0.01))


def test_a_lost_ledger_invents_no_loss_and_counting_goes_on(tmp_path):
    inputs = exporter("a", "1000+10x9 stale", "7x9 stale") | exporter("b", "_x10 0+10x60", "_x10 0x39 3x20")
    check(tmp_path, inputs, ("45m", share("6h"), 0), ("55m", f"round(100 * {share('30m')})", 1))


def test_a_blind_workload_has_no_share(tmp_path):
    inputs = {series("restart_loss_runs_total", outcome="lost", cause="crash"): "0x9"}
    check(tmp_path, inputs, ("9m", share("1h"), None))


def test_the_loss_of_a_long_run_in_a_window_with_no_start_is_all_of_it(tmp_path):
    check(tmp_path, exporter("a", "5x20", "0x9 2x10"), ("9m", share("5m"), 0), ("12m", share("5m"), 1))


@pytest.mark.parametrize(("lost", "fires"), [(100, 1), (5, None)])
def test_the_alert_fires_on_a_fast_burn_and_resolves(lost, fires, tmp_path):
    inputs = exporter("a", "0+100x70", f"0x29 {lost}x40")
    check(tmp_path, inputs, ("29m", BURNING, None), ("33m", BURNING, fires), ("65m", BURNING, None))


def test_the_alert_carries_its_workloads_labels_link_and_command(tmp_path):
    links = {"incident_url": "https://page.example/#workload=api", "command": "restart-loss report api"}
    inputs = exporter("a", "0+100x40", "0x29 100x10") | {
        series("restart_loss_workload_info", "a", team="billing"): "1x40",
        series("restart_loss_workload_links", "a", **links): "1x40",
    }
    namespace, name = WORKLOAD["namespace"], WORKLOAD["workload"]
    annotations = links | {
        "summary": "Restarts destroy runs faster than the objective allows.",
        "description": f"Restarts destroyed 3.125% of the recent runs of Deployment {namespace}/{name}.",
        "runbook_url": "docs/runbooks/RestartLossBudgetBurn.md",
        "dashboard_url": f"http://localhost:3000/d/restart-loss-workload?var-namespace={namespace}&var-workload={name}",
    }
    expected = {"exp_labels": WORKLOAD | {"severity": "warning", "team": "billing"}, "exp_annotations": annotations}
    check(
        tmp_path, inputs, alerts=[{"eval_time": "32m", "alertname": "RestartLossBudgetBurn", "exp_alerts": [expected]}]
    )


def slo_rules(objects):
    specs = (found["spec"] for found in objects if found["kind"] == "PrometheusRule")
    return [rule for spec in specs for group in spec["groups"] if "slo" in group["name"] for rule in group["rules"]]


def with_slo(**slo):
    return slo_rules(chart(monitoring={"enabled": True, "slo": slo}, watch={"allNamespaces": True}))


def test_both_are_off_by_default_and_each_way_installs_the_plain_files(tmp_path):
    plain = [rule for file in FILES for group in yaml.safe_load(file.read_text())["groups"] for rule in group["rules"]]
    assert with_slo() == slo_rules(overlay(tmp_path, components=["monitoring"])) == []
    assert with_slo(enabled=True) == plain[:-1]
    assert with_slo(alert=True) == plain
    assert slo_rules(overlay(tmp_path, components=["monitoring/slo", "monitoring/slo-alert"])) == plain
    assert (ROOT / plain[-1]["annotations"]["runbook_url"]).exists()


def test_the_chart_takes_the_objective():
    assert set(re.findall(r"\(1 - (.*?)\)", with_slo(alert=True, objective=0.95)[-1]["expr"])) == {"0.95"}
    with pytest.raises(RenderError, match="objective"):
        with_slo(alert=True, objective=99.9)


def test_the_rules_of_a_release_for_one_namespace_are_valid(tmp_path):
    rules = slo_rules(chart(monitoring={"enabled": True, "slo": {"alert": True}}))
    assert all('"namespace", "ops"' in rule["expr"] for rule in rules)
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "slo", "rules": rules}]}))
    subprocess.run([require("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)
