"""Harm that cannot be proven is shown, and does not page."""

import pytest

from restart_loss.evidence import UNREADABLE_PROGRESS
from tests.judge.scene import one_pod, two_pods


def test_silence_after_a_gap_is_suspected_until_the_run_shows_life():
    scene = one_pod().sees(1, "a", "j1", "started").gap(3, 8, "a").replaces(10, "a", "b")
    assert (scene.verdicts(100), scene.report(100).recently_suspected, scene.report(100).recently_lost) == ({}, 1, 0)
    assert scene.sees(110, "b", "j1", "started").report(112).recently_suspected == 0


@pytest.mark.parametrize(("may_end", "verdicts"), [(True, {}), (False, {"j1": "lost/inferred"})])
def test_an_unreadable_last_line_may_have_been_the_end(may_end, verdicts):
    scene = (
        one_pod().sees(1, "a", "j1", "started", effects_reported=True).sees(2, "a", "j1", "unreadable", may_end=may_end)
    )
    assert scene.replaces(10, "a", "b").verdicts(100) == verdicts
    assert scene.polls("b", "j1", [101, 102], 404).verdict(103).replay == "unknown"


def test_an_unreadable_effect_of_an_unknown_run_leaves_the_loss_but_not_its_safety():
    scene = one_pod().sees(1, "a", "j1", "started", effects_reported=True).gap(2, 2, "a", UNREADABLE_PROGRESS)
    verdict = scene.replaces(10, "a", "b").verdict(100)
    assert (verdict.outcome, verdict.replay) == ("lost", "unknown")


def test_an_idle_id_is_suspected_until_its_caller_insists():
    scene = one_pod().polls("a", "j1", [1, 5]).replaces(300, "a", "b").answers(305, "b", "j1", 404)
    assert (scene.verdicts(400), scene.suspected(400)) == ({}, {"j1"})
    assert (scene.answers(410, "b", "j1", 404).verdicts(411), scene.suspected(411)) == ({"j1": "lost/confirmed"}, set())


def test_a_slow_caller_that_was_due_again_confirms_a_loss():
    scene = one_pod().polls("a", "j1", [1, 301, 601]).replaces(800, "a", "b").answers(901, "b", "j1", 404)
    assert scene.verdicts(901.2) == {"j1": "lost/confirmed"}


class TestARowThatSurvives:
    def polled_across_a_rollout(self, first_poll=190):
        scene = one_pod().answers(first_poll if first_poll < 10 else 0, "a", "j1" if first_poll < 10 else "j0", 200)
        for n in range(6):
            scene.polls("a", f"done{n}", range(10 + 30 * n, 35 + 30 * n, 5))
        return scene.polls("a", "j1", [190, 195]).replaces(200, "a", "b")

    def test_is_suspected_once_it_is_polled_far_longer_than_others(self):
        scene = self.polled_across_a_rollout().polls("b", "j1", range(205, 230, 5))
        assert (scene.verdicts(230), scene.suspected(230)) == ({"j1": "survived"}, set())
        assert scene.polls("b", "j1", range(230, 400, 5)).suspected(401) == {"j1"}

    def test_is_not_suspected_for_one_later_look(self):
        assert self.polled_across_a_rollout().polls("b", "j1", [205, 210, 900]).suspected(901) == set()

    def test_is_not_suspected_if_it_was_always_polled(self):
        scene = self.polled_across_a_rollout(first_poll=1).polls("b", "j1", range(205, 600, 5))
        assert scene.suspected(601) == set()


def test_an_unlogged_id_is_only_suspected_where_requests_reach_the_wrong_replica():
    scene = two_pods().answers(1, "a", "j0", 404).answers(2, "b", "j0", 200)
    for at, process in ((3, "a"), (4, "b"), (5, "b")):
        scene.answers(at, process, "", 202)
    scene.until(4000).answers(4001, "a", "", 202).answers(4002, "b", "", 202).answers(4003, "a", "j0", 404)
    scene.answers(4004, "b", "j0", 200).replaces(4010, "a", "c").answers(4015, "c", "j1", 404)
    assert (scene.verdicts(4200), scene.suspected(4200)) == ({}, {"j1"})
    assert scene.answers(4210, "b", "j1", 404).verdicts(4220) == {"j1": "lost/inferred"}


def test_a_line_that_was_taken_for_a_callers_text_may_have_been_an_effect():
    scene = one_pod().sees(1, "a", "j1", "started", effects_reported=True).trait(2, "marker_without_event", "a")
    assert scene.replaces(10, "a", "b").verdict(100).replay == "unknown"


@pytest.mark.parametrize(("since", "verdicts", "suspected"), [(1, {"j1": "delayed"}, set()), (7, {}, {"j1"})])
def test_a_fetched_job_may_have_begun_in_a_gap(since, verdicts, suspected):
    scene = one_pod().sees(5, "a", "j1", "queued").gap(since, since + 1, "a").replaces(10, "a", "b")
    assert (scene.verdicts(100), scene.suspected(100)) == (verdicts, suspected)
