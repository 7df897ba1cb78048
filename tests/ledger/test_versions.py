"""The ledger's migrations and version. tests/compatibility opens the ledgers of released versions."""

import threading
from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from restart_loss.ledger import database, schema, version
from restart_loss.ledger.ledger import Ledger
from restart_loss.ledger.migrate import upgrade
from tests.ledger.observer import EVERYTHING, incident
from tests.ledger.test_sync import execute


def test_the_migrations_make_the_tables_of_schema_py(url, observe):
    engine = database.open_engine(database.parse_url(url))
    with engine.begin() as connection:
        upgrade(connection)
        context = MigrationContext.configure(connection, opts={"version_table": version.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == version.VERSION
    engine.dispose()
    observe(url).tell(incident()).stop()
    assert observe(url).runs() == {"job_lost", "job_open"}


def test_a_new_ledger_has_the_tables_of_schema_py(url, observe):
    observe(url).stop()
    engine = database.open_engine(database.parse_url(url))
    with engine.begin() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": version.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == version.VERSION
        for name, table in schema.metadata.tables.items():
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )
    engine.dispose()


def test_many_may_open_a_new_ledger_at_once(url):
    ledgers, together = [Ledger(url, EVERYTHING, print) for _ in range(6)], threading.Barrier(6)

    def open_and_write(ledger):
        together.wait()
        ledger.write(print, list, None)
        ledger.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(open_and_write, ledgers))
    assert execute(url, "SELECT serial FROM restart_loss_head") == [(6,)]
    assert execute(url, "SELECT version_num FROM restart_loss_version") == [(version.VERSION,)]


def test_a_newer_version_is_refused_and_left_alone(url, observe):
    observe(url).tell(incident()).stop()
    execute(url, "UPDATE restart_loss_version SET version_num = '999'")
    rows = execute(url, "SELECT * FROM restart_loss_entries")
    older = observe(url).tell(incident())
    assert older.problem().endswith(
        f"it has version 999, and this release knows {version.VERSION}: upgrade restart-loss"
    )
    older.stop()
    assert execute(url, "SELECT * FROM restart_loss_entries") == rows
