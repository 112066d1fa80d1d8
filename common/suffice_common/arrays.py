"""The array types that pass between modules, and the link from logits to probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.floating[Any]]
Matrix = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def softmax(logits: Matrix) -> Matrix:
    """Probabilities from (rows, outputs) logits. One output gives the second of two classes'.

    SciPy has this too, but importing it would double the time that a peer takes to start.
    """
    if logits.shape[1] == 1:
        return 1 / (1 + np.exp(-np.maximum(logits, -700)))  # beyond that, exp overflows
    odds: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
