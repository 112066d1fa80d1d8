"""Weighting the sources' rows toward a target."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from suffice_common.encoding import Encoding, spans
from suffice_common.report.model import model_report
from suffice_common.report.summary import summary
from suffice_common.weightings import Balance
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.shift import Populations, straight_lines
from suffice_coordinator.methods.sites import read_steps
from tests.learning.people import codes
from tests.memory import Memory, rows_of
from tests.shift.people import OLD, TARGET, TEST, YOUNG, auc, brier, people, study


@pytest.fixture(scope="module")
def references():
    """The AUC at the target of a model of the sources, and of one with the target's labels."""
    tables = people(16_000, YOUNG, 0), TARGET
    return [auc(Memory({"a": each}, "horizontal", exact=True).train(), TEST) for each in tables]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("kind", ["auto", "plain", "flattened", "relative", "one_step"])
def test_weights_win_back_most_of_what_the_shift_loses(kind, exact, references):
    unweighted, own = references
    model = study(TARGET, shift={"kind": kind}, exact=exact).train()
    assert own - unweighted > 0.2
    assert auc(model, TEST) > own - 0.25 * (own - unweighted)
    assert model.evaluation.shift.correction == kind.replace(
        "auto", "plain" if exact else "relative"
    )
    assert list(model.evaluation.shift.columns) == ["age"]


def test_the_model_file_has_the_true_sample_size_and_the_targets_auc():
    model = study(TARGET, exact=True).train()
    shift, measured = model.evaluation.shift, model.evaluation.joint.auc
    mean_square = OLD**2 / YOUNG + (1 - OLD) ** 2 / (1 - YOUNG)
    assert shift.effective_rows == pytest.approx(shift.source_rows / mean_square, rel=0.05)
    assert shift.columns["age"] == pytest.approx(OLD - YOUNG, abs=0.02)
    assert shift.weighted_figures
    assert measured.low < auc(model, TEST) < measured.high < measured.low + 0.1
    for text in (summary(model).text(), model_report(model)):
        assert f"worth {shift.effective_rows:,.0f}" in text


@pytest.mark.parametrize(
    ("shift", "weight"),
    [
        ({"kind": "plain"}, lambda t, s: t / s),
        ({"kind": "flattened", "power": 0.3}, lambda t, s: (t / s) ** 0.3),
        ({"kind": "relative", "alpha": 0.6}, lambda t, s: t / (0.6 * t + 0.4 * s)),
    ],
)
def test_with_a_penalty_it_is_scikit_learns_weighted_model(shift, weight):
    source = people(10_000, YOUNG, 0)
    old, dose = source["age"] == "old", 1 * (source["dose"] > 0)
    source, copies = {"age": source["age"], "dose": dose, "y": source["y"]}, np.where(old, 9, 1)
    target = {name: values.repeat(copies) for name, values in source.items()}
    model = study(target, {"a": source}, shift=shift, exact=True, penalty=1, holdout=0).train()
    rows = np.column_stack([old, ~old, dose, 1 - dose])
    weights = weight(copies / copies.sum(), 1 / len(copies))
    oracle = LogisticRegression().fit(rows, source["y"], sample_weight=weights)
    assert model.probabilities(rows_of(source)) == pytest.approx(
        oracle.predict_proba(rows), abs=0.002
    )


def test_the_one_step_ratio_minimises_the_joint_bound():
    def moments(shares):
        scatter = 1e7 * (np.diag(shares) - np.outer(shares, shares))
        column = Encoding(name="x", levels=["a", "b"])
        return ClassMoments((column,), np.array([1e7]), 1e7 * shares[None], scatter, 0, 0)

    source, target, loss = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5], [0.2, 1.1, 0.6]])
    best = minimize(lambda r: (source @ (r * loss)) ** 2 + source @ r**2 - 2 * target @ r, source)
    sums = 1e7 * np.array([source @ loss, *(source * loss)])
    ratio = Populations(moments(source), moments(target)).joint_ratio(sums, 0)
    assert ratio.intercept + ratio.weights[:, 0] == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("exact", [True, False])
def test_three_classes_are_weighted_too(exact):
    sources, test = {"a": people(16_000, YOUNG, 0, 3)}, people(10_000, OLD, 3, 3)
    model = study(TARGET, sources, exact=exact).train()
    own = Memory({"a": people(4_000, OLD, 2, 3)}, "horizontal", exact=True).train()
    assert brier(model, test) < (1.02 if exact else 1.1) * brier(own, test)
    accuracy = (model.probabilities(rows_of(test)).argmax(axis=1) == test["y"]).mean()
    assert model.evaluation.joint.accuracy.low < accuracy < model.evaluation.joint.accuracy.high


@pytest.mark.parametrize("exact", [True, False])
def test_without_a_shift_nothing_is_corrected_or_spent_on_weights(exact):
    for seed in range(4):
        memory = study(people(2_000, YOUNG, 10 + seed), noise_seed=seed, exact=exact)
        shift = memory.train().evaluation.shift
        assert (shift.correction, shift.columns) == ("none", {})
        assert not read_steps(memory.exchanges, ["a"], Balance)


def test_weights_that_noise_would_drown_are_not_used_and_the_model_says_so():
    model = study(TARGET, {"a": people(1_600, 0.05, 0)}).train()
    assert model.evaluation.shift.correction == "none"
    assert "shift_not_corrected" in codes(model)


@pytest.mark.parametrize("exact", [True, False])
def test_a_refit_keeps_the_correction_unless_it_drops_the_target(exact):
    memory = study(TARGET, exact=exact)
    first, rows = memory.train(), rows_of(TEST)
    assert memory.refit().probabilities(rows) == pytest.approx(first.probabilities(rows))
    assert auc(memory.refit(features=["age", "dose"]), TEST) > auc(first, TEST) - 0.05
    plain = memory.refit(peers=["a", "b"])
    assert plain.study.target is plain.evaluation.shift is None
    assert auc(plain, TEST) < 0.6


def test_columns_that_repeat_each_other_do_no_harm(references):
    def doubled(table):
        return table | {"age_again": table["age"], "dose_again": table["dose"]}

    model = study(doubled(TARGET), {"a": doubled(people(16_000, YOUNG, 0))}, exact=True).train()
    assert auc(model, doubled(TEST)) > references[1] - 0.01


def test_an_auc_that_noise_leaves_wide_open_is_shown_as_an_interval_alone():
    model = study(TARGET).train()
    shift, measured = model.evaluation.shift, model.evaluation.joint.auc
    assert (shift.correction, shift.weighted_figures) == ("relative", True)
    assert f"AUC      {measured.low:.3f} to {measured.high:.3f}, measured" in summary(model).text()


def test_clipped_steps_leave_a_rare_class_its_rate():
    def drawn(rows, old, seed):
        table, rng = people(rows, old, seed), np.random.default_rng(seed + 9)
        return table | {"y": 1 * (rng.random(rows) < expit(table["pulse"] - 2.5))}

    model, test = study(TARGET, {"a": drawn(30_000, YOUNG, 0)}).train(), drawn(40_000, OLD, 3)
    assert model.evaluation.shift.correction == "relative"
    chances = model.probabilities(rows_of(test))[:, 1]
    assert chances.mean() == pytest.approx(test["y"].mean(), rel=0.12)


def test_under_noise_the_ratio_leaves_out_columns_that_only_follow_the_shifted_one():
    def drawn(rows, old, seed):
        table, rng = people(rows, old, seed), np.random.default_rng(seed + 9)
        return table | {f"sign{k}": rng.normal(1.0 * (table["age"] == "old")) for k in range(6)}

    (memory := study(drawn(4_000, OLD, 2), {"a": drawn(16_000, YOUNG, 0)})).train()
    ((balance, columns, _, _),) = read_steps(memory.exchanges, ["a"], Balance)
    slopes = np.array(balance.importance.ratio.weights[0])
    used = [
        c.name for c, span in zip(columns, spans(columns, 1), strict=True) if slopes[span].any()
    ]
    assert used == ["age"]


def test_a_straight_line_follows_the_knots_values_into_a_long_tail():
    columns = Encoding(name="x", knots=[0, 1, 2, 50]), Encoding(name="z", levels=["a", "b"])
    shares = np.array([0.3, 0.3, 0.3, 0.1, 0, 0.5, 0.5, 0])
    moments = ClassMoments(columns, np.array([1.0]), shares[None], np.eye(8), 0, 0)
    values = np.repeat([0, 1, 2, 50], [3, 3, 3, 1])
    expected = (np.array([0, 1, 2, 50]) - values.mean()) / values.std()
    assert straight_lines(moments)[:, 0] == pytest.approx([*expected, 0, 0, 0, 0], abs=0.02)
