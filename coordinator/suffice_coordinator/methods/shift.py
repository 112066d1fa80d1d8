"""A model for the people of a target peer, from the labels of peers whose people differ.

Without a target, every function here leaves the study as it is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from suffice_common.arrays import Vector
from suffice_common.evaluation import Evaluation, Shift
from suffice_common.model import Finding
from suffice_common.study import Correction, Flattened, Relative
from suffice_coordinator.learning.class_rates import Mixture, nearest_mixture
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.shift import Populations, Weights
from suffice_coordinator.methods import shift_checks as checks
from suffice_coordinator.methods.budget import Budget, Shares
from suffice_coordinator.methods.census import Census
from suffice_coordinator.methods.estimates import Solution, in_population
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method
from suffice_coordinator.methods.shift_steps import (
    Weighing,
    read_weighted,
    was_refuted,
    was_weighted,
)
from suffice_coordinator.methods.sites import Site, ask_moments, read_moments
from suffice_coordinator.methods.weak.labels import Labels

MEAN = 0.5  # of the target's budget; its Gram matrix shapes the weighted steps
LEAST_DISPERSION = 1.1  # weights that vary less cannot change a model
LEAST_HELD_OUT = 15  # weighted held-out rows of a class, per unit of noise on a bin of scores
# Weighted rows of the second commonest class, per unit of noise on the weighted steps: under which
# weights cost more than they tend to bring, and from which they are worth their full strength.
CLARITY = (40, 150)


@dataclass(frozen=True)
class Target:
    """What the moments say of the target."""

    populations: Populations
    compared: Populations
    """The same, over only the columns that the model may use."""
    labels: Labels
    """The sources'."""
    mixture: Mixture
    rates: Vector | None
    """Its class rates, if those are what is to be corrected."""
    weights: Weights | None
    """The plain ratio, if rows are to be weighted."""
    insists: bool
    """Whether the study named the correction, which is then made whatever it seems to be worth."""
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Adapted:
    solution: Solution
    weights: Weights | None = None
    """What makes held-out rows stand for the target."""
    rates: Vector | None = None
    shift: Shift | None = None
    findings: tuple[Finding, ...] = ()

    def measurable(self, holdout: float, site: Site, shares: Shares) -> "Adapted":
        """Without the weights, if noise would drown the held-out figures under them."""
        if self.weights is None:
            return self
        noise = self.weights.importance.most * site.sigma(shares.scoring, 1)
        rarest = holdout * site.rows * self.solution.sites[0].moments.priors.min()
        return self if rarest >= LEAST_HELD_OUT * noise else replace(self, weights=None)

    def finish(
        self, solution: Solution, evaluation: Evaluation, findings: Sequence[Finding]
    ) -> tuple[Solution, Evaluation, list[Finding]]:
        """Class rates come last, because the model is calibrated on the sources' rows."""
        weighted = {"weighted_figures": bool(self.weights and evaluation.joint)}
        shift = self.shift and self.shift.model_copy(update=weighted)
        evaluation = evaluation.model_copy(update={"shift": shift})
        return in_population(solution, self.rates), evaluation, [*findings, *self.findings]


def ask_target(plan: Plan, budget: Budget, census: Census, sources: Site) -> Method[None]:
    for part in plan.parts:
        if part.name == plan.study.target:
            site, left = (
                Site((part,), sources.columns, None, census.rows[part.name]),
                budget.left(part),
            )
            yield from ask_moments(site, budget, MEAN * left, (1 - MEAN) * left)


def read_target(
    plan: Plan, exchanges: Sequence[Exchange], sites: Mapping[tuple[str, ...], Labels]
) -> Target | None:
    if (name := plan.study.target) is None:
        return None
    (labels,), kind = sites.values(), plan.study.shift.kind
    moments = read_moments(exchanges, [name])
    checks.check_size(name, moments)
    used = [c.name for c in moments.columns if c.name not in plan.left_out([c])]
    compared = Populations(labels.moments.only(used), moments.only(used)) if used else None
    populations = Populations(labels.moments, moments)
    compared = compared or populations
    findings = checks.check_target(plan, name, compared)
    mixture, insists = nearest_mixture(compared), kind != "auto"
    if kind == "class_rates" or (kind == "auto" and mixture.explains):
        rates = mixture.rates if mixture.fits or mixture.inside else None
        findings += checks.check_mixture(mixture, labels.classes)
        return Target(populations, compared, labels, mixture, rates, None, insists, findings)
    weights = populations.weights(populations.ratio())
    matters = compared.shifted_columns() and weights.dispersion > LEAST_DISPERSION
    findings += () if insists else checks.check_close_call(mixture)
    return Target(
        populations,
        compared,
        labels,
        mixture,
        None,
        weights if matters or insists else None,
        insists,
        findings,
    )


def leave_room(plan: Plan, target: Target | None, site: Site, shares: Shares) -> Shares:
    """Give the steps' budget to weighted ones, unless noise would drown those."""
    if target is None or target.weights is None or not shares.steps:
        return shares
    clarity = _clarity(_weights(plan, target), target.labels.moments, site, shares.rest)
    if clarity < CLARITY[0] and not target.insists:
        return shares
    steps = shares.steps if math.isinf(clarity) else 0
    return replace(shares, rest=0, steps=steps, weighted=shares.rest)


def _clarity(weights: Weights, source: ClassMoments, site: Site, share: float) -> float:
    """Infinite without noise."""
    ratio, most = Fit.of(source.columns, weights.importance.ratio), weights.importance.most
    means = (ratio.intercept + source.class_means @ ratio.weights[:, 0]).clip(0, most)
    noise = most * site.sigma(share, 1 + len(site.columns))
    return float(sorted(means * source.counts)[-2]) / noise if noise else math.inf


def _weights_kind(plan: Plan) -> Correction | Flattened | Relative:
    """Under noise `auto` takes the relative ratio: the plain one divides by counts that drown."""
    asked = plan.study.shift
    return Relative(kind="relative") if asked.kind == "auto" and not plan.study.exact else asked


def _weights(plan: Plan, target: Target) -> Weights:
    asked, populations = _weights_kind(plan), target.populations
    ratio = populations.ratio(asked.alpha if isinstance(asked, Relative) else 0)
    return populations.weights(ratio, asked.power if isinstance(asked, Flattened) else 1)


def ask_weighted(
    plan: Plan,
    exchanges: Sequence[Exchange],
    target: Target | None,
    solution: Solution,
    budget: Budget,
    site: Site,
    shares: Shares,
) -> Method[None]:
    if not (target and target.weights and target.labels.stepper and shares.weighted):
        return
    plain, populations = solution.sites[0], target.populations
    weighing = Weighing(plan, exchanges, site, budget, plain, populations, target.labels.stepper)
    if plan.study.shift.kind == "one_step":
        yield from weighing.alternate(shares.weighted)
        return
    weights = _weights(plan, target)
    if target.insists:
        yield from weighing.fit(weights.importance, shares.weighted)
        return
    # Flatter weights keep more of the rows' signal above the noise.
    power = min(_clarity(weights, plain.moments, site, shares.weighted) / CLARITY[1], 1)
    yield from weighing.fit(weights.importance.model_copy(update={"power": power}), shares.weighted)
    yield from weighing.validate(target.weights)


def adapt(
    plan: Plan, exchanges: Sequence[Exchange], target: Target | None, solution: Solution
) -> Adapted:
    """From stored releases, so that training and refitting share it."""
    if target is None:
        return Adapted(solution)
    (plain,), kind, findings = solution.sites, _weights_kind(plan).kind, target.findings
    rates = () if target.rates is None else zip(target.labels.classes, target.rates, strict=True)
    shift = Shift(
        correction="none" if target.rates is None else "class_rates",
        columns=target.compared.shifted_columns(),
        source_rows=round(plain.moments.rows),
        effective_rows=round(plain.moments.rows),
        class_rates=dict(rates),
    )
    if not was_weighted(exchanges, plain):
        if target.weights is None:
            return Adapted(solution, None, target.rates, shift, findings)
        findings += (_unweighted("privacy noise would drown the weighted sums"),)
    elif was_refuted(exchanges, plain):
        findings += (_unweighted("the weighted model did worse on weighted held-out rows"),)
    else:
        weighted = read_weighted(plan, exchanges, plain, target.populations)
        solution = Solution((weighted.local,), weighted.local.fit)
        update = {
            "correction": "plain" if kind == "auto" else kind,
            "effective_rows": round(weighted.effective_rows),
        }
        shift = shift.model_copy(update=update)
    return Adapted(solution, target.weights, None, shift, findings)


def _unweighted(reason: str) -> Finding:
    message = f"The model was not weighted toward the target, because {reason}."
    return Finding(code="shift_not_corrected", message=message)
