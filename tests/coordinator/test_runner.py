"""Real peers, behind links that lose, hold up or alter what passes."""

import dataclasses
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest

from suffice_common import errors
from suffice_common.protocol import Release
from suffice_common.queries import Query
from suffice_common.study import Refit, Study
from suffice_common.wire.codec import decode_answer, decode_request, encode_answer
from suffice_coordinator.links.link import Link
from suffice_coordinator.runner.conversation import answered
from suffice_coordinator.status import State
from suffice_peer.admin import approve
from tests.federation import STUDY, WAIT, small_tables

ORDINARY = Study(**STUDY)
EXACT = Study(**STUDY, exact=True)


class Tapped(Link):
    """Calls `tap(peer, request, send)` in place of sending."""

    def __init__(self, link, tap):
        super().__init__(link.peer)
        self._link, self._tap = link, tap

    def carry(self, request, timeout):
        return self._tap(self.peer, request, lambda: self._link.carry(request, timeout))

    def close(self):
        self._link.close()


def restart(running, tap, **settings):
    running.start_coordinator(lambda link: Tapped(link, tap), **settings)


def query_number(request):
    decoded = decode_request(request)
    return decoded.number if isinstance(decoded.ask, Query) else None


def cut_at_second_query(reached):
    """The insurer computes and charges its second release, but the answer never arrives."""

    def tap(peer, request, send):
        answer = send()
        if (peer, query_number(request)) == ("insurer", 1):
            reached.set()
            raise errors.PeerUnavailable("cut")
        return answer

    return tap


def assert_charged_for_stored_releases(running, study_id, before):
    spent = Counter()
    for exchange in answered(running.store.exchanges.of(study_id)):
        spent[exchange.peer] += exchange.release.cost.rho
    assert running.remaining() == pytest.approx({p: rho - spent[p] for p, rho in before.items()})


@pytest.fixture
def running(federation):
    return federation(small_tables(), allow_exact=True)


def test_a_restart_replays_the_store_and_repeats_only_what_was_unanswered(running):
    before, reached, sent = running.remaining(), threading.Event(), []
    restart(running, cut_at_second_query(reached), patience=WAIT)
    study_id = running.service.create(ORDINARY).id
    assert reached.wait(WAIT)
    running.stop_coordinator()
    stored = running.store.exchanges.of(study_id)
    assert running.store.studies.get(study_id).state is State.RUNNING

    def record(peer, request, send):
        sent.append((peer, request))
        return send()

    restart(running, record)
    assert running.finish(study_id).state is State.SUCCEEDED
    assert {e.answer is None for e in stored} == {True, False}
    assert [(e.peer, e.request) in sent for e in stored] == [e.answer is None for e in stored]
    assert_charged_for_stored_releases(running, study_id, before)


def test_a_failing_database_pauses_a_study_and_loses_no_release(running):
    before, broken = running.remaining(), threading.Event()

    def execute(statement):
        with closing(sqlite3.connect(running.folder / "db", timeout=WAIT)) as connection:
            connection.execute(statement)

    def break_it_once(peer, request, send):
        if (peer, query_number(request)) == ("bank", 1) and not broken.is_set():
            execute("ALTER TABLE exchanges RENAME TO away")
            broken.set()
        return send()

    restart(running, break_it_once, lease=0.25)
    study_id = running.service.create(ORDINARY).id
    assert broken.wait(WAIT)
    assert running.service.study(study_id, 0.3).state is State.RUNNING
    execute("ALTER TABLE away RENAME TO exchanges")
    assert running.finish(study_id).state is State.SUCCEEDED
    assert_charged_for_stored_releases(running, study_id, before)


def test_lost_answers_are_fetched_again_at_no_cost(running):
    before, seen = running.remaining(), set()

    def lose_the_first(peer, request, send):
        answer = send()
        if query_number(request) in (0, 2) and (peer, request) not in seen:
            seen.add((peer, request))
            raise errors.PeerUnavailable("lost")
        return answer

    restart(running, lose_the_first, patience=WAIT)
    assert_charged_for_stored_releases(running, running.run(ORDINARY), before)
    assert seen


def test_peers_are_asked_at_once_and_only_what_is_stored(running):
    both = threading.Barrier(2, timeout=WAIT)

    def meet(peer, request, send):
        if query_number(request) == 0:
            both.wait()
        if query_number(request) is not None:
            stored = running.store.exchanges.of(decode_request(request).study)
            assert (peer, request) in [(e.peer, e.request) for e in stored]
        return send()

    restart(running, meet)
    assert running.train(ORDINARY).classes == ("0", "1")


def test_one_refused_admission_costs_no_peer_anything(running):
    before = running.remaining()

    def refuse(peer, request, send):
        if (peer, decode_request(request).ask.kind) == ("insurer", "admit"):
            return encode_answer(errors.BudgetSpent("another study took it"))
        return send()

    restart(running, refuse)
    with pytest.raises(errors.BudgetSpent, match='peer "insurer"'):
        running.run(ORDINARY)
    assert running.remaining() == before


def test_a_release_of_the_wrong_shape_fails_the_study(running):
    before = running.remaining()

    def shorten(peer, request, send):
        answer = decode_answer(send())
        if peer == "bank" and isinstance(answer, Release) and answer.sums.size:
            answer = dataclasses.replace(answer, sums=answer.sums[:-1])
        return encode_answer(answer)

    restart(running, shorten)
    with pytest.raises(errors.SufficeError, match='peer "bank" sent sums of shape'):
        running.run(ORDINARY)
    assert all(before[p] - left < 0.05 for p, left in running.remaining().items())


def test_cancelling_returns_the_unspent_budget_although_a_peer_stalls(running):
    before, stalled, closed = running.remaining(), threading.Event(), threading.Event()

    def stall_until_the_bank_is_closed(peer, request, send):
        answer = send()
        if (peer, query_number(request)) == ("insurer", 1):
            stalled.set()
            assert closed.wait(WAIT)
        if (peer, decode_request(request).ask.kind) == ("bank", "close"):
            closed.set()
        return answer

    restart(running, stall_until_the_bank_is_closed)
    study_id = running.service.create(ORDINARY).id
    assert stalled.wait(WAIT)
    assert running.service.cancel(study_id).state is State.CANCELLED
    running.service.study(study_id, WAIT)
    assert_charged_for_stored_releases(running, study_id, before)
    with pytest.raises(errors.Conflict, match="cancelled"):
        running.service.model(study_id)
    assert {table.peer for table in running.service.releases(study_id)} == {"bank", "insurer"}


def test_a_peer_that_goes_away_is_named_and_gets_its_budget_back_later(running):
    before, reached = running.remaining(), threading.Event()
    restart(running, cut_at_second_query(reached), patience=WAIT)
    study_id = running.service.create(ORDINARY).id
    assert reached.wait(WAIT)
    running.stop_coordinator()
    running.stop_peer("insurer")
    running.start_coordinator()
    failure = running.finish(study_id).failure
    assert (failure.code, failure.detail[:14]) == ("peer_unavailable", 'peer "insurer"')
    assert running.store.studies.unsettled() == [study_id]
    assert {table.peer for table in running.service.releases(study_id)} == {"bank", "insurer"}

    running.start_peer("insurer")
    running.start_coordinator()
    running.service.study(study_id, WAIT)
    assert running.store.studies.unsettled() == []
    assert 0 < before["insurer"] - running.remaining()["insurer"] < 0.1


def test_an_exact_study_asks_nothing_until_every_owner_approves(running):
    study_id = running.service.create(EXACT).id
    running.until(study_id, lambda status: status.progress.waiting_for == ("bank", "insurer"))
    approve(running.configs["bank"], study_id)
    status = running.until(study_id, lambda status: status.progress.waiting_for == ("insurer",))
    assert status.state is State.AWAITING_APPROVAL
    assert running.store.exchanges.of(study_id) == []
    assert running.finish(study_id).state is State.SUCCEEDED


def test_a_refit_needs_no_peer_and_builds_on_the_last(running):
    study_id = running.run(ORDINARY)
    for name in running.configs:
        running.stop_peer(name)
    alone = running.service.refit(study_id, Refit(peers=["bank"]))
    again = running.service.refit(alone.id, Refit(penalty=100))
    assert (again.parent, again.refit) == (study_id, Refit(peers=["bank"], penalty=100))
    assert "claims" in running.service.model(study_id).columns
    assert "claims" not in running.service.model(again.id).columns
    assert running.service.releases(again.id) == running.service.releases(study_id)
