"""Platt scaling from noisy histograms of scores."""

from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix, Vector, softmax
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments


@dataclass(frozen=True)
class ScoreCounts:
    """How many yes-or-no questions got each logit, by their true answer.

    With two classes a row is one question. With more it is one for each class.
    """

    edges: Vector
    counts: Matrix
    """(2, bins): the noes, then the yeses."""
    noise: Vector
    """(2,)."""
    questions: int = 1
    right: float | None = None
    """With more than two classes: the rows whose class was the likeliest."""

    @property
    def middles(self) -> Vector:
        width = self.edges[1] - self.edges[0]
        return np.append(self.edges - width / 2, self.edges[-1] + width / 2)


def score_edges(fit: Fit, moments: ClassMoments, bins: int) -> Vector:
    """Even bins over where the scores are expected to lie, so that none holds only noise."""
    if len(fit.intercept) > 1:
        return np.linspace(-np.log(len(fit.intercept)) - 4, 4, bins - 1)
    weights = fit.over(moments.columns).weights[:, 0]
    spread = np.sqrt(max(float(weights @ moments.within @ weights), 1e-4))
    means = moments.class_means @ weights + fit.intercept[0]
    reach = (1.5 if moments.sum_noise else 2.5) * spread
    return np.linspace(means.min() - reach, means.max() + reach, bins - 1)


def platt(scores: ScoreCounts, doubt: float) -> tuple[float, float]:
    """The slope and shift of the logit that fit the counts best.

    They stay near 1 and 0, with standard deviation `doubt`, unless the counts say otherwise. The
    two open-ended bins are left out: where in them the scores lie is unknown.
    """
    (noes, yeses), logits = scores.counts[:, 1:-1], scores.middles[1:-1]
    sizes = np.maximum(noes + yeses, 0)
    design = np.column_stack([logits, np.full(len(logits), float(scores.questions == 1))])
    centre = np.array([1.0, 0.0])
    best, precision = centre, np.eye(2) / doubt**2
    for _ in range(25):
        chance = softmax((design @ best)[:, None])[:, 0]
        slope = sizes * chance * (1 - chance)
        noise = (scores.noise[0] * chance) ** 2 + (scores.noise[1] * (1 - chance)) ** 2
        trusted = design.T * ((slope + 1e-9) / (slope + noise + 1e-9))
        pull = trusted @ (yeses * (1 - chance) - noes * chance) - precision @ (best - centre)
        best = best + np.clip(
            np.linalg.solve(trusted * slope @ design + precision, pull), -0.3, 0.3
        )
    return float(max(best[0], 0.05)), float(best[1])
