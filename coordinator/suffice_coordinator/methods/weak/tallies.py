"""Labels of the kinds where a row counts toward several classes: candidates and confidences."""

import math
from collections.abc import Sequence

import numpy as np

from suffice_common.cells import level_key
from suffice_common.errors import InvalidStudy
from suffice_common.queries import Step
from suffice_common.study import Study
from suffice_common.supervision import Partial, SingleClassConfidence
from suffice_common.weightings import (
    Candidates,
    Confidences,
    Logistic,
    Posterior,
    Reweighted,
    Tally,
)
from suffice_coordinator.learning import mixing
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import best_totals
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.census import named_classes
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import (
    Site,
    group_sums,
    moments_of,
    pooled,
    read_moments,
    read_steps,
)
from suffice_coordinator.methods.weak.labels import Labels


def ask_tallies(
    study: Study, site: Site, classes: tuple[str, ...], budget: Budget, share: float
) -> Method[None]:
    kind = study.supervision
    source: Candidates | Confidences
    if isinstance(kind, Partial):
        source = Candidates(name=study.label, classes=classes, separator=kind.separator)
        clip = math.sqrt(len(classes)) / 2
    else:
        own, names = 1, kind.columns
        if isinstance(kind, SingleClassConfidence):
            own = list(map(level_key, classes)).index(level_key(kind.observed))
            columns = {level_key(name): column for name, column in kind.confidences.items()}
            names = tuple(columns[level_key(name)] for name in classes)
        most = mixing.most_weight(site.rows, site.sigma(share, 1 + len(site.columns)))
        source, clip = Confidences(names=names, own=own, most=most), math.hypot(1, most)
    step = Step(
        rho=0, rows="training", columns=site.columns, weighting=Tally(source=source), clip=clip
    )
    yield Round("summing moments", site.asks(step, budget, share))


def read_tallies(plan: Plan, exchanges: Sequence[Exchange], peers: Sequence[str]) -> Labels:
    ((tally, columns, sums, noise),) = read_steps(exchanges, peers, Tally)
    source, exact = tally.source, plan.study.exact
    if isinstance(source, Confidences):
        plain = read_moments(exchanges, peers)
        counts = np.maximum(best_totals(sums, columns), 1e-6)
        _check_usable(source, float(counts[source.own]), plain.rows, noise)
        if noise:
            # The own class's weights are all 1, so the plain sums have them with far less noise.
            sums[source.own] = np.append(plain.rows, plain.sums[0])
            centring = np.eye(len(counts)) - counts / counts.sum()
            share = np.linalg.norm(np.delete(centring, source.own, 0)) / np.linalg.norm(centring)
            noise = math.hypot(noise * share, plain.sum_noise)
        # The mean square weight is not released. This is it when weights spread as they usually do.
        dispersion = 1 if plan.study.penalty else max(source.most / 10, 1)
        moments = plain.reweighted(sums, noise).thinned(dispersion)

        def reweigh(peer: str, fit: Fit) -> tuple[Logistic, float]:
            # A row that stands for many has a low chance of its own class, so a short residual.
            clip = 3 * (1 + source.most) if exact else 1 + math.sqrt(source.most)
            return Reweighted(model=fit.linear, source=source, curvature=1), clip

        return Labels(named_classes(plan.study), moments, reweigh)

    (whole,), whole_noise = pooled([group_sums(exchanges, peer)[1] for peer in peers])
    listed, rows = sums + whole / 2, max(float(best_totals(whole, columns)[0]), 1)
    size = float(best_totals(listed, columns).sum()) / rows
    mixed = mixing.candidate_mixing(len(listed), size)
    other = mixed.transition[0, 1]
    noise = math.hypot(noise / (1 - other), whole_noise / len(listed))
    moments = moments_of(exchanges, peers, mixing.candidate_classes(listed, whole[0], size), noise)
    dispersion = 1 if plan.study.penalty else 1 + (len(listed) - 1) * other / (1 - other)

    def narrow(peer: str, fit: Fit) -> tuple[Logistic, float]:
        weighting = Posterior(model=fit.linear, likelihoods=source, curvature=1)
        return weighting, 2 if exact else 1

    return Labels(source.classes, moments.thinned(dispersion), narrow)


def _check_usable(source: Confidences, usable: float, rows: float, noise: float) -> None:
    if usable < rows / 2 - 3 * noise:
        raise InvalidStudy(
            f'most rows have no number from 0 to 1 in "{", ".join(source.names)}". Write a '
            'confidence of 85% as 0.85, or change "supervision".'
        )
