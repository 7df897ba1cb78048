"""A busy exporter saves to SQLite less often, unless a save is awaited or many rows wait."""

import time

import pytest

from restart_loss.service import ledger_sync
from tests.ledger.observer import incident, started
from tests.programs import wait_for


@pytest.fixture
def resting(tmp_path, observe, monkeypatch):
    monkeypatch.setattr(ledger_sync, "SAVING_SHARE", 1e-9)
    monkeypatch.setattr(ledger_sync, "LONGEST_BETWEEN_SAVES", 3600)
    monkeypatch.setattr(ledger_sync, "MOST_ROWS_HELD_BACK", 50)
    monkeypatch.setattr(ledger_sync, "WAIT_FOR_A_SAVE", 20)
    observer = observe(str(tmp_path / "ledger.db"))
    observer.ledger_sync.save_now()
    return observer


def test_a_few_rows_wait_and_many_do_not(resting, monkeypatch):
    answers, can_wait = [], resting.ledger_sync._can_wait
    resting.tell([started("first", time.time())])
    monkeypatch.setattr(resting.ledger_sync, "_can_wait", lambda: answers.append(can_wait()) or answers[-1])
    wait_for(lambda: len(answers) > 1, "two chances to save", every=0.01)
    assert resting.engine.unsaved_rows
    resting.tell(started(f"job_{number}", time.time()) for number in range(50))
    wait_for(lambda: resting.engine.unsaved_rows < 50, "a save", every=0.01)


def test_a_new_count_is_saved_at_once(resting):
    assert resting.tell(incident()).engine.deaths()
    assert not resting.engine.has_unsaved_counts
