"""Weak labels as a known mixture, and the one solve that undoes it.

Each row falls in an observed group: a noisy label, marked or not, a bag. If the group depends on
the row only through its class, then any sum over rows obeys

    expected sums by group = transition' @ sums by class

so class sums, row targets and score histograms all come from one left inverse.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.supervision import LEAST_CONTRAST

ANCHORS = 0.03  # the share of rows with the highest scores that are taken to be of that class
SLOT_VARIANCE = 0.1  # of one row's entry in a typical slot


@dataclass(frozen=True)
class Mixing:
    transition: Matrix
    """(classes, groups): the chance that a row of a class falls in a group."""
    sizes: Vector
    """(groups,): rows, all above 0."""
    noise: float = 0.0
    """The standard deviation of the privacy noise on each group's sums."""

    @classmethod
    def of_shares(cls, shares: Matrix, sizes: Vector, noise: float = 0.0) -> "Mixing":
        """From (groups, classes): each class's share of each group."""
        joint = shares.T * sizes
        return cls(joint / joint.sum(axis=1, keepdims=True), sizes, noise)

    @property
    def variances(self) -> Vector:
        """(groups,): of a sum over each group, in units of one row's."""
        return self.sizes + self.noise**2 / SLOT_VARIANCE

    @cached_property
    def targets(self) -> Matrix:
        """(groups, classes): for a row of a group, an unbiased estimate of its class indicators.

        Of all such tables it has the least variance. With as many groups as classes it is the
        inverse of the transition matrix; for bags it is the mean map, with bags weighed by size.
        """
        weighted = self.transition / self.variances
        return np.linalg.solve(weighted @ self.transition.T, weighted).T

    def unmix(self, observed: Matrix) -> Matrix:
        """(classes, ...) sums from (groups, ...) sums."""
        return np.tensordot(self.targets.T, observed, 1)

    @property
    def counts(self) -> Vector:
        """(classes,): rows. Chance can make the estimate of a rare class negative; this is not."""
        return np.maximum(self.unmix(self.sizes), 1e-3 * self.sizes.sum())

    @property
    def gain(self) -> Vector:
        """(classes,): what unmixing multiplies independent noise by."""
        return np.linalg.norm(self.targets, axis=0)

    @property
    def amplification(self) -> float:
        """Likewise for the differences between classes, which are what a model is made of."""
        priors = self.counts / self.counts.sum()
        moved = self.targets - np.outer(self.targets.sum(axis=1), priors)
        return float(np.linalg.norm(moved) / np.linalg.norm(np.eye(len(priors)) - priors))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.transition, np.eye(len(self.transition)))

    @property
    def dispersion(self) -> float:
        """How many of these rows tell as much of the class means as one row with a clean label."""
        if self.is_identity:
            return 1.0
        counts = self.counts
        spread = self.sizes @ (self.targets - counts / counts.sum()) ** 2
        return float(max(spread.sum() / (counts @ (1 - counts / counts.sum())), 1))


def is_singular(transition: Matrix) -> bool:
    return bool(np.linalg.svd(transition, compute_uv=False)[-1] < LEAST_CONTRAST)


def complementary_transition(classes: int) -> Matrix:
    return (1 - np.eye(classes)) / (classes - 1)


def candidate_mixing(classes: int, mean_size: float) -> Mixing:
    """A row is in the group of each of its candidates."""
    other = float(np.clip((mean_size - 1) / (classes - 1), 0, 1 - LEAST_CONTRAST))
    transition = np.where(np.eye(classes, dtype=np.bool_), 1, other)
    return Mixing(transition, transition.mean(axis=0))


def candidate_classes(listed: Matrix, whole: Vector, mean_size: float) -> Matrix:
    """(classes, ...) sums, from sums over the rows that list each class, and over all rows."""
    sums = candidate_mixing(len(listed), mean_size).unmix(listed)
    return sums + (whole - sums.sum(axis=0)) / len(listed)


def most_weight(rows: float, noise: float = 0.0) -> float:
    """How many rows of other classes one row may stand for: bias, against variance."""
    return float(np.clip(rows / (rows**0.5 + 30 * noise), 2, 100))


def marked_shares(
    prior: float, sizes: Vector, marks: Matrix, noise: float = 0.0, *, together: bool
) -> Matrix:
    """(groups, 2): the shares of (negative, positive) among marked and unlabelled rows.

    marks: (groups, 2), the class that a group is marked as, or zeros. If all rows together are a
    sample of the population, marking has taken some of each class from the unlabelled.
    A prior that the marks rule out is a ValueError.
    """
    blank, marked = marks.sum(axis=1) == 0, sizes @ marks / sizes.sum()
    if together:
        # Marks may overshoot a little: a prior is rounded, and counts have sampling error.
        if (marked > 1.1 * np.array([1 - prior, prior]) + 3 * noise / sizes.sum()).any():
            raise ValueError(
                f"the prior is {prior:g}, but {marked[1]:.1%} of the rows are marked positive and "
                f'{marked[0]:.1%} negative. Correct it, or set "sampled" to "apart"'
            )
        prior = (prior - marked[1]) / max(1 - marked.sum(), 1e-9)
    prior = float(np.clip(prior, 0, 1 - 1e-6))
    return np.where(blank[:, None], [1 - prior, prior], marks)


def prior_from_marks(marked: float, frequency: float, *, together: bool) -> float:
    """The share of positives, from the share of rows and the share of positives that are marked."""
    positives = np.clip(marked / frequency, marked, marked + 0.95 * (1 - marked))
    return float(positives if together else max((positives - marked) / (1 - marked), 0.001))


def pair_shares(prior: float) -> Matrix:
    """The shares of (negative, positive) among the members of similar and of dissimilar pairs."""
    similar = np.array([1 - prior, prior]) ** 2
    return np.array([similar / similar.sum(), [0.5, 0.5]])


def anchor_shares(histograms: Matrix, noise: float = 0.0) -> Vector:
    """Each group's share of the rows that score highest, from (groups, bins) counts.

    If those rows are all of one class, this is that class's row of the transition matrix.
    """
    tails = np.cumsum(histograms[:, ::-1], axis=1)
    rows = tails.sum(axis=0)
    # Enough rows that neither sampling nor noise moves a share by much more than 0.04.
    doubt = noise * np.sqrt(np.arange(1, len(rows) + 1))
    enough = rows >= np.minimum(np.maximum(max(ANCHORS * rows[-1], 100), 20 * doubt), rows[-1] / 4)
    tail = np.maximum(tails[:, enough.argmax()], 1e-9)
    return tail / tail.sum()


def negative_risk(logits: Vector, negatives: Vector) -> float:
    """The logistic loss of the negatives, from unbiased counts of them at each logit.

    A true loss is positive. This estimate of it turns negative when a model learns the marked rows
    by heart, and the non-negative correction (Kiryo et al. 2017) gives no credit for that.
    """
    return float(negatives @ np.logaddexp(0, logits))
