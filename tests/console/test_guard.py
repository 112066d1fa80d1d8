"""Sessions, roles, forged forms and limits."""

import re
import ssl
import threading
import time

import pytest

from suffice_coordinator import serve
from suffice_coordinator.api.guard import MAX_BODY_BYTES
from suffice_coordinator.api.rate import RateLimit
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.console import admin, entrance, sessions, studies, training
from suffice_coordinator.console.guard import COOKIE, MAX_FIELDS
from tests.console.visitor import Visitor, hidden, words


def routes(*routers):
    return [
        (method, re.sub(r"\{.*?\}", "x", route.path.removeprefix("/console")))
        for router in routers
        for route in router.routes
        for method in route.methods
    ]


def signed_in(visitor):
    return visitor.get("/studies").url.path == "/console/studies"


def test_a_stranger_gets_only_the_sign_in_page(visit):
    stranger = visit()
    for method, path in routes(studies.viewer, training.analyst, admin.router, entrance.last):
        assert stranger.request(method, path).url.path == "/console/sign-in", path
    refused = stranger.sign_in("suffice_wrong")
    assert refused.status_code == 401
    assert "unknown, revoked or expired" in words(refused)
    assert not signed_in(stranger)


@pytest.mark.parametrize(
    ("role", "beyond"), [("viewer", [training.analyst, admin.router]), ("analyst", [admin.router])]
)
def test_a_role_neither_sees_nor_reaches_what_is_above_it(visit, role, beyond):
    visitor = visit(role)
    for method, path in routes(*beyond):
        response = visitor.get(path) if method == "GET" else visitor.submit(path)
        assert response.status_code == 403, path
        assert "needs the role" in words(response)
    shown = words(visitor.get("/studies"))
    assert "Tokens" not in shown
    assert ("New study" in shown) == (role == "analyst")


def test_the_cookie_is_new_at_sign_in_and_is_no_token(running, visit):
    visitor, token = visit(), running.token("admin")
    visitor.get("/sign-in")
    before = visitor.cookies[COOKIE]
    cookie = visitor.sign_in(f" {token}\n").history[0].headers["set-cookie"]
    assert signed_in(visitor)
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert before not in cookie and token not in cookie
    assert visitor.get(running.client.base_url.join("/v1/me")).status_code == 401


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(running, visit):
    response = visit().sign_in(running.token("viewer"), {"Origin": "https://localhost"})
    assert "; Secure" in response.history[0].headers["set-cookie"]


@pytest.fixture
def own_server(running, tmp_path):
    """A console under TLS: its application, and a visitor who trusts its authority."""
    running.authority.save(tmp_path / "authority")
    # This setting turns TLS on. The socket below is on loopback all the same.
    config = CoordinatorConfig(listen="0.0.0.0:0", state=tmp_path)
    server = serve.http_server(running.service, config)
    trust = ssl.create_default_context(cadata=running.authority.certificate.decode())
    with serve.listen("127.0.0.1:0") as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with Visitor(f"https://127.0.0.1:{listener.getsockname()[1]}", trust) as visitor:
                yield server.config.app, visitor
        finally:
            server.should_exit = True
            thread.join()


def test_under_tls_the_cookie_is_secure_and_the_rate_is_the_apis(running, own_server):
    (app, visitor), token = own_server, running.token("viewer")
    assert "; Secure" in visitor.sign_in(token).history[0].headers["set-cookie"]
    app.state.rate = RateLimit(1e-3)  # so one request uses it up
    api = visitor.get(visitor.base_url.join("/v1/me"), headers={"Authorization": f"Bearer {token}"})
    assert (api.status_code, visitor.get("/studies").status_code) == (200, 429)


def test_sign_in_leads_to_the_wanted_page_and_never_elsewhere(running, visit):
    visitor, token = visit(), running.token("viewer")
    then = hidden(visitor.get("/peers"))["then"]
    assert visitor.sign_in(token, then=then).url.path == "/console/peers"
    for elsewhere in ("//localhost", "http://localhost", ".localhost"):
        form = {"proof": hidden(visitor.get("/studies"))["proof"], "token": token}
        sent = visitor.post("/sign-in", data=form | {"then": elsewhere}, follow_redirects=False)
        assert sent.headers["location"].startswith("/console/")


@pytest.mark.parametrize("end", ["sign out", "revoke", "replace", "wait"])
def test_a_session_ends_on_the_server(running, visit, monkeypatch, end):
    visitor = visit("viewer")
    key = visitor.cookies[COOKIE]
    assert signed_in(visitor)
    match end:
        case "sign out":
            visitor.submit("/sign-out")
        case "revoke":
            running.service.tokens.revoke("viewer")
        case "replace":
            running.token("viewer")
        case "wait":
            monkeypatch.setattr(sessions, "time", lambda: time.time() + sessions.LIFETIME)
    assert visitor.cookies[COOKIE] == key
    assert not signed_in(visitor)


def test_one_tokens_many_sessions_end_only_its_own_oldest():
    held = sessions.Sessions()
    other = held.start("other", "theirs")
    keys = [held.start("busy", "mine") for _ in range(sessions.MAX_PER_TOKEN + 1)]
    assert [held.secret(key) for key in (other, *keys[:2])] == ["theirs", "", "mine"]


def test_every_form_needs_this_browsers_proof(running, visit):
    with Visitor(running.client.base_url) as other:
        theirs = hidden(other.get("/sign-in"))["proof"]
    visitor = visit("admin")
    posts = [p for m, p in routes(entrance.anyone, training.analyst, admin.router) if m == "POST"]
    head = running.service.admin.verify_audit()
    for path in posts:
        for response in (
            visitor.post(path, data={"name": "forged"}),
            visitor.post(path, data={"name": "forged", "proof": theirs}),
            visitor.post(path, data={"name": "forged", "proof": "é"}),
            visitor.submit(path, {"Sec-Fetch-Site": "same-site"}, name="forged"),
        ):
            assert response.status_code == 403, path
            assert "came from another site" in words(response)
    assert running.service.admin.verify_audit() == head
    assert signed_in(visitor)


def test_a_sign_in_without_a_cookie_is_refused(running, visit):
    form = {"token": running.token("viewer"), "proof": sessions.form_proof("")}
    assert visit().post("/sign-in", data=form).status_code == 403


def test_pages_and_errors_carry_the_policy(visit):
    visitor = visit("viewer")
    for path, status in {"/sign-in": 200, "/peers": 200, "/tokens": 403, "/nothing": 404}.items():
        response = visitor.get(path)
        policy = response.headers["content-security-policy"]
        assert (response.status_code, response.headers["cache-control"]) == (status, "no-store")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "script-src" not in policy


def test_large_forms_are_refused(visit):
    visitor = visit("analyst")
    for response in (
        visitor.sign_in("x" * 5_000),
        visitor.post("/sign-in", content=iter([b"token=x"])),
        visitor.post("/studies/check", content=b"x" * (MAX_BODY_BYTES + 1)),
        visitor.submit("/studies/check", shared=["x"] * MAX_FIELDS),
    ):
        assert response.status_code == 413
