import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from suffice_common import errors, tls
from suffice_common.encoding import Encoding
from suffice_common.queries import Blocks
from suffice_common.wire import chunks
from suffice_common.wire.codec import decode_answer
from suffice_common.wire.v1.peer_pb2_grpc import PeerStub
from suffice_peer import admin
from suffice_peer.engine import Engine
from suffice_peer.health import check_health
from suffice_peer.serve import running
from tests.peer.site import counts


@pytest.fixture
def port(site):
    with running(site.config) as peer:
        with site.dial(peer.port) as caller:
            assert caller.offer().name == "loans"
        yield peer.port


def test_a_certificate_from_another_authority_cannot_connect(site, port):
    foreign = tls.Authority.create().issue("hub", "coordinator")
    trusting = dataclasses.replace(foreign, ca=site.authority.certificate)
    for credentials in foreign, trusting:
        with site.dial(port, credentials) as caller, pytest.raises(grpc.RpcError):
            caller.offer()


def test_a_caller_without_a_certificate_or_without_tls_cannot_connect(site, port):
    address, name = f"127.0.0.1:{port}", tls.Identity("bank", "peer").host
    options = [("grpc.ssl_target_name_override", name), ("grpc.enable_http_proxy", 0)]
    anonymous = grpc.ssl_channel_credentials(site.authority.certificate)
    for channel in (
        grpc.secure_channel(address, anonymous, options),
        grpc.insecure_channel(address, options),
    ):
        with channel, pytest.raises(grpc.RpcError) as caught:
            list(PeerStub(channel).Ask(iter(()), timeout=60))
        assert caught.value.code() is grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("name", ["insurer", "bank", "coordinator"])
def test_a_peer_may_not_ask_a_peer(site, port, name):
    credentials = site.authority.issue(name, "peer")
    with site.dial(port, credentials) as caller, pytest.raises(errors.Forbidden):
        caller.offer()


@pytest.mark.parametrize("name", ["insurer", "Bank"])
def test_a_peer_cannot_answer_in_anothers_name(site, port, name):
    with site.dial(port, name=name) as caller, pytest.raises(grpc.RpcError):
        caller.offer()


def test_an_oversized_request_gets_a_typed_refusal(site, port):
    with site.dial(port) as caller, pytest.raises(errors.LimitExceeded, match="32 MiB"):
        decode_answer(caller.send(bytes(chunks.MAX_REQUEST_BYTES + 3 * chunks.MIB)))


def test_a_second_peer_cannot_share_the_port(site, port):
    site.configure(port=port)
    with pytest.raises(errors.InvalidConfig, match="cannot listen"), running(site.config):
        pass


@pytest.mark.parametrize(("name", "role"), [("insurer", "peer"), ("bank", "coordinator")])
def test_a_peer_does_not_start_with_anothers_certificate(site, name, role):
    site.authority.issue(name, role).save(site.folder / "tls")
    with pytest.raises(errors.InvalidConfig, match=f'for {role} "{name}"'), running(site.config):
        pass


def test_more_than_4_mib_travel_each_way(site):
    site.configure("allow_exact = true")
    long_names = Encoding(name="region", levels=tuple(f"{i:x>900}" for i in range(5000)))
    incomes = Encoding(name="income", levels=tuple(map(str, range(120))))
    query = Blocks(rho=0, by=(incomes,), columns=(long_names,))
    with site.serve() as caller:
        plan = caller.plan(exact=True)
        caller.raw(plan)
        admin.approve(site.config, "s")
        caller.ask(plan)
        release = caller.ask(query)
    assert min(len(query.model_dump_json()), len(caller.received[-1])) > 4 * chunks.MIB
    assert release.sums.shape == query.shape
    assert release.values[-1, 0, -1] == 2000


def test_a_busy_peer_is_healthy_and_finishes_its_query_before_it_stops(site, monkeypatch):
    started, go_on, compute = threading.Event(), threading.Event(), Engine.compute

    def held_up(*arguments, **options):
        started.set()
        go_on.wait(60)
        return compute(*arguments, **options)

    def release_once_unhealthy():
        try:
            while True:
                check_health(site.config)
        except errors.PeerUnavailable:
            go_on.set()

    def ask(port):
        with site.dial(port) as caller:
            caller.admit()
            return caller.ask(counts())

    monkeypatch.setattr(Engine, "compute", held_up)
    with ThreadPoolExecutor(2) as threads, running(site.config) as peer:
        site.configure(port=peer.port)
        answer = threads.submit(ask, peer.port)
        assert started.wait(60)
        check_health(site.config)
        threads.submit(release_once_unhealthy)
    assert go_on.is_set()
    assert answer.result().cost.rho == 0.01
