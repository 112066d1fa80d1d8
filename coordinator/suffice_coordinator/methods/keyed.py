"""Use a weak identifier: to teach peers without the label, or to align those that have it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import Encoding
from suffice_common.evaluation import Evaluation
from suffice_common.model import Finding
from suffice_common.protocol import Release
from suffice_common.queries import Buckets, Query
from suffice_common.weightings import Hashing, Residual
from suffice_coordinator.learning import relay
from suffice_coordinator.learning.completion import Joined, Own, own_part
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.quality import auc_of, separation_of
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.census import Census
from suffice_coordinator.methods.estimates import Local, Solution, with_students
from suffice_coordinator.methods.keyed_links import Links, hashing_for, relay_step
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round, together
from suffice_coordinator.methods.sites import Site, ask_moments, read_moments

NOISY_ROWS = 4  # to a bucket, for each output: fewer would leave the noise as it is
CHECK_ROWS = 50  # to a bucket, where only the buckets' variance is wanted
EXACT_TURNS = 4  # each one averages out more strangers, and releases one more sum for 20 rows


@dataclass(frozen=True)
class Keyed:
    solution: Solution
    links: Links | None = None
    gained: float = 0.0
    """The squared separation between the classes that the key added."""
    findings: list[Finding] = field(default_factory=list)

    def reported(self, evaluation: Evaluation) -> Evaluation:
        if self.links is None:
            return evaluation
        whole = separation_of(evaluation.joint_auc.likely) if evaluation.joint_auc else self.gained
        overlaps = {p: max(each.values(), default=0.0) for p, each in self.links.overlaps.items()}
        adds = auc_of(whole) - auc_of(whole - self.gained)
        return evaluation.model_copy(update={"key_adds": adds, "key_overlap": overlaps})


def use_key(
    plan: Plan,
    budget: Budget,
    census: Census,
    encodings: Mapping[str, Encoding],
    exchanges: Sequence[Exchange],
    links: Links,
    solution: Solution,
) -> Method[Keyed]:
    if not plan.study.key or solution.joined is None:
        return Keyed(solution)
    keyed = Keyed(solution)
    if links.teacher:
        shared = solution.joined.shared.columns
        sites = [
            Site((p,), tuple(encodings[n] for n in p.features if n in encodings), None, rows)
            for p in plan.parts
            if links.overlaps.get(p.name) and (rows := census.rows[p.name])
        ]
        if sites := [site for site in sites if len(site.columns) > len(shared)]:
            yield from together([ask_moments(site, budget, 0.05, 0.25) for site in sites])
            keyed = yield from _teach(plan, budget, census, exchanges, links, solution, sites)
    elif any(links.overlaps.values()):
        keyed = yield from _align(plan, budget, census, links, solution, solution.joined)
    strangers = [name for name, sources in links.overlaps.items() if not sources]
    finding = Finding(
        code="key_never_agrees",
        message=f"The key ({', '.join(plan.study.key)}) shows no people in common with other peers "
        f"at: {', '.join(strangers)}. It was not used there. Check that they write it alike, or "
        "that the tables are large enough for the noise.",
    )
    return replace(keyed, links=links, findings=keyed.findings + [finding] * bool(strangers))


def _per_bucket(links: Links, outputs: int) -> float:
    """More buckets than twice the distinct keys would only hold noise."""
    return max(NOISY_ROWS * outputs, links.crowding / 2)


def _tied(names: Sequence[str]) -> list[Finding]:
    message = (
        f"At {', '.join(names)}, people who share a key are alike, so bucket sums would mistake "
        "a trait of the group for one of the person. The key was not used there. Add a column to "
        "it that tells people apart, such as a birth date."
    )
    return [Finding(code="key_tied_to_outcome", message=message)] if names else []


def _is_tied(sums: Release, rows: float, variance: float, links: Links) -> bool:
    """Whether a crowded key's bucket sums vary more than independent rows of `variance` would.

    Rows are centred on a noisy estimate, so all share an offset. It adds up in full buckets as a
    trait of their group would, but says nothing of the key, and is taken out.
    """
    if links.crowding == 1:
        return False
    buckets = sums.values.shape[1]
    expected = rows * variance / buckets + 1e-12
    offset = np.mean((sums.values.sum(axis=1) / rows) ** 2)
    from_sizes = offset * links.crowding * rows / buckets
    excess = (sums.values.var(axis=1).mean() - sums.sigma**2 - from_sizes) / expected
    doubt = 2 * links.crowding / rows + 2 * (1 + sums.sigma**2 / expected) ** 2 / buckets
    return bool(excess > 1.2 + 2 * math.sqrt(doubt))


def _score_buckets(
    local: Local, weights: Matrix, label: Encoding | None, hashing: Hashing, rho: float
) -> tuple[Buckets, float, float]:
    """Buckets of a score less its class's mean; the factor for the answer; a row's variance."""
    moments = local.moments
    variance = max(float((weights * (moments.within @ weights)).sum()), 1e-6)
    # A normal value clipped at 1.4 deviations keeps 84% of its covariance with anything.
    reach, kept = (1.4, 0.84) if rho else (2.5, 0.99)
    score = Fit(moments.columns, np.zeros(weights.shape[1]), weights / math.sqrt(variance))
    centres = (moments.class_means @ score.weights).tolist()
    weighting = Residual(model=score.linear, targets=centres, link="identity")
    query = Buckets(
        rho=rho,
        label=label,
        hashing=hashing,
        columns=moments.columns,
        weighting=weighting,
        clip=reach,
    )
    return query, -math.sqrt(variance) / kept, variance / weights.shape[1]


def _teach(
    plan: Plan,
    budget: Budget,
    census: Census,
    exchanges: Sequence[Exchange],
    links: Links,
    solution: Solution,
    sites: Sequence[Site],
) -> Method[Keyed]:
    """The teacher releases its residuals by bucket; each student relates its columns to them."""
    teacher, part, exact = solution.sites[0], plan.labelled[0], plan.study.exact
    moments, rows, outputs = teacher.moments, census.rows[part.name], len(teacher.fit.intercept)
    residuals = relay.residuals_of(moments, teacher.fit, noisy=not exact)
    targets = (np.eye(len(moments.counts))[:, moments.outputs] + residuals.shift).tolist()
    turns = range(1, 1 + (EXACT_TURNS if exact else 1))
    hashings = [
        hashing_for(plan, rows, _per_bucket(links, outputs), outputs, turn) for turn in turns
    ]
    query = Buckets(
        rho=budget.take(part, 1),
        label=census.label,
        hashing=hashings[0],
        columns=moments.columns,
        weighting=Residual(model=teacher.fit.linear, targets=targets),
        clip=residuals.clip,
    )
    asks = [(part.name, query.model_copy(update={"hashing": each})) for each in hashings]
    released = yield Round("teaching through the key", asks)
    if _is_tied(released[0], rows, residuals.clipped_variance, links):
        return Keyed(solution, findings=_tied([part.name]))

    shared = len(solution.joined.shared.columns) if solution.joined else 0

    def learn(site: Site) -> Method[tuple[Local, float] | None]:
        (student,), own = site.parts, read_moments(exchanges, site.peers)
        rho = budget.take(student, 0.8 * budget.left(student))
        steps = [
            relay_step(hashing, sums.values, links.crowding, rho, None, site.columns)
            for hashing, sums in zip(hashings, released, strict=True)
        ]
        answers = yield Round("teaching through the key", [(student.name, s[0]) for s in steps])
        scale = own.rows / (site.rows * links.overlaps[student.name][part.name] * residuals.kept)
        sums = np.mean([s[1] * a.values.T for s, a in zip(steps, answers, strict=True)], axis=0)
        # Dealing the keys anew averages out strangers, but not those who share the same key.
        spread = (
            steps[0][2] / len(steps)
            + (links.crowding - 1 / len(steps)) * residuals.clipped_variance
        )
        relayed = relay.Relayed(
            scale * (sums[1:] - np.outer(own.mean, sums[0])),
            spread=scale**2 * spread * site.rows / own.rows,
            noise=scale * steps[0][1] * answers[0].sigma,
        )
        priors = moments.priors[moments.outputs]
        fit, strength = relay.taught_evidence(own, shared, relayed, residuals, priors)
        local = Local((student.name,), own, fit)
        if links.crowding > 1 and fit.weights.any():
            rho = budget.take(student, 1)
            coarse = hashing_for(plan, site.rows, CHECK_ROWS, outputs, turn=1)
            check, _, _ = _score_buckets(local, fit.weights, None, coarse, rho)
            (spreads,) = yield Round("teaching through the key", [(student.name, check)])
            if _is_tied(spreads, site.rows, 1 / outputs, links):
                return None
        return local, strength

    results = yield from together([learn(site) for site in sites])
    tied = [site.peers[0] for site, result in zip(sites, results, strict=True) if result is None]
    taught = [result for result in results if result and result[0].fit.weights.any()]
    strengths = [strength for _, strength in taught]
    solution = with_students(solution, [local for local, _ in taught], strengths)
    return Keyed(solution, gained=sum(strengths), findings=_tied(tied))


def _align(
    plan: Plan, budget: Budget, census: Census, links: Links, solution: Solution, joined: Joined
) -> Method[Keyed]:
    """Each peer releases its evidence by bucket, and sheds what the others' already says."""
    parts = [part for part in plan.parts if part.name in joined.joint]
    sites = {site.peers[0]: site for site in solution.sites}
    owns = {p.name: own_part(sites[p.name].moments, len(joined.shared.columns)) for p in parts}
    joint, outputs, gained = dict(joined.joint), len(joined.shared.intercept), 0.0
    rows = min(census.rows[part.name] for part in plan.parts)
    for turn in range(1, 1 + (EXACT_TURNS if plan.study.exact else 1)):
        hashing = hashing_for(plan, rows, _per_bucket(links, outputs), outputs, turn)
        queries = {}
        for part in parts:
            weights = _own_weights(owns[part.name], joint[part.name])
            net = np.vstack([-owns[part.name].regression @ weights, weights])
            rho = budget.take(part, 0.7 * budget.left(part))
            queries[part.name] = _score_buckets(sites[part.name], net, census.label, hashing, rho)
        asks: list[tuple[str, Query]] = [(name, each[0]) for name, each in queries.items()]
        released = dict(zip(queries, (yield Round("aligning by the key", asks)), strict=True))
        if tied := [
            n for n, r in released.items() if _is_tied(r, census.rows[n], 1 / outputs, links)
        ]:
            return Keyed(solution, findings=_tied(tied))
        sums = {
            name: (queries[name][1] * r.values, queries[name][2]) for name, r in released.items()
        }
        learners = [part for part in parts if set(links.overlaps[part.name]) & set(sums)]
        steps = yield from together(
            [
                _correct(part, budget, census, links, hashing, sums, owns[part.name], joined, joint)
                for part in learners
            ]
        )
        for part, (step, length) in zip(learners, steps, strict=True):
            joint[part.name] += step
            gained += length
    joined = replace(joined, joint=joint)
    return Keyed(replace(solution, fit=joined.fit, joined=joined), gained=gained)


def _own_weights(own: Own, evidence: Fit) -> Matrix:
    return evidence.over(own.moments.columns).weights[len(own.regression) :]


def _correct(
    part: Part,
    budget: Budget,
    census: Census,
    links: Links,
    hashing: Hashing,
    sums: Mapping[str, tuple[Matrix, float]],
    own: Own,
    joined: Joined,
    joint: Mapping[str, Fit],
) -> Method[tuple[Fit, float]]:
    """One peer's step. `sums` has each peer's evidence by bucket, and its variance in one row."""
    name, moments = part.name, own.moments
    overlaps = {peer: share for peer, share in links.overlaps[name].items() if peer in sums}
    others = np.sum([sums[peer][0] / share for peer, share in overlaps.items()], axis=0)
    heard = sum(sums[peer][1] for peer in overlaps)
    columns = (*moments.columns, census.label)
    step, factor, variance = relay_step(
        hashing, others, links.crowding, budget.take(part, 1), census.label, columns
    )
    (answer,) = yield Round("aligning by the key", [(name, step)])
    scale = factor * moments.rows / census.rows[name]
    products, by_class = np.split(scale * answer.values.T[1:-1], [len(moments.mean)])
    products -= moments.class_means.T @ by_class
    cut = len(own.regression)
    shared_with_others = products[cut:] - own.regression.T @ products[:cut]

    # Toward peers that the key does not reach, the redundancy that was assumed still stands.
    unheard = 1 - heard / sum(each[1] for peer, each in sums.items() if peer != name)
    alone, first = (_own_weights(own, fits[name]) for fits in (joined.alone, joined.joint))
    target = alone - unheard * (alone - first) - _own_weights(own, joint[name])
    relayed = relay.Relayed(
        moments.rows * own.covariance @ target - shared_with_others,
        spread=variance + (links.crowding - 1) * heard,
        noise=scale * answer.sigma,
    )
    return relay.correction(own, joint[name], relayed, size=math.sqrt(heard))
