"""The non-negative correction for positive and unlabelled rows."""

from dataclasses import replace

import numpy as np

from suffice_common.queries import Scores
from suffice_coordinator.learning.calibration import ScoreCounts, score_edges
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.mixing import negative_risk
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.estimates import Local
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Method, Round
from suffice_coordinator.methods.sites import Site, pooled
from suffice_coordinator.methods.weak.labels import Labels

BINS = 24


def restrained(
    plan: Plan, site: Site, local: Local, labels: Labels, budget: Budget, share: float
) -> Method[Local]:
    """Draw the logits toward the prior until the negatives' training risk is not negative."""
    if getattr(plan.study.supervision, "correction", None) != "non_negative":
        return local
    edges = score_edges(local.fit, local.moments, BINS)
    query = Scores(
        rho=0,
        rows="training",
        label=site.label,
        columns=local.fit.columns,
        models=(local.fit.linear,),
        edges=edges.tolist(),
    )
    (counts,), _ = pooled((yield Round("checking the risk", site.asks(query, budget, share))))
    scores = ScoreCounts(edges, labels.mixings[site.peers[0]].unmix(counts), np.zeros(2))
    base = log_odds(local.moments.priors)
    for slope in np.linspace(1, 0.05, 20):
        if negative_risk(base + slope * (scores.middles - base), scores.counts[0]) >= 0:
            break
    return replace(local, fit=local.fit * slope + Fit.constant(base * (1 - slope)))
