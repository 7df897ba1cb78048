"""The rules of grafana/dashboard-linter, and the panels' numbers where exporters come and go."""

import json
import re
import subprocess
from typing import get_args

import pytest
import yaml

from restart_loss.evidence import Cause
from restart_loss.outputs.metrics import EXPORTER_METRICS, WORKLOAD_METRICS
from tests.monitoring.grafana import BOARDS, every_query, filled, label_values, panels, query_of, variables
from tests.monitoring.promtool import run_tests
from tests.monitoring.scenarios import series
from tests.programs import ROOT, require

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
CORE_PANELS = {"stat", "table", "timeseries", "state-timeline"}
UNITS = {"none", "string", "short", "s", "bytes", "percentunit"}
ON_TIME_RANGE_CHANGE = 2
NAME = r"\b(?:restart_\w+|process_\w+|in_flight_\w+|checkpoint_lag|scrape_\w+|up)\b"
SELECTOR = re.compile(rf"(?:(\w+)\()?({NAME})(\{{[^}}]*\}})?(?:\[([^]]*)\])?")

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


@each_board
def test_variables(board):
    assert board["editable"] is False
    others = variables(board)
    source = others.pop("datasource")
    assert (source["type"], source["query"], source["label"]) == ("datasource", "prometheus", "Data source")
    assert others.keys() >= {"job", "instance", "namespace", "workload"}
    for name, variable in others.items():
        assert (variable["type"], variable["datasource"], variable["label"]) == ("query", DATASOURCE, name.title())
        assert (variable["refresh"], variable["multi"], label_values(variable)[1]) == (ON_TIME_RANGE_CHANGE, True, name)
    assert others["job"]["allValue"] == others["instance"]["allValue"] == ".+"


@each_board
def test_panels(board):
    for panel in panels(board):
        assert panel["type"] in CORE_PANELS
        assert panel["datasource"] == DATASOURCE
        assert panel["fieldConfig"]["defaults"]["unit"] in UNITS
        assert all(panel[key] for key in ("title", "description", "targets"))
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) < 24
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])


@each_board
def test_selectors(board):
    known = {family.name for family in (*WORKLOAD_METRICS, *EXPORTER_METRICS)}
    known |= {f"{family.name}_bucket" for family in WORKLOAD_METRICS if family.type == "histogram"}
    known |= {"up", "scrape_duration_seconds", "process_cpu_seconds_total", "process_resident_memory_bytes"}
    excepted = yaml.safe_load((ROOT / "dashboards/.lint").read_text())["exclusions"]["target-counter-agg-rule"]
    for title, query in every_query(board):
        selectors = SELECTOR.findall(query)
        assert selectors
        for function, metric, matchers, window in selectors:
            assert metric in known
            assert 'job=~"$job", instance=~"$instance"' in matchers
            if function in ("rate", "irate", "increase"):
                assert window == "$__rate_interval"
                assert not metric.startswith("restart_loss_")
            elif metric.endswith("_total") and title != "Rollouts":  # The linter reads no annotation.
                assert {"dashboard": board["title"], "panel": title} in excepted["entries"]


@each_board
def test_every_query_is_valid_promql(board, tmp_path):
    queries = [query for _, query in every_query(board)]
    queries += [label_values(variable)[0] for variable in variables(board).values() if variable["type"] == "query"]
    records = [{"record": f"query_{index}", "expr": filled(board, query)} for index, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": records}]}))
    subprocess.run([require("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)


def check_value(folder, inputs, query, value, labels="{}"):
    """At minute 30, with a sample each minute."""
    samples = [] if value is None else [{"labels": labels, "value": value}]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": samples}],
    }
    run_tests(folder, [test])


def lost_total(pod):
    return series("restart_loss_runs_total", pod, outcome="lost", cause="rollout")


@pytest.mark.parametrize(
    ("counters", "window", "lost"),
    [
        pytest.param({"a": "0x15 3x14", "b": "0x16 3x13"}, "20m", 3, id="two sidecars count the same runs"),
        pytest.param({"a": "109x15 stale", "b": "_x18 112x12"}, "20m", 3, id="a new sidecar starts with the loss"),
        pytest.param({"a": "109x15 stale", "b": "_x18 112x12"}, "3h", 3, id="the range begins before the data"),
        pytest.param({"a": "109x15 stale", "b": "_x18 0 109x11"}, "20m", 0, id="a new sidecar is scraped at 0"),
    ],
)
def test_losses_in_the_range_count_once_across_generations_of_sidecars(counters, window, lost, tmp_path):
    inputs = {lost_total(pod): values for pod, values in counters.items()}
    check_value(tmp_path, inputs, query_of("fleet", "Lost in range", __range=window), lost)
    inputs |= {series("restart_loss_runs_started_total", "a"): "500x15 stale"}
    inputs |= {series("restart_loss_runs_started_total", "b"): "_x18 600x12"}
    check_value(tmp_path, inputs, query_of("workload", "Runs destroyed", __range=window), lost / 100)


@pytest.mark.parametrize(("workload", "shown"), [("api", 0), ("db", -1), ("orphans", 2), (".*", 2), ("none", None)])
def test_blind_is_not_zero(workload, shown, tmp_path):
    inputs = {}
    for name, reason, lost in [("api", "", 0), ("db", "no_evidence", 0), ("orphans", "no_evidence", 2)]:
        inputs[series("in_flight_state_loss_count", workload=name)] = f"{lost}x30"
        inputs[series("restart_loss_blind", workload=name, reason=reason)] = f"{int(bool(reason))}x30"
    check_value(tmp_path, inputs, query_of("workload", "Lost, last 15 min", workload=workload), shown)
    (mapping,) = panels(BOARDS["workload"])[0]["fieldConfig"]["defaults"]["mappings"]
    assert mapping["options"]["-1"]["text"] == "Blind"


@pytest.mark.parametrize("board", ["fleet", "workload"])
@pytest.mark.parametrize(
    ("title", "shown"),
    [("Suspected, last 15 min", 2), ("Delayed, last 15 min", 3), ("Survived, last 15 min", 5), ("Pending now", 0)],
)
def test_unproven_harm_is_shown_once_for_two_sidecars(board, title, shown, tmp_path):
    inputs = {}
    for pod in "ab":
        inputs[series("in_flight_state_loss_count", pod)] = inputs[series("restart_loss_blind", pod)] = "0x30"
        inputs[series("restart_loss_recent_suspected_runs", pod)] = "2x30"
        inputs[series("restart_loss_recent_runs", pod, outcome="survived", cause="rollout")] = "5x30"
        inputs[series("restart_loss_recent_runs", pod, outcome="delayed", cause="rollout")] = "3x30"
    check_value(tmp_path, inputs, query_of(board, title), shown)


def reported(**reasons):
    """Workloads with no loss, each with the reason why it shows no run. A second exporter's reason follows a comma."""
    inputs = {}
    for name, given in reasons.items():
        for pod, reason in zip("ab", given.split(","), strict=False):
            inputs[series("in_flight_state_loss_count", pod, workload=name)] = "0x30"
            inputs[series("restart_loss_blind", pod, workload=name, reason=reason)] = f"{int(bool(reason))}x30"
    return inputs


@pytest.mark.parametrize(
    ("reasons", "lost", "seen", "blind"),
    [
        ({"db": "no_work"}, -2, 0, 0),
        ({"db": "no_work,no_evidence"}, -2, 0, 0),
        ({"api": "no_work,"}, 0, 1, 0),
        ({"db": "no_work", "api": ""}, 0, 1, 0),
        ({"db": "no_work", "api": "json_rpc"}, -1, 0, 1),
    ],
)
def test_a_workload_with_no_work_is_neither_blind_nor_seen(reasons, lost, seen, blind, tmp_path):
    inputs = reported(**reasons)
    check_value(tmp_path, inputs, query_of("fleet", "Lost, last 15 min"), lost)
    check_value(tmp_path, inputs, query_of("fleet", "Workloads seen"), seen)
    check_value(tmp_path, inputs, f"count({query_of('fleet', 'Blind workloads')})", blind or None)
    for board in ("fleet", "exporter"):
        check_value(tmp_path, inputs, query_of(board, "Workloads blind"), blind)
    (mapping,) = panels(BOARDS["fleet"])[0]["fieldConfig"]["defaults"]["mappings"]
    assert mapping["options"]["-2"] == {"text": "No work", "color": "text"}


@pytest.mark.parametrize(
    ("title", "workload", "labels", "value"),
    [
        ("Durability", "api", '{level="session"}', 1),
        ("Durability", "saved", '{level="persistent"}', 0),
        ("Durability", "rpc", '{level="Not visible"}', -3),
        ("Durability", "gone", '{level="No data"}', -3),
        ("Blind because", "api", '{reason="Not blind"}', 0),
        ("Blind because", "db", '{reason="Not blind"}', 0),
        ("Blind because", "rpc", '{reason="json_rpc"}', -1),
        ("Blind because", ".*", '{reason="json_rpc"}', -1),
        ("Blind because", "gone", '{reason="No data"}', -3),
    ],
)
def test_a_panel_that_shows_a_label_always_has_one(title, workload, labels, value, tmp_path):
    inputs = reported(api="", db="no_work", rpc="json_rpc")
    inputs[series("restart_loss_durability", level="session")] = "1x30"
    inputs[series("restart_loss_durability", workload="saved", level="persistent")] = "1x30"
    check_value(tmp_path, inputs, query_of("workload", title, workload=workload), value, labels)


@pytest.mark.parametrize(
    ("chosen", "dropped"),
    [
        pytest.param({}, 7, id="all"),
        pytest.param({"namespace": "watcher"}, 7, id="from an alert"),
        pytest.param({"namespace": "shop", "workload": "api"}, 7, id="from the workload's dashboard"),
        pytest.param({"workload": "api"}, 7, id="a workload alone"),
        pytest.param({"workload": "mail"}, 0, id="a sidecar that drops nothing"),
        pytest.param({"namespace": "elsewhere"}, None, id="no exporter"),
    ],
)
def test_health_is_that_of_the_exporters_that_watch_the_selection(chosen, dropped, tmp_path):
    standalone = {"namespace": "watcher"}
    inputs = {
        series("in_flight_state_loss_count"): "0x30",
        series("restart_loss_build_info", of=standalone): "1x30",
        series("restart_loss_recent_drops", of=standalone, reason="overload"): "7x30",
        series("restart_loss_source_up", of=standalone, source="logs", required="true"): "0x30",
        series("restart_loss_build_info", "b", workload="mail"): "1x30",
        series("restart_loss_source_up", "b", workload="mail", source="logs", required="true"): "1x30",
    }
    drops, all_clear = (query_of("exporter", "Evidence dropped, last 15 min", ref, **chosen) for ref in "AB")
    check_value(tmp_path, inputs, drops, dropped or None, '{reason="overload"}')
    check_value(tmp_path, inputs, all_clear, 0 if dropped == 0 else None)
    check_value(tmp_path, inputs, query_of("exporter", "Sources down", **chosen), dropped and 1)


def test_an_exporter_that_is_down_is_found_by_the_workloads_that_it_watched(tmp_path):
    inputs = {
        series("in_flight_state_loss_count"): "0x10 stale",
        series("up", of={"namespace": "watcher"}): "1x10 0x19",
    }
    check_value(tmp_path, inputs, query_of("exporter", "Exporters down", namespace="shop", workload="api"), 1)


@each_board
def test_no_link_or_switch_is_hidden_in_a_menu(board):
    assert board["links"]
    assert "inControlsMenu" not in json.dumps(board)


@each_board
def test_a_table_shows_names_as_text_and_gives_each_figure_a_unit(board):
    for table in (panel for panel in panels(board) if panel["type"] == "table"):
        config = table["fieldConfig"]
        assert config["defaults"]["unit"] == "string"
        titles = table["transformations"][-1]["options"]["renameByName"]
        figures = {title for name, title in titles.items() if name.startswith("Value") and title}
        overrides = config.get("overrides", [])
        assert figures == {o["matcher"]["options"] for o in overrides for p in o["properties"] if p["id"] == "unit"}


@pytest.mark.parametrize("board", ["fleet", "workload"])
def test_each_cause_of_death_has_a_colour_of_its_own(board):
    (panel,) = (panel for panel in panels(BOARDS[board]) if panel["title"] == "Deaths by cause")
    overrides = panel["fieldConfig"]["overrides"]
    colours = {each["matcher"]["options"]: each["properties"][0]["value"]["fixedColor"] for each in overrides}
    assert colours.keys() == set(get_args(Cause))
    assert len(set(colours.values()) - {"green"}) == len(colours)


@pytest.mark.parametrize(("risk", "rank"), [("loses_work", 3), ("at_risk", 2), ("unknown", 1), ("safe", 0)])
def test_risks_are_listed_worst_first(risk, rank, tmp_path):
    query = query_of("fleet", "What a restart would lose")
    assert query.startswith("sort_desc(")
    check_value(tmp_path, {series("restart_loss_risk", risk=risk): "1x30"}, f"max({query})", rank)
