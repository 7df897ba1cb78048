"""The first tables."""

from uuid import uuid4

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "restart_loss_entries",
        *(Column(name, Text, primary_key=True) for name in ("namespace", "kind", "name", "key")),
        Column("serial", BigInteger, nullable=False, index=True),
        Column("body", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    head = op.create_table(
        "restart_loss_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("birthmark", Text, nullable=False),
        Column("serial", BigInteger, nullable=False),
    )
    op.bulk_insert(head, [{"id": 1, "birthmark": uuid4().hex, "serial": 0}])
    op.create_table(
        "restart_loss_members",
        *(Column(name, Text, primary_key=True) for name in ("namespace", "group_name", "kind", "name")),
    )
    op.create_table(
        "restart_loss_watches", Column("scope", Text, primary_key=True), Column("seen_at", Double, nullable=False)
    )
    op.create_table(
        "restart_loss_leases",
        Column("name", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("until", Double, nullable=False),
    )
