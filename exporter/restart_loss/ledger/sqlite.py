"""A ledger in SQLite. It does without SQLAlchemy, which would take a tenth of a sidecar's memory."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from restart_loss.ledger import backend
from restart_loss.ledger.version import VERSION, VERSION_TABLE

IN_MEMORY = ":memory:"
_URL = re.compile(r"sqlite(?:\+\w+)?://(?:/([^?]*))?(?:\?.*)?", re.DOTALL)

# What schema.py describes. A test compares the two.
_TABLES = (
    """CREATE TABLE restart_loss_entries (
        namespace TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL,
        serial BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (namespace, kind, name, key)) WITHOUT ROWID""",
    "CREATE INDEX ix_restart_loss_entries_serial ON restart_loss_entries (serial)",
    "CREATE TABLE restart_loss_head (id INTEGER NOT NULL PRIMARY KEY, birthmark TEXT NOT NULL, serial BIGINT NOT NULL)",
    """CREATE TABLE restart_loss_members (
        namespace TEXT NOT NULL, group_name TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        PRIMARY KEY (namespace, group_name, kind, name))""",
    "CREATE TABLE restart_loss_watches (scope TEXT NOT NULL PRIMARY KEY, seen_at DOUBLE NOT NULL)",
    "CREATE TABLE restart_loss_leases (name TEXT NOT NULL PRIMARY KEY, holder TEXT NOT NULL, until DOUBLE NOT NULL)",
    f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)",
)


def path_in(location: str) -> str | None:
    """Takes a URL as applications write it, or a plain path. None for anything that is not SQLite."""
    text = location.strip()
    if "://" not in text and "=" not in text and "@" not in text and text:
        return text
    url = _URL.fullmatch(text)
    return unquote(url[1] or IN_MEMORY) if url else None


def connect(path: str) -> sqlite3.Connection:
    if path != IN_MEMORY:
        _create_private(Path(path))
    connection = sqlite3.connect(path, backend.TIMEOUT, isolation_level=None, check_same_thread=False)
    try:
        # For a new file. With the default size, each row over 1,000 bytes would take a further page of its own.
        connection.execute("PRAGMA page_size=16384")
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA wal_autocheckpoint=250")  # Pages, so 4 MiB.
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute("PRAGMA cache_size=-512")  # In KiB. The system caches the file too.
        connection.execute("PRAGMA journal_size_limit=8388608")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


class Sqlite:
    is_shared = False

    def __init__(self, path: str) -> None:
        self.shown = f"sqlite:///{path}"
        self.file = None if path == IN_MEMORY else Path(path)
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def migrate(self) -> None:
        with self.transaction() as execute:
            if not list(execute("SELECT 1 FROM sqlite_master WHERE name = ?", (VERSION_TABLE,))):
                for statement in _TABLES:
                    execute(statement)
                execute("INSERT INTO restart_loss_head VALUES (1, ?, 0)", (uuid4().hex,))
                execute(f"INSERT INTO {VERSION_TABLE} VALUES (?)", (VERSION,))
            is_current = list(execute(f"SELECT version_num FROM {VERSION_TABLE}")) == [(VERSION,)]
        if not is_current:
            from restart_loss.ledger.migrate import migrate_sqlite

            migrate_sqlite(self._path)

    @contextmanager
    def transaction(self) -> Iterator[backend.Execute]:
        connection = self._connection = self._connection or connect(self._path)
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            yield connection.execute

    def stream(self, execute: backend.Execute, query: str, values: Sequence[object]) -> Iterable[Sequence[Any]]:
        return execute(query, values)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def _create_private(path: Path) -> None:
    """Creates the file closed to other users, because it holds run ids, and a session's id can be a credential."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o660))
