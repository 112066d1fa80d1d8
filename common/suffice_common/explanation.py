"""Why a row got its class. The model is additive, so the reasons are exact and add up."""

import numpy as np

from suffice_common.arrays import Integers, Matrix, softmax
from suffice_common.cells import Rows
from suffice_common.model import Scorecard

REASONS = 3  # as many as a notice of a refused application usually gives


def effects(card: Scorecard, rows: Rows) -> Matrix:
    """(rows, columns): how far each column moves the log odds of the row's likeliest class.

    The move is from the average person, and the odds are against the other classes, each weighed
    by its probability.
    """
    logits = card.logits(rows)
    chosen = np.eye(logits.shape[1], dtype=np.bool_)[logits.argmax(axis=1)]
    contrast = chosen - softmax(np.where(chosen, -np.inf, logits))
    return np.column_stack([(term.logits(rows) * contrast).sum(axis=1) for term in card.terms])


def main_reasons(card: Scorecard, rows: Rows, count: int = REASONS) -> tuple[Integers, Matrix]:
    """(rows, count) places in `card.columns`, the largest effect either way first; and those."""
    moves = effects(card, rows)
    order = np.argsort(-np.abs(moves), axis=1, kind="stable")[:, :count]
    return order, np.take_along_axis(moves, order, axis=1)
