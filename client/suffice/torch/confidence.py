"""Rows of one class, each with the chance of every class given its features.

A row stands for confidence[k] / confidence[own] rows of class k. So the mean loss is the clean
risk divided by the own class's prior, a constant that training does not need.
"""

import math

import numpy as np
from torch import Tensor

from suffice.torch.base import (
    MarginLoss,
    Reduction,
    WeakLoss,
    as_array,
    check_option,
    check_shape,
    column,
    like,
    log_chances,
    margin_losses,
    number,
    whole_number,
)
from suffice_common.arrays import Matrix
from suffice_common.residuals import confidence_weights
from suffice_common.supervision import check_shares

MAX_WEIGHT = 100.0  # it biases only rows whose own confidence is under 1%, and keeps 0 finite


class _ConfidenceLoss(WeakLoss):
    def __init__(self, observed: int, max_weight: float, reduction: Reduction) -> None:
        super().__init__(reduction=reduction)
        observed, max_weight = whole_number("observed", observed), number("max_weight", max_weight)
        if not 0 < max_weight < math.inf:
            raise ValueError(f"max_weight is {max_weight:g}. Give a finite number above 0")
        self.observed, self.max_weight = observed, max_weight

    def _terms(self, losses: Tensor, confidences: Matrix) -> Tensor:
        names = [f"row {row} of the confidences" for row in range(len(confidences))]
        shares = check_shares(confidences, names)
        weights = confidence_weights(shares, self.observed, self.max_weight)
        return (like(weights, losses) * losses).sum(dim=-1)


class PositiveConfidenceLoss(_ConfidenceLoss):
    """loss(s) + (1 - r) / r * loss(-s), for positive rows with confidence r.

    loss: logistic by default, so that the scores are logits.
    max_weight: the most negatives that one row may stand for.
    """

    def __init__(
        self,
        *,
        loss: MarginLoss = "logistic",
        max_weight: float = MAX_WEIGHT,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(1, max_weight, reduction)
        check_option("loss", loss, MarginLoss)
        self.loss = loss

    def forward(self, scores: Tensor, confidence: Tensor) -> Tensor:
        losses, confidence = margin_losses(scores, self.loss), column("confidence", confidence)
        check_shape("confidence", confidence, losses.shape[:1])
        chance = as_array(confidence)
        return self._reduce(self._terms(losses, np.column_stack([1 - chance, chance])), scores)


class SingleClassConfidenceLoss(_ConfidenceLoss):
    """The sum over classes k of r[k] / r[observed] * -log softmax(logits)[k].

    observed: the class of all rows, counting from 0.
    max_weight: the most rows of other classes that one row may stand for.
    """

    def __init__(
        self, observed: int, *, max_weight: float = MAX_WEIGHT, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(observed, max_weight, reduction)

    def forward(self, logits: Tensor, confidences: Tensor) -> Tensor:
        """Both are (rows, classes)."""
        losses = -log_chances(logits)
        check_shape("logits", logits, logits.shape[:2])
        check_shape("confidences", confidences, logits.shape)
        if self.observed not in range(classes := logits.shape[1]):
            raise ValueError(f"observed is {self.observed}. Give a class from 0 to {classes - 1}")
        return self._reduce(self._terms(losses, as_array(confidences)), logits)
