"""The logistic loss's Hessian, approximated from the Gram matrix and one figure for each slot."""

from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Integers, Matrix, Vector
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.panels import diagonal_blocks

MOST_WORK = 3e9  # outputs x width^3, past which all outputs share one Hessian's shape


@dataclass(frozen=True)
class Curvature:
    """The Hessian of some outputs, each up to its own factor, with the intercept eliminated."""

    outputs: list[int]
    matrix: Matrix
    factors: Vector
    centres: Matrix
    """(width, outputs): the mean row, where rows count by p (1 - p)."""


def curvatures(moments: ClassMoments, mass: Matrix, damping: float) -> list[Curvature]:
    """From `mass`, (outputs, width): the sum of p (1 - p) over each slot's rows.

    The rows' correlations are kept, and weakened by `damping`: weighing rows changes them, and a
    nearly flat direction that is wrongly trusted makes a step overshoot.
    """
    owner = np.repeat(np.arange(len(moments.columns)), [c.width for c in moments.columns])
    starts = np.searchsorted(owner, np.arange(len(moments.columns)))
    sizes, blocks = moments.mean * moments.rows, diagonal_blocks(moments.scatter, owner)
    grams = [_damped_gram(moments, owner, block, damping) for block in blocks]
    outputs = list(range(len(mass)))
    shared = len(mass) * len(owner) ** 3 > MOST_WORK
    found = []
    for group in [outputs] if shared else [[output] for output in outputs]:
        weight = mass[group].mean(axis=0)
        centre = weight / np.add.reduceat(weight, starts)[owner]
        root = np.sqrt(weight / np.maximum(sizes, 1e-9))
        matrix = np.zeros(moments.scatter.shape)
        for block, gram in zip(blocks, grams, strict=True):
            weighted = gram * np.outer(root[block], root[block])
            matrix[block, block] = _centred(weighted, owner[block], centre[block])
        factors = mass[group].sum(axis=1) / weight.sum()
        found.append(Curvature(group, matrix, factors, np.tile(centre[:, None], len(group))))
    return found


def _damped_gram(moments: ClassMoments, owner: Integers, block: slice, damping: float) -> Matrix:
    scatter, mean = moments.scatter[block, block], moments.mean[block]
    same = owner[block, None] == owner[block]
    return np.where(same, scatter + np.outer(mean * moments.rows, mean), (1 - damping) * scatter)


def _centred(matrix: Matrix, owner: Integers, centre: Vector) -> Matrix:
    _, starts, column = np.unique(owner, return_index=True, return_inverse=True)
    matrix = matrix - np.add.reduceat(matrix, starts, axis=1)[:, column] * centre
    return matrix - np.add.reduceat(matrix, starts, axis=0)[column] * centre[:, None]


def slot_rates(moments: ClassMoments) -> Matrix:
    """(outputs, width): each class's share of each slot, drawn toward its prior as noise grows."""
    sizes = np.maximum(moments.mean * moments.rows, 0)
    priors = moments.priors[moments.outputs, None]
    pull = (1 + moments.sum_noise) / (2 * np.minimum(priors, 1 - priors))
    rates = (np.clip(moments.sums[moments.outputs], 0, sizes) + pull * priors) / (sizes + pull)
    return np.clip(rates, 1e-4, 1 - 1e-4)


def slot_sizes(moments: ClassMoments) -> Vector:
    return np.where(moments.mean > 1e-9, moments.mean * moments.rows, 0)
