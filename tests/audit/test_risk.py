"""How the audit ranks a workload, and what it tells its owner to do."""

import json
import shlex

import pytest

from restart_loss import stored_evidence
from restart_loss.evidence import WorkloadTrait
from tests.audit.services import (
    audited,
    checkpointing,
    drained,
    job,
    killed,
    of_framework,
    pod,
    resumed,
    service,
    worker,
)
from tests.judge.scene import AGENT, T0, Scene

ORDERLY = ["rollout", "scale_down", "drain", "preempted", "deleted"]


def reasons(scene):
    return " ".join(audited(scene)["reasons"])


def test_runs_that_outlast_the_grace_period_lose_work_before_any_has_died():
    one = audited(worker())
    assert (one["risk"], one["grace_seconds"], one["run_seconds"]) == ("loses_work", 30, 75)
    assert "Runs take up to 75 s (1 run), and the grace period is 30 s." in one["reasons"]
    assert one["fix"] == "Set `terminationGracePeriodSeconds: 90`."
    *command, patch = shlex.split(one["command"])
    assert command == ["kubectl", "patch", "deployment/agent", "-n", "shop", "--type", "merge", "-p"]
    assert json.loads(patch) == {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 90}}}}


def test_a_pre_stop_wait_is_taken_from_the_grace_period():
    assert audited(worker(20))["risk"] == "at_risk"
    one = audited(worker(20, pre_stop=15.0))
    assert (one["risk"], one["needed_grace_seconds"]) == ("loses_work", 40)


def test_one_slow_run_in_hundreds_does_not_set_the_grace_period():
    scene = worker(500)
    for n in range(200):
        job(scene, "a", f"job{n}", 600 + 3 * n, 602 + 3 * n)
    assert "Runs take up to 2 s (p99 of 201 runs)" in reasons(scene.until(1300))


def test_a_rare_run_that_outlasted_the_grace_period_sets_it_until_it_is_raised():
    scene = service()
    for n in range(100):
        job(scene, "a", f"job{n}", 1 + 3 * n, 3 + 3 * n)
    pod(scene.sees(382, "a", "long", "started"), 399, "b").dies(430, "a", began=400, forced=True)
    one = audited(scene.until(600))
    assert "A run took at least 48 s, and the grace period is 30 s." in one["reasons"]
    assert one["fix"].startswith("Set `terminationGracePeriodSeconds: 100`.")
    pod(scene, 610, "c", grace=100).dies(612, "b")
    assert "Runs take up to 2 s (p99 of 100 runs), and the grace period is 100 s." in reasons(scene)


def test_a_drain_that_ran_out_of_time_is_not_overlooked():
    scene = service().sees(90, "a", "short", "started").sees(91, "a", "long", "started")
    pod(scene, 99, "b").sees(110, "a", "short", "finished").dies(130, "a", began=100, forced=True)
    assert "it went on finishing runs after SIGTERM" in reasons(scene.until(300))
    assert "nothing shows that it finishes its runs on SIGTERM" in reasons(killed())


def test_the_age_of_a_run_that_prints_nothing_stays_current():
    scene = service().sees(1, "a", "job1", "started")
    for second in range(2, 25):
        scene.until(second).engine.report()
    assert scene.engine.reports[AGENT].audit.findings.length.seconds > 20


def test_a_run_that_is_still_open_gives_a_lower_bound():
    one = audited(service().sees(1, "a", "job1", "started").until(45))
    assert (one["risk"], one["needed_grace_seconds"]) == ("loses_work", 90)
    assert "A run took at least 45 s, and the grace period is 30 s." in one["reasons"]


def test_runs_of_hours_need_checkpoints_rather_than_grace():
    one = audited(worker(3500))
    assert (one["command"], one["fix"][:17]) == (None, "Save a checkpoint")


def test_a_longer_grace_period_puts_a_kill_right_and_a_drain_proves_it():
    scene = killed()
    assert audited(scene)["risk"] == "loses_work"
    assert "1 run lost. It was killed when its grace period ran out" in reasons(scene)
    pod(scene, 310, "c", grace=90).dies(312, "b")
    assert audited(scene)["risk"] == "at_risk"
    pod(scene.sees(320, "c", "late", "started"), 329, "d", grace=90).sees(395, "c", "late", "finished")
    one = audited(scene.dies(396, "c", began=330))
    assert (one["risk"], one["fix"], one["safe_against"]) == ("safe", None, ORDERLY)


def test_more_grace_is_not_the_fix_for_a_process_that_exits_at_once_or_keeps_taking_jobs():
    exits = pod(worker(10).sees(95, "a", "cut", "started"), 99, "b").dies(101, "a", began=100)
    assert "exited with runs still open" in reasons(exits)
    takes_more = pod(worker(10), 99, "b").sees(125, "a", "late", "started").dies(130, "a", began=100, forced=True)
    for scene in (exits, takes_more):
        one = audited(scene.until(300))
        assert (one["risk"], one["fix"][:10], one["command"]) == ("loses_work", "On SIGTERM", None)


def test_a_drain_is_safe_only_if_results_outlive_the_pod():
    assert [audited(drained(polled=True, shared=shared))["risk"] for shared in (True, False)] == ["safe", "at_risk"]
    assert audited(drained(polled=True))["fix"].startswith("Keep jobs and their results outside the process")
    assert "not in an OOM kill" in reasons(drained())


def test_a_not_found_shows_that_callers_come_back():
    scene = service().sees(1, "a", "job1", "started").replaces(10, "a", "b").answers(12, "b", "job1", 404)
    assert audited(scene)["fix"].startswith("Keep jobs and their results outside the process")


def test_a_run_that_ends_during_the_pre_stop_wait_proves_no_drain():
    assert audited(drained(grace=60, pre_stop=15.0))["risk"] == "at_risk"


@pytest.mark.parametrize(("runs", "risk"), [(1, "at_risk"), (2, "safe")])
def test_short_runs_prove_a_drain_only_together(runs, risk):
    scene = pod(service(), 90, "b")
    for at, kind in ((99, "started"), (101.5, "finished")):
        for number in range(runs):
            scene.sees(at, "a", f"job{number}", kind)
    assert audited(scene.dies(102, "a", began=100))["risk"] == risk


def test_a_shell_and_a_short_grace_period_are_fixed_together():
    one = audited(worker(shell=True))
    assert (one["fix"][:10], one["needed_grace_seconds"]) == ("Put `exec`", 90)


def test_a_drain_does_not_make_up_for_an_oom_kill():
    scene = pod(drained().sees(210, "b", "cut", "started").dies(215, "b", "oom_killed"), 216, "c").until(400)
    one = audited(scene)
    assert (one["risk"], one["safe_against"], one["fix"][:17]) == ("loses_work", ORDERLY, "Save a checkpoint")


def test_checkpoints_are_safe_only_once_one_has_been_resumed():
    stranded = pod(checkpointing().dies(12, "a"), 13, "b").until(200)
    assert [audited(s)["risk"] for s in (checkpointing(), stranded, resumed())] == ["unknown", "loses_work", "safe"]
    assert audited(stranded)["fix"].startswith("Resume open runs")


def test_a_resume_says_which_causes_it_holds_against():
    assert audited(resumed(saved_at=11))["safe_against"] == ORDERLY
    assert {"oom_killed", "node_lost"} & set(audited(resumed())["safe_against"]) == {"oom_killed"}
    assert "node_lost" in audited(resumed("node-2"))["safe_against"]


def test_a_resume_in_the_same_pod_does_not_prove_a_rollout_safe():
    scene = pod(checkpointing().dies(12, "a", "crash", in_place=True), 13, "b").sees(14, "b", "job1", "resumed")
    assert audited(scene)["risk"] == "unknown"


def test_a_revision_that_stops_saving_is_no_longer_safe():
    scene = pod(resumed().sees(21, "b", "job1", "finished").dies(30, "b"), 31, "c")
    assert audited(job(scene, "c", "job2", 40, 45))["risk"] == "at_risk"


def test_a_broker_that_redelivers_turns_a_loss_into_a_risk():
    scene = of_framework(worker(), redelivers_running=True)
    assert audited(scene)["risk"] == "at_risk"
    assert "Celery does not deliver a killed job again" in reasons(of_framework(worker()))


def test_sessions_in_memory_lose_work_whatever_the_grace_period():
    assert audited(service(600).answers(1, "a", "s1", 200).trait(2, "memory_sessions", "a"))["risk"] == "loses_work"


def test_a_drain_is_no_fix_for_sessions():
    one = audited(service().sees(1, "a", "s1", "started", "session").until(100))
    assert (one["risk"], one["fix"][:13], one["runs_exposed"]) == ("at_risk", "Keep sessions", 1)


def test_a_worker_that_forgets_killed_jobs_is_at_risk_even_if_it_is_silent():
    assert audited(of_framework(worker(5), prevention="Acknowledge late."))["fix"] == "Acknowledge late."
    one = audited(of_framework(service(), blind_fix="Log at INFO."))
    assert (one["risk"], one["fix"]) == ("at_risk", "Log at INFO.")


def test_a_worker_that_outlasts_its_grace_period_is_also_told_how_to_get_killed_jobs_back():
    more_grace = "Set `terminationGracePeriodSeconds: 90`."
    one = audited(of_framework(worker(), prevention="Acknowledge late."))
    assert one["fix"] == f"{more_grace} For a job that is killed anyway: Acknowledge late."
    assert one["needed_grace_seconds"] == 90
    assert audited(of_framework(worker(), prevention="Acknowledge late.", redelivers_running=True))["fix"] == more_grace


def test_without_logs_nothing_is_safe_but_kills_and_shells_still_show():
    assert audited(service())["risk"] == "unknown"
    forced = audited(pod(service(), 99, "b").dies(130, "a", began=100, forced=True))
    assert (forced["risk"], forced["fix"][:32]) == ("at_risk", "Make the process exit on SIGTERM")
    assert audited(service(shell=True))["fix"].startswith("Put `exec`")
    assert audited(service(pre_stop=30.0))["needed_grace_seconds"] == 60
    assert "shell" not in reasons(pod(service(shell=True), 99, "b", shell=True).dies(101, "a", began=100))


def test_a_server_with_no_jobs_is_safe():
    assert audited(service().trait(1, "logs_many_requests", "a"))["risk"] == "safe"


def test_it_names_the_autoscaler_and_the_missing_budget_or_says_that_it_could_not_check():
    scene = worker()
    assert len(audited(scene)["not_checked"]) == 2
    assert "Budget" not in reasons(scene)
    scene.tell(80, WorkloadTrait(AGENT, T0 + 80, T0 + 80, "autoscaler", detail="by-cpu")).trait(80, "disruption_budget")
    assert audited(scene)["not_checked"] == []
    assert "autoscaler by-cpu" in reasons(scene)
    assert "No PodDisruptionBudget" in reasons(scene)


def test_what_finished_runs_showed_outlives_them_and_the_exporter():
    scene = drained(polled=True, shared=True).until(5 * 3600)
    index = scene.engine.state_of_workload(AGENT).index
    assert not index.runs
    restarted = Scene().until(scene.now)
    restarted.engine.add(stored_evidence.decode(stored_evidence.encode(index.everything())), stored=True)
    assert [(audited(s)["risk"], audited(s)["run_seconds"]) for s in (scene, restarted)] == [("safe", 20)] * 2


@pytest.mark.parametrize(
    ("scene", "idle"),
    [
        (lambda: worker(), 1),
        (lambda: service().trait(1, "keeps_no_runs", "a"), 1),
        (lambda: worker().sees(90, "a", "cut", "started"), 0),
        (lambda: worker().gap(80, 90, "a"), 0),
        (lambda: service().answers(1, "a", "job1", 200), 0),
        (lambda: service(), 0),
    ],
)
def test_forced_deaths_are_counted_and_idle_only_where_that_is_known(scene, idle):
    scene = pod(scene(), 99, "b").dies(130, "a", began=100, forced=True)
    for at in (131, 400):
        assert (scene.report(at).recent_forced_deaths, scene.report(at).recent_idle_forced_deaths) == (1, idle)
    assert scene.report(1100).recent_forced_deaths == 0


def celery(scene, process):
    return of_framework(scene, process, prevention="Acknowledge late.", assumption="A default.", infers_starts=True)


def held_task(scene, at, process, run, *, countdown=False):
    if not countdown:
        scene.stores(at, run, "queued")
    scene.stores(at, run, "held", due_at=T0 + at + 3600).sees(at, process, run, "queued", "worker")
    return scene.sees(at + 0.1, process, run, "started", "worker", presumed=True)


def killed_with_a_held_task(**task):
    scene = held_task(celery(service(), "a"), 93, "a", "kept", **task)
    return celery(pod(scene, 99, "b"), "b").dies(130, "a", began=100, forced=True).until(200)


def test_a_running_job_that_its_broker_kept_counts_as_redelivery():
    one = audited(killed_with_a_held_task())
    told = " ".join(one["reasons"])
    assert "kept 1 running job. So a killed job runs again from the start, after a wait of about 59 minutes." in told
    assert (one["risk"], "does not deliver" in told, "Acknowledge" in one["fix"]) == ("at_risk", False, False)


def test_a_job_that_only_waited_for_its_countdown_shows_no_redelivery():
    assert "Acknowledge late." in audited(killed_with_a_held_task(countdown=True))["fix"]


def test_the_latest_death_says_whether_the_broker_keeps_running_jobs():
    scene = killed_with_a_held_task().sees(210, "b", "gone", "started", "worker").dies(215, "b", "oom_killed")
    one = audited(celery(pod(scene, 216, "c"), "c").until(700))
    assert (one["risk"], one["fix"]) == ("loses_work", "Acknowledge late.")
    held_task(scene, 710, "c", "again").dies(715, "c", "oom_killed")
    one = audited(celery(pod(scene, 716, "d"), "d").until(800))
    assert (one["risk"], "Acknowledge" in one["fix"]) == ("at_risk", False)


@pytest.mark.parametrize(
    ("death", "words"),
    [
        ({"began": 100, "forced": True}, "it was killed after 2 s, without its full grace period"),
        ({"estimated": True}, "it was gone at once"),
    ],
)
def test_a_deletion_with_a_short_grace_period_says_nothing_of_sigterm(death, words):
    scene = celery(service(), "a").sees(95, "a", "cut", "started").dies(102, "a", "deleted", **death)
    one = audited(celery(pod(scene, 103, "b"), "b").until(600))
    told = " ".join(one["reasons"])
    assert (one["risk"], one["fix"]) == ("loses_work", "Acknowledge late.")
    assert words in told
    assert "ran out" not in told
    assert "it exited" not in told


def test_a_run_that_was_cut_off_counts_until_one_as_long_has_finished():
    scene = pod(service().sees(93, "a", "cut", "started"), 99, "b").dies(130, "a", began=100, forced=True).until(600)
    assert audited(scene)["fix"].startswith("Set `terminationGracePeriodSeconds: 80`. That is a guess")
    pod(scene, 610, "c", grace=80).dies(612, "b").sees(620, "c", "short", "started")
    pod(scene, 624, "d", grace=80).sees(645, "c", "short", "finished").dies(646, "c", began=625)
    one = audited(scene)
    assert (one["risk"], one["run_seconds"], one["fix"][:27]) == ("at_risk", 37, "Let one of its longest runs")
    assert audited(job(scene, "d", "long", 700, 760).until(800))["risk"] == "safe"


@pytest.mark.parametrize("trait", ["serves_http", "logs_requests"])
def test_an_idle_http_service_is_told_to_try_some_jobs(trait):
    one = audited(service().trait(1, trait, "a"))
    assert one["fix"].startswith("Submit and poll a few jobs, then check again.")
    assert one["reasons"][0].endswith(" yet.")
