"""How a target population differs from a labelled one, from their moments alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.encoding import spans
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.weightings import Importance
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ratios import relative_gram
from suffice_coordinator.learning.ridge import Likelihood, Prior, learn_scales, make_prior

CLEAR = 3.5  # standard deviations; a table has many columns, and each is tested
RARE = 25  # rows in a slot, under which a peer may have counted them with the commonest
RARE_SHARE = 0.025  # and of the rows; in a small sample every slot has few
LEAST_KNOT = 1e-3  # share of rows: keeps an empty knot within some 30 standard deviations
MOST_WEIGHT = 30.0  # without noise; beyond it a linear ratio is only extrapolating
CAP = 1.0  # under noise, which grows with the cap: standard deviations above the mean weight
RIVAL = 0.4  # of the clearest column's excess: noise cannot tell which of such columns led
RATIO_TURNS = 8  # of adding columns; each costs a solve, and the first few carry the shift


@dataclass(frozen=True)
class Weights:
    importance: Importance
    dispersion: float
    """About the mean squared weight, where the mean weight is 1: rows over effective rows."""


@dataclass(frozen=True)
class Populations:
    source: ClassMoments
    target: ClassMoments
    """With a single class, and over the same columns."""

    @property
    def rows(self) -> float:
        """The size of one sample whose mean is as uncertain as the gap between these two."""
        return 1 / (1 / self.source.rows + 1 / self.target.rows)

    @property
    def noise(self) -> float:
        """The privacy noise on each slot of the gap."""
        return float(np.hypot(mean_noise(self.source), mean_noise(self.target)))

    @cached_property
    def gap(self) -> Vector:
        """The target's mean less the source's."""
        gap = self.without_rare(self.target.mean - self.source.mean)
        if not self.noise:
            gap = _unmerged(-_unmerged(-gap, self.source), self.target)
        return gap

    def without_rare(self, gaps: Matrix) -> Matrix:
        """Rare slots join their column's commonest, as they do at a peer in exact mode."""
        gaps, target = gaps.copy(), self.target
        sizes = np.maximum(self.source.mean, target.mean / 2)
        least = min(RARE / min(target.rows, self.source.rows), RARE_SHARE)
        for span in spans(target.columns):
            rare = span.start + np.flatnonzero(sizes[span] < least)
            moved = gaps[..., rare].sum(axis=-1)
            gaps[..., rare] = 0
            gaps[..., span.start + target.mean[span].argmax()] += moved
        return gaps

    def mixture(self, alpha: float) -> tuple[Vector, Matrix]:
        """The mean and covariance of a population of which the target makes up `alpha`."""
        both = self.source, self.target
        source, target = (
            each.scatter / each.rows + np.outer(each.mean, each.mean) for each in both
        )
        mean = alpha * self.target.mean + (1 - alpha) * self.source.mean
        return mean, relative_gram(source, target, alpha) - np.outer(mean, mean)

    @cached_property
    def chance(self) -> Matrix:
        """The covariance that sampling and noise alone would give the gap."""
        _, pooled = self.mixture(self.rows / self.source.rows)
        return pooled / self.rows + (self.noise**2 + self.rows**-2) * np.eye(len(pooled))

    @cached_property
    def excesses(self) -> Vector:
        """For each column: its gap's chi-squared, less what chance seldom exceeds."""
        return self.beyond(self.gap, self.chance)

    @cached_property
    def freedoms(self) -> Vector:
        return np.array([np.count_nonzero(self.gap[s]) - 1 for s in spans(self.source.columns)])

    def squares(self, gap: Vector, chance: Matrix) -> Vector:
        own = spans(self.source.columns)
        return np.array([gap[s] @ np.linalg.solve(chance[s, s], gap[s]) for s in own])

    def beyond(self, gap: Vector, chance: Matrix) -> Vector:
        return self.squares(gap, chance) - np.array([by_chance(k) for k in self.freedoms])

    def shifted_columns(self) -> dict[str, float]:
        """Total variation distances, the greatest first, where they are beyond chance."""
        columns = zip(self.source.columns, spans(self.source.columns), self.excesses, strict=True)
        found = {
            column.name: float(np.abs(self.gap[span]).sum() / 2)
            for column, span, excess in columns
            if excess > 0
        }
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    @property
    def resolution(self) -> float:
        """About the least total variation distance that would show in a column of ten slots."""
        return float(np.sqrt(by_chance(9) * (1 / self.rows + 10 * self.noise**2)) / 2)

    def unreached(self) -> dict[str, tuple[float, float]]:
        """For each column, the slots that the source may all but lack: both sides' shares in them.

        Noise hides the source's share of them all less than its share of each.
        """
        reach = MOST_WEIGHT * np.maximum(self.source.mean - 2 * mean_noise(self.source), 0)
        beyond = self.target.mean > reach + CLEAR * self.noise
        columns = zip(self.source.columns, spans(self.source.columns), strict=True)
        theirs, ours = self.target.mean * beyond, self.source.mean * beyond
        return {
            column.name: (float(theirs[span].sum()), float(ours[span].sum()))
            for column, span in columns
        }

    def ratio(self, alpha: float = 0.0) -> Fit:
        """The alpha-relative density ratio by least squares: LSIF at 0, and RuLSIF above."""
        mean, covariance = self.mixture(alpha)
        if self.source.scatter_noise:
            slopes = (1 - alpha) * self._stepwise(covariance, alpha)
        else:
            slopes = (1 - alpha) * _regress(self.source, covariance, self.gap, self.rows, 0)
        return Fit(self.source.columns, 1 - mean @ slopes, slopes)

    def _stepwise(self, covariance: Matrix, alpha: float) -> Matrix:
        """Slopes for the clearest columns, and for one more while some gap is left beyond chance.

        Noise blurs the correlations, so a fit of all columns at once would credit those that only
        move along with a shifted one, and the weights would pick the wrong rows.
        """
        source, target = self.source, self.target
        blur = np.hypot(
            (1 - alpha) * source.scatter_noise / source.rows,
            alpha * target.scatter_noise / target.rows,
        )
        names, identity = [column.name for column in source.columns], np.eye(len(covariance))
        clearest, noise = self.excesses.max(), self.noise
        waiting = self.excesses < min(RIVAL * clearest, clearest)
        for _ in range(RATIO_TURNS):
            left_out = list(compress(names, waiting))
            slopes = _regress(source, covariance, self.gap, self.rows, noise, left_out)
            noise = float(np.hypot(self.noise, blur * np.linalg.norm(slopes)))
            chance = covariance / self.rows + noise**2 * identity
            excesses = self.beyond(self.gap - covariance @ slopes[:, 0], chance)
            if (excesses[waiting] <= 0).all():
                break
            waiting[np.where(waiting, excesses, -np.inf).argmax()] = False
        return slopes

    def weighted(self, blocks: Matrix, noise: float) -> ClassMoments:
        """The moments of the source's weighted rows, from their (classes, 1 + width) sums.

        Those rows lie between the two populations. Under noise, each lends them its correlations as
        far as it has measured them clearly.
        """
        source, target = self.source, self.target
        own = source.reweighted(blocks, noise)
        if not source.scatter_noise:
            return own
        ours, theirs = ((each.scatter_noise / each.rows) ** 2 for each in (source, target))
        lent = target.reweighted(blocks, noise).scatter
        return replace(own, scatter=(theirs * own.scatter + ours * lent) / (ours + theirs))

    def joint_ratio(self, losses: Vector, noise: float) -> Fit:
        """The r that minimises  mean(r x loss)^2 + mean((r - true ratio)^2)  over the source.

        losses: (1 + width,) the source's sums of loss x [1, row]. The minimum is the plain ratio
        less a multiple of the loss's own least-squares fit.
        """
        source, plain = self.source, self.ratio()
        mean, covariance = self.mixture(0)
        average = losses[0] / source.rows
        moves = losses[1:] / source.rows - average * mean
        slopes = _regress(source, covariance, moves, source.rows, noise / source.rows)
        fitted = Fit(source.columns, average - mean @ slopes, slopes)
        risk = (average + moves @ plain.weights[:, 0]) / (1 + average**2 + moves @ slopes[:, 0])
        return plain - fitted * float(risk)

    def weights(self, ratio: Fit, power: float = 1.0) -> Weights:
        """The ratio as a peer applies it, scaled to a mean of 1 over the source."""
        mean, covariance = self.mixture(0)
        ratio = ratio * (1 / max(float(ratio.intercept[0] + mean @ ratio.weights[:, 0]), 0.01))
        variance = max(float(ratio.weights[:, 0] @ covariance @ ratio.weights[:, 0]), 0)
        peaks = [ratio.weights[span].max() for span in spans(ratio.columns)]
        greatest = max(float(ratio.intercept[0] + sum(peaks)), 1)
        most = min(greatest**power, 1 + CAP * variance**0.5 if self.source.sum_noise else np.inf)
        cap = most ** (1 / power)
        importance = Importance(ratio=ratio.linear, cap=min(cap, MOST_WEIGHT), power=power)
        return Weights(importance, min(1 + power**2 * variance, importance.most))


def straight_lines(moments: ClassMoments) -> Matrix:
    """(width, 1): each knot's value, in standard deviations from its column's mean.

    The usual prior is smooth in the knots' order, so it flattens a long tail. That is harmless
    until a target's people live in the tail.
    """
    lines = np.zeros((len(moments.mean), 1))
    for column, span in zip(moments.columns, spans(moments.columns), strict=True):
        if len(column.knots) > 2:
            slots = slice(span.start, span.start + len(column.knots))
            shares = moments.mean[slots] + LEAST_KNOT
            values = np.array(column.knots) / np.abs(column.knots).max()
            values -= np.average(values, weights=shares)
            lines[slots, 0] = values / np.average(values**2, weights=shares) ** 0.5
    return lines


def with_rescaling(prior: Prior, effects: Matrix) -> Prior:
    """The prior, with one more way for each column to move: along its own (width, 1) `effects`.

    That is one number to learn, and it stands out from noise that hides the slots' own moves.
    """
    if effects.shape[1] > 1:
        return prior
    columns = np.unique(prior.owner)
    owner = np.concatenate([prior.owner, columns])
    root = np.hstack([prior.root, effects * (prior.slot_owner[:, None] == columns)])
    order = np.argsort(owner, kind="stable")
    return replace(prior, root=root[:, order], owner=owner[order])


def _unmerged(gap: Vector, side: ClassMoments) -> Vector:
    """The least gap that exact mode leaves possible, where `side` counts as positive.

    A slot that shows no rows may have had a few, which the peer then counted with another. Rows
    between two knots touch both, so a knot is merged at half the size.
    """
    gap = gap.copy()
    for column, span in zip(side.columns, spans(side.columns), strict=True):
        most = np.full(column.width, SMALLEST_GROUP / side.rows)
        most[: len(column.knots)] /= 2
        hidden, gained = (-gap[span]).clip(0, most) * (side.mean[span] == 0), gap[span].clip(0)
        if hidden.any():
            gap[span] += hidden - gained * hidden.sum() / gained.sum()
    return gap


def mean_noise(moments: ClassMoments) -> float:
    return float(moments.sum_noise * len(moments.counts) ** 0.5 / moments.rows)


def by_chance(freedom: float) -> float:
    """What a chi-squared seldom exceeds, by Wilson and Hilferty's approximation."""
    freedom = max(freedom, 1)
    spread = 2 / (9 * freedom)
    return float(freedom * (1 - spread + CLEAR * spread**0.5) ** 3)


def _regress(
    source: ClassMoments,
    covariance: Matrix,
    moves: Vector,
    rows: float,
    noise: float,
    left_out: Collection[str] = (),
) -> Matrix:
    """(width, 1): solves covariance @ slopes = moves. A column that only chance moved gets none."""
    prior = make_prior(source.columns, source.mean, None, left_out)
    prior = replace(prior, scales=prior.scales / 10)
    likelihood, observed = Likelihood.of(rows * covariance, rows * noise, prior), rows * moves
    problem = (likelihood, observed[:, None])
    return likelihood.solve(problem[1], learn_scales([problem], prior, rounds=10))
