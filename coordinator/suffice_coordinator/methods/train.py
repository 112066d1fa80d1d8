"""A study from start to end, and solving it again from what it released."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from suffice_common.encoding import Encoding
from suffice_common.errors import TooLittleSignal
from suffice_common.model import Finding, ModelFile
from suffice_common.study import Refit
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.methods import estimates, keyed, rado
from suffice_coordinator.methods.budget import Budget, share_for
from suffice_coordinator.methods.census import Census, take_census
from suffice_coordinator.methods.descent import descend
from suffice_coordinator.methods.keyed_links import try_key
from suffice_coordinator.methods.model_file import model_file
from suffice_coordinator.methods.narrowing import narrowed
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.profile import find_encodings
from suffice_coordinator.methods.rounds import Exchange, Method, recorded, together
from suffice_coordinator.methods.scoring import evaluate, score_site
from suffice_coordinator.methods.sites import Site, ask_moments, class_sums
from suffice_coordinator.methods.soundness import check_moments

STEPS = 5  # more divide the budget further and gain little, unless the noise is slight
QUIET_STEPS = 8
SHARED_STEPS = 3
SCORING = (0.02, 0.07)  # the least and the most to spend on held-out scores


@dataclass(frozen=True)
class Shares:
    """How a site divides what the profile has left of its budget."""

    sums: float
    gram: float
    rest: float
    """For logistic steps, or for rados."""
    steps: int
    scoring: float


def train(plan: Plan) -> Method[ModelFile]:
    exchanges: list[Exchange] = []
    return recorded(_train(plan, exchanges), exchanges)


def _train(plan: Plan, exchanges: list[Exchange]) -> Method[ModelFile]:
    budget, by_rados = Budget(plan), plan.study.method == "rado"
    census = yield from take_census(plan, budget)
    encodings = yield from find_encodings(plan, budget, census.rows, linear=by_rados)
    sites = _sites(plan, census, encodings)
    key = yield from try_key(plan, budget, census)
    pairs = [(site, _shares(plan, site, budget, key.share(site.peers[0]))) for site in sites]
    yield from together([ask_moments(site, budget, s.sums, s.gram) for site, s in pairs])
    moments = estimates.site_moments(plan, exchanges)
    findings = [*census.findings, *_unused(plan, encodings)]
    findings += check_moments(plan, exchanges, census.label, moments)

    if by_rados:
        yield from together([rado.ask_blocks(plan, site, budget, s.rest) for site, s in pairs])
    else:
        yield from _descend(plan, exchanges, budget, pairs, list(moments.values()))
    solution = estimates.solve(plan, exchanges, moments)
    if by_rados and not solution.joined:
        solution = rado.with_rados(plan, exchanges, solution)
    fitted = zip(pairs, solution.sites, strict=True)
    scored = yield from together(
        [score_site(plan, site, local, budget, s.scoring) for (site, s), local in fitted]
    )
    shared = solution.joined.shared if solution.joined else None
    solution = estimates.assemble(plan, [each.local for each in scored], shared)
    used = yield from keyed.use_key(plan, budget, census, encodings, exchanges, key, solution)
    solution, findings = used.solution, findings + used.findings
    evaluation = used.reported(evaluate(solution, scored))
    if by_rados and solution.joined:
        solution = rado.with_rados(plan, exchanges, solution)
        evaluation = evaluation.model_copy(update={"joint_auc": None})
    return model_file(plan, exchanges, census.label.levels, solution, evaluation, findings)


def refit(plan: Plan, exchanges: Sequence[Exchange], changes: Refit) -> ModelFile:
    """No peer is asked. The gradients serve as a quadratic picture of the loss near the model."""
    narrow = narrowed(plan, changes)
    solution = estimates.solve(narrow, exchanges, estimates.site_moments(narrow, exchanges))
    evaluation = evaluate(solution, [])
    if plan.study.method == "rado":
        solution = rado.with_rados(narrow, exchanges, solution)
    found = class_sums(exchanges, narrow.labelled[0].name)
    classes = found[0].label.levels if found and found[0].label else ()
    note = Finding(
        code="refitted",
        message="Solved again from stored releases. Calibration, held-out figures and the use of "
        "a key belonged to the first model and do not carry over.",
    )
    return model_file(narrow, exchanges, classes, solution, evaluation, [note])


def _sites(plan: Plan, census: Census, encodings: Mapping[str, Encoding]) -> list[Site]:
    sites = []
    for peers in estimates.site_peers(plan):
        parts = tuple(part for part in plan.parts if part.name in peers)
        columns = tuple(encodings[name] for name in parts[0].features if name in encodings)
        rows = sum(census.rows[peer] for peer in peers)
        if not columns:
            raise TooLittleSignal(
                f'no column of peer "{peers[0]}" has a level or a range of numbers that enough of '
                f'its {rows:,.0f} rows share. Add rows, raise the epsilon, or declare "columns".'
            )
        sites.append(Site(parts, columns, census.label, rows))
    return sites


def _shares(plan: Plan, site: Site, budget: Budget, for_key: float) -> Shares:
    held_out = site.rows * (plan.study.holdout or 1) / len(site.parts) ** 0.5
    scoring = share_for(site.parts[0], held_out / 2_000, 1, *SCORING)
    left = min(budget.left(part) for part in site.parts) * (1 - for_key) - scoring
    if plan.study.method == "rado":
        return Shares(0.15 * left, 0.15 * left, 0.7 * left, 0, scoring)
    clarity = site.rows / (site.sigma(left, len(site.columns) + 1) + 1e-9)
    # On a small table, gradients are mostly noise and the class sums need all they can get.
    if plan.study.loss == "square" or clarity < 100:
        sums = 0.6 if clarity < 100 else 0.35
        return Shares(sums * left, (1 - sums) * left, 0, 0, scoring)
    gram = 0.25 if site.label and len(site.label.levels) == 2 else 0.12
    sums = 0.3 if clarity < 400 else 0.12
    steps = QUIET_STEPS if clarity > 10_000 else STEPS
    return Shares(sums * left, gram * left, (1 - sums - gram) * left, steps, scoring)


def _descend(
    plan: Plan,
    exchanges: Sequence[Exchange],
    budget: Budget,
    sites: Sequence[tuple[Site, Shares]],
    moments: Sequence[ClassMoments],
) -> Method[None]:
    """In a vertical study, first on the shared columns alone: every peer's model builds on that."""
    shared, spent = None, [0.0] * len(sites)
    if estimates.is_split(plan):
        first, shares = sites[0]
        common = estimates.shared_moments(plan, moments)
        if common and shares.steps and common.columns != first.columns:
            spent[0] = shares.rest / 10
            site = Site(first.parts, common.columns, first.label, first.rows)
            prior = estimates.prior_for(plan, common)
            yield from descend(site, common, prior, budget, spent[0], SHARED_STEPS)
        shared = estimates.fit_shared(plan, exchanges, moments)
    yield from together(
        [
            descend(
                site, own, estimates.prior_for(plan, own, shared), budget, s.rest - used, s.steps
            )
            for (site, s), own, used in zip(sites, moments, spent, strict=True)
            if s.steps
        ]
    )


def _unused(plan: Plan, encodings: Mapping[str, Encoding]) -> list[Finding]:
    unused = [name for name in plan.features if name not in encodings]
    message = "Left out, because too few rows share any value (identifiers and free text do not): "
    return (
        [Finding(code="unused_columns", message=message + ", ".join(unused) + ".")]
        if unused
        else []
    )
