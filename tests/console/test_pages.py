"""What the pages show and the forms do, set beside what the service says."""

import re

import polars as pl
import pytest
from starlette.datastructures import QueryParams

from suffice_common.errors import StoreUnavailable
from suffice_common.invitation import Invitation
from suffice_common.model import ModelFile
from suffice_common.report.model import model_report
from suffice_common.study import Study
from suffice_coordinator.console import studies
from suffice_coordinator.console.forms import study_of
from suffice_peer.admin import set_paused
from tests.console.visitor import COLUMN, Visitor, hidden, study_id, words
from tests.federation import STUDY, small_tables

CLASSES = {"positive": "1", "negative": "0"}
NOISY = STUDY | CLASSES | {"kind": "noisy", "rate_0_1": "0.1", "rate_1_0": "0.25"}
UNLABELED = STUDY | CLASSES | {"kind": "positive_unlabeled", "prior": "0.6"}
HORIZONTAL = {"layout": "horizontal", "shared": []}
TRANSITION = {"0": {"0": 0.9, "1": 0.1}, "1": {"0": 0.25, "1": 0.75}}


def priced(visitor, form):
    response = visitor.submit("/studies/check", **form)
    assert response.status_code == 200, words(response)
    return response


def run(visitor, form):
    return study_id(visitor.post("/studies", data=hidden(priced(visitor, form))))


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (NOISY, {"supervision": {"kind": "noisy", "transition": TRANSITION}}),
        ({"kind": "noisy"}, {"supervision": {"kind": "noisy", "transition": "estimate"}}),
        (UNLABELED, {"supervision": CLASSES | {"kind": "positive_unlabeled", "prior": 0.6}}),
        (
            {"kind": "proportions", "bags": ["town"], "prior": "0.3"},
            {"supervision": {"kind": "proportions", "bags": ["town"]}},
        ),
        ({"layout": "horizontal", "key": ["born"]}, {"layout": "horizontal", "shared": []}),
        ({"target": "bank", "correction": "plain"}, {}),
        (HORIZONTAL | {"target": "", "correction": "plain"}, HORIZONTAL),
        ({"key": ["born"], "method": "rado"}, {"key": ["born"], "method": "rado"}),
        ({"epsilon": "2", "rest": '{"epsilon": 1, "seed": 4}'}, {"epsilon": 1, "seed": 4}),
    ],
)
def test_the_form_spells_a_study(form, expected):
    pairs = [
        (name, each)
        for name, value in (STUDY | form).items()
        for each in (value if isinstance(value, list) else [value])
    ]
    assert study_of(QueryParams(pairs)) == Study(**STUDY | expected)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"peers": []}, "Tick at least one"),
        ({"label": "defaultd"}, 'Did you mean "defaulted"'),
        ({"epsilon": "1,5"}, '"epsilon": Input should be a valid number'),
        ({"epsilon": "1", "exact": "true"}, "exact study adds no noise"),
        ({"rest": "{"}, "not valid JSON"),
        ({"rest": "[" * 5_000}, "not valid JSON"),
        ({"rest": "[]"}, "must hold an object"),
        ({"rest": '{"holdot": 0}'}, 'Did you mean "holdout"'),
        (NOISY | {"rate_0_1": ""}, "Write 10% as 0.1"),
        (NOISY | {"rate_0_1": "10"}, "outside 0 to 1"),
        (NOISY | {"negative": "1"}, "need two classes"),
    ],
)
def test_a_wrong_study_is_explained_and_the_form_is_kept(visit, wrong, message):
    response = visit("analyst").submit("/studies/check", **STUDY | wrong)
    assert response.status_code == 422
    assert message in words(response)
    assert 'name="shared" value="age_band" checked' in response.text


def test_checking_spends_nothing_and_a_double_click_spends_once(running, visit):
    visitor, before, count = visit("analyst"), running.remaining(), len(running.service.studies())
    form = STUDY | {"epsilon": 2}
    cost, forecast = priced(visitor, form), running.service.check(Study(**form))
    assert f"Privacy cost ε {forecast.peers['bank'].epsilon:.2f}" in words(cost)
    assert running.remaining() == before
    assert 'name="epsilon" value="2"' in visitor.post("/studies/new", data=hidden(cost)).text
    assert visitor.submit("/studies", **form).status_code == 422

    first, second = (study_id(visitor.post("/studies", data=hidden(cost))) for _ in range(2))
    assert running.finish(first).study == Study(**form)
    assert (second, len(running.service.studies())) == (first, count + 1)
    records = running.service.admin.audit_records()
    assert ("token:analyst", first) in {(r.actor, r.subject) for r in records}


def test_a_waiting_study_is_followed_and_cancelled(running, visit):
    visitor = visit("analyst")
    waiting = run(visitor, STUDY | {"exact": "true"})
    running.until(waiting, lambda status: status.progress.waiting_for)
    shown = visitor.get(f"/studies/{waiting}")
    assert f"suffice peer approve {waiting}" in words(shown)
    assert '"refresh"' in shown.text
    assert '"refresh"' not in visitor.get(f"/studies/{waiting}?paused=1").text
    ended = visitor.submit(f"/studies/{waiting}/cancel")
    assert "Cancelled" in words(ended) and '"refresh"' not in ended.text
    assert "Nothing has left a peer" in words(visitor.get(f"/studies/{waiting}/releases"))


def test_a_failed_study_says_why(running, visit):
    visitor = visit("analyst")
    failed = running.finish(run(visitor, STUDY | {"epsilon": 0.01}))
    assert failed.failure.detail[1:] in words(visitor.get(f"/studies/{failed.id}"))


def test_the_report_and_the_model_are_the_services(running, visit, trained):
    visitor, model = visit("viewer"), running.service.model(trained)
    report = model_report(model)
    assert report.partition("<main>")[2] in visitor.get(f"/studies/{trained}").text
    assert visitor.get(f"/studies/{trained}/report.html").text == report
    assert ModelFile.parse(visitor.get(f"/studies/{trained}/model.json").text) == model


def test_a_study_for_a_target_runs_from_the_form_and_reports_its_shift(federation):
    table = small_tables(8_000)["bank"]
    poorer = table[4_000:].filter(pl.col("income") < 45_000).drop("defaulted")
    running = federation({"bank": table[:4_000], "insurer": poorer})
    with Visitor(running.client.base_url) as visitor:
        visitor.sign_in(running.token("analyst"))
        assert "The people of insurer" in words(visitor.get("/studies/new"))
        form = STUDY | HORIZONTAL | {"target": "insurer", "correction": "relative"}
        assert "Target insurer relative" in words(priced(visitor, form))
        shown = words(visitor.get(f"/studies/{running.finish(run(visitor, form)).id}"))
    assert "Target insurer: relative weights" in shown and "Shifted income" in shown


def test_the_pages_of_a_table_hold_each_figure_once(running, visit, trained, monkeypatch):
    monkeypatch.setattr(studies, "ROWS", 1)
    monkeypatch.setattr(studies, "COLUMNS", 7)
    visitor, path = visit("viewer"), f"/studies/{trained}/releases/bank/rados"
    table = running.service.release(trained, "bank", "rados")
    pages = -(-(len(table.columns) - 1) // 7)
    assert pages > 1
    for down, (name, *figures) in enumerate(table.rows, 1):
        shown = []
        for across in range(1, pages + 1):
            text = visitor.get(path, params={"down": down, "across": across}).text
            assert re.findall(r'<th scope="row">(.*?)<', text) == [name]
            assert ('Next<span class="unseen"> columns' in text) == (across < pages)
            shown += re.findall(r'<td class="number">(.*?)<', text)
        assert [float(n.replace(",", "")) for n in shown] == pytest.approx(figures, abs=0.051)
    assert visitor.get(path, params={"across": pages + 1}).status_code == 404
    assert visitor.get(path, params={"down": "x"}).status_code == 422


def test_every_released_table_has_a_page(running, visit, trained):
    visitor = visit("viewer")
    listing = visitor.get(f"/studies/{trained}/releases").text
    links = re.findall(r'href="/console(/studies/\w+/releases/.*?)"', listing)
    assert len(links) == len(running.service.releases(trained))
    assert {visitor.get(link).status_code for link in links} == {200}


def test_a_refit_changes_only_what_was_filled_in(running, visit):
    visitor = visit("analyst")
    noisy = running.finish(run(visitor, NOISY)).id
    assert 'placeholder="0.25"' in visitor.get(f"/studies/{noisy}/refit").text
    form = {"rate_1_0": "0.05", "without_features": [COLUMN]}
    refit = study_id(visitor.submit(f"/studies/{noisy}/refit", **form))
    model = running.service.model(refit)
    assert model.study.supervision.transition == TRANSITION | {"1": {"0": 0.05, "1": 0.95}}
    assert set(model.columns) == {"age_band", "income", "claims"}

    again = study_id(visitor.submit(f"/studies/{refit}/refit", without_peers=["insurer"]))
    assert set(running.service.model(again).columns) == {"age_band", "income"}
    assert running.service.model(again).study.supervision == model.study.supervision
    nothing = visitor.submit(f"/studies/{again}/refit", without_peers=["bank"])
    assert "nothing to learn from" in words(nothing)


def test_a_refit_takes_another_prior(running, visit):
    visitor = visit("analyst")
    first = running.finish(run(visitor, UNLABELED)).id
    refit = study_id(visitor.submit(f"/studies/{first}/refit", prior="0.7"))
    assert running.service.model(refit).study.supervision.prior == 0.7


def test_neither_a_page_nor_the_api_names_the_database(running, visit, monkeypatch, caplog):
    def away():
        raise StoreUnavailable("no route to db.internal")

    visitor = visit("viewer")
    monkeypatch.setattr(running.service, "peers", away)
    for response in (visitor.get("/peers"), running.client.get("/v1/peers")):
        assert response.status_code == 503
        assert "database is away" in response.text and "db.internal" not in response.text
    assert caplog.text.count("db.internal") == 2


def test_an_admin_issues_and_revokes(running, visit):
    visitor, service = visit("admin"), running.service

    def secret(response):
        return re.search(r'class="secret">(.*?)<', response.text)[1]

    token = secret(visitor.submit("/tokens", name="risk@bank", role="viewer", days=""))
    assert service.tokens.authenticate(token).role == "viewer"
    assert token not in visitor.get("/tokens").text
    visitor.submit("/tokens/risk@bank/revoke")
    assert "risk@bank" not in [each.name for each in service.admin.tokens()]
    assert '"name"' in words(visitor.submit("/tokens", name="two words"))

    invitation = secret(visitor.submit("/invitations", peer="hospital", address=""))
    assert not Invitation.decode(invitation).route.inbound
    revoked = visitor.submit(f"/invitations/{service.admin.invitations()[0].id}/revoke")
    assert "hospital Revoked" in words(revoked)

    log = visitor.get("/audit?verify=1")
    assert secret(log) == service.admin.verify_audit().hash
    assert "token:admin token.revoked risk@bank" in words(log)
    assert "token.revoked" not in words(visitor.get("/audit?before=2"))


def test_peers_show_their_budget_and_empty_pages_say_what_to_do(federation):
    empty = federation({})
    with Visitor(empty.client.base_url) as visitor:
        assert "No studies yet" in words(visitor.sign_in(empty.token("admin")))
        for path in ("/peers", "/studies/new", "/invitations"):
            assert "Invite a peer" in words(visitor.get(path))
        empty.join("clinic", {"age": range(50), "ill": [0, 1] * 25})
        shown = words(visitor.get("/peers"))
        assert "clinic Online 8 more studies at ε 3.00" in shown and "ε 10.00" in shown
        set_paused(empty.configs["clinic"], True)
        assert "clinic Paused" in words(visitor.get("/peers"))
        empty.stop_peer("clinic")
        assert "clinic Offline" in words(visitor.get("/peers"))
