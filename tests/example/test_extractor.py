"""The example service, as real processes."""

import json
import os
import sys
from contextlib import closing

import pytest

from tests.api.scenes import deploy_with_every_outcome
from tests.api.serving import served
from tests.cluster.extractor import EMAIL_STEP, Extractor
from tests.cluster.processes import Host
from tests.programs import ROOT, wait_for
from tests.servers import free_port

LAST_STEP = 12


@pytest.fixture
def start(tmp_path):
    with closing(Host(tmp_path)) as host:

        def replica(**env):
            port = free_port()
            command = [sys.executable, "-m", "uvicorn", "app:app", "--port", port]
            program = host.start("extractor", command, cwd=ROOT / "examples/extractor", env=os.environ | env)
            return program, Extractor(f"http://127.0.0.1:{port}")

        yield replica


def events(program, job, kind=None):
    lines = [json.loads(line) for line in program.log().splitlines() if line.startswith("{")]
    return [line for line in lines if line["run"] == job and kind in (None, line["restart_loss"])]


def test_in_memory_a_job_reports_each_step_and_no_checkpoint(start):
    program, caller = start()
    job = caller.submit(0)
    caller.wait_for_step(job, LAST_STEP)

    assert caller.poll(job).json()["status"] == "done"
    assert [event["restart_loss"] for event in events(program, job)] == [
        "started",
        *["step"] * (EMAIL_STEP - 1),
        "effect",
        *["step"] * (LAST_STEP - EMAIL_STEP + 1),
        "finished",
    ]
    assert caller.poll("job_000000000000").status_code == 404


def test_another_replica_answers_for_a_durable_job_and_resumes_it_after_a_kill(start, tmp_path):
    owner, caller = start(CHECKPOINT_DIR=str(tmp_path))
    other, other_caller = start(CHECKPOINT_DIR=str(tmp_path))
    job = caller.submit(0.3)
    other_caller.wait_for_step(job, EMAIL_STEP)
    assert not events(other, job)

    owner.kill()
    wait_for(lambda: events(other, job, "finished"), "the other replica to finish the job")

    resumed = events(other, job)[0]
    assert resumed["restart_loss"] == "resumed"
    assert [event["step"] for event in events(other, job, "checkpoint")] == [*range(resumed["step"] + 1, LAST_STEP + 1)]
    assert (owner.log() + other.log()).count("Sent the email") == 1
    assert other_caller.poll(job).json()["status"] == "done"
    assert other_caller.poll("x" * 5000).status_code == 404


def test_a_404_says_what_became_of_the_job_and_does_not_depend_on_that(start):
    with served(deploy_with_every_outcome(), api_token="s3cret") as api:
        _, caller = start(LOSS_API_URL=api.url, LOSS_API_TOKEN="s3cret")
        answer = wait_for(lambda: "action" in (got := caller.poll("job_safe_4")).json() and got, "the advice")
        assert (answer.status_code, answer.json()["action"]) == (404, "resubmit")
        assert answer.json()["message"] == "Lost in the 08:01 UTC deploy; safe to resubmit."
        assert caller.poll("job_typo").json() == {"detail": "Job not found"}
    answer = caller.poll("job_safe_4")
    assert (answer.status_code, answer.json()) == (404, {"detail": "Job not found"})
