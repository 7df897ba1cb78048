"""What the ledger needs from a database, and the words for a database's faults."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from restart_loss.errors import UserError

TIMEOUT = 5


class ServerError(Exception):
    """Stands for SQLAlchemy's errors, so that catching them does not import it."""


# What a database that is down, full or misconfigured raises. Any other exception is a bug in this program.
DATABASE_ERRORS = (ServerError, sqlite3.Error, OSError, UserError)

_FIXES = {
    "disk is full": "free some space, or lower retention_hours",
    "no space left": "free some space, or lower retention_hours",
    "disk i/o error": "check that its volume is whole and has space",
    "is locked": "end the program that holds it",
    "lock timeout": "end the session that holds its lock",
    "malformed": "move the file away to start a new ledger",
    "not a database": "move the file away to start a new ledger",
    "unable to open": "give --ledger a path on a volume that can be written",
    "readonly": "give --ledger a path on a volume that can be written",
    "read-only": "give --ledger a place that can be written",
    "permission denied": "let this user create and write it",
    "authentication": "check the user and password in its URL",
    "does not exist": "create it, or correct the URL",
}


class Execute(Protocol):
    """Runs a statement that has a `?` for each value, and returns its rows."""

    def __call__(self, statement: str, values: Sequence[object] = (), /) -> Iterable[Sequence[Any]]: ...


class Backend(Protocol):
    shown: str  # Its URL, without any password.
    is_shared: bool
    file: Path | None

    def migrate(self) -> None: ...
    def transaction(self) -> AbstractContextManager[Execute]: ...
    def stream(self, execute: Execute, query: str, values: Sequence[object]) -> Iterable[Sequence[Any]]:
        """The rows of a query as of one moment, of which few are in memory at a time. Once in a transaction."""

    def close(self) -> None:
        """It opens again when it is next used."""


def describe(shown: str, error: Exception) -> str:
    cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    if isinstance(error, UserError):
        return f"the ledger {shown} cannot be used: {cause}"
    fix = next((fix for words, fix in _FIXES.items() if words in cause.lower()), "check that it is up and reachable")
    return f"the ledger {shown} cannot be used ({cause}): {fix}"
