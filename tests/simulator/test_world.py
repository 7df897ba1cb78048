"""The simulated world, checked against its own recording and without the product."""

import ast
import json
from collections import Counter
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from random import Random

import pytest

import benchmarks.simulator
from benchmarks.simulator import truth
from benchmarks.simulator.incident import simulate
from benchmarks.simulator.scenario import CAUSES, KINDS, draw_scenario

CALM = replace(draw_scenario(Random(0)), scanner=None, stream=None, expiry=None, idle=False, slow_successor=0)


@pytest.fixture(scope="module")
def incidents():
    return [simulate(1, index) for index in range(200)]


def test_a_seed_and_an_index_fix_the_recording():
    assert simulate(5, 3)[1] == simulate(5, 3)[1]
    assert simulate(5, 3)[1] != simulate(6, 3)[1]


def test_the_mix_holds_every_cause_kind_and_outcome(incidents):
    worlds = [world for world, _ in incidents]
    assert {death.cause for world in worlds for death in world.deaths} == set(CAUSES)
    assert {world.scenario.kind for world in worlds if truth.lost_runs(world)} == set(KINDS)
    outcomes = {fate.outcome for world in worlds for job in world.jobs.values() for fate in job.fates}
    assert outcomes == {"lost", "stranded", "resumed", "redone", None}
    assert sum(bool(world.deaths) and not truth.lost_runs(world) for world in worlds) > 20
    assert {"log_gap", "source"} <= {record["resource"] for _, records in incidents for record in records}


def test_a_lost_run_is_never_heard_of_again(incidents):
    for world, _ in incidents:
        for run, death in truth.lost_runs(world).items():
            if not world.scenario.shared_state:
                assert not [a for a in world.answers if a.job == run and a.found and a.at > death.at]
            lines = [line for pod in world.pods for container in pod.containers for line in container.lines]
            later = [line.text for line in lines if line.at > death.at + 0.01 and run in line.text]
            assert not [text for text in later if "restart_loss" in text and "not_found" not in text]


def test_records_are_in_order_and_only_a_reported_gap_loses_lines(incidents):
    for world, records in incidents:
        assert [record["seen_at"] for record in records] == sorted(record["seen_at"] for record in records)
        arrived = Counter(record["container_id"] for record in records if record["resource"] == "log")
        gaps = {record["container_id"] for record in records if record["resource"] == "log_gap"}
        for container in (container for pod in world.pods for container in pod.containers):
            assert arrived[container.id] == sum(line.delivered for line in container.lines)
            assert container.id in gaps or arrived[container.id] == len(container.lines)


def test_lines_carry_their_nodes_clock(incidents):
    spreads = []
    for world, records in incidents:
        first = {record["container_id"]: record["line"] for record in reversed(records) if "line" in record}
        offsets = [
            datetime.fromisoformat(first[container.id].split()[0]).timestamp() - container.lines[0].at
            for pod in world.pods
            for container in pod.containers
            if container.lines[0].delivered
        ]
        spreads.append(max(offsets) - min(offsets))
    assert max(spreads) == pytest.approx(2, abs=0.001)


@pytest.mark.parametrize(("shared_state", "loses"), [(False, True), (True, False)])
def test_only_memory_dies_with_its_process(shared_state, loses):
    scenario = replace(CALM, kind="polled", server="uvicorn", cause="oom_killed", replicas=1, workers=1)
    scenario = replace(scenario, shared_state=shared_state, seconds_between_callers=5, access_log=True)
    world, records = simulate(1, 0, scenario)
    assert bool(truth.lost_runs(world)) is loses
    assert "OOMKilled" in json.dumps(records)


def test_only_the_trial_touches_the_product():
    importers = set()
    for path in Path(benchmarks.simulator.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                importers |= {(path.name, name) for name in names if name.startswith(("restart_loss", "tests"))}
    assert importers == {("trial.py", "tests.replaying")}
