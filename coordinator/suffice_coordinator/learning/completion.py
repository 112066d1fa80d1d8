"""Join the models of peers that hold different columns, with no joined row.

All that the peers' moments leave open is how their own columns covary once the class and the shared
columns are known. Filling that block with zeros, the average over all matchings, makes the joint
discriminant the model of the shared columns plus each peer's *evidence*: its own model less that
one. So the completed matrix need never be built, and the evidence may as well be logistic.

Zeros count twice whatever two peers both know. The block is filled instead with

    redundancy x gap_j gap_k'

where a gap is the difference between class means: one hidden propensity that moves every column
the way the class does. Solving that matrix only rescales each peer's evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.encoding import spans, total_width
from suffice_common.model import evidence_weights
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.quality import mean_separation

# Redundancy can be measured only between columns of one peer. Columns of different peers are taken
# to be this much as redundant: in the middle, since either extreme is met in practice.
ACROSS_PEERS = 0.6
MOST_COMMON = 0.6  # of the strongest peer's variance that the propensity may explain


@dataclass(frozen=True)
class Own:
    """A peer's own columns, less what the class and the shared columns say of them."""

    moments: ClassMoments
    shared: int
    """How many of the moments' columns, from the first, are shared."""
    regression: Matrix
    """(shared width, own width)."""
    covariance: Matrix
    gaps: Matrix
    """(outputs, own width): each class's mean less that of the other classes."""


def evidence_along(own: Own, weights: Matrix) -> Fit:
    """The discriminant evidence of (own width, outputs) `weights`, net of the shared columns."""
    moments = own.moments
    whole = np.vstack([-own.regression @ weights, weights])
    means = moments.class_means
    middles = means.mean(axis=0)[None] if len(means) == 2 else (means + moments.mean) / 2
    return Fit(moments.columns, -np.einsum("kw,wk->k", middles, whole), whole)


def own_part(moments: ClassMoments, shared: int) -> Own:
    cut, within = total_width(moments.columns[:shared]), moments.within
    floor = (1e-6 + moments.scatter_noise) / moments.rows * np.eye(cut)
    regression = np.linalg.solve(within[:cut, :cut] + floor, within[:cut, cut:])
    gaps = moments.gaps
    return Own(
        moments,
        shared,
        regression,
        covariance=within[cut:, cut:] - within[cut:, :cut] @ regression,
        gaps=gaps[:, cut:] - gaps[:, :cut] @ regression,
    )


def strength(own: Own, evidence: Fit) -> float:
    """The squared distance between classes along the evidence, in its standard deviations."""
    weights = evidence.over(own.moments.columns).weights[len(own.regression) :]
    gaps = np.einsum("kw,wk->k", own.gaps, weights)
    variances = np.einsum("wk,wk->k", weights, own.covariance @ weights)
    return mean_separation(gaps, variances, own.moments)


def redundancy(owns: Sequence[Own], strengths: Sequence[float]) -> float:
    """From how the one-column discriminants of each peer covary within a class."""
    together = apart = 0.0
    for own in owns:
        moments = own.moments
        columns = spans(moments.columns[own.shared :])
        floor = (10 + 3 * moments.sum_noise) / moments.rows
        scores = np.zeros(own.gaps.T.shape)
        alone, squares = np.zeros((2, len(own.gaps)))
        for span in columns:
            block = own.covariance[span, span]
            ridged = block + (floor - min(np.linalg.eigvalsh(block)[0], 0)) * np.eye(len(block))
            score = scores[span] = np.linalg.solve(ridged, own.gaps.T[span])
            alone += (score * (block @ score)).sum(axis=0)
            squares += (score * own.gaps.T[span]).sum(axis=0) ** 2
        shares = moments.priors[moments.outputs]
        together += shares @ ((scores * (own.covariance @ scores)).sum(axis=0) - alone)
        apart += shares @ ((scores * own.gaps.T).sum(axis=0) ** 2 - squares)
    most = MOST_COMMON / max([*strengths, 1e-9])
    # With many classes the measure misses what two columns share about pairs of classes.
    least = most / 4 if any(len(own.gaps) > 1 for own in owns) else 0
    return float(np.clip(ACROSS_PEERS * together / max(apart, 1e-9), least, most))


@dataclass(frozen=True)
class Joined:
    """A vertical model, peer by peer."""

    shared: Fit
    alone: Mapping[str, Fit]
    """Each peer's evidence, to be added to `shared` when no other peer takes part."""
    joint: Mapping[str, Fit]
    """And when all do."""
    strengths: Mapping[str, float]
    redundancy: float

    @property
    def fit(self) -> Fit:
        return sum(self.joint.values(), start=self.shared)

    def with_taught(self, evidence: Mapping[str, Fit], strengths: Mapping[str, float]) -> "Joined":
        """Taught evidence repeats nothing of its teacher's, but students may repeat each other."""
        common = min(self.redundancy, MOST_COMMON / max(*strengths.values(), 1e-9))
        factors = evidence_weights(list(strengths.values()), common)
        joint = {name: evidence[name] * k for name, k in zip(strengths, factors, strict=True)}
        return Joined(
            self.shared,
            {**self.alone, **evidence},
            {**self.joint, **joint},
            {**self.strengths, **strengths},
            common,
        )


def join(
    shared: Fit, priors: Vector, peers: Mapping[str, tuple[ClassMoments, Fit]], *, logistic: bool
) -> Joined:
    """From each peer's own model, whatever its class rates, one for a population with `priors`.

    A discriminant's evidence comes from its own weights and the moments. Subtracting `shared`
    would give the same, but only until each of the two is calibrated.
    """
    owns = {name: own_part(moments, len(shared.columns)) for name, (moments, _) in peers.items()}
    alone = {
        name: fit + Fit.constant(log_odds(priors) - log_odds(moments.priors)) - shared
        if logistic
        else evidence_along(owns[name], fit.weights[len(shared.weights) :])
        for name, (moments, fit) in peers.items()
    }
    strengths = {name: strength(own, alone[name]) for name, own in owns.items()}
    common = redundancy(list(owns.values()), list(strengths.values()))
    factors = evidence_weights(list(strengths.values()), common)
    joint = {name: alone[name] * factor for name, factor in zip(peers, factors, strict=True)}
    return Joined(shared, alone, joint, strengths, common)
