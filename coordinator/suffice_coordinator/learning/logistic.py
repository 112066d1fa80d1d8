"""Logistic regression from a few noisy gradients.

Each gradient gives a Newton estimate of the optimum, under an approximate Hessian. Anderson's
method mixes the estimates so as to make the mixed step shortest. That one rule corrects the
Hessian where gradients are exact, and averages the noise away where they are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_coordinator.learning.curvature import curvatures, slot_rates, slot_sizes
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments, best_totals, membership
from suffice_coordinator.learning.ridge import Likelihood, Prior, learn_scales

MEMORY = 6  # gradients mixed; older ones were taken too far from the optimum
DAMPING = 0.1
FLOOR = 0.15  # of the average row's curvature, added to every row's: rare slots overshoot first
# Of a flat model's curvature. Under weak labels an overconfident model shows almost none, and the
# few steps that noise allows cannot mend the overshoot that this would cause.
WEAK_CURVATURE = 0.2
LONGEST_STEP = 3.0  # logits, root mean square; the loss is far from quadratic beyond that


@dataclass(frozen=True)
class Gradient:
    """What one step query found at one model."""

    at: Fit
    residuals: Matrix
    """(outputs, 1 + width): the sums of (label - p) x [1, row]."""
    mass: Matrix
    """Likewise, of p (1 - p) x [1, row]."""
    noise: float
    mass_noise: float
    weak: bool = False
    """Whether the labels are weak, so that `mass` is not the probabilities' entropy."""

    def loss(self) -> tuple[float, float]:
        """Roughly the logistic loss at `at`, and the noise on that figure.

        The loss is the probabilities' entropy, about 3 p (1 - p), less residual x logit. With
        weak labels this is only a figure that is least where residual x logit is 0.
        """
        weights = np.vstack([self.at.intercept, self.at.weights]).T
        excess = -(weights * self.residuals).sum()
        loss = 3 * self.mass[:, 0].sum() + (abs(excess) if self.weak else excess)
        return float(loss), float(
            np.hypot(self.noise * np.linalg.norm(weights), 3 * self.mass_noise)
        )


@dataclass(frozen=True)
class Newton:
    """The best estimate so far, `origin + step`, where `origin` mixes the models already tried."""

    origin: Fit
    step: Fit
    prior: Prior
    decrement: float
    """About twice the log-likelihood that the last model tried still had to gain."""


def newton(
    moments: ClassMoments, gradients: Sequence[Gradient], prior: Prior, rounds: int = 1
) -> Newton:
    """`rounds` is how often to update the prior's scales."""
    asked, gradients = len(gradients), _without_overshoots(gradients)
    recent, longest = gradients[-MEMORY:], LONGEST_STEP / 2 ** (asked - len(gradients))
    noise = float(np.mean([gradient.noise for gradient in recent])) / len(recent) ** 0.5
    totals, mass = slot_masses(moments, gradients, FLOOR)
    tried = np.array([gradient.at.weights for gradient in recent]) - prior.centre
    lifts = np.array([best_totals(g.residuals, moments.columns) for g in recent]) / totals
    slopes = np.array([_consistent(g.residuals, moments).T for g in recent])

    groups = curvatures(moments, mass, DAMPING)
    lengths = (lifts * totals) @ lifts.T
    likelihoods, observations = [], []
    for group in groups:
        own = group.outputs
        centred = slopes[:, :, own] - (lifts * totals)[:, None, own] * group.centres
        observed = centred / group.factors + group.matrix @ tried[:, :, own]
        likelihood = Likelihood.of(group.matrix, noise, prior)
        optima = likelihood.solve(np.hstack(list(observed)), prior)
        steps = np.array(np.hsplit(optima, len(recent))) - tried[:, :, own]
        lengths += np.einsum("swk,twk->st", steps, group.matrix @ steps * group.factors)
        likelihoods.append(likelihood)
        observations.append(observed)
    mix = np.linalg.solve(
        lengths + np.diag(0.01 * lengths.diagonal() + 1e-12), np.ones(len(recent))
    )
    mix /= mix.sum()

    mixed = [np.tensordot(mix, observed, 1) for observed in observations]
    problems = list(zip(likelihoods, mixed, strict=True))
    prior = learn_scales(problems, prior, rounds)
    start, lift = np.tensordot(mix, tried, 1), mix @ lifts
    move = np.empty(start.shape)
    for group, (likelihood, observed) in zip(groups, problems, strict=True):
        own = group.outputs
        move[:, own] = likelihood.solve(observed, prior) - start[:, own]
        lift[own] -= (group.centres * move[:, own]).sum(axis=0)
    intercept = mix @ np.array([gradient.at.intercept for gradient in recent])
    step = Fit(moments.columns, lift, move)
    spread = (move * (moments.scatter @ move)).sum(axis=0) / moments.rows
    reach = np.sqrt(np.mean(spread + (lift + moments.mean @ move) ** 2))
    return Newton(
        origin=Fit(moments.columns, intercept, start + prior.centre),
        step=step * (longest / max(reach, longest)),
        prior=prior,
        decrement=float(lengths[-1, -1]),
    )


def _without_overshoots(gradients: Sequence[Gradient]) -> list[Gradient]:
    """Leave out the models that were far worse than an earlier one. Each halves the next step."""
    kept, best = [], np.inf
    for gradient in gradients:
        loss, doubt = gradient.loss()
        if loss - 3 * doubt < 1.5 * best + 10:
            kept.append(gradient)
        best = min(best, max(loss, 0) + 3 * doubt)
    return kept


def _consistent(sums: Matrix, moments: ClassMoments) -> Matrix:
    """(outputs, width) sums, moved the least so that every column has the same total."""
    member = membership(moments.columns)
    excess = sums[:, 1:] @ member - best_totals(sums, moments.columns)[:, None]
    return sums[:, 1:] - (excess / member.sum(axis=0)) @ member.T


def slot_masses(
    moments: ClassMoments, gradients: Sequence[Gradient], floor: float
) -> tuple[Vector, Matrix]:
    """The sums of p (1 - p), in all and by slot: what was measured, as far as it can be trusted."""
    fading = 0.5 ** np.arange(len(gradients))[::-1] if gradients[-1].noise else np.ones(1)
    gradients, fading = gradients[-len(fading) :], fading / fading.sum()
    measured = np.tensordot(fading, np.array([gradient.mass for gradient in gradients]), 1)
    variance = fading**2 @ np.array([gradient.mass_noise for gradient in gradients]) ** 2
    shares = moments.priors[moments.outputs]
    totals = best_totals(measured, moments.columns)
    least = WEAK_CURVATURE if gradients[-1].weak and variance else 0.005
    totals = np.maximum(totals, least * moments.rows * shares * (1 - shares) + variance**0.5)
    if len(shares) > 1 and variance:
        totals = (totals + totals.sum() * shares) / 2

    member, sizes, rates = membership(moments.columns), slot_sizes(moments), slot_rates(moments)
    expected = sizes * rates * (1 - rates)
    expected *= totals[:, None] / (expected @ member @ member.T)
    doubt = (expected / 2) ** 2 + 1e-9
    mass = expected + doubt / (doubt + variance) * (_consistent(measured, moments) - expected)
    mass = np.maximum(mass, 0.3 * expected) + floor * np.outer(totals, sizes / moments.rows)
    # With several outputs, two classes that are confused with each other both move to mend it.
    caution = 1.2 if len(shares) > 1 else 1.0
    return caution * totals, caution * mass * (sizes > 0)
