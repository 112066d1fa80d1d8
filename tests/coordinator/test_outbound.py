"""Peers that open no port, behind what real networks put in the way."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from suffice_common import errors, tls
from suffice_common.study import Study
from suffice_coordinator import hub
from suffice_coordinator.status import State
from suffice_peer import dial, enrol
from suffice_peer.engine import Engine
from suffice_peer.health import check_health
from tests.coordinator.network import middlebox
from tests.coordinator.test_runner import assert_charged_for_stored_releases
from tests.federation import STUDY, WAIT, eventually, small_tables


@pytest.fixture
def running(federation, monkeypatch):
    monkeypatch.setattr(dial, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(dial, "LONGEST_PAUSE", 0.1)
    started = federation({})
    started.start_coordinator(patience=WAIT)
    for name, table in small_tables().items():
        started.join(name, table)
    return started


def redial(running, **settings):
    running.stop_peer("bank")
    running.configs["bank"] = running.configs["bank"].model_copy(update=settings)
    running.start_peer("bank")
    eventually(lambda: running.service.peer("bank").online)


@pytest.fixture
def held(monkeypatch):
    """Queries set the first event, and wait for the second."""
    started, go_on, compute = threading.Event(), threading.Event(), Engine.compute

    def held_up(*arguments, **options):
        started.set()
        go_on.wait(WAIT)
        return compute(*arguments, **options)

    monkeypatch.setattr(Engine, "compute", held_up)
    return started, go_on


def test_a_study_outlives_a_proxy_that_cuts_links_and_answers_502(running, held, tmp_path):
    before, (started, go_on) = running.remaining(), held
    with middlebox(running.hub_address, proxy=True) as box:
        proxy = f"http://127.0.0.1:{box.port}"
        enrol.join(running.invite("clinic").secret, tmp_path / "peer.toml", proxy)
        assert box.openings[0].startswith(f"CONNECT {running.hub_address} ".encode())
        redial(running, proxy=proxy)
        study_id = running.service.create(Study(**STUDY)).id
        assert started.wait(WAIT)
        box.status, tries = 502, len(box.openings)
        box.cut()
        go_on.set()
        eventually(lambda: len(box.openings) > tries + 1)
        box.status = 200
        assert running.finish(study_id).state is State.SUCCEEDED
        running.service.admin.revoke_peer("clinic", "test")
        assert_charged_for_stored_releases(running, study_id, before)


def test_a_router_sees_the_advertised_name_and_an_idle_link_is_dialled_again(running):
    running.stop_coordinator()
    with middlebox(running.hub_address, idle=0.3) as box:
        advertised = (f"localhost:{box.port}",)
        running.stop_peer("bank")
        running.configs["bank"] = running.configs["bank"].model_copy(
            update={"coordinator": advertised}
        )
        with hub.running(running.store, running.authority, running.hub_address, advertised) as up:
            running.start_peer("bank")
            eventually(lambda: len(box.links) >= 2)
            eventually(lambda: "bank" in [line.peer for line in up.roster.switchboard.lines()])
    assert b"\x00\x09localhost" in box.openings[0]  # the server name in TLS's first message


def test_a_link_that_goes_silent_is_noticed(running, monkeypatch):
    quick = [(name, 1_000 if name.endswith("_ms") else value) for name, value in tls.KEEPALIVE]
    monkeypatch.setattr(tls, "KEEPALIVE", quick)
    with middlebox(running.hub_address) as box:
        redial(running, coordinator=(f"127.0.0.1:{box.port}",))
        box.stall()
        eventually(lambda: len(box.links) > len(box.stalled))
        eventually(lambda: running.service.peer("bank").online)


def test_peers_return_to_a_restarted_coordinator_and_its_study_resumes(running, held):
    before, (started, go_on) = running.remaining(), held
    study_id = running.service.create(Study(**STUDY)).id
    assert started.wait(WAIT)
    running.start_coordinator(patience=WAIT)
    go_on.set()
    assert running.finish(study_id).state is State.SUCCEEDED
    assert_charged_for_stored_releases(running, study_id, before)


def test_a_stopping_peer_sends_its_answer_first_and_is_then_named(running, held):
    started, go_on = held
    running.start_coordinator(patience=0.3)
    eventually(lambda: running.service.peer("bank").online)
    check_health(running.configs["bank"])
    study = Study(peers=["bank"], layout="horizontal", label="defaulted")
    study_id = running.service.create(study).id
    assert started.wait(WAIT)
    with ThreadPoolExecutor() as pool:
        pool.submit(running.stop_peer, "bank")
        eventually(lambda: not running.service.peer("bank").online)
        go_on.set()
    failure = running.finish(study_id).failure
    assert (failure.code, failure.detail[:11]) == ("peer_unavailable", 'peer "bank"')
    assert running.store.exchanges.of(study_id)[0].answer
    with pytest.raises(errors.PeerUnavailable):
        check_health(running.configs["bank"])
