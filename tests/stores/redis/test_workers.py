"""Each layout against its real worker, killed in the middle of a job, and read by a user who may only read."""

import pytest

from tests.stores.redis.site import WORKLOAD, Site

A, B, C, D = (f"worker-{number}" for number in range(4))
HOURS = 3 * 3600
# Short enough to wait for. The kill must come before it, even on a busy machine, or the job fails by itself.
JOB_TIMEOUT = "15"


@pytest.fixture
def site_of(stack):
    sites = []
    yield lambda *arguments, **variables: sites.append(Site(stack, *arguments, **variables)) or sites[-1]
    for site in sites:
        site.assert_only_read()


def two_busy_pods(site, **of_the_first):
    """A has the job `killed`, and B the job `spared`."""
    site.start(B, "video").send("spared", queue="video").wait(lambda: site.moments("spared", "held", "released"), "B")
    site.start(A, **of_the_first)
    if site.framework == "arq":  # A job is dated only if its queue was known before.
        site.wait(lambda: site.database.exists("mail:health-check"), "A").poll()
    site.send("killed", **of_the_first)
    return site.begins("spared", B).runs("killed", A)


@pytest.mark.parametrize(
    ("framework", "variables"),
    [
        ("bullmq", {}),
        ("dramatiq", {}),
        ("taskiq", {}),
        ("arq", {"TIMEOUT": JOB_TIMEOUT}),
        ("saq", {"TIMEOUT": JOB_TIMEOUT, "RETRIES": "1"}),
    ],
)
def test_a_killed_job_is_delayed_and_then_redone_and_no_other_is_blamed(site_of, framework, variables):
    site = two_busy_pods(site_of(framework, prefix="shop:"), **variables).kill(A).poll()
    assert site.verdicts(without=B)["killed"] == "delayed"
    site.start(C, **variables).lets_end("spared").shows("spared", "finished")
    if framework == "taskiq":  # It looks for idle messages only when a new one comes.
        site.wait(lambda: site.now() > min(m.at for m in site.moments("killed", "started")) + 4, "the idle timeout")
        site.lets_end("new").send("new")
    site.runs("killed", C, times=2).lets_end("killed").shows("killed", "finished")
    assert site.verdicts(HOURS) == {"killed": "redone"}
    assert site.verdicts(HOURS, logs=True) == {"killed": "redone"}


@pytest.mark.parametrize("framework", ["bullmq", "dramatiq"])
def test_among_replicas_the_silent_workers_job_is_delayed_and_then_stranded(site_of, framework, monkeypatch):
    monkeypatch.setattr("restart_loss.sources.stores.redis.layouts.dramatiq.SILENT_AFTER", 2.5)
    site = site_of(framework, COUNTED_IDS="1")
    site.start(A).start(B, "video").send("killed").runs("killed", A, "1" if framework == "bullmq" else None)
    killed, spared = ("1", "video:1") if framework == "bullmq" else ("killed", "spared")
    site.send("spared", queue="video").runs("spared", B, spared).kill(A)
    site.wait(lambda: any(moment.until for moment in site.moments(killed, "held")), "the silence")
    assert site.verdicts() == {killed: "delayed"}
    assert site.verdicts(HOURS) == {killed: "stranded"}


@pytest.mark.parametrize("removed_at_its_end", ["", "1"])
def test_a_stalled_job_that_runs_again_between_two_polls_is_redone(site_of, removed_at_its_end):
    site = site_of("bullmq", REMOVE=removed_at_its_end).start(A).send("killed").runs("killed", A).kill(A).poll()
    site.lets_end("killed").start(B)
    site.waits_unseen(lambda: "completed" in str(site.database.xrange("bull:mail:events")))
    assert site.poll().verdicts(HOURS) == {"killed": "redone"}


@pytest.mark.parametrize("framework", ["arq", "saq", "sidekiq"])
def test_a_job_that_was_put_back_and_ends_between_two_polls_is_redone(site_of, framework):
    site = site_of(framework).start(A).lets_end("first").send("first").begins("first", A)
    site.send("cut").runs("cut", A).terminate(A).exits(A).lets_end("cut").start(B)
    site.waits_unseen((site.server.folder / f"cut.on.{B}").exists)
    assert site.skip(30).shows("cut", "finished").verdicts(HOURS) == {"cut": "redone"}


def test_a_job_that_bullmq_gives_up_is_stranded_at_once(site_of):
    site = site_of("bullmq").start(A).send("killed").runs("killed", A).kill(A)
    site.start(B).runs("killed", B, times=2).kill(B).start(C).shows("killed", "abandoned")
    assert [v.outcome for v in sorted(site.replay().engine.verdicts(), key=lambda v: v.died_at)] == [
        "redone",
        "stranded",
    ]


@pytest.mark.parametrize("framework", ["bullmq", "dramatiq", "rq"])
def test_a_job_that_ends_during_the_drain_is_no_harm(site_of, framework):
    # Dramatiq also fetches the second job, and gives it back.
    waiting = ["fetched"] if framework == "dramatiq" else []
    site = site_of(framework).start(A).send("drained", *waiting).runs("drained", A)
    for job in waiting:
        site.shows(job, "held")
    site.terminate(A).poll()
    if waiting:
        site.logs(A, "Shutting down")
    site.lets_end("drained").exits(A)
    for job in waiting:
        site.start(B).runs(job, B, times=2)
    assert site.verdicts(HOURS) == {}


@pytest.mark.parametrize("framework", ["arq", "saq", "sidekiq"])
def test_a_job_that_is_put_back_at_shutdown_is_delayed_and_then_redone(site_of, framework):
    site = site_of(framework).start(A).lets_end("first").send("first").begins("first", A)
    site.send("cut").runs("cut", A).terminate(A).exits(A)
    assert site.verdicts() == site.verdicts(logs=True) == {"cut": "delayed"}
    site.start(B).runs("cut", B, times=2)
    assert site.verdicts(HOURS) == site.verdicts(HOURS, logs=True) == {"cut": "redone"}


def test_sidekiq_loses_a_killed_job_and_its_expired_hashes_are_no_end(site_of):
    site = two_busy_pods(site_of("sidekiq")).kill(A).start(C)
    site.lets_end("spared").shows("spared", "finished").skip(30)
    site.database.delete(*site.database.keys(f"{A}:*"))  # As their 60 s run out.
    assert site.skip(60).verdicts() == site.verdicts(HOURS, logs=True) == {"killed": "lost"}
    (verdict,) = site.replay().engine.verdicts()
    assert (verdict.workflow, verdict.rests_on_timing) == ("Export", False)


def test_a_job_that_sidekiq_hands_straight_to_another_worker_is_redone(site_of):
    site = site_of("sidekiq").start(A).send("cut").runs("cut", A).start(B)
    site.wait(lambda: site.database.scard("processes") == 2, "B").terminate(A).exits(A).runs("cut", B, times=2)
    assert site.verdicts(HOURS) == site.verdicts(HOURS, logs=True) == {"cut": "redone"}


def test_rq_loses_a_killed_job(site_of):
    site = two_busy_pods(site_of("rq", prefix="shop:")).kill(A).start(C, "other")
    site.lets_end("spared").shows("spared", "finished").skip(35)
    assert site.verdicts(60) == site.verdicts(60, logs=True) == {"killed": "lost"}
    (verdict,) = site.send("--clean-up").shows("killed", "abandoned").replay().engine.verdicts()
    assert (verdict.outcome, verdict.certainty, verdict.workflow) == ("lost", "confirmed", "work.work")


def test_rq_holds_a_job_that_has_retries_left(site_of):
    site = site_of("rq", RETRIES="1").start(A).send("killed").runs("killed", A).kill(A).start(B).logs(B, "Listening")
    assert site.verdicts(30) == site.verdicts(500, logs=True) == {"killed": "delayed"}
    site.send("--clean-up").runs("killed", B, times=2)
    assert site.verdicts(HOURS) == site.verdicts(HOURS, logs=True) == {"killed": "redone"}


def test_saq_gives_up_a_killed_job_that_has_no_retries(site_of):
    site = site_of("saq", TIMEOUT=JOB_TIMEOUT).start(A).send("killed").runs("killed", A).kill(A).start(B)
    assert site.shows("killed", "abandoned").verdicts() == {"killed": "lost"}


def celery_with_a_running_and_a_fetched_task(site):
    site.start(A).logs(A, "ready.").poll().send("running", "fetched").begins("running", A).shows("fetched", "queued")
    return site.logs(A, "[fetched] received")


def test_celery_holds_what_it_has_not_acknowledged(site_of):
    site = celery_with_a_running_and_a_fetched_task(site_of("celery", prefix="shop:", ACKS_LATE="1"))
    site.kill(A).start(B).skip(35)
    held = {"running": "delayed", "fetched": "delayed"}
    assert site.verdicts(3000) == site.verdicts(3000, logs=True) == held
    assert site.verdicts(HOURS) == dict.fromkeys(held, "stranded")


def test_celery_lets_go_of_a_task_as_it_begins(site_of):
    site = celery_with_a_running_and_a_fetched_task(site_of("celery")).kill(A).start(B).skip(35)
    assert site.verdicts(400) == {"fetched": "delayed"}
    assert site.verdicts(400, logs=True) == {"running": "lost", "fetched": "delayed"}


def report_on(site):
    engine = site.replay(logs=True).engine
    engine.report(everything=True)
    return engine.reports[WORKLOAD]


def exposed(site):
    return {one.harm: one.runs for one in report_on(site).exposed}


def test_the_gate_counts_the_task_that_runs_behind_a_countdown(site_of):
    site = site_of("celery").start(A).logs(A, "ready.").poll().send("countdown", "running").begins("running", A)
    site.send("fetched").shows("fetched", "queued").logs(A, "[fetched] received")
    assert exposed(site)["lost"] == 1
    assert site.kill(A).start(B).skip(35).verdicts(400, logs=True) == {
        "running": "lost",
        "countdown": "delayed",
        "fetched": "delayed",
    }


def test_a_countdown_that_comes_back_is_not_redone_and_the_task_behind_it_sets_the_run_length(site_of):
    site = site_of("celery").start(A).logs(A, "ready.").poll().send("countdown", "running").begins("running", A)
    site.logs(A, "[running] received").poll().skip(20).kill(A).start(B).logs(B, "ready.")
    site.says(B, "countdown", "queued").skip(35)
    assert site.verdicts(400, logs=True) == {"running": "lost"}
    findings = report_on(site).audit.findings
    assert (findings.longest_was_cut_off, findings.length.seconds > 15) == (True, True)


def test_the_gate_sees_that_celery_no_longer_acknowledges_late(site_of):
    site = site_of("celery").start(A, ACKS_LATE="1").logs(A, "ready.").poll().send("kept").runs("kept", A).kill(A)
    site.start(B).logs(B, "ready.").send("running").begins("running", B).logs(B, "[running] received").skip(35)
    assert exposed(site) == {"lost": 1}
    assert report_on(site).audit.findings.kept.kept_running == 1


def test_a_warm_shutdown_of_celery_is_no_harm(site_of):
    site = celery_with_a_running_and_a_fetched_task(site_of("celery", ACKS_LATE="1"))
    site.terminate(A).logs(A, "Warm shutdown").lets_end("running").exits(A).shows("fetched", "requeued")
    assert site.verdicts(HOURS) == site.verdicts(HOURS, logs=True) == {}


@pytest.mark.parametrize("framework", ["celery", "sidekiq", "rq"])
def test_an_outage_and_a_flush_never_page(site_of, framework):
    site = site_of(framework, ACKS_LATE="1").start(A).lets_end("first").send("first").begins("first", A)
    site.send("running").runs("running", A).server.admin.save()
    site.server.stop()
    site.skip(30).kill(A).start(B, "other").skip(600)
    assert "lost" not in site.verdicts(HOURS).values()
    site.server.start()
    site.server.reader_url()
    site.database.flushall()
    assert "lost" not in site.skip(60).verdicts(HOURS).values()
