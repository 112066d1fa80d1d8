"""Measure a model on rows whose classes are known, such as a small consented sample."""

import numpy as np

from suffice_common.arrays import Integers, Mask, Matrix, Vector
from suffice_common.errors import TooLittleSignal
from suffice_common.evaluation import CalibrationBin, Estimate, Measured

CALIBRATION_BINS = 10
ROC_POINTS = 51


def validate(probabilities: Matrix, classes: Integers) -> Measured:
    """probabilities: (rows, classes). classes: each row's true one, as an index."""
    if len(np.unique(classes)) < 2:
        raise TooLittleSignal("the rows hold fewer than two classes. Add rows of another.")
    truth: Mask = np.eye(probabilities.shape[1], dtype=np.bool_)[classes]
    right = probabilities.argmax(axis=1) == classes
    if probabilities.shape[1] == 2:
        probabilities, truth = probabilities[:, 1:], truth[:, 1:]
    yes, no = np.sort(probabilities[truth]), np.sort(probabilities[~truth])
    beats, beaten = _share_below(no, yes), 1 - _share_below(yes, no)
    order = np.argsort(probabilities, axis=None, kind="stable")
    bins = np.array_split(order, min(CALIBRATION_BINS, max(order.size // 20, 1)))
    cuts = np.quantile(probabilities, np.linspace(1, 0, ROC_POINTS - 1))
    rates = [1 - np.searchsorted(side, [np.inf, *cuts]) / len(side) for side in (no, yes)]
    return Measured(
        rows=len(classes),
        # DeLong's variance.
        auc=_estimate(beats.mean(), beats.var() / len(yes) + beaten.var() / len(no), len(yes)),
        brier=_mean(((probabilities - truth) ** 2).mean(axis=1)),
        accuracy=_mean(right * 1.0),
        calibration=tuple(
            CalibrationBin(
                predicted=probabilities.flat[each].mean(),
                observed=truth.flat[each].mean(),
                rows=len(each),
            )
            for each in bins
        ),
        roc=np.transpose(rates).tolist(),
    )


def _share_below(ordered: Vector, values: Vector) -> Vector:
    """A tie counts half."""
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(ordered))


def _mean(values: Vector) -> Estimate:
    return _estimate(values.mean(), values.var() / len(values), len(values))


def _estimate(value: float, variance: float, rows: int) -> Estimate:
    """Rows that all agree show no variance, yet prove only so much: hence the least reach."""
    reach = max(1.96 * variance**0.5, 1 / rows)
    return Estimate(value=value, low=max(value - reach, 0), high=min(value + reach, 1))
