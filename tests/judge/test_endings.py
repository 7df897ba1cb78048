"""Runs that had ended can still be harmed: by the shutdown that ended them, or by losing their result."""

import pytest

from tests.judge.scene import one_pod


def terminating(*runs, source="events"):
    scene = one_pod()
    for run in runs:
        scene.sees(500, "a", run, "started", source)
    return scene.terminates(600, "a")


def exits(scene, at=620):
    return scene.dies(at, "a", began=600).starts(at, "b")


class TestAnEndDuringShutdown:
    @pytest.mark.parametrize(("kind", "source"), [("ended", "session"), ("cancelled", "events"), ("failed", "worker")])
    def test_hides_no_later_not_found(self, kind, source):
        scene = exits(terminating("j1", source=source).sees(610, "a", "j1", kind, source))
        assert scene.answers(625, "b", "j1", 404).verdicts(626) == {"j1": "lost/confirmed"}

    def test_is_a_loss_if_several_come_together(self):
        scene = terminating("j1", "j2").sees(610, "a", "j1", "failed").sees(610.1, "a", "j2", "failed")
        assert exits(scene).verdicts(700) == {"j1": "lost/inferred", "j2": "lost/inferred"}

    def test_is_redone_if_it_was_put_back(self):
        scene = exits(terminating("j1").sees(619, "a", "j1", "failed")).sees(623, "b", "j1", "started")
        assert scene.verdicts(700) == {"j1": "redone"}

    def test_is_only_suspected_for_one_failure(self):
        scene = exits(terminating("j1").sees(610, "a", "j1", "failed"))
        assert (scene.verdicts(700), scene.suspected(700)) == ({}, {"j1"})

    def test_is_ordinary_while_other_runs_drain(self):
        scene = exits(terminating("j1", "j2").sees(605, "a", "j2", "finished").sees(610, "a", "j1", "failed"))
        scene.sees(630, "b", "j1", "started")
        assert (scene.verdicts(700), scene.suspected(700)) == ({}, set())

    def test_is_not_ordinary_as_the_last_act_of_a_drain(self):
        scene = exits(terminating("j1", "j2").sees(605, "a", "j2", "finished").sees(619.5, "a", "j1", "failed"))
        assert (scene.verdicts(700), scene.suspected(700)) == ({}, {"j1"})
        assert scene.sees(701, "b", "j1", "started").verdicts(710) == {"j1": "redone"}

    def test_may_expire_once_its_caller_has_had_the_error(self):
        scene = exits(terminating("j1").sees(610, "a", "j1", "failed").answers(612, "a", "j1", 200))
        assert scene.answers(690, "b", "j1", 404).verdicts(700) == {}

    def test_is_ordinary_where_jobs_fail_all_the_time(self):
        scene = one_pod()
        for n in range(620):
            scene.sees(400 + n / 3, "a", f"j{n}", "started").sees(400.1 + n / 3, "a", f"j{n}", "failed")
        assert (exits(scene, 608).verdicts(700), scene.suspected(700)) == ({}, set())

    def test_is_ordinary_if_a_caller_asked_for_it(self):
        scene = terminating("s1", source="session").sees(619, "a", "s1", "ended", "session", ordinary_end=True)
        assert exits(scene).answers(625, "b", "s1", 404).verdicts(700) == {}

    def test_a_job_that_fails_and_takes_its_process_with_it_is_no_loss(self):
        scene = one_pod().sees(5, "a", "j1", "started").sees(10, "a", "j1", "failed").replaces(10, "a", "b", "crash")
        assert (scene.verdicts(100), scene.suspected(100)) == ({}, set())


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize(("asked_at", "lost"), [([625], False), ([625, 627], True), ([800], False), ([800, 805], True)])
def test_a_run_whose_end_a_gap_could_hide_is_lost_only_if_its_caller_asks_again(asked_at, lost, estimated):
    scene = one_pod().sees(580, "a", "j1", "started").gap(585, 615, "a")
    scene.dies(620, "a", began=600, estimated=estimated).starts(620, "b").polls("b", "j1", asked_at, 404)
    expected = ({"j1": "lost/confirmed"}, set()) if lost else ({}, {"j1"})
    assert (scene.verdicts(900), scene.suspected(900)) == expected
    assert any(verdict.outcome == "lost" for verdict in scene.announced) == lost


@pytest.mark.parametrize(("cause", "source"), [("node_lost", "access"), ("unknown", "events")])
def test_one_not_found_is_enough_after_a_lost_node_or_from_the_application_itself(cause, source):
    scene = one_pod().sees(580, "a", "j1", "started").gap(585, 615, "a", "gone")
    scene.dies(620, "a", cause, estimated=True).starts(620, "b").sees(700, "b", "j1", "not_found", source)
    assert scene.verdicts(900) == {"j1": "lost/confirmed"}


class TestAResult:
    def drained(self):
        scene = one_pod().sees(500, "a", "j1", "started").polls("a", "j1", [590, 595]).terminates(600, "a")
        return exits(scene.sees(610, "a", "j1", "finished"))

    def test_that_nobody_collected_is_lost(self):
        scene = self.drained()
        assert scene.verdicts(630) == {"j1": "pending"}
        verdict = scene.answers(640, "b", "j1", 404).verdict(641)
        assert (verdict.outcome, verdict.certainty, verdict.result_lost) == ("lost", "confirmed", True)
        assert scene.not_founds(700) == {"restart": 1}

    def test_whose_caller_gave_up_during_the_drain_is_lost(self):
        scene = terminating("j1").answers(602, "b", "j1", 404).sees(610, "a", "j1", "finished")
        assert exits(scene).verdicts(630) == {"j1": "pending"}
        assert scene.verdicts(700) == {"j1": "lost/confirmed"}

    @pytest.mark.parametrize("answers", [[], [640]])
    def test_that_is_saved_or_never_asked_for_is_harmless(self, answers):
        assert self.drained().polls("b", "j1", answers).verdicts(700) == {}

    @pytest.mark.parametrize(("answered_at", "verdicts"), [(585, {"j1": "lost/confirmed"}), (595, {})])
    def test_may_be_an_error(self, answered_at, verdicts):
        scene = one_pod().sees(500, "a", "j1", "started").sees(590, "a", "j1", "failed")
        exits(scene.answers(answered_at, "a", "j1", 200)).polls("b", "j1", [630, 640], 404)
        assert scene.verdicts(700) == verdicts

    def test_that_was_collected_is_harmless(self):
        scene = one_pod().sees(500, "a", "j1", "started").sees(590, "a", "j1", "finished").answers(595, "a", "j1", 200)
        exits(scene).polls("b", "j1", [630, 640], 404)
        assert (scene.verdicts(700), scene.suspected(700)) == ({}, set())

    @pytest.mark.parametrize("finished_at", [590, 610], ids=["before the shutdown", "in the drain"])
    @pytest.mark.parametrize(
        ("source", "asked_at", "lost"),
        [("events", [640], True), ("events", [750], False), ("events", [750, 755], True), ("access", [750], True)],
    )
    def test_that_may_have_been_collected_unseen_is_only_suspected(self, finished_at, source, asked_at, lost):
        scene = one_pod().sees(500, "a", "j1", "started").sees(finished_at, "a", "j1", "finished")
        exits(scene)
        for at in asked_at:
            scene.sees(at, "b", "j1", "not_found", source)
        expected = ({"j1": "lost/confirmed"}, set()) if lost else ({}, {"j1"})
        assert (scene.verdicts(800), scene.suspected(800)) == expected

    def test_that_may_have_expired_is_only_suspected(self):
        scene = one_pod().sees(5, "a", "j1", "started").answers(6, "a", "j1", 200).sees(10, "a", "j1", "finished")
        exits(scene).answers(630, "b", "j1", 404)
        assert (scene.verdicts(700), scene.suspected(700)) == ({}, {"j1"})
