"""A short seeded run through the product's replay. `make bench` runs the long one."""

import json
import re
from itertools import count

import pytest

from benchmarks.simulator import __main__ as command
from benchmarks.simulator.incident import simulate
from benchmarks.simulator.scoring import PRODUCT, RULES, Score
from benchmarks.simulator.trial import try_incidents
from benchmarks.simulator.truth import lost_runs
from tests.replaying import load, replay


@pytest.fixture(scope="module")
def score():
    return try_incidents(seed=1, incidents=100, processes=1)


def mistakes(score, *kinds):
    return [mistake for mistake in score.mistakes if mistake.what in kinds]


def lost_in(index):
    return lost_runs(simulate(1, index)[0])


def test_no_loss_is_confirmed_against_the_evidence(score):
    assert score.total("confirmed", None, "reported") > 50
    assert score.total("tellable", None, "reported") == 0, mistakes(
        score, "False `confirmed`", "False `confirmed`, withdrawn"
    )


@pytest.mark.parametrize("kind", ["events", "mcp_ids", "mcp_no_ids"])
def test_sources_that_log_starts_and_ends_miss_no_loss_in_an_unbroken_log(score, kind):
    assert score.total("outside_gap", kind, "true") > 5
    missed = [mistake for mistake in mistakes(score, "Loss missed") if mistake.kind == kind]
    assert score.total("outside_gap", kind, "right") == score.total("outside_gap", kind, "true"), missed


@pytest.mark.parametrize("kind", ["events", "mcp_ids", "mcp_no_ids"])
def test_sources_that_log_starts_and_ends_page_falsely_only_for_a_first_late_pickup(score, kind):
    assert score.total("foreseeable", kind, "reported") > 5
    assert score.total("foreseeable", kind, "right") == score.total("foreseeable", kind, "reported")


def test_no_run_is_falsely_safe(score):
    assert score.total("safe", None, "right") > 0
    assert mistakes(score, "False `safe`") == []


def test_an_open_run_pages_within_six_minutes(score):
    assert score.total("in_time", None, "reported") > 50
    assert mistakes(score, "Late page") == []


def test_every_death_gets_its_cause(score):
    assert score.total("cause", None, "true") > 80
    assert mistakes(score, "Wrong cause", "Death invented", "Death missed", "Wrong `forced`") == []


@pytest.mark.parametrize("rule", RULES)
def test_it_has_better_recall_and_precision_than_a_simple_rule(score, rule):
    def found_and_precision(name):
        right = score.total("incident", name, "right")
        return right, right / score.total("incident", name, "reported")

    ours, theirs = found_and_precision(PRODUCT), found_and_precision(rule)
    assert ours[0] > theirs[0]
    assert ours[1] > theirs[1]


def test_a_missed_target_fails_the_command(monkeypatch, capsys):
    poor = Score(incidents=1)
    poor.count("page", "polled", true=False, reported=True)
    monkeypatch.setattr(command, "try_incidents", lambda *options: poor)
    assert command.main([]) == 1
    assert re.search(r"0\.00%.*\*\*missed\*\*", capsys.readouterr().out)


def test_a_dumped_incident_replays(tmp_path, capsys):
    path = tmp_path / "incident.jsonl"
    index = next(index for index in count() if simulate(1, index)[0].scenario.sessions and lost_in(index))
    assert command.main(["--dump", str(index), str(path)]) == 0
    printed, runs = capsys.readouterr().out, replay(load(path))["runs"]
    assert runs
    assert [run["id"] for run in runs if f"{run['id']}: lost" not in printed] == []
    assert json.loads(path.read_text().splitlines()[0])["type"] == "ADDED"
