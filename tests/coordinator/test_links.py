"""One contract for every link, and then what is particular to retrying and to gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from types import SimpleNamespace

import pytest

from suffice_common import errors
from suffice_common.encoding import Encoding
from suffice_common.protocol import Admit, Close, Describe, Done, Request
from suffice_common.queries import Blocks
from suffice_common.study import Study
from suffice_common.tls import Authority
from suffice_common.wire.codec import encode_answer, encode_request
from suffice_coordinator import hub
from suffice_coordinator.links import link as retrying
from suffice_coordinator.links.inbound import InboundLink
from suffice_coordinator.links.link import Limits, Link
from suffice_coordinator.peers import Peers
from suffice_coordinator.store import open_store
from suffice_coordinator.store.database import sqlite_url
from suffice_peer.admin import approve
from suffice_peer.gate.gate import Gate
from suffice_peer.serve import running
from tests.federation import WAIT, eventually, peer_config, small_tables

ONCE = Limits(attempt=WAIT)
PATIENT = Limits(attempt=WAIT, patience=WAIT)
DESCRIBE = encode_request(Request(ask=Describe()))
BANDS = Encoding(name="age_band", levels=("18-29", "30-39", "40+"))


class LocalLink(Link):
    """Hands the same bytes to a peer's gate that a network would."""

    def __init__(self, peer, answer):
        super().__init__(peer)
        self._answer = answer
        self._closed = False

    def carry(self, request, timeout):
        if self._closed:
            raise errors.PeerUnavailable("the link is closed.")
        return self._answer(request)

    def close(self):
        self._closed = True


def inbound(config, authority, stack):
    port = stack.enter_context(running(config)).port
    return InboundLink("bank", f"127.0.0.1:{port}", authority.issue("c", "coordinator"))


def outbound(config, authority, stack):
    store = stack.enter_context(open_store(sqlite_url(config.tls / "db"), durable=False))
    store.members.add(config.credentials().certificate, None, "test")
    dialled = stack.enter_context(hub.running(store, authority, "127.0.0.1:0"))
    route = {"coordinator": (dialled.address,), "inbound": False}
    stack.enter_context(running(config.model_copy(update=route)))
    eventually(dialled.roster.switchboard.lines)
    return dialled.roster.link("bank")


def local(config, authority, stack):
    return LocalLink("bank", Gate(config).answer)


@pytest.fixture
def authority():
    return Authority.create()


@pytest.fixture
def config(tmp_path, authority):
    return peer_config(tmp_path, "bank", small_tables(300)["bank"], authority, allow_exact=True)


@pytest.fixture(params=[inbound, outbound, local])
def link(request, config, authority):
    with ExitStack() as stack, closing(request.param(config, authority, stack)) as opened:
        yield opened


def ask(link, what):
    return link.ask(encode_request(Request(study="s", ask=what)), ONCE)


def dataset(link):
    return link.ask(DESCRIBE, ONCE).answer.datasets[0]


def admission(link, rho):
    study = Study(peers=["bank"], layout="horizontal", label="defaulted", exact=not rho)
    offer = dataset(link)
    columns = tuple(offer.columns)
    return Admit(study=study, dataset=offer.name, snapshot=offer.snapshot, columns=columns, rho=rho)


def test_a_repeated_query_gets_the_same_bytes_and_one_charge(link):
    before = dataset(link).remaining_rho
    assert ask(link, admission(link, 0.1)).answer == Done()
    first, second = (ask(link, Blocks(rho=0.01, columns=[BANDS])) for _ in "12")
    assert first.encoded == second.encoded
    assert ask(link, Close()).answer == Done()
    assert before - dataset(link).remaining_rho == pytest.approx(0.01)


def test_a_release_may_be_larger_than_a_grpc_message(link, config):
    with pytest.raises(errors.ApprovalNeeded):
        ask(link, admission(link, 0))
    approve(config, "s")
    ask(link, admission(link, 0))
    wide = Encoding(name="income", levels=[f"level {n}" for n in range(1_000)])
    many = Encoding(name="age_band", levels=[*BANDS.levels, *map(str, range(600))])
    reply = ask(link, Blocks(rho=0, by=[many], columns=[wide]))
    assert len(reply.encoded) > 4 << 20
    assert reply.answer.values[:, 0, 0].sum() == 300


def test_a_refusal_is_typed_and_names_the_peer(link):
    with pytest.raises(errors.Refused, match=r'^peer "bank"'):
        ask(link, admission(link, 100))


def test_bytes_that_are_no_request_are_refused(link):
    with pytest.raises(errors.InvalidRequest):
        link.ask(b"\xff\xff\xff", ONCE)


def test_calls_at_once_get_their_own_answers(link):
    ask(link, admission(link, 0.1))

    def width(n):
        query = Blocks(rho=0.001, columns=[Encoding(name="income", levels=map(str, range(n + 1)))])
        request = encode_request(Request(study="s", number=n, ask=query))
        return link.ask(request, ONCE).answer.sums.shape == query.shape

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(width, range(12)))


def test_a_closed_link_is_unavailable(link):
    link.close()
    with pytest.raises(errors.PeerUnavailable, match='peer "bank"'):
        dataset(link)


def scripted(*answers):
    script = iter(answers)
    return LocalLink("bank", lambda request: encode_answer(next(script)))


def test_only_errors_that_can_heal_are_retried():
    busy = errors.StoreUnavailable("locked"), errors.RateLimited("busy")
    assert scripted(*busy, Done()).ask(DESCRIBE, PATIENT).answer == Done()
    with pytest.raises(errors.BudgetSpent):
        scripted(errors.BudgetSpent("none left"), Done()).ask(DESCRIBE, PATIENT)


def test_retrying_ends_with_patience_or_a_halt():
    halt = threading.Event()
    halt.set()
    for limits in ((ONCE,), (PATIENT, halt)):
        with pytest.raises(errors.PeerUnavailable, match="disk full"):
            scripted(errors.StoreUnavailable("disk full"), Done()).ask(DESCRIBE, *limits)


def test_the_coordinators_own_database_is_not_blamed_on_a_peer():
    """As a peer's failure its text would be shown unmasked, and would end a study."""

    def look_up_the_peer(request):
        raise errors.StoreUnavailable("no route to db.internal")

    with pytest.raises(errors.StoreUnavailable):
        Peers([LocalLink("bank", look_up_the_peer)]).status("bank")


@pytest.mark.parametrize(
    ("attempts", "answered"),
    [
        ([100, 0, 0, 100, 0], True),  # two short outages, with work in between
        ([100, 100, 100], True),
        ([100, 100, 100, 100], False),  # more outages than the limit
        ([100, *[1] * 61], False),  # one long outage
        ([1_000, 1_000], False),  # a peer that takes the request and never answers
    ],
)
def test_each_outage_of_a_long_query_gets_the_whole_patience(monkeypatch, attempts, answered):
    """Each of `attempts` fails after so many seconds, on a clock that only they move."""
    clock, left = [0.0], list(attempts)
    monkeypatch.setattr(retrying, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(retrying, "FIRST_PAUSE", 0)

    def answer(request):
        if not left:
            return encode_answer(Done())
        clock[0] += left.pop(0)
        raise errors.PeerUnavailable("cut")

    with nullcontext() if answered else pytest.raises(errors.PeerUnavailable, match="cut"):
        reply = LocalLink("bank", answer).ask(DESCRIBE, Limits(1_000, patience=60, outages=3))
        assert reply.answer == Done()


@pytest.mark.parametrize(("name", "foreign"), [("insurer", False), ("bank", True)])
def test_the_wrong_certificate_is_not_taken_for_an_absent_peer(config, authority, name, foreign):
    credentials = (Authority.create() if foreign else authority).issue("c", "coordinator")
    with (
        running(config) as peer,
        closing(InboundLink(name, f"127.0.0.1:{peer.port}", credentials)) as link,
        pytest.raises(errors.Unauthenticated, match=name),
    ):
        dataset(link)
