"""Reads and writes entries.

Writers take turns, and each merges what the others wrote before it writes. So overwriting an entry never loses
anything, and writing the same evidence twice changes nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice

import msgspec
from sqlalchemy import Connection, delete, select, update

from restart_loss.docket.file import Entry
from restart_loss.evidence import Evidence, Workload
from restart_loss.ledger import database
from restart_loss.ledger.migrate import migrate
from restart_loss.ledger.schema import entries, head, leases, watches

LONGEST_KEY = 300
ROWS_AT_ONCE = 2000

_decode = msgspec.json.Decoder(list[Evidence]).decode
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Scope:
    """The part of a ledger that an observer reads."""

    name: str
    namespaces: tuple[str, ...] = ()  # Empty for all.
    workloads: tuple[str, ...] = ()  # By name; empty for all.


class Ledger:
    """One thread at a time may use it."""

    def __init__(self, url: str, scope: Scope, drop: Callable[[str, int], None]) -> None:
        self.url = database.parse_url(url)
        self.is_shared = self.url.get_backend_name() == "postgresql"
        self._scope = scope
        self._drop = drop
        self._engine = database.open_engine(self.url)
        self._migrated = False
        self._read_through = 0

    def close(self) -> None:
        self._engine.dispose()

    def last_watched_at(self) -> float | None:
        with self._transaction() as connection:
            found = connection.scalar(select(watches.c.seen_at).where(watches.c.scope == self._scope.name))
            return None if found is None else float(found)

    def read(self, absorb: Callable[[list[Evidence]], None]) -> None:
        """Hands over, in batches, whatever was written since the last call."""
        with self._transaction() as connection:
            serial = connection.execute(select(head.c.serial)).scalar_one()
            batches = self._rows_up_to(connection, serial)
            # PostgreSQL ends a transaction that waits for its client, and SQLite's rows need not all be in memory.
            for batch in () if self.is_shared else batches:
                absorb(self._evidence_in(batch))
            held = list(batches)
        for batch in held:
            absorb(self._evidence_in(batch))
        self._read_through = serial

    def write(
        self, absorb: Callable[[list[Evidence]], None], take: Callable[[], Sequence[Entry]], watched_at: float | None
    ) -> None:
        """Calls `take` once `absorb` has had everything that the others wrote."""
        with self._transaction() as connection:
            serial = connection.execute(
                update(head).values(serial=head.c.serial + 1).returning(head.c.serial)
            ).scalar_one()
            for batch in self._rows_up_to(connection, serial - 1):
                absorb(self._evidence_in(batch))
            self._store(connection, take(), serial)
            if watched_at is not None:
                connection.execute(delete(watches).where(watches.c.scope == self._scope.name))
                connection.execute(watches.insert().values(scope=self._scope.name, seen_at=watched_at))
        self._read_through = serial

    def hold_lease(self, name: str, holder: str, now: float, seconds: float) -> bool:
        """Takes or renews a lease, unless another holder's is still running."""
        with self._transaction() as connection:
            connection.execute(update(head).values(serial=head.c.serial))
            current = connection.execute(select(leases.c.holder, leases.c.until).where(leases.c.name == name)).first()
            if current and current.holder != holder and current.until > now:
                return False
            connection.execute(delete(leases).where(leases.c.name == name))
            connection.execute(leases.insert().values(name=name, holder=holder, until=now + seconds))
            return True

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            if not self._migrated:
                with self._engine.begin() as connection:
                    migrate(connection)
                self._migrated = True
            with self._engine.begin() as connection:
                yield connection
        except Exception:
            # The file may be replaced, or the server rebuilt, before the next try.
            self._migrated = False
            self._engine.dispose()
            raise

    def _rows_up_to(self, connection: Connection, serial: int) -> Iterator[list[str]]:
        if serial == self._read_through:
            return
        # A serial that went back belongs to a database that was restored or made anew.
        since = self._read_through if serial > self._read_through else 0
        query = select(entries.c.body).where(entries.c.serial > since)
        if self._scope.namespaces:
            query = query.where(entries.c.namespace.in_(self._scope.namespaces))
        if self._scope.workloads:
            query = query.where(entries.c.name.in_(self._scope.workloads))
        bodies = iter(connection.scalars(query))
        while batch := list(islice(bodies, ROWS_AT_ONCE)):
            yield batch

    def _evidence_in(self, bodies: list[str]) -> list[Evidence]:
        evidence: list[Evidence] = []
        for body in bodies:
            try:
                evidence += _decode(body)
            except (msgspec.DecodeError, TypeError):
                self._drop("unreadable_ledger_entry", 1)
        return _sharing_strings(evidence)

    def _store(self, connection: Connection, changed: Sequence[Entry], serial: int) -> None:
        written, deleted = [], []
        for workload, key, evidence in changed:
            try:
                where = (workload.namespace, workload.kind, workload.name, _storable(key))
                if evidence:
                    written.append((*where, serial, _encode(evidence).decode()))
                else:
                    deleted.append(where)
            except UnicodeEncodeError:
                self._drop("unstorable_entry", 1)
        # Plain statements: building parameters through SQLAlchemy costs more than the write.
        mark = "%s" if self.is_shared else "?"
        if written:
            connection.exec_driver_sql(
                f"INSERT INTO {entries.name} (namespace, kind, name, key, serial, body)"
                f" VALUES ({', '.join([mark] * 6)}) ON CONFLICT (namespace, kind, name, key)"
                " DO UPDATE SET serial = excluded.serial, body = excluded.body",
                written,
            )
        if deleted:
            where_all = " AND ".join(f"{column} = {mark}" for column in ("namespace", "kind", "name", "key"))
            connection.exec_driver_sql(f"DELETE FROM {entries.name} WHERE {where_all}", deleted)


def _storable(key: str) -> str:
    """PostgreSQL refuses a NUL in text, and a long key in an index."""
    return key if len(key) <= LONGEST_KEY and key.isprintable() else "#" + sha256(key.encode()).hexdigest()


def _sharing_strings(evidence: list[Evidence]) -> list[Evidence]:
    """Decoding makes a copy of the workload and the container id for every sighting, which would triple its size."""
    workloads: dict[Workload, Workload] = {}
    strings: dict[str, str] = {}
    for item in evidence:
        msgspec.structs.force_setattr(item, "workload", workloads.setdefault(item.workload, item.workload))
        for field in ("process", "run"):
            if text := getattr(item, field, None):
                msgspec.structs.force_setattr(item, field, strings.setdefault(text, text))
    return evidence
