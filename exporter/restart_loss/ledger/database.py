"""Opens the ledger's database through SQLAlchemy: for PostgreSQL, for migrations and for `doctor`."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from restart_loss.errors import UserError
from restart_loss.ledger import backend, sqlite


def parse_url(text: str) -> URL:
    """Takes a URL as applications write it, or a plain path."""
    if path := sqlite.path_in(text):
        return URL.create("sqlite", database=path)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise UserError("the ledger's URL cannot be read: write sqlite:///PATH or postgresql://USER@HOST/DB") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        raise UserError("a SQLite ledger has no host: write sqlite:///PATH")
    raise UserError(f"a ledger cannot be kept in {url.get_backend_name()}: use sqlite:/// or postgresql://")


def shown(url: URL) -> str:
    """Returns the URL for display, without its password or its query, which can hold a password too."""
    return URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database).render_as_string()


def open_engine(url: URL) -> Engine:
    if url.get_backend_name() == "postgresql":
        limits = {
            "connect_timeout": backend.TIMEOUT,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "tcp_user_timeout": 20_000,
        }
        arguments = {name: value for name, value in limits.items() if name not in url.query}
        engine = create_engine(url, pool_size=1, max_overflow=1, hide_parameters=True, connect_args=arguments)
        event.listen(engine, "begin", _limit_waits)
        return engine
    engine = create_engine(url, hide_parameters=True, creator=lambda: sqlite.connect(str(url.database)))
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


@contextmanager
def transaction(engine: Engine) -> Iterator[Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except SQLAlchemyError as error:
        raise backend.ServerError(getattr(error, "orig", None) or error) from error


def describe(url: URL, error: Exception) -> str:
    return backend.describe(shown(url), error)


def _limit_waits(connection: Connection) -> None:
    """Sets timeouts so that a hung writer cannot block the others. They last one transaction, to suit poolers."""
    connection.exec_driver_sql(
        "SELECT set_config('lock_timeout', '15s', true), set_config('statement_timeout', '60s', true),"
        " set_config('idle_in_transaction_session_timeout', '10s', true)"
    )
