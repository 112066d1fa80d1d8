"""Kernel density ratios, to weight a source sample so that it stands for a target population."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from suffice.sklearn.base import check_choice
from suffice.sklearn.samples import MAX_UNCOVERED, check_columns, check_names, finite_numbers
from suffice_common.arrays import Matrix, Vector
from suffice_coordinator.learning import ratios

Clip = Literal["ratio", "coefficients"]

FOLDS = 5
# In median distances to the centres. The widest is nearly flat, which suits a target with no shift.
WIDTHS = np.array([0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.5, 3, 30])
MOST_RIDGE = 10  # kernels are at most 1, so this does not depend on the data's scale


@dataclass(kw_only=True, eq=False, repr=False)
class ULSIF(BaseEstimator):
    """Unconstrained least-squares importance fitting: target density over source density.

    The ratio is a sum of Gaussian kernels on target rows.

    sigma, ridge: the kernels' width, and the penalty. Each is a number, a list to choose from by
        cross-validation, or None for a list that suits the data.
    kernels: the most centres. Time grows with its square, and 100 is the published choice.
    flattening: the power to which `predict` raises the ratio. Less than 1 trades bias for variance.
    clip: what is kept from going below 0. "coefficients" is the published form. It cannot follow
        a shift along one of many columns, which takes differences of wide kernels.
    standardize: measure distances, and sigma, in each column's standard deviations.
    """

    sigma: ArrayLike | None = None
    ridge: ArrayLike | None = None
    kernels: int = 100
    flattening: float = 1.0
    clip: Clip = "ratio"
    standardize: bool = True
    random_state: int | np.random.RandomState | None = 0

    @property
    def _alpha(self) -> float:
        return 0.0

    def fit(self, X: ArrayLike, X_target: ArrayLike) -> Self:
        """X: rows of the source. X_target: rows of the target, with the same columns."""
        self._check_settings()
        vars(self).pop("coef_", None)  # a failed refit must not leave half of the old model
        source = self._read("the source (X)", X, FOLDS, reset=True)
        target = self._read("the target (X_target)", X_target, FOLDS)
        check_columns(source, target, list(getattr(X, "columns", range(source.shape[1]))))
        random = check_random_state(self.random_state)
        # Shuffled, so that the centres and the folds do not follow the order of a sorted table.
        source, target = random.permutation(source), random.permutation(target)
        self.scale_ = np.ones(source.shape[1])
        if self.standardize:
            self.scale_ = StandardScaler().fit(np.vstack([source, target])).scale_
        self.centers_ = target[: self.kernels].copy()
        distances = self._distances(source), self._distances(target)
        typical = _typical(*distances)
        _check_overlap(*distances, typical)
        self.sigma_, self.ridge_ = self._choose(*distances, typical)
        on_source, on_target = (_kernel(each, self.sigma_) for each in distances)
        gram = ratios.relative_gram(_gram(on_source), _gram(on_target), self._alpha)
        coefficients = _solve(gram, on_target.mean(axis=0), self.ridge_, self.clip)
        if not (on_source @ coefficients > 0).any():
            raise ValueError(f"at sigma {self.sigma_:g}, no source row has any weight. Widen it")
        self.coef_ = coefficients
        weights = ratios.flatten(
            ratios.bounded(on_source @ self.coef_, self._alpha), self.flattening
        )
        total, squares = float(weights.sum()), float(weights @ weights)
        self.effective_sample_size_ = ratios.effective_sample_size(total, squares)
        return self

    def predict(self, X: ArrayLike) -> Vector:
        """Each row's weight: the ratio, flattened. Pass it to a learner as `sample_weight`."""
        return ratios.flatten(self._ratio("X", X), self.flattening)

    def score(self, X: ArrayLike, X_target: ArrayLike) -> float:
        """Less half the ratio's squared error, plus a constant. A ratio of 1 everywhere has 0.5."""
        both = self._ratio("the source (X)", X), self._ratio("the target (X_target)", X_target)
        return -float(ratios.ratio_loss(*both, self._alpha)[0])

    def _check_settings(self) -> None:
        if not (isinstance(self._alpha, Real) and 0 <= self._alpha < 1):
            raise ValueError(f"alpha is {self._alpha!r}. Give a number from 0 to under 1")
        if not (isinstance(self.flattening, Real) and 0 <= self.flattening <= 1):
            raise ValueError(f"flattening is {self.flattening!r}. Give a number from 0 to 1")
        if not (isinstance(self.kernels, Integral) and self.kernels >= 2):
            raise ValueError(f"kernels is {self.kernels!r}. Give a whole number, at least 2")
        check_choice("clip", self.clip, ("ratio", "coefficients"))

    def _read(self, name: str, table: ArrayLike, least: int, *, reset: bool = False) -> Matrix:
        """scikit-learn's own errors call every table X, and give advice that suits classifiers."""
        columns = list(getattr(table, "columns", ()))
        if not reset and columns and hasattr(self, "feature_names_in_"):
            check_names(name, columns, list(self.feature_names_in_))
        rows = finite_numbers(name, table, columns)
        if not reset and rows.shape[1] != (width := vars(self)["n_features_in_"]):
            raise ValueError(
                f"{name} has {rows.shape[1]} columns, and the source given to fit has "
                f"{width}. Give both the same columns, encoded by one encoder"
            )
        if len(rows) < least:
            raise ValueError(f"{name} has {len(rows)} rows. Give at least {least}")
        validate_data(self, table, reset=reset, skip_check_array=True)
        return rows

    def _ratio(self, name: str, table: ArrayLike) -> Vector:
        check_is_fitted(self, "coef_")
        rows = self._read(name, table, 1)
        return ratios.bounded(_kernel(self._distances(rows), self.sigma_) @ self.coef_, self._alpha)

    def _distances(self, rows: Matrix) -> Matrix:
        return cdist(rows / self.scale_, self.centers_ / self.scale_)

    def _choose(self, source: Matrix, target: Matrix, typical: float) -> tuple[float, float]:
        """The width and ridge with the least held-out loss plus one standard error.

        The loss alone favours a spiky ratio whose spikes the source's rows happen to miss.
        """
        sigmas = _candidates("sigma", self.sigma, typical * WIDTHS)
        # A ridge under one row's part of the Gram would let single rows shape the ratio.
        least = 1 / min(len(source), len(target))
        ridges = _candidates("ridge", self.ridge, np.geomspace(least, MOST_RIDGE, 9))
        bounds = []
        for sigma in sigmas:
            kernels = _kernel(source, sigma), _kernel(target, sigma)
            held = _held_out(*kernels, self._alpha, ridges, self.clip)
            on_source, on_target = (ratios.bounded(each, self._alpha) for each in held)
            bounds.append(np.add(*ratios.ratio_loss(on_source, on_target, self._alpha)))
        row, column = divmod(int(np.argmin(bounds)), len(ridges))
        return float(sigmas[row]), float(ridges[column])


@dataclass(kw_only=True, eq=False, repr=False)
class RuLSIF(ULSIF):
    """The relative ratio: target / (alpha target + (1 - alpha) source). See `ULSIF` for the rest.

    alpha: the true ratio is at most 1 / alpha, and the estimate is capped there. The default, 10
        at most, tames only the tails.
    """

    alpha: float = 0.1

    @property
    def _alpha(self) -> float:
        return self.alpha


def _candidates(name: str, given: ArrayLike | None, default: Vector) -> Vector:
    values = np.ravel(default if given is None else given)
    if not (
        values.size and values.dtype.kind in "iuf" and (np.isfinite(values) & (values > 0)).all()
    ):
        raise ValueError(f"{name} is {given!r}. Give a number above 0, a list of them, or None")
    return values


def _typical(source: Matrix, target: Matrix) -> float:
    """The median distance to a centre. Ties are left out, or columns of levels could make it 0."""
    distances = np.vstack([source, target])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _kernel(distances: Matrix, sigma: float) -> Matrix:
    return np.exp(-0.5 * (distances / sigma) ** 2)


def _gram(features: Matrix) -> Matrix:
    return features.T @ features / len(features)


def _solve(gram: Matrix, mean: Vector, ridge: ArrayLike, clip: Clip) -> Matrix:
    coefficients = ratios.fit_ratio(gram, mean, ridge)
    return np.maximum(coefficients, 0) if clip == "coefficients" else coefficients


def _held_out(
    source: Matrix, target: Matrix, alpha: float, ridges: Vector, clip: Clip
) -> tuple[Matrix, Matrix]:
    """(rows, ridges) ratios on the source and on the target, each fitted without the row's fold.

    Centre i is target row i, and leaves with its fold: it would score too well on its own kernel.
    """
    folds = [(source[fold::FOLDS], target[fold::FOLDS]) for fold in range(FOLDS)]
    grams = np.array([ratios.relative_gram(_gram(s), _gram(t), alpha) for s, t in folds])
    means = np.array([t.mean(axis=0) for _, t in folds])
    on_source, on_target = [], []
    for fold, (held_source, held_target) in enumerate(folds):
        others, kept = np.arange(FOLDS) != fold, np.arange(source.shape[1]) % FOLDS != fold
        gram, mean = grams[others].mean(axis=0), means[others].mean(axis=0)
        fitted = _solve(gram[np.ix_(kept, kept)], mean[kept], ridges, clip).T
        on_source.append(held_source[:, kept] @ fitted)
        on_target.append(held_target[:, kept] @ fitted)
    return np.maximum(np.vstack(on_source), 0), np.maximum(np.vstack(on_target), 0)


def _check_overlap(source: Matrix, target: Matrix, typical: float) -> None:
    """Refuse samples that a classifier can part. At alpha 1/2, the relative ratio is one."""
    for sigma in typical / 3, typical:
        kernels = _kernel(source, sigma), _kernel(target, sigma)
        on_source, on_target = _held_out(*kernels, 0.5, np.array([1e-5]), "ratio")
        if np.mean(on_target > on_source.max()) > MAX_UNCOVERED:
            raise ValueError(
                "the source has almost no rows like the target's, so no weights can make it stand "
                "for the target. Drop the columns that only tell the two apart, such as a site or "
                "a date"
            )
