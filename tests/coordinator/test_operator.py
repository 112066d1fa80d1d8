"""The operator's commands, and a coordinator that runs as a server of its own."""

import json
import re
import ssl
import subprocess
import sys
import threading

import httpx
import pytest
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common import errors
from suffice_common.tls import Authority
from suffice_coordinator import home, serve
from suffice_coordinator.config import CoordinatorConfig
from suffice_peer.config import PeerConfig
from suffice_peer.serve import running
from tests.federation import WAIT, as_file, eventually, small_tables


@pytest.fixture
def config(tmp_path):
    return tmp_path / "hub" / "coordinator.toml"


def command(config, *words):
    arguments = ["coordinator", *map(str, words), "--config", str(config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.strip()


def cli(*words, **options):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, **options)


def test_from_init_to_a_model_with_the_documented_commands(tmp_path, config):
    token = command(config, "init", "--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0")
    start = [sys.executable, "-m", "suffice", "coordinator", "serve", "--config", config]
    study = {"peers": ["my.bank"], "layout": "horizontal", "label": "defaulted"}
    owner, table = tmp_path / "peer.toml", as_file(small_tables()["bank"], tmp_path / "bank.csv")
    with subprocess.Popen(start, stderr=subprocess.PIPE, text=True) as server:
        try:
            hub, rest = (re.search(r"127.0.0.1:\d+", server.stderr.readline())[0] for _ in "12")
            config.write_text(f'listen = "{rest}"\nadvertise = ["{hub}"]')
            cli("peer", "join", "-", "--config", owner, input=command(config, "invite", "my.bank"))
            cli("peer", "init", table, "--config", owner)
            doctor = "doctor", "--peer", owner, "--coordinator", config
            report = cli(*doctor)
            assert (report.exit_code, re.findall(r"FAIL +(\w+)", report.stdout)) == (1, ["peer"])
            with (
                running(PeerConfig.load(owner)) as peer,
                httpx.Client(base_url=f"http://{rest}", timeout=WAIT, trust_env=False) as client,
            ):
                assert peer.port is None
                client.headers["Authorization"] = f"Bearer {token}"
                eventually(lambda: client.get("/v1/peers/my.bank").json()["online"])
                status = client.post(f"/v1/studies?wait={WAIT}", json=study).json()
                assert status["state"] == "succeeded"
                assert cli(*doctor).exit_code == 0
                command(config, "revoke", "token", "first")
                assert client.get("/v1/studies").status_code == 401
        finally:
            server.terminate()
        log = server.stderr.read()
    assert server.returncode == 0
    lines = [json.loads(line) for line in log.splitlines()]
    assert "study succeeded" in [n["message"] for n in lines if n.get("study") == status["id"]]
    assert "traceback" not in log
    assert token not in log
    assert json.loads(command(config, "list", "peers"))["name"] == "my.bank"
    (tmp_path / "export").write_text(exported := command(config, "audit"))
    assert [json.loads(line)["action"] for line in exported.splitlines()] == [
        *("token.issued", "invitation.issued", "peer.joined"),
        *("study.created", "study.succeeded", "token.revoked"),
    ]
    verdict = command(config, "audit", "--verify")
    assert verdict == command(config, "audit", "--file", tmp_path / "export")


@pytest.mark.parametrize(
    ("text", "secure"),
    [
        ("", False),
        ("listen = '[::1]:1'", False),
        ("listen = '0.0.0.0:1'", True),
        ("listen = 'hub.example:1'", True),
        ("listen = '0.0.0.0:1'\nbehind_proxy = true", False),
    ],
)
def test_the_api_needs_tls_beyond_loopback(config, text, secure):
    assert CoordinatorConfig.parse(text, config).serves_tls is secure


@pytest.mark.parametrize("own", [False, True])
def test_the_api_serves_a_certificate_that_clients_can_verify(tmp_path, config, own):
    home.initialise(config, "0.0.0.0:8400", peer_listen="127.0.0.1:0")
    authority = CoordinatorConfig.load(config).authority / "ca.pem"
    if own:
        Authority.create().issue("web", "coordinator", ["127.0.0.1"]).save(tmp_path)
        config.write_text(f'{config.read_text()}certificate = "../cert.pem"\nkey = "../key.pem"')
        authority = tmp_path / "ca.pem"
    settings = CoordinatorConfig.load(config)
    with serve.listen("127.0.0.1:0") as listener, serve.running(settings) as service:
        server, address = serve.http_server(service, settings), listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            url = "{}:{}/readyz".format(*address)
            trusting = ssl.create_default_context(cafile=authority)
            with httpx.Client(verify=trusting, trust_env=False, timeout=WAIT) as client:
                assert client.get(f"https://{url}").json() == {"status": "ok"}
                with pytest.raises(httpx.TransportError):
                    client.get(f"http://{url}")
        finally:
            server.should_exit = True
            thread.join()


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


def test_mistakes_in_adding_a_peer_change_nothing(tmp_path, config):
    home.initialise(config)
    settings = CoordinatorConfig.load(config)
    home.add_peer(settings, "bank", "bank.example:7700", tmp_path / "old")
    listed = command(config, "list", "peers")
    for name, address, folder, error in [
        ("insurer", "insurer.example:7700", "old", errors.Conflict),
        ("insurer", "no port", "unused", errors.InvalidConfig),
        ('x"]\n', None, "unused", errors.InvalidConfig),
    ]:
        with pytest.raises(error):
            home.add_peer(settings, name, address, tmp_path / folder)
    assert command(config, "list", "peers") == listed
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
