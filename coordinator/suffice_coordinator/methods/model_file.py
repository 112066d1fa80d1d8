"""Write a solution down as a model file."""

from collections.abc import Mapping, Sequence

import numpy as np

from suffice_common.arrays import Vector
from suffice_common.encoding import spans
from suffice_common.errors import TooLittleSignal
from suffice_common.evaluation import Evaluation
from suffice_common.model import Finding, ModelFile, PeerCard, Scorecard, Split, Term
from suffice_common.privacy import Cost, Spent, epsilon_of
from suffice_common.supervision import Supervision
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.methods.census import smallest_class
from suffice_coordinator.methods.estimates import Solution
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.rounds import Exchange


def model_file(
    plan: Plan,
    exchanges: Sequence[Exchange],
    classes: Sequence[str],
    solution: Solution,
    evaluation: Evaluation,
    findings: Sequence[Finding],
    estimated: Supervision | None,
) -> ModelFile:
    means = {
        column.name: site.moments.mean[span]
        for site in reversed((*solution.sites, *solution.students))
        for column, span in zip(site.moments.columns, spans(site.moments.columns), strict=True)
    }
    whole = _scorecard(plan, solution.fit, means, solution.sites[0].errors)
    joined, split = solution.joined, None
    if not whole.terms:
        raise TooLittleSignal('none of the "features" could be used. List others.')
    if joined:
        cards = {
            peer: PeerCard(
                joint=_scorecard(plan, joined.joint[peer], means),
                alone=_scorecard(plan, joined.alone[peer], means),
                strength=joined.strengths[peer],
            )
            for peer in joined.joint
        }
        shared = _scorecard(plan, joined.shared, means)
        split = Split(shared=shared, peers=cards, redundancy=joined.redundancy)
    adds = {name: add for name, add in evaluation.column_adds.items() if name in whole.columns}
    return ModelFile(
        intercept=whole.intercept,
        terms=whole.terms,
        classes=tuple(classes),
        smallest_class=smallest_class(plan.study, exchanges),
        study=plan.study,
        privacy={part.name: _spent(plan, part, exchanges) for part in plan.parts},
        warnings=(*plan.findings, *findings),
        evaluation=evaluation.model_copy(update={"column_adds": adds}),
        split=split,
        estimated=estimated,
    )


def _scorecard(
    plan: Plan, fit: Fit, means: Mapping[str, Vector], errors: Vector | None = None
) -> Scorecard:
    stacked = np.vstack([fit.intercept, fit.weights])
    if not np.isfinite(stacked).all():
        raise TooLittleSignal("the sums fit no finite model. Add rows, or raise the epsilon.")
    if stacked.shape[1] == 1:
        stacked = np.hstack([np.zeros_like(stacked), stacked])
    intercept, terms = stacked[0], []
    for column, span in zip(fit.columns, spans(fit.columns, 1), strict=True):
        average = means[column.name] @ stacked[span]
        intercept = intercept + average
        if holders := tuple(part.name for part in plan.parts if column.name in part.features):
            weights = stacked[span] - average
            own = None if errors is None else errors[span.start - 1 : span.stop - 1].tolist()
            terms.append(
                Term(encoding=column, peers=holders, weights=weights.tolist(), standard_errors=own)
            )
    return Scorecard(intercept=intercept.tolist(), terms=tuple(terms))


def _spent(plan: Plan, part: Part, exchanges: Sequence[Exchange]) -> Spent:
    releases = [each.release for each in exchanges if each.peer == part.name]
    values = sum(release.sums.size + sum(map(len, release.levels)) for release in releases)
    if plan.study.exact:
        return Spent(exact=True, releases=len(releases), values=values)
    cost, delta = sum((release.cost for release in releases), start=Cost()), part.dataset.delta
    epsilon = epsilon_of(cost, delta)
    return Spent(
        exact=False,
        rho=cost.rho,
        epsilon=epsilon,
        delta=delta,
        releases=len(releases),
        values=values,
    )
