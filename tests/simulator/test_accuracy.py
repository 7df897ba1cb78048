"""A short seeded run through the product's replay. `make bench` runs the long one."""

import json

import pytest

from benchmarks.simulator import __main__ as command
from benchmarks.simulator.scoring import PRODUCT, RULES, Score
from benchmarks.simulator.trial import try_incidents
from tests.replaying import load, replay


@pytest.fixture(scope="module")
def score():
    return try_incidents(seed=1, incidents=100, processes=1)


def mistakes(score, *kinds):
    return [mistake for mistake in score.mistakes if mistake.what in kinds]


def test_no_loss_is_confirmed_against_the_evidence(score):
    assert score.total("confirmed", None, "reported") > 50
    assert score.total("tellable", None, "reported") == 0, mistakes(score, "False `confirmed`")


@pytest.mark.parametrize("kind", ["events", "mcp_ids", "mcp_no_ids"])
def test_sources_that_log_starts_and_ends_miss_no_loss_in_an_unbroken_log(score, kind):
    assert score.total("outside_gap", kind, "true") > 5
    assert [m for m in mistakes(score, "Loss missed") if m.kind == kind and "gap" not in m.why] == []
    assert score.total("lost", kind, "right") == score.total("lost", kind, "reported")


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
    poor.count("lost", "polled", true=False, reported=True)
    monkeypatch.setattr(command, "try_incidents", lambda *options: poor)
    assert command.main([]) == 1
    assert "| 0.00% | NO |" in capsys.readouterr().out


def test_a_dumped_incident_replays(tmp_path, capsys):
    path = tmp_path / "incident.jsonl"
    assert command.main(["--dump", "1", str(path)]) == 0
    (run,) = replay(load(path))["runs"]
    assert f"{run['id']}: lost" in capsys.readouterr().out
    assert json.loads(path.read_text().splitlines()[0])["type"] == "ADDED"
