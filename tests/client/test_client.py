import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import suffice
from suffice import connection, errors
from suffice_common.tls import Authority
from suffice_coordinator import serve
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.status import State
from suffice_peer.admin import approve
from tests.federation import STUDY


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0, 0))
    for name in ("URL", "TOKEN", "TOKEN_FILE", "CA"):
        monkeypatch.delenv(f"SUFFICE_{name}", raising=False)


@contextmanager
def web_server(answer):
    """`answer` gives a status and a body for each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_errors_are_typed_and_carry_the_code(client):
    with pytest.raises(errors.UnknownPeer) as raised:
        client.train(STUDY | {"peers": ["bank", "nobody"]})
    assert (raised.value.code, raised.value.status) == ("unknown_peer", 422)
    assert isinstance(raised.value, suffice.SufficeError)
    for odd in ("..", "../tokens", "a?b#c", ""):
        with pytest.raises(errors.NotFound):
            client.status(odd)


def test_progress_names_the_owners_who_must_approve(client, running):
    study = client.start(suffice.Study(**STUDY, exact=True)).id
    lines = []

    def progress(line):
        lines.append(line)
        for name in STUDY["peers"]:
            if name in line.removeprefix("waiting for the approval of "):
                approve(running.configs[name], study)

    assert client.wait(study, progress).state == "succeeded"
    assert any(line.startswith("waiting for the approval of") for line in lines)


def test_a_refit_keeps_earlier_changes_until_none_undoes_them(client, model):
    alone = client.refit(client.refit(model, peers=["bank"]), penalty=0.5)
    assert "claims" not in alone.columns
    assert "claims" in client.refit(alone, peers=None).columns
    with pytest.raises(errors.InvalidRequest, match='Did you mean "penalty"'):
        client.refit(model, penality=1)
    ids = [status.id for status in client.studies(page=1)]
    assert len(ids) >= 4 and ids == [status.id for status in client.studies()]


def test_a_lost_answer_does_not_spend_the_budget_twice(client, running):
    created = []

    def lossy_proxy(request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        key = {"Idempotency-Key": request.headers["Idempotency-Key"]}
        answer = running.client.post(request.path, content=body, headers=key)
        created.append(answer.json()["id"])
        return (502, b"") if len(created) == 1 else (answer.status_code, answer.content)

    with web_server(lossy_proxy) as url, suffice.Client(url, "any") as behind:
        study = behind.start(STUDY | {"exact": True}).id
    assert created == [study, study]
    client.cancel(study)


def test_a_wait_outlasts_an_outage_of_the_database(client, model):
    done = client.status(model.study_id)
    under_way = 200, done.model_copy(update={"state": State.RUNNING}).model_dump_json().encode()
    away = 503, b'{"code": "store_unavailable", "detail": "the database is away."}'
    answers = iter([under_way, *[away] * 5, (200, done.model_dump_json().encode())])
    with web_server(lambda _: next(answers)) as url, suffice.Client(url, "any") as waiting:
        assert waiting.wait(done.id) == done


@pytest.mark.parametrize(
    ("status", "error"), [(200, errors.VersionMismatch), (404, errors.CoordinatorUnavailable)]
)
def test_a_server_that_is_no_coordinator(status, error):
    with web_server(lambda _: (status, b"<html>")) as url, pytest.raises(error, match=url):
        suffice.Client(url, "any").peers()


def test_a_coordinator_that_is_down(command):
    with serve.listen("127.0.0.1:0") as listener:
        port = listener.getsockname()[1]
    assert "does not answer" in command(f"peers --url http://127.0.0.1:{port}", code=5).err


def test_settings_are_checked_before_anything_is_sent(tmp_path):
    with pytest.raises(errors.Unauthenticated, match="SUFFICE_TOKEN"):
        suffice.Client()
    with pytest.raises(errors.Unauthenticated) as raised:
        suffice.Client(token="secret\nword")
    assert "secret" not in str(raised.value)
    for settings in (
        {"url": "localhost:8400", "token": "t"},
        {"token_file": tmp_path / "absent"},
        {"token": "t", "ca": tmp_path / "ca.pem"},
        {"url": "https://localhost", "token": "t", "ca": tmp_path / "absent"},
    ):
        with pytest.raises(errors.InvalidConfig):
            suffice.Client(**settings)
    with pytest.warns(match="unencrypted"):
        suffice.Client("http://coordinator.example", "t").close()


def test_tls_needs_the_right_authority(running, tmp_path):
    running.authority.issue("coordinator", "coordinator", hosts=["127.0.0.1"]).save(tmp_path)
    pair = {"certificate": tmp_path / "cert.pem", "key": tmp_path / "key.pem"}
    config = CoordinatorConfig(state=tmp_path / "state", **pair)
    running.authority.save(config.authority)
    Authority.create().save(tmp_path / "other")
    server, token = serve.http_server(running.service, config), running.token("viewer")
    with serve.listen("127.0.0.1:0") as listener:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with suffice.Client(url, token, ca=config.authority / "ca.pem") as trusting:
                assert trusting.whoami().role == "viewer"
            for ca in (None, tmp_path / "other" / "ca.pem"):
                with pytest.raises(errors.Unauthenticated, match="not trusted"):
                    suffice.Client(url, token, ca=ca).whoami()
        finally:
            server.should_exit = True
            thread.join()
