"""Checks the ledger and the run stores."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from sqlalchemy import URL, Connection, inspect, text, update
from sqlalchemy.exc import SQLAlchemyError

from restart_loss.config.stores import StoreSettings
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.ledger import database
from restart_loss.ledger.migrate import migrate
from restart_loss.ledger.schema import head
from restart_loss.ledger.version import VERSION, VERSION_TABLE
from restart_loss.sources.stores.binding import bound_workload
from restart_loss.sources.stores.inspection import inspect_store


def check_ledger(location: str) -> CheckResult:
    try:
        url = database.parse_url(location)
    except UserError as error:
        return CheckResult("fault", "ledger", "", str(error))
    try:
        return CheckResult("ok", "ledger", database.shown(url), _state(url))
    except (SQLAlchemyError, OSError, UserError) as error:
        return CheckResult("fault", "ledger", "", database.describe(url, error))


def _state(url: URL) -> str:
    if url.database == ":memory:":
        return "it is in memory, and ends with the process"
    if url.get_backend_name() == "sqlite" and not (path := Path(url.database or "").absolute()).exists():
        folder = next(parent for parent in path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise UserError(f"no file can be created in {folder}: give --ledger a path on a writable volume")
        return "it can be created"
    engine = database.open_engine(url)
    try:
        with engine.connect() as connection:  # Never committed.
            return _try_writing(connection)
    finally:
        engine.dispose()


def _try_writing(connection: Connection) -> str:
    if not inspect(connection).has_table(VERSION_TABLE):
        migrate(connection)
        return "its tables can be created"
    stored = str(connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")))
    if stored.isdigit() and int(stored) < int(VERSION):
        return f"it has version {stored}, and will be upgraded to {VERSION}"
    migrate(connection)  # It refuses a newer version.
    connection.execute(update(head).values(serial=head.c.serial))
    return "it can be read and written"


def check_store(
    name: str, settings: StoreSettings, watched: Collection[Workload] | None, showing_runs: Collection[Workload] = ()
) -> Iterator[CheckResult]:
    """`watched` is None when the cluster could not be seen. `showing_runs` are those whose open runs are seen."""
    try:
        result = inspect_store(settings)
        runs = "1 recent run" if len(result["runs"]) == 1 else f"{len(result['runs'])} recent runs"
        yield CheckResult("ok", "store", name, f"read as {result['preset']}, with {runs}")
        owner = None if watched is None else bound_workload(settings, watched)
        # Celery's store alone shows no running task, so an owner whose runs are seen already logs them.
        logs_tasks = result["preset"] == "celery" and owner in showing_runs
        needed = (advice for advice in result["advice"] if not (logs_tasks and "-l INFO" in advice))
        yield from (CheckResult("warning", "store", name, advice) for advice in needed)
        if owner:
            yield CheckResult("ok", "store", name, f"it belongs to {owner}")
    except UserError as error:
        yield CheckResult("fault", "store", name, str(error))
