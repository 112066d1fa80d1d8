"""Logistic steps on weighted rows, toward the target's model.

In exact mode they follow the unweighted steps. Under noise they take those steps' place, since one
budget cannot pay for both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.queries import Scores, Step
from suffice_common.weightings import Balance, Gain, Importance, Logistic, Surprise, Weighting
from suffice_coordinator.learning.calibration import ScoreCounts, platt, score_edges
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import newton
from suffice_coordinator.learning.moments import ClassMoments, best_totals
from suffice_coordinator.learning.ratios import effective_sample_size
from suffice_coordinator.learning.ridge import Prior
from suffice_coordinator.learning.shift import Populations, Weights, straight_lines, with_rescaling
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.descent import descend, settle
from suffice_coordinator.methods.estimates import Local, prior_for
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled, read_gradients, read_steps
from suffice_coordinator.methods.weak.labels import Stepper

STEPS = 4  # under noise; fewer do not arrive, and more only divide the budget
SUMS = 0.1  # of the budget for weighting, on the weighted class sums; as much again on losses
CALIBRATION = 0.04  # likewise; two numbers from a histogram need little
BINS = 12
DOUBT = 0.3  # how far the clip may have moved the logit's slope and its intercept
CLIP = 0.5  # of the heaviest row's largest residual: halves the noise, and shortens only misfits
CURVATURE = 0.5  # times p (1 - p); more would take the residual's room under that clip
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
    populations: Populations
    stepper: Stepper

    def fit(self, importance: Importance, share: float, start: Fit | None = None) -> Method[None]:
        balance = Balance(importance=importance, labels=len(self.plain.moments.counts))
        yield self._ask(balance, importance.most * math.hypot(1, 0.5), SUMS * share)
        moments, _, _ = _read_balance(self.plan, self.exchanges, self.plain, self.populations)
        tight = _clips_tightly(moments)

        def step(peer: str, fit: Fit) -> tuple[Logistic, float]:
            weighting, clip = self.stepper(peer, fit)
            update = {
                "importance": importance,
                "curvature": CURVATURE if tight else weighting.curvature,
            }
            return weighting.model_copy(update=update), importance.most * (CLIP if tight else clip)

        prior = _prior(self.plan, self.plain, moments)
        start = (start or self.plain.fit) if self.plan.study.exact else None
        rest = (1 - SUMS - CALIBRATION * tight) * share
        yield from descend(self.site, moments, step, prior, self.budget, rest, STEPS, start)
        if tight:
            yield self._ask_scores(importance, CALIBRATION * share)

    def alternate(self, share: float) -> Method[None]:
        """The one-step method: ratio and model take turns at lowering their joint bound.

        Under noise only the last turn's gradients would count, so there is one.
        """
        fit, populations = self.plain.fit, self.populations
        for _ in range(ALTERNATIONS if self.plan.study.exact else 1):
            releases = yield self._ask(Surprise(model=fit.linear), MOST_BITS, SUMS * share)
            (losses,), noise = pooled(releases)
            weights = populations.weights(populations.joint_ratio(losses, noise))
            yield from self.fit(weights.importance, (1 - SUMS) * share, fit)
            fit = self._so_far().fit

    def validate(self, weights: Weights) -> Method[None]:
        """Compare the two models on weighted held-out rows. Noise would drown the difference."""
        if self.plan.study.exact and self.plan.study.holdout:
            fit = self._so_far().fit
            rival, importance = self.plain.fit.linear, weights.importance
            yield self._ask(Gain(model=fit.linear, rival=rival, importance=importance), NO_CLIP, 0)

    def _so_far(self) -> Local:
        return read_weighted(self.plan, self.exchanges, self.plain, self.populations).local

    def _ask_scores(self, importance: Importance, share: float) -> Round:
        local = self._so_far()
        scores = Scores(
            rho=0,
            rows="training",
            label=self.site.label,
            columns=self.site.columns,
            models=(local.fit.linear,),
            edges=score_edges(local.fit, local.moments, BINS).tolist(),
            importance=importance,
        )
        return Round("weighing rows for the target", self.site.asks(scores, self.budget, share))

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


def read_weighted(
    plan: Plan, exchanges: Sequence[Exchange], plain: Local, populations: Populations
) -> Weighted:
    """The model under the last weights that were asked for."""
    moments, importance, effective = _read_balance(plan, exchanges, plain, populations)
    gradients = read_gradients(exchanges, plain.peers, moments, importance)
    prior = _prior(plan, plain, moments)
    if plan.study.exact:
        found = newton(moments, gradients, newton(moments, gradients, prior, rounds=5).prior)
        fit = found.origin + found.step
    else:
        fit = _calibrated(settle(moments, gradients, prior)[0], exchanges, plain.peers, moments)
    return Weighted(Local(plain.peers, moments, fit, True), effective)


def _clips_tightly(moments: ClassMoments) -> bool:
    """With more classes, two numbers could not undo what the clip does to the probabilities."""
    return bool(moments.sum_noise) and len(moments.counts) == 2


def _calibrated(
    fit: Fit, exchanges: Sequence[Exchange], peers: Sequence[str], moments: ClassMoments
) -> Fit:
    """The clip shortens the rarer class's residuals most, so it leaves that class too unlikely."""
    scored = [
        (each.query, each.release)
        for each in exchanges
        if each.peer in peers and isinstance(each.query, Scores)
    ][: len(peers)]  # any later ones are the held-out figures'
    if not (scored and _clips_tightly(moments)):
        return fit
    (counts,), noise = pooled([release for _, release in scored])
    edges, thin = np.array(scored[0][0].edges), moments.dispersion
    slope, shift = platt(ScoreCounts(edges, counts / thin, np.full(2, noise / thin)), DOUBT)
    return fit * slope + Fit.constant(np.array([shift]))


def _read_balance(
    plan: Plan, exchanges: Sequence[Exchange], plain: Local, populations: Populations
) -> tuple[ClassMoments, Importance, float]:
    """The weighted rows' moments, their weights, and how many unweighted rows they are worth."""
    balance, columns, sums, noise = read_steps(exchanges, plain.peers, Balance)[-1]
    moments, most = populations.weighted(sums[:-1], noise), balance.importance.most
    squares = 2 * most * float(best_totals(sums[-1:], columns)[0])
    effective = effective_sample_size(moments.rows, squares)
    # Noise can carry the estimate past what weights from 0 to `most` allow.
    effective = float(np.clip(effective, moments.rows / most, plain.moments.rows))
    thinned = moments.thinned(1 if plan.study.penalty else moments.rows / effective)
    return thinned, balance.importance, effective


def _prior(plan: Plan, plain: Local, weighted: ClassMoments) -> Prior:
    """In exact mode, around the unweighted model: a column moves as far as the evidence demands.

    In another population its effect is most often the same one, stronger or weaker.
    """
    prior = prior_for(plan, plain.moments if plan.study.exact else weighted)
    if not prior.learns:
        return prior
    if not plan.study.exact:
        used = np.isin(prior.slot_owner, prior.owner)[:, None]
        return with_rescaling(prior, used * straight_lines(weighted))
    prior = with_rescaling(prior, RESCALING * plain.fit.weights)
    return replace(prior, centre=plain.fit.weights, scales=np.full_like(prior.scales, FIRST_SCALE))
