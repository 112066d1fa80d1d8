"""Solvers for a linear-odd loss, which sees the labels only through the mean operator.

The objective is  risk(w) + sum of l2 w^2 / 2 + sum of l1 |w|,  for weights (width, outputs).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix, Vector

Gradient = Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Penalties:
    """Each is (width, 1), so that an intercept can go free."""

    l2: Matrix
    l1: Matrix

    def step(self, weights: Matrix, gradient: Matrix, stiffness: Matrix) -> Matrix:
        """A gradient step of length 1 / stiffness, then the penalties' proximal map."""
        pulled = stiffness * weights - gradient
        return np.sign(pulled) * np.maximum(np.abs(pulled) - self.l1, 0) / (stiffness + self.l2)


def stiffness_of(multiply: Gradient, diagonal: Vector) -> Matrix:
    """(width, 1): a multiple of the diagonal that bounds the matrix, by power iteration."""
    root = np.sqrt(np.maximum(diagonal, 1e-12 * diagonal.max() + 1e-300))[:, None]
    probe, largest = np.random.default_rng(0).normal(size=root.shape), 1.0
    for _ in range(30):
        probe = multiply(probe / root) / root
        largest = float(np.linalg.norm(probe))
        probe /= largest + 1e-300
    return 1.1 * max(largest, 1) * root**2


def proximal_descent(
    gradient: Gradient, start: Matrix, stiffness: Matrix, penalties: Penalties, most_steps: int
) -> tuple[Matrix, int]:
    """For a smooth risk: the minimum, and the steps taken. FISTA, restarted when it overshoots."""
    weights, ahead, run, longest = start, start, 0, 0.0
    for number in range(1, most_steps + 1):
        moved = penalties.step(ahead, gradient(ahead), stiffness)
        length = float(((stiffness + penalties.l2) * (moved - ahead) ** 2).sum())
        longest = max(longest, length)
        if length <= 1e-12 * longest:
            return moved, number
        run = 0 if (stiffness * (ahead - moved) * (moved - weights)).sum() > 0 else run + 1
        weights, ahead = moved, moved + run / (run + 3) * (moved - weights)
    return weights, most_steps


def stochastic_descent(
    gradients: Iterable[Gradient], start: Matrix, stiffness: Matrix, penalties: Penalties
) -> Matrix:
    """mu-SGD: one step for each mini-batch's gradient, which may be a subgradient.

    Steps shorten slowly, and the result is an average that favours the later ones. The average of
    sparse weights is not sparse, so those that the last step left at zero stay there.
    """
    weights = average = start
    for number, gradient in enumerate(gradients):
        weights = penalties.step(weights, gradient(weights), stiffness * (1 + number / 100) ** 0.5)
        average = average + (weights - average) * 4 / (number + 4)
    return average * (weights != 0)


def logits_along(
    weights: Matrix, covariance: Matrix, contrasts: Matrix, priors: Vector
) -> tuple[Vector, Matrix]:
    """Logits from scores of any scale: the linear discriminant of the scores.

    contrasts: (width, classes). Returns the intercept for centred rows, then the weights.
    """
    means = weights.T @ contrasts / priors
    total = weights.T @ covariance @ weights
    between = (means * priors) @ means.T
    # Noise, or classes that can be told apart perfectly, would leave no variance within them.
    explained = np.abs(np.linalg.eigvals(np.linalg.lstsq(total, between, rcond=1e-9)[0])).max()
    within = total - between / max(explained / 0.9, 1)
    slopes = np.linalg.lstsq(within, means, rcond=1e-9)[0]
    intercept, weights = np.log(priors) - (slopes * means).sum(axis=0) / 2, weights @ slopes
    return (np.diff(intercept), np.diff(weights)) if len(priors) == 2 else (intercept, weights)
