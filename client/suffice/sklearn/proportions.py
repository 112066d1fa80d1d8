"""The estimator for label proportions."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from suffice.sklearn.base import MeanOperatorClassifier, check_choice
from suffice.sklearn.risk import Design, Risk
from suffice.sklearn.weak import groups_of, sizes_of
from suffice_common.arrays import Integers, Matrix, softmax
from suffice_common.supervision import check_proportions
from suffice_coordinator.learning import proportions as llp
from suffice_coordinator.learning.mean_operator import logits_along


@dataclass(kw_only=True, eq=False, repr=False)
class LabelProportionsClassifier(MeanOperatorClassifier):
    """y names each row's bag.

    proportions: for each bag, each class's share of it.
    estimator: "mm", "lmm", "amm_min" or "amm_max". `estimator_` has the one that "auto" chose.
    similarity: "g", "gs" or "nc", for the Laplacian.
    cautious: if the estimator alternates or `assumption_holds_` is false, take a strong ridge and
        modest probabilities in place of `loss`, `alpha` and `l1`. No label could tune those.
    """

    proportions: Mapping[Hashable, Mapping[Any, float]]
    estimator: Literal["auto", "mm", "lmm", "amm_min", "amm_max"] = "auto"
    similarity: llp.Similarity = "gs"
    cautious: bool = True

    def _learn(self, design: Design, y: NDArray[Any]) -> Matrix:
        check_choice("estimator", self.estimator, ("auto", "mm", "lmm", "amm_min", "amm_max"))
        check_choice("similarity", self.similarity, ("g", "gs", "nc"))
        bags, bag = self._bags(design, y)
        self.assumption_holds_ = llp.dependence(bags).holds()
        self.estimator_ = llp.choose_estimator(bags) if self.estimator == "auto" else self.estimator
        contrasts = llp.first_contrasts(bags, self.estimator_, self.similarity)
        variances = bags.covariance.diagonal()
        kernel = np.diag(1 / (variances + 1e-12 * variances.max() + 1e-300))
        weights = llp.direction(bags, contrasts, kernel, llp.FIRST_RIDGE)
        alternates = self.estimator_.startswith("amm")
        chains = llp.starts(bags, (contrasts, weights), kernel, self.estimator_)
        for chain in chains * (llp.ROUNDS if alternates else 0):
            logits = design.scores(_free(llp.sharpened(bags, chain[-1][1], self.estimator_)))
            offsets = llp.bag_offsets(logits, bag, np.ones(len(y)), bags.shares)
            labelled = design.average(softmax(logits + offsets[bag]))[1:]
            weights = llp.direction(bags, labelled, kernel, llp.LATER_RIDGE)
            chain.append((labelled, weights))
        contrasts, weights = llp.best_attempt(bags, chains, kernel)
        if not self.cautious or (self.assumption_holds_ and not alternates):
            class_means = np.vstack([bags.priors, contrasts])
            return self._minimise(Risk(design, self.loss, np.ones(len(y)), class_means))
        self.n_iter_ = llp.ROUNDS * alternates
        contrasts = llp.borne_out(bags, contrasts, weights)
        return np.vstack(logits_along(weights, bags.covariance, contrasts, bags.priors))

    def _bags(self, design: Design, y: NDArray[Any]) -> tuple[llp.Bagged, Integers]:
        names = list(self.proportions)
        present, bag = np.unique(groups_of(y, names, "a bag with shares"), return_inverse=True)
        classes = sorted({name for shares in self.proportions.values() for name in shares})
        self.classes_ = np.array(classes)
        table = [[self.proportions[names[k]].get(name, 0) for name in classes] for k in present]
        shares = check_proportions(table, [f"bag {names[k]!r}" for k in present])
        member: Any = sparse.csr_array((np.ones(len(y)), (bag, np.arange(len(y)))))
        rows: Any = design.rows if sparse.issparse(design.rows) else design.rows - design.mean
        mean = np.asarray(rows.mean(axis=0)).ravel()
        covariance = _dense(rows.T @ rows) / len(y) - np.outer(mean, mean)
        return llp.Bagged(
            shares, sizes_of(bag, len(shares)), _dense(member @ rows), covariance
        ), bag


def _free(weights: Matrix) -> Matrix:
    """With an intercept of 0."""
    return np.pad(weights, ((1, 0), (0, 0)))


def _dense(matrix: Any) -> Matrix:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
