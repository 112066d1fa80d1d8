"""The linear-odd losses, and their descent through the step query."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Lasso

from suffice_common.losses import LOSSES
from tests.memory import rows_of
from tests.weak import people as kinds
from tests.weak.people import people
from tests.weak.test_kinds import direction

MARGINS = np.linspace(-4, 4, 80)


@pytest.mark.parametrize("name", LOSSES)
def test_the_table_describes_each_loss(name):
    loss, step = LOSSES[name], 1e-6
    np.testing.assert_allclose(loss.value(MARGINS) - loss.value(-MARGINS), 2 * loss.odd * MARGINS)
    slope = (loss.value(MARGINS + step) - loss.value(MARGINS - step)) / (2 * step)
    np.testing.assert_allclose(loss.even_slope(MARGINS) + loss.odd, slope, atol=1e-6)
    assert np.abs(loss.even_slope(MARGINS)).max() <= loss.steepest
    assert not loss.smooth or (np.diff(slope) / np.diff(MARGINS)).max() <= loss.curvature + 1e-4


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_learns_from_noisy_labels_within_the_budget(name, classes):
    crowd = people(30_000, classes)
    model = kinds.noisy(crowd).study(crowd, loss=name).train()
    assert crowd.error(model) < 0.04


def slots(crowd):
    upper = np.column_stack(list(crowd.features.values()))
    return np.stack([1 - upper, upper], axis=2).reshape(len(upper), -1)


def test_descent_reaches_the_minimum_of_matsushitas_risk():
    crowd = people(3_000)
    crowd.features["b"] *= crowd.features["a"]
    x, y = slots(crowd), 2 * crowd.y - 1
    risk = LOSSES["matsushita"].value
    best = minimize(
        lambda w: risk(y * (x @ w[1:] + w[0])).sum() + 2.5 * w[1:] @ w[1:], np.zeros(9)
    ).x
    study = kinds.clean(crowd).study(crowd, loss="matsushita", penalty=5, exact=True, holdout=0)
    found, wanted = direction(study.train()), best[2::2] - best[1::2]
    np.testing.assert_allclose(found / found[0], wanted / wanted[0], atol=0.01)


def test_l1_with_the_square_loss_is_the_lasso():
    crowd = people(3_000)
    study = kinds.clean(crowd).study(
        crowd, loss="square", l1=40, penalty=1e-6, exact=True, holdout=0
    )
    lasso = Lasso(40 / 6_000, tol=1e-10, max_iter=10**5).fit(slots(crowd), 2 * crowd.y - 1).coef_
    found, wanted = direction(study.train()), lasso[1::2] - lasso[::2]
    np.testing.assert_allclose(found / found[0], wanted / wanted[0], atol=0.01)
    assert found[3] == 0


def test_l1_drops_a_useless_column_under_noise_and_a_refit_can_drop_more():
    crowd = people(30_000)
    study = kinds.marked(crowd).study(crowd, l1=150)
    model = study.train()
    assert (direction(model) != 0).tolist() == [True, True, True, False]
    fewer = study.refit(features=["a", "b"])
    assert fewer.columns == ["a", "b"]
    assert fewer.probabilities(rows_of(crowd.features))[:, 1].mean() == pytest.approx(0.3, abs=0.03)
