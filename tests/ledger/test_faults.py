"""A ledger that fails gives one clear line and a health metric, stops no judging, and loses nothing."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from restart_loss import supervisor
from restart_loss.errors import UserError
from restart_loss.ledger import backend, database, sqlite
from restart_loss.ledger.ledger import Ledger
from restart_loss.service import ledger_sync
from tests.ledger.observer import incident, started
from tests.ledger.test_sync import execute
from tests.programs import wait_for


@pytest.fixture
def path(sqlite_url):
    return Path(sqlite_url.removeprefix("sqlite:///"))


def assert_down(observer, caplog, fix):
    assert observer.problem().endswith(fix)
    assert observer.metric("restart_loss_source_up", "ledger") == 0
    assert observer.metric("in_flight_state_loss_count") == 1
    assert [line for line in caplog.messages if "ledger" in line] == [observer.problem()]
    assert "\n" not in observer.problem()


def test_locked(sqlite_url, path, observe, caplog, monkeypatch):
    monkeypatch.setattr(backend, "TIMEOUT", 0.05)
    observer = observe(sqlite_url)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_down(observer.tell(incident()), caplog, "end the program that holds it")
    observer.saved().stop()
    assert observer.metric("restart_loss_source_up", "ledger") == 1
    assert observe(sqlite_url).evidence() == observer.evidence()


@pytest.mark.parametrize("damage", ["other_file", "bad_pages"])
def test_damaged(sqlite_url, path, observe, caplog, damage):
    if damage == "other_file":
        path.write_text("Somebody's notes.\n" * 500)
    else:
        observe(sqlite_url).tell(started(f"job_{n}", time.time()) for n in range(500)).stop()
        wait_for(lambda: not path.with_name("ledger.db-wal").exists(), "the file to be closed", every=0.01)
        whole = path.read_bytes()
        path.write_bytes(whole[:8192] + b"\xff" * (len(whole) - 8192))
    before = path.read_bytes()
    observer = observe(sqlite_url).tell(incident())
    assert_down(observer, caplog, "move the file away to start a new ledger")
    assert path.read_bytes() == before

    path.rename(path.with_name("damaged.db"))
    observer.saved().stop()
    assert observe(sqlite_url).evidence() == observer.evidence()


def test_full(sqlite_url, observe, caplog, monkeypatch):
    connect, pages = sqlite.connect, [40]

    def on_a_small_disk(path):
        connection = connect(path)
        connection.execute(f"PRAGMA max_page_count={pages[0]}")
        return connection

    monkeypatch.setattr(sqlite, "connect", on_a_small_disk)
    observer = observe(sqlite_url).tell(incident()).saved()
    stored = execute(sqlite_url, "SELECT * FROM restart_loss_entries")
    observer.tell(started(f"job_{n}", time.time()) for n in range(2000))
    assert_down(observer, caplog, "free some space, or lower retention_hours")
    assert execute(sqlite_url, "SELECT * FROM restart_loss_entries") == stored

    pages[0] = 10_000
    observer.saved().stop()
    assert observe(sqlite_url).evidence() == observer.evidence()


def test_the_backlog_is_bounded_and_written_when_the_server_is_back(server, postgres_url, observe):
    observer = observe(postgres_url, max_sightings=1000)
    server.stop()
    assert observer.problem().endswith("check that it is up and reachable")
    observer.tell(started(f"job_{n}", time.time() - 3600) for n in range(3000)).tell(incident())
    late = observe(postgres_url).tell([started("job_of_a_late_starter", time.time())])
    assert observer.metric("in_flight_state_loss_count") == 1
    assert len(observer.runs()) <= 1000
    assert observer.metric("restart_loss_dropped_total", "runs") >= 2000

    server.start()
    for each in (late, observer) * 3:  # Each counts the other's runs on the tick after it has read them.
        each.saved()
    assert {"job_lost", "job_open", "job_of_a_late_starter"} <= observer.runs()
    assert observe(postgres_url).evidence() == observer.evidence() == late.saved().evidence()


@pytest.mark.parametrize("how", ["made anew", "restored"])
def test_a_database_that_lost_its_rows_is_filled_again(postgres_url, observe, how):
    observer = observe(postgres_url).tell(incident()).saved()
    if how == "made anew":
        execute(postgres_url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    else:
        execute(postgres_url, "UPDATE restart_loss_head SET serial = 0; DELETE FROM restart_loss_entries")
    observer.saved().saved().stop()
    assert observe(postgres_url).evidence() == observer.evidence()


@pytest.mark.parametrize("what", ["file", "wal", "shm", "folder", "moved away", "another ledger"])
def test_a_file_that_is_deleted_or_replaced_is_written_again(tmp_path, observe, caplog, what):
    path, other = tmp_path / "data/ledger.db", tmp_path / "other.db"
    observe(str(other)).tell([started("job_of_another_ledger", time.time())]).stop()
    wait_for(lambda: not Path(f"{other}-wal").exists(), "the file to be closed", every=0.01)
    observer = observe(str(path)).tell(incident()).saved()
    with observer.ledger_sync._using:
        {
            "file": path.unlink,
            "wal": Path(f"{path}-wal").unlink,
            "shm": Path(f"{path}-shm").unlink,
            "folder": lambda: shutil.rmtree(path.parent),
            "moved away": lambda: path.parent.rename(tmp_path / "old"),
            "another ledger": lambda: other.replace(path),
        }[what]()
    wait_for(lambda: "was deleted or replaced" in caplog.text, "a line in the log", every=0.01)
    observer.saved().saved()  # The other ledger's run is counted on the tick after it was read.
    assert observer.metric("restart_loss_source_up", "ledger") == 1
    assert execute(str(path), "PRAGMA integrity_check") == [("ok",)]
    assert observe(str(path)).evidence() == observer.evidence()  # While the first is open, as after a SIGKILL.
    assert caplog.text.count("was deleted or replaced") == 1


def test_no_password_is_shown(postgres_url, observe):
    url = postgres_url.replace("postgres@", "postgres:hunter2@") + "_missing?password=hunter2"
    problem = observe(url).problem()
    assert problem.endswith("create it, or correct the URL")
    assert "hunter2" not in problem


@pytest.mark.parametrize("url", ["", "mysql://me:hunter2@db/app", "host=db password=hunter2", "postgres://db:port/x"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UserError, match="sqlite:///") as refusal:
        database.parse_url(url)
    assert "hunter2" not in str(refusal.value)


def test_a_bug_is_not_blamed_on_the_database(sqlite_url, observe, caplog, monkeypatch):
    observer = observe(sqlite_url)
    monkeypatch.setattr(supervisor, "_logged_at", {})
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "_store", lambda *_: {}["bug"])
        assert "internal error" in observer.tell(incident()).problem()
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [KeyError]
    observer.saved().stop()
    assert observe(sqlite_url).evidence() == observer.evidence()


def test_a_ledger_that_was_stopped_is_not_made_again(tmp_path, caplog, observe, monkeypatch):
    observer = observe(str(tmp_path / "data/ledger.db")).tell(incident()).saved()
    sync, closed = observer.ledger_sync, []
    await_round, close = sync._await_round, sync._ledger.close

    def remove_after_the_last_save(seconds):
        await_round(seconds)
        shutil.rmtree(tmp_path / "data", ignore_errors=True)

    monkeypatch.setattr(ledger_sync, "SAVE_EVERY", 60)
    monkeypatch.setattr(sync, "_await_round", remove_after_the_last_save)
    monkeypatch.setattr(sync._ledger, "close", lambda: closed.append(close()))
    sync.stop()
    wait_for(lambda: closed, "the ledger to be closed", every=0.01)
    monkeypatch.setattr(sync, "_await_round", lambda _: None)
    assert "was deleted" not in caplog.text
    assert not (tmp_path / "data").exists()
