"""Verdicts wait for a receiver that is down, even when the exporter is killed meanwhile."""

from contextlib import closing

from tests.api.receiver import SECRET, Receiver
from tests.cluster.extractor import Extractor
from tests.programs import wait_for
from tests.servers import free_port

STEP_SECONDS = 60


def lose_jobs(namespace, exporter, number):
    caller = Extractor.behind_service(namespace)
    jobs = [caller.submit(STEP_SECONDS) for _ in range(number)]
    wait_for(lambda: exporter.value("restart_loss_open_runs") == number, "the jobs to be seen")
    namespace.roll("deployment/extractor")
    caller = Extractor.behind_service(namespace)
    assert [caller.poll(job).status_code for job in jobs] == [404] * number
    wait_for(lambda: set(jobs) <= {run["id"] for run in exporter.runs(outcome="lost")}, "the verdicts")
    return [(job, "run.lost") for job in jobs]


def test_a_receiver_that_was_down_across_a_restart_gets_every_verdict_once(namespace, run_exporter):
    port = free_port()
    namespace.install("examples/extractor/k8s/memory")
    url = f"http://127.0.0.1:{port}/hooks/hunter2"
    exporter = run_exporter(env={"RESTART_LOSS_WEBHOOK__URL": url, "RESTART_LOSS_WEBHOOK__SECRET": SECRET})

    def wait_for_health(up):
        wait_for(lambda: exporter.value("restart_loss_source_up", source="webhook") == up, f"the webhook at {up}")

    first = lose_jobs(namespace, exporter, 2)
    wait_for_health(0)
    exporter.program.kill()
    exporter.program.start()
    exporter.wait_ready()
    wait_for_health(0)

    with closing(Receiver(port)) as receiver:
        wait_for(lambda: sorted(receiver.taken()) == sorted(first), "the verdicts from before the restart")
        wait_for_health(1)

        # The receipts outlive a restart too: a later verdict arrives, and the earlier ones do not come again.
        assert exporter.program.stop() == 0
        exporter.program.start()
        (last,) = lose_jobs(namespace, exporter.wait_ready(), 1)
        wait_for(lambda: last in receiver.taken(), "the later verdict")
        assert sorted(receiver.taken()) == sorted([*first, last])
    assert "hunter2" not in exporter.program.log()
