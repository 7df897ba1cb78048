"""What a poll costs, what it does with strange keys, and what follows when polls are missed."""

import json
import pickle
import time
from contextlib import closing

import pytest

from restart_loss.config.stores import StoreSettings
from restart_loss.sources.stores.redis import discovery
from restart_loss.sources.stores.redis.backend import RedisBackend
from restart_loss.sources.stores.redis.layouts.base import MAX_PAYLOAD_BYTES
from tests.stores.redis.keys import bullmq_job, celery_message, celery_task, sidekiq_job
from tests.stores.redis.servers import Server
from tests.stores.redis.site import Site

A, B = "worker-0", "worker-1"
HOURS = 3 * 3600


@pytest.fixture
def server(stack):
    return Server(stack)


@pytest.fixture
def poller(stack, server):
    def make(**settings):
        url = server.reader_url()
        backend = stack.enter_context(closing(RedisBackend(StoreSettings(url=url, **settings), ())))
        return lambda: backend.connect(url, after_error=False) or backend.poll(time.time())

    return make


def ids(changes):
    return {run.id for run in changes.runs}


def test_a_poll_does_not_grow_with_the_queue_or_with_other_keys(server, poller, monkeypatch):
    monkeypatch.setattr("restart_loss.sources.stores.redis.backend.SEARCH_PER_POLL", 60)

    def cost():
        poll = poller()
        celery_task(server.admin, "t1")
        assert ids(poll()) == {"t1", "7"}
        server.admin.delete("unacked", "unacked_index")
        server.admin.config_resetstat()
        assert ids(poll()) == {"t1"}
        stats = server.admin.info("stats")
        return stats["total_commands_processed"], stats["total_net_output_bytes"]

    def grow(numbers):
        server.admin.rpush("celery", *(json.dumps(celery_message(number)) for number in numbers))
        server.admin.rpush("bull:mail:wait", *numbers)
        server.admin.mset({f"session:{number}": "x" for number in numbers})

    bullmq_job(server.admin, "7")
    grow(range(10_000, 15_000))
    commands, received = cost()
    grow(range(20_000, 60_000))
    assert cost() == (pytest.approx(commands, abs=3), pytest.approx(received, rel=0.1))


def test_a_queue_that_appears_later_is_found_and_others_can_be_left_out(server, poller, monkeypatch):
    monkeypatch.setattr(discovery, "KEYS_PER_STEP", 20)
    server.admin.mset({f"session:{number}": "x" for number in range(200)})
    celery_task(server.admin, "t1")
    poll, only_video = poller(), poller(queues=["video"])
    assert (ids(poll()), ids(only_video())) == ({"t1"}, set())
    bullmq_job(server.admin, "7", root="{shop}:jobs:video")
    bullmq_job(server.admin, "8")
    assert set().union(*(ids(poll()) for _ in range(30))) == {"7", "8"}
    assert set().union(*(ids(only_video()) for _ in range(30))) == {"7"}


def test_sidekiq_is_found_under_a_namespace(server, poller):
    sidekiq_job(server.admin, "j1", A, time.time())
    for key in server.admin.keys("*"):
        server.admin.rename(key, f"shop:{key}")
    assert [(run.id, run.workflow, run.moments[0].pod) for run in poller()().runs] == [("j1", "Export", A)]


@pytest.mark.parametrize("end", ["ended", "requeued"])
def test_a_rounded_or_slow_clock_does_not_put_a_second_start_before_the_end_of_the_first(server, poller, end):
    poll, second = poller(), time.time() // 1
    sidekiq_job(server.admin, "j1", A, second - 1)
    poll()
    server.admin.delete(*server.admin.keys(f"{A}:*"))
    if end == "requeued":
        server.admin.rpush("queue:default", json.dumps({"jid": "j1"}))
    (ended,) = (moment for moment in poll().runs[0].moments if moment.kind == end)
    server.admin.delete("queue:default")
    sidekiq_job(server.admin, "j1", B, second)
    (started,) = (moment for run in poll().runs for moment in run.moments if moment.pod == B)
    assert started.at > ended.at


def test_keys_that_only_look_like_a_frameworks_are_passed_over(server, poller):
    for key in ("processes", "rq:queues", "a:meta", "taskiq", "arq:queue", "dramatiq:__heartbeats__", b"\xff:workers"):
        server.admin.set(key, b"\x80")
    server.admin.hset("user:1:meta", "name", "x")
    server.admin.sadd("db:health-check", "x")
    server.admin.xadd("clicks", {"data": "{}"})
    server.admin.xgroup_create("clicks", "counters")
    celery_task(server.admin, "t1")
    changes = poller()()
    assert (changes.preset, ids(changes), changes.bad) == ("celery", {"t1"}, 0)


def test_a_job_that_cannot_be_read_is_counted_once_and_never_unpickled(server, poller, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    for task in ("good", "pickled", "deep", "x" * 300, "two\nlines"):
        celery_task(server.admin, task)
    celery_task(server.admin, "huge", body="x" * MAX_PAYLOAD_BYTES)
    server.admin.hset("unacked", mapping={"t-pickled": pickle.dumps(Trap()), "t-deep": '[{"a":' + "[" * 100_000})
    poll = poller()
    first, second = poll(), poll()
    assert (ids(first), first.bad, ids(second), second.bad) == ({"good"}, 5, set(), 0)
    assert not list(tmp_path.iterdir())


def test_past_the_limit_a_held_task_is_not_taken_for_released(server, poller, monkeypatch):
    monkeypatch.setattr("restart_loss.sources.stores.redis.layouts.celery.MAX_JOBS", 1)
    monkeypatch.setattr("restart_loss.sources.stores.redis.tracker.MAX_JOBS", 2)
    poll, polls = poller(), []
    for number in range(6):
        celery_task(server.admin, f"t{number}")
        polls.append(poll())
    assert [changes.unfollowed for changes in polls] == [0, 0, 0, 0, 1, 1]
    assert "released" not in {moment.kind for changes in polls for run in changes.runs for moment in run.moments}


def with_a_sidekiq_job(stack, host=A):
    site = Site(stack).start(A)
    sidekiq_job(site.database, "j1", host, site.now() + 1)
    return site.skip(5)


@pytest.mark.parametrize(("host", "verdicts"), [(A, {"j1": "lost"}), (f"{A}.jobs.shop", {"j1": "lost"}), ("vm", {})])
def test_the_host_names_the_owner(stack, host, verdicts):
    assert with_a_sidekiq_job(stack, host).kill(A).start(B).skip(90).verdicts() == verdicts


@pytest.mark.parametrize("open_before", [(), ["j1"]])
def test_a_job_that_ended_after_the_exporters_last_poll_is_no_harm(stack, open_before):
    """A sidecar stops with its pod, and may not see the last job of a drain end."""
    site = with_a_sidekiq_job(stack).kill(A).start(B)
    site.database.delete("processes")
    site.restart_exporter(open_before)
    assert site.skip(30).verdicts(HOURS) == {}


def test_a_heartbeat_from_before_an_outage_proves_no_loss(stack):
    site = with_a_sidekiq_job(stack)
    site.server.admin.save()
    site.server.stop()
    site.skip(30).kill(A).start(B).skip(10).server.start()
    site.server.reader_url()
    assert site.skip(120).verdicts(HOURS) == {}


def test_a_flush_after_a_death_does_not_turn_a_held_task_into_a_loss(stack):
    site = Site(stack).start(A)
    site.database.sadd("_kombu.binding.celery", "celery")
    celery_task(site.poll().database, "t1")
    site.says(A, "t0", "started").says(A, "t0", "finished")
    site.says(A, "t1", "started").skip(5).kill(A).start(B).database.flushdb()
    assert site.skip(60).verdicts(600, logs=True) == {"t1": "delayed"}


def test_a_log_and_the_store_combine_by_id(stack):
    site = Site(stack).start(A).start(B)
    for job, pod in (("7", A), ("8", B)):
        bullmq_job(site.database, job)
        site.says(pod, job, "started")
    site.skip(5).kill(A).skip(5)
    assert site.verdicts(600, logs=True) == {"7": "delayed"}
    site.database.hset("bull:mail:7", mapping={"stc": 1, "processedOn": int(site.now() * 1000)})
    assert site.says(B, "7", "started").skip(5).verdicts(600, logs=True) == {"7": "redone"}
