"""Two coordinators on one PostgreSQL database."""

import threading
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from suffice_common.study import Study
from suffice_coordinator import service
from suffice_coordinator.status import State
from suffice_coordinator.store import open_store
from tests.coordinator.test_runner import Tapped, assert_charged_for_stored_releases, query_number
from tests.federation import STUDY, WAIT, eventually, small_tables


@pytest.fixture
def running(federation):
    return federation(small_tables(), allow_exact=True)


@pytest.fixture
def start(running, postgres):
    with ExitStack() as stack:

        def coordinator(tap=lambda peer, request, send: send(), **settings):
            own = stack.enter_context(ExitStack())
            store = own.enter_context(open_store(postgres))
            links = [Tapped(running.link(name), tap) for name in running.configs]
            started = own.enter_context(service.running(store, links, WAIT, **settings))
            return SimpleNamespace(
                store=store, service=started, stop=own.close, remaining=running.remaining
            )

        yield coordinator


def actions(coordinator):
    return Counter(record.action for record in coordinator.service.admin.audit_records())


def test_each_query_is_sent_once_whichever_coordinator_is_asked(start):
    sent = []

    def count(peer, request, send):
        if query_number(request) is not None:
            sent.append((peer, request))
        return send()

    one = start(count, lease=WAIT)
    ids = [one.service.create(Study(**STUDY)).id for _ in "12"]
    other = start(count, lease=0.25)
    assert [other.service.study(each, WAIT).state for each in ids] == [State.SUCCEEDED] * 2
    assert len(sent) == len(set(sent)) == sum(len(one.store.exchanges.of(each)) for each in ids)
    assert one.service.model(ids[0]) == other.service.model(ids[0])


def test_a_frozen_coordinator_is_taken_over_and_changes_nothing_when_it_wakes(running, start):
    before, frozen, wake = running.remaining(), threading.Event(), threading.Event()

    def freeze(peer, request, send):
        answer = send()
        if query_number(request) == 1:
            frozen.set()
            wake.wait(WAIT)
        return answer

    one = start(freeze, lease=3_600)
    study_id = one.service.create(Study(**STUDY)).id
    assert frozen.wait(WAIT)
    one.store.studies.let_go()  # as if its lease had run out
    other = start()
    assert other.service.study(study_id, WAIT).state is State.SUCCEEDED
    stored = other.store.exchanges.of(study_id)
    wake.set()
    one.service.study(study_id, WAIT)
    assert other.store.exchanges.of(study_id) == stored
    assert actions(other) == {"study.created": 1, "study.succeeded": 1}
    assert_charged_for_stored_releases(other, study_id, before)


def test_a_study_can_be_cancelled_at_the_other_coordinator(start):
    one, other = start(lease=0.5), start()
    study_id = one.service.create(Study(**STUDY, exact=True)).id
    assert other.service.cancel(study_id).state is State.CANCELLED
    eventually(lambda: other.store.studies.unsettled() == [])


def test_a_stopping_coordinator_lets_its_studies_finish(start):
    one, other = start(drain=WAIT), start(lease=3_600)
    study_id = one.service.create(Study(**STUDY)).id
    one.stop()
    assert other.service.study(study_id).state is State.SUCCEEDED
    assert other.service.load().connections == 0
