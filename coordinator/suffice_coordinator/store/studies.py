"""Studies and their models. A finished study never changes state again.

Of all the coordinators on one database, only the one that holds a study's lease can advance or
finish it. That is checked in each update, so even one whose clock is wrong cannot run it twice.
"""

import json
import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError

from suffice_common.errors import Conflict, NotFound
from suffice_common.model import ModelFile
from suffice_common.protocol import Offer
from suffice_common.schema import Document
from suffice_coordinator.access import LOCAL
from suffice_coordinator.status import UNFINISHED, Failure, Progress, State, StudyStatus
from suffice_coordinator.store.audit import record
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import exchanges, studies

_DOCUMENTS = "study", "progress", "failure", "refit"
COORDINATOR = "coordinator"  # as an actor in the audit log


class Studies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._runner = secrets.token_hex(16)

    def add(
        self,
        status: StudyStatus,
        offers: Mapping[str, Offer],
        *,
        key: str | None = None,
        model: ModelFile | None = None,
        lease: float = 0.0,
        by: str = LOCAL,
    ) -> StudyStatus:
        """Store a new study. If another already has the idempotency key, return that one."""
        row = {
            "id": status.id,
            "idempotency_key": key,
            "state": status.state,
            "settled": status.finished,
            "runner": self._runner,
            "leased_until": time.time() + lease,
            "created_at": status.created_at.timestamp(),
            "finished_at": status.finished_at and status.finished_at.timestamp(),
            "parent": status.parent,
            "offers": json.dumps({peer: o.model_dump(mode="json") for peer, o in offers.items()}),
            "model": _text(model),
            **{name: _text(getattr(status, name)) for name in _DOCUMENTS},
        }
        try:
            with self._database.writing() as connection:
                connection.execute(studies.insert(), row)
                about = {"peers": ",".join(status.study.peers), "label": status.study.label}
                about |= {"parent": status.parent} if status.parent else {}
                record(connection, by, "study.created", status.id, about)
        except IntegrityError:
            if key and (earlier := self.with_key(key)):
                return earlier
            if status.parent:
                self.get(status.parent)  # says so, if it was deleted meanwhile
            raise
        return status

    def get(self, study_id: str) -> StudyStatus:
        return _status(self._row(study_id, _statuses()))

    def with_key(self, key: str) -> StudyStatus | None:
        return next(iter(self._find(_statuses().where(studies.c.idempotency_key == key))), None)

    def newest(self, limit: int, before: str | None, state: State | None) -> list[StudyStatus]:
        query = _statuses().order_by(studies.c.serial.desc()).limit(limit)
        if before is not None:
            serial = self._row(before, sql.select(studies.c.serial))["serial"]
            query = query.where(studies.c.serial < serial)
        return self._find(query.where(studies.c.state == state) if state else query)

    def unsettled(self) -> list[str]:
        """The studies that are unfinished, or for which a peer may still hold budget."""
        query = sql.select(studies.c.id).where(~studies.c.settled).order_by(studies.c.serial)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def hold(self, lease: float) -> dict[str, State]:
        """Extend this process's leases, take over those that have run out, and list them all."""
        now = time.time()
        free = (studies.c.runner == self._runner) | (studies.c.leased_until < now)
        update = studies.update().where(~studies.c.settled, free)
        update = update.values(runner=self._runner, leased_until=now + lease)
        with self._database.writing() as connection:
            rows = connection.execute(
                update.returning(studies.c.serial, studies.c.id, studies.c.state)
            )
            return {study_id: State(state) for _, study_id, state in sorted(rows)}

    def let_go(self) -> None:
        """Let another coordinator take over at once."""
        update = studies.update().where(~studies.c.settled, studies.c.runner == self._runner)
        with self._database.writing() as connection:
            connection.execute(update, {"leased_until": 0})

    def counts(self) -> dict[State, int]:
        query = sql.select(studies.c.state, sql.func.count()).group_by(studies.c.state)
        with self._database.reading() as connection:
            found = dict(connection.execute(query).all())
        return {state: found.get(state, 0) for state in State}

    def count_unfinished(self) -> int:
        query = sql.select(sql.func.count()).where(studies.c.state.in_(UNFINISHED))
        with self._database.reading() as connection:
            return connection.execute(query).scalar_one()

    def offers(self, study_id: str) -> dict[str, Offer]:
        """What the peers offered when the study was planned."""
        offers = json.loads(self._row(study_id, sql.select(studies.c.offers))["offers"])
        return {peer: Offer.model_validate(offer) for peer, offer in offers.items()}

    def model(self, study_id: str) -> ModelFile:
        """Of a study that has succeeded."""
        return ModelFile.parse(self._row(study_id, sql.select(studies.c.model))["model"])

    def advance(self, study_id: str, state: State, progress: Progress) -> bool:
        """False if the study has been cancelled, or taken over, meanwhile."""
        update = self._unfinished(study_id).where(studies.c.runner == self._runner)
        values = {"state": state, "progress": _text(progress)}
        with self._database.writing() as connection:
            return connection.execute(update, values).rowcount == 1

    def succeed(self, study_id: str, model: ModelFile) -> bool:
        return self._finish(study_id, State.SUCCEEDED, COORDINATOR, model=_text(model))

    def fail(self, study_id: str, failure: Failure) -> bool:
        return self._finish(study_id, State.FAILED, COORDINATOR, failure=_text(failure))

    def cancel(self, study_id: str, by: str = LOCAL) -> bool:
        """At any coordinator, whichever holds the lease."""
        return self._finish(study_id, State.CANCELLED, by)

    def delete(self, study_id: str, by: str) -> None:
        """Of a study that has finished."""
        refits = sql.select(studies.c.id).where(studies.c.parent == study_id)
        try:
            with self._database.writing() as connection:
                connection.execute(exchanges.delete().where(exchanges.c.study == study_id))
                if connection.execute(studies.delete().where(studies.c.id == study_id)).rowcount:
                    record(connection, by, "study.deleted", study_id)
        except IntegrityError:
            with self._database.reading() as connection:
                names = ", ".join(connection.scalars(refits))
            raise Conflict(
                f'study "{study_id}" holds the releases of its refits. Delete them first: {names}.'
            ) from None

    def settle(self, study_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(studies.update().where(studies.c.id == study_id), {"settled": True})

    def _finish(self, study_id: str, state: State, by: str, **values: object) -> bool:
        update = self._unfinished(study_id).values(state=state, finished_at=time.time(), **values)
        if state is not State.CANCELLED:
            update = update.where(studies.c.runner == self._runner)
        with self._database.writing() as connection:
            if changed := connection.execute(update).rowcount == 1:
                record(connection, by, f"study.{state}", study_id)
        return changed

    @staticmethod
    def _unfinished(study_id: str) -> sql.Update:
        return studies.update().where(studies.c.id == study_id, studies.c.state.in_(UNFINISHED))

    def _find(self, query: sql.Executable) -> list[StudyStatus]:
        with self._database.reading() as connection:
            rows = connection.execute(query).mappings().all()
        return [_status(row) for row in rows]

    def _row(self, study_id: str, query: sql.Select[*tuple[Any, ...]]) -> sql.RowMapping:
        if re.fullmatch(r"[\w-]+", study_id):  # PostgreSQL fails on text with a NUL in it
            with self._database.reading() as connection:
                found = connection.execute(query.where(studies.c.id == study_id))
                if row := found.mappings().first():
                    return row
        raise NotFound(f'there is no study "{study_id}". Take an ID from the list of studies.')


def _statuses() -> sql.Select[*tuple[Any, ...]]:
    return sql.select(*(studies.c[name] for name in StudyStatus.model_fields))


def _status(row: sql.RowMapping) -> StudyStatus:
    documents = {name: json.loads(row[name] or "null") for name in _DOCUMENTS}
    return StudyStatus.model_validate(dict(row) | documents)


def _text(document: Document | None) -> str | None:
    return None if document is None else document.model_dump_json()
