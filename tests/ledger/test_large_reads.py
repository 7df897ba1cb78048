"""A large ledger is read with little memory, as of one moment, and whole or not at all."""

import tracemalloc
from contextlib import closing

import pytest
from msgspec.structs import replace

from restart_loss import stored_evidence
from restart_loss.engine.workload_state import Entry
from restart_loss.evidence import CounterIncrement, RunDetails, Suspicion, Verdict, WorkLost
from restart_loss.interning import intern_strings
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.ledger import bodies, postgresql
from restart_loss.ledger import ledger as ledger_module
from restart_loss.ledger.backend import ServerError
from restart_loss.ledger.ledger import Ledger
from tests.ledger.observer import AGENT, EVERYTHING, started

RUNS = [f"job_{number}" for number in range(10)]


def write(url, runs, process="old"):
    entries = [Entry(AGENT, f"run/{run}", (started(run, 1.0, process),)) for run in runs]
    with closing(Ledger(url, EVERYTHING, print)) as ledger:
        ledger.read(lambda _: None)
        ledger.write(print, lambda: entries, None)


@pytest.fixture
def after_a_page(monkeypatch):
    """Calls a function once, when the first of several pages has been read."""
    monkeypatch.setattr(postgresql, "ROWS_IN_A_PAGE", 2)

    def arrange(act):
        def interrupted(rows):
            monkeypatch.setattr(ledger_module, "set_aside", bodies.set_aside)
            yield next(rows)
            act()
            yield from rows

        monkeypatch.setattr(ledger_module, "set_aside", lambda rows: bodies.set_aside(interrupted(rows)))

    return arrange


def test_a_write_between_pages_comes_whole_with_the_next_read(postgres_url, after_a_page):
    write(postgres_url, RUNS)
    first, second = [], []
    after_a_page(lambda: write(postgres_url, [RUNS[0], RUNS[-1], "added"], "new"))
    with closing(Ledger(postgres_url, EVERYTHING, print)) as ledger:
        ledger.read(first.extend)
        ledger.read(second.extend)
    assert sorted((event.run, event.process) for event in first) == [(run, "old") for run in RUNS]
    assert sorted((event.run, event.process) for event in second) == [(r, "new") for r in ("added", "job_0", "job_9")]


def test_a_read_that_breaks_delivers_nothing_and_is_made_again(server, postgres_url, after_a_page, monkeypatch):
    monkeypatch.setattr(ledger_module, "ROWS_AT_ONCE", 1)
    write(postgres_url, RUNS)
    found = []
    after_a_page(server.stop)
    with closing(Ledger(postgres_url, EVERYTHING, print)) as ledger:
        with pytest.raises(ServerError):
            ledger.read(found.extend)
        assert not found
        server.start()
        ledger.read(found.extend)
    assert sorted(event.run for event in found) == RUNS


@pytest.mark.parametrize("by_a_write", [False, True])
def test_the_rows_are_never_all_in_memory(url, by_a_write):
    runs, process, batches = 8000, "x" * 2000, []
    write(url, map(str, range(runs)), process)
    with closing(Ledger(url, EVERYTHING, print)) as ledger:
        ledger.last_watched_at()

        def absorb(evidence):
            batches.append(len(evidence))

        tracemalloc.start()
        try:
            ledger.write(absorb, list, None) if by_a_write else ledger.read(absorb)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert sum(batches) == runs
    assert peak < runs * len(process) / 2


def lost(run):
    return Verdict(AGENT, 9.5, run, "death", 5.5, "lost", "crash", "It is gone.", run, 9.5, work_lost=WorkLost(2.5))


def decoded(*evidence):
    return stored_evidence.decode(stored_evidence.encode(evidence))


@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (lambda run: replace(started(run, 1.0), about=RunDetails(from_pattern=True)), "process about"),
        (lost, "at death died_at reason revised_at work_lost"),
        (lambda run: Suspicion(AGENT, 9.5, "death", 5.5, run, "Lines are missing.", 9.5), "at death died_at reason"),
        (lambda run: CounterIncrement(AGENT, 5.5, "runs", run, ("lost", "crash"), 9.5), "at labels counted_at"),
    ],
)
def test_loaded_evidence_shares_what_is_equal(make, fields):
    one, other = intern_strings(decoded(make("job_1"), make("job_2")))
    assert [one, other] == [make("job_1"), make("job_2")]
    assert [name for name in ("workload", *fields.split()) if getattr(one, name) is not getattr(other, name)] == []


def test_sharing_does_not_change_how_evidence_is_stored():
    increments = [CounterIncrement(AGENT, 1.0, "runs", "job", (), 1.0)]  # Its amount is the integer 1.
    assert stored_evidence.encode(intern_strings(decoded(*increments))) == stored_evidence.encode(increments)


def test_a_loaded_verdict_shares_the_id_of_its_run():
    (event,), (verdict,), index = decoded(started("job_1", 1.0)), decoded(lost("job_1")), EvidenceIndex()
    index.add_run_event(event)
    index.add_fact(verdict)
    assert verdict.run is verdict.root is next(iter(index.verdicts_on)) is event.run
