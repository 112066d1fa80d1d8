"""Tokens and roles, on every route that the OpenAPI document lists."""

import pytest

from suffice_common import audit
from tests.federation import Federation

PUBLIC = "/healthz", "/readyz"
ROLES = "viewer", "analyst", "admin"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("access"), {}) as started:
        yield started


@pytest.fixture(scope="module")
def routes(running):
    paths = running.client.get("/openapi.json").json()["paths"]
    found = [(method, path) for path in paths if path not in PUBLIC for method in paths[path]]
    assert len(found) >= 26
    return found


def least_role(method, path):
    if method == "delete" or path.startswith(
        ("/v1/tokens", "/v1/invitations", "/v1/members", "/v1/audit")
    ):
        return "admin"
    return "viewer" if method == "get" else "analyst"


def call(running, method, path, header):
    return running.client.request(method, path, headers={"Authorization": header}, content="{")


def test_every_route_refuses_a_bad_token_before_it_reads_a_body(running, routes):
    expired, revoked = running.token("admin", "old", days=1e-12), running.token("admin", "gone")
    assert running.client.delete("/v1/tokens/gone").status_code == 204
    for method, path in routes:
        for header in ("", "Bearer wrong", "Basic YTpi", f"Bearer {expired}", f"Bearer {revoked}"):
            response = call(running, method, path, header)
            assert (response.status_code, response.json()["code"]) == (401, "unauthenticated")
            assert response.headers["www-authenticate"] == "Bearer"
    assert "expired" in call(running, "get", "/v1/me", f"Bearer {expired}").json()["detail"]
    assert all(call(running, "get", path, "").is_success for path in PUBLIC)


@pytest.mark.parametrize("role", ROLES)
def test_every_route_needs_its_role_and_no_more(running, routes, role):
    header = f"Bearer {running.token(role)}"
    for method, path in routes:
        allowed = ROLES.index(role) >= ROLES.index(least_role(method, path))
        status = call(running, method, path, header).status_code
        assert status == (422 if allowed else 403), (method, path)  # the body is not JSON


def test_an_admin_manages_tokens_and_the_audit_log_says_who(running):
    client = running.client
    secret = client.post("/v1/tokens", json={"name": "ada", "role": "viewer"}).json()["secret"]
    own = client.get("/v1/me", headers={"Authorization": f"Bearer {secret}"}).json()
    assert (own["name"], own["role"]) == ("ada", "viewer")
    assert own in client.get("/v1/tokens").json()["tokens"]
    invitation = client.post("/v1/invitations", json={"peer": "clinic"}).json()
    client.delete(f"/v1/invitations/{invitation['id']}")
    assert client.get("/v1/invitations").json()["invitations"][0]["state"] == "revoked"
    page = client.get("/v1/audit?limit=3").json()
    assert [(record["actor"], record["action"]) for record in page["records"]] == [
        ("token:test", action)
        for action in ("invitation.revoked", "invitation.issued", "token.issued")
    ]
    earlier = client.get(f"/v1/audit?before={page['next']}").json()
    export, head = client.get("/v1/audit/export").text, client.get("/v1/audit/verify").json()
    assert audit.verify(export.splitlines()) == audit.Head(**head)
    assert (len(earlier["records"]) + 3, earlier["next"]) == (head["number"], None)
    assert secret not in export
    assert invitation["secret"] not in export


def test_a_token_that_floods_is_slowed_and_others_are_not(federation, monkeypatch):
    running = federation({})
    quiet = {"Authorization": f"Bearer {running.token('viewer')}"}
    monkeypatch.setattr("suffice_coordinator.api.rate.monotonic", lambda: 0.0)
    monkeypatch.setattr("suffice_coordinator.api.rate.BURST_SECONDS", 0.012)
    answers = [running.client.get("/v1/me") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert answers[-1].headers["retry-after"] == "1"
    assert running.client.get("/v1/me", headers=quiet).is_success
    monkeypatch.setattr("suffice_coordinator.api.rate.monotonic", lambda: 1.0)
    assert running.client.get("/v1/me").is_success
