"""A SQLite ledger works without SQLAlchemy, and reads its URL as SQLAlchemy does."""

import subprocess
import sys

import pytest
from sqlalchemy import make_url

from restart_loss.ledger.sqlite import IN_MEMORY, path_in


@pytest.mark.parametrize(
    "url",
    ["sqlite://", "sqlite:///", "sqlite:///:memory:", "sqlite:///a b.db", "sqlite+pysqlite:////x/a@b.db?timeout=3"],
)
def test_the_path_is_the_one_that_sqlalchemy_finds(url):
    assert path_in(f" {url}\n") == (make_url(url).database or IN_MEMORY)


def test_a_sidecar_loads_no_library_that_it_does_not_use(sqlite_url):
    program = f"""
import sys
import restart_loss.config.load, restart_loss.service.sidecar.main, restart_loss.service.web
from restart_loss.ledger.ledger import Ledger, Scope
Ledger({sqlite_url!r}, Scope("all"), print).write(print, list, 1.0)
print(*sorted({{"alembic", "kubernetes", "psycopg", "re2", "redis", "sqlalchemy", "typer"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
