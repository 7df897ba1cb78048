from contextlib import ExitStack

import pytest

from tests.servers import postgres
from tests.stores.databases import restore


@pytest.fixture(scope="session")
def server():
    with postgres() as running:
        yield running


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.fixture
def restored(server, sqlite_url):
    """Takes a dump's name, and gives the URL of a copy of its own."""
    return lambda name: restore(name, sqlite_url if name.endswith("sqlite") else server.new_database())


@pytest.fixture
def stack():
    with ExitStack() as resources:
        yield resources
