"""The in-memory estimators, on synthetic rows whose true model is known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import suffice.sklearn as sk
from suffice_common.losses import LOSSES

FLIPS = np.array([[0.9, 0.1], [0.4, 0.6]])


def population(rows=20_000, classes=2, seed=0):
    """Normal classes, so that the true chances are a softmax of linear logits."""
    rng = np.random.default_rng(seed)
    priors = np.array([0.7, 0.3] if classes == 2 else [0.4, 0.3, 0.2, 0.1])
    centres = np.eye(classes, 5) * 1.4
    y = rng.choice(classes, rows, p=priors)
    X = centres[y] + rng.normal(size=(rows, 5))
    return X, y, softmax(X @ centres.T + np.log(priors), axis=1), rng


def flipped(y, rng, transition=FLIPS):
    return (rng.random(len(y))[:, None] > transition.cumsum(axis=1)[y]).sum(axis=1)


@parametrize_with_checks(
    [
        sk.MeanOperatorClassifier(),
        sk.MeanOperatorClassifier(loss="double_hinge"),
        sk.NoisyLabelClassifier(),
        sk.PositiveUnlabeledClassifier(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_loss_gives_scikit_learns_model(classes):
    X, y, _, _ = population(1_000, classes)
    ours = sk.MeanOperatorClassifier(alpha=0.01).fit(sparse.csr_array(X), y)
    theirs = LogisticRegression(C=1 / (0.01 * len(y)), tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_the_square_loss_gives_ridge_and_lasso():
    X, y, _, _ = population(1_000)
    ridge = sk.MeanOperatorClassifier(loss="square", alpha=0.2).fit(X, y)
    np.testing.assert_allclose(ridge.coef_[0], Ridge(100).fit(X, 2 * y - 1).coef_, atol=1e-5)
    lasso = sk.MeanOperatorClassifier(loss="square", alpha=1e-12, l1=0.2).fit(X, y)
    np.testing.assert_allclose(lasso.coef_[0], Lasso(0.1).fit(X, 2 * y - 1).coef_, atol=1e-4)
    assert (lasso.coef_[0] == 0).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("solver", ["proximal", "sgd"])
@pytest.mark.parametrize("name", sorted(set(LOSSES) - {"unhinged"}))
def test_each_solver_reaches_the_minimum_of_the_plain_risk(name, solver):
    X, y, _, _ = population(2_000)

    def objective(w):
        return LOSSES[name].value((2 * y - 1) * (X @ w[1:] + w[0])).mean() + 0.05 * w[1:] @ w[1:]

    model = sk.MeanOperatorClassifier(loss=name, alpha=0.1, solver=solver).fit(X, y)
    best = minimize(objective, np.zeros(6), method="Powell").fun
    assert objective(np.append(model.intercept_, model.coef_)) < best + 0.02


def test_the_unhinged_model_is_the_mean_operator():
    X, y, _, _ = population(500)
    model = sk.MeanOperatorClassifier(loss="unhinged", alpha=2).fit(X, y)
    np.testing.assert_allclose(model.coef_[0], (2 * y - 1) @ (X - X.mean(axis=0)) / 500 / 2)


def noisy(correction):
    def case(X, y, chances, rng):
        return sk.NoisyLabelClassifier(transition=FLIPS, correction=correction), X, flipped(y, rng)

    return case


def marked(correction):
    def case(X, y, chances, rng):
        model = sk.PositiveUnlabeledClassifier(prior=0.3, correction=correction, batch_size=512)
        return model, X, y * (rng.random(len(y)) < 0.3)

    return case


def marked_apart(X, y, chances, rng):
    first = np.arange(len(y)) < len(y) // 2
    kept = ~first | (y == 1)
    return sk.PositiveUnlabeledClassifier(prior=0.3, sampled="apart"), X[kept], first[kept] * 1


def both_marked(X, y, chances, rng):
    seen = rng.random(len(y)) < np.where(y, 0.2, 0.02)
    return sk.PositiveNegativeUnlabeledClassifier(prior=0.3), X, np.where(seen, y, -1)


def two_sets(X, y, chances, rng):
    kept = (y == 1) | (rng.random(len(y)) < 0.5)
    X, y = X[kept], y[kept]
    sets = np.where(rng.random(len(y)) < np.where(y, 0.8, 0.3), "a", "b")
    shares = {name: y[sets == name].mean() for name in "ab"}
    return sk.UnlabeledUnlabeledClassifier(sets=shares, prior=0.3), X, sets


def pairs(X, y, chances, rng):
    return sk.SimilarDissimilarClassifier(prior=0.3), X, (y == np.roll(y, 1)) * 1


def complementary(X, y, chances, rng):
    return sk.ComplementaryLabelClassifier(), X, (y + rng.integers(1, 4, len(y))) % 4


def partial(X, y, chances, rng):
    return (
        sk.PartialLabelClassifier(),
        X,
        np.eye(4, dtype=bool)[y] | (rng.random((len(y), 4)) < 0.4),
    )


def confident(X, y, chances, rng):
    binary = chances.shape[1] == 2
    return sk.ConfidenceClassifier(), X[y == 1], chances[y == 1, 1] if binary else chances[y == 1]


def bagged(X, y, chances, rng, **settings):
    bag = flipped(y, rng, rng.dirichlet(np.full(12, 0.5), chances.shape[1]))
    counts = {k: np.bincount(y[bag == k], minlength=chances.shape[1]) for k in np.unique(bag)}
    shares = {k: dict(enumerate(n / n.sum())) for k, n in counts.items()}
    return sk.LabelProportionsClassifier(proportions=shares, **settings), X, bag


CASES = {
    "forward": (2, noisy("forward")),
    "backward": (2, noisy("backward")),
    **{f"pu {name}": (2, marked(name)) for name in ("forward", "unbiased", "non_negative")},
    **{case.__name__: (2, case) for case in (marked_apart, both_marked, two_sets, pairs)},
    **{case.__name__: (4, case) for case in (complementary, partial)},
    **{f"{case.__name__} {k}": (k, case) for case in (confident, bagged) for k in (2, 4)},
}


@pytest.mark.parametrize("name", CASES)
def test_weak_labels_give_the_true_chances_in_a_pipeline(name):
    classes, case = CASES[name]
    X, y, chances, rng = population(classes=classes)
    model, rows, labels = case(X, y, chances, rng)
    pipeline = make_pipeline(StandardScaler(), clone(model).set_params(alpha=1e-4)).fit(
        rows, labels
    )
    assert np.abs(pipeline.predict_proba(X) - chances).mean() < 0.025


@pytest.mark.parametrize("similarity", ["g", "gs", "nc"])
@pytest.mark.parametrize("estimator", ["mm", "lmm", "amm_min", "amm_max"])
def test_every_estimator_of_proportions_finds_the_true_direction(estimator, similarity):
    model, X, bag = bagged(*population(3_000), estimator=estimator, similarity=similarity)
    weights = model.fit(X, bag).coef_[0]
    assert (weights[1] - weights[0]) / np.sqrt(2) / np.linalg.norm(weights) > 0.97


def test_bags_that_move_the_features_are_noticed():
    model, X, bag = bagged(*population())
    assert model.fit(X, bag).assumption_holds_
    assert model.estimator_ == "mm"
    X[:, 4] += bag % 3
    assert not model.fit(X, bag).assumption_holds_
    assert model.estimator_ == "amm_min"


def test_rates_and_priors_are_estimated_where_some_rows_are_certain():
    X, y, _, rng = population()
    X[:, 1] += 2 * y
    found = sk.NoisyLabelClassifier().fit(X, flipped(y, rng)).transition_
    np.testing.assert_allclose(found, FLIPS, atol=0.05)
    marks = y * (rng.random(len(y)) < 0.4)
    assert sk.PositiveUnlabeledClassifier().fit(X, marks).prior_ == pytest.approx(0.3, abs=0.04)


def test_the_non_negative_correction_curbs_learning_by_heart():
    X, y, _, rng = population(4_000)
    X = np.hstack([X, rng.normal(size=(len(X), 150))])
    marks = (y * (rng.random(len(y)) < 0.2))[:500]
    scores = {
        name: sk.PositiveUnlabeledClassifier(prior=0.3, correction=name, solver="sgd")
        .fit(X[:500], marks)
        .predict_proba(X[500:])[:, 1]
        for name in ("unbiased", "non_negative")
    }
    brier = {name: np.mean((chance - y[500:]) ** 2) for name, chance in scores.items()}
    assert brier["non_negative"] < brier["unbiased"] - 0.02


def test_a_search_sets_inherited_parameters():
    X, y, _, _ = population(600)
    model = sk.NoisyLabelClassifier(transition=np.eye(2))
    search = GridSearchCV(model, {"alpha": [1e-3, 1e3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"alpha": 1e-3}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sk.NoisyLabelClassifier(transition=[[0.5, 0.5], [0.5, 0.5]]), "singular"),
        (sk.NoisyLabelClassifier(transition=np.eye(3)), "3 classes, and y 2"),
        (sk.PositiveUnlabeledClassifier(prior=1.2), "between 0 and 1"),
        (sk.PositiveUnlabeledClassifier(prior=0.05), "are marked positive"),
        (sk.SimilarDissimilarClassifier(prior=0.5), "near 0.5"),
        (sk.UnlabeledUnlabeledClassifier(sets={0: 0.3, 1: 0.3}), "too alike"),
        (sk.LabelProportionsClassifier(proportions={0: {"a": 1}}), "y holds 1"),
        (sk.MeanOperatorClassifier(loss="hinge"), "Choose one of"),
    ],
)
def test_bad_settings_are_refused_by_name(model, message):
    X, y, _, _ = population(200)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
