"""One suite for SQLite and for a real PostgreSQL server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sql
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from suffice_common import audit, errors, tls
from suffice_common.study import Study
from suffice_coordinator.access import TokenRequest
from suffice_coordinator.status import Failure, Progress, State, StudyStatus
from suffice_coordinator.store import open_store
from suffice_coordinator.store.database import Database, migrations, sqlite_url
from suffice_coordinator.store.exchanges import StoredExchange
from suffice_coordinator.store.tables import REVISION, metadata


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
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


def test_tokens_are_hashed_at_rest_and_replaced_by_name(store):
    old, new = (store.tokens.issue(TokenRequest(name="ada")).secret for _ in "12")
    assert store.tokens.authenticate(new).name == "ada"
    for wrong in (old, "", new[:-1], "\0"):
        with pytest.raises(errors.Unauthenticated):
            store.tokens.authenticate(wrong)
    with store.database.reading() as connection:
        dump = str([connection.execute(table.select()).all() for table in metadata.sorted_tables])
    assert "ada" in dump
    assert new[-20:] not in dump


def test_only_the_holder_of_a_lease_can_advance_a_study(url, store):
    store.studies.add(queued("s"), {}, lease=3600)
    with open_store(url) as other:
        assert other.studies.hold(3600) == {}
        assert not other.studies.advance("s", State.RUNNING, Progress())
        assert store.studies.hold(-1) == {"s": State.QUEUED}
        assert other.studies.hold(3600) == {"s": State.QUEUED}
        assert store.studies.hold(3600) == {}
        assert not store.studies.fail("s", Failure(code="internal", detail=""))
        assert other.exchanges.add("s", [StoredExchange(0, "a", b"first")])
        assert not store.exchanges.add("s", [StoredExchange(0, "a", b"second")])
        other.studies.let_go()
        assert store.studies.hold(3600) == {"s": State.QUEUED}
        assert other.studies.cancel("s")


def test_coordinators_that_start_and_write_at_once_keep_one_chain(url):
    def work(n):
        with open_store(url) as store:
            store.tokens.issue(TokenRequest(name="same"))
            store.studies.add(queued(f"s{n}"), {})
            store.studies.cancel(f"s{n}")
            store.studies.delete(f"s{n}", "test")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    with open_store(url) as store:
        assert audit.verify(store.audit.lines()).number == 24


@pytest.mark.parametrize("statement", ["UPDATE audit SET line = ''", "DELETE FROM audit"])
def test_the_audit_log_only_grows(store, statement):
    store.tokens.issue(TokenRequest(name="ada"))
    with pytest.raises(sql.exc.DBAPIError, match="append-only"), store.database.writing() as db:
        db.exec_driver_sql(statement)


def test_of_those_who_race_for_an_invitation_one_gets_in(store):
    authority = tls.Authority.create()
    ticket = authority.issue("bank", "invitee").certificate
    store.invitations.add(ticket, None, "test")

    def redeem():
        return store.invitations.redeem(ticket, lambda n: authority.issue(n, "peer").certificate)

    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(redeem) for _ in range(6)]
    (won,) = [each.result() for each in tries if not each.exception()]
    assert store.members.holder(tls.fingerprint(won)) == "bank"
    assert store.members.newest(won, authority.extend) == won
    store.members.revoke("bank", "test")
    with pytest.raises(errors.Unauthenticated):
        store.members.holder(tls.fingerprint(won))
    assert [(m.name, bool(m.revoked_at)) for m in store.members.all()] == [("bank", True)]
