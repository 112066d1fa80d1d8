"""Studies and their models. A finished study never changes state again."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError

from suffice_common.errors import NotFound
from suffice_common.model import ModelFile
from suffice_common.protocol import Offer
from suffice_common.schema import Document
from suffice_coordinator.status import UNFINISHED, Failure, Progress, State, StudyStatus
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import studies

_DOCUMENTS = "study", "progress", "failure", "refit"


class Studies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        status: StudyStatus,
        offers: Mapping[str, Offer],
        *,
        key: str | None = None,
        model: ModelFile | None = None,
    ) -> StudyStatus:
        """Store a new study. If another already has the idempotency key, return that one."""
        row = {
            "id": status.id,
            "idempotency_key": key,
            "state": status.state,
            "settled": status.finished,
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
        except IntegrityError:
            if key and (earlier := self.with_key(key)):
                return earlier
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
        """False if the study has finished meanwhile, as when it was cancelled."""
        return self._change(study_id, state=state, progress=_text(progress))

    def succeed(self, study_id: str, model: ModelFile) -> bool:
        return self._finish(study_id, State.SUCCEEDED, model=_text(model))

    def fail(self, study_id: str, failure: Failure) -> bool:
        return self._finish(study_id, State.FAILED, failure=_text(failure))

    def cancel(self, study_id: str) -> bool:
        return self._finish(study_id, State.CANCELLED)

    def settle(self, study_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(studies.update().where(studies.c.id == study_id), {"settled": True})

    def _finish(self, study_id: str, state: State, **values: object) -> bool:
        return self._change(study_id, state=state, finished_at=time.time(), **values)

    def _change(self, study_id: str, **values: object) -> bool:
        update = studies.update().where(studies.c.id == study_id, studies.c.state.in_(UNFINISHED))
        with self._database.writing() as connection:
            return connection.execute(update, values).rowcount == 1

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
