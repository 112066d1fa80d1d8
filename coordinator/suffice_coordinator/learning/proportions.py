"""Learning from label proportions: the mean map, and its Laplacian and alternating forms.

Each estimates *contrasts*, (width, classes): the covariance of each feature with each class's
indicator. That is the mean operator of centred features, and all that a linear model needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from suffice_common.arrays import Integers, Matrix, Vector, softmax
from suffice_coordinator.learning.mixing import Mixing

Similarity = Literal["g", "gs", "nc"]
Attempt = tuple[Matrix, Matrix]
"""Contrasts, and the weights of a model for them."""

MOST_UNKNOWNS = 2_000  # bags x classes in the Laplacian's dense solve
SMOOTHING = 0.1  # the Laplacian's weight; the middle of the thesis's grid
# With no label to tune on, a strong ridge is the safe side. These are per row, for features of unit
# variance. A labelling of the rows pins more down than the bags' means do, so it needs less.
FIRST_RIDGE = 15.0
LATER_RIDGE = 1.5
ROUNDS = 2  # of alternation; with more, the labels drift toward whatever clusters the rows have
SHARPNESS = 8.0  # logits per deviation of the score: all but rows near a bag's cut get one class
ENOUGH_ROWS = 1_000  # the worth in labelled rows from which the mean map needs no help
MOST_SPREAD = 1.2  # of the logits of a model that nothing validates: few odds move over tenfold


@dataclass(frozen=True)
class Bagged:
    """What is known of rows that come in bags."""

    shares: Matrix
    """(bags, classes)."""
    sizes: Vector
    """(bags,), all above 0."""
    sums: Matrix
    """(bags, width)."""
    covariance: Matrix
    """(width, width), of all rows."""
    noise: float = 0.0

    @cached_property
    def mixing(self) -> Mixing:
        return Mixing.of_shares(self.shares, self.sizes, self.noise)

    @property
    def rows(self) -> float:
        return float(self.sizes.sum())

    @property
    def priors(self) -> Vector:
        return self.sizes @ self.shares / self.rows

    @cached_property
    def trust(self) -> Vector:
        """Each bag's weight, by the precision of its mean. They sum to 1."""
        precision = self.sizes**2 / self.mixing.variances
        return precision / precision.sum()

    @cached_property
    def means(self) -> Matrix:
        """(bags, width), centred."""
        means = self.sums / self.sizes[:, None]
        return means - self.trust @ means

    @property
    def worth(self) -> float:
        """How many labelled rows would tell as much, if the assumption held."""
        return self.rows / self.mixing.dispersion

    def contrasts_of(self, class_means: Matrix) -> Matrix:
        return (class_means - self.priors @ class_means).T * self.priors


def mean_map(bags: Bagged) -> Matrix:
    """Unbiased if, given the class, features do not depend on the bag."""
    return bags.contrasts_of(bags.mixing.unmix(bags.sums) / (bags.rows * bags.priors[:, None]))


def similarities(bags: Bagged, kind: Similarity) -> Matrix:
    """(bags, bags). The normalised cut takes every bag to be as spread out as the average one."""
    variances = bags.covariance.diagonal()
    means = bags.means / np.sqrt(variances + 0.1 * variances.mean()) if kind == "gs" else bags.means
    lengths = (means**2).sum(axis=1)
    squared = np.maximum(lengths[:, None] + lengths - 2 * means @ means.T, 0)
    if kind == "nc":
        within = 2 * max(variances.sum() - bags.trust @ lengths, 1e-9)
        own = bags.sizes[:, None] * within
        kept = own / (own + bags.sizes * (within + squared))
        return (kept + kept.T) / 2
    scale = np.sqrt(bags.trust @ squared @ bags.trust) + 1e-12 if kind == "gs" else 1
    return np.exp(-np.sqrt(squared) / scale)


def laplacian_mean_map(bags: Bagged, kind: Similarity, smoothing: float = SMOOTHING) -> Matrix:
    """Each bag has class means of its own, which are drawn toward those of similar bags."""
    count, classes = bags.shares.shape
    edges = similarities(bags, kind) * np.outer(bags.trust, bags.trust)
    laplacian = np.diag(edges.sum(axis=1) + 1e-9 * bags.trust + 1e-15) - edges
    design = np.vstack([np.diag(share) for share in bags.shares.T])
    weighted = design * bags.trust
    system = weighted @ design.T + smoothing * np.kron(np.eye(classes), laplacian)
    own = np.linalg.solve(system, weighted @ bags.means).reshape(classes, count, -1)
    mass = bags.shares.T * bags.trust
    return bags.contrasts_of(np.einsum("kb,kbw->kw", mass, own) / mass.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Dependence:
    """For each feature: how the bags' means vary, in units of what chance and noise would give."""

    explained: Vector
    """Along the shares."""
    unexplained: Vector
    """In other ways, which the assumption rules out."""
    impossible: Vector
    """Along the shares, by more than a feature that equalled the label would."""
    freedom: tuple[int, int]
    """What `explained` and `unexplained` come to by chance."""

    def holds(self, features: slice | Integers = slice(None)) -> bool:
        """Whether these features can be independent of the bag, given the class.

        With many rows any departure is significant, so one that is slight beside the signal passes.
        """
        explained, unexplained = self.explained[features], self.unexplained[features]
        excess = unexplained.mean() - self.freedom[1]
        # Features are correlated, so they count as a quarter as many.
        chance = 4 * np.sqrt(2 * max(self.freedom[1], 1) / max(len(explained) / 4, 1))
        slight = excess < max(chance, 0.1 * (explained.mean() - self.freedom[0]))
        return bool(slight and self.impossible[features].max() < 4)

    def speaks(self, features: slice) -> bool:
        """Whether one of these features moves with the shares by 4 deviations or so."""
        return bool(self.explained[features].max() > 16 + 2 * self.freedom[0])


def dependence(bags: Bagged) -> Dependence:
    variances = np.maximum(bags.covariance.diagonal(), 1 / bags.rows)
    precision = bags.sizes[:, None] ** 2 / (np.outer(bags.sizes, variances) + bags.noise**2)
    contrasts = mean_map(bags)
    fitted = (bags.shares - bags.trust @ bags.shares) @ (contrasts / bags.priors).T
    explained = (precision * fitted**2).sum(axis=0)
    between = (contrasts**2 / bags.priors).sum(axis=1) / variances
    count, classes = int((bags.sizes >= 1).sum()), bags.shares.shape[1]
    return Dependence(
        explained,
        unexplained=(precision * (bags.means - fitted) ** 2).sum(axis=0),
        impossible=np.sqrt(explained) * (1 - 1 / np.sqrt(np.maximum(between, 1))),
        freedom=(classes - 1, max(count - classes, 0)),
    )


def choose_estimator(bags: Bagged) -> Literal["mm", "amm_min"]:
    """The mean map where its assumption could be tested and held, and the bags say enough."""
    found = dependence(bags)
    return "mm" if found.freedom[1] and found.holds() and bags.worth >= ENOUGH_ROWS else "amm_min"


def first_contrasts(bags: Bagged, estimator: str, similarity: Similarity) -> Matrix:
    """An estimator's result, or where its alternation starts."""
    if estimator == "mm" or bags.shares.size > MOST_UNKNOWNS:
        return mean_map(bags)
    return laplacian_mean_map(bags, similarity)


def direction(bags: Bagged, contrasts: Matrix, kernel: Matrix, ridge: float) -> Matrix:
    """(width, classes): ridge regression, where `kernel` is the weights' prior covariance."""
    system = bags.covariance @ kernel + ridge * np.eye(len(kernel))
    return kernel @ np.linalg.solve(system, contrasts)


def sharpened(bags: Bagged, weights: Matrix, estimator: str) -> Matrix:
    """The logits by which to label rows: best for the model, or with "amm_max", worst."""
    spread = 2**0.5 * _deviation(bags, weights)
    return weights * (-SHARPNESS if estimator == "amm_max" else SHARPNESS) / spread


def bag_offsets(logits: Matrix, bag: Integers, mass: Vector, shares: Matrix) -> Matrix:
    """(bags, classes): what to add to each bag's logits so that its labels have its shares.

    logits: (points, classes), where a point stands for `mass` rows of its bag. This is Sinkhorn's
    scaling. It starts from flattened logits, since it is slow to move across sharp ones.
    """
    sizes = np.bincount(bag, mass, len(shares))[:, None] + 1e-300
    offsets = np.zeros(shares.shape)
    for flat in (8, 4, 2, 1):
        offsets *= 2
        for _ in range(20):
            labels = softmax(logits / flat + offsets[bag]) * mass[:, None]
            found = np.column_stack([np.bincount(bag, each, len(shares)) for each in labels.T])
            offsets += np.log((shares + 1e-6) / (found / sizes + 1e-6))
    return offsets


def _rise(bags: Bagged, weights: Matrix) -> float:
    """The covariance, over bags, of the mean scores with the shares."""
    return float(bags.trust @ (bags.means @ weights * (bags.shares - bags.priors)).sum(axis=1))


def starts(bags: Bagged, first: Attempt, kernel: Matrix, estimator: str) -> list[list[Attempt]]:
    """The chains to alternate along, each with its first attempt.

    Alternation finds only a nearby optimum, and classes often lie along the rows' principal axes.
    So "amm_min" also starts from there, facing the way that the bags point.
    """
    if estimator != "amm_min":
        return [[first]]
    contrasts, weights = first
    values, vectors = np.linalg.eigh(kernel)
    root = vectors * np.sqrt(np.maximum(values, 0))
    axes = root @ np.linalg.eigh(root.T @ bags.covariance @ root)[1][:, 1 - len(bags.priors) :]
    along = axes @ (axes.T @ contrasts)
    second = along / _deviation(bags, along) + 0.3 * weights / _deviation(bags, weights)
    return [[first], [(contrasts, second)]]


def best_attempt(bags: Bagged, chains: Sequence[Sequence[Attempt]], kernel: Matrix) -> Attempt:
    """The attempt whose labelling a model fits best, and whose scores follow the shares.

    Of two chains, their ends compete. A lone chain is that of "amm_max", whose risk may rise in any
    round, so all its attempts do.
    """

    def merit(attempt: Attempt) -> float:
        contrasts, weights = attempt
        fitted = (contrasts * direction(bags, contrasts, kernel, LATER_RIDGE / 10)).sum()
        return float(fitted * _rise(bags, weights) / np.sqrt(_between(bags, weights)))

    rivals = chains[0] if len(chains) == 1 else [chain[-1] for chain in chains]
    return max(rivals, key=merit)


def _between(bags: Bagged, weights: Matrix) -> float:
    """The variance of the bags' mean scores."""
    return float(bags.trust @ ((bags.means @ weights) ** 2).sum(axis=1)) + 1e-300


def _deviation(bags: Bagged, weights: Matrix) -> float:
    """Of the rows' scores."""
    return float(np.sqrt(max((weights * (bags.covariance @ weights)).sum(), 1e-300)))


def borne_out(bags: Bagged, contrasts: Matrix, weights: Matrix) -> Matrix:
    """The contrasts, scaled to what the bags' shares bear out along the model's scores.

    A model separates the labels that it made itself perfectly, which says nothing of the true ones.
    """
    slope, variance = _rise(bags, weights) / _between(bags, weights), _deviation(bags, weights) ** 2
    whole = bags.priors @ (1 - bags.priors)
    odds = MOST_SPREAD**2 * bags.worth / (bags.worth + 50) * whole / 2
    most = whole * odds / (1 + odds)  # of the labels' variance, to be explained
    # The floor keeps the ranking where the bags bear out nothing.
    slope = np.clip(slope, 0.1 * np.sqrt(most / variance), np.sqrt(most / variance))
    return contrasts * slope * variance / ((weights * contrasts).sum() + 1e-300)
