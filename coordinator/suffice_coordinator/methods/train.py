"""A study from start to end, and solving it again from what it released."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from suffice_common.encoding import Encoding
from suffice_common.errors import TooLittleSignal
from suffice_common.model import Finding, ModelFile
from suffice_common.study import Refit
from suffice_common.weightings import Assignment, Posterior, Residual, Reweighted
from suffice_coordinator.learning.shift import Weights
from suffice_coordinator.methods import estimates, keyed, margins, rado, shift
from suffice_coordinator.methods.budget import Budget, Shares, share_for
from suffice_coordinator.methods.census import Census, take_census
from suffice_coordinator.methods.descent import descend
from suffice_coordinator.methods.keyed_links import try_key
from suffice_coordinator.methods.model_file import model_file
from suffice_coordinator.methods.narrowing import narrowed
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.profile import find_encodings
from suffice_coordinator.methods.rounds import Exchange, Method, recorded, together
from suffice_coordinator.methods.scoring import Scored, evaluate, score_site
from suffice_coordinator.methods.shift_look import as_one_look, first_look, look_again
from suffice_coordinator.methods.sites import Site, site_peers, without_steps
from suffice_coordinator.methods.soundness import check_labels
from suffice_coordinator.methods.weak import teaching
from suffice_coordinator.methods.weak.anchors import with_estimates
from suffice_coordinator.methods.weak.groups import grouping
from suffice_coordinator.methods.weak.labels import Labels
from suffice_coordinator.methods.weak.restraint import restrained
from suffice_coordinator.methods.weak.stages import ask_labels, read_labels, trial_share

STEPS = 5  # more divide the budget further and gain little
QUIET_STEPS = 8  # several classes converge more slowly, which shows where the noise is slight
SHARED_STEPS = 2
SCORING = (0.02, 0.07)  # the least and the most to spend on held-out scores


def train(plan: Plan) -> Method[ModelFile]:
    exchanges: list[Exchange] = []
    return recorded(_train(plan, exchanges), exchanges)


def _train(asked: Plan, exchanges: list[Exchange]) -> Method[ModelFile]:
    plan, budget, by_rados = (
        teaching.within_reach(asked),
        Budget(asked),
        asked.study.method == "rado",
    )
    census = yield from take_census(plan, budget)
    encodings = yield from find_encodings(plan, budget, census.rows, linear=by_rados)
    sites, classes = _sites(plan, census, encodings), census.label.levels
    key = yield from try_key(plan, budget, census)
    yield from teaching.ask_bags(plan, budget, census, encodings)
    pairs = [(s, _shares(plan, s, len(classes), budget, key.share(s.peers[0]))) for s in sites]
    asking = [
        ask_labels(plan, exchanges, site, classes, budget, first_look(plan, s)) for site, s in pairs
    ]
    yield from together([*asking, shift.ask_target(plan, budget, census, sites[0])])
    pairs[0] = sites[0], (yield from look_again(plan, exchanges, budget, *pairs[0]))
    plan, estimated = with_estimates(plan, exchanges)
    labels = read_labels(plan, as_one_look(plan, exchanges))
    findings = [*census.findings, *_unused(plan, encodings), *estimated]
    findings += check_labels(plan, labels)
    target = shift.read_target(plan, exchanges, labels)
    pairs = [(site, shift.leave_room(plan, target, site, s)) for site, s in pairs]

    if by_rados:
        yield from together([rado.ask_blocks(plan, site, budget, s.rest) for site, s in pairs])
    else:
        yield from _descend(plan, exchanges, budget, pairs, list(labels.values()))
    solution = estimates.solve(plan, exchanges, labels)
    if by_rados and not solution.joined:
        solution = rado.with_rados(plan, exchanges, solution)
    yield from shift.ask_weighted(plan, exchanges, target, solution, budget, *pairs[0])
    adapted = shift.adapt(plan, exchanges, target, solution)
    adapted = adapted.measurable(plan.study.holdout, *pairs[0])
    scored = yield from together(
        [
            _score(plan, site, own, labels[own.peers], budget, s.scoring, adapted.weights)
            for (site, s), own in zip(pairs, adapted.solution.sites, strict=True)
        ]
    )
    shared = solution.joined.shared if solution.joined else None
    solution = estimates.assemble(plan, [each.local for each in scored], shared)
    solution, taught = teaching.taught(asked, exchanges, solution)
    used = yield from keyed.use_key(plan, budget, census, encodings, exchanges, key, solution)
    solution, findings = used.solution, findings + taught + used.findings
    evaluation = used.reported(evaluate(solution, scored))
    if by_rados and solution.joined:
        solution = rado.with_rados(plan, exchanges, solution)
        evaluation = evaluation.model_copy(update={"joint_auc": None})
    solution = estimates.in_population(solution, labels[solution.sites[0].peers].population)
    solution, evaluation, findings = adapted.finish(solution, evaluation, findings)
    found = plan.study.supervision if estimated else None
    return model_file(asked, exchanges, classes, solution, evaluation, findings, found)


def refit(plan: Plan, stored: Sequence[Exchange], changes: Refit) -> ModelFile:
    """No peer is asked. The gradients serve as a quadratic picture of the loss near the model."""
    asked, exchanges = narrowed(plan, changes), as_one_look(plan, stored)
    narrow, estimated = with_estimates(asked, exchanges)
    original = with_estimates(plan, exchanges)[0].study.supervision
    changed = narrow.study.supervision != original
    # These steps read the labels as the first supervision did.
    kept = (
        without_steps(exchanges, Residual, Posterior, Reweighted, Assignment)
        if changed
        else exchanges
    )
    labels = read_labels(narrow, kept)
    solution = estimates.solve(narrow, kept, labels)
    if changed and narrow.learner == "logistic":
        first = replace(narrow, study=narrow.study.model_copy(update={"supervision": original}))
        old = read_labels(first, exchanges)
        stepped, before = (estimates.solve(first, each, old) for each in (exchanges, kept))
        solution = estimates.moved(narrow, stepped, before, solution)
    adapted = shift.adapt(narrow, exchanges, shift.read_target(narrow, exchanges, labels), solution)
    solution, taught = teaching.taught(narrow, exchanges, adapted.solution)
    evaluation, leading = evaluate(solution, []), labels[solution.sites[0].peers]
    if plan.study.method == "rado":
        solution = rado.with_rados(narrow, exchanges, solution)
    note = Finding(
        code="refitted",
        message="Solved again from stored releases. Calibration, held-out figures and the use of "
        "a key belonged to the first model and do not carry over.",
    )
    findings = [note, *estimated, *(f for each in labels.values() for f in each.findings), *taught]
    solution = estimates.in_population(solution, leading.population)
    solution, evaluation, findings = adapted.finish(solution, evaluation, findings)
    found = narrow.study.supervision if estimated else None
    return model_file(asked, stored, leading.classes, solution, evaluation, findings, found)


def _sites(plan: Plan, census: Census, encodings: Mapping[str, Encoding]) -> list[Site]:
    sites = []
    for peers in site_peers(plan):
        parts = tuple(part for part in plan.parts if part.name in peers)
        columns = tuple(encodings[name] for name in parts[0].features if name in encodings)
        rows = sum(census.rows[peer] for peer in peers)
        if not columns:
            raise TooLittleSignal(
                f'no column of peer "{peers[0]}" has a level or a range of numbers that enough of '
                f'its {rows:,.0f} rows share. Add rows, raise the epsilon, or declare "columns".'
            )
        sites.append(Site(parts, columns, grouping(plan.study, census.label.levels), rows))
    return sites


def _shares(plan: Plan, site: Site, classes: int, budget: Budget, for_key: float) -> Shares:
    held_out = site.rows * (plan.study.holdout or 1) / len(site.parts) ** 0.5
    scoring = share_for(site.parts[0], held_out / 2_000, 1, *SCORING)
    left = min(budget.left(part) for part in site.parts) * (1 - for_key) - scoring
    trial = left * trial_share(plan)
    left -= trial
    if plan.study.method == "rado":
        return Shares(0.15 * left, 0.15 * left, 0.7 * left, 0, scoring, trial)
    clarity = site.rows / (site.sigma(left, len(site.columns) + 1) + 1e-9)
    # On a small table, gradients are mostly noise and the class sums need all they can get.
    if not _takes_steps(plan) or clarity < 100:
        sums = 0.6 if clarity < 100 or plan.study.supervision.kind != "clean" else 0.35
        return Shares(sums * left, (1 - sums) * left, 0, 0, scoring, trial)
    gram = 0.25 if classes == 2 else 0.1
    # Steps on margins see the labels only through the class sums.
    sums = 0.3 if clarity < 400 or plan.learner == "margins" else 0.12
    steps = QUIET_STEPS if clarity > 10_000 and classes > 2 else STEPS
    return Shares(sums * left, gram * left, (1 - sums - gram) * left, steps, scoring, trial)


def _takes_steps(plan: Plan) -> bool:
    """The even part of the square loss comes from the Gram matrix, and the unhinged has none."""
    return plan.learner in ("logistic", "margins") and plan.study.loss not in ("square", "unhinged")


def _descend(
    plan: Plan,
    exchanges: Sequence[Exchange],
    budget: Budget,
    sites: Sequence[tuple[Site, Shares]],
    labels: Sequence[Labels],
) -> Method[None]:
    """In a vertical study, first on the shared columns alone: every peer's model builds on that."""
    shared, spent = None, [0.0] * len(sites)
    moments, stepper = [each.moments for each in labels], labels[0].stepper
    if estimates.is_split(plan) and plan.learner == "logistic":
        first, shares = sites[0]
        common = estimates.shared_moments(plan, moments)
        if common and stepper and shares.steps and common.columns != first.columns:
            spent[0] = shares.rest / 10
            site = Site(first.parts, common.columns, first.label, first.rows)
            prior = estimates.prior_for(plan, common)
            yield from descend(site, common, stepper, prior, budget, spent[0], SHARED_STEPS)
        shared = estimates.fit_shared(plan, exchanges, moments)

    def steps(site: Site, shares: Shares, own: Labels, used: float) -> Method[object]:
        if plan.learner == "margins" or own.stepper is None:
            return margins.descend(plan, site, own.moments, budget, shares.rest, shares.steps)
        prior, share = estimates.prior_for(plan, own.moments, shared), shares.rest - used
        return descend(site, own.moments, own.stepper, prior, budget, share, shares.steps)

    each = zip(sites, labels, spent, strict=True)
    yield from together([steps(site, s, own, used) for (site, s), own, used in each if s.steps])


def _score(
    plan: Plan,
    site: Site,
    local: estimates.Local,
    labels: Labels,
    budget: Budget,
    share: float,
    weights: Weights | None,
) -> Method[Scored]:
    local = yield from restrained(plan, site, local, labels, budget, share / 2)
    return (yield from score_site(plan, site, local, labels, budget, share, weights))


def _unused(plan: Plan, encodings: Mapping[str, Encoding]) -> list[Finding]:
    unused = [name for name in plan.features if name not in encodings]
    message = "Left out, because too few rows share any value (identifiers and free text do not): "
    return (
        [Finding(code="unused_columns", message=message + ", ".join(unused) + ".")]
        if unused
        else []
    )
