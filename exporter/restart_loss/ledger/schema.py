"""The ledger's tables. A change to them needs a migration, a new `VERSION` and the same change in sqlite.py."""

from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text

# The names have a prefix, so that the ledger can share a database.
metadata = MetaData()

entries = Table(
    "restart_loss_entries",
    metadata,
    Column("namespace", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("serial", BigInteger, nullable=False, index=True),  # Of the transaction that last wrote it.
    Column("body", Text, nullable=False),  # A JSON list of evidence.
    sqlite_with_rowid=False,
)

# One row. Raising its serial is also the lock that makes writers take turns.
head = Table(
    "restart_loss_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("birthmark", Text, nullable=False),  # A random id, which shows when the ledger has been recreated.
    Column("serial", BigInteger, nullable=False),
)

# Which workloads share run ids, so that a sidecar can read its group's entries and no others.
members = Table(
    "restart_loss_members",
    metadata,
    Column("namespace", Text, primary_key=True),
    Column("group_name", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
)

# When each scope was last known to be watched.
watches = Table(
    "restart_loss_watches",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
)

leases = Table(
    "restart_loss_leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Double, nullable=False),
)
