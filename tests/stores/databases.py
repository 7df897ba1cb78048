"""Databases for the tests: restored dumps, and a MariaDB server."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pymysql

from tests.programs import require, wait_for
from tests.servers import HOST, free_port

DUMPS = Path(__file__).parent / "dumps"
# What each job wrote to a journal of its own. The jobs ran in the zone Asia/Tokyo.
TRUTH = json.loads((DUMPS / "truth.json").read_text())
JUST_AFTER_THE_DUMPS = 1798166700.0


def restore(name, url):
    execute(url, gzip.decompress((DUMPS / f"{name}.sql.gz").read_bytes()).decode())
    return url


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(script)


@contextmanager
def mariadb():
    """Gives an open connection as root, which needs no password."""
    home, port = Path(tempfile.mkdtemp(prefix="mariadb-")), free_port()
    small = ["--no-defaults", f"--datadir={home}", "--user=root", "--innodb-log-file-size=4M", "--skip-name-resolve"]
    install = [require("mariadb-install-db"), *small, "--auth-root-authentication-method=normal", "--skip-test-db"]
    serve = [require("mariadbd"), *small, f"--bind-address={HOST}", f"--port={port}", f"--socket={home}/socket"]

    def connect():
        assert server.poll() is None, "MariaDB did not start"
        with suppress(pymysql.OperationalError):
            return pymysql.connect(host=HOST, port=port, user="root", autocommit=True)

    try:
        subprocess.run([*install, "--innodb-flush-method=nosync"], check=True, capture_output=True)
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL) as server:
            try:
                with wait_for(connect, "MariaDB to start") as connection:
                    yield connection
            finally:
                server.kill()
    finally:
        shutil.rmtree(home, ignore_errors=True)
