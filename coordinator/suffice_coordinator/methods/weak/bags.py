"""Label proportions at a site: the mean maps, and alternation through the step query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import spans
from suffice_common.errors import TooLittleSignal
from suffice_common.model import Finding
from suffice_common.queries import Scores, Step
from suffice_common.supervision import Proportions
from suffice_common.weightings import Assignment
from suffice_coordinator.learning import proportions as llp
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.mean_operator import logits_along
from suffice_coordinator.learning.moments import ClassMoments, best_totals
from suffice_coordinator.learning.ridge import make_prior
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.census import named_classes
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.sites import Site, pooled, read_moments, read_steps
from suffice_coordinator.methods.weak.labels import Labels

LEAST_WORTH = 3  # labelled rows; below this, not even the sign of an effect is known
SMALL_WORTH = 100
HISTOGRAMS = 0.25  # of a round's budget, for finding where to cut each bag
POINTS = 200_000  # at most, over all bags, to stand for the rows' scores


@dataclass(frozen=True)
class Alternation:
    """The state that a site's stored releases lead to."""

    by_bag: ClassMoments
    bags: llp.Bagged
    estimator: str
    kernel: Matrix
    chains: Sequence[Sequence[llp.Attempt]]
    """Each has its start, then an attempt for each round."""

    @property
    def alternates(self) -> bool:
        return self.estimator.startswith("amm")


def _replay(
    plan: Plan, kind: Proportions, exchanges: Sequence[Exchange], peers: Sequence[str]
) -> Alternation:
    by_bag = read_moments(exchanges, peers)
    shares, covariance = kind.table(named_classes(plan.study)), by_bag.scatter / by_bag.rows
    bags = llp.Bagged(shares, by_bag.counts, by_bag.sums, covariance, by_bag.sum_noise)
    estimator = llp.choose_estimator(bags) if kind.estimator == "auto" else kind.estimator
    kernel = _kernel(plan, by_bag)
    contrasts = llp.first_contrasts(bags, estimator, kind.similarity)
    weights = llp.direction(bags, _possible(contrasts, by_bag, bags), kernel, llp.FIRST_RIDGE)
    chains = llp.starts(bags, (contrasts, weights), kernel, estimator)
    for number, (_, columns, sums, _) in enumerate(read_steps(exchanges, peers, Assignment)):
        labelled = (sums[:, 1:].T - np.outer(by_bag.mean, best_totals(sums, columns))) / bags.rows
        labelled = np.hstack([-labelled, labelled]) if len(sums) == 1 else labelled
        weights = llp.direction(bags, labelled, kernel, llp.LATER_RIDGE)
        chains[number // llp.ROUNDS].append((labelled, weights))
    return Alternation(by_bag, bags, estimator, kernel, chains)


def _kernel(plan: Plan, moments: ClassMoments) -> Matrix:
    """The smooth prior, where every column is expected to add as much variance to the score."""
    root = make_prior(moments.columns, moments.mean, None, plan.left_out(moments.columns)).root
    kernel = root @ root.T
    for span in spans(moments.columns):
        variance = (kernel[span, span] * moments.scatter[span, span]).sum() / moments.rows
        kernel[span, span] /= variance + 0.06  # or a nearly constant column would get huge weights
    return kernel


def _possible(contrasts: Matrix, moments: ClassMoments, bags: llp.Bagged) -> Matrix:
    """Rein in a column that mirrors the bag: it gives a class far over all of a slot's rows."""
    filled, priors = np.clip(moments.mean, 0, 1)[:, None], bags.priors
    low = np.minimum(filled * priors, (1 - filled) * (1 - priors))
    high = np.minimum(filled * (1 - priors), (1 - filled) * priors)
    return np.clip(contrasts, -1.5 * low, 1.5 * high)


def alternate(
    plan: Plan,
    kind: Proportions,
    exchanges: Sequence[Exchange],
    site: Site,
    budget: Budget,
    share: float,
) -> Method[None]:
    """Label each bag's rows by their scores, so as to match its shares, and sum them by label."""
    state = _replay(plan, kind, exchanges, site.peers)
    if not state.alternates or state.bags.worth < LEAST_WORTH:
        return
    rounds = llp.ROUNDS * len(state.chains)
    share /= rounds
    for number in range(rounds):
        state = _replay(plan, kind, exchanges, site.peers) if number else state
        _, last = state.chains[number // llp.ROUNDS][-1]
        weights = llp.sharpened(state.bags, last, state.estimator)
        binary = weights.shape[1] == 2
        weights = np.diff(weights) if binary else weights
        fit = Fit(site.columns, -state.by_bag.mean @ weights, weights)
        if binary:
            logits, mass = yield from _measured_scores(state, fit, site, budget, share * HISTOGRAMS)
        else:
            logits, mass = _drawn_scores(state, fit)
        bag = np.repeat(np.arange(len(mass)), mass.shape[1])
        offsets = llp.bag_offsets(
            logits.reshape(len(bag), -1), bag, mass.ravel(), state.bags.shares
        )
        offsets = np.diff(offsets) if binary else offsets
        step = Step(
            rho=0,
            rows="training",
            label=site.label,
            columns=site.columns,
            weighting=Assignment(model=fit.linear, offsets=offsets.tolist()),
            clip=0.5 if binary else 1,
        )
        spent = share * (1 - HISTOGRAMS * binary)
        yield Round("labelling the bags' rows", site.asks(step, budget, spent))


def _score_moments(state: Alternation, fit: Fit) -> tuple[Matrix, Matrix]:
    """Each bag's mean logits, shrunk for noise, and a root of the covariance within a bag."""
    bags, weights = state.bags, fit.weights
    total = weights.T @ bags.covariance @ weights
    doubt = (bags.noise / bags.sizes) ** 2 * (weights**2).sum()
    means = bags.means @ weights * (total.trace() / (total.trace() + 4 * doubt + 1e-12))[:, None]
    values, vectors = np.linalg.eigh(total - (means.T * bags.trust) @ means)
    return means, vectors * np.sqrt(np.maximum(values, 0.01 * values.max(initial=1e-6)))


def _drawn_scores(state: Alternation, fit: Fit) -> tuple[Matrix, Matrix]:
    """(bags, points, classes) logits and their (bags, points) mass, if each bag is normal."""
    means, root = _score_moments(state, fit)
    count = int(np.clip(POINTS / means.size, 20, 1_000))
    draws = np.random.default_rng(0).normal(size=(count, len(root))) @ root.T
    return means[:, None] + draws, np.ones((len(means), count))


def _measured_scores(
    state: Alternation, fit: Fit, site: Site, budget: Budget, share: float
) -> Method[tuple[Matrix, Matrix]]:
    """Likewise for two classes, from histograms. Where noise drowns one, it is taken as normal."""
    bins = int(np.clip(POINTS / 4 / len(state.bags.sizes), 8, 32 if state.bags.noise else 120))
    middles = np.linspace(-3.5, 3.5, bins) * llp.SHARPNESS
    edges = ((middles[1:] + middles[:-1]) / 2).tolist()
    query = Scores(
        rho=0,
        rows="training",
        label=site.label,
        columns=site.columns,
        models=(fit.linear,),
        edges=edges,
    )
    (counts,), noise = pooled(
        (yield Round("labelling the bags' rows", site.asks(query, budget, share)))
    )
    means, root = _score_moments(state, fit)
    curve = np.exp(-(((middles - means) / root[0, 0]) ** 2) / 2) + 1e-12
    expected = curve / curve.sum(axis=1, keepdims=True) * state.bags.sizes[:, None]
    doubt = (expected / 2) ** 2 + np.maximum(counts**2 - 9 * noise**2, 0) + 1e-9
    mass = np.maximum(expected + doubt / (doubt + noise**2) * (counts - expected), 0)
    return np.tile(np.outer(middles, [0, 1]), (len(mass), 1, 1)), mass


def read_bags(
    plan: Plan, kind: Proportions, exchanges: Sequence[Exchange], peers: Sequence[str]
) -> Labels:
    state, classes = _replay(plan, kind, exchanges, peers), named_classes(plan.study)
    bags = state.bags
    contrasts, scores = llp.best_attempt(bags, state.chains, state.kernel)
    if bags.worth < LEAST_WORTH:
        raise TooLittleSignal(
            f"the bags' shares are too alike: about {bags.rows:,.0f} rows in them say less than "
            f"{LEAST_WORTH} rows with a label would. Use bags whose shares differ more."
        )
    holds = llp.dependence(bags).holds()
    findings = _findings(state, peers, holds)
    trusted = holds and bags.worth >= llp.ENOUGH_ROWS and not state.alternates
    if not trusted and plan.learner == "bags":
        contrasts = llp.borne_out(bags, contrasts, scores)
    moments = state.by_bag.with_contrasts(bags.priors, contrasts)
    if trusted or plan.learner != "bags":
        if not state.alternates:
            moments = replace(moments, sum_noise=bags.noise * bags.mixing.amplification)
            moments = moments.thinned(1 if plan.study.penalty else bags.mixing.dispersion)
        mixings = dict.fromkeys(peers, bags.mixing) if trusted else {}
        return Labels(classes, moments, mixings=mixings, findings=findings)
    intercept, weights = logits_along(scores, bags.covariance, contrasts, bags.priors)
    fit = Fit(moments.columns, intercept - moments.mean @ weights, weights)
    return Labels(classes, moments, fit=fit, findings=findings)


def _findings(state: Alternation, peers: Sequence[str], holds: bool) -> tuple[Finding, ...]:
    bags, found = state.bags, llp.dependence(state.bags)
    where = f"At {', '.join(peers)}"
    notes = {
        "not_validated": f'{where}, the model was learnt from proportions by "{state.estimator}", '
        "and no label has validated it. Test it on a few labelled rows before you rely on it."
    }
    if not holds:
        columns = zip(state.by_bag.columns, spans(state.by_bag.columns), strict=True)
        excess = {c.name: found.unexplained[s].sum() for c, s in columns if not found.holds(s)}
        worst = ", ".join(sorted(excess, key=lambda name: -excess[name])[:5]) or "several columns"
        notes["features_depend_on_bag"] = (
            f"{where}, people of one class differ from bag to bag, most in: {worst}. The model may "
            "have learnt what sets the bags apart, and not the classes."
        )
    elif not found.freedom[1]:
        notes["assumption_untested"] = (
            f"{where}, there are no more bags than classes, so nothing can show whether people of "
            "one class are alike in all bags. The model assumes so. Use finer bags to test that."
        )
    if bags.worth < SMALL_WORTH:
        notes["bags_too_alike"] = (
            f"{where}, the bags' shares are so alike that they say as much as about "
            f"{bags.worth:,.0f} labelled rows. Use bags whose shares differ more."
        )
    return tuple(Finding(code=code, message=message) for code, message in notes.items())
