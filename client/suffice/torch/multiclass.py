"""Cross-entropy for labels that are wrong, complementary or partial."""

import math
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from suffice.torch.base import (
    Reduction,
    WeakLoss,
    as_array,
    check_option,
    check_shape,
    check_tensor,
    like,
    log_chances,
    number,
    numbers,
    whole_number,
    whole_numbers,
    widened,
)
from suffice_common.arrays import Matrix, softmax
from suffice_common.supervision import ROUNDING, check_transition
from suffice_coordinator.learning.mixing import ANCHORS, Mixing, complementary_transition

Correction = Literal["forward", "backward"]
# Anchors lie at most this deep into a class: where the 97th percentile falls among ten equal ones.
ANCHOR_DEPTH = 0.3
LEAST_CHANCE = (
    1e-7  # where the thesis's code clips too; a network that is learning seldom gets there
)


def _surprise(logs: Tensor, likelihoods: Tensor) -> Tensor:
    """-log P(label), from log P(class) and P(label | class). It never forms a tiny probability."""
    return -torch.logsumexp(logs + likelihoods.log(), dim=-1)


class _CorrectedLoss(WeakLoss):
    def __init__(self, transition: Matrix, correction: Correction, reduction: Reduction) -> None:
        super().__init__(reduction=reduction)
        check_option("correction", correction, Correction)
        self.transition, self.correction = transition, correction
        mixing = Mixing(self.transition, np.ones(len(self.transition)))
        self._by_label = self.transition.T if correction == "forward" else mixing.targets

    def forward(self, logits: Tensor, observed: Tensor) -> Tensor:
        """logits: (rows, classes, ...). observed: (rows, ...), counting from 0."""
        classes = len(self.transition)
        logs = log_chances(logits, classes)
        check_shape("observed", observed, logs.shape[:-1])
        rows = like(self._by_label, logs)[whole_numbers("observed", observed, 0, classes - 1)]
        return self._reduce(self._terms(logs, rows), logits)

    def _terms(self, logs: Tensor, rows: Tensor) -> Tensor:
        return _surprise(logs, rows) if self.correction == "forward" else (-logs * rows).sum(dim=-1)


class ForwardCorrectedLoss(_CorrectedLoss):
    """-log (softmax(logits) @ transition)[observed]. It has the clean loss's minimiser.

    transition: P(observed label | true class), with a row for each true class.
    """

    def __init__(self, transition: Tensor | ArrayLike, *, reduction: Reduction = "mean") -> None:
        super().__init__(check_transition(numbers("transition", transition)), "forward", reduction)


class BackwardCorrectedLoss(_CorrectedLoss):
    """(inverse(transition) @ -log softmax(logits))[observed]. It is unbiased, and can be negative.

    transition: P(observed label | true class), with a row for each true class.
    least_chance: a class whose coefficient is negative earns nothing for a chance below this.
        Otherwise an inexact matrix rewards endless logits, on held-out rows too. 0 lifts the bound.
    """

    def __init__(
        self,
        transition: Tensor | ArrayLike,
        *,
        least_chance: float = LEAST_CHANCE,
        reduction: Reduction = "mean",
    ) -> None:
        least_chance = number("least_chance", least_chance)
        if not 0 <= least_chance < 1:
            raise ValueError(f"least_chance is {least_chance:g}. Give one from 0 to under 1")
        super().__init__(check_transition(numbers("transition", transition)), "backward", reduction)
        self._floor = math.log(least_chance) if least_chance else -math.inf

    def _terms(self, logs: Tensor, rows: Tensor) -> Tensor:
        return super()._terms(torch.where(rows < 0, logs.clamp(min=self._floor), logs), rows)


class ComplementaryLabelLoss(_CorrectedLoss):
    """`observed` is one of the classes that the row is not, drawn at random.

    correction: "backward" is unbiased, but has no lower bound, so "forward" overfits less.
    """

    def __init__(
        self, classes: int, *, correction: Correction = "forward", reduction: Reduction = "mean"
    ) -> None:
        classes = whole_number("classes", classes)
        if classes < 2:
            raise ValueError(f"classes is {classes}. Give the number of classes, at least 2")
        super().__init__(complementary_transition(classes), correction, reduction)


class PartialLabelLoss(WeakLoss):
    """-log of the chance of the row's candidates. A row with no candidate has a loss of 0."""

    def forward(self, logits: Tensor, candidates: Tensor) -> Tensor:
        """candidates: shaped like the logits, with 1 or True for each candidate."""
        logs = log_chances(logits)
        check_shape("candidates", candidates, logits.shape)
        listed = whole_numbers("candidates", candidates, 0, 1).movedim(1, -1).bool()
        listed = listed | ~listed.any(dim=-1, keepdim=True)
        if listed.numel() and not listed.is_meta:
            fault = (
                "candidates rules out no class in any row, so the batch has a loss of 0. Give 1 "
                "for each possible class, and 0 for the others"
            )
            self._watch(fault if listed.all() else None)
        return self._reduce(_surprise(logs, listed.to(logs.dtype)), logits)


def estimate_transition(outputs: Tensor, percentile: float | None = None) -> Tensor:
    """The transition matrix, from a network that was trained on the noisy labels uncorrected.

    Row k is the network's prediction for an anchor: the example at `percentile` of the chance of
    label k. That is right if the anchor is surely of class k.

    outputs: (rows, classes) logits, or probabilities. The rows need no labels.
    percentile: by default 97, and higher for a label so rare that this would miss its class.
    """
    check_tensor("outputs", outputs)
    percentile = None if percentile is None else number("percentile", percentile)
    if outputs.ndim != 2 or not 2 <= outputs.shape[1] <= len(outputs):
        raise ValueError(
            f"outputs has the shape {tuple(outputs.shape)}. Give a column for each of two or more "
            "classes, and at least as many rows"
        )
    if percentile is not None and not 50 <= percentile <= 100:
        raise ValueError(f"percentile is {percentile:g}. Give one from 50 to 100, such as 97")
    chances = as_array(outputs)
    if not np.isfinite(chances.max(axis=1)).all():
        raise ValueError("outputs holds NaN or infinity. Check that the training converged")
    if chances.min() < 0 or np.abs(chances.sum(axis=1) - 1).max() > ROUNDING:
        chances = softmax(chances)
    above = np.minimum(ANCHORS, ANCHOR_DEPTH * chances.mean(axis=0))
    if percentile is not None:
        above[:] = 1 - percentile / 100
    ranks = np.rint((1 - above) * (len(chances) - 1)).astype(int)
    anchors = chances[[each.argpartition(k)[k] for each, k in zip(chances.T, ranks, strict=True)]]
    return like(anchors / anchors.sum(axis=1, keepdims=True), widened(outputs[:0]))
