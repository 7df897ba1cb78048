"""Binding and start-up, on a running core with no cluster."""

import threading
import time

import pytest

from restart_loss.config import Settings
from restart_loss.evidence import Process, Sighting, Workload
from restart_loss.records import Learned
from restart_loss.service.core import Core
from restart_loss.service.stores import Stores
from restart_loss.sources.directory import Instance, Pod
from tests.programs import wait_for
from tests.stores.databases import execute

AGENT, OTHER = Workload("shop", "StatefulSet", "agent"), Workload("shop", "Deployment", "web")


@pytest.fixture
def started(stack, sqlite_url):
    execute(sqlite_url, "CREATE TABLE jobs (id, state); INSERT INTO jobs VALUES ('j', 'running')")

    def start(*workloads, stored=(), only=None, **store):
        core = Core(Settings(stores=[{"url": sqlite_url, "table": "jobs", "poll_seconds": 0.1, **store}]))
        core.pipeline.docket.only = only
        core.feed(Learned(time.time(), stored), stored=True)
        for workload in workloads:
            add_pod(core, workload)
        stores, judging = Stores(core), threading.Thread(target=core.run)
        stores.start()
        assert [state.up for state in core.pipeline.health.sources.values()] == [False]
        core.ready.set()
        judging.start()
        stack.callback(lambda: (stores.stop(), core.stopping.set(), judging.join()))
        return core

    return start


def add_pod(core, workload):
    with core.lock:
        core.pipeline.directory.put(Pod(workload, workload.name, workload.name, (Instance(workload.name, "app", 0),)))


def kinds_once_all_is_up(core):
    wait_for(lambda: all(state.up for state in core.pipeline.health.sources.values()), "the first poll", every=0.02)
    with core.lock:
        return {run: seen[-1].kind for run, seen in core.pipeline.docket.file_of(AGENT).case.runs.items()}


def test_a_workload_that_matches_nothing_is_reported_until_it_appears(started):
    core = started(OTHER, workload="agent")
    [state] = wait_for(lambda: [s for s in core.pipeline.health.sources.values() if s.problem], "the report")
    assert (state.source, state.name, state.optional) == ("store", "agent", True)
    assert "not among those watched" in state.problem
    add_pod(core, AGENT)
    assert kinds_once_all_is_up(core) == {"j": "started"}


def test_a_sidecar_needs_no_binding(started):
    assert kinds_once_all_is_up(started(AGENT, OTHER, only=AGENT)) == {"j": "started"}


def test_a_workload_scaled_to_zero_is_bound_and_its_deleted_rows_are_closed(started):
    earlier = time.time() - 60
    stored = (
        Process(AGENT, earlier, "c", "agent-0", "uid", "app", earlier),
        Sighting(AGENT, earlier, "deleted since", "started", "store"),
        Sighting(AGENT, earlier, "from a log", "started", "events"),
    )
    kinds = kinds_once_all_is_up(started(OTHER, stored=stored, workload="agent"))
    assert kinds == {"j": "started", "deleted since": "ended", "from a log": "started"}
