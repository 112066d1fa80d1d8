"""The ledger's file: its format, its transactions, and the proof that it has not gone missing."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from suffice_common.audit import SQLITE_TRIGGERS
from suffice_common.errors import InvalidConfig, StoreUnavailable, VersionMismatch

FORMAT = 1
BUSY_SECONDS = 60  # another process may be storing the largest release on a slow disk

_TABLES = (
    "CREATE TABLE ledger (id TEXT NOT NULL, paused INTEGER NOT NULL)",
    # Every name and source that a dataset has had. Those that ever met share one account.
    "CREATE TABLE aliases (alias TEXT PRIMARY KEY, account TEXT NOT NULL)",
    """CREATE TABLE studies (
        id TEXT PRIMARY KEY, dataset TEXT NOT NULL, state TEXT NOT NULL, rho REAL NOT NULL,
        asked_at REAL NOT NULL, active_at REAL NOT NULL, renewed_at REAL, digest TEXT NOT NULL,
        plan TEXT NOT NULL)""",
    "CREATE INDEX studies_by_state ON studies (state)",
    """CREATE TABLE charges (
        study TEXT NOT NULL, number INTEGER NOT NULL, digest TEXT NOT NULL, kind TEXT NOT NULL,
        size INTEGER NOT NULL, rho REAL NOT NULL, delta REAL NOT NULL, charged_at REAL NOT NULL,
        PRIMARY KEY (study, number))""",
    """CREATE TABLE answers (
        study TEXT NOT NULL, number INTEGER NOT NULL, bytes BLOB NOT NULL,
        PRIMARY KEY (study, number))""",
    "CREATE INDEX studies_by_time ON studies (asked_at)",
    "CREATE INDEX charges_by_time ON charges (charged_at)",
    "CREATE TABLE audit (number INTEGER PRIMARY KEY, line TEXT NOT NULL)",
    *SQLITE_TRIGGERS,
)


class Database:
    """One SQLite file, which any number of threads and processes may share.

    Each transaction opens the file anew, so one that is deleted or swapped under a running peer is
    noticed at once. `witnesses` are files that remember the ledger's ID, in case it is lost.
    """

    def __init__(self, path: Path, witnesses: Sequence[Path]) -> None:
        self._path, self._witnesses = path.absolute(), witnesses
        # SQLite makes a waiting writer poll, so threads queue here instead.
        self._turn = threading.Lock()
        try:
            known = {each.read_text().strip() for each in witnesses if each.exists()} - {""}
            if not known:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)
        except OSError as error:
            raise InvalidConfig(
                f'cannot use {error.filename}: {error.strerror}. Check "state" in the config.'
            ) from None
        with self._begin() as connection:
            if not known and _format(connection) == 0:
                _create(connection)
            self._id = self._identify(connection)
        if known - {self._id}:
            raise self._lost()
        for witness in witnesses:
            # Credentials are often mounted read-only. `unwitnessed` tells the owner.
            with suppress(OSError):
                if not witness.exists() or not witness.stat().st_size:
                    witness.write_text(f"{self._id}\n")

    @property
    def unwitnessed(self) -> list[Path]:
        return [witness for witness in self._witnesses if not witness.exists()]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Exclusive among writers, on disk when the block ends, and undone if it raises."""
        with self._turn, self._begin() as connection:
            if self._identify(connection) != self._id:
                raise self._lost()
            yield connection

    @contextmanager
    def _begin(self) -> Iterator[sqlite3.Connection]:
        if not self._path.exists():
            raise self._lost()
        uri = f"{self._path.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, BUSY_SECONDS, uri=True, isolation_level=None)) as db:
                # EXTRA also syncs the journal's removal, without which a power cut undoes a commit.
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("BEGIN IMMEDIATE")
                yield db
                db.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise StoreUnavailable(
                f"cannot use the ledger {self._path}: {error}. Check its disk and permissions, or "
                "restore it from a backup."
            ) from None

    def _identify(self, connection: sqlite3.Connection) -> str:
        found = _format(connection)
        if found == 0:
            raise self._lost()
        if found > FORMAT:
            raise VersionMismatch(
                f"the peer's ledger has format {found}, and this version reads format {FORMAT}. "
                "Upgrade Suffice at the peer."
            )
        return str(connection.execute("SELECT id FROM ledger").fetchone()[0])

    def _lost(self) -> StoreUnavailable:
        witnesses = " and ".join(str(each) for each in self._witnesses if each.exists())
        return StoreUnavailable(
            f"the ledger {self._path} is missing, or is not the one that this peer has been using. "
            "A new one would forget what has been spent, so restore it from a backup. To start "
            f"afresh all the same, delete {witnesses or 'it'} and restart the peer."
        )


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create(connection: sqlite3.Connection) -> None:
    for statement in _TABLES:
        connection.execute(statement)
    connection.execute("INSERT INTO ledger VALUES (?, 0)", (secrets.token_hex(16),))
    connection.execute(f"PRAGMA user_version = {FORMAT}")
