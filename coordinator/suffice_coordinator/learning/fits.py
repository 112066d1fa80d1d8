"""A linear model over encoded columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.encoding import Encoding, total_width
from suffice_common.weightings import Linear
from suffice_coordinator.learning.moments import slots_of


@dataclass(frozen=True)
class Fit:
    """Logits are `intercept + row @ weights`. Two classes have one output, more have one each."""

    columns: tuple[Encoding, ...]
    intercept: Vector
    weights: Matrix
    """(width, outputs)."""

    @classmethod
    def constant(cls, intercept: Vector) -> "Fit":
        return cls((), intercept, np.zeros((0, len(intercept))))

    @classmethod
    def of(cls, columns: Sequence[Encoding], model: Linear) -> "Fit":
        stacked = np.array(model.weights).T
        return cls(tuple(columns), stacked[0], stacked[1:])

    @property
    def linear(self) -> Linear:
        return Linear(weights=np.vstack([self.intercept, self.weights]).T.tolist())

    def over(self, columns: Sequence[Encoding]) -> "Fit":
        """The same model over more columns, which get no weight."""
        weights = np.zeros((total_width(columns), len(self.intercept)))
        weights[slots_of(columns, [column.name for column in self.columns])] = self.weights
        return Fit(tuple(columns), self.intercept, weights)

    def __add__(self, other: "Fit") -> "Fit":
        columns = tuple({c.name: c for c in (*self.columns, *other.columns)}.values())
        weights = self.over(columns).weights + other.over(columns).weights
        return Fit(columns, self.intercept + other.intercept, weights)

    def __mul__(self, factor: float) -> "Fit":
        return Fit(self.columns, self.intercept * factor, self.weights * factor)

    def __sub__(self, other: "Fit") -> "Fit":
        return self + other * -1


def log_odds(priors: Vector) -> Vector:
    """The logits of a model that knows only the classes' shares."""
    logs = np.log(priors)
    return np.diff(logs) if len(priors) == 2 else logs
