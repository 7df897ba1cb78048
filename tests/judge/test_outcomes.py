"""What becomes of a run that reports its work."""

import pytest

from restart_loss.evidence import Death, RunEvent, Workload, WorkLost
from tests.judge.scene import AGENT, T0, Scene, one_pod, two_pods


def working(**settings):
    return one_pod(**settings).sees(5, "a", "j1", "started")


def test_a_not_found_confirms_a_loss_at_once():
    assert working().replaces(10, "a", "b").answers(13, "b", "j1", 404).verdicts(13.2) == {"j1": "lost/confirmed"}


def test_silence_is_a_loss_only_after_the_settle_time():
    scene = working().replaces(10, "a", "b")
    assert scene.verdicts(70) == {"j1": "pending"}
    assert scene.verdicts(73) == {"j1": "lost/inferred"}


def test_the_settle_time_starts_when_the_successor_is_ready():
    scene = working().dies(10, "a", "crash").starts(11, "b", ready_after=200)
    assert scene.verdicts(265) == {"j1": "pending"}
    assert scene.sees(266, "b", "j1", "resumed").verdicts(400) == {"j1": "resumed"}
    assert [verdict.outcome for verdict in scene.announced] == ["resumed"]


def test_a_living_peer_is_not_the_successor_of_a_crashed_container():
    scene = two_pods().sees(5, "a", "j1", "started").dies(10, "a", "crash", in_place=True)
    assert scene.verdicts(300) == {"j1": "pending"}


def test_with_no_successor_the_settle_time_starts_after_ten_minutes():
    scene = working().dies(10, "a", "crash")
    assert scene.verdicts(665) == {"j1": "pending"}
    assert scene.verdicts(675) == {"j1": "lost/inferred"}


def test_the_settle_time_starts_at_once_when_no_replica_is_wanted():
    assert working().wants(9, 0).dies(10, "a", "deleted").verdicts(73) == {"j1": "lost/inferred"}


def test_the_settle_time_pauses_while_a_source_is_down():
    scene = working().replaces(10, "a", "b").outage(30, 3030)
    assert scene.verdicts(3065) == {"j1": "pending"}
    assert scene.verdicts(3075) == {"j1": "lost/inferred"}


def test_the_settle_time_is_the_step_interval_if_that_is_longer():
    scene = working().sees(205, "a", "j1", "step", step=1).replaces(210, "a", "b")
    assert scene.verdicts(405) == {"j1": "pending"}
    assert scene.verdicts(415) == {"j1": "lost/inferred"}
    assert working(step_interval=500).replaces(10, "a", "b").verdicts(505) == {"j1": "pending"}


@pytest.mark.parametrize(("since", "until", "verdicts"), [(6, 8, {}), (1, 3, {"j1": "lost/inferred"})])
def test_a_gap_in_the_runs_time_forbids_inference(since, until, verdicts):
    assert working().gap(since, until, "a").replaces(10, "a", "b").verdicts(200) == verdicts


@pytest.mark.parametrize(("gap_at", "verdicts"), [(65, {}), (100, {"j1": "lost/inferred"})])
def test_an_outage_does_not_lengthen_the_time_in_which_a_gap_could_hide_a_pickup(gap_at, verdicts):
    scene = working().replaces(10, "a", "b").outage(20, 90, "exporter").gap(gap_at, 300, "b")
    assert scene.verdicts(400) == verdicts


def test_a_gap_in_the_successors_log_forbids_inference():
    assert working().replaces(10, "a", "b").gap(12, 30, "b").verdicts(200) == {}


def test_a_confirmation_waits_for_the_logs_to_catch_up_after_the_exporters_restart():
    scene = working().replaces(10, "a", "b").outage(11, 20, "exporter").answers(13, "b", "j1", 404)
    assert scene.verdicts(15) == {"j1": "pending"}
    assert scene.sees(16, "a", "j1", "finished", skew=-8).answers(16, "a", "j1", 200, skew=-7).verdicts(200) == {}
    assert scene.announced == []


def test_a_run_that_finishes_in_the_grace_period_gets_no_verdict():
    scene = working().terminates(8, "a").sees(10, "a", "j1", "finished")
    assert scene.dies(11, "a", began=8).starts(11, "b").verdicts(200) == {}


def test_a_run_paused_with_a_durable_checkpoint_gets_no_verdict():
    scene = working().sees(6, "a", "j1", "checkpoint").sees(7, "a", "j1", "paused").replaces(10, "a", "b")
    assert scene.verdicts(200) == {}


def test_a_run_paused_in_memory_is_lost():
    assert working().sees(7, "a", "j1", "paused").replaces(10, "a", "b").verdicts(200) == {"j1": "lost/inferred"}


@pytest.mark.parametrize(
    ("checkpoint", "outcome"),
    [
        ({}, "stranded"),
        ({"ttl": T0 + 5000}, "stranded"),
        ({"ttl": T0 + 20}, "lost/inferred"),
        ({"session_scope": True}, "lost/inferred"),
    ],
)
def test_only_a_durable_checkpoint_makes_it_stranded(checkpoint, outcome):
    scene = working().sees(6, "a", "j1", "checkpoint", **checkpoint).replaces(10, "a", "b")
    assert scene.verdicts(200) == {"j1": outcome}


def test_a_successor_may_miss_a_checkpointed_run_until_it_has_loaded_it():
    scene = working().sees(6, "a", "j1", "checkpoint").replaces(10, "a", "b").answers(12, "b", "j1", 404)
    assert scene.sees(20, "b", "j1", "resumed").verdicts(200) == {"j1": "resumed"}
    assert [verdict.outcome for verdict in scene.announced] == ["resumed"]


def test_a_checkpoint_that_no_successor_finds_is_a_loss():
    scene = working().sees(6, "a", "j1", "checkpoint").replaces(10, "a", "b").answers(12, "b", "j1", 404)
    assert scene.verdicts(200) == {"j1": "lost/confirmed"}


def test_polls_that_are_answered_for_ever_do_not_resume_a_run():
    assert working().replaces(10, "a", "b").answers(15, "b", "j1", 200).verdicts(200) == {"j1": "lost/inferred"}


@pytest.mark.parametrize(("cause", "verdicts"), [("node_lost", {"j1": "lost/inferred"}), ("crash", {})])
def test_the_log_of_a_lost_node_is_expected_to_break_off(cause, verdicts):
    assert working().gap(6, 10, "a", "unreadable").replaces(10, "a", "b", cause).verdicts(200) == verdicts


def test_later_evidence_changes_a_verdict_and_no_counter_goes_down():
    scene = working().replaces(10, "a", "b")
    assert scene.report(100).recently_lost == 1
    report = scene.sees(110, "b", "j1", "resumed").report(111)
    assert report.recently_lost == 0
    assert report.recent_runs == {("resumed", "", "rollout"): 1}
    assert report.counters["runs"] == {("lost", "rollout"): 1, ("resumed", "rollout"): 1}


def test_a_stranded_run_can_be_resumed_hours_later():
    scene = working().sees(6, "a", "j1", "checkpoint").replaces(10, "a", "b")
    assert scene.sees(20_000, "b", "j1", "resumed").verdicts(20_001) == {"j1": "resumed"}


def test_a_loss_leaves_the_gauge_15_minutes_after_it_was_first_judged():
    scene = working().replaces(10, "a", "b").answers(600, "b", "j1", 404)
    assert scene.report(960).recent_runs == {("lost", "confirmed", "rollout"): 1}
    assert scene.report(985).recently_lost == 0
    assert scene.report(985).counters["runs"] == {("lost", "rollout"): 1}


def test_a_run_gets_a_verdict_for_each_death_that_it_was_open_in():
    scene = working().sees(6, "a", "j1", "checkpoint").replaces(10, "a", "b").sees(12, "b", "j1", "resumed")
    verdicts = scene.replaces(20, "b", "c", "crash").until(200).engine.verdicts()
    assert {(verdict.cause, verdict.outcome) for verdict in verdicts} == {("rollout", "resumed"), ("crash", "stranded")}


def test_a_run_that_had_moved_on_is_not_touched():
    scene = two_pods().sees(5, "a", "j1", "started").sees(20, "b", "j1", "step", step=1).replaces(40, "a", "c")
    assert scene.verdicts(200) == {}


def test_a_run_may_be_taken_over_before_its_node_is_known_to_be_lost():
    scene = two_pods().sees(5, "a", "j1", "started").sees(30, "b", "j1", "started").gap(6, 120, "a", "unreadable")
    assert scene.dies(120, "a", "node_lost", began=60).verdicts(121) == {"j1": "redone"}


def test_a_successor_whose_clock_is_behind_still_resumes():
    scene = (
        two_pods().sees(5, "a", "j1", "started").sees(9.9, "a", "j1", "step", step=1).replaces(10, "a", "c", "crash")
    )
    assert "lost" not in scene.sees(11.5, "b", "j1", "finished", skew=-2).verdicts(200).get("j1", "")


def test_a_run_idle_for_six_hours_is_abandoned_not_lost():
    scene = working().replaces(7 * 3600, "a", "b")
    assert scene.verdicts(7 * 3600 + 200) == {}


def test_an_annotation_joins_an_api_and_its_workers():
    api = Workload("shop", "Deployment", "api")
    scene = Scene().starts(0, "a", group="jobs").starts(0, "front", workload=api, group="jobs")
    scene.sees(5, "a", "j1", "started").replaces(10, "a", "b").answers(12, "front", "j1", 404)
    assert scene.verdicts(13) == {"j1": "lost/confirmed"}
    assert (scene.report(13).recently_lost, scene.report(13, api).recently_lost) == (1, 0)


class TestRedone:
    def test_a_second_start(self):
        assert working().replaces(10, "a", "b").sees(12, "b", "j1", "started").verdicts(20) == {"j1": "redone"}

    @pytest.mark.parametrize(("key", "outcome"), [(None, "redone"), ("order-7", "resumed")])
    def test_an_effect_made_again(self, key, outcome):
        scene = (
            working().sees(6, "a", "j1", "checkpoint").sees(7, "a", "j1", "effect", tool="mail", idempotency_key=key)
        )
        scene.replaces(10, "a", "b").sees(12, "b", "j1", "resumed")
        assert scene.sees(13, "b", "j1", "effect", tool="mail", idempotency_key=key).verdict(20).outcome == outcome

    @pytest.mark.parametrize(("kind", "outcome"), [("resumed", "resumed"), ("started", "redone")])
    def test_a_successor_that_dies_before_the_process_it_took_over_from(self, kind, outcome):
        scene = working().sees(6, "a", "j1", "checkpoint").starts(8, "b").terminates(10, "a")
        scene.sees(12, "b", "j1", kind).sees(13, "b", "j1", "checkpoint").dies(15, "b", "crash").dies(17, "a", began=10)
        scene.starts(20, "c").sees(22, "c", "j1", "resumed").until(30)
        assert {v.cause: v.outcome for v in scene.engine.verdicts()} == {"rollout": outcome, "crash": "resumed"}

    def test_a_tool_that_a_checkpoint_covered_may_be_called_again(self):
        scene = working().sees(6, "a", "j1", "effect", tool="mail").sees(7, "a", "j1", "checkpoint")
        scene.replaces(10, "a", "b").sees(12, "b", "j1", "resumed").sees(13, "b", "j1", "effect", tool="mail")
        assert scene.verdict(20).outcome == "resumed"

    def test_a_late_checkpoint_covers_only_its_own_step(self):
        scene = working().sees(6, "a", "j1", "step", step=2).sees(7, "a", "j1", "effect", tool="mail")
        scene.sees(8, "a", "j1", "checkpoint", step=2).replaces(10, "a", "b").sees(12, "b", "j1", "resumed")
        assert scene.sees(13, "b", "j1", "effect", tool="mail").verdict(20).repeated_tools == ("mail",)


class TestReplaySafety:
    @pytest.mark.parametrize(
        ("promised", "keys", "advice"),
        [
            (True, [], ("safe", ())),
            (True, ["k"], ("safe", ("mail",))),
            (True, ["k", None], ("unsafe", ("mail",))),
            (False, [], ("unknown", None)),
            (False, ["k"], ("unknown", ("mail",))),
            (False, [None], ("unsafe", ("mail",))),
        ],
    )
    def test_safe_needs_proof(self, promised, keys, advice):
        scene = one_pod().sees(5, "a", "j1", "started", effects_reported=promised)
        for key in keys:
            scene.sees(6, "a", "j1", "effect", tool="mail", idempotency_key=key)
        verdict = scene.replaces(10, "a", "b").verdict(200)
        assert (verdict.replay, verdict.tools) == advice

    def test_a_gap_could_hide_an_effect(self):
        scene = one_pod().sees(5, "a", "j1", "started", effects_reported=True).gap(6, 7, "a").replaces(10, "a", "b")
        assert scene.answers(12, "b", "j1", 404).verdict(13).replay == "unknown"

    def test_an_effect_is_remembered_through_any_number_of_steps(self):
        scene = one_pod().sees(1, "a", "j1", "started", effects_reported=True).sees(2, "a", "j1", "effect", tool="mail")
        for step in range(2000):
            scene.sees(3 + step / 1000, "a", "j1", "step", step=step)
        assert scene.replaces(10, "a", "b").verdict(200).replay == "unsafe"

    def test_an_earlier_turn_of_the_same_id_does_not_count(self):
        scene = working().sees(6, "a", "j1", "effect", tool="mail").sees(7, "a", "j1", "finished")
        scene.sees(8, "a", "j1", "started", effects_reported=True).replaces(10, "a", "b")
        assert scene.verdict(200).replay == "safe"


def test_work_lost_counts_from_the_checkpoint():
    scene = working()
    for step in range(1, 7):
        scene.sees(5 + step, "a", "j1", "step", step=step, tokens=100)
        if step == 4:
            scene.sees(5 + step, "a", "j1", "checkpoint", step=step)
    assert scene.replaces(20, "a", "b").verdict(200).work_lost == WorkLost(seconds=11, steps=2, tokens=200)


class TestTrees:
    def tree(self):
        scene = one_pod().sees(5, "a", "root", "started", effects_reported=True)
        for child in ("c1", "c2"):
            scene.sees(6, "a", child, "started", parent="root", effects_reported=True)
        return scene.sees(7, "a", "c1", "effect", tool="mail").sees(8, "a", "c1", "finished")

    def test_a_lost_tree_counts_once_with_its_childrens_effects(self):
        scene = self.tree().replaces(10, "a", "b")
        verdict = scene.verdict(200)
        assert (verdict.run, verdict.children, verdict.replay) == ("root", ("c2",), "unsafe")
        assert scene.report(200).counters["runs"] == {("lost", "rollout"): 1}

    def test_a_childs_not_found_confirms_the_tree(self):
        assert self.tree().replaces(10, "a", "b").answers(12, "b", "c2", 404).verdicts(13) == {"root": "lost/confirmed"}

    def test_a_resumed_root_leaves_no_lost_children(self):
        assert self.tree().replaces(10, "a", "b").sees(12, "b", "root", "resumed").verdicts(200) == {"root": "resumed"}

    def test_a_root_that_is_paused_does_not_hide_its_working_child(self):
        scene = self.tree().sees(9, "a", "root", "checkpoint").sees(9, "a", "root", "paused").replaces(10, "a", "b")
        assert (scene.verdicts(200), scene.verdict(200).root) == ({"c2": "lost/inferred"}, "root")

    def test_parents_in_a_circle_still_give_one_verdict(self):
        scene = one_pod().sees(5, "a", "x", "started", parent="y").sees(5, "a", "y", "started", parent="x")
        assert scene.replaces(10, "a", "b").verdicts(200) == {"x": "lost/inferred"}


class TestWithNoRecordedOwner:
    def checkpointed(self, scene):
        return scene.stores(5, "t1", "started").stores(8, "t1", "checkpoint", step=1)

    def test_a_run_that_stops_at_the_death_is_stranded_by_timing(self):
        scene = self.checkpointed(two_pods()).replaces(10, "a", "c")
        assert (scene.verdict(200).outcome, scene.verdict(200).rests_on_timing) == ("stranded", True)
        assert scene.stores(300, "t1", "checkpoint", step=2).verdict(301).outcome == "resumed"

    def test_a_lost_node_is_given_up_long_after_its_runs_stopped(self):
        scene = self.checkpointed(two_pods()).dies(350, "a", "node_lost", began=10).starts(351, "c")
        assert scene.verdicts(500) == {"t1": "stranded"}

    def test_the_survivors_run_gets_no_verdict(self):
        scene = self.checkpointed(two_pods()).replaces(10, "a", "c").stores(30, "t1", "checkpoint", step=2)
        assert scene.verdicts(200) == {}

    def test_with_no_progress_to_go_by_every_possible_owner_must_die(self):
        scene = two_pods().stores(5, "t1", "started").replaces(10, "a", "c", "crash")
        assert scene.verdicts(200) == {}
        verdict = scene.replaces(210, "b", "d", "drain").verdict(400)
        assert (verdict.outcome, verdict.cause) == ("lost", "drain")

    def test_the_applications_clean_up_does_not_erase_the_verdict(self):
        scene = one_pod().stores(5, "t1", "started").replaces(10, "a", "b").stores(300, "t1", "failed")
        assert scene.verdicts(400) == {"t1": "lost/inferred"}

    def test_a_row_from_before_any_known_process_belongs_to_no_death(self):
        scene = Scene().stores(1, "t1", "started").starts(50, "a").replaces(60, "a", "b")
        assert (scene.verdict(300).outcome, scene.verdict(300).death) == ("stranded", "")


@pytest.mark.parametrize("closed_at", [9.9, 10.0, 10.2, 10.9])
def test_a_session_closed_in_the_second_of_the_exit_is_confirmed_by_its_not_found(closed_at):
    scene = one_pod().sees(1, "a", "s1", "started", "session").sees(closed_at, "a", "s1", "ended", "session")
    scene.tell(11, Death(AGENT, T0 + 10, "d", "a", "a", "a", "app", "rollout", T0 + 9, T0 + 11)).starts(11, "b")
    assert scene.sees(12, "b", "s1", "not_found", "session").verdicts(15) == {"s1": "lost/confirmed"}


@pytest.mark.parametrize(("process", "worker", "precedes"), [("a", None, False), ("b", None, True), ("a", 7, True)])
def test_only_a_containers_own_lines_cannot_follow_its_death(process, worker, precedes):
    death = Death(AGENT, T0, "d", "a", "a", "a", "app", "crash", T0, T0, worker=worker)
    assert death.precedes(RunEvent(AGENT, T0 + 0.5, "r", "ended", "session", process)) == precedes
    assert not death.precedes(RunEvent(AGENT, T0 - 0.5, "r", "ended", "session", process))
