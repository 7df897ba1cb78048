"""Alembic's entry point. The caller brings the connection, inside a transaction that holds the lock."""

from alembic import context

from restart_loss.ledger.version import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
