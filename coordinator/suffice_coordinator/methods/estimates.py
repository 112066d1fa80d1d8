"""From stored releases to each site's model. Training and refitting share this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.arrays import Vector
from suffice_common.cells import fold
from suffice_coordinator.learning.completion import Joined, join
from suffice_coordinator.learning.discriminant import discriminant
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ridge import Prior, make_prior
from suffice_coordinator.learning.uncertainty import standard_errors
from suffice_coordinator.methods import margins
from suffice_coordinator.methods.descent import settle
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.methods.sites import read_gradients, site_peers
from suffice_coordinator.methods.weak.labels import Labels


@dataclass(frozen=True)
class Local:
    """One site's moments and its model."""

    peers: tuple[str, ...]
    moments: ClassMoments
    fit: Fit
    stepped: bool = False
    """Whether logistic steps went into it, and not only the moments."""
    errors: Vector | None = None
    """The weights' standard errors, where they are valid."""


@dataclass(frozen=True)
class Solution:
    sites: tuple[Local, ...]
    """One for each labelled peer of a vertical study, or one for all peers of a horizontal one."""
    fit: Fit
    joined: Joined | None = None
    students: tuple[Local, ...] = ()
    """Peers without the label that add to the model. Their moments have a single class."""


def is_split(plan: Plan) -> bool:
    return plan.study.layout == "vertical" and len(plan.parts) > 1


def prior_for(plan: Plan, moments: ClassMoments, shared: Fit | None = None) -> Prior:
    """A peer's model leans toward `shared`, so that noise adds no evidence where there is none."""
    left_out = plan.left_out(moments.columns)
    prior = make_prior(moments.columns, moments.mean, plan.study.penalty, left_out)
    return replace(prior, centre=shared.over(moments.columns).weights) if shared else prior


def shared_moments(plan: Plan, sites: Sequence[ClassMoments]) -> ClassMoments | None:
    """The shared columns in the first peer's population, with class means from every peer."""
    everywhere = set(map(fold, plan.study.shared))
    names = [column.name for column in sites[0].columns if fold(column.name) in everywhere]
    if not names:
        return None
    first = sites[0].only(names)
    if not first.sum_noise:
        return first
    trust = np.array([(site.counts / (site.sum_noise + 1)) ** 2 for site in sites])
    means = np.array([site.only(names).class_means for site in sites])
    pooled = (trust[:, :, None] * means).sum(axis=0) / trust.sum(axis=0)[:, None]
    sums, noise = pooled * first.counts[:, None], first.sum_noise / len(sites) ** 0.5
    return replace(first, sums=sums, sum_noise=noise)


def fit_site(
    plan: Plan,
    exchanges: Sequence[Exchange],
    peers: tuple[str, ...],
    labels: Labels,
    shared: Fit | None,
) -> Local:
    moments = labels.moments
    if labels.fit:
        return Local(peers, moments, labels.fit)
    if plan.learner == "discriminant":
        return Local(peers, moments, discriminant(moments, prior_for(plan, moments)))
    if plan.learner == "margins":
        return Local(peers, moments, margins.settle(plan, exchanges, peers, moments))
    gradients = read_gradients(exchanges, peers, moments)
    shared = shared if plan.learner == "logistic" else None
    fit, prior = settle(moments, gradients, prior_for(plan, moments, shared))
    # Under noise the weights are drawn toward 0 by more than their intervals would allow for.
    valid = gradients and plan.study.exact and not is_split(plan) and len(moments.counts) == 2
    errors = standard_errors(moments, gradients, prior, fit) if valid and labels.clean else None
    return Local(peers, moments, fit, bool(gradients), errors)


def fit_shared(plan: Plan, exchanges: Sequence[Exchange], sites: Sequence[ClassMoments]) -> Fit:
    moments = shared_moments(plan, sites)
    if moments is None:
        return Fit.constant(log_odds(sites[0].priors))
    gradients = read_gradients(exchanges, site_peers(plan)[0], moments)
    return settle(moments, gradients, prior_for(plan, moments))[0]


def solve(
    plan: Plan, exchanges: Sequence[Exchange], labels: Mapping[tuple[str, ...], Labels]
) -> Solution:
    moments = [each.moments for each in labels.values()]
    shared = fit_shared(plan, exchanges, moments) if is_split(plan) else None
    sites = [fit_site(plan, exchanges, peers, own, shared) for peers, own in labels.items()]
    return assemble(plan, sites, shared)


def moved(plan: Plan, stepped: Solution, before: Solution, after: Solution) -> Solution:
    """A solution whose steps were taken under other rates, moved as the moments' model moves.

    `before` and `after` use no steps. What those added to the first is kept for the second.
    """
    sites = [
        replace(new, fit=old.fit + new.fit - start.fit)
        for old, start, new in zip(stepped.sites, before.sites, after.sites, strict=True)
    ]
    shared = None
    if stepped.joined and before.joined and after.joined:
        shared = stepped.joined.shared + after.joined.shared - before.joined.shared
    return assemble(plan, sites, shared)


def in_population(solution: Solution, priors: Vector | None) -> Solution:
    """The same evidence about the classes, in a population where they have these shares."""
    if priors is None:
        return solution
    shift = Fit.constant(log_odds(priors) - log_odds(solution.sites[0].moments.priors))
    joined = solution.joined and replace(solution.joined, shared=solution.joined.shared + shift)
    return replace(solution, fit=solution.fit + shift, joined=joined)


def assemble(plan: Plan, sites: Sequence[Local], shared: Fit | None) -> Solution:
    if shared is None:
        return Solution(tuple(sites), sites[0].fit)
    peers = {
        site.peers[0]: (site.moments, site.fit)
        for site in sites
        if len(site.moments.columns) > len(shared.columns)
    }
    joined = join(shared, sites[0].moments.priors, peers, logistic=plan.learner == "logistic")
    return Solution(tuple(sites), joined.fit, joined)


def with_students(
    solution: Solution, students: Sequence[Local], strengths: Sequence[float]
) -> Solution:
    """Add evidence that was taught to peers without the label, given what the others know."""
    if solution.joined is None or not students:
        return solution
    evidence = {student.peers[0]: student.fit for student in students}
    joined = solution.joined.with_taught(evidence, dict(zip(evidence, strengths, strict=True)))
    return replace(solution, fit=joined.fit, joined=joined, students=tuple(students))
