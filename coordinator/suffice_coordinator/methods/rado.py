"""Method "rado": RadoCraft and DRL, as in chapter 7 of Patrini's thesis."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.cells import fold
from suffice_common.encoding import Encoding, spans, total_width
from suffice_common.errors import InvalidStudy, TooLittleSignal
from suffice_common.queries import Blocks, Query
from suffice_coordinator.learning import rados
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.moments import ClassMoments, best_totals, slots_of
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.estimates import Solution
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled

MOST_VALUES = 2_000_000  # at one peer; far past it, nearly every block is empty


def ask_blocks(plan: Plan, site: Site, budget: Budget, share: float) -> Method[None]:
    signature = set(map(fold, plan.study.shared))
    by = tuple(column for column in site.columns if fold(column.name) in signature)
    own = tuple(column for column in site.columns if column not in by)
    blocks = math.prod(column.width for column in by)
    if (
        not by
        or blocks * len(site.label.levels if site.label else "") * (1 + total_width(own))
        > MOST_VALUES
    ):
        raise InvalidStudy(
            f'the shared columns make {blocks:,} signatures, which method "rado" cannot use. '
            'Change "shared", or give fewer levels or knots in "columns".'
        )
    asks: list[tuple[str, Query]] = [
        (
            p.name,
            Blocks(
                rho=budget.take(p, share), rows="training", label=site.label, by=by, columns=own
            ),
        )
        for p in site.parts
    ]
    yield Round("crafting rados", asks)


def with_rados(plan: Plan, exchanges: Sequence[Exchange], solution: Solution) -> Solution:
    """The same solution, with DRL's model in place of the joint one.

    DRL gives a direction. The moments only standardise its features and turn it into logits.
    """
    blocks, bases, columns, sizes = [], [], [], []
    for site in solution.sites:
        found = [
            (each.query, each.release)
            for each in exchanges
            if each.peer in site.peers and isinstance(each.query, Blocks) and each.query.by
        ]
        query, (values, noise) = found[0][0], pooled([release for _, release in found])
        values = values.reshape(-1, values.shape[-1])
        counts = best_totals(values, query.columns)
        mean, basis = _standardiser(plan, site.moments, query.columns)
        blocks.append(np.column_stack([counts, (values[:, 1:] - np.outer(counts, mean)) @ basis]))
        sizes.append(counts > 2 * noise)
        bases.append(basis)
        columns.append(query.columns)
    first, classes = solution.sites[0].moments, query.label_count
    slots = np.indices([column.width for column in query.by]).reshape(len(query.by), -1)
    hot = np.hstack([np.eye(column.width)[k] for column, k in zip(query.by, slots, strict=True)])
    mean, basis = _standardiser(plan, first, query.by)
    signatures = np.repeat(np.column_stack([np.ones(len(hot)), (hot - mean) @ basis]), classes, 0)
    filled = np.any(sizes, axis=0)
    if filled.sum() < 2:
        raise TooLittleSignal('no two blocks hold enough rows. List fewer columns in "shared".')

    loss = "exponential" if plan.study.loss == "exponential" else "square"
    directions = []
    for k in range(classes)[first.outputs]:
        signs = np.where(np.arange(len(signatures)) % classes == k, 1.0, -1.0)
        crafted = rados.craft(signatures, signs, blocks)[filled]
        directions.append(rados.learn(crafted, signatures.shape[1], loss, plan.study.penalty))
    ends = np.cumsum([1, basis.shape[1], *(each.shape[1] for each in bases)])
    pieces = [
        Fit(own, np.zeros(len(directions)), each @ np.array(directions).T[low:high])
        for own, each, low, high in zip(
            [query.by, *columns], [basis, *bases], ends, ends[1:], strict=False
        )
    ]
    return _as_logits(solution, pieces[0], pieces[1:])


def _standardiser(
    plan: Plan, moments: ClassMoments, columns: Sequence[Encoding]
) -> tuple[Matrix, Matrix]:
    """The slots' means, and (width, features): each slot that varies, at unit variance."""
    slots = slots_of(moments.columns, [column.name for column in columns])
    variance = moments.scatter.diagonal()[slots] / moments.rows
    varies = variance > (1e-6 + 3 * moments.sum_noise) / moments.rows
    for column, span in zip(columns, spans(columns), strict=True):
        varies[span] &= column.name in plan.features
        if varies[span].sum() == 2:  # each is 1 less the other
            varies[span.start + varies[span].argmax()] = False
    return moments.mean[slots], np.eye(len(slots))[:, varies] / np.sqrt(variance[varies])


def _as_logits(solution: Solution, shared: Fit, owns: Sequence[Fit]) -> Solution:
    """Scale the score as if it were normal within each class, its peers' parts independent."""
    first = solution.sites[0].moments
    gaps, variances, middles = np.zeros((3, len(shared.intercept)))
    for number, (site, own) in enumerate(zip(solution.sites, owns, strict=True)):
        moments = site.moments
        weights = (own if number else own + shared).over(moments.columns).weights
        gap = np.einsum("kw,wk->k", moments.gaps, weights)
        gaps += gap
        variances += np.einsum("wk,wk->k", weights, moments.within @ weights)
        middles += np.einsum("kw,wk->k", moments.class_means[moments.outputs], weights) - gap / 2
    scale = np.maximum(gaps, 0) / np.maximum(variances, 1e-300)
    shared, *owns = (replace(piece, weights=piece.weights * scale) for piece in (shared, *owns))
    shared += Fit.constant(log_odds(first.priors) - scale * middles)
    fit = sum(owns, start=shared)
    if solution.joined is None:
        return Solution((replace(solution.sites[0], fit=fit),), fit)
    joined = solution.joined
    rest = (shared - joined.shared) * (1 / max(len(joined.joint), 1))
    pairs = zip(solution.sites, owns, strict=True)
    joint = {site.peers[0]: own + rest for site, own in pairs if site.peers[0] in joined.joint}
    return replace(solution, fit=fit, joined=replace(joined, joint=joint))
