"""What a step query weighs each row by. A row's weights depend on no other row."""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Integers, Matrix, Vector, softmax
from suffice_common.encoding import GRAIN, Encoding
from suffice_common.losses import LOSSES
from suffice_common.residuals import information, posterior
from suffice_common.weightings import (
    Assignment,
    Balance,
    Candidates,
    Gain,
    Importance,
    Linear,
    Logistic,
    Posterior,
    Relay,
    Residual,
    Reweighted,
    Slope,
    Surprise,
    Tally,
    Weighting,
)
from suffice_peer.engine.bundles import Bundle
from suffice_peer.engine.selection import Selection
from suffice_peer.engine.weak_labels import candidates, stand_ins


def logits(model: Linear, bundles: Sequence[Bundle], rows: int) -> Matrix:
    """(rows, outputs)."""
    weights = np.array(model.weights).T
    total = np.full((rows, weights.shape[1]), weights[0])
    for bundle in bundles:
        total += bundle.look_up([_effects(column, weights[s]) for column, s in bundle.members])
    return total


def _effects(column: Encoding, weights: Matrix) -> Matrix:
    """(positions, outputs), from the column's (width, outputs) weights."""
    slot, spill = column.grid()
    low, high = (weights.take(each, axis=0, mode="clip") for each in (slot, slot + 1))
    effects: Matrix = low + (high - low) * (spill / GRAIN)[:, None]
    return effects


def importances(importance: Importance, bundles: Sequence[Bundle], rows: int) -> Vector:
    """(rows,), from 0 to `importance.most`."""
    ratios = logits(importance.ratio, bundles, rows)[:, 0]
    return ratios.clip(0, importance.cap) ** importance.power


def row_weights(weighting: Weighting, bundles: Sequence[Bundle], selection: Selection) -> Matrix:
    """(rows, outputs), finite and not yet clipped."""
    rows, labels = selection.rows, selection.labels
    match weighting:
        case Balance(importance=importance):
            counts = importances(importance, bundles, rows)[:, None]
            own = labels[:, None] == np.arange(weighting.labels)
            return np.hstack([counts * own, counts**2 / (2 * importance.most)])
        case Surprise():
            return _bits(logits(weighting.model, bundles, rows), labels)[:, None]
        case Gain():
            ours, theirs = (
                _bits(logits(model, bundles, rows), labels)
                for model in (weighting.model, weighting.rival)
            )
            gain = importances(weighting.importance, bundles, rows) * (theirs - ours)
            return np.column_stack([gain, gain**2])
    weights = _plain_weights(weighting, bundles, selection)
    if isinstance(weighting, Residual) and weighting.importance:
        return weights * importances(weighting.importance, bundles, rows)[:, None]
    return weights


def _bits(scores: Matrix, labels: Integers) -> Vector:
    """Each row's logistic loss."""
    if scores.shape[1] == 1:
        scores = np.pad(scores, ((0, 0), (1, 0)))
    own = scores[np.arange(len(labels)), labels]
    bits: Vector = (np.logaddexp.reduce(scores, axis=1) - own) / np.log(2)
    return bits


def _plain_weights(
    weighting: Logistic | Relay | Tally | Slope | Assignment,
    bundles: Sequence[Bundle],
    selection: Selection,
) -> Matrix:
    if isinstance(weighting, Relay):
        values = np.pad(np.array(weighting.values).T, ((0, 1), (0, 0)))
        return values.take(selection.buckets(weighting.hashing), axis=0)
    if isinstance(weighting, Tally):
        source, chunk = weighting.source, selection.chunk
        if isinstance(source, Candidates):
            return candidates(source, chunk)[selection.index] - 0.5
        return stand_ins(source, chunk)[selection.index]
    gradient: Matrix
    curvature: Matrix
    scores = logits(weighting.model, bundles, selection.rows)
    match weighting:
        case Residual():
            chances = softmax(scores) if weighting.link == "softmax" else scores
            gradient = np.array(weighting.targets).take(selection.labels, axis=0) - chances
            if not weighting.curvature:
                return gradient
            curvature = chances * (1 - chances)
        case Posterior():
            gradient, curvature = _forward(weighting, softmax(scores), selection)
        case Reweighted():
            chances = softmax(scores)
            rows = stand_ins(weighting.source, selection.chunk)[selection.index]
            expected = rows.sum(axis=1, keepdims=True) * chances
            gradient, curvature = rows[:, -scores.shape[1] :] - expected, expected * (1 - chances)
        case Slope():
            return LOSSES[weighting.loss].even_slope(scores)
        case Assignment():
            offsets = np.array(weighting.offsets).take(selection.labels, axis=0)
            return softmax(scores + offsets) - 1 / max(weighting.outputs, 2)
    return np.vstack([gradient.T, weighting.curvature * curvature.T]).T


def _forward(weighting: Posterior, chances: Matrix, selection: Selection) -> tuple[Matrix, Matrix]:
    if isinstance(weighting.likelihoods, Candidates):
        listed = candidates(weighting.likelihoods, selection.chunk)[selection.index]
        gradient = posterior(chances, listed) - chances
        # There are too many possible lists to average over, so the row's own stands for them.
        return gradient, gradient**2
    table = np.array(weighting.likelihoods)
    return posterior(chances, table[selection.labels]) - chances, information(chances, table)
