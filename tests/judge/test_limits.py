"""Memory stays bounded, and forgetting changes no counter and makes no verdict."""

from restart_loss.engine.intake import MAX_UNKNOWN_IDS
from restart_loss.evidence import RunEvent, Workload
from tests.judge.scene import AGENT, T0, one_pod

DAY = 86_400


def kept(scene):
    return [item for state in scene.engine.workload_states() for item in state.index.everything()]


def test_a_million_scanner_ids_are_shed_without_pushing_out_known_runs():
    scene = one_pod().answers(1, "a", "j1", 200)
    scene.engine.add(RunEvent(AGENT, T0 + 2 + n / 1e6, f"x{n}", "not_found", "access", "a") for n in range(1_000_000))
    assert scene.dropped == {"unknown_ids": 1_000_000 - MAX_UNKNOWN_IDS}
    assert len(kept(scene)) < MAX_UNKNOWN_IDS + 10
    scene.replaces(3, "a", "b").answers(4, "b", "j1", 404)
    assert scene.verdicts(4.2) == {"j1": "lost/confirmed"}


def test_finished_runs_make_room_before_open_ones():
    scene = one_pod(max_sightings=1000).sees(1, "a", "open", "started")
    for n in range(3000):
        scene.sees(2 + n / 100, "a", f"j{n}", "started").sees(2 + n / 100, "a", f"j{n}", "finished")
    assert len(kept(scene.until(40))) < 1100
    assert not scene.dropped
    assert scene.replaces(50, "a", "b").verdicts(200) == {"open": "lost/inferred"}


def test_open_runs_past_the_limit_are_dropped_visibly():
    scene = one_pod(max_sightings=1000)
    for n in range(1500):
        scene.sees(1, "a", f"j{n}", "started")
    assert scene.report(2).open_runs + scene.dropped["runs"] == 1500
    assert scene.dropped["runs"] >= 500


def test_retention_empties_the_index_and_keeps_the_counters():
    scene = one_pod(retention=DAY).sees(5, "a", "j1", "started").replaces(10, "a", "b").answers(12, "b", "j1", 404)
    counters = scene.report(100).counters
    assert scene.report(2 * DAY).counters == counters
    assert {type(item).__name__ for item in kept(scene)} == {"Process", "Replicas", "CounterBase"}
    scene.engine.add(scene.told)
    assert scene.report(2 * DAY + 100).counters == counters
    assert len(scene.announced) == 1


def test_forgetting_the_proof_of_shared_state_makes_no_loss():
    scene = one_pod().answers(1, "a", "j0", 200).answers(5, "a", "j1", 200).replaces(10, "a", "b")
    scene.answers(11, "b", "j0", 200).answers(12, "b", "j0", 204).answers(13, "b", "j1", 404)
    assert "j1" not in scene.answers(DAY / 2, "b", "j1", 404).verdicts(DAY)


def test_a_workload_that_is_long_gone_is_forgotten():
    scene = one_pod(retention=DAY).wants(9, 0).dies(10, "a", "deleted")
    for day in range(1, 6):
        scene.until(day * DAY).engine.take_unsaved()
    scene.engine.report()
    assert scene.engine.reports == {}


OTHER = Workload("shop", "Deployment", "noisy")


def flood(scene, at, runs=2000):
    for n in range(runs):
        scene.sees(at, "x", f"noise{n}", "started")
    return scene


def test_a_noisy_workload_loses_only_its_own_runs_and_shows_a_gap():
    scene = one_pod(max_sightings=1000).starts(0, "x", workload=OTHER).sees(1, "a", "quiet", "started")
    flood(scene, 5)
    assert (scene.report(7).open_runs, scene.report(7).recent_gaps) == (1, 0)
    assert scene.report(7, OTHER).recent_gaps == 1


def test_a_verdict_outlasts_the_events_behind_it():
    scene = one_pod(max_sightings=1000).sees(1, "a", "j1", "started").replaces(10, "a", "b").starts(80, "x")
    flood(scene, 100).until(102)
    assert "j1" not in scene.engine.state_of_workload(AGENT).index.runs
    assert scene.answers(110, "b", "j1", 404).verdicts(200) == {"j1": "lost/inferred"}


def test_a_run_that_begins_again_after_its_eviction_is_not_safe():
    scene = one_pod(max_sightings=1000).starts(0, "x").sees(1, "a", "j1", "started", effects_reported=True)
    flood(scene.sees(2, "a", "j1", "effect", tool="charge"), 5).until(7)
    scene.sees(8, "a", "j1", "started", effects_reported=True).replaces(10, "a", "b").answers(12, "b", "j1", 404)
    assert scene.verdict(13).replay == "unknown"


def test_an_old_childs_effect_is_kept_as_long_as_its_root():
    scene = one_pod(retention=3 * 3600).sees(1, "a", "root", "started", effects_reported=True)
    scene.sees(2, "a", "child", "started", parent="root", effects_reported=True)
    scene.sees(3, "a", "child", "effect", tool="charge").sees(4, "a", "child", "finished")
    for hour in range(1, 8):
        scene.sees(hour * 3600, "a", "root", "step", step=hour)
    scene.replaces(7 * 3600 + 5, "a", "b").answers(7 * 3600 + 8, "b", "root", 404)
    assert scene.verdict(7 * 3600 + 9).replay == "unsafe"


def test_a_run_with_more_tools_than_are_kept_is_not_safe():
    scene = one_pod().sees(1, "a", "j1", "started", effects_reported=True).sees(2, "a", "j1", "effect", tool="charge")
    for n in range(600):
        scene.sees(3 + n / 1000, "a", "j1", "effect", tool=f"t{n}", idempotency_key="k")
    assert scene.replaces(10, "a", "b").answers(12, "b", "j1", 404).verdict(13).replay == "unknown"
