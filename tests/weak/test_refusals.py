"""Bad supervision is refused by name, and as early as it can be known."""

import re

import numpy as np
import pytest
from pydantic import ValidationError

from suffice_common.errors import InvalidStudy, TooLittleSignal, UnknownColumn
from suffice_common.schema import explain
from suffice_common.study import Study
from suffice_common.supervision import check_transition
from tests.memory import Memory
from tests.weak import people as kinds
from tests.weak.people import FLIPS, TWO, people


def bags(*shares):
    given = [{"bag": [f"b{k}"], "shares": each} for k, each in enumerate(shares)]
    return {"kind": "proportions", "bags": ["region"], "proportions": given}


def noisy(**rows):
    return {"kind": "noisy", "transition": rows}


@pytest.mark.parametrize(
    ("supervision", "message"),
    [
        (bags({"0": 0.5, "1": 0.4}, {"0": 1}), 'the shares of bag "b0" sum to 0.9'),
        (bags({"0": 0.5, "1": 0.5}, {}), 'bag "b1" has no share'),
        (bags({"0": 80, "1": 20}, {"0": 1}), "Write 25% as 0.25"),
        (bags({"0": 0.5, "1": 0.5}, {"0": 0.501, "1": 0.499}), "too alike"),
        (bags({"0": 0.5, "1": 0.3, "2": 0.2}, {"0": 1}), "3 classes need as many bags"),
        (bags({"0": 1}, {"0": 1}), "one class"),
        (bags({"0": 1}, {"1": 1}) | {"bags": ["region", "year"]}, "one value for each of"),
        (noisy(a={"a": 0.6, "b": 0.4}, b={"a": 0.6, "b": 0.4}), "singular"),
        (noisy(a={"a": 0.9, "b": 0.4}, b={"a": 0.1, "b": 0.6}), "Transpose it"),
        (noisy(a={"a": 0.9, "b": 0.4}, b={"a": 0.4, "b": 0.6}), 'class "a" in the transition sum'),
        (noisy(a={"a": 0.9, "c": 0.1}, b={"b": 1}), 'no row for class "c"'),
        (noisy(**FLIPS) | {"peers": {"stranger": FLIPS}}, '"stranger", which is not in "peers"'),
        ({"kind": "positive_unlabeled", "prior": 1, **TWO}, "between 0 and 1"),
        ({"kind": "positive_negative_unlabeled", "prior": -0.1, **TWO}, "between 0 and 1"),
        ({"kind": "similar_dissimilar", "prior": 0.5, **TWO}, "near 0.5"),
        ({"kind": "unlabeled_unlabeled", "sets": {"a": 0.3, "b": 0.3}, **TWO}, "too alike"),
        (
            {"kind": "positive_confidence", "confidence": "r", "positive": 1, "negative": 1.0},
            "twice",
        ),
    ],
)
def test_a_study_with_bad_figures_is_not_valid(supervision, message):
    with pytest.raises(ValidationError) as caught:
        Study(peers=["p"], layout="horizontal", label="y", supervision=supervision)
    assert message in explain(caught.value)


def test_rounded_rates_are_rescaled():
    rates = check_transition([[0.67, 0.17, 0.17], [0, 1, 0], [0.33, 0.33, 0.33]])
    np.testing.assert_allclose(rates.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("kind", "fields", "error", "message"),
    [
        (kinds.noisy, {"method": "rado", "shared": ["a"]}, InvalidStudy, "nor with rados"),
        (kinds.confident, {"loss": "square"}, InvalidStudy, "only the logistic loss"),
        (kinds.clean, {"supervision": bags({"0": 1}, {"1": 1})}, UnknownColumn, '"region"'),
        (
            kinds.clean,
            {"supervision": {"kind": "proportions", "bags": ["d"]}},
            InvalidStudy,
            "every peer has the label",
        ),
    ],
)
def test_an_impossible_pairing_has_no_plan(kind, fields, error, message):
    crowd = people(100)
    with pytest.raises(error, match=message):
        kind(crowd).study(crowd, **fields)


def test_a_declared_bag_with_no_share_has_no_plan():
    crowd = people(2_000)
    with pytest.raises(InvalidStudy, match=r'"Centre".*a bag that has no share'):
        kinds.bagged(crowd).study(crowd, columns={"region": {"levels": ["North", "Centre"]}})


@pytest.mark.parametrize(
    ("kind", "column", "message"),
    [(kinds.bagged, "region", "a bag that has no share"), (kinds.marked, "y", "does not name")],
)
def test_a_value_that_only_the_rows_show_stops_the_study_at_the_census(kind, column, message):
    crowd = people(5_000)
    weak = kind(crowd)
    weak.columns[column] = np.where(np.arange(5_000) < 2_000, "other", weak.columns[column])
    study = weak.study(crowd)
    with pytest.raises(InvalidStudy, match=f'"other" at peer "p0", .*{message}'):
        study.train()
    assert study.spent("p0") < 0.02 * study.plan.parts[0].rho


def test_a_combination_of_values_with_no_share_is_reported():
    crowd = people()
    weak = kinds.bagged(crowd)
    del weak.supervision["proportions"][1:4]
    with pytest.raises(InvalidStudy, match="are in a bag that has no share"):
        weak.study(crowd).train()


def test_a_prior_that_the_marks_rule_out_is_refused():
    crowd = people(5_000)
    with pytest.raises(InvalidStudy, match=r"the prior is 0\.05, but 1\d\.\d% of the rows"):
        kinds.marked(crowd, prior=0.05).study(crowd).train()


@pytest.mark.parametrize(
    ("kind", "value", "lacking"),
    [(kinds.marked, "", '"1"'), (kinds.pairs, "similar", "dissimilar")],
)
def test_a_group_that_is_empty_is_named(kind, value, lacking):
    crowd = people(1_000)
    weak = kind(crowd)
    weak.columns["y"] = np.full(1_000, value)
    with pytest.raises(TooLittleSignal, match=f'too few rows have "y" set to .*{lacking}'):
        weak.study(crowd, exact=True).train()


def test_confidences_in_per_cent_are_refused():
    crowd = people(20_000)
    weak = kinds.confident(crowd)
    weak.columns["r"] *= 100
    with pytest.raises(InvalidStudy, match='no number from 0 to 1 in "r"'):
        weak.study(crowd).train()


def test_lists_too_rare_to_name_need_the_classes():
    rng = np.random.default_rng(0)
    lists = np.array(["|".join(rng.permutation(list("abcdefgh"))[:4]) for _ in range(3_000)])
    table = {"y": lists, "x": rng.normal(size=3_000)}
    with pytest.raises(InvalidStudy, match='List all in "classes"'):
        Memory({"p": table}, supervision={"kind": "partial"}).train()


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (kinds.noisy, {"kind": "complementary"}, "keeps the study's kind"),
        (kinds.noisy, {"kind": "noisy", "transition": "estimate"}, 'nothing to "estimate"'),
        (kinds.noisy, noisy(a={"a": 1}, b={"b": 1}), "the study's classes are 0, 1"),
        (
            kinds.marked,
            {"kind": "positive_unlabeled", "prior": 0.3, "positive": 0, "negative": 1},
            "keeps",
        ),
    ],
)
def test_a_refit_cannot_change_what_was_summed(kind, change, message):
    crowd = people(3_000)
    study = kind(crowd).study(crowd, exact=True, loss="square")
    study.train()
    with pytest.raises(InvalidStudy, match=re.escape(message)):
        study.refit(supervision=change)
