"""The bytes of every query sent and of every release received."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError

from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import exchanges


@dataclass(frozen=True)
class StoredExchange:
    place: int
    """Among all of the study's queries, in the order that its method asked them."""
    peer: str
    request: bytes
    answer: bytes | None = None


class Exchanges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, study_id: str, unanswered: Sequence[StoredExchange]) -> bool:
        """Store a round's requests, all or none. False if another coordinator got there first."""
        rows = [{"study": study_id, **vars(exchange)} for exchange in unanswered]
        try:
            with self._database.writing() as connection:
                connection.execute(exchanges.insert(), rows)
        except IntegrityError:
            return False
        return True

    def answer(self, study_id: str, place: int, answer: bytes) -> None:
        update = exchanges.update().where(exchanges.c.study == study_id, exchanges.c.place == place)
        with self._database.writing() as connection:
            connection.execute(update, {"answer": answer})

    def of(self, study_id: str) -> list[StoredExchange]:
        table = exchanges.c
        query = sql.select(table.place, table.peer, table.request, table.answer)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(table.study == study_id).order_by(table.place))
            return [StoredExchange(*row) for row in rows]
