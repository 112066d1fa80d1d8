"""The pages, in a real browser."""

import re

import pytest
from selenium.webdriver.common.by import By

from suffice.owner_report import KINDS, owner_report
from suffice_common.evaluation import CalibrationBin
from suffice_common.model import Finding
from suffice_common.report.model import model_report, odds_factor, pooled
from suffice_peer.admin import budget
from tests.browser import browser, complaints, overflow, resize  # noqa: F401
from tests.exports.models import HOSTILE, hostile_model, random_model
from tests.federation import STUDY, Federation, small_tables


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("report"), small_tables(), allow_exact=True) as started:
        yield started


@pytest.fixture
def visit(browser, tmp_path):  # noqa: F811
    """Opens a page, checks what every page must hold to, and gives its text."""

    def visit(page):
        assert not re.search(r"<script|<[^>]*\s(style|src)=|href=\"[^#]", page)
        (tmp_path / "page.html").write_text(page, "utf-8")
        browser.get((tmp_path / "page.html").as_uri())
        for width in (340, 1200):
            resize(browser, width)
            assert overflow(browser) == 0
        assert not complaints(browser)
        main = browser.find_element(By.TAG_NAME, "main")
        assert main.value_of_css_property("max-width") == "1120px"  # the hash allowed the styles
        return browser.execute_script("return document.body.innerText")

    return visit


def test_a_vertical_model_shows_a_range_and_what_was_measured(running, visit):
    model = running.train(**STUDY)
    text, joint = visit(model_report(model)), model.evaluation.joint_auc
    assert f"{joint.low:.2f}\N{EN DASH}{joint.high:.2f}" in text and joint.assumptions in text
    for peer, measured in model.evaluation.peers.items():
        assert re.search(f"{peer} alone.*{measured.auc.value:.3f}", text)
    epsilon = max(spent.epsilon for spent in model.privacy.values())
    assert f"{odds_factor(epsilon)} times" in text and all(
        column in text for column in model.columns
    )


def test_an_exact_model_promises_no_privacy(running, visit):
    table = {"peers": ["bank"], "layout": "horizontal", "label": "defaulted", "exact": True}
    model = running.train(**table)
    text = visit(model_report(model))
    assert "No privacy guarantee" in text and "differentially private" not in text
    assert f"{model.evaluation.joint.auc.value:.3f}" in text


def test_an_owner_sees_every_study_and_kind_of_release(federation, visit):
    running = federation(small_tables(), allow_exact=True)
    config = running.configs["bank"]
    assert "No study has asked" in visit(owner_report(config))
    studies = running.run(**STUDY), running.run(**STUDY, exact=True)
    text, (spent,) = visit(owner_report(config)), budget(config)
    assert all(study in text for study in studies)
    assert f"ε {spent.spent_epsilon:.2f}" in text and "Sums without noise" in text
    assert KINDS["profile"] in text and KINDS["scores"] in text


@pytest.mark.parametrize("binary", [False, True])
def test_hostile_names_stay_text(visit, binary):
    long = {"name": "w" * 1_000, "levels": ["v" * 1_000], "knots": [0, 1]}
    columns = [long, *(term.encoding.model_dump() for term in hostile_model().terms)]
    model = random_model(columns, HOSTILE[1:3] if binary else HOSTILE)
    changes = {
        "study": model.study.model_copy(update={"label": HOSTILE[2], "shared": HOSTILE}),
        "warnings": [Finding(code="odd", message=HOSTILE[2])],
    }
    text = visit(model_report(model.model_copy(update=changes)))
    assert all(name in text for name in HOSTILE) and "Not measured" in text


def test_a_wide_model_with_odd_columns(visit):
    odd = [
        {"name": "many", "levels": [f"level {k}" for k in range(300)]},
        {"name": "one knot", "knots": [1]},
        {"name": "dates", "knots": [0, 9_000.5, 20_000], "dates": True},
        {"name": "huge", "knots": [-1e100, 1e-9, 1e100]},
        {"name": "bare"},
    ]
    page = model_report(random_model(odd + [{"name": f"c{j}", "knots": [0, 1]} for j in range(40)]))
    assert "21 more, which add less" in visit(page)
    assert "200 weaker levels" in page and page.count("The effect of") == 43


def test_a_curve_rises_where_the_second_class_gets_likelier():
    model = random_model([{"name": "x", "knots": [0, 1]}])
    term = model.terms[0].model_copy(update={"weights": ((1.0, 0.0), (0.0, 1.0), (0.0, 0.0))})
    page = model_report(model.model_copy(update={"terms": (term,)}))
    left, right = re.search(r'class="curve" points="\S+,(\S+) \S+,(\S+)', page).groups()
    assert float(left) > float(right) and "1: +1.00" in page


def test_pooling_keeps_every_row_and_outcome():
    bins = [CalibrationBin(predicted=k / 50, observed=k % 2, rows=k) for k in range(50)]
    pools = pooled(bins)
    assert 3 < len(pools) <= 6
    assert sum(p.rows * p.observed for p in pools) == pytest.approx(sum(range(1, 50, 2)))
    assert [odds_factor(epsilon) for epsilon in (0.1, 3, 1_000)] == ["1.11", "21", "over a million"]
