"""Peers that have the label teach those that do not, through its proportions in bags.

The bags are those of the supervision, or else the signatures of the shared columns. They say
something of a column only if, given the class, it does not depend on the bag. That is seldom so,
and labelled rows are at hand, so a column is used only where a test bears it out.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import Declaration, Encoding, spans, total_width
from suffice_common.errors import suggest
from suffice_common.model import Finding
from suffice_common.queries import Blocks
from suffice_coordinator.learning import proportions as llp
from suffice_coordinator.learning.discriminant import discriminant, first_guess
from suffice_coordinator.learning.fits import Fit, log_odds
from suffice_coordinator.learning.mixing import SLOT_VARIANCE, is_singular
from suffice_coordinator.learning.moments import ClassMoments, best_totals, slots_of
from suffice_coordinator.learning.quality import separation
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.census import Census
from suffice_coordinator.methods.estimates import Local, Solution, prior_for, with_students
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.profile import find_encodings
from suffice_coordinator.methods.rounds import Exchange, Method, Round, together
from suffice_coordinator.methods.sites import Site, ask_moments, pooled, read_moments

SHARES = 0.03  # of a label holder's budget; counts need far less than sums
MOST_VALUES = 300_000  # in a student's sums by bag, each of which costs time to add noise to
LEAST_BAG = 50  # rows in the average bag
# A student's columns may repeat the teacher's, and no release can show how far.
DISCOUNT = 0.5
# The test is weak on small tables, and a column that slips through has its effect inflated.
MOST_SPREAD = 0.5  # the deviation, in logits, of one student's evidence


def _students(plan: Plan) -> list[Part]:
    taught_otherwise = plan.study.key or plan.study.target
    return [] if taught_otherwise else [part for part in plan.parts if not part.labelled]


def within_reach(plan: Plan) -> Plan:
    """Without the peers that nothing could teach, so that they spend no budget."""
    if not _students(plan) or plan.shared or plan.study.supervision.columns:
        return plan
    return replace(plan, parts=tuple(plan.labelled))


def ask_bags(
    plan: Plan, budget: Budget, census: Census, encodings: Mapping[str, Encoding]
) -> Method[None]:
    vertical, sites = plan.study.layout == "vertical", []
    for part in _students(plan):
        own = (n for n in part.features if n in encodings and not (vertical and n in plan.shared))
        if columns := tuple(encodings[name] for name in own):
            sites.append(Site((part,), columns, None, census.rows[part.name]))
    if not sites:
        return
    candidates = yield from _bag_columns(plan, budget, census, encodings)
    most = min(MOST_VALUES / (1 + total_width(site.columns)) for site in sites)
    most = min(most, sum(census.rows[part.name] for part in plan.labelled) / LEAST_BAG)
    by: tuple[Encoding, ...] = ()
    for column in sorted(candidates, key=lambda column: column.width):
        if math.prod(max(c.width - 1, 1) for c in (*by, column)) <= most and len(by) < 8:
            by += (column,)
    if not by:
        return
    teachers = Site(tuple(_teachers(plan)), (), census.label, 0)
    asks = teachers.asks(Blocks(rho=0, label=census.label, by=by), budget, SHARES)
    for site in sites:
        query = Blocks(rho=0, rows="training", by=by, columns=site.columns)
        asks += site.asks(query, budget, 0.7 * budget.left(site.parts[0]))
    yield Round("summing bags", asks)
    if vertical:
        left = [budget.left(site.parts[0]) for site in sites]
        yield from together(
            [ask_moments(s, budget, 0.2 * k, 0.8 * k) for s, k in zip(sites, left, strict=True)]
        )


def _teachers(plan: Plan) -> list[Part]:
    return plan.labelled[: 1 if plan.study.layout == "vertical" else None]


def _bag_columns(
    plan: Plan, budget: Budget, census: Census, encodings: Mapping[str, Encoding]
) -> Method[list[Encoding]]:
    names = plan.study.supervision.columns
    if not names:
        return [encodings[name] for name in plan.shared if name in encodings]
    category = Declaration(kind="category")
    declared = {n: d if (d := plan.declarations[n]).knots or d.levels else category for n in names}
    parts = tuple(replace(part, features=names) for part in plan.parts)
    bags = replace(plan, parts=parts, declarations=declared)
    return list((yield from find_encodings(bags, budget, census.rows)).values())


def taught(
    plan: Plan, exchanges: Sequence[Exchange], solution: Solution
) -> tuple[Solution, list[Finding]]:
    students = [part.name for part in _students(plan)]
    if not students:
        return solution, []
    vertical, used, locals_ = plan.study.layout == "vertical", [], []
    shares = _shares(exchanges, [part.name for part in _teachers(plan)])
    for peers in [(name,) for name in students] if vertical else [tuple(students)]:
        found = _by_bag(exchanges, peers)
        if shares is None or found is None:
            continue
        plain = read_moments(exchanges, peers) if vertical else solution.sites[0].moments
        bags = _bagged(shares, *found, plain)
        names = _borne_out(plan, bags, plain) if bags else []
        if bags and names:
            used += names
            if vertical:
                locals_.append(_student(plan, peers, bags, plain, names))
            else:
                solution = _pooled(plan, solution, bags, names)
    strengths = [separation(local.moments, local.fit) for local in locals_]
    return with_students(solution, locals_, strengths), [_finding(plan, students, used)]


def _by_bag(exchanges: Sequence[Exchange], peers: Sequence[str]) -> tuple[Matrix, float] | None:
    releases = [
        each.release
        for each in exchanges
        if each.peer in peers and isinstance(each.query, Blocks) and each.query.by
    ]
    return pooled(releases) if releases else None


def _shares(exchanges: Sequence[Exchange], teachers: Sequence[str]) -> Matrix | None:
    """(bags, classes), drawn toward the classes' priors in bags that are small beside the noise."""
    if (found := _by_bag(exchanges, teachers)) is None:
        return None
    counts, noise = np.maximum(found[0][:, :, 0], 0), found[1]
    counts += (1 + 3 * noise) * (counts.sum(axis=0) + 1) / (counts.sum() + counts.shape[1])
    return counts / counts.sum(axis=1, keepdims=True)


def _bagged(shares: Matrix, blocks: Matrix, noise: float, plain: ClassMoments) -> llp.Bagged | None:
    """None unless there are enough bags, with shares that differ, to test the assumption on."""
    sizes = best_totals(blocks[:, 0], plain.columns)
    filled = sizes > max(5 * noise, 10)
    if filled.sum() < shares.shape[1] + 2 or is_singular(shares[filled]):
        return None
    covariance = plain.scatter / plain.rows
    return llp.Bagged(shares[filled], sizes[filled], blocks[filled, 0, 1:], covariance, noise)


def _borne_out(plan: Plan, bags: llp.Bagged, plain: ClassMoments) -> list[str]:
    """The columns whose bag means move with the shares, and hardly in any other way."""
    found, left_out = llp.dependence(bags), plan.left_out(plain.columns)
    return [
        column.name
        for column, span in zip(plain.columns, spans(plain.columns), strict=True)
        if found.holds(span) and found.speaks(span) and column.name not in left_out
    ]


def _student(
    plan: Plan, peers: tuple[str, ...], bags: llp.Bagged, plain: ClassMoments, names: Sequence[str]
) -> Local:
    moments = plain.with_contrasts(bags.priors, llp.mean_map(bags)).only(names)
    moments = replace(moments, sum_noise=bags.noise * bags.mixing.amplification)
    moments = moments.thinned(bags.mixing.dispersion)
    evidence = discriminant(moments, prior_for(plan, moments)) - Fit.constant(log_odds(bags.priors))
    spread = np.sqrt((evidence.weights * (moments.scatter @ evidence.weights)).sum() / moments.rows)
    return Local(peers, moments, evidence * min(DISCOUNT, MOST_SPREAD / (float(spread) + 1e-12)))


def _pooled(plan: Plan, solution: Solution, bags: llp.Bagged, names: Sequence[str]) -> Solution:
    """Average the two estimates of the class means by their precision, and move the model so."""
    (site,) = solution.sites
    ours, slots = site.moments, slots_of(site.moments.columns, names)
    noisy = (bags.noise * bags.mixing.amplification / bags.rows) ** 2
    our_doubt = SLOT_VARIANCE / ours.rows + (ours.sum_noise / ours.rows) ** 2
    trust = our_doubt / (our_doubt + SLOT_VARIANCE / bags.worth + noisy)
    contrasts, theirs = ours.contrasts / ours.rows, llp.mean_map(bags)[slots]
    # Errors in the shares stretch the mean map as a whole, so its length is taken from the labels.
    theirs *= (theirs * contrasts[slots]).sum(axis=0) / ((theirs**2).sum(axis=0) + 1e-300)
    contrasts[slots] += trust * (theirs - contrasts[slots])
    both, prior = ours.with_contrasts(ours.priors, contrasts), prior_for(plan, ours)
    fit = site.fit + first_guess(both, prior)[0] - first_guess(ours, prior)[0]
    return Solution((replace(site, fit=fit, errors=None),), fit)


def _finding(plan: Plan, students: Sequence[str], used: Sequence[str]) -> Finding:
    bags = plan.study.supervision.columns or plan.shared
    label = plan.study.label
    offered = (name for p in plan.parts if p.name in students for name in p.dataset.columns)
    lacking = f'"{label}" is missing at {", ".join(students)}.{suggest(label, offered)}'
    key = ' A "key" would teach far more.' if plan.study.layout == "vertical" else ""
    if not bags:
        message = f"{lacking} With no shared column and no key, nothing there could be used.{key}"
        return Finding(code="unlabelled_peers_unused", message=message)
    lacking += f" Its proportions by {', '.join(bags)} stood in for it."
    if not used:
        message = f"{lacking} No column there passed the test for using them.{key}"
        return Finding(code="unlabelled_peers_unused", message=message)
    message = f"{lacking} These columns passed the test for using them: {', '.join(used)}. No "
    return Finding(
        code="taught_by_proportions", message=f"{message}label validates that part.{key}"
    )
