"""Score each site's model on its held-out rows, to calibrate it and to say how good it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.evaluation import Evaluation, Measured, Range
from suffice_common.protocol import Release
from suffice_common.queries import Query, Scores
from suffice_coordinator.learning.calibration import ScoreCounts, platt, score_edges
from suffice_coordinator.learning.completion import Joined
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.quality import (
    auc_of,
    measure,
    separation,
    separation_of,
    unique_shares,
)
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.estimates import Local, Solution
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Method, Round
from suffice_coordinator.methods.sites import Site, pooled

DOUBT = 0.4  # how far from 1 the slope of a logit that comes from moments alone may be
ASSUMPTIONS = (
    "Low: the other peers add nothing to the best one. High: given the class and the shared "
    "columns, the peers' scores are independent and normal. Both ends allow for the error in the "
    "peers' measured AUC."
)


@dataclass(frozen=True)
class Scored:
    local: Local
    """With its model calibrated."""
    overall: Measured | None
    peers: Mapping[str, Measured]


def score_site(
    plan: Plan, site: Site, local: Local, budget: Budget, share: float
) -> Method[Scored]:
    holdout = plan.study.holdout
    sigma = site.sigma(share, 1)
    rarest = (holdout or 1) * local.moments.counts.min()
    bins = int(np.clip(rarest / (3 * sigma + 1), 10, 60))
    edges = score_edges(local.fit, local.moments, bins)
    asks: list[tuple[str, Query]] = [
        (
            part.name,
            Scores(
                rho=budget.take(part, share),
                rows="held_out" if holdout else "training",
                label=site.label,
                columns=local.fit.columns,
                models=(local.fit.linear,),
                edges=edges.tolist(),
            ),
        )
        for part in site.parts
    ]
    releases = yield Round("scoring held-out rows", asks)

    def counts(releases: Sequence[Release]) -> ScoreCounts:
        (histograms,), noise = pooled(releases)
        classes = len(local.moments.counts)
        if classes == 2:
            return ScoreCounts(edges, histograms, np.full(2, noise))
        others, wrong, right = histograms
        both = np.array([others * (classes - 1), wrong + right])
        return ScoreCounts(
            edges, both, noise * np.array([classes - 1, 2**0.5]), classes, right.sum()
        )

    # Logistic steps calibrate a model on all its training rows, which a tenth cannot better.
    slope, shift = (1.0, 0.0) if local.stepped else platt(counts(releases), DOUBT)
    fit = local.fit * slope + Fit.constant(np.full(len(local.fit.intercept), shift))

    def measured(releases: Sequence[Release]) -> Measured | None:
        return measure(replace(counts(releases), edges=edges * slope + shift)) if holdout else None

    each = {peer: measured([release]) for peer, release in zip(site.peers, releases, strict=True)}
    known = {peer: figures for peer, figures in each.items() if figures}
    return Scored(replace(local, fit=fit), measured(releases), known)


def evaluate(solution: Solution, scored: Sequence[Scored]) -> Evaluation:
    peers = {peer: figures for each in scored for peer, figures in each.peers.items()}
    joined, first = solution.joined, solution.sites[0]
    if joined is None:
        whole = separation(first.moments, solution.fit)
        return Evaluation(
            joint=scored[0].overall if scored else None,
            peers=peers,
            column_adds=_column_adds(first, solution.fit, whole, whole),
        )
    base = separation(first.moments, joined.shared)
    whole = base + _together(joined, list(joined.strengths))
    without = {
        name: base + _together(joined, [other for other in joined.strengths if other != name])
        for name in joined.strengths
    }
    column_adds: dict[str, float] = {}
    for site in reversed(solution.sites):
        column_adds |= _column_adds(site, site.fit, separation(site.moments, site.fit), whole)
    for student in solution.students:
        taught = _column_adds(student, student.fit, joined.strengths[student.peers[0]], whole)
        column_adds = taught | column_adds
    return Evaluation(
        joint_auc=_auc_range(joined, peers),
        peers=peers,
        peer_adds={name: auc_of(whole) - auc_of(rest) for name, rest in without.items()},
        column_adds=column_adds,
    )


def _together(joined: Joined, peers: Sequence[str]) -> float:
    """The separation that these peers' evidence gives between them."""
    common = joined.redundancy
    specific = sum(joined.strengths[p] / (1 - common * joined.strengths[p]) for p in peers)
    return specific / (1 + common * specific)


def _column_adds(site: Local, fit: Fit, own: float, whole: float) -> dict[str, float]:
    shares = unique_shares(site.moments, fit)
    return {name: auc_of(whole) - auc_of(whole - own * share) for name, share in shares.items()}


def _auc_range(joined: Joined, peers: Mapping[str, Measured]) -> Range | None:
    if not peers:
        return None
    strengths = joined.strengths
    best = max(peers, key=lambda peer: strengths.get(peer, 0))
    own, measured = strengths.get(best, 0), peers[best].auc
    likely = separation_of(measured.value) + _together(joined, list(strengths)) - own
    high = auc_of(separation_of(measured.high) + sum(strengths.values()) - own)
    low = min(max(figures.auc.low for figures in peers.values()), high)
    return Range(low=low, likely=max(auc_of(likely), low), high=high, assumptions=ASSUMPTIONS)
