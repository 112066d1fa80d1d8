"""An estimator for each kind of weak label. All take the settings of `MeanOperatorClassifier`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from suffice.sklearn.base import MeanOperatorClassifier, check_choice
from suffice.sklearn.risk import Design, Risk
from suffice_common.arrays import Integers, Matrix, Vector
from suffice_common.residuals import confidence_weights
from suffice_common.supervision import (
    check_pair_prior,
    check_prior,
    check_proportions,
    check_shares,
    check_transition,
)
from suffice_coordinator.learning import mixing
from suffice_coordinator.learning.fits import log_odds
from suffice_coordinator.learning.mixing import Mixing

Sampled = Literal["together", "apart"]
BINARY = np.array([0, 1])


def groups_of(y: NDArray[Any], known: list[Any], what: str) -> Integers:
    """Each row's place among the known values of y."""
    values, index = np.unique(y, return_inverse=True)
    places = {value: place for place, value in enumerate(known)}
    for value in values.tolist():
        if value not in places:
            raise ValueError(f"y holds {value!r}, which is not {what}")
    return np.array([places[value] for value in values.tolist()])[index]


def sizes_of(groups: Integers, count: int) -> Vector:
    return np.bincount(groups, minlength=count) + 1e-9


class _Grouped(MeanOperatorClassifier):
    """Each row is in one observed group, which depends on it only through its class."""

    def _unmix(
        self,
        design: Design,
        groups: Integers,
        mixed: Mixing,
        prior: float | None = None,
        correction: str = "forward",
    ) -> Matrix:
        """Only the logistic loss has a forward correction. The others take the unbiased one."""
        priors = mixed.counts / mixed.counts.sum()
        wanted = priors if prior is None else np.array([1 - prior, prior])
        targets = mixed.targets[groups]
        if correction == "forward" and self.loss == "logistic":
            risk = Risk.of(design, self.loss, targets)
            weights = self._minimise(replace(risk, likelihoods=mixed.transition.T[groups]))
            weights[0] += log_odds(wanted) - log_odds(priors)
            return weights
        targets = targets * wanted / priors
        negatives = targets[:, 0] if correction == "non_negative" else None
        return self._minimise(replace(Risk.of(design, self.loss, targets), negatives=negatives))

    def _anchors(self, design: Design, groups: Integers, count: int) -> Matrix:
        """For each observed label, the labels' shares of the rows that seem likeliest to get it."""
        logits = design.scores(self._minimise(Risk.of(design, "logistic", np.eye(count)[groups])))
        logits = np.hstack([-logits, logits]) if count == 2 else logits
        ranks = (logits - np.logaddexp.reduce(logits, axis=1)[:, None]).argsort(0).argsort(0)
        cells = groups[:, None] * 200 + ranks * 200 // len(ranks)
        histograms = (np.bincount(cell, minlength=count * 200) * 1.0 for cell in cells.T)
        return np.array([mixing.anchor_shares(each.reshape(count, 200)) for each in histograms])


@dataclass(kw_only=True, eq=False, repr=False)
class NoisyLabelClassifier(_Grouped):
    """y is sometimes wrong.

    transition: P(observed label | true class), a row for each true class in sorted order, or
        "estimate". `transition_` has the one that was used.
    """

    transition: ArrayLike | Literal["estimate"] = "estimate"
    correction: Literal["forward", "backward"] = "forward"

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        check_choice("correction", self.correction, ("forward", "backward"))
        labels, count = self._read_classes(y), len(self.classes_)
        if isinstance(self.transition, str):
            check_choice("transition", self.transition, ("estimate",))
            self.transition_ = self._anchors(design, labels, count)
            # Where the features say nothing of the labels, they say nothing of the noise either.
            if mixing.is_singular(self.transition_):
                self.transition_ = np.eye(count)
        else:
            self.transition_ = check_transition(self.transition)
        if len(self.transition_) != count:
            raise ValueError(f"the transition has {len(self.transition_)} classes, and y {count}")
        mixed = Mixing(self.transition_, sizes_of(labels, count))
        return self._unmix(design, labels, mixed, correction=self.correction)


class ComplementaryLabelClassifier(_Grouped):
    """y is one of the classes that the row is not, drawn at random."""

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        labels, count = self._read_classes(y), len(self.classes_)
        mixed = Mixing(mixing.complementary_transition(count), sizes_of(labels, count))
        return self._unmix(design, labels, mixed)


@dataclass(kw_only=True, eq=False, repr=False)
class PositiveUnlabeledClassifier(_Grouped):
    """Of y's two values, the greater marks a positive, and the lesser a row of either class.

    prior: the population's share of positives, or "estimate". `prior_` has the one that was used.
    sampled: "together" if all rows are a sample of the population; "apart" if the unlabelled are.
    """

    prior: float | Literal["estimate"] = "estimate"
    sampled: Sampled = "together"
    correction: Literal["forward", "unbiased", "non_negative"] = "forward"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = tags.classifier_tags and replace(
            tags.classifier_tags, multi_class=False
        )
        return tags

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        check_choice("sampled", self.sampled, ("together", "apart"))
        check_choice("correction", self.correction, ("forward", "unbiased", "non_negative"))
        if self.correction == "non_negative" and self.loss != "logistic":
            raise ValueError('the non-negative correction needs loss="logistic"')
        marked, together = self._read_classes(y), self.sampled == "together"
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported: marked, or unlabelled")
        if isinstance(self.prior, str):
            check_choice("prior", self.prior, ("estimate",))
            frequency = self._anchors(design, marked, 2)[1, 1]
            self.prior_ = mixing.prior_from_marks(marked.mean(), frequency, together=together)
        else:
            self.prior_ = check_prior(self.prior)
        marks, sizes = np.array([[0, 0], [0, 1.0]]), sizes_of(marked, 2)
        shares = mixing.marked_shares(self.prior_, sizes, marks, together=together)
        mixed = Mixing.of_shares(shares, sizes)
        return self._unmix(design, marked, mixed, self.prior_, self.correction)


@dataclass(kw_only=True, eq=False, repr=False)
class PositiveNegativeUnlabeledClassifier(_Grouped):
    """y is 1, 0, or -1 for unlabelled. `prior` and `sampled` are as for positives alone."""

    prior: float
    sampled: Sampled = "together"

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        check_choice("sampled", self.sampled, ("together", "apart"))
        self.classes_, groups = BINARY, groups_of(y, [0, 1, -1], "1, 0 or -1")
        sizes, together = sizes_of(groups, 3), self.sampled == "together"
        shares = mixing.marked_shares(
            check_prior(self.prior), sizes, np.eye(3, 2), together=together
        )
        return self._unmix(design, groups, Mixing.of_shares(shares, sizes), self.prior)


@dataclass(kw_only=True, eq=False, repr=False)
class UnlabeledUnlabeledClassifier(_Grouped):
    """y names the set that a row came from. The classes are 0 and 1.

    sets: the share of positives in each set.
    prior: that of the population. By default, that of all sets together.
    """

    sets: Mapping[Hashable, float]
    prior: float | None = None

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        self.classes_, groups = BINARY, groups_of(y, list(self.sets), "among the sets")
        present, groups = np.unique(groups, return_inverse=True)
        given = [list(self.sets.items())[place] for place in present]
        shares = check_proportions([[1 - s, s] for _, s in given], [f"set {n!r}" for n, _ in given])
        mixed = Mixing.of_shares(shares, sizes_of(groups, len(shares)))
        prior = None if self.prior is None else check_prior(self.prior)
        return self._unmix(design, groups, mixed, prior)


@dataclass(kw_only=True, eq=False, repr=False)
class SimilarDissimilarClassifier(_Grouped):
    """A row is one of a random pair. y is 1 if the two are of one class, and 0 if not.

    prior: the population's share of class 1.
    """

    prior: float

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        groups = groups_of(y, [1, 0], "1 for similar or 0 for dissimilar")
        self._read_classes(y)
        self.classes_, shares = BINARY, mixing.pair_shares(check_pair_prior(self.prior))
        return self._unmix(
            design, groups, Mixing.of_shares(shares, sizes_of(groups, 2)), self.prior
        )


class PartialLabelClassifier(MeanOperatorClassifier):
    """y is (rows, classes), with 1 for each candidate. The classes count from 0."""

    def _takes_table(self, y: ArrayLike) -> bool:
        return True

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        if y.ndim != 2 or y.shape[1] < 2 or not np.isin(y, (0, 1)).all():
            raise ValueError("y needs a column for each class, with 1 where it is a candidate")
        self.classes_ = np.arange(y.shape[1])
        candidates = np.where(y.any(axis=1, keepdims=True), y, 1.0)
        targets = mixing.candidate_classes(candidates.T, np.ones(len(y)), candidates.sum() / len(y))
        risk = Risk.of(design, self.loss, targets.T)
        return self._minimise(replace(risk, likelihoods=candidates))


@dataclass(kw_only=True, eq=False, repr=False)
class ConfidenceClassifier(MeanOperatorClassifier):
    """Every row is of one class, and y says how likely each class was, given its features.

    y is (rows, classes), and the classes count from 0. One column alone is the chance of class 1.
    observed: the class of all rows.
    """

    observed: int = 1

    def _takes_table(self, y: ArrayLike) -> bool:
        return np.ndim(y) == 2

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        table = np.column_stack([1 - y, y]) if y.size == len(y) else y
        table = check_shares(table, [f"row {row} of y" for row in range(len(y))])
        self.classes_ = np.arange(table.shape[1])
        if self.observed not in self.classes_:
            raise ValueError(f"observed is {self.observed}, and y has {table.shape[1]} classes")
        weights = confidence_weights(table, self.observed, mixing.most_weight(len(y)))
        return self._minimise(Risk.of(design, self.loss, weights / weights.sum(axis=1).mean()))
