"""The scripts in the container image, run here without a container."""

import json

import pytest

from deploy import healthcheck
from deploy.set_up_demo import set_up
from suffice_common.errors import CoordinatorUnavailable, PeerUnavailable
from suffice_common.study import Study
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.home import administration
from suffice_peer.config import PeerConfig
from tests.federation import small_tables


def test_each_volume_gets_only_its_own_files_and_keeps_them(tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    set_up(tmp_path)
    study = Study(**json.loads((tmp_path / "coordinator/study.json").read_text()))
    coordinator = CoordinatorConfig.load(tmp_path / "coordinator/coordinator.toml")
    assert (coordinator.peer_listen, coordinator.serves_tls) == ("0.0.0.0:7701", False)
    with administration(coordinator) as admin:
        assert {member.name for member in admin.members()} == set(study.peers)
    for name in study.peers:
        config = PeerConfig.load(tmp_path / name / "peer.toml")
        assert (config.name, config.coordinator) == (name, ("coordinator:7701",))
        assert not config.inbound
        held = {path.name for path in (tmp_path / name).rglob("*.*")}
        assert held == {"peer.toml", f"{name}.csv", "ca.pem", "cert.pem", "key.pem", "route.json"}
    before = files()
    set_up(tmp_path)
    assert files() == before


def test_the_health_check_tells_a_running_role_from_a_stopped_one(federation, monkeypatch):
    running = federation({"bank": small_tables(100)["bank"]})
    monkeypatch.chdir(running.folder / "bank")
    healthcheck.COORDINATOR.write_text(
        f'listen = "0.0.0.0:{running.client.base_url.port}"\nbehind_proxy = true'
    )
    healthcheck.PEER.write_text(
        f'name = "bank"\nlisten = "{running.addresses["bank"]}"\nstate = "state"\ntls = "tls"\n'
        '[datasets.data]\npath = "table.csv"'
    )
    healthcheck.check_peer()
    healthcheck.check_coordinator()
    running.stop_coordinator()
    running.stop_peer("bank")
    with pytest.raises(PeerUnavailable):
        healthcheck.check_peer()
    with pytest.raises(CoordinatorUnavailable):
        healthcheck.check_coordinator()
