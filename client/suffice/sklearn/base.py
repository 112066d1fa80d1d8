"""The estimator for clean labels. The others change only how it builds its risk."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from suffice.sklearn.risk import Design, Risk
from suffice_common.arrays import Integers, Matrix, softmax
from suffice_common.losses import LOSSES, LossName
from suffice_common.residuals import of_all_classes
from suffice_coordinator.learning.mean_operator import (
    Penalties,
    proximal_descent,
    stochastic_descent,
)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}. Choose one of: {', '.join(choices)}")


@dataclass(kw_only=True, eq=False, repr=False)
class MeanOperatorClassifier(ClassifierMixin, BaseEstimator):
    """Minimises  mean loss + alpha |w|^2 / 2 + l1 |w|_1  for a linear-odd loss.

    loss: square, logistic, matsushita, unhinged, perceptron, double_hinge or rho.
    alpha: the ridge. The default suits standardised features.
    solver: "proximal" takes whole gradients. "sgd" is mu-SGD, on mini-batches of `batch_size` for
        `epochs` passes. A loss with kinks always takes "sgd".
    max_iter: the most proximal steps.
    """

    loss: LossName = "logistic"
    alpha: float = 1e-3
    l1: float = 0.0
    solver: Literal["proximal", "sgd"] = "proximal"
    max_iter: int = 2_000
    batch_size: int = 64
    epochs: int = 20
    random_state: int | np.random.RandomState | None = 0

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._check_settings()
        rows, labels = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=self._takes_table(y)
        )
        design = Design.of(rows)
        weights = self._learn(design, labels)
        self.coef_ = weights[1:].T
        self.intercept_ = weights[0] - design.mean @ weights[1:]
        return self

    def decision_function(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        rows = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        scores = rows @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def _gives_logits(self) -> bool:
        return self.loss == "logistic"

    @available_if(_gives_logits)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Matrix:
        scores = self.decision_function(X)
        return of_all_classes(softmax(scores.reshape(len(scores), -1)))

    def _check_settings(self) -> None:
        check_choice("loss", self.loss, tuple(LOSSES))
        check_choice("solver", self.solver, ("proximal", "sgd"))
        if not (self.alpha > 0 and self.l1 >= 0):
            raise ValueError("alpha must be above 0, and l1 at least 0")
        if min(self.max_iter, self.batch_size, self.epochs) < 1:
            raise ValueError("max_iter, batch_size and epochs must be at least 1")

    def _takes_table(self, y: ArrayLike) -> bool:
        return False

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        """Set `classes_`, and return (1 + width, outputs) weights for the design."""
        labels = self._read_classes(y)
        return self._minimise(Risk.of(design, self.loss, np.eye(len(self.classes_))[labels]))

    def _read_classes(self, y: NDArray[Any]) -> Integers:
        check_classification_targets(y)
        self.classes_: NDArray[Any]
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class, and a model needs two")
        return labels

    def _minimise(self, risk: Risk) -> Matrix:
        start = np.zeros(risk.own.shape)
        penalised = np.ones((len(start), 1))
        penalised[0] = 0
        # Only the ridge bounds a loss with no curvature, so there it holds the intercept too.
        ridged = penalised if LOSSES[risk.loss].curvature else np.ones_like(penalised)
        penalties = Penalties(self.alpha * ridged, self.l1 * penalised)
        if self.solver == "sgd" or not risk.smooth:
            self.n_iter_ = self.epochs
            size = min(self.batch_size, len(risk.design))
            batches = risk.batches(size, self.epochs, check_random_state(self.random_state))
            return stochastic_descent(batches, start, risk.stiffness(size), penalties)
        weights, self.n_iter_ = proximal_descent(
            risk.gradient, start, risk.stiffness(), penalties, self.max_iter
        )
        if self.n_iter_ == self.max_iter:
            advice = "The solver did not converge. Raise max_iter or alpha."
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        return weights
