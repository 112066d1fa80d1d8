"""Synthetic people whose true model is known."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from suffice_common.cells import fold
from tests.memory import rows_of

OWN = {"bank": ["a", "b"], "insurer": ["c", "d"]}


def people(rows, seed=0, classes=2, echo=0.0, rate=0.3):
    """Normal columns that the class shifts. `echo` correlates "c" with "a" within a class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=[1 - rate, rate] if classes == 2 else None)
    noise = rng.normal(size=(4, rows))
    noise[2] = echo * noise[0] + (1 - echo**2) ** 0.5 * noise[2]
    shifts = np.array([[0, 1, 0], [0, 0.5, 1], [0, 1, 1], [0, -0.6, 0.6]])[:, y]
    band = np.array(["low", "mid", "high"])[
        (rng.integers(2, size=rows) + (rng.random(rows) < 0.3 + 0.3 * (y == 1)))
    ]
    return dict(zip("abcd", noise + shifts, strict=True)) | {"band": band, "y": y}


def dealt(table, own=OWN, labelled=OWN, also=("band",)):
    """Each peer's columns, with its rows in an order of its own."""
    views = {}
    for number, (peer, names) in enumerate(own.items()):
        order = np.random.default_rng(number).permutation(len(table["y"]))
        views[peer] = {n: table[n][order] for n in [*also, *names, *["y"] * (peer in labelled)]}
    return views


def some(table, keep):
    return {name: values[keep] for name, values in table.items()}


def halves(table):
    return {"north": some(table, slice(0, None, 2)), "south": some(table, slice(1, None, 2))}


def chances(model, table):
    return model.probabilities(rows_of(table))


def auc(model, table):
    return roc_auc_score(table["y"], chances(model, table)[:, 1])


def pooled(train, test, names="abcd"):
    """scikit-learn's probabilities from the joined table, with terms of the true form."""

    def design(table):
        return np.column_stack(
            [*(table[n] for n in names), *(table["band"] == b for b in ("low", "high"))]
        )

    return LogisticRegression(C=1e4).fit(design(train), train["y"]).predict_proba(design(test))


def pooled_auc(train, test, names="abcd"):
    return roc_auc_score(test["y"], pooled(train, test, names)[:, 1])


def design_of(model, table):
    """The model's own hats and indicators, from NumPy's interpolation."""
    parts = []
    for term in model.terms:
        values, encoding = table[fold(term.encoding.name)], term.encoding
        parts += [np.interp(values, encoding.knots, unit) for unit in np.eye(len(encoding.knots))]
        parts += [values == level for level in encoding.levels]
    return np.column_stack(parts)


def codes(model):
    return [finding.code for finding in model.warnings]
