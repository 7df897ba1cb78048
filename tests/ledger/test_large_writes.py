"""A large backlog is written in parts, so that it needs little memory."""

import time

import pytest

from restart_loss.evidence import Workload
from restart_loss.ledger.ledger import Ledger
from restart_loss.service import ledger_sync
from tests.ledger.observer import process, started


@pytest.mark.parametrize("failing", [None, 2])
def test_a_backlog_is_written_whole_in_parts_though_one_fails(observe, url, monkeypatch, failing):
    monkeypatch.setattr(ledger_sync, "MOST_ROWS_HELD_BACK", 50)
    sizes, store = [], Ledger._store

    def noting(self, execute, entries, *rest):
        sizes.append(len(entries))
        if len(sizes) == failing:
            raise OSError("the disk is full")
        store(self, execute, entries, *rest)

    now, evidence = time.time(), []
    for name in (f"agent-{number}" for number in range(20)):
        workload = Workload("shop", "Deployment", name)
        evidence += [process(name, now, workload), *(started(f"{name}/{n}", now, name, workload) for n in range(20))]
    writer = observe(url).saved()
    monkeypatch.setattr(Ledger, "_store", noting)
    writer.tell(evidence).saved().stop()
    assert sum(sizes) > 400
    assert max(sizes) < 200
    assert len(observe(url).runs()) == 400
