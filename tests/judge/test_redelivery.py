"""What a broker does decides between lost and delayed."""

import pytest

from restart_loss.evidence import QueueBehaviour
from tests.judge.scene import AGENT, T0, one_pod

CELERY = {
    "delay": 3600,
    "delay_from_delivery": True,
    "assumption": "Early acks are assumed.",
    "prevention": "Set acks_late.",
}


def worker(**behaviour):
    scene = one_pod(waits_for_pickups=True).tell(0, QueueBehaviour(AGENT, T0, "a", "Celery", **behaviour))
    return scene.sees(5, "a", "j1", "queued", "worker")


def running(**behaviour):
    return worker(**behaviour).sees(6, "a", "j1", "started", "worker")


def test_a_prefetched_job_is_delayed_and_its_return_is_no_harm():
    scene = worker(**CELERY).replaces(10, "a", "b")
    assert (scene.verdict(20).outcome, scene.verdict(20).due_at) == ("delayed", T0 + 3605)
    assert (
        scene.sees(3700, "b", "j1", "queued", "worker").sees(3701, "b", "j1", "started", "worker").verdicts(9000) == {}
    )


def test_a_delayed_job_is_stranded_when_overdue_and_leaves_no_replay_waiting():
    scene = worker(**CELERY).replaces(10, "a", "b")
    assert (scene.verdicts(4100), scene.engine.undecided) == ({"j1": "delayed"}, False)
    assert scene.verdicts(4300) == {"j1": "stranded"}


def test_a_prefetched_job_that_was_given_back_is_untouched():
    assert worker(**CELERY).sees(9, "a", "j1", "requeued", "worker").dies(10, "a", began=8).verdicts(9000) == {}


def test_a_prefetched_job_is_lost_where_the_broker_keeps_no_copy():
    assert worker(redelivers_queued=False).replaces(10, "a", "b").verdicts(400) == {"j1": "lost/inferred"}


def test_a_running_job_is_lost_by_default_and_the_verdict_says_what_was_assumed():
    verdict = running(**CELERY).replaces(10, "a", "b").verdict(400)
    assert (verdict.outcome, verdict.prevention) == ("lost", "Set acks_late.")
    assert verdict.reason.endswith("Early acks are assumed.")


def test_a_redelivery_corrects_the_assumption():
    scene = running(**CELERY).replaces(10, "a", "b").sees(3700, "b", "j1", "started", "worker")
    scene.sees(3710, "b", "j1", "finished", "worker").sees(3990, "b", "j2", "started", "worker").replaces(
        4000, "b", "c"
    )
    assert scene.verdicts(4500) == {"j1": "redone", "j2": "delayed"}


def test_a_job_that_always_comes_back_is_delayed_and_then_redone():
    scene = running(redelivers_running=True, delay=600).replaces(10, "a", "b")
    assert scene.verdicts(500) == {"j1": "delayed"}
    assert scene.sees(690, "b", "j1", "started", "worker").verdicts(700) == {"j1": "redone"}


def test_a_failure_that_follows_a_push_back_is_no_end():
    scene = running().sees(9, "a", "j1", "requeued", "worker").sees(9.1, "a", "j1", "failed", "worker")
    assert scene.dies(10, "a", began=8).starts(10, "b").verdicts(500) == {"j1": "delayed"}


def test_a_retry_before_the_shutdown_has_left_the_worker():
    assert running().sees(7, "a", "j1", "requeued", "worker").replaces(100, "a", "b").verdicts(500) == {}


def test_a_job_that_is_given_up_is_lost_whatever_is_logged_next():
    scene = running().replaces(10, "a", "b").sees(80, "b", "j1", "abandoned", "worker")
    assert scene.sees(81, "b", "j1", "finished", "worker").verdicts(82) == {"j1": "lost/confirmed"}


@pytest.mark.parametrize(("released_at", "outcome"), [(None, "delayed"), (8, "lost/inferred"), (60, "delayed")])
def test_a_store_tells_held_from_lost(released_at, outcome):
    scene = (
        running(**CELERY).trait(6, "store_bound").stores(7, "j1", "queued").stores(7, "j1", "held", due_at=T0 + 3605)
    )
    if released_at == 8:
        scene.stores(8, "j1", "released")
    scene.replaces(10, "a", "b")
    if released_at == 60:
        scene.stores(60, "j1", "released")
    assert scene.verdicts(80) == {"j1": outcome}


def behind_a_countdown():
    """j1 waits for a countdown, which only the store shows. So j2 has the slot that j1 is presumed to have."""
    scene = worker(**CELERY, infers_starts=True).sees(5.1, "a", "j1", "started", "worker", presumed=True)
    return scene.stores(6, "j1", "held", due_at=T0 + 3605).sees(7, "a", "j2", "queued", "worker")


def test_a_task_that_its_broker_never_showed_is_lost_although_it_seemed_to_wait():
    scene = behind_a_countdown().replaces(10, "a", "b")
    assert scene.verdicts(30) == {"j1": "delayed", "j2": "pending"}
    assert scene.verdicts(80) == {"j1": "delayed", "j2": "lost/inferred"}
    assert scene.stores(200, "j1", "released").verdicts(300)["j2"] == "lost/inferred"
    assert {verdict.replay for verdict in scene.engine.verdicts()} == {"unknown"}


def test_the_store_removes_the_doubt_about_a_presumed_start_and_a_countdown_has_lost_no_work():
    scene = behind_a_countdown().sees(7.1, "a", "j2", "started", "worker", presumed=True).replaces(10, "a", "b")
    assert scene.verdicts(80) == {"j1": "delayed", "j2": "lost/inferred"}
    countdown, running = sorted(scene.engine.verdicts(), key=lambda verdict: verdict.run)
    assert "Its broker has no copy" in running.reason
    assert (countdown.work_lost.seconds, round(running.work_lost.seconds)) == (None, 3)


def test_that_holds_when_the_countdown_is_first_shown_after_the_death():
    scene = worker(**CELERY, infers_starts=True).sees(5.1, "a", "j1", "started", "worker", presumed=True)
    scene.sees(7, "a", "j2", "queued", "worker").replaces(10, "a", "b").until(21)
    assert scene.stores(22, "j1", "held", due_at=T0 + 3605).verdicts(90) == {"j1": "delayed", "j2": "lost/inferred"}


@pytest.mark.parametrize("shown_at", [8, 14])
def test_a_task_behind_a_countdown_is_delayed_if_its_broker_shows_it(shown_at):
    scene = behind_a_countdown().replaces(10, "a", "b").stores(shown_at, "j2", "held", due_at=T0 + 3607)
    assert scene.verdicts(500) == {"j1": "delayed", "j2": "delayed"}


def test_an_uncertain_start_is_only_suspected_and_its_return_is_no_harm():
    scene = (
        worker(**CELERY).sees(6, "a", "j1", "started", "worker", presumed=True, uncertain=True).replaces(10, "a", "b")
    )
    assert (scene.verdicts(400), scene.report(400).recently_suspected) == ({}, 1)
    assert scene.sees(500, "b", "j1", "started", "worker").verdicts(600) == {}


def test_no_start_is_presumed_where_event_lines_show_the_real_ones():
    scene = worker(**CELERY).sees(6, "a", "j1", "started", "worker", presumed=True)
    scene.sees(7, "a", "j2", "queued", "worker").sees(8, "a", "j2", "started").replaces(10, "a", "b")
    assert scene.verdicts(400) == {"j1": "delayed", "j2": "lost/inferred"}
