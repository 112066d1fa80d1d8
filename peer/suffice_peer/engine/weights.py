"""What a step query weighs each row by. A row's weights depend on no other row."""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Integers, Matrix, softmax
from suffice_common.encoding import GRAIN, Encoding, spans
from suffice_common.queries import Linear, Relay, Residual, Weighting
from suffice_peer.engine.selection import Selection


def logits(
    model: Linear, columns: Sequence[Encoding], positions: Sequence[Integers], rows: int
) -> Matrix:
    """(rows, outputs)."""
    weights = np.array(model.weights).T
    total = np.tile(weights[0], (rows, 1))
    for column, span, position in zip(columns, spans(columns, 1), positions, strict=True):
        (slot, spill), own = column.grid(), weights[span]
        rise = np.diff(own, axis=0, append=own[-1:])
        total += (own[slot] + rise[slot] * (spill / GRAIN)[:, None]).take(position, axis=0)
    return total


def row_weights(
    weighting: Weighting,
    columns: Sequence[Encoding],
    positions: Sequence[Integers],
    selection: Selection,
) -> Matrix:
    """(rows, outputs), finite and not yet clipped."""
    match weighting:
        case Residual():
            chances = logits(weighting.model, columns, positions, selection.rows)
            chances = softmax(chances) if weighting.link == "softmax" else chances
            residual = np.array(weighting.targets).take(selection.labels, axis=0) - chances
            if not weighting.curvature:
                return residual
            return np.hstack([residual, weighting.curvature * chances * (1 - chances)])
        case Relay():
            values = np.pad(np.array(weighting.values).T, ((0, 1), (0, 0)))
            return values.take(selection.buckets(weighting.hashing), axis=0)
