"""Two classes, seen only through groups of rows that hold known shares of each.

The clean risk is a sum of two partial risks, one for each class k:

    prior[k] * mean of loss_k in class k = sum over groups g of weights[g, k] * mean of loss_k in g

The losses differ only in their weights. A batch that lacks one of the groups has a loss of 0 and
no gradient: the remaining terms alone would pull every score toward one class. A loss warns if
its first batch is such a one, or `MAX_IDLE` in a row are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from suffice.torch.base import (
    MarginLoss,
    Reduction,
    WeakLoss,
    check_option,
    check_shape,
    column,
    like,
    margin_losses,
    number,
    numbers,
    whole_numbers,
)
from suffice_common.arrays import Matrix
from suffice_common.supervision import check_pair_prior, check_prior, check_proportions
from suffice_coordinator.learning.mixing import Mixing, pair_shares

Sampled = Literal["apart", "together"]
NEGATIVE, POSITIVE = (1.0, 0.0), (0.0, 1.0)


@dataclass(frozen=True)
class _Floor:
    """The non-negative correction (Kiryo et al. 2017). The defaults are theirs."""

    beta: float = 0.0
    gamma: float | None = 1.0

    def __post_init__(self) -> None:
        if not (self.beta >= 0 and 0 <= (self.gamma or 0) <= 1):
            raise ValueError("beta must be at least 0, and gamma from 0 to 1, or None")

    def __call__(self, terms: Tensor) -> Tensor:
        """(rows,) from the (rows, 2) terms of the partial risks."""
        risks = terms.detach().mean(dim=0)
        value = terms.masked_fill(risks < 0, 0).sum(dim=1)
        if self.gamma is None:
            return value
        overfitted = risks < -self.beta
        ascent = -self.gamma * terms.masked_fill(~overfitted, 0)
        step = torch.where(overfitted.any(), ascent, terms).sum(dim=1)
        return value.detach() + (step - step.detach())


def _unmixed(shares: Matrix | Sequence[Sequence[float]], prior: float) -> Matrix:
    """(groups, 2) weights, from each group's shares of (negative, positive)."""
    table = np.array(shares)
    targets = Mixing.of_shares(table, np.ones(len(table))).targets
    return targets / table.sum(axis=0) * [1 - prior, prior]


class _GroupedLoss(WeakLoss):
    """Groups are in the order of their labels, which count from `_lowest`."""

    _groups: tuple[str, ...]
    _lowest = 0
    _floor: _Floor | None = None

    def __init__(
        self, weights: Matrix, loss: MarginLoss, reduction: Reduction, sampled: Sampled = "apart"
    ) -> None:
        super().__init__(reduction=reduction)
        check_option("loss", loss, MarginLoss)
        check_option("sampled", sampled, Sampled)
        self._weights, self.loss, self.sampled = weights, loss, sampled

    def _risk(self, scores: Tensor, labels: Tensor, name: str) -> Tensor:
        losses, labels = margin_losses(scores, self.loss), column(name, labels)
        check_shape(name, labels, losses.shape[:1])
        known = torch.arange(len(self._weights), device=losses.device) + self._lowest
        highest = self._lowest + len(known) - 1
        members = whole_numbers(name, labels, self._lowest, highest)[:, None] == known
        if self.sampled == "together":
            members[:, 0] = True  # the first group is the population
        weights, sizes = like(self._weights, losses), members.sum(dim=0)
        lacking = (sizes == 0) & weights.any(dim=1)
        if len(labels) and not labels.is_meta:
            self._watch(self._fault(name, lacking.tolist()))
        weights = weights * ~lacking.any() * len(losses) / sizes.clamp(min=1)[:, None]
        # Not a matrix product, which autocast would take in half precision.
        terms = (members[:, :, None] * weights).sum(dim=1) * losses
        return self._reduce(self._floor(terms) if self._floor else terms.sum(dim=1), scores)

    def _fault(self, name: str, lacking: list[bool]) -> str | None:
        if not any(lacking):
            return None
        coding = [f"{label} ({group})" for label, group in enumerate(self._groups, self._lowest)]
        return (
            f"{name} holds no {' and no '.join(compress(coding, lacking))}, so the batch has a "
            f"loss of 0. Code the rows as {', '.join(coding)}, and draw batches that hold every "
            "group"
        )


class UnbiasedPULoss(_GroupedLoss):
    """prior * P[loss(s)] + U[loss(-s)] - prior * P[loss(-s)], with means P over the marked rows.

    prior: the population's share of positives.
    sampled: U is the mean over the unmarked rows if they are a sample of the population ("apart",
        as published), and over all rows if the marks were made within one sample ("together").
    """

    _groups = "unlabelled", "known positive"

    def __init__(
        self,
        prior: float,
        *,
        loss: MarginLoss = "sigmoid",
        sampled: Sampled = "apart",
        reduction: Reduction = "mean",
    ) -> None:
        self.prior = prior = check_prior(number("prior", prior))
        super().__init__(_unmixed([(1 - prior, prior), POSITIVE], prior), loss, reduction, sampled)

    def forward(self, scores: Tensor, marked: Tensor) -> Tensor:
        """marked: 1 or True for a known positive, 0 or False for an unlabelled row."""
        return self._risk(scores, marked, "marked")


class NonNegativePULoss(UnbiasedPULoss):
    """prior * P[loss(s)] + max(0, U[loss(-s)] - prior * P[loss(-s)]).

    The value is always that. Once the second term, the negative risk, is under -beta, the gradient
    is -gamma times that term's, so an optimiser steps back from the overfit.
    With gamma=None, the gradient is the value's own.
    """

    def __init__(
        self,
        prior: float,
        *,
        loss: MarginLoss = "sigmoid",
        beta: float = _Floor.beta,
        gamma: float | None = _Floor.gamma,
        sampled: Sampled = "apart",
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(prior, loss=loss, sampled=sampled, reduction=reduction)
        self._floor = _Floor(
            number("beta", beta), None if gamma is None else number("gamma", gamma)
        )


class PNULoss(_GroupedLoss):
    """(1 - |eta|) times the labelled rows' risk, plus |eta| times the unbiased PU risk.

    eta: from -1 to 1. Below 0, the negatives take the positives' place beside the unlabelled. The
        default gives both risks one weight; validate to choose another.
    """

    _groups = "unlabelled", "negative", "positive"
    _lowest = -1

    def __init__(
        self,
        prior: float,
        *,
        eta: float = 0.5,
        loss: MarginLoss = "sigmoid",
        sampled: Sampled = "apart",
        reduction: Reduction = "mean",
    ) -> None:
        self.prior = prior = check_prior(number("prior", prior))
        eta = number("eta", eta)
        if not -1 <= eta <= 1:
            raise ValueError(f"eta is {eta:g}. Give a value from -1 to 1")
        shares = np.array([(1 - prior, prior), NEGATIVE, POSITIVE])
        weights = np.zeros((3, 2))
        for pair, part in (([1, 2], 1 - abs(eta)), ([0, 2 if eta > 0 else 1], abs(eta))):
            weights[pair] += part * _unmixed(shares[pair], prior)
        super().__init__(weights, loss, reduction, sampled)

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        """labels: 1 for positive, 0 for negative, -1 for unlabelled."""
        return self._risk(scores, labels, "labels")


class UnlabeledUnlabeledLoss(_GroupedLoss):
    """The unbiased risk from two unlabelled sets.

    sets: the share of positives in set 0 and in set 1.
    non_negative: treat both partial risks as `NonNegativePULoss` treats the negative one.
    """

    _groups = "first set", "second set"

    def __init__(
        self,
        sets: Sequence[float],
        prior: float,
        *,
        loss: MarginLoss = "sigmoid",
        non_negative: bool = False,
        reduction: Reduction = "mean",
    ) -> None:
        positives = numbers("sets", sets)
        if positives.shape != (2,):
            raise ValueError(f"sets has the shape {positives.shape}. Give the shares of two sets")
        self.prior = check_prior(number("prior", prior))
        table = check_proportions(np.column_stack([1 - positives, positives]), ["set 0", "set 1"])
        super().__init__(_unmixed(table, self.prior), loss, reduction)
        self._floor = _Floor() if non_negative else None

    def forward(self, scores: Tensor, source: Tensor) -> Tensor:
        """source: the set that each row came from, 0 or 1."""
        return self._risk(scores, source, "source")


class SimilarDissimilarLoss(_GroupedLoss):
    """The unbiased risk from random pairs. Each member of a pair is a row of its own.

    non_negative: treat both partial risks as `NonNegativePULoss` treats the negative one.
    """

    _groups = "dissimilar", "similar"

    def __init__(
        self,
        prior: float,
        *,
        loss: MarginLoss = "sigmoid",
        non_negative: bool = False,
        reduction: Reduction = "mean",
    ) -> None:
        self.prior = prior = check_pair_prior(number("prior", prior))
        super().__init__(_unmixed(pair_shares(prior)[::-1], prior), loss, reduction)
        self._floor = _Floor() if non_negative else None

    def forward(self, scores: Tensor, similar: Tensor) -> Tensor:
        """similar: 1 or True if the row and its partner are of one class."""
        return self._risk(scores, similar, "similar")
