"""Real queue workers' logs around real deaths, judged with no settings. The truth is from the jobs' marker files."""

import json

import pytest

from tests.programs import ROOT
from tests.replaying import load, replay, replayed_pipeline

FOLDER = ROOT / "tests/recordings/queues"
TRUTH = json.loads((FOLDER / "truth.json").read_text())


@pytest.mark.parametrize("name", TRUTH)
def test_the_harm_is_named_or_the_worker_is_blind_with_its_own_fix(name):
    truth, result = TRUTH[name], replay(load(FOLDER / f"{name}.jsonl.gz"))
    (blind,) = (workload["blind"] for workload in result["workloads"])
    harmed = {run["id"]: run for run in result["runs"] if run["outcome"] != "delayed" or run["id"] in truth["runs"]}
    assert not result["withdrawn"]
    assert not any(death["suspected"] for death in result["deaths"])
    if "fix" in truth:
        assert (harmed, blind["reason"]) == ({}, "silent_worker")
        assert truth["fix"] in blind["fix"].lower()
        return
    assert len(result["runs"]) == len({run["id"] for run in result["runs"]})
    assert (harmed.keys(), blind) == (truth["runs"].keys(), None)
    for id_, run in truth["runs"].items():
        assert harmed[id_]["outcome"] in run["outcomes"]
        assert harmed[id_]["cause"] == run["cause"]


def test_prefetched_tasks_are_delayed_and_the_loss_names_its_setting():
    runs = replay(load(FOLDER / "celery-rollout-grace-expires.jsonl.gz"))["runs"]
    assert sorted(run["outcome"] for run in runs) == ["delayed"] * 3 + ["lost"] * 2
    assert all("task_acks_late" in run["prevention"] for run in runs if run["outcome"] == "lost")


def without(name, *words):
    return [each for each in load(FOLDER / f"{name}.jsonl.gz") if not any(w in each.get("line", "") for w in words)]


def test_an_idle_worker_that_would_log_its_tasks_is_not_blind():
    (workload,) = replay(without("celery-rollout-grace-expires", "Task "))["workloads"]
    assert (workload["blind"], workload["open_runs"]) == (None, 0)


def test_a_revision_that_logs_less_than_the_last_is_blind():
    records = load(FOLDER / "celery-rollout-grace-expires.jsonl.gz")
    new_pod = [record for record in records if record["resource"] == "log"][-1]["uid"]
    quieter = [each for each in records if each.get("uid") != new_pod or "INFO/" not in each.get("line", "")]
    assert "-l INFO" in replay(quieter)["workloads"][0]["blind"]["fix"]


def test_a_drain_harms_nothing_on_a_broker_that_logs_no_restoring():
    assert replay(without("celery-countdown-drained", "Restoring"))["runs"] == []


def test_a_dead_child_is_only_suspected_while_either_task_could_be_its_own():
    result = replay(without("celery-two-children-one-killed", "succeeded in 9"))
    assert (result["runs"], [death["suspected"] for death in result["deaths"] if death["cause"] == "crash"]) == (
        [],
        [2],
    )


def test_a_task_that_fails_later_was_not_the_dead_childs():
    records = load(FOLDER / "celery-two-children-one-killed.jsonl.gz")
    for record in records:
        if "line" in record:
            record["line"] = record["line"].replace("succeeded in 9", "raised unexpected: 9")
    result = replay(records)
    assert [run["id"] for run in result["runs"]] == list(TRUTH["celery-two-children-one-killed"]["runs"])
    assert not any(death["suspected"] for death in result["deaths"])


def test_the_lines_that_a_format_matched_are_counted_for_doctor():
    health = replayed_pipeline(load(FOLDER / "sidekiq-sigkill.jsonl.gz")).health
    assert list(health.log_matches) == [("format", "Sidekiq")]
    assert health.log_matches["format", "Sidekiq"] > 4


@pytest.mark.parametrize("name", ["celery-rate-limit", "celery-countdown-idle", "celery-countdown-rollout"])
def test_where_a_waiting_task_looks_like_a_running_one_the_verdict_says_so(name):
    """Task 1 or 2 never began, but the lines are those of a worker whose long tasks were killed."""
    runs = replay(load(FOLDER / f"{name}.jsonl.gz"))["runs"]
    assert runs
    assert all("a countdown or a rate limit" in run["reason"] for run in runs)


def test_rate_limited_tasks_that_were_overtaken_are_only_suspected():
    result = replay(load(FOLDER / "celery-rate-limit-overtaken.jsonl.gz"))
    assert (result["runs"], [death["suspected"] for death in result["deaths"]]) == ([], [5])


def test_a_task_that_died_with_its_child_is_not_called_presumed():
    (run,) = replay(load(FOLDER / "celery-child-killed.jsonl.gz"))["runs"]
    assert "does not show that it began" not in run["reason"]


def test_rq_says_that_it_assumed_no_retry():
    (run,) = replay(load(FOLDER / "rq-sigkill.jsonl.gz"))["runs"]
    assert "has no `retry`" in run["reason"]
