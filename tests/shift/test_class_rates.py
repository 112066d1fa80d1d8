"""Finding a target's class rates, and telling them from a shift in its columns."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from suffice_common.encoding import Encoding
from suffice_common.report.summary import summary
from suffice_coordinator.learning.class_rates import nearest_mixture
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.shift import Populations
from tests.learning.people import codes
from tests.memory import rows_of
from tests.shift.people import brier, patients, study


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("before", "after"), [([0.8, 0.2], [0.4, 0.6]), ([0.6, 0.3, 0.1], [0.2, 0.3, 0.5])]
)
def test_class_rates_are_found_and_the_chances_are_the_targets(before, after, exact):
    model = study(
        patients(4_000, after, 1), {"a": patients(16_000, before, 0)}, exact=exact
    ).train()
    shift, test = model.evaluation.shift, patients(20_000, after, 2)
    assert shift.correction == "class_rates"
    assert list(shift.class_rates.values()) == pytest.approx(after, abs=0.04)
    means = 1.2 * (np.arange(len(after))[:, None] == np.arange(3) % len(after))
    rows = np.column_stack([test[name] for name in "uvw"])
    truth = softmax(rows @ means.T - (means**2).sum(axis=1) / 2 + np.log(after), axis=1)
    best = ((truth - np.eye(len(after))[test["y"]]) ** 2).sum(axis=1).mean()
    assert brier(model, test) < 1.05 * best


def test_class_rates_are_found_though_exact_mode_merges_a_small_targets_rare_levels():
    def drawn(rows, rate, seed):
        grade = np.random.default_rng(seed + 9).zipf(1.3, rows).clip(1, 16)
        twins = {"grade": grade, "grade_name": np.char.add("grade ", grade.astype(str))}
        return patients(rows, [1 - rate, rate], seed) | twins

    for seed in range(1, 5):
        model = study(drawn(300, 0.6, seed), {"a": drawn(16_000, 0.2, 0)}, exact=True).train()
        assert model.evaluation.shift.class_rates["1"] == pytest.approx(0.6, abs=0.1)


def test_auto_says_when_class_rates_and_one_column_explain_the_target_alike():
    def drawn(rows, rate, seed):
        table = patients(rows, [1 - rate, rate], seed)
        return {"u": np.where(table["v"] > 0.6, "high", "low"), "y": table["y"]}

    model = study(drawn(500, 0.6, 1), {"a": drawn(16_000, 0.3, 0)}, exact=True).train()
    assert model.evaluation.shift.correction != "class_rates"
    assert "shift_unclear" in codes(model)


def test_a_rare_class_whose_mean_is_noisy_still_gets_its_rate():
    def wide(rows, rate, seed):
        idle = np.random.default_rng(seed + 9).normal(size=(12, rows))
        return patients(rows, [1 - rate, rate], seed) | {f"idle{k}": x for k, x in enumerate(idle)}

    for seed in range(3):
        memory = study(wide(8_000, 0.3, 1), {"a": wide(16_000, 0.05, 0)}, noise_seed=seed)
        shift = memory.train().evaluation.shift
        assert shift.correction == "class_rates"
        assert shift.class_rates["1"] == pytest.approx(0.3, abs=0.06)


def test_a_shift_in_a_column_that_predicts_is_not_taken_for_class_rates():
    def drawn(rows, centre, seed):
        rng = np.random.default_rng(seed)
        u, v = rng.normal(centre, 1, rows), rng.normal(size=rows)
        return {"u": u, "v": v, "y": 1 * (rng.random(rows) < expit(2 * u + v))}

    model = study(drawn(4_000, 0.7, 1), {"a": drawn(16_000, 0, 0)}, exact=True).train()
    test = drawn(20_000, 0.7, 2)
    assert model.evaluation.shift.correction != "class_rates"
    assert model.probabilities(rows_of(test))[:, 1].mean() == pytest.approx(
        test["y"].mean(), abs=0.02
    )


def moments(shares, counts):
    """Of independent yes-or-no columns, from each class's (classes, columns) shares of yes."""
    columns = tuple(Encoding(name=f"x{k}", levels=["a"]) for k in range(shares.shape[1]))
    sums = np.stack([shares, 1 - shares], axis=-1).reshape(len(counts), -1) * counts[:, None]
    mean = counts @ shares / counts.sum()
    scatter = counts.sum() * np.kron(np.diag(mean * (1 - mean)), [[1, -1], [-1, 1]])
    return ClassMoments(columns, counts, sums, scatter, 0, 0)


def test_many_other_columns_do_not_hide_that_one_has_moved_more_than_class_rates_explain():
    source = moments(np.repeat([[0.4], [0.6]], 60, axis=1), np.array([1_000.0, 1_000.0]))
    # The last would need a rate of -0.1, which so many columns would hide too.
    for first, rest, explained in (0.56, 0.56, True), (0.72, 0.56, False), (0.62, 0.62, False):
        target = moments(np.array([[first, *[rest] * 59]]), np.array([1_000.0]))
        assert nearest_mixture(Populations(source, target)).explains is explained


@pytest.mark.parametrize(
    ("move", "correction", "warnings"),
    [
        ({}, "class_rates", []),
        ({"u": 0.5, "v": 0.5}, "class_rates", ["class_rates_doubtful"]),
        ({"v": 1.5, "w": -1}, "none", ["shift_not_corrected"]),
    ],
)
def test_class_rates_that_were_asked_for_are_checked(move, correction, warnings):
    target = patients(4_000, [0.4, 0.6], 1)
    target |= {name: target[name] + by for name, by in move.items()}
    sources = {"a": patients(16_000, [0.5, 0.5], 0)}
    model = study(target, sources, exact=True, shift="class_rates").train()
    assert model.evaluation.shift.correction == correction
    assert bool(model.evaluation.shift.class_rates) == (correction == "class_rates")
    assert [code for code in codes(model) if code != "target_out_of_reach"] == warnings
    assert "measured away from the target" in summary(model).text()


def test_a_gap_that_would_need_a_rate_below_zero_is_not_taken_for_class_rates():
    source = moments(np.repeat([[0.2], [0.8]], 6, axis=1), np.array([20_000.0, 20_000.0]))
    for share, explained in (0.7, True), (0.86, False):
        target = moments(np.full((1, 6), share), np.array([20_000.0]))
        assert nearest_mixture(Populations(source, target)).explains is explained
