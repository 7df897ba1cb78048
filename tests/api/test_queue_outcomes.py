"""What a broker does, and harm to runs that have no ids, in each output."""

import re

import pytest

from restart_loss.evidence import QueueBehaviour
from restart_loss.outputs.metrics import current_series
from restart_loss.outputs.views.gate import after_deploy, before_deploy
from tests.api.scenes import begins, queue_worker, unnamed_suspicion
from tests.api.serving import read_model_of, served
from tests.api.test_reports import csv_rows, summaries
from tests.api.test_webhook import deliver
from tests.judge.scene import AGENT, T0, one_pod


def detail(scene, run="job1"):
    with served(scene.until(scene.now + 2)) as api:
        assert api.command("explain", run).exit_code == 0
        return api.get(f"runs/{run}")


def test_a_delayed_run_and_the_prevention_of_a_loss_are_in_every_output():
    scene = queue_worker()
    messages = {message.body["type"]: message.body["data"] for message in deliver(scene)}
    assert (messages["run.delayed"]["due_at"], messages["run.delayed"]["advice"]["action"]) == (T0 + 3612, "wait")
    assert messages["run.lost"]["prevention"] == "Set task_acks_late."
    with served(scene) as api:
        for text in summaries(api):
            assert re.search("1 (run )?delayed", text)
            assert "09:00 UTC" in text
            assert re.search("To prevent this.*: Set task.+acks.+late", text)
        rows = csv_rows(api)
        assert (rows["job_prefetched"]["due_at"], rows["job_prefetched"]["replay"]) == ("2027-01-15T09:00:12Z", "")
        assert rows["job_running"]["prevention"] == "Set task_acks_late."
        assert "job_running" not in api.command("report", "--outcome", "delayed").output
        assert re.search(
            "WAIT: Delayed by.*Overdue +if it is not back by .*09:10:12",
            api.command("explain", "job_prefetched").output,
            re.S,
        )
        assert "1 run lost. Set task_acks_late." in api.get("gate", workload="agent", phase="after")["message"]
        series = {family.name: dict(s) for family, s in current_series(scene.engine, api.read_model.health, T0)}
        assert series["restart_loss_runs_total"]["shop", "agent", "Deployment", "delayed", "rollout"] == 1
        assert series["in_flight_state_loss_count"]["shop", "agent", "Deployment"] == 1


def test_the_gate_does_not_wait_for_a_delayed_run_and_says_so():
    scene = queue_worker(80, running=False)
    answer = after_deploy(read_model_of(scene), scene.engine.reports[AGENT], None)
    assert answer.state == "pass"
    assert answer.message.endswith("1 run delayed: the broker will deliver each again, by about 09:00 UTC.")


def test_a_queued_run_does_not_hold_a_deploy_until_it_begins():
    scene = begins(one_pod(), 1, "a", "job0").sees(2, "a", "job0", "finished").sees(3, "a", "job1", "queued").until(5)
    assert before_deploy(read_model_of(scene), scene.engine.reports[AGENT]).state == "pass"
    begins(scene, 6, "a", "job1").until(8)
    assert before_deploy(read_model_of(scene), scene.engine.reports[AGENT]).state == "waiting"


def test_an_overdue_run_points_to_its_queue():
    advice = detail(queue_worker(4400), "job_prefetched")["advice"]
    assert (advice["action"], advice["label"]) == ("ask", "Check the queue")
    assert "by 09:00 UTC" in advice["message"]


def test_a_delayed_run_that_was_submitted_again_may_run_twice():
    advice = detail(begins(queue_worker(), 201, "b", "job2", replay_of="job_prefetched"), "job_prefetched")["advice"]
    assert (advice["action"], "done twice" in advice["message"]) == ("ask", True)


def test_a_redelivered_run_says_so():
    scene = one_pod().tell(0, QueueBehaviour(AGENT, T0, "a", "arq", redelivers_running=True))
    scene.sees(1, "a", "job1", "started", "worker").replaces(10, "a", "b").sees(300, "b", "job1", "started", "worker")
    run = detail(scene)
    assert run["verdict"]["redelivered"]
    assert run["advice"]["message"].startswith("Delivered again by its broker after the 08:00 UTC deploy.")


def test_the_start_that_comes_with_giving_a_job_up_is_no_new_attempt():
    scene = begins(one_pod(), 1, "a", "job1").replaces(10, "a", "b")
    run = detail(begins(scene, 80, "b", "job1").sees(80.1, "b", "job1", "abandoned"))
    assert (run["outcome"], "started again" in run["advice"]["message"]) == ("lost", False)


@pytest.mark.parametrize(
    ("kinds", "state", "action", "words"),
    [
        (["queued"], "queued", "wait", "not known to be running"),
        (["started", "requeued"], "queued", "wait", "not known to be running"),
        (["started", "abandoned"], "abandoned", "ask", "gave up on it"),
        (["held"], "seen", "wait", "broker holds it"),
        (["queued", "held", "released"], "seen", "ask", "no longer holds it"),
    ],
)
def test_each_event_of_a_queue_has_its_advice(kinds, state, action, words):
    scene = one_pod()
    for at, kind in enumerate(kinds, 1):
        scene.stores(at, "job1", kind)
    run = detail(scene)
    assert (run["state"], run["advice"]["action"], words in run["advice"]["message"]) == (state, action, True)


def test_runs_without_ids_are_counted_in_every_output():
    scene = unnamed_suspicion()
    (message,) = [message.body["data"] for message in deliver(scene) if not message.body["data"]["id"]]
    assert (message["suspected"], message["advice"]["action"]) == (3, "ask")
    assert message["advice"]["message"].startswith("3 runs probably harmed by the 08:00 UTC deploy. Callers got 404s.")
    with served(scene) as api:
        replayed, table, markdown = summaries(api)
        assert "job_hidden, and 3 more" in replayed
        assert "Harm to 4 runs is suspected" in markdown
        assert "(3 runs, not named)" in table
        assert "(3 runs, not named)" in api.command("gate", "agent", "--after").output
        assert {run: row["suspected"] for run, row in csv_rows(api).items()} == {"": "3", "job_hidden": "1"}
