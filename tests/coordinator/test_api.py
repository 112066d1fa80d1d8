import json
import re
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from suffice_common.cells import Cells
from suffice_common.errors import BY_CODE
from suffice_common.logs import JsonLines
from suffice_common.model import ModelFile
from suffice_coordinator import service
from suffice_coordinator.api.guard import MAX_BODY_BYTES
from tests.federation import STUDY, WAIT, Federation, eventually, small_tables

ROW = {"age_band": "30-39", "income": 20_000, "claims": 5}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with Federation(folder, small_tables(), allow_exact=True, lifetime_epsilon=50) as started:
        yield started


@pytest.fixture(scope="module")
def client(running):
    return running.client


@pytest.fixture(scope="module")
def trained(client):
    """The path of a study that one request has trained."""
    response = client.post(f"/v1/studies?wait={WAIT}", json=STUDY)
    assert (response.status_code, response.json()["state"]) == (202, "succeeded")
    return response.headers["location"]


@pytest.fixture(scope="module")
def operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [(m, path, o) for path in paths for m, o in paths[path].items()]


def refusal(response):
    document = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert document["status"] == response.status_code
    assert all(document[member] for member in ("type", "title", "detail", "help"))
    return document["code"], document["detail"]


def test_every_code_has_help_and_a_line_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    for code, kind in BY_CODE.items():
        assert len(kind.__doc__ or "") > 20, code
        assert f"| `{code}` | {kind.status} |" in page


def test_the_examples_work(client, operations, trained):
    posts = [(path, o["requestBody"]) for _, path, o in operations if "requestBody" in o]
    assert len(posts) >= 6
    for path, body in posts:
        for example in body["content"]["application/json"]["examples"].values():
            url = path.replace("/v1/studies/{study_id}", trained)
            response = client.post(url, params={"wait": WAIT}, json=example["value"])
            if path.endswith("/combine"):  # parts name their model, which no example can know
                assert "different model" in refusal(response)[1]
                continue
            assert response.is_success, response.text
            assert response.json().get("state", "open") in ("succeeded", "open")


def test_peers_show_their_columns(client):
    peers = {peer["name"]: peer for peer in client.get("/v1/peers").json()["peers"]}
    assert set(peers["bank"]["datasets"][0]["columns"]) == {"defaulted", "age_band", "income"}
    assert client.get("/v1/peers/insurer").json() == peers["insurer"]


def test_a_check_and_a_refused_study_spend_nothing(running, client):
    before, listed = running.remaining(), client.get("/v1/studies").json()
    assert client.post("/v1/studies/check", json=STUDY).status_code == 200
    for change, expected, named in [
        ({"peers": ["bank", "insurerr"]}, "unknown_peer", 'Did you mean "insurer"'),
        ({"shared": ["postcode"]}, "unknown_column", "postcode"),
        ({"layout": "diagonal"}, "invalid_request", '"layout"'),
        ({"lable": "y"}, "invalid_request", '"lable": Extra inputs are not permitted. Did you'),
        ({"shift": {"kind": "relative", "alfa": 0}}, "invalid_request", 'Did you mean "alpha"'),
    ]:
        for path in ("/v1/studies/check", "/v1/studies"):
            code, detail = refusal(client.post(path, json=STUDY | change))
            assert (code, named in detail) == (expected, True), detail
    assert (running.remaining(), client.get("/v1/studies").json()) == (before, listed)


def test_an_idempotency_key_starts_one_study_which_can_be_cancelled(client, monkeypatch):
    def post(key, **change):
        study = STUDY | {"exact": True} | change
        return client.post("/v1/studies", json=study, headers={"Idempotency-Key": key})

    monkeypatch.setattr(service, "MAX_UNFINISHED", 1)
    path = post("k").headers["location"]
    assert post("k").headers["location"] == path
    assert refusal(post("k", penalty=1))[0] == "conflict"
    assert refusal(post("another"))[0] == "rate_limited"
    assert client.get(path, params={"wait": 0.05}).json()["finished_at"] is None
    assert refusal(client.get(f"{path}/model"))[0] == "conflict"
    assert [client.post(f"{path}/cancel").json()["state"] for _ in "12"] == ["cancelled"] * 2


def test_a_finished_study_cannot_be_cancelled(client, trained):
    assert refusal(client.post(f"{trained}/cancel"))[0] == "conflict"
    assert client.get(trained).json()["state"] == "succeeded"


def test_pages_list_every_study_once_newest_first(client, trained):
    made = [client.post(f"{trained}/refit", json={"penalty": p}).json()["id"] for p in (1, 2, 3)]
    pages = [client.get("/v1/studies?limit=2&state=succeeded").json()]
    while before := pages[-1]["next"]:
        pages.append(client.get(f"/v1/studies?limit=2&state=succeeded&before={before}").json())
    ids = [study["id"] for page in pages for study in page["studies"]]
    everything = client.get("/v1/studies").json()["studies"]
    assert ids == [study["id"] for study in everything if study["state"] == "succeeded"]
    assert ids[:3] == made[::-1]


def test_predictions_are_the_model_files(client, trained):
    rows = [
        ROW,
        {"AGE_BAND": "unheard of", "Income": "70000", "claims": 0, "unused": True},
        dict.fromkeys(ROW),
    ]
    answers = client.post(f"{trained}/predict", json={"rows": rows}).json()["predictions"]
    model = ModelFile.parse(client.get(f"{trained}/model").content)
    columns = {name: Cells.of(list(r.values())[n] for r in rows) for n, name in enumerate(ROW)}
    chances = [[answer["probabilities"][name] for name in model.classes] for answer in answers]
    np.testing.assert_allclose(chances, model.probabilities(columns))
    assert [answer["prediction"] for answer in answers[:2]] == ["1", "0"]


def test_values_are_read_as_in_a_file(client, trained):
    def predict(*incomes):
        rows = [ROW | {"income": income} for income in incomes]
        return client.post(f"{trained}/predict", json={"rows": rows}).json()["predictions"]

    assert predict(None, "41,250.50", "?", 30_000) == predict(None, 41_250.5, None, 30_000)


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        (json.dumps({"rows": [ROW | {"income": "lots"}]}), "invalid_request", "not a number"),
        (json.dumps({"rows": [ROW, {"age_band": "40+"}]}), "unknown_column", "rows.1"),
        (json.dumps({"rows": [ROW | {"INCOME": 1}]}), "invalid_request", "two ways"),
        ('{"rows": [{"income": NaN}]}', "invalid_request", "NaN"),
        ('{"rows": [{"income": -Infinity}]}', "invalid_request", "Infinity"),
        ('{"rows": [{"income": 1e999}]}', "invalid_request", "finite"),
        ('{"rows": [{"income": [1]}]}', "invalid_request", "rows.0.income"),
        ('{"rows": [{"income": "\\ud800"}]}', "invalid_request", "JSON"),
        ('{"rows": []}', "invalid_request", '"rows"'),
        (b"\xff\xfe", "invalid_request", "UTF-8"),
        ("", "invalid_request", "required"),
        pytest.param("[" * 210 + "]" * 210, "invalid_request", "recursion", id="nested"),
        pytest.param(" " * (MAX_BODY_BYTES + 1), "limit_exceeded", "16 MiB", id="large"),
    ],
)
def test_a_bad_body_is_named(client, trained, body, code, named):
    found, detail = refusal(client.post(f"{trained}/predict", content=body))
    assert (found, named in detail) == (code, True), detail


def test_a_study_file_works_as_curl_sends_it(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps(STUDY).encode("utf-8-sig")
    assert client.post("/v1/studies/check", content=body, headers=form).status_code == 200


def test_releases_are_named_tables(client, trained):
    tables = client.get(f"{trained}/releases").json()["tables"]
    assert {table["peer"] for table in tables} == {"bank", "insurer"}
    for table in tables:
        assert client.get(f"{trained}/releases/{table['peer']}/{table['name']}").json() == table


@pytest.mark.parametrize(
    "path", ["/docs", "/redoc", "/v1/peers/x", "/v1/studies/x", "/v1/studies/%00/model"]
)
def test_what_is_not_there(client, path):
    assert refusal(client.get(path))[0] == "not_found"


def test_a_wrong_method_or_parameter(client):
    assert refusal(client.delete("/v1/peers"))[0] == "method_not_allowed"
    assert client.delete("/v1/studies").headers["allow"] == "GET, POST"
    assert refusal(client.get("/v1/studies/x?wait=nan"))[0] == "invalid_request"


def test_a_fault_shows_the_client_nothing_of_itself(running, client, monkeypatch):
    monkeypatch.setattr(running.service, "peers", lambda: {}["secret"])
    code, detail = refusal(client.get("/v1/peers", headers={"Connection": "close"}))
    assert code == "internal"
    assert not re.search("secret|KeyError", detail)


def test_a_refit_keeps_the_warning_that_rows_were_left_out(federation):
    table = small_tables(500)["bank"].to_dict(as_series=False)
    table["defaulted"][:5] = [2] * 5
    running = federation({"bank": table}, allow_exact=True)
    study = running.run(peers=["bank"], layout="horizontal", label="defaulted", exact=True)
    for _ in range(2):
        study = running.client.post(f"/v1/studies/{study}/refit", json={"penalty": 1}).json()["id"]
        codes = [warning.code for warning in running.service.model(study).warnings]
        assert codes == ["refitted", "rare_classes"]


def test_a_peer_that_is_down_is_named(federation):
    running = federation(small_tables(100))
    running.stop_peer("insurer")
    peers = running.client.get("/v1/peers").json()["peers"]
    assert [peer["online"] for peer in peers] == [True, False]
    code, detail = refusal(running.client.post("/v1/studies", json=STUDY))
    assert (code, detail[:14]) == ("peer_unavailable", 'peer "insurer"')


def test_deleting_a_study_removes_its_releases_and_returns_no_budget(running, client):
    study_id = running.run(**STUDY)
    path, left = f"/v1/studies/{study_id}", running.remaining()
    refit = client.post(f"{path}/refit", json={"penalty": 1}).json()["id"]
    assert client.get(f"{path}/model").is_success
    code, detail = refusal(client.delete(path))
    assert (code, refit in detail) == ("conflict", True)
    assert running.store.exchanges.of(study_id)
    assert [client.delete(f"/v1/studies/{i}").status_code for i in (refit, study_id)] == [204] * 2
    for gone in (client.get(path), client.get(f"{path}/model"), client.delete(path)):
        assert refusal(gone)[0] == "not_found"
    assert (running.store.exchanges.of(study_id), running.remaining()) == ([], left)
    waiting = client.post("/v1/studies", json=STUDY | {"exact": True}).headers["location"]
    assert refusal(client.delete(waiting))[0] == "conflict"
    client.post(f"{waiting}/cancel")
    assert client.get(f"{waiting}/releases").json() == {"tables": []}


def test_metrics_and_logs_name_routes_and_studies_but_no_value(client, trained, caplog):
    route = "POST /v1/studies/{study_id}/predict"

    def logged():  # an earlier request's line may come late
        return [record for record in caplog.records if vars(record).get("route") == route]

    with caplog.at_level("INFO"):
        client.post(f"{trained}/predict", json={"rows": [ROW | {"age_band": "private"}]})
        eventually(logged)
    line = json.loads(JsonLines().format(logged()[-1]))
    assert (line["study"], line["token"], line["route"]) == (trained[12:], "test", route)
    text = client.get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    found = {(s.name, *s.labels.values()): s.value for s in samples}
    assert found["suffice_http_requests_total", route, "200"] >= 1
    assert found["suffice_studies", "succeeded"] >= 1
    assert "private" not in text + caplog.text
