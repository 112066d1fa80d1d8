"""A real PostgreSQL server on a private Unix socket, from the binaries on this machine.

Use it with `from tests.postgres import postgres, postgres_server`, or list this module in
`pytest_plugins`. Each test gets the URL of an empty database of its own.
"""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa


def _binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    if not found:
        pytest.fail("PostgreSQL's server is not installed. On Debian: apt-get install postgresql")
    return Path(found).resolve().parent


@pytest.fixture(scope="session")
def postgres_server():
    """The superuser's URL. The server asks for its password."""
    binaries, password = _binaries(), secrets.token_hex(8)
    # PostgreSQL will not run as root, and pytest's folders are closed to other users.
    account = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="pg-") as home:
        Path(home, "password").write_text(password)
        if account:
            for path in (home, Path(home, "password")):
                shutil.chown(path, "nobody")

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=home, capture_output=True, text=True, **account)
            assert done.returncode == 0, done.stdout + done.stderr

        login = "-U", "suffice", "--auth=scram-sha-256", "--pwfile=password"
        run("initdb", *login, "--no-sync", "--no-locale", "--encoding=UTF8")
        options = f"-c listen_addresses= -c fsync=off -k {home}"
        run("pg_ctl", "--log=log", "-o", options, "start")
        try:
            yield sa.URL.create(
                "postgresql+psycopg", "suffice", password, database="postgres", query={"host": home}
            )
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database, as text with its password."""
    name = f"test_{secrets.token_hex(4)}"
    engine = sa.create_engine(postgres_server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return postgres_server.set(database=name).render_as_string(hide_password=False)
