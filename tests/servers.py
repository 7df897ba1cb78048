"""Throw-away real servers on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

from tests.programs import require, wait_for

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Postgres:
    """Keeps its port and its data across `stop` and `start`. The user `postgres` needs no password."""

    def __init__(self, home):
        self.port = free_port()
        self._home = home
        self._process = None
        self._numbers = count(1)
        self._identity = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self._identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        assert self._spawn("initdb", *options).wait() == 0, self.log()

    def url(self, database="postgres"):
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        if self._process is None:
            self._process = self._spawn("postgres", "-h", HOST, "-p", str(self.port), "-k", "", "-F", "-B", "16MB")
            wait_for(self._answers, "PostgreSQL to start", every=0.03)

    def stop(self):
        """Cuts the open connections, and returns once the port is closed."""
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
            self._process = None

    def log(self):
        return (self._home / "log").read_text()

    def _spawn(self, program, *arguments):
        command = [require(program), "-D", self._home / "data", *arguments]
        with (self._home / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self._home, stdout=log, stderr=log, **self._identity)

    def _answers(self):
        assert self._process.poll() is None, self.log()
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres():
    """A running `Postgres`. Starting one takes about a second, so share it and give each test a `new_database`."""
    home = Path(tempfile.mkdtemp(prefix="postgres-"))  # Not tmp_path, which only its owner may enter.
    try:
        server = Postgres(home)
        try:
            server.start()
            yield server
        finally:
            server.stop()
    finally:
        shutil.rmtree(home, ignore_errors=True)
