"""Jobs and bare pods come and go, so their series and their evidence must not pile up."""

import pytest

from restart_loss.engine import engine
from restart_loss.engine.health import Health
from restart_loss.evidence import Replicas, Workload
from restart_loss.outputs.metrics import current_series
from tests.judge.scene import AGENT, T0, Scene, one_pod

JOB, POD = Workload("shop", "Job", "import"), Workload("shop", "Pod", "debug")


def with_series(scene, at):
    scene.until(at).engine.report()
    families = current_series(scene.engine, Health(), T0 + at)
    return {labels[1] for family, series in families if "workload" in family.labels for labels, _ in series}


def completes(scene, at, name, workload, **fields):
    return scene.starts(at, name, workload=workload, ended_at=T0 + at + 1, **fields)


@pytest.mark.parametrize("group", ["", "jobs"])
def test_a_finished_job_loses_its_series_and_then_its_evidence(group):
    scene = completes(Scene().starts(0, "a", group=group), 10, "j", JOB, group=group)
    assert with_series(scene, 180) == {"agent", "import"}
    assert with_series(scene, 300) == {"agent"}
    scene.tell(400, Replicas(JOB, T0 + 400, 0))
    assert with_series(scene, 402) == {"agent"}
    stored = {entry.key for entry in scene.engine.take_unsaved()[0] if entry.workload == JOB}
    assert scene.until(4000).engine.workloads == [AGENT]
    assert {e.key for e in scene.engine.take_unsaved()[0] if e.workload == JOB and not e.evidence} == stored


def test_a_group_outlives_the_job_that_began_it():
    scene = completes(Scene(), 0, "j", JOB, group="jobs").starts(2, "a", group="jobs")
    with_series(scene, 300)
    scene.starts(4000, "p", workload=POD, group="jobs")
    assert scene.engine.state_of_workload(POD).workloads == {AGENT, POD}


def test_a_deleted_bare_pod_loses_its_series_and_keeps_its_death():
    scene = one_pod().starts(0, "p", workload=POD).dies(10, "p", "deleted")
    assert with_series(scene, 300) == {"agent"}
    assert scene.report(9000, POD).blind
    assert [death.workload for death in scene.engine.deaths()] == [POD]


def test_a_job_that_lost_a_run_keeps_its_series():
    scene = one_pod().starts(0, "j", workload=JOB).sees(1, "j", "r", "started").dies(10, "j", "oom_killed")
    assert with_series(scene, 300) == with_series(scene, 9000) == {"agent", "import"}


def test_a_retried_job_comes_back_with_its_counts():
    scene = one_pod().starts(0, "j", workload=JOB).dies(10, "j", "crash")
    assert with_series(scene, 300) == {"agent"}
    assert with_series(scene.starts(350, "k", workload=JOB), 352) == {"agent", "import"}
    assert scene.report(352, JOB).counters["deaths"] == {("crash",): 1}


def test_a_pod_in_backoff_and_a_deployment_at_zero_keep_their_series():
    scene = one_pod().starts(0, "p", workload=POD).wants(9, 0).dies(10, "a").dies(10, "p", "crash", in_place=True)
    assert with_series(scene, 310) == {"agent", "debug"}


def test_workloads_past_the_limit_are_refused_until_others_end(monkeypatch):
    monkeypatch.setattr("restart_loss.engine.workloads.MAX_WORKLOADS", 2)
    scene = completes(one_pod(), 0, "j", JOB).starts(5, "p", workload=POD)
    assert (with_series(scene, 6), scene.dropped) == ({"agent", "import"}, {"workloads": 1})
    with_series(scene, 300)
    assert with_series(scene.starts(301, "p", workload=POD), 302) == {"agent", "debug"}


def test_the_oldest_ended_workloads_make_room(monkeypatch):
    monkeypatch.setattr(engine, "MAX_ENDED_WORKLOADS", 2)
    scene = one_pod()
    for n in range(5):
        scene.starts(n, f"j{n}", workload=Workload("shop", "Job", f"j{n}")).dies(n + 1, f"j{n}", "crash")
    with_series(scene, 300)
    assert {workload.name for workload in scene.until(301).engine.workloads} == {"agent", "j3", "j4"}


@pytest.mark.parametrize("end", ["completes", "is deleted"])
def test_a_job_whose_runs_all_finished_loses_its_series_before_its_runs(end):
    scene = one_pod().starts(0, "j", workload=JOB, ended_at=T0 + 10 if end == "completes" else None)
    scene.sees(1, "j", "r", "started").sees(2, "j", "r", "finished")
    if end == "is deleted":
        scene.dies(10, "j", "deleted")
    assert with_series(scene, 300) == {"agent"}
    assert "r" in scene.engine.state_of_workload(JOB).index.runs
    with_series(scene, 9000)
    assert not any(state.index.runs for state in scene.engine.workload_states())
