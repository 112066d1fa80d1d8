"""Score each site's model on its held-out rows, to calibrate it and to say how good it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.evaluation import Evaluation, Measured, Range
from suffice_common.queries import Scores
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
from suffice_coordinator.learning.shift import Weights
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.estimates import Local, Solution
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Method, Round
from suffice_coordinator.methods.sites import Site, pooled
from suffice_coordinator.methods.weak.labels import Labels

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
    plan: Plan,
    site: Site,
    local: Local,
    labels: Labels,
    budget: Budget,
    share: float,
    weights: Weights | None = None,
) -> Method[Scored]:
    """With `weights`, the held-out rows stand for another population."""
    holdout, classes = plan.study.holdout, len(local.moments.counts)
    # With more than two classes, the histograms do not keep the observed labels apart.
    if not labels.mixings or (classes > 2 and not labels.clean):
        return Scored(local, None, {})
    thin, gain = labels.moments.dispersion, max(m.amplification for m in labels.mixings.values())
    if weights:
        thin, gain = weights.dispersion, weights.importance.most
    sigma = site.sigma(share, 1) * gain / thin
    moments = local.moments if weights else labels.moments
    rarest = (holdout or 1) * moments.counts.min()
    bins = int(np.clip(rarest / (3 * sigma + 1), 10, 60))
    edges = score_edges(local.fit, moments, bins)
    query = Scores(
        rho=0,
        rows="held_out" if holdout else "training",
        label=site.label,
        columns=local.fit.columns,
        models=(local.fit.linear,),
        edges=edges.tolist(),
        importance=weights.importance if weights else None,
    )
    answers = yield Round("scoring held-out rows", site.asks(query, budget, share))
    releases = dict(zip(site.peers, answers, strict=True))

    def counts(peers: Sequence[str]) -> ScoreCounts:
        if classes == 2:
            unmixed = np.sum([labels.mixings[p].unmix(releases[p].values[0]) for p in peers], 0)
            noises = np.array([labels.mixings[p].gain * releases[p].sigma for p in peers])
            return ScoreCounts(edges, unmixed / thin, np.linalg.norm(noises, axis=0) / thin)
        (histograms,), noise = pooled([releases[peer] for peer in peers])
        (others, wrong, right), noise = histograms / thin, noise / thin
        both = np.array([others * (classes - 1), wrong + right])
        return ScoreCounts(
            edges, both, noise * np.array([classes - 1, 2**0.5]), classes, right.sum()
        )

    # Logistic steps calibrate a model on all its training rows, which a tenth cannot better.
    slope, shift = (1.0, 0.0) if local.stepped else platt(counts(site.peers), DOUBT)
    fit = local.fit * slope + Fit.constant(np.full(len(local.fit.intercept), shift))

    def measured(peers: Sequence[str]) -> Measured | None:
        return measure(replace(counts(peers), edges=edges * slope + shift)) if holdout else None

    each = {peer: measured([peer]) for peer in site.peers if len(site.peers) == 1 or labels.by_peer}
    known = {peer: figures for peer, figures in each.items() if figures}
    return Scored(replace(local, fit=fit), measured(site.peers), known)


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
