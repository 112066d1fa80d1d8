"""Synthetic people whose true chances are known, and each way of weakening their labels."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from tests.memory import Memory, rows_of

FEATURES = ("a", "b", "c", "d")
# Declared, so that the encoding is the same for every seed and a linear logit is exact.
COLUMNS = {name: {"knots": [0, 1]} for name in FEATURES}
# In each class, a feature's density on 0 to 1 is proportional to exp(tilt x).
TILTS = np.array([[-2, -1, -2, 0.1], [2, 1, 2, 0.1], [-2, 4, -5, 0.1]])
FLIPS = {"0": {"0": 0.9, "1": 0.1}, "1": {"0": 0.4, "1": 0.6}}
TWO = {"positive": "1", "negative": "0"}


@dataclass
class People:
    features: dict
    y: np.ndarray
    chances: np.ndarray
    rng: np.random.Generator

    def drawn(self, chances):
        """For each person, a group, by the (classes, groups) chances of their class."""
        return (self.rng.random(len(self.y))[:, None] > np.cumsum(chances, axis=1)[self.y]).sum(1)

    def error(self, model):
        """The mean distance of the model's probabilities from the true ones."""
        return np.abs(model.probabilities(rows_of(self.features)) - self.chances).mean()


def people(rows=20_000, classes=2, seed=0, tilt=1.0):
    rng = np.random.default_rng(seed)
    priors = np.array([0.7, 0.3] if classes == 2 else [0.45, 0.35, 0.2])
    tilts, y = tilt * TILTS[:classes], rng.choice(classes, rows, p=priors)
    x = np.log1p(rng.random((rows, 4)) * np.expm1(tilts[y])) / tilts[y]
    chances = softmax(x @ tilts.T - np.log(np.expm1(tilts) / tilts).sum(1) + np.log(priors), axis=1)
    return People(dict(zip(FEATURES, x.T, strict=True)), y, chances, rng)


@dataclass
class Weak:
    supervision: dict
    columns: dict
    kept: np.ndarray | slice = field(default_factory=lambda: slice(None))

    def tables(self, crowd, layout):
        table = {name: v[self.kept] for name, v in (crowd.features | self.columns).items()}
        if layout == "horizontal":
            return {f"p{j}": {name: v[j::2] for name, v in table.items()} for j in range(2)}
        lacks = {"p0": "cd", "p1": "ab"}
        return {p: {n: v for n, v in table.items() if n not in set(lacks[p])} for p in lacks}

    def study(self, crowd, layout="horizontal", **fields):
        fields = {"supervision": self.supervision, "columns": COLUMNS} | fields
        return Memory(self.tables(crowd, layout), layout, **fields)


def clean(crowd):
    return Weak({"kind": "clean"}, {"y": crowd.y})


def noisy(crowd, **more):
    classes = crowd.chances.shape[1]
    rates = (
        [[0.9, 0.1], [0.4, 0.6]]
        if classes == 2
        else [[0.7, 0.3, 0], [0, 0.8, 0.2], [0.1, 0.1, 0.8]]
    )
    transition = {str(k): dict(zip("012", row, strict=False)) for k, row in enumerate(rates)}
    return Weak({"kind": "noisy", "transition": transition} | more, {"y": crowd.drawn(rates)})


def marked(crowd, **more):
    labels = np.array(["", "1"])[crowd.drawn([[1, 0], [0.6, 0.4]])]
    return Weak({"kind": "positive_unlabeled", "prior": 0.3, **TWO} | more, {"y": labels})


def marked_apart(crowd):
    first = np.arange(len(crowd.y)) < len(crowd.y) // 2
    supervision = {"kind": "positive_unlabeled", "prior": 0.3, "sampled": "apart", **TWO}
    return Weak(supervision, {"y": first * 1}, ~first | (crowd.y == 1))


def both_marked(crowd):
    labels = np.array(["0", "1", ""])[crowd.drawn([[0.05, 0, 0.95], [0, 0.3, 0.7]])]
    return Weak({"kind": "positive_negative_unlabeled", "prior": 0.3, **TWO}, {"y": labels})


def two_sets(crowd):
    sets = np.array(["ward", "clinic", "left out"])[crowd.drawn([[0.1, 0.5, 0.4], [0.8, 0.2, 0]])]
    shares = {"ward": 0.24 / 0.31, "clinic": 0.06 / 0.41}
    supervision = {"kind": "unlabeled_unlabeled", "sets": shares, "prior": 0.3, **TWO}
    return Weak(supervision, {"y": sets}, sets != "left out")


def pairs(crowd):
    labels = np.where(crowd.y == np.roll(crowd.y, 1), "similar", "dissimilar")
    return Weak({"kind": "similar_dissimilar", "prior": 0.3, **TWO}, {"y": labels})


def confident(crowd):
    supervision = {"kind": "positive_confidence", "confidence": "r", **TWO}
    return Weak(supervision, {"r": crowd.chances[:, 1]}, crowd.y == 1)


def confident_of_all(crowd):
    names = {str(k): f"r{k}" for k in (2, 0, 1)}
    supervision = {"kind": "single_class_confidence", "observed": "0", "confidences": names}
    return Weak(supervision, {f"r{k}": crowd.chances[:, k] for k in range(3)}, crowd.y == 0)


def complementary(crowd):
    return Weak({"kind": "complementary"}, {"y": crowd.drawn((1 - np.eye(3)) / 2)})


def partial(crowd):
    listed = np.eye(3, dtype=bool)[crowd.y] | (crowd.rng.random((len(crowd.y), 3)) < 0.4)
    lists = np.array(["", "0", "1", "0|1", "2", "2|0", "1 | 2", "0|1|2"])
    return Weak({"kind": "partial"}, {"y": lists[listed @ [1, 2, 4]]})


def bagged(crowd, **more):
    """Twelve bags, by region and year, that depend on people only through their class."""
    classes = crowd.chances.shape[1]
    chances = np.random.default_rng(1).dirichlet(np.full(12, 0.7), classes) * 0.94 + 0.005
    bag, regions = crowd.drawn(chances), np.array(["North", "South", "East", "West"])
    proportions = [
        {
            "bag": [regions[k % 4].upper(), 2020 + k // 4],
            "shares": {str(c): float(np.mean(crowd.y[bag == k] == c)) for c in range(classes)},
        }
        for k in range(12)
    ]
    supervision = {"kind": "proportions", "bags": ["region", "year"], "proportions": proportions}
    return Weak(supervision | more, {"region": regions[bag % 4], "year": 2020 + bag // 4})


KINDS = [
    *((kind, 2) for kind in (noisy, marked, marked_apart, both_marked, two_sets, pairs)),
    *((kind, 2) for kind in (confident, bagged)),
    *((kind, 3) for kind in (noisy, confident_of_all, complementary, partial, bagged)),
]
