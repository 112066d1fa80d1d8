"""The operator's commands, and a coordinator that runs as a server of its own."""

import re
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common import errors
from suffice_coordinator import home, serve
from suffice_coordinator.config import CoordinatorConfig
from suffice_peer.config import DatasetConfig, PeerConfig
from suffice_peer.serve import running
from tests.federation import WAIT, as_file, small_tables


@pytest.fixture
def config(tmp_path):
    return tmp_path / "hub" / "coordinator.toml"


def command(config, *words):
    arguments = ["coordinator", *map(str, words), "--config", str(config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.strip()


def test_from_init_to_a_model(tmp_path, config):
    token = command(config, "init", "--listen", "127.0.0.1:0")
    command(config, "add-peer", "my.bank", "--address", "127.0.0.1:1", "--out", tmp_path / "tls")
    certificate = CoordinatorConfig.load(config).tls / "cert.pem"
    first = certificate.read_text()
    command(config, "renew")
    assert certificate.read_text() != first
    table = DatasetConfig(path=as_file(small_tables()["bank"], tmp_path / "bank.csv"))
    owner = PeerConfig(
        name="my.bank",
        listen="127.0.0.1:0",
        state=tmp_path / "state",
        tls=tmp_path / "tls",
        datasets={"loans": table},
    )
    start = [sys.executable, "-m", "suffice", "coordinator", "serve", "--config", config]
    study = {"peers": ["my.bank"], "layout": "horizontal", "label": "defaulted"}
    with running(owner) as peer:
        config.write_text(config.read_text().replace(':1"', f':{peer.port}"'))
        with subprocess.Popen(start, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stderr.readline())[0]
                with httpx.Client(base_url=url, timeout=WAIT, trust_env=False) as client:
                    assert client.post("/v1/studies", json=study).status_code == 401
                    client.headers["Authorization"] = f"Bearer {token}"
                    status = client.post(f"/v1/studies?wait={WAIT}", json=study).json()
                    assert status["state"] == "succeeded"
                    command(config, "token", "first")
                    assert client.get("/v1/studies").status_code == 401
            finally:
                server.terminate()
            log = server.stderr.read()
    assert server.returncode == 0
    assert "Traceback" not in log
    assert token not in log


def test_init_is_private_and_never_replaces_an_authority(config):
    token = command(config, "init")
    loaded = CoordinatorConfig.load(config)
    assert loaded.listen.startswith("127.0.0.1:")
    assert loaded.state.stat().st_mode & 0o077 == 0
    files = {path: path.read_bytes() for path in config.parent.rglob("*") if path.is_file()}
    assert not any(token.encode() in content for content in files.values())
    for path in (config, config.with_name("other.toml")):
        with pytest.raises(errors.Conflict):
            command(path, "init")
    assert files == {path: path.read_bytes() for path in files}


def test_adding_a_peer_again_renews_it_and_mistakes_change_nothing(tmp_path, config):
    home.initialise(config)
    home.add_peer(config, "bank", "bank.example:7700", tmp_path / "old")
    text = config.read_text()
    home.add_peer(config, "bank", "bank.example:7700", tmp_path / "new")
    assert len({(tmp_path / name / "key.pem").read_text() for name in ("old", "new")}) == 2
    for name, address, folder, error in [
        ("bank", "moved.example:7700", "unused", errors.Conflict),
        ("insurer", "insurer.example:7700", "old", errors.Conflict),
        ("insurer", "no port", "unused", errors.InvalidConfig),
        ('x"]\n', "insurer.example:7700", "unused", errors.InvalidConfig),
    ]:
        with pytest.raises(error):
            home.add_peer(config, name, address, tmp_path / folder)
    assert config.read_text() == text
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize(
    ("text", "named"), [("lisen = 'a:1'", "lisen"), ("listen = 8400", "HOST:PORT"), ("[", "TOML")]
)
def test_a_wrong_setting_is_named(tmp_path, text, named):
    (tmp_path / "c.toml").write_text(text, "utf-8-sig")
    with pytest.raises(errors.InvalidConfig, match=named):
        CoordinatorConfig.load(tmp_path / "c.toml")


def test_a_taken_port_is_named():
    with serve.listen("127.0.0.1:0") as first, pytest.raises(errors.InvalidConfig, match="listen"):
        serve.listen(f"127.0.0.1:{first.getsockname()[1]}")
