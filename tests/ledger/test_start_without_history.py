"""An exporter that starts while its ledger is away must not resolve a page or reset a counter."""

import sqlite3
from contextlib import closing

import pytest

from restart_loss.engine.health import Health
from restart_loss.judge.policy import RECENT
from restart_loss.ledger import backend
from restart_loss.outputs.metrics import current_series
from restart_loss.records import SourceState
from tests.ledger.observer import incident
from tests.programs import wait_for

LOST, TOTAL = "in_flight_state_loss_count", "restart_loss_runs_total"


def scraped(observer, name):
    """Unlike `Observer.metric`, this renews no report."""
    with observer.runtime.lock:
        (series,) = (s for family, s in current_series(observer.engine, observer.health, 0) if family.name == name)
        values = [value for _, value in series]
    return sum(values) if values else None


@pytest.fixture
def lock(observe, sqlite_url, monkeypatch):
    """Held on a ledger with one loss."""
    observe(sqlite_url).tell(incident()).saved().stop()
    monkeypatch.setattr(backend, "TIMEOUT", 0.05)
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"), 30, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield connection


def test_a_workload_has_no_series_until_the_ledger_is_read(observe, sqlite_url, lock):
    after = observe(sqlite_url).tell(item for item in incident() if getattr(item, "id", "") == "new")
    assert after.engine.reports
    assert (scraped(after, LOST), scraped(after, TOTAL), scraped(after, "restart_loss_source_up")) == (None, None, 0)
    lock.execute("ROLLBACK")
    wait_for(lambda: after.ledger_sync.is_in_step and not after.health.awaits_history, "the ledger", every=0.01)
    assert scraped(after, LOST) is None
    after.runtime.tick()
    assert (scraped(after, LOST), scraped(after, TOTAL)) == (1, 1)


def test_a_loss_that_is_seen_meanwhile_pages_and_its_counter_waits(observe, sqlite_url, lock):
    after = observe(sqlite_url).tell(incident())
    assert (scraped(after, LOST), scraped(after, TOTAL)) == (1, None)


@pytest.mark.parametrize(
    ("states", "now", "awaits"),
    [
        ([("ledger", "", False, True)], RECENT - 1, True),
        ([("ledger", "", False, True)], RECENT, False),
        ([("ledger", "", True, True), ("ledger", "", False, True)], 1, False),
        ([("handover", "read", False, False)], 1, True),
        ([("handover", "read", False, False), ("handover", "read", False, True)], 1, False),
        ([("handover", "write", False, True), ("kubernetes", "pods", False, False)], 1, False),
    ],
)
def test_only_a_history_that_was_never_read_is_awaited_and_not_for_ever(states, now, awaits):
    health = Health()
    for source, name, up, optional in states:
        health.note(SourceState(0, source, name, up, "" if up else "away", optional))
    health.now = now
    assert health.awaits_history == awaits
