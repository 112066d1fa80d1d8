"""Logistic steps on weighted rows, from the unweighted model toward the target's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.queries import Step
from suffice_common.weightings import Balance, Gain, Importance, Logistic, Surprise, Weighting
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import newton
from suffice_coordinator.learning.moments import ClassMoments, best_totals
from suffice_coordinator.learning.ratios import effective_sample_size
from suffice_coordinator.learning.ridge import Prior
from suffice_coordinator.learning.shift import Populations, Weights, with_rescaling
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.descent import descend
from suffice_coordinator.methods.estimates import Local, prior_for
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled, read_gradients, read_steps
from suffice_coordinator.methods.weak.labels import Stepper

STEPS = 2  # under noise; they start close to where they end
SUMS = 0.12  # of the budget for weighting, on the weighted class sums; as much again on losses
ALTERNATIONS = 3  # of the one-step method without noise; the third hardly moves the ratio
FIRST_SCALE = 0.03  # a column's prior variance around the unweighted model, in squared logits
RESCALING = 3.0  # so that at first a column's whole effect may well change by half
MOST_BITS = 4.0  # of loss, from one row: a class that the model gave one chance in 16
NO_CLIP = 1e3


@dataclass(frozen=True)
class Weighted:
    local: Local
    effective_rows: float


@dataclass(frozen=True)
class Weighing:
    """What every weighted round of a study works with."""

    plan: Plan
    exchanges: Sequence[Exchange]
    site: Site
    budget: Budget
    plain: Local
    stepper: Stepper

    def fit(self, importance: Importance, start: Fit, share: float) -> Method[None]:
        balance = Balance(importance=importance, labels=len(self.plain.moments.counts))
        yield self._ask(balance, importance.most * math.hypot(1, 0.5), SUMS * share)
        moments, _, _ = _read_balance(self.plan, self.exchanges, self.plain)

        def step(peer: str, fit: Fit) -> tuple[Logistic, float]:
            weighting, clip = self.stepper(peer, fit)
            return weighting.model_copy(update={"importance": importance}), clip * importance.most

        prior, rest = _prior(self.plan, self.plain), (1 - SUMS) * share
        yield from descend(self.site, moments, step, prior, self.budget, rest, STEPS, start)

    def alternate(self, populations: Populations, share: float) -> Method[None]:
        """The one-step method: ratio and model take turns at lowering their joint bound.

        Under noise only the last turn's gradients would count, so there is one.
        """
        fit = self.plain.fit
        for _ in range(ALTERNATIONS if self.plan.study.exact else 1):
            releases = yield self._ask(Surprise(model=fit.linear), MOST_BITS, SUMS * share)
            (losses,), noise = pooled(releases)
            weights = populations.weights(populations.joint_ratio(losses, noise))
            yield from self.fit(weights.importance, fit, (1 - SUMS) * share)
            fit = read_weighted(self.plan, self.exchanges, self.plain).local.fit

    def validate(self, weights: Weights) -> Method[None]:
        """Compare the two models on weighted held-out rows. Noise would drown the difference."""
        if self.plan.study.exact and self.plan.study.holdout:
            fit = read_weighted(self.plan, self.exchanges, self.plain).local.fit
            rival, importance = self.plain.fit.linear, weights.importance
            yield self._ask(Gain(model=fit.linear, rival=rival, importance=importance), NO_CLIP, 0)

    def _ask(self, weighting: Weighting, clip: float, share: float) -> Round:
        step = Step(
            rho=0,
            rows="held_out" if isinstance(weighting, Gain) else "training",
            label=self.site.label,
            columns=self.site.columns,
            weighting=weighting,
            clip=clip,
        )
        return Round("weighing rows for the target", self.site.asks(step, self.budget, share))


def was_weighted(exchanges: Sequence[Exchange], plain: Local) -> bool:
    return bool(read_steps(exchanges, plain.peers, Balance))


def was_refuted(exchanges: Sequence[Exchange], plain: Local) -> bool:
    """Whether the weighted model lost on held-out rows, by over one standard error."""
    gains = (sums[:, 0] for _, _, sums, _ in read_steps(exchanges, plain.peers, Gain))
    return any(gain < -math.sqrt(squares) for gain, squares in gains)


def read_weighted(plan: Plan, exchanges: Sequence[Exchange], plain: Local) -> Weighted:
    """The model under the last weights that were asked for."""
    moments, importance, effective = _read_balance(plan, exchanges, plain)
    gradients = read_gradients(exchanges, plain.peers, moments, importance)
    prior = newton(moments, gradients, _prior(plan, plain), rounds=5).prior
    found = newton(moments, gradients, prior)
    return Weighted(Local(plain.peers, moments, found.origin + found.step, True), effective)


def _read_balance(
    plan: Plan, exchanges: Sequence[Exchange], plain: Local
) -> tuple[ClassMoments, Importance, float]:
    """The weighted rows' moments, their weights, and how many unweighted rows they are worth."""
    balance, columns, sums, noise = read_steps(exchanges, plain.peers, Balance)[-1]
    moments, most = plain.moments.reweighted(sums[:-1], noise), balance.importance.most
    squares = 2 * most * float(best_totals(sums[-1:], columns)[0])
    effective = effective_sample_size(moments.rows, squares)
    # Noise can carry the estimate past what weights from 0 to `most` allow.
    effective = float(np.clip(effective, moments.rows / most, plain.moments.rows))
    thinned = moments.thinned(1 if plan.study.penalty else moments.rows / effective)
    return thinned, balance.importance, effective


def _prior(plan: Plan, plain: Local) -> Prior:
    """Around the unweighted model, so that a column moves only as far as the evidence demands."""
    prior = prior_for(plan, plain.moments)
    if not prior.learns:
        return prior
    prior = with_rescaling(prior, RESCALING * plain.fit.weights)
    return replace(prior, centre=plain.fit.weights, scales=np.full_like(prior.scales, FIRST_SCALE))
