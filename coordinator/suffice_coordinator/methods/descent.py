"""Logistic steps at a site."""

from collections.abc import Sequence
from dataclasses import replace

from suffice_common.queries import Query, Step
from suffice_coordinator.learning.discriminant import first_guess
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import Gradient, newton
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ridge import Prior
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.rounds import Method, Round
from suffice_coordinator.methods.sites import Site, gradient_of, pooled
from suffice_coordinator.methods.weak.labels import Stepper

EXACT_STEPS = 40
LEAN = 0.4  # of the way: the first guess is less noisy than the steps, but biased
NOISY_STRIDE = 0.7  # of each step but the last: a noisy model gives a misleading gradient


def descend(
    site: Site,
    moments: ClassMoments,
    stepper: Stepper,
    prior: Prior,
    budget: Budget,
    share: float,
    steps: int,
    start: Fit | None = None,
) -> Method[list[Gradient]]:
    """Spend up to `share` on `steps` gradients. Without noise, go on until they converge."""
    exact = not site.parts[0].rho
    # A learnt prior moves with every step, and weights that close differ by less than chance.
    close_enough = 0.01 * moments.sums.size if prior.learns else 1e-4
    fit, prior = (start, prior) if start else _start(moments, prior)
    gradients: list[Gradient] = []
    for left in range(EXACT_STEPS if exact else steps, 0, -1):
        asks: list[tuple[str, Query]] = []
        for part in site.parts:
            weighting, clip = stepper(part.name, fit)
            step = Step(
                rho=budget.take(part, share / steps),
                rows="training",
                label=site.label,
                columns=site.columns,
                weighting=weighting,
                clip=clip,
            )
            asks.append((part.name, step))
        releases = yield Round("taking logistic steps", asks)
        gradients.append(gradient_of(moments, weighting, *pooled(releases)))
        if left == 1:
            break
        found = newton(moments, gradients, prior)
        if exact and found.decrement < close_enough:
            break
        fit, prior = found.origin + found.step * (1 if exact else NOISY_STRIDE), found.prior
    return gradients


def settle(moments: ClassMoments, gradients: Sequence[Gradient], prior: Prior) -> tuple[Fit, Prior]:
    """The logistic model that the moments and any gradients point to, and the prior learnt."""
    fit, prior = _start(moments, prior)
    if not gradients:
        return fit, prior
    prior = newton(moments, gradients, prior, rounds=3).prior
    found = newton(moments, gradients, prior)
    return found.origin + found.step, found.prior


def _start(moments: ClassMoments, prior: Prior) -> tuple[Fit, Prior]:
    """Under noise the prior leans toward the first guess, so that the class sums still count."""
    fit, prior = first_guess(moments, prior)
    if not moments.sum_noise or not prior.learns:
        return fit, prior
    centre = prior.centre + LEAN * (fit.weights - prior.centre)
    return fit, replace(prior, centre=centre, scales=prior.scales / 2)
