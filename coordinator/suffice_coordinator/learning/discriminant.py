"""Models from the moments alone, with no further look at the rows."""

from dataclasses import replace

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_coordinator.learning.curvature import curvatures, slot_rates, slot_sizes
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ridge import Likelihood, Prior, learn_scales

DAMPING = 0.03
WIDEST_GAP = 12.0  # logits between class means; past it, wrong rows give no usable gradient


def ridge(moments: ClassMoments, prior: Prior) -> tuple[Matrix, Prior]:
    """(width, outputs): the ridge regression of each class's indicator on the encoded rows.

    A fixed prior gives exactly the minimum of squared error + penalty x squared weights.
    """
    contrasts = moments.contrasts[:, moments.outputs]
    shares = moments.priors[moments.outputs]
    # A learnt prior is in logits, and a logit is about this many times an indicator.
    variance = float(np.mean(shares * (1 - shares))) if prior.learns else 1.0
    likelihood = Likelihood.of(variance * moments.scatter, moments.sum_noise, prior)
    prior = learn_scales([(likelihood, contrasts)], prior, rounds=3)
    if moments.scatter_noise:
        noise = _noise(moments, variance * likelihood.solve(contrasts, prior))
        likelihood = Likelihood.of(variance * moments.scatter, noise, prior)
    return variance * likelihood.solve(contrasts, prior), prior


def _noise(moments: ClassMoments, regression: Matrix) -> float:
    """The Gram matrix's noise reaches the equations too, through the weights it multiplies."""
    leak = moments.scatter_noise**2 * (regression**2).sum(axis=0).mean()
    return float(np.sqrt(0.7 * moments.sum_noise**2 + 0.5 * leak))


def unexplained(moments: ClassMoments, regression: Matrix) -> float:
    """1 - R^2 of the classes' indicators."""
    shares = moments.priors[moments.outputs]
    fitted = 2 * moments.contrasts[:, moments.outputs] - moments.scatter @ regression
    explained = (regression * fitted).sum() / (moments.rows * (shares * (1 - shares)).sum())
    return float(np.clip(1 - explained, 0.02, 1))


def discriminant(moments: ClassMoments, prior: Prior) -> Fit:
    """The linear discriminant that the ridge regression stands for, by Woodbury's identity."""
    regression, _ = ridge(moments, prior)
    means, shares = moments.class_means, moments.priors
    if len(shares) == 2:
        regression = np.hstack([-regression, regression])
    total = regression / shares
    overlap = shares[:, None] * (means - moments.mean) @ total
    values = np.abs(np.linalg.eigvals(overlap)).max()
    # Noise, or classes that can be told apart perfectly, would make the inverse explode.
    most = 0.85 if moments.sum_noise else 0.98
    weights = np.linalg.solve((np.eye(len(shares)) - overlap / max(values / most, 1)).T, total.T).T
    intercept = np.log(shares) - np.einsum("kw,wk->k", (means + moments.mean) / 2, weights)
    if len(shares) == 2:
        return Fit(moments.columns, np.diff(intercept), np.diff(weights, axis=1))
    return Fit(moments.columns, intercept, weights)


def first_guess(moments: ClassMoments, prior: Prior) -> tuple[Fit, Prior]:
    """An estimate of the logistic model: naive Bayes, less what its columns say twice.

    Each slot's curvature is the secant of the logistic function between the class's prior and its
    rate in the slot, so that one linear solve gives independent columns their exact log odds.
    """
    regression, learnt = ridge(moments, replace(prior, centre=0.0))
    prior = replace(prior, scales=learnt.scales)
    shares, rates = moments.priors[moments.outputs, None], slot_rates(moments)
    rise = _logit(rates) - _logit(shares)
    flat = np.abs(rise) < 1e-4
    secant = np.where(flat, shares * (1 - shares), (rates - shares) / np.where(flat, 1, rise))
    mass = secant * slot_sizes(moments) * max(unexplained(moments, regression), 0.1) ** 0.5

    contrasts = moments.contrasts[:, moments.outputs]
    weights = np.zeros(contrasts.shape) + prior.centre
    groups, problems = curvatures(moments, mass, damping=DAMPING), []
    for group in groups:
        observed = contrasts[:, group.outputs] / group.factors
        observed -= group.matrix @ weights[:, group.outputs]
        noise = _noise(moments, regression[:, group.outputs])
        problems.append((Likelihood.of(group.matrix, noise, prior), observed))
    prior = learn_scales(problems, prior, rounds=2)
    centres = np.empty(weights.shape)
    for group, (likelihood, observed) in zip(groups, problems, strict=True):
        weights[:, group.outputs] += likelihood.solve(observed, prior)
        centres[:, group.outputs] = group.centres
    # A calibrated logit varies, within a class, no more than the classes' means differ.
    gap = np.einsum("kw,wk->k", moments.gaps, weights).mean()
    spread = np.einsum("wk,wk->k", weights, moments.within @ weights).mean()
    weights *= min(1, 1.5 * max(gap, 0) / max(spread, 1e-12), WIDEST_GAP / max(gap, 1e-12))
    if len(moments.counts) == 2:
        centres = moments.class_means.mean(axis=0)[:, None]
    intercept = log_odds(moments.priors) - (centres * weights).sum(axis=0)
    return Fit(moments.columns, intercept, weights), prior


def _logit(chance: Matrix) -> Vector:
    return np.log(chance / (1 - chance))
