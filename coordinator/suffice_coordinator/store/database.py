"""Connections, transactions and the version of the schema."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sql
from sqlalchemy import exc

from suffice_common.errors import InvalidConfig, StoreUnavailable, VersionMismatch
from suffice_coordinator.store.tables import AUDIT_TRIGGERS, REVISION, metadata

if TYPE_CHECKING:
    from alembic.config import Config

CONNECT_SECONDS = 5  # libpq would wait for minutes on a host that has gone
# A frozen coordinator must not keep its locks, nor a dead link hold a thread.
_POSTGRES = {"connect_timeout": CONNECT_SECONDS, "tcp_user_timeout": 30_000}
_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = '30s'"
_ADMIN_LOCK = 0x53554646  # any number that no other program on the database uses

_version = sql.Table(
    "alembic_version", sql.MetaData(), sql.Column("version_num", sql.String(32), primary_key=True)
)


def sqlite_url(path: Path) -> str:
    return sql.URL.create("sqlite", database=str(path)).render_as_string()


def migrations(connection: sql.Connection) -> "Config":
    """What Alembic's commands need to work on this connection."""
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", f"{__package__}:migrations")
    return config


class Database:
    def __init__(self, url: str, *, durable: bool = True) -> None:
        try:
            parsed = sql.make_url(url)
            if (backend := parsed.get_backend_name()) not in AUDIT_TRIGGERS:
                raise InvalidConfig(f'"database" names {backend}. Use postgresql or sqlite.')
            if backend == "postgresql":
                defaults = {name: str(value) for name, value in _POSTGRES.items()}
                parsed = parsed.set(query=defaults | dict(parsed.query))
            self._engine = sql.create_engine(parsed, pool_pre_ping=True, hide_parameters=True)
        except (exc.ArgumentError, ImportError, ValueError) as error:
            raise InvalidConfig(
                f'"database" cannot be used ({type(error).__name__}). Give a URL such as '
                "postgresql://user:password@host/name, and in Suffice's checkout run: "
                "pip install '.[postgres]'"
            ) from error
        self._durable = durable
        self._sqlite = self._engine.dialect.name == "sqlite"
        # SQLite takes one writer at a time, and makes the others sleep for milliseconds.
        self._turn: AbstractContextManager[object] = (
            threading.Lock() if self._sqlite else nullcontext()
        )
        if self._sqlite:
            sql.event.listen(self._engine, "connect", self._set_up_sqlite)

    def _set_up_sqlite(self, connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.ProgrammingError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise StoreUnavailable(
                f"the coordinator's database failed ({getattr(error, 'orig', error)}). "
                "Check that it is reachable and has space, then retry."
            ) from error

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """One transaction."""
        with self._turn, self.reading() as connection, connection.begin():
            if self._sqlite:  # its driver would leave changes of the schema outside
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_IDLE_LIMIT)
            yield connection

    @contextmanager
    def administering(self) -> Iterator[sql.Connection]:
        """A transaction that overlaps no other of its kind, so it may read and then write."""
        with self.writing() as connection:
            if not self._sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_ADMIN_LOCK)))
            yield connection

    def ping(self) -> None:
        with self.reading() as connection:
            connection.execute(_version.select()).all()

    @property
    def connections(self) -> int:
        """How many are in use."""
        pool = self._engine.pool
        return pool.checkedout() if isinstance(pool, sql.QueuePool) else 0

    def upgrade(self) -> None:
        """Bring the schema up to date. Alembic is slow to import, so only an old one needs it."""
        with self.administering() as connection:
            if not sql.inspect(connection).has_table(_version.name):
                metadata.create_all(connection, checkfirst=False)
                for statement in AUDIT_TRIGGERS[connection.dialect.name]:
                    connection.exec_driver_sql(statement)
                _version.create(connection)
                connection.execute(_version.insert().values(version_num=REVISION))
            found = connection.scalar(_version.select()) or "base"
            if found != REVISION:
                _migrate(connection, found)

    def close(self) -> None:
        self._engine.dispose()


def _migrate(connection: sql.Connection, found: str) -> None:
    from alembic import command, util

    try:
        command.upgrade(migrations(connection), REVISION)
    except util.CommandError as error:
        raise VersionMismatch(
            f"the database has schema {found}, and this version reads up to {REVISION}. "
            "Upgrade Suffice."
        ) from error
