"""The checks that need no cluster. tests/cluster/test_install.py has the others."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from restart_loss.config.stores import StoreSettings
from restart_loss.evidence import Workload
from restart_loss.install.doctor.all_checks import SIDECAR_LEDGER
from restart_loss.install.doctor.storage import check_ledger, check_store
from restart_loss.install.doctor.visibility import check_visibility
from restart_loss.ledger.database import open_engine, parse_url
from restart_loss.ledger.migrate import migrate
from restart_loss.service.sidecar.main import DEFAULTS
from tests.programs import ROOT
from tests.replaying import load, replay
from tests.servers import free_port, postgres


def made(location):
    engine = open_engine(parse_url(str(location)))
    with engine.begin() as connection:
        migrate(connection)
    engine.dispose()
    return str(location)


def test_it_makes_no_ledger(tmp_path):
    assert check_ledger(str(tmp_path / "new/ledger.db")).text == "it can be created"
    assert not list(tmp_path.iterdir())
    assert DEFAULTS["ledger"].get_secret_value() == SIDECAR_LEDGER


def test_each_fault_of_a_sqlite_ledger_has_its_fix(tmp_path):
    path = made(tmp_path / "ledger.db")
    assert check_ledger(path).text == "it can be read and written"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE restart_loss_version SET version_num = '999'")
    (tmp_path / "notes").write_text("This is no database. " * 100)
    for location, fix in {
        path: "upgrade restart-loss",
        str(tmp_path / "notes"): "move the file away",
        str(tmp_path / "notes/ledger.db"): "a writable volume",
        "mysql://host/db": "use sqlite:/// or postgresql://",
    }.items():
        finding = check_ledger(location)
        assert finding.status == "fault"
        assert fix in finding.text


def test_a_postgresql_ledger():
    with postgres() as server:
        url = server.new_database()
        assert check_ledger(url).text == "its tables can be created"
        with psycopg.connect(url, autocommit=True) as connection:
            assert connection.execute("SELECT to_regclass('restart_loss_head')").fetchone() == (None,)
            assert check_ledger(made(url)).status == "ok"
            connection.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
        finding = check_ledger(url.replace("postgres@", "reader:hunter2@"))
    assert "let this user create and write it" in finding.text
    assert "hunter2" not in str(finding)


def test_a_store_is_read_and_bound(tmp_path):
    path = tmp_path / "jobs.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE jobs (id TEXT PRIMARY KEY, state TEXT, started_at REAL)")
        connection.execute("INSERT INTO jobs VALUES ('a', 'running', 1700000000)")
    api, worker = (Workload("jobs", "Deployment", name) for name in ("api", "worker"))

    def findings(*watched, table="jobs"):
        return list(check_store("jobs", StoreSettings(url=f"sqlite:///{path}", table=table), watched))

    read, *_, bound = findings(api)
    assert (read.status, bound.status) == ("ok", "ok")
    assert read.text.endswith("with 1 recent run")
    assert str(api) in bound.text
    assert findings(api, worker)[-1].text.endswith("set `workload` and `namespace`")
    assert [finding.status for finding in findings(api, table="job")] == ["fault"]


@pytest.mark.parametrize(
    ("recording", "status", "words"),
    [
        ("incidents/four-outcomes", "ok", "starts, ends and checkpoints of runs"),
        ("incidents/fastapi-uvicorn", "ok", "run ids in requests"),
        ("deaths/crash", "warning", "No job's id has been seen"),
    ],
)
def test_it_says_what_a_workload_yields(recording, status, words):
    workloads = replay(load(ROOT / f"tests/recordings/{recording}.jsonl.gz"))["workloads"]
    (finding,) = check_visibility({"workloads": workloads, "sources_down": [], "watching": True})
    assert finding.status == status
    assert words in finding.text


def test_it_says_why_event_lines_were_not_read_and_repeats_none_of_their_text():
    records = load(ROOT / "tests/logs/unread-line-called-safe.jsonl.gz")
    for record in records:
        if "line" in record:
            record["line"] = record["line"].replace("completed", "s3cret").replace("INFO calling", "s3cret body:")
    workloads = replay(records)["workloads"]
    _, *findings = check_visibility({"workloads": workloads, "sources_down": [], "watching": True})
    assert [finding[:3] for finding in findings] == [("warning", "event lines", "shop/StatefulSet/agent")] * 2
    assert "text from a caller" in findings[0].text
    assert "no known event" in findings[1].text
    assert "s3cret" not in json.dumps([workloads, findings])


def doctor(tmp_path, *arguments, **env):
    command = [sys.executable, "-m", "restart_loss", "doctor", *arguments]
    env |= {"KUBECONFIG": str(tmp_path / "none"), "HOME": str(tmp_path)}
    return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)


def test_one_fault_does_not_hide_the_next(tmp_path):
    result = doctor(tmp_path, "--json", "--ledger", "mysql://x/y", "--api-address", f"127.0.0.1:{free_port()}")
    faults = [finding["check"] for finding in json.loads(result.stdout)["findings"] if finding["status"] == "fault"]
    assert (result.returncode, faults) == (1, ["cluster", "ledger", "evidence"])


def test_a_wrong_setting_is_a_fault(tmp_path):
    result = doctor(tmp_path, RESTART_LOSS_LEGDER="x")
    first, last = result.stdout.splitlines()
    assert first.startswith("FAULT    settings: unknown setting RESTART_LOSS_LEGDER")
    assert (result.returncode, last) == (1, "Faults: 1. Warnings: 0.")
