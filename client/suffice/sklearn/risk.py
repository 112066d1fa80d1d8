"""The risk of a linear model on rows in memory, and its minimum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import safe_sqr

from suffice_common.arrays import Integers, Matrix, Vector, softmax
from suffice_common.losses import LOSSES, LossName
from suffice_common.residuals import posterior
from suffice_coordinator.learning.mean_operator import Gradient, stiffness_of
from suffice_coordinator.learning.mixing import negative_risk


@dataclass(frozen=True)
class Design:
    """[1, centred rows], without centring them, so that a sparse matrix stays sparse."""

    rows: Any
    mean: Vector

    @classmethod
    def of(cls, rows: Any) -> "Design":
        return cls(rows, np.asarray(rows.mean(axis=0)).ravel())

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def scores(self, weights: Matrix) -> Matrix:
        return self.rows @ weights[1:] + (weights[0] - self.mean @ weights[1:])

    def average(self, by: Matrix) -> Matrix:
        """(1 + width, outputs): the mean row under each column of row weights."""
        totals = by.sum(axis=0)
        return np.vstack([totals, self.rows.T @ by - np.outer(self.mean, totals)]) / len(self)

    def squares(self, by: Vector) -> Vector:
        plain = self.average(by[:, None])[:, 0]
        raw = safe_sqr(self.rows).T @ by / len(self)
        return np.append(plain[0], raw - self.mean * (2 * plain[1:] + self.mean * plain[0]))


@dataclass(frozen=True)
class Risk:
    """Two classes have one output. More have one each: a softmax, or else each against the rest."""

    design: Design
    loss: LossName
    mass: Vector
    """(rows,): how many rows of the population each stands for."""
    class_means: Matrix
    """(1 + width, classes): the mean of [1, row] x each class's indicator."""
    likelihoods: Matrix | None = None
    """(rows, classes), for the forward correction, which has no use for `class_means`."""
    negatives: Vector | None = None
    """(rows,), for the non-negative correction: how many negatives each row stands for."""

    @classmethod
    def of(cls, design: Design, loss: LossName, targets: Matrix) -> "Risk":
        """From (rows, classes) unbiased estimates of the class indicators."""
        return cls(design, loss, targets.sum(axis=1), design.average(targets))

    @cached_property
    def own(self) -> Matrix:
        return self.class_means[:, 1:] if self.class_means.shape[1] == 2 else self.class_means

    @property
    def smooth(self) -> bool:
        return LOSSES[self.loss].smooth and self.negatives is None

    def gradient(self, weights: Matrix, batch: Integers | None = None) -> Matrix:
        """Only the part that needs no label is taken from the batch."""
        design = self.design
        chosen = slice(None) if batch is None else batch
        design = design if batch is None else replace(design, rows=design.rows[batch])
        scores, mass = design.scores(weights), self.mass[chosen, None]
        if self.loss != "logistic":
            loss = LOSSES[self.loss]
            operator = 2 * self.own - self.class_means.sum(axis=1, keepdims=True)
            return design.average(mass * loss.even_slope(scores)) + loss.odd * operator
        chances = softmax(scores)
        if self.likelihoods is not None:
            return design.average(chances - posterior(chances, self.likelihoods[chosen]))
        if self.negatives is not None and negative_risk(scores[:, 0], self.negatives[chosen]) < 0:
            return design.average(-self.negatives[chosen, None] * chances)
        return design.average(mass * chances) - self.own

    def batches(self, size: int, epochs: int, rng: np.random.RandomState) -> Iterator[Gradient]:
        for _ in range(epochs):
            order = rng.permutation(len(self.design))
            for batch in gen_batches(len(order), size, min_batch_size=size):
                yield partial(self.gradient, batch=order[batch])

    def stiffness(self, batch_size: int | None = None) -> Matrix:
        """A diagonal bound on the Hessian. That of a mini-batch strays further."""
        design, mass = self.design, np.abs(self.mass)
        squares = np.maximum(design.squares(mass), 0)
        bound = stiffness_of(lambda w: design.average(mass[:, None] * design.scores(w)), squares)
        if batch_size:
            bound += squares[:, None] * len(squares) / batch_size
        softmax_doubles = self.loss == "logistic" and self.own.shape[1] > 1
        return bound * LOSSES[self.loss].curvature * (2 if softmax_doubles else 1)
