import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sql
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from suffice_common import errors
from suffice_common.study import Study
from suffice_coordinator.status import Failure, Progress, State, StudyStatus
from suffice_coordinator.store import open_store
from suffice_coordinator.store.database import Database, migrations, sqlite_url
from suffice_coordinator.store.exchanges import StoredExchange
from suffice_coordinator.store.tables import REVISION, metadata


@pytest.fixture
def url(tmp_path):
    return sqlite_url(tmp_path / "odd ?name%20.db")


@pytest.fixture
def store(url):
    with open_store(url) as opened:
        yield opened


def queued(study_id):
    study = Study(peers=["a"], layout="horizontal", label="y\0")
    created = datetime(2026, 1, 2, 3, 4, 5, 678, UTC)
    return StudyStatus(id=study_id, state=State.QUEUED, study=study, created_at=created)


def test_the_migrations_build_the_tables(url):
    with closing(Database(url)) as database, database.writing() as connection:
        config = migrations(connection)
        command.upgrade(config, "head")
        assert ScriptDirectory.from_config(config).get_heads() == [REVISION]
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_an_older_database_is_upgraded(url):
    with closing(Database(url)) as database, database.writing() as connection:
        command.ensure_version(migrations(connection))
    with open_store(url) as store:
        assert store.studies.add(queued("s"), {}) == store.studies.get("s")


def test_a_newer_database_is_refused_by_name(url, store):
    with closing(Database(url)) as database, database.writing() as connection:
        connection.execute(sql.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(errors.VersionMismatch, match="9999"), open_store(url):
        pass


def test_a_damaged_database_gets_a_clear_error(tmp_path):
    (tmp_path / "db").write_text("not a database" * 100)
    with pytest.raises(errors.StoreUnavailable), open_store(sqlite_url(tmp_path / "db")):
        pass


def test_a_study_and_its_exchanges_outlive_the_process(url):
    with open_store(url) as store:
        store.studies.add(queued("s"), {})
        store.exchanges.add("s", [StoredExchange(1, "b", b"\xff"), StoredExchange(0, "a", b"\0")])
        store.exchanges.answer("s", 1, b"sums")
    with open_store(url) as store:
        assert store.studies.get("s") == queued("s")
        assert store.studies.unsettled() == ["s"]
        assert store.exchanges.of("s") == [
            StoredExchange(0, "a", b"\0"),
            StoredExchange(1, "b", b"\xff", b"sums"),
        ]


def test_a_finished_study_keeps_its_state(store):
    store.studies.add(queued("s"), {})
    assert store.studies.cancel("s")
    assert not store.studies.advance("s", State.RUNNING, Progress())
    assert not store.studies.fail("s", Failure(code="internal", detail=""))
    assert store.studies.get("s").state is State.CANCELLED


def test_racing_studies_with_one_key_become_one(store):
    with ThreadPoolExecutor(8) as pool:
        added = pool.map(lambda n: store.studies.add(queued(f"s{n}"), {}, key="k").id, range(8))
        assert len(set(added)) == store.studies.count_unfinished() == 1


def test_tokens_are_hashed_at_rest_and_replaced_by_name(tmp_path):
    with open_store(sqlite_url(tmp_path / "db")) as store:
        old, new = store.tokens.issue("ada"), store.tokens.issue("ada")
        assert store.tokens.authenticate(new) == "ada"
        for wrong in (old, "", new[:-1]):
            with pytest.raises(errors.Unauthenticated):
                store.tokens.authenticate(wrong)
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        dump = "".join(connection.iterdump())
    assert "ada" in dump
    assert new[-20:] not in dump
