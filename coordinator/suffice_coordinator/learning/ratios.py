"""Density ratios by least-squares importance fitting, from moments alone.

The alpha-relative ratio of a target density t to a source density s is

    r(x) = t(x) / (alpha t(x) + (1 - alpha) s(x))

which is the plain ratio at alpha 0 (LSIF), and at most 1 / alpha above that (RuLSIF). For a model
r(x) = w . f(x), half the squared error under the denominator is, but for a constant,

    w' G w / 2 - w . m

with G the denominator's mean of f f', and m the target's mean of f. Grams here are means, not sums.
"""

import numpy as np
from numpy.typing import ArrayLike

from suffice_common.arrays import Matrix, Vector


def relative_gram(source: Matrix, target: Matrix, alpha: float) -> Matrix:
    """G, from the (width, width) Grams of both populations."""
    return alpha * target + (1 - alpha) * source


def fit_ratio(gram: Matrix, target_mean: Vector, ridge: ArrayLike) -> Matrix:
    """The w that minimises  w' G w / 2 - w . m + ridge |w|^2 / 2. Many ridges give a row each.

    Noise can make G indefinite, so its eigenvalues are clipped at 0. Where an encoding makes it
    singular and there is no ridge, the solution is the shortest.
    """
    values, vectors = np.linalg.eigh(gram)
    curvature = np.add.outer(ridge, np.maximum(values, 0))
    rounding = len(gram) * np.finfo(np.float64).eps * max(values[-1], 0)
    return (target_mean @ vectors / np.where(curvature > rounding, curvature, np.inf)) @ vectors.T


def ratio_loss(on_source: Matrix, on_target: Matrix, alpha: float) -> tuple[Vector, Vector]:
    """That squared error and its standard error, from (rows, ...) ratios on held-out rows."""
    terms = (1 - alpha) * on_source**2 / 2, alpha * on_target**2 / 2 - on_target
    loss = np.sum([each.mean(axis=0) for each in terms], axis=0)
    return loss, np.sqrt(np.sum([each.var(axis=0) / len(each) for each in terms], axis=0))


def bounded(ratios: Matrix, alpha: float) -> Matrix:
    """Clipped to where the true ratio lies, from 0 to 1 / alpha, so that no error can grow."""
    return np.clip(ratios, 0, 1 / alpha if alpha else np.inf)


def flatten(ratios: Vector, power: float) -> Vector:
    """Weights between none (power 0) and the full ratio (power 1). A negative ratio counts as 0."""
    return np.maximum(ratios, 0) ** power


def effective_sample_size(total: float, squares: float) -> float:
    """How many unweighted rows give as steady a mean, from the sums of weights and their squares.

    For weights w . f(x) on n rows, these are n w . (source mean) and n w' (source Gram) w.
    """
    return float(total**2 / squares) if total > 0 and squares > 0 else 0.0
