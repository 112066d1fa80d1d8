"""Rademacher observations: sums of y x over blocks of rows, and the learners that take them.

After chapter 7 of Patrini, "Weakly supervised learning via statistical sufficiency" (2016).
"""

from collections.abc import Callable, Sequence

import numpy as np

from suffice_common.arrays import Matrix, Vector, softmax

FOLDS = 10
PENALTIES = (0.01, 1.0, 100.0)  # the thesis's grid, which suits blocks of about one row

Learner = Callable[[Matrix, Vector], Vector]


def craft(signatures: Matrix, signs: Vector, peers: Sequence[Matrix]) -> Matrix:
    """RadoCraft: (blocks, shared + own widths), one basic block rado to a row.

    signatures: (blocks, shared width). signs: (blocks,), the block's class as -1 or +1.
    peers: for each, (blocks, 1 + own width): its count of rows, then their sum.

    The signature counts once for each row of the block. Where peers hold different rows, it counts
    the mean number of rows behind a feature. For a vertical partition the two agree.
    """
    widths = np.array([block.shape[1] - 1 for block in peers])
    rows = np.average([block[:, 0] for block in peers], axis=0, weights=widths + 1e-12)
    parts = [rows[:, None] * signatures, *(block[:, 1:] for block in peers)]
    return signs[:, None] * np.hstack(parts)


def mean_variance(rados: Matrix, ridge: Vector) -> Vector:
    """DRL: the minimum of the ridge M-loss over every sum of these rados, in closed form."""
    solution: Vector = np.linalg.solve(
        rados.T @ rados + len(rados) * np.diag(ridge), rados.sum(axis=0)
    )
    return solution


def mean_variance_loss(rados: Matrix, weights: Vector) -> float:
    """1 + (4 / blocks) (variance - mean) of <weights, rado>, over every sum of these rados."""
    return float(np.mean((1 - rados @ weights) ** 2))


def exponential_loss(rados: Matrix, weights: Vector) -> float:
    """log 2 + log(mean of exp(-<weights, rado>) over every sum of these rados) / blocks.

    The mean over all 2^blocks sums is a product over the blocks, so it need not be sampled.
    """
    return float(np.mean(np.logaddexp(0, -rados @ weights)))


def exponential(rados: Matrix, ridge: Vector) -> Vector:
    """The minimum of the exponential rado loss + ridge . weights^2, by Newton's method."""

    def objective(weights: Vector) -> float:
        return exponential_loss(rados, weights) + float(ridge @ weights**2)

    weights = np.zeros(rados.shape[1])
    for _ in range(50):
        wrong = softmax(-(rados @ weights)[:, None])[:, 0]
        slope = 2 * ridge * weights - wrong @ rados / len(rados)
        hessian = (rados.T * (wrong * (1 - wrong))) @ rados / len(rados) + 2 * np.diag(ridge)
        step = np.linalg.solve(hessian, -slope)
        if -slope @ step < 1e-13:
            break
        while objective(weights + step) > objective(weights):
            step /= 2
        weights = weights + step
    return weights


LEARNERS = {
    "square": (mean_variance, mean_variance_loss),
    "exponential": (exponential, exponential_loss),
}


def learn(rados: Matrix, shared: int, loss: str, penalty: float | None) -> Vector:
    """Weights under a ridge of 1 on the first `shared` features and `penalty` on the others.

    The first feature is the constant 1 and the others have unit variance. Without a penalty, the
    one that does best on held-out rados is taken, on top of a floor that grows with the blocks.
    Summing n rows hides their spread, which is n (n - 1) on the scale of the sum; without it,
    directions that tell block means apart but not people would win, and validation would agree.
    """
    learner, risk = LEARNERS[loss]
    is_shared = np.arange(rados.shape[1]) < shared
    if penalty:
        return learner(rados, np.where(is_shared, 1.0, penalty))
    sizes = np.maximum(np.abs(rados[:, 0]), 1)
    floor = np.mean(sizes * (sizes - 1))
    ridges = [floor + sizes.mean() * np.where(is_shared, 1.0, each) for each in PENALTIES]
    fold = np.random.default_rng(0).permutation(len(rados)) % FOLDS

    def validated(ridge: Vector) -> float:
        return sum(
            risk(rados[fold == k], learner(rados[fold != k], ridge)) * np.sum(fold == k)
            for k in np.unique(fold)
        )

    return learner(rados, min(ridges, key=validated))
