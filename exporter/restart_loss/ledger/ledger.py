"""Reads and writes the ledger's entries, each of which is one fact or the events of one run.

Writers take turns, and each merges what the others wrote into what it writes. So overwriting an entry never loses
anything, and writing the same evidence twice changes nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

import msgspec

from restart_loss import stored_evidence
from restart_loss.engine.workload_state import Entry
from restart_loss.evidence import Evidence, Process, Workload
from restart_loss.interning import intern_strings
from restart_loss.ledger import sqlite
from restart_loss.ledger.backend import Backend, Execute
from restart_loss.ledger.bodies import set_aside
from restart_loss.ledger.sqlite_files import SqliteFiles

LONGEST_KEY = 300
ROWS_AT_ONCE = 256
# Many rows go in one statement, since each statement waits for the interpreter's lock again, or for the network.
# A few sizes are enough, and they stay prepared.
ROWS_IN_A_STATEMENT = (128, 16, 4, 1)
CLOCKS_DIFFER = 60.0


Absorb = Callable[[list[Evidence]], None]
_Where = tuple[str, ...]  # An entry's namespace, kind, name and key.

_WRITE = (
    "INSERT INTO restart_loss_entries (namespace, kind, name, key, serial, body) VALUES {}"
    " ON CONFLICT (namespace, kind, name, key) DO UPDATE SET serial = excluded.serial, body = excluded.body"
)
_JOIN = "INSERT INTO restart_loss_members (namespace, group_name, kind, name) VALUES {} ON CONFLICT DO NOTHING"
# Without the inner SELECT, SQLite would scan the whole table.
_DELETE = "DELETE FROM restart_loss_entries WHERE (namespace, kind, name, key) IN (SELECT * FROM (VALUES {}) AS gone)"


@dataclass(frozen=True)
class Scope:
    """The part of a ledger that one exporter reads."""

    name: str
    namespaces: tuple[str, ...] = ()  # Empty for all.
    workload: Workload | None = None  # If set, only this workload and its group are read.
    group: str = ""  # The group of `workload`, if it has one.
    some_pods: bool = False  # Only some of the pods in this scope are watched.


@dataclass(frozen=True)
class _Position:
    """How far a ledger has been read."""

    birthmark: str = ""
    serial: int = 0
    workloads: frozenset[Workload] = frozenset()


class Ledger:
    """One thread at a time may use it."""

    def __init__(
        self,
        url: str,
        scope: Scope,
        drop: Callable[[str, int], None],
        absorbing: AbstractContextManager[object] | None = None,
    ) -> None:
        """`absorbing` is a lock held across all the batches of one read, so that a partial read is never judged."""
        self._database = _open(url)
        self.shown, self.is_shared = self._database.shown, self._database.is_shared
        self.has_lost_entries = False  # The database was recreated or restored. Cleared by whoever rewrites them.
        self._scope = scope
        self._drop = drop
        self._absorbing = absorbing or nullcontext()
        self._migrated = False
        self._files: SqliteFiles | None = None
        self._position = _Position()

    def close(self) -> None:
        """It opens again when it is next used."""
        files, self._files, self._migrated = self._files, None, False
        self._database.close()
        if files:
            files.remove_orphans()

    def reopen_if_replaced(self) -> bool:
        """Returns whether one of SQLite's files is no longer the one that was opened."""
        if self._files is None or self._files.are_in_place:
            return False
        self.close()
        self._position, self.has_lost_entries = _Position(), True
        return True

    def last_watched_at(self) -> float | None:
        with self._transaction() as execute:
            found = list(execute("SELECT seen_at FROM restart_loss_watches WHERE scope = ?", (self._scope.name,)))
            return float(found[0][0]) if found else None

    def read(self, absorb: Absorb) -> None:
        """Passes whatever was written since the last call to `absorb`, in batches."""
        with self._transaction() as execute:
            ((birthmark, serial),) = execute("SELECT birthmark, serial FROM restart_loss_head")
            position = self._current_position(execute, birthmark, serial)
            bodies = set_aside(row[-1] for row in self._rows_up_to(execute, position))
        # Only now, so that the engine never waits for the database, and a read that fails delivers nothing.
        self._deliver(bodies, absorb)
        self._position = position

    def write(self, absorb: Absorb, take: Callable[[], Sequence[Entry]], watched_at: float | None) -> None:
        """Writes the entries that `take` returns, and then passes what other exporters wrote to `absorb`.

        Both may wait for the engine, so neither is called during the turn, for which every other writer waits.
        """
        # In the order of the table, each page is written once. That more than halves the cost.
        changed = [entry for _, own in groupby(take(), itemgetter(0)) for entry in sorted(own, key=itemgetter(1))]
        with self._transaction() as execute:
            turn = "UPDATE restart_loss_head SET serial = serial + 1 RETURNING birthmark, serial"
            ((birthmark, serial),) = execute(turn)
            position = self._current_position(execute, birthmark, serial - 1)
            unread: dict[_Where, str] = {}
            bodies = set_aside(_noting_overwritten(self._rows_up_to(execute, position), changed, unread))
            for first in range(0, len(changed), ROWS_AT_ONCE):
                self._store(execute, changed[first : first + ROWS_AT_ONCE], unread, serial)
            if watched_at is not None:
                execute("DELETE FROM restart_loss_watches WHERE scope = ?", (self._scope.name,))
                execute("INSERT INTO restart_loss_watches VALUES (?, ?)", (self._scope.name, watched_at))
        self._deliver(bodies, absorb)
        self._position = replace(position, serial=serial)

    def hold_lease(self, name: str, holder: str, now: float, seconds: float) -> bool:
        """Takes or renews a lease, unless another holder's is still running. One from the far future is not."""
        with self._transaction() as execute:

            def is_taken() -> bool:
                held = list(execute("SELECT holder, until FROM restart_loss_leases WHERE name = ?", (name,)))
                return any(other != holder and now < until < now + seconds + CLOCKS_DIFFER for other, until in held)

            if is_taken():  # The usual answer, which needs no turn.
                return False
            execute("UPDATE restart_loss_head SET serial = serial")
            if is_taken():
                return False
            execute("DELETE FROM restart_loss_leases WHERE name = ?", (name,))
            execute("INSERT INTO restart_loss_leases VALUES (?, ?, ?)", (name, holder, now + seconds))
            return True

    @contextmanager
    def _transaction(self) -> Iterator[Execute]:
        try:
            if not self._migrated:
                self._database.migrate()
                self._migrated = True
                if self._database.file:
                    self._files = SqliteFiles(self._database.file)
            with self._database.transaction() as execute:
                yield execute
        except Exception:
            # The file may be replaced, or the server rebuilt, before the next try.
            self.close()
            raise

    def _current_position(self, execute: Execute, birthmark: str, serial: int) -> _Position:
        own, group = self._scope.workload, self._scope.group
        if (birthmark, serial) == (self._position.birthmark, self._position.serial):
            return self._position
        if self._position.birthmark and (birthmark != self._position.birthmark or serial < self._position.serial):
            self._position, self.has_lost_entries = _Position(), True
        workloads = {own} if own else set()
        if own and group:
            joined = "SELECT namespace, kind, name FROM restart_loss_members WHERE namespace = ? AND group_name = ?"
            workloads |= {Workload(*row) for row in execute(joined, (own.namespace, _storable(group)))}
        return _Position(birthmark, serial, frozenset(workloads))

    def _rows_up_to(self, execute: Execute, position: _Position) -> Iterable[Sequence[str]]:
        known = self._position
        if position == known:
            return ()
        query, values = "SELECT namespace, kind, name, key, body FROM restart_loss_entries WHERE TRUE", list[object]()
        if namespaces := self._scope.namespaces:
            query += f" AND namespace IN {_marks(len(namespaces))}"
            values += namespaces
        if position.workloads:
            query += f" AND (kind, name) IN (VALUES {_marks(2, len(position.workloads))})"
            values += (part for workload in position.workloads for part in (workload.kind, workload.name))
        # A workload that has just joined the group brings entries from before.
        if known.serial and position.workloads <= known.workloads:
            query += " AND serial > ?"
            values.append(known.serial)
        return self._database.stream(execute, query, values)

    def _deliver(self, bodies: Iterable[str], absorb: Absorb) -> None:
        remaining = iter(bodies)
        if batch := list(islice(remaining, ROWS_AT_ONCE)):
            with self._absorbing:
                while batch:
                    absorb(self._evidence_in(batch))
                    batch = list(islice(remaining, ROWS_AT_ONCE))

    def _evidence_in(self, bodies: list[str]) -> list[Evidence]:
        evidence: list[Evidence] = []
        for body in bodies:
            try:
                evidence += stored_evidence.decode(body)
            except (msgspec.DecodeError, TypeError):
                self._drop("unreadable_ledger_entry", 1)
        return intern_strings(evidence)

    def _store(self, execute: Execute, changed: Sequence[Entry], unread: dict[_Where, str], serial: int) -> None:
        written: dict[_Where, tuple[object, ...]] = {}  # PostgreSQL refuses a statement that writes a row twice.
        deleted, joined = [], set()
        for workload, key, evidence in changed:
            try:
                where = _where(workload, key)
                if unread and where in unread:
                    evidence = _merged(evidence, unread[where])
                if evidence:
                    written[where] = (*where, serial, stored_evidence.encode(evidence).decode())
                    if type(first := evidence[0]) is Process and first.group:
                        joined.add((workload.namespace, _storable(first.group), workload.kind, workload.name))
                else:
                    deleted.append(where)
            except UnicodeEncodeError:
                self._drop("unstorable_entry", 1)
        _for_rows(execute, _WRITE, list(written.values()))
        _for_rows(execute, _JOIN, list(joined))
        _for_rows(execute, _DELETE, deleted)


def _open(url: str) -> Backend:
    if path := sqlite.path_in(url):
        return sqlite.Sqlite(path)
    from restart_loss.ledger.postgresql import Postgresql

    return Postgresql(url)


def _noting_overwritten(
    rows: Iterable[Sequence[str]], changed: Sequence[Entry], overwritten: dict[_Where, str]
) -> Iterator[str]:
    """Yields each row's body, and keeps in `overwritten` those of the entries that are about to be written."""
    own: set[_Where] | None = None
    for row in rows:
        if own is None:  # Most writes find no rows.
            own = set()
            for workload, key, _ in changed:
                with suppress(UnicodeEncodeError):  # It is counted when it is stored.
                    own.add(_where(workload, key))
        if (where := tuple(row[:-1])) in own:
            overwritten[where] = row[-1]
        yield row[-1]


def _where(workload: Workload, key: str) -> _Where:
    return workload.namespace, workload.kind, workload.name, _storable(key)


def _for_rows(execute: Execute, statement: str, rows: Sequence[Sequence[object]]) -> None:
    done = 0
    for size in ROWS_IN_A_STATEMENT:
        while len(rows) - done >= size:
            execute(statement.format(_marks(len(rows[0]), size)), list(chain.from_iterable(rows[done : done + size])))
            done += size


def _marks(columns: int, rows: int = 1) -> str:
    return ", ".join([f"({', '.join('?' * columns)})"] * rows)


def _merged(own: tuple[Evidence, ...], body: str) -> tuple[Evidence, ...]:
    try:
        others = stored_evidence.decode(body)
    except (msgspec.DecodeError, TypeError):
        return own  # It is counted when it is delivered.
    merged: dict[tuple[type, str], Any] = {}
    for item in (*own, *others):
        known = merged.get(key := (type(item), item.key))
        merged[key] = known.merge(item) if known else item
    return tuple(merged.values())


def _storable(key: str) -> str:
    """Hashes a key that is long or unprintable: PostgreSQL refuses a NUL in text, and a long key in an index."""
    return key if len(key) <= LONGEST_KEY and key.isprintable() else "#" + sha256(key.encode()).hexdigest()
