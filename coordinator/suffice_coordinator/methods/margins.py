"""Mean-operator descent at a site, for any linear-odd loss and with an L1 penalty.

A step asks only for the gradient of the loss's even part, which needs no label; the class sums
supply the rest. The Gram matrix bounds the curvature, so each step can minimise a whole quadratic
picture of the risk, penalties included. Of more than two classes, each is set against the rest.
"""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.losses import LOSSES, LossName
from suffice_common.queries import Step
from suffice_common.weightings import Slope
from suffice_coordinator.learning.discriminant import discriminant
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.mean_operator import (
    Penalties,
    logits_along,
    proximal_descent,
    stiffness_of,
)
from suffice_coordinator.learning.moments import ClassMoments, best_totals, slots_of
from suffice_coordinator.learning.ridge import make_prior
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled, read_steps

EXACT_STEPS = 60
INNER_STEPS = 3_000  # on the quadratic picture, which costs no peer anything


def descend(
    plan: Plan, site: Site, moments: ClassMoments, budget: Budget, share: float, steps: int
) -> Method[None]:
    name = _loss(plan)
    loss, hurries = LOSSES[name], plan.study.exact and LOSSES[name].smooth
    fit = last = _start(moments) * (1 if name == "logistic" else 0.5)
    for number in range(EXACT_STEPS if hurries else steps):
        query = Step(
            rho=0,
            rows="training",
            label=site.label,
            columns=site.columns,
            weighting=Slope(model=fit.linear, loss=name),
            clip=loss.steepest * len(fit.intercept) ** 0.5,
        )
        sums, _ = pooled((yield Round("descending", site.asks(query, budget, share / steps))))
        best = _minimum(plan, moments, fit, sums, 1 if loss.smooth else (1 + number) ** 0.5)
        if np.abs((best - fit).weights).max() < 1e-4:
            return
        fit, last = best + (best - last) * (hurries * number / (number + 3)), best


def settle(
    plan: Plan, exchanges: Sequence[Exchange], peers: Sequence[str], moments: ClassMoments
) -> Fit:
    """One more step, from the later steps' average if they were noisy; then on to logits."""
    loss, steps = LOSSES[_loss(plan)], read_steps(exchanges, peers, Slope)
    recent = steps[-1:] if plan.study.exact and loss.smooth else steps[len(steps) // 2 :]
    outputs = len(moments.counts[moments.outputs])
    # With no step, the picture is taken at 0, where the even part is flat.
    at, sums = (
        Fit.constant(np.zeros(outputs)).over(moments.columns),
        np.zeros((outputs, 1 + len(moments.mean))),
    )
    for slope, columns, released, _ in recent:
        at += Fit.of(columns, slope.model) * (1 / len(recent))
        sums += released / len(recent)
    caution = 1 if loss.smooth else (1 + len(steps)) ** 0.5
    scores = _minimum(plan, moments, at, sums, caution).weights
    covariance, contrasts = moments.scatter / moments.rows, moments.contrasts / moments.rows
    intercept, weights = logits_along(scores, covariance, contrasts, moments.priors)
    return Fit(moments.columns, intercept - moments.mean @ weights, weights)


def _loss(plan: Plan) -> LossName:
    name = plan.study.loss
    return "logistic" if name in ("auto", "exponential") else name


def _start(moments: ClassMoments) -> Fit:
    fit = discriminant(moments, make_prior(moments.columns, moments.mean, None))
    if len(fit.intercept) == 1:
        return fit
    # Only the differences between a softmax's logits count, but here each stands alone.
    odds = np.log(moments.priors / (1 - moments.priors))
    weights = fit.weights / 4
    return Fit(fit.columns, odds - moments.mean @ weights, weights)


def _minimum(plan: Plan, moments: ClassMoments, at: Fit, even: Matrix, caution: float) -> Fit:
    """Of the picture around `at`. even: the sums of the even part's slope times [1, row]."""
    study, loss = plan.study, LOSSES[_loss(plan)]
    even = even / moments.dispersion
    total = best_totals(even, moments.columns)
    slope = even[:, 1:].T - np.outer(moments.mean, total)
    slope += loss.odd * 2 * moments.contrasts[:, moments.outputs]
    lift = total + loss.odd * (2 * moments.counts[moments.outputs] - moments.rows)

    width, curvature = len(slope), caution * loss.curvature
    # Noise can hide curvature from the Gram matrix, and then a step would overshoot.
    hidden = moments.scatter_noise * bool(even.any())
    bound = curvature * (moments.scatter + hidden * np.eye(width))
    ridge = study.penalty or (1 + moments.sum_noise * width**0.5 / 2) * -loss.odd / 2
    l1 = np.full((width, 1), study.l1 or 0.0) / moments.dispersion
    l1[slots_of(moments.columns, plan.left_out(moments.columns))] = np.inf
    # For the square loss, a penalty multiplies the squared weights themselves, not half of them.
    l2 = np.full((width, 1), ridge * (2 if study.loss == "square" else 1))
    weights, _ = proximal_descent(
        lambda weights: slope + bound @ (weights - at.weights),
        at.weights,
        stiffness_of(bound.__matmul__, bound.diagonal() + 1e-9),
        Penalties(l2, l1),
        INNER_STEPS,
    )
    shift = lift / (curvature * moments.rows) if curvature else 0
    return Fit(at.columns, at.intercept - shift - moments.mean @ (weights - at.weights), weights)
