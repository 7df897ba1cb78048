"""A PostgreSQL server on the host, which pods can reach."""

import secrets
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests import servers
from tests.programs import wait_for


class Postgres(servers.Postgres):
    """Also listens on the given address, where it asks for a password. `url()` works from pods and from the host."""

    def __init__(self, address):
        super().__init__(Path(tempfile.mkdtemp(prefix="postgres-")))
        self._address = address
        self._password = secrets.token_hex(8)
        with (self._home / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all all scram-sha-256\n")
        self.start()
        with psycopg.connect(super().url()) as connection:
            connection.execute(f"ALTER USER postgres PASSWORD '{self._password}'")

    def url(self, database="postgres"):
        return f"postgresql://postgres:{self._password}@{self._address}:{self.port}/{database}"

    def start(self):
        if self._process is None:
            addresses = f"{servers.HOST},{self._address}"
            self._process = self._spawn("postgres", "-h", addresses, "-p", str(self.port), "-k", "", "-F")
            wait_for(lambda: self._answers_at(servers.Postgres.url(self)), "PostgreSQL to start")

    def crash(self):
        """Stops it with no checkpoint and no goodbye to its clients."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def close(self):
        self.crash()
        shutil.rmtree(self._home)

    def diagnostics(self):
        yield "postgres", self.log()[-3000:]

    def _answers_at(self, url):
        assert self._process.poll() is None, self.log()
        with suppress(psycopg.OperationalError), psycopg.connect(url, connect_timeout=5):
            return True
        return False
