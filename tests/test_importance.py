"""Density ratios, against the `densratio` package and against ratios that are known."""

import densratio
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel

from suffice.sklearn.importance import ULSIF, RuLSIF
from suffice_coordinator.learning import ratios

each_estimator = pytest.mark.parametrize("estimator", [ULSIF, RuLSIF])


def samples(shift, columns=2, rows=400, seed=0):
    """Two normal samples, apart in the first column."""
    source, target = np.random.default_rng(seed).normal(size=(2, rows, columns))
    target[:, 0] += shift
    return source, target


@pytest.mark.parametrize(("estimator", "alpha"), [(ULSIF(), 0), (RuLSIF(alpha=0.3), 0.3)])
@pytest.mark.parametrize(("sigma", "ridge"), [(0.5, 0.1), (1.5, 0.001)])
def test_the_published_form_equals_densratio(estimator, alpha, sigma, ridge):
    source, target = samples(0.7)
    target = target[:80]  # so that both take every row as a centre
    theirs = densratio.densratio(
        target, source, method="RuLSIF", alpha=alpha, sigma=sigma, lambda_=ridge, verbose=False
    )
    ours = clone(estimator).set_params(
        sigma=sigma, ridge=ridge, clip="coefficients", standardize=False
    )
    expected = theirs.compute_density_ratio(source)
    ours.fit(source, target)
    # densratio has no cap, and one case passes it on most rows. So compare the bare sum too.
    bare = rbf_kernel(source, ours.centers_, gamma=0.5 / sigma**2) @ ours.coef_
    assert bare == pytest.approx(expected, rel=1e-6)
    capped = expected.clip(max=1 / alpha if alpha else np.inf)
    assert ours.predict(source) == pytest.approx(capped, rel=1e-6)


@pytest.mark.parametrize(("alpha", "power"), [(0.5, 1), (0.5, 0.5), (0.9, 1)])
def test_relative_weights_stop_at_their_bound(alpha, power):
    source, target = samples(2.3)
    model = RuLSIF(alpha=alpha, flattening=power).fit(source, target)
    assert model.predict(np.vstack([source, target])).max() == pytest.approx(alpha**-power)
    weights = model.predict(source)
    assert model.effective_sample_size_ == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize(("estimator", "alpha"), [(ULSIF, 0), (RuLSIF, 0.1)])
@pytest.mark.parametrize("columns", [1, 10])
def test_the_defaults_find_a_known_ratio(estimator, alpha, columns):
    source, target = samples(0.7, columns, rows=1000)
    plain = np.exp(0.7 * source[:, 0] - 0.7**2 / 2)
    true = plain / (alpha * plain + 1 - alpha)
    model = estimator().fit(source, target)
    assert np.mean((model.predict(source) - true) ** 2) < 0.35 * np.mean((1 - true) ** 2)
    assert model.score(*samples(0.7, columns, seed=1)) > 0.55


@each_estimator
@pytest.mark.parametrize(("columns", "rows"), [(2, 400), (10, 100)])
def test_no_shift_keeps_nearly_every_row(estimator, columns, rows):
    for seed in range(3):
        assert estimator().fit(*samples(0, columns, rows, seed)).effective_sample_size_ > 0.9 * rows


def test_weights_repair_a_model_that_is_too_simple():
    source, target = samples(1, columns=1)
    weights = ULSIF().fit(source, target).predict(source)
    errors = [
        np.mean((LinearRegression().fit(source, source**2, w).predict(target) - target**2) ** 2)
        for w in (weights, None)
    ]
    assert errors[0] < 0.6 * errors[1]


def test_units_and_constant_columns_do_not_matter():
    plain = samples(0.7)
    scaled = [np.column_stack([x * [1e-4, 1e6] + [0, 1e9], np.full(400, 0.1)]) for x in plain]
    expected = ULSIF().fit(*plain).predict(plain[0])
    assert ULSIF().fit(*scaled).predict(scaled[0]) == pytest.approx(expected, abs=1e-6)


def test_levels_in_sorted_rows_get_the_ratio_of_their_shares():
    source, target = (np.repeat([[0], [1]], counts, axis=0) for counts in ([800, 200], [400, 600]))
    model = ULSIF(sigma=1, ridge=1e-3).fit(source, target)
    assert model.predict([[0], [1]]) == pytest.approx([0.5, 3], rel=0.01)
    assert ULSIF().fit(source[:9], target[:9]).predict([[0]]) == pytest.approx([1], rel=0.05)


def test_flattening_trades_weight_for_sample_size():
    source, target = samples(1)
    full, half, none = (ULSIF(flattening=power).fit(source, target) for power in (1, 0.5, 0))
    assert half.predict(source) == pytest.approx(np.sqrt(full.predict(source)))
    assert full.effective_sample_size_ < half.effective_sample_size_ < 400
    assert none.effective_sample_size_ == 400


@each_estimator
@pytest.mark.parametrize("columns", [1, 20])
def test_a_target_with_no_shared_support_is_refused(estimator, columns):
    with pytest.raises(ValueError, match="almost no rows like the target's"):
        estimator().fit(*samples(20, columns))


def test_samples_that_only_several_columns_part_are_refused():
    source, target = (x @ [[1, 1], [10, -10]] for x in samples(12))
    with pytest.raises(ValueError, match="almost no rows like the target's, so"):
        ULSIF().fit(source, target)


@each_estimator
@pytest.mark.parametrize(
    ("in_source", "in_target"),
    [
        (0, 1),
        (1, 0),
        (np.arange(400), np.arange(400, 800)),
        (np.arange(400), np.arange(390, 790)),
        (np.tile([1, 3], 200), 2),
        (2, np.tile([1, 3], 200)),
    ],
)
def test_one_column_of_many_that_parts_the_samples_is_named(estimator, in_source, in_target):
    source, target = (pd.DataFrame(each).add_prefix("x") for each in samples(0, columns=60))
    source["site"], target["site"] = in_source, in_target
    with pytest.raises(ValueError, match="target's in column 'site', so"):
        estimator().fit(source, target)
    with pytest.raises(ValueError, match="target's in column 60, so"):
        estimator().fit(source.to_numpy(), target.to_numpy())


def test_levels_that_leave_the_target_covered_are_not_refused():
    rare, never, common = np.arange(400) < 8, np.zeros(400), np.arange(400) < 380
    source, target = samples(0)
    source = np.column_stack([source, rare, never, common])
    target = np.column_stack([target, never, rare, never])
    assert ULSIF().fit(source, target).effective_sample_size_ > 0


def test_a_few_rows_that_fall_apart_by_luck_are_not_refused():
    source, target = samples(0, columns=500, rows=5)
    assert (source.max(axis=0) < target.min(axis=0)).any()
    assert ULSIF().fit(source, target).effective_sample_size_ > 4


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RuLSIF(alpha=1), "^alpha is 1. Give"),
        (RuLSIF(alpha="0.1"), "^alpha is '0.1'. Give"),
        (RuLSIF(flattening=2), "^flattening is 2. Give"),
        (ULSIF(flattening=None), "^flattening is None. Give"),
        (ULSIF(kernels=1), "^kernels is 1. Give"),
        (ULSIF(kernels=2.5), "^kernels is 2.5. Give a whole"),
        (ULSIF(sigma="auto"), "sigma"),
        (ULSIF(sigma=1e-9), "no source row has any weight"),
        (ULSIF(ridge=[0.1, np.nan]), "ridge"),
        (ULSIF(clip="none"), "clip"),
    ],
)
def test_bad_settings_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*samples(0.5))


def frames():
    return (pd.DataFrame(each, columns=["age", "income"]) for each in samples(0.5, rows=40))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(income=t.income.drop([3, 7])), "2 of .* row 3, column 'income'. Drop"),
        (lambda t: t.astype("Float64").shift(), "NaN .* row 0, column 'age'"),
        (lambda t: t.to_numpy() + np.array([0, np.inf]), "infinity .* row 0, column 1. Drop"),
        (lambda t: t.assign(age="old"), "encode text"),
        (lambda t: t.assign(age=pd.Timestamp("2020")), "encode text and dates"),
        (lambda t: t.age, r"shape \(rows, columns\)"),
        (lambda t: t[:0], "0 rows. Give at least"),
    ],
)
def test_a_bad_table_is_named(spoil, message):
    source, target = frames()
    model = ULSIF().fit(source, target)
    with pytest.raises(ValueError, match=f"^X .*{message}"):
        model.predict(spoil(source))
    for call in model.score, model.fit:
        with pytest.raises(ValueError, match=f"^the source .*{message}"):
            call(spoil(source), target)
        with pytest.raises(ValueError, match=f"^the target .*{message}"):
            call(source, spoil(target))
    with pytest.raises(NotFittedError):
        model.predict(source)


def test_a_target_that_does_not_suit_the_source_is_named():
    source, target = frames()
    for wrong, message in (
        (target[["income", "age"]], "orders them differently. Give both"),
        (target.rename(columns={"age": "years"}), r"lacks \['age'\] and adds \['years'\]"),
        (target.assign(site="north"), r"it adds \['site'\]"),
        (target.to_numpy()[:, :1], "1 columns, and the source given to fit has 2. Give both"),
        (target[:4], "4 rows. Give at least 5"),
    ):
        with pytest.raises(ValueError, match=f"^the target .*{message}"):
            ULSIF().fit(source, wrong)


@pytest.mark.parametrize("alpha", [0, 0.4])
def test_moments_of_levels_give_the_exact_ratio(alpha):
    source, target = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.3, 0.6])
    features = np.column_stack([np.ones(3), np.eye(3)])  # the intercept makes the Gram singular
    grams = [features.T * shares @ features for shares in (source, target)]
    fitted = ratios.fit_ratio(ratios.relative_gram(*grams, alpha), target @ features, 0)
    assert features @ fitted == pytest.approx(target / (alpha * target + (1 - alpha) * source))


def test_an_indefinite_gram_is_clipped_for_each_ridge():
    fitted = ratios.fit_ratio(np.diag([1, -0.1]), np.ones(2), [0.1, 1])
    assert fitted == pytest.approx(np.array([[1 / 1.1, 10], [0.5, 1]]))


def test_the_loss_is_the_squared_error_but_for_a_constant():
    source, target = np.repeat([0, 1], [8, 2]), np.repeat([0, 1], [2, 3])
    mixed = 0.25 * np.array([0.4, 0.6]) + 0.75 * np.array([0.8, 0.2])
    true, guess = [0.4, 0.6] / mixed, np.array([1.2, 0.3])
    best, worse = (ratios.ratio_loss(r[source], r[target], 0.25)[0] for r in (true, guess))
    assert worse - best == pytest.approx(mixed @ (guess - true) ** 2 / 2)


def test_effective_sample_size():
    weights = np.array([3.0, 3, 0, 0])
    assert ratios.effective_sample_size(weights.sum(), weights @ weights) == 2
    assert ratios.effective_sample_size(0, 0) == ratios.effective_sample_size(4, -1) == 0
