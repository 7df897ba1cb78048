"""What can and cannot be concluded when all that is logged is who answered for an id."""

import pytest

from restart_loss.evidence import Gap
from tests.judge.scene import AGENT, T0, one_pod, two_pods


def polled():
    return one_pod().answers(5, "a", "j1", 200)


def test_alive_and_then_not_found_is_a_loss_and_counts_once():
    scene = polled().replaces(10, "a", "b")
    for second in range(12, 40):
        scene.answers(second, "b", "j1", 404)
    assert scene.verdicts(50) == {"j1": "lost/confirmed"}
    assert scene.not_founds(60) == {"restart": 1}


def test_an_id_that_nobody_asks_for_again_gets_no_verdict():
    assert polled().replaces(10, "a", "b").verdicts(200) == {}


@pytest.mark.parametrize(("at", "verdicts", "explanation"), [(900, 1, "restart"), (920, 0, "unknown_id")])
def test_a_not_found_is_tied_to_a_death_for_15_minutes(at, verdicts, explanation):
    scene = polled().replaces(10, "a", "b").answers(at, "b", "j1", 404)
    assert len(scene.verdicts(1000)) == verdicts
    assert scene.not_founds(1000) == {explanation: 1}


@pytest.mark.parametrize("status", [204, 404])
def test_an_id_that_was_deleted_or_had_expired_is_not_lost(status):
    scene = polled().answers(7, "a", "j1", status).replaces(10, "a", "b").answers(12, "b", "j1", 404)
    assert scene.verdicts(200) == {}
    assert scene.not_founds(200) == {"ended": 1}


@pytest.mark.parametrize(("asked_at", "verdicts"), [(400, {}), (800, {"j2": "lost/confirmed"})])
def test_an_id_not_polled_for_longer_than_the_shortest_lifetime_counts_as_expired(asked_at, verdicts):
    scene = polled().answers(305, "a", "j1", 404).answers(asked_at, "a", "j2", 200).replaces(1000, "a", "b")
    assert scene.answers(1002, "b", "j2", 404).answers(1004, "b", "j2", 404).verdicts(1200) == verdicts


def test_a_not_found_while_the_owner_lives_is_misrouted():
    scene = two_pods().answers(5, "a", "j1", 200).answers(6, "b", "j1", 404)
    assert scene.not_founds(60) == {"misrouted": 1}
    assert scene.replaces(100, "a", "c").verdicts(300) == {}


def test_a_not_found_during_the_owners_termination_is_held_until_it_dies():
    scene = two_pods().answers(5, "a", "j1", 200).terminates(10, "a").answers(11, "b", "j1", 404)
    assert scene.not_founds(39) == {}
    assert scene.dies(40, "a", began=10).verdicts(41) == {"j1": "lost/confirmed"}
    assert scene.not_founds(60) == {"restart": 1}


def test_workers_that_miss_each_others_jobs_still_lose_them_together():
    scene = polled().answers(6, "a", "j1", 404).answers(7, "a", "j1", 200).answers(8, "a", "j1", 404)
    assert scene.not_founds(30) == {"misrouted": 1}
    assert scene.replaces(40, "a", "b").answers(42, "b", "j1", 404).verdicts(48) == {"j1": "lost/confirmed"}


def test_an_id_that_no_worker_has_found_for_long_is_already_missing():
    scene = polled().answers(6, "a", "j1", 404).answers(7, "a", "j1", 200).answers(90, "a", "j1", 404)
    assert scene.replaces(100, "a", "b").answers(102, "b", "j1", 404).verdicts(200) == {}


def test_misrouting_that_lasts_until_a_crash_confirms_nothing():
    scene = two_pods().answers(1, "b", "j1", 404).answers(5, "a", "j1", 200).answers(9, "b", "j1", 404, skew=2)
    assert scene.replaces(10, "a", "c", "crash").verdicts(200) == {}


def test_a_delete_after_the_404_does_not_erase_the_loss():
    scene = polled().replaces(10, "a", "b").answers(12, "b", "j1", 404).answers(13, "b", "j1", 204)
    assert scene.verdicts(200) == {"j1": "lost/confirmed"}


class TestSharedState:
    def sharing(self):
        return two_pods().answers(1, "a", "j0", 200).answers(2, "b", "j0", 200)

    def test_a_404_is_an_expiry(self):
        scene = self.sharing().answers(5, "a", "j1", 200).replaces(10, "a", "c").answers(12, "c", "j1", 404)
        assert scene.verdicts(200) == {}
        assert scene.not_founds(200) == {"ended": 1}

    def test_it_may_show_only_after_the_death(self):
        scene = polled().answers(6, "a", "j2", 200).replaces(10, "a", "b").answers(12, "b", "j1", 404)
        assert scene.answers(20, "b", "j2", 200).verdicts(30) == {"j2": "survived"}
        assert scene.report(30).recently_lost == 0

    def test_a_later_durable_revision_does_not_withdraw_the_loss(self):
        scene = polled().replaces(10, "a", "b").answers(12, "b", "j1", 404).answers(30, "b", "j2", 200)
        assert scene.replaces(40, "b", "c").answers(45, "c", "j2", 200).verdicts(60)["j1"] == "lost/confirmed"

    def test_a_delete_by_a_second_process_shows_it(self):
        scene = two_pods().answers(1, "a", "j0", 200).answers(2, "b", "j0", 204).answers(5, "a", "j1", 200)
        assert scene.replaces(10, "a", "c").answers(12, "c", "j1", 404).verdicts(200) == {}

    @pytest.mark.parametrize(("accepts", "verdicts"), [(1, {"2": "lost/confirmed"}), (0, {"1": "survived"})])
    def test_a_counter_that_starts_again_shows_none(self, accepts, verdicts):
        scene = one_pod().answers(1, "a", "1", 200).answers(2, "a", "2", 200).replaces(10, "a", "b")
        for _ in range(accepts):
            scene.answers(12, "b", "", 202)
        assert scene.answers(13, "b", "1", 200).answers(14, "b", "2", 404).verdicts(200) == verdicts

    @pytest.mark.parametrize(
        ("accepts_its_own", "asked_at", "lost"), [(False, [200], False), (False, [200, 205], True), (True, [200], True)]
    )
    def test_an_id_that_a_process_never_accepted_hints_at_it(self, accepts_its_own, asked_at, lost):
        scene = one_pod().polls("a", "", [1, 2], 202).answers(5, "a", "j1", 200).replaces(10, "a", "b")
        scene.polls("b", "", [15] * accepts_its_own, 202).answers(20, "b", "j2", 200).polls("b", "j1", asked_at, 404)
        expected = ({"j1": "lost/confirmed"}, set()) if lost else ({}, {"j1"})
        assert (scene.verdicts(300), scene.suspected(300)) == expected

    def test_an_id_needs_no_digit_to_show_it(self):
        scene = two_pods().answers(1, "a", "job_one", 200).answers(2, "b", "job_one", 200).answers(5, "a", "j1", 200)
        assert scene.replaces(10, "a", "c").answers(12, "c", "j1", 404).verdicts(200) == {}

    @pytest.mark.parametrize("path", ["summary", "high-priority", "2026-03-03"])
    def test_a_static_path_shows_none(self, path):
        scene = two_pods().answers(1, "a", path, 200).answers(2, "b", path, 200).answers(5, "a", "j1", 200)
        assert scene.replaces(10, "a", "c").answers(12, "b", "j1", 404).verdicts(13)["j1"] == "lost/confirmed"

    def test_the_correlation_catches_a_deploy_that_drops_durability(self):
        scene = self.sharing()
        for job in range(1, 6):
            scene.answers(1800, "a", f"j{job}", 200)
        scene.replaces(1810, "a", "c")
        for job in range(1, 6):
            scene.answers(1812 + job, "c", f"j{job}", 404)
        report = scene.report(1830)
        assert (report.recently_lost, report.correlation) == (0, (1.0, True))


class TestAJobWhoseIdWasNeverLogged:
    def accepted(self):
        return one_pod().answers(5, "a", "", 202)

    def test_a_never_seen_id_just_afterwards_is_that_job(self):
        scene = self.accepted().replaces(10, "a", "b").answers(12, "b", "j1", 404)
        assert scene.verdicts(200) == {"j1": "lost/inferred"}
        assert scene.not_founds(200) == {"restart": 1}

    def test_after_a_scale_to_zero_that_is_when_a_pod_answers_again(self):
        scene = self.accepted().wants(9, 0).dies(10, "a", "scale_down").wants(200, 1).starts(201, "b")
        assert scene.answers(205, "b", "j1", 404).verdicts(300) == {"j1": "lost/inferred"}

    def test_not_after_an_unknown_id_in_the_hour_before(self):
        scene = self.accepted().answers(6, "a", "x9", 404).replaces(3000, "a", "b").answers(3002, "b", "j1", 404)
        assert scene.verdicts(3200) == {}

    def test_not_when_the_job_showed_its_id(self):
        scene = self.accepted().answers(6, "a", "j0", 200).replaces(10, "a", "b").answers(12, "b", "j1", 404)
        assert scene.verdicts(200) == {}

    def test_not_when_there_are_more_ids_than_jobs(self):
        scene = self.accepted().replaces(10, "a", "b").answers(12, "b", "x1", 404).answers(13, "b", "x2", 404)
        assert scene.verdicts(200) == {}
        assert scene.not_founds(200) == {"unknown_id": 2}

    def test_an_id_from_the_gap_of_a_later_process_withdraws_nothing(self):
        def restarted_twice(scene):
            return scene.replaces(50, "b", "c").answers(52, "c", "x2", 404).verdicts(300)

        def once():
            return self.accepted().replaces(10, "a", "b").answers(12, "b", "j1", 404)

        assert restarted_twice(once().gap(40, 49, "b")) == {"j1": "lost/inferred"}
        assert restarted_twice(once()) == {}

    def test_not_when_a_living_peer_turns_out_to_have_it(self):
        scene = two_pods().answers(5, "a", "", 202).replaces(10, "a", "c").answers(12, "c", "j1", 404)
        assert scene.answers(20, "b", "j1", 200).verdicts(200) == {}
        assert scene.announced == []

    @pytest.mark.parametrize(("found", "lost"), [(0, False), (3, True)])
    def test_beside_a_peer_that_was_not_asked_only_if_requests_find_their_replica(self, found, lost):
        scene = two_pods()
        for n in range(found):
            scene.answers(1 + n, "b", "", 202).answers(1.5 + n, "b", f"k{n}", 200)
        scene.answers(5, "a", "", 202).answers(6, "b", "", 202).replaces(10, "a", "c").answers(12, "c", "j1", 404)
        expected = ({"j1": "lost/inferred"}, set()) if lost else ({}, {"j1"})
        assert (scene.verdicts(200), scene.suspected(200)) == expected

    def test_a_second_crash_gives_callers_longer_to_come_back(self):
        scene = self.accepted().answers(6, "a", "", 202).replaces(10, "a", "b", "crash").answers(15, "b", "j1", 404)
        scene.replaces(60, "b", "c", "crash").answers(100, "c", "j2", 404)
        assert scene.verdicts(200) == {"j1": "lost/inferred", "j2": "lost/inferred"}

    def test_one_deploys_losses_do_not_hide_the_next_ones(self):
        scene = self.accepted().replaces(10, "a", "b").answers(12, "b", "j1", 404).answers(200, "b", "", 202)
        scene.replaces(300, "b", "c").answers(302, "c", "j2", 404)
        assert scene.verdicts(400) == {"j1": "lost/inferred", "j2": "lost/inferred"}


class TestNotFoundsWithNoId:
    def session(self):
        return one_pod().sees(5, "a", "s1", "started", "access")

    def test_they_began_with_the_death(self):
        assert self.session().replaces(500, "a", "b").answers(502, "b", "", 404).verdicts(600) == {
            "s1": "lost/inferred"
        }

    def test_they_were_there_before(self):
        scene = self.session().answers(100, "a", "", 404).replaces(500, "a", "b").answers(502, "b", "", 404)
        assert scene.verdicts(600) == {}


class TestWorkers:
    def test_a_lone_workers_death_takes_its_runs(self):
        scene = polled().dies(10, "a", "oom_killed", worker=7).answers(12, "a", "j1", 404)
        assert scene.verdicts(13) == {"j1": "lost/confirmed"}

    def test_the_containers_later_death_does_not_take_them_again(self):
        scene = polled().dies(10, "a", "oom_killed", worker=7).answers(12, "a", "j1", 404)
        assert scene.replaces(20, "a", "b").answers(22, "b", "j1", 404).verdict(200).cause == "oom_killed"

    def test_a_404_from_before_its_death_does_not_make_a_later_look_a_callers_insisting(self):
        scene = one_pod().trait(0, "several_workers", "a").answers(5, "a", "j1", 404).answers(10, "a", "j1", 200)
        scene.dies(200, "a", "crash", worker=7, other_workers=1).answers(350, "a", "j1", 404)
        assert (scene.verdicts(500), scene.suspected(500)) == ({}, {"j1"})

    def test_it_touches_only_its_own_runs(self):
        scene = one_pod().sees(5, "a", "j1", "started", worker=7).sees(5, "a", "j2", "started", worker=8)
        assert scene.dies(10, "a", "crash", worker=7, other_workers=1).verdicts(200) == {"j1": "lost/inferred"}

    def test_without_a_pid_a_run_that_is_still_answered_for_was_in_another(self):
        scene = polled().answers(6, "a", "j2", 200).dies(10, "a", "crash", worker=7, other_workers=1)
        scene.answers(12, "a", "j1", 404).answers(12, "a", "j2", 404).answers(14, "a", "j2", 200)
        assert scene.verdicts(200) == {"j1": "lost/inferred"}
        assert scene.verdict(200).rests_on_timing
        assert len(scene.announced) == 1


@pytest.mark.parametrize(
    ("logs_work", "gap", "verdicts"),
    [(True, (2, 4), {}), (True, (15, 16), {"j2": "survived"}), (False, (2, 4), {"j2": "survived"})],
)
def test_a_job_that_may_have_finished_in_a_gap_is_not_said_to_have_survived(logs_work, gap, verdicts):
    scene = one_pod()
    if logs_work:
        scene.sees(1, "a", "j1", "started").sees(1.5, "a", "j1", "finished")
    scene.answers(5, "a", "j2", 200).replaces(10, "a", "b").tell(17, Gap(AGENT, T0 + gap[0], T0 + gap[1], "x", "gone"))
    assert scene.answers(20, "b", "j2", 200).verdicts(100) == verdicts
