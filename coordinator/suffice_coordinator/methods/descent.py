"""Logistic steps at a site."""

from collections.abc import Sequence

import numpy as np

from suffice_common.queries import Query, Residual, Step
from suffice_coordinator.learning.discriminant import first_guess
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import Gradient, newton
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ridge import Prior
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.rounds import Method, Round
from suffice_coordinator.methods.sites import Site, gradient_of

EXACT_STEPS = 40
NOISY_STRIDE = 0.7  # of each step but the last: a noisy model gives a misleading gradient


def descend(
    site: Site, moments: ClassMoments, prior: Prior, budget: Budget, share: float, steps: int
) -> Method[list[Gradient]]:
    """Spend up to `share` on `steps` gradients. Without noise, go on until they converge."""
    exact, binary = not site.parts[0].rho, len(moments.counts) == 2
    targets = np.eye(len(moments.counts))[:, moments.outputs].tolist()
    # A learnt prior moves with every step, and weights that close differ by less than chance.
    close_enough = 0.01 * moments.sums.size if prior.learns else 1e-4
    fit, prior = first_guess(moments, prior)
    gradients: list[Gradient] = []
    for left in range(EXACT_STEPS if exact else steps, 0, -1):
        # With two classes, 3 p (1 - p) fits beside any residual within length 1, so it is free.
        weighting = Residual(model=fit.linear, targets=targets, curvature=3 if binary else 1)
        asks: list[tuple[str, Query]] = [
            (
                part.name,
                Step(
                    rho=budget.take(part, share / steps),
                    rows="training",
                    label=site.label,
                    columns=site.columns,
                    weighting=weighting,
                    clip=2 if exact else 1,
                ),
            )
            for part in site.parts
        ]
        releases = yield Round("taking logistic steps", asks)
        gradients.append(gradient_of(site.columns, weighting, releases))
        if left == 1:
            break
        found = newton(moments, gradients, prior)
        if exact and found.decrement < close_enough:
            break
        fit, prior = found.origin + found.step * (1 if exact else NOISY_STRIDE), found.prior
    return gradients


def settle(moments: ClassMoments, gradients: Sequence[Gradient], prior: Prior) -> tuple[Fit, Prior]:
    """The logistic model that the moments and any gradients point to, and the prior learnt."""
    fit, prior = first_guess(moments, prior)
    if not gradients:
        return fit, prior
    prior = newton(moments, gradients, prior, rounds=3).prior
    found = newton(moments, gradients, prior)
    return found.origin + found.step, found.prior
