"""The coordinator's audit log. A record is written in the transaction of what it records."""

from collections.abc import Iterator

import sqlalchemy as sql

from suffice_common.audit import Details, following
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import audit

PAGE = 5_000  # records read at a time, so that a slow reader holds no connection


def record(
    connection: sql.Connection,
    actor: str,
    action: str,
    subject: str,
    details: Details | None = None,
) -> None:
    """Call it last in a transaction: writers queue here until the one before has committed."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE audit IN SHARE ROW EXCLUSIVE MODE")
    last = connection.scalar(sql.select(audit.c.line).order_by(audit.c.number.desc()).limit(1))
    number, line = following(last, actor, action, subject, details or {})
    connection.execute(audit.insert(), {"number": number, "line": line})


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def newest(self, limit: int, before: int | None = None) -> list[str]:
        query = sql.select(audit.c.line).order_by(audit.c.number.desc()).limit(limit)
        with self._database.reading() as connection:
            return list(
                connection.scalars(query.where(audit.c.number < before) if before else query)
            )

    def lines(self) -> Iterator[str]:
        """Every record, oldest first."""
        after = 0
        while True:
            query = audit.select().where(audit.c.number > after).order_by(audit.c.number)
            with self._database.reading() as connection:
                page = connection.execute(query.limit(PAGE)).all()
            if not page:
                return
            after = page[-1].number
            yield from (row.line for row in page)
