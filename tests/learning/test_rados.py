"""The identities of the thesis's chapter 7, by brute force over every rado of a tiny table."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from suffice_coordinator.learning import rados
from suffice_coordinator.methods.released import released_tables
from tests.learning.people import auc, chances, dealt, halves, people, pooled_auc
from tests.memory import Memory

rng = np.random.default_rng(0)
SIGNATURE = np.array([1, 1, 1, -1, -1, 1, -1, -1.0])
Y = np.array([1, 1, -1, 1, -1, -1, -1, 1.0])
X = np.column_stack([SIGNATURE, rng.normal(size=(8, 3))])
EDGES, THETA = Y[:, None] * X, rng.normal(size=4)
BLOCKS = list(product([-1.0, 1.0], repeat=2))


def every_sum(vectors):
    return np.array(list(product([0, 1], repeat=len(vectors)))) @ vectors


def crafted(seen_by_first=True, seen_by_second=True):
    members = np.array([(s == SIGNATURE) & (y == Y) for s, y in BLOCKS])
    ones = np.ones((8, 1))
    peers = [
        (members & seen_by_first) @ np.hstack([ones, X[:, 1:3]]),
        (members & seen_by_second) @ np.hstack([ones, X[:, 3:]]),
    ]
    signatures, signs = np.array(BLOCKS).T
    return rados.craft(signatures[:, None], signs, peers)


def test_the_square_loss_is_a_mean_and_variance_over_all_rados():
    scores = every_sum(EDGES) @ THETA
    risk = np.mean((1 - Y * (X @ THETA)) ** 2)
    assert 1 + 4 / 8 * (scores.var() - scores.mean()) == pytest.approx(risk)
    assert rados.mean_variance_loss(EDGES, THETA) == pytest.approx(risk)


def test_the_logistic_loss_is_the_exponential_loss_over_all_rados():
    risk = np.mean(np.log1p(np.exp(-Y * (X @ THETA))))
    assert np.log(2) + np.log(np.mean(np.exp(-every_sum(EDGES) @ THETA))) / 8 == pytest.approx(risk)
    assert rados.exponential_loss(EDGES, THETA) == pytest.approx(risk)


def test_block_rados_are_rados_of_the_table_that_nobody_joined():
    true = every_sum(EDGES)
    for rado in every_sum(crafted()):
        assert np.abs(true - rado).max(axis=1).min() < 1e-12


def test_with_different_rows_they_are_so_in_expectation():
    samples = np.array(list(product([False, True], repeat=8)))
    mean = np.mean([crafted(seen, np.roll(seen, 3)) for seen in samples], axis=0)
    assert mean == pytest.approx(crafted() / 2)


@pytest.mark.parametrize("loss", ["square", "exponential"])
def test_each_learner_minimises_its_loss_over_all_block_rados(loss):
    blocks, ridge = crafted(), np.array([1, 0.1, 0.1, 0.1])

    def objective(theta):
        scores = every_sum(blocks) @ theta
        square = 4 * (scores.var() - scores.mean())
        return (
            square if loss == "square" else np.log(np.mean(np.exp(-scores)))
        ) / 4 + ridge @ theta**2

    best = minimize(objective, np.zeros(4), tol=1e-10).x
    assert rados.learn(blocks, 1, loss, penalty=0.1) == pytest.approx(best, abs=1e-5)


def test_cross_validation_prefers_a_strong_penalty_for_features_that_are_noise():
    signs = rng.choice([-1.0, 1.0], 40)
    noise = signs[:, None] * np.column_stack([np.ones(40), rng.normal(size=(40, 25))])
    assert rados.learn(noise, 1, "square", None) == pytest.approx(
        rados.learn(noise, 1, "square", 100)
    )
    noise[:, 1] = 1 + rng.normal(0, 0.1, 40)
    assert rados.learn(noise, 1, "square", None)[1] > 0.8


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("layout", ["vertical", "horizontal"])
@pytest.mark.parametrize("loss", ["auto", "exponential"])
def test_the_method_learns_calibrated_probabilities(exact, layout, loss):
    train, test = people(12_000), people(6_000, seed=1)
    tables = dealt(train) if layout == "vertical" else halves(train)
    model = Memory(tables, layout, method="rado", shared=["band"], exact=exact, loss=loss).train()
    assert auc(model, test) > pooled_auc(train, test) - 0.035
    assert chances(model, test)[:, 1].mean() == pytest.approx(0.3, abs=0.04)


def test_three_classes_are_set_one_against_the_rest():
    train, test = people(9_000, classes=3), people(3_000, seed=1, classes=3)
    model = Memory(dealt(train), method="rado", shared=["band"], exact=True).train()
    assert np.mean(chances(model, test).argmax(axis=1) == test["y"]) > 0.55


def test_released_tables_name_the_true_sums():
    table = people(2_000)
    table["a"] = 1.0 * (table["a"] > 0)
    memory = Memory(dealt(table), method="rado", shared=["band"], exact=True, holdout=0)
    memory.train()
    tables = {t.name: t for t in released_tables(memory.plan, memory.exchanges) if t.peer == "bank"}

    def cell(name, column, *start):
        (row,) = (row for row in tables[name].rows if row[: len(start)] == start)
        return row[tables[name].columns.index(column)]

    low, signs = table["band"] == "low", 2 * table["y"] - 1
    assert cell("rados", "a=1", "low", "0") == -table["a"][low & (signs < 0)].sum()
    assert cell("edge_sums", "1", "a=1") == signs @ table["a"]
    assert cell("label_proportions", "1", "low") == pytest.approx(table["y"][low].mean())
