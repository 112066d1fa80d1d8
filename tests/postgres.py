"""Fixtures for the real PostgreSQL server of drills/postgres.py, on a private Unix socket.

Use them with `from tests.postgres import postgres, postgres_server`, or list this module in
`pytest_plugins`. Each test gets the URL of an empty database of its own.
"""

import secrets
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from drills.postgres import Postgres


@pytest.fixture(scope="session")
def postgres_server():
    """The superuser's URL. The server asks for its password."""
    # PostgreSQL may run as another user, to whom pytest's folders are closed.
    with (
        tempfile.TemporaryDirectory(prefix="pg-") as home,
        Postgres(Path(home), password=secrets.token_hex(8), durable=False) as server,
    ):
        yield sa.make_url(server.url).set(drivername="postgresql+psycopg")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database, as text with its password."""
    name = f"test_{secrets.token_hex(4)}"
    engine = sa.create_engine(postgres_server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return postgres_server.set(database=name).render_as_string(hide_password=False)
