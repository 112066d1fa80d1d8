"""Synthetic people whose true chances and density ratio are known, and studies of them."""

import numpy as np
from sklearn.metrics import roc_auc_score

from tests.memory import Memory, rows_of

YOUNG, OLD = 0.2, 0.9  # the share of old people at the sources, and at the target


def people(rows, old, seed, classes=2):
    """Dose helps the young and harms the old, which no additive model can say of both."""
    rng = np.random.default_rng(seed)
    aged, dose, pulse = rng.random(rows) < old, *rng.normal(size=(2, rows))
    risk = np.where(aged, 1.5, -1) * dose + 0.5 * pulse + rng.logistic(size=rows)
    table = {"age": np.where(aged, "old", "young"), "dose": dose, "pulse": pulse}
    return table | {"y": np.digitize(risk, [0] if classes == 2 else [-1, 1])}


def patients(rows, rates, seed):
    """Each class looks the same everywhere."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(rates), rows, p=rates)
    return {name: rng.normal(1.2 * (y == k % len(rates))) for k, name in enumerate("uvw")} | {
        "y": y
    }


def unlabelled(table):
    return {name: values for name, values in table.items() if name != "y"}


def study(target, sources=None, **fields):
    sources = sources or {"a": people(8_000, YOUNG, 0), "b": people(8_000, YOUNG, 1)}
    return Memory(sources | {"t": unlabelled(target)}, "horizontal", **{"target": "t"} | fields)


def auc(model, table):
    return roc_auc_score(table["y"], model.probabilities(rows_of(table))[:, 1])


def brier(model, table):
    chances = model.probabilities(rows_of(table))
    return ((chances - np.eye(chances.shape[1])[table["y"]]) ** 2).sum(axis=1).mean()


TARGET, TEST = people(4_000, OLD, 2), people(20_000, OLD, 3)
