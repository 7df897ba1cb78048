"""Brings a ledger to this release's version."""

from pathlib import Path
from uuid import uuid4

from sqlalchemy import URL, Connection, inspect, text

from restart_loss.errors import UserError
from restart_loss.ledger import database
from restart_loss.ledger.schema import head, metadata
from restart_loss.ledger.version import VERSION, VERSION_TABLE

ADVISORY_LOCK = 0x7265_7374_6C6F_7373


def migrate(connection: Connection) -> None:
    """Call it inside a transaction. Of several processes that start together, one does the work."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": ADVISORY_LOCK})
    if not inspect(connection).has_table(VERSION_TABLE):
        _create(connection)
        return
    stored = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if stored != VERSION:
        if not (str(stored).isdigit() and int(stored) < int(VERSION)):
            raise UserError(f"it has version {stored}, and this release knows {VERSION}: upgrade restart-loss")
        upgrade(connection)


def migrate_sqlite(path: str) -> None:
    engine = database.open_engine(URL.create("sqlite", database=path))
    try:
        with database.transaction(engine) as connection:
            migrate(connection)
    finally:
        engine.dispose()


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")


def _create(connection: Connection) -> None:
    """Creates the tables without Alembic, which saves its memory."""
    metadata.create_all(connection)
    connection.execute(head.insert().values(id=1, birthmark=uuid4().hex, serial=0))
    connection.execute(text(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:version)"), {"version": VERSION})
