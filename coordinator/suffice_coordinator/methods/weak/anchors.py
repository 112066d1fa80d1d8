"""Estimate noise rates or a prior from the labels of the rows that score highest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.errors import TooLittleSignal
from suffice_common.model import Finding
from suffice_common.queries import Scores
from suffice_common.supervision import Noisy, PositiveUnlabeled, Supervision
from suffice_coordinator.learning import mixing
from suffice_coordinator.learning.discriminant import first_guess
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.ridge import make_prior
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled, read_moments, site_peers

EDGES = tuple(np.linspace(-1, 4, 34).round(3).tolist())  # in deviations from the mean score


def is_estimated(kind: Supervision) -> bool:
    return "estimate" in (getattr(kind, "transition", None), getattr(kind, "prior", None))


def ask_anchors(
    plan: Plan, exchanges: Sequence[Exchange], site: Site, budget: Budget, share: float
) -> Method[None]:
    """Histograms, by observed label, of how likely each row seems to get each label."""
    moments, marked = read_moments(exchanges, site.peers), plan.study.supervision.kind != "noisy"
    if marked:
        sides = np.array([[1, 0, 1], [0, 1, 0]])
        moments = replace(moments, counts=sides @ moments.counts, sums=sides @ moments.sums)
    weights = first_guess(moments, make_prior(moments.columns, moments.mean, None))[0].weights
    if weights.shape[1] > 1:
        weights = weights - weights.mean(axis=1, keepdims=True)
    elif not marked:
        weights = np.hstack([-weights, weights])
    spread = np.sqrt((weights * (moments.scatter @ weights)).sum(axis=0) / moments.rows) + 1e-9
    fits = [Fit(moments.columns, -moments.mean @ w, w) for w in (weights / spread).T[:, :, None]]
    queries = [
        Scores(
            rho=0,
            rows="training",
            label=site.label,
            columns=site.columns,
            models=(fit.linear,),
            edges=EDGES,
        )
        for fit in fits
    ]
    asks = [ask for query in queries for ask in site.asks(query, budget, share / len(queries))]
    yield Round("estimating the labels' noise", asks)


def with_estimates(plan: Plan, exchanges: Sequence[Exchange]) -> tuple[Plan, list[Finding]]:
    """The plan, with what the histograms say in place of "estimate"."""
    kind = plan.study.supervision
    if not is_estimated(kind):
        return plan, []
    rated = kind.peers if isinstance(kind, Noisy) else {}
    sites = [[peer for peer in peers if peer not in rated] for peers in site_peers(plan)]
    found = [_anchors(exchanges, peers) for peers in sites if peers]
    if not found:
        return plan, []
    groups, marked, _ = found[0]
    if isinstance(kind, PositiveUnlabeled):
        frequency = max(shares[0, 1] for _, _, shares in found)
        prior = mixing.prior_from_marks(marked, frequency, together=kind.sampled == "together")
        kind, told = kind.model_copy(update={"prior": prior}), f"the prior is {prior:.3f}"
    else:
        # Each site's anchors hold some rows of other classes, so the purest come closest.
        rows = np.array([shares for _, _, shares in found])
        transition = rows[rows.diagonal(0, 1, 2).argmax(axis=0), np.arange(len(groups))]
        if mixing.is_singular(transition):
            raise TooLittleSignal(
                "the columns tell the labels apart too poorly to estimate how often they are "
                'wrong. Give the "transition".'
            )
        named = [dict(zip(groups, row, strict=True)) for row in transition.tolist()]
        kind = kind.model_copy(update={"transition": dict(zip(groups, named, strict=True))})
        kept = (
            f'"{name}" {share:.0%}'
            for name, share in zip(groups, transition.diagonal(), strict=True)
        )
        told = f"each class keeps its label this often: {', '.join(kept)}"
    message = (
        f"By the rows that score highest, {told}. That takes those rows to be of one class for "
        "certain. If they are not, the probabilities are too extreme. Refit with a known figure."
    )
    study = plan.study.model_copy(update={"supervision": kind})
    return replace(plan, study=study), [Finding(code="estimated_supervision", message=message)]


def _anchors(
    exchanges: Sequence[Exchange], peers: Sequence[str]
) -> tuple[Sequence[str], float, Matrix]:
    """The groups; the second one's share of all rows; and (models, groups) shares of anchors."""
    asked = [
        [
            e
            for e in exchanges
            if e.peer == peer and isinstance(e.query, Scores) and e.query.edges == EDGES
        ]
        for peer in peers
    ]
    histograms = [pooled([each.release for each in model]) for model in zip(*asked, strict=True)]
    query = asked[0][0].query
    groups = query.label.levels if isinstance(query, Scores) and query.label else ()
    sizes = read_moments(exchanges, peers).counts
    shares = np.array([mixing.anchor_shares(counts[0], noise) for counts, noise in histograms])
    return groups, float(sizes[1] / sizes.sum()), shares
