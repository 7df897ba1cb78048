"""A ledger in PostgreSQL, which several exporters can share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from restart_loss.ledger import database
from restart_loss.ledger.backend import Execute
from restart_loss.ledger.migrate import migrate

ROWS_IN_A_PAGE = 1000


class Postgresql:
    is_shared = True
    file: Path | None = None

    def __init__(self, location: str) -> None:
        url = database.parse_url(location)
        self.shown, self._engine = database.shown(url), database.open_engine(url)

    def migrate(self) -> None:
        with database.transaction(self._engine) as connection:
            migrate(connection)

    @contextmanager
    def transaction(self) -> Iterator[Execute]:
        with database.transaction(self._engine) as connection:

            def execute(statement: str, values: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
                result = connection.exec_driver_sql(statement.replace("?", "%s"), tuple(values))
                return result.all() if result.returns_rows else ()

            yield execute

    def stream(self, execute: Execute, query: str, values: Sequence[object]) -> Iterator[Sequence[Any]]:
        """The cursor ends with its transaction, which suits poolers."""
        execute(f"DECLARE entries NO SCROLL CURSOR FOR {query}", values)
        while True:
            page = list(execute(f"FETCH {ROWS_IN_A_PAGE} FROM entries"))
            yield from page
            if len(page) < ROWS_IN_A_PAGE:
                return

    def close(self) -> None:
        self._engine.dispose()
