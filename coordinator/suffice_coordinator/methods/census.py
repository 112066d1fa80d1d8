"""The first, cheap round: how many rows each peer has, and which classes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from suffice_common.cells import MISSING, level_key, number_of
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidStudy, PeersDisagree, TooLittleSignal
from suffice_common.model import Finding
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.protocol import Release
from suffice_common.queries import Blocks, Profile, Query
from suffice_common.study import Study
from suffice_common.supervision import MAX_CLASSES, Partial, TwoClasses
from suffice_coordinator.methods.agreement import check_classes
from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.methods.weak.groups import (
    check_values,
    class_tally,
    grouping,
    named_values,
)

COUNT_SHARE = 0.004
MOST_LOST = 0.05  # of the rows, that may fall in no bag: some have a blank in a bag column
NAME_SHARES = (0.012, 0.1)  # the second try is only for rows that the first left unexplained


@dataclass(frozen=True)
class Census:
    rows: Mapping[str, float]
    label: Encoding
    findings: tuple[Finding, ...] = ()


def take_census(plan: Plan, budget: Budget) -> Method[Census]:
    asks: list[tuple[str, Query]] = [
        (part.name, Blocks(rho=budget.take(part, COUNT_SHARE))) for part in plan.parts
    ]
    counted = yield Round("counting rows", asks)
    totals = {part.name: release for part, release in zip(plan.parts, counted, strict=True)}
    rows = {name: max(float(release.values.sum()), 1.0) for name, release in totals.items()}
    label = plan.study.label
    if plan.study.supervision.classes:
        yield from _check_named(plan, budget, totals)
        return Census(rows, Encoding(name=label, levels=named_classes(plan.study)))
    if classes := plan.study.classes or plan.declarations[label].levels:
        tally = class_tally(plan.study, dict.fromkeys(classes, 1))
        listed = Encoding(name=label, levels=merge_levels(tally))
        return Census(rows, listed, (yield from _check_listed(plan, budget, totals, listed)))

    found: dict[str, Release] = {}
    unexplained = plan.labelled
    for share in NAME_SHARES[: 1 if plan.study.exact else None]:
        asks = [(p.name, Profile(rho=budget.take(p, share), levels=(label,))) for p in unexplained]
        releases = yield Round("finding the classes", asks)
        for part, release in zip(unexplained, releases, strict=True):
            found[part.name] = replace(
                release, levels=(class_tally(plan.study, release.levels[0]),)
            )
        classes = order_levels(merge_levels(*(release.levels[0] for release in found.values())))
        classes = tuple(level for level in classes if level != MISSING)
        unexplained = [p for p in plan.labelled if _unnamed(totals[p.name], found[p.name])]
        if len(classes) < 2 or (not unexplained and _classless(totals, found, classes)):
            unexplained = plan.labelled
        if not unexplained:
            break
    _check_count(plan, classes or (), rows, found)
    check_classes(plan.study, found)
    findings = tuple(
        Finding(
            code="rare_classes",
            message=f'About {lost:,.0f} rows at peer "{part.name}" have labels too rare to be '
            'named. Any that no other peer named were left out. List them in "classes".',
        )
        for part in unexplained
        if (lost := _unnamed(totals[part.name], found[part.name]))
    )
    if not findings and (gaps := _classless(totals, found, classes or ())):
        findings = (_left_out(plan.study, gaps),)
    return Census(rows, Encoding(name=label, levels=classes or ()), findings)


def smallest_class(study: Study, exchanges: Sequence[Exchange]) -> int | None:
    """The rows that a class needed at one peer to be found. None if the classes were given."""
    thresholds = {
        each.peer: each.release.threshold  # a peer's last try is its keenest
        for each in exchanges
        if isinstance(each.query, Profile) and each.query.levels == (study.label,)
    }
    if study.supervision.classes or not thresholds:
        return None
    return max(round(max(thresholds.values())), SMALLEST_GROUP)


def named_classes(study: Study) -> tuple[str, ...]:
    """The classes of a study whose supervision names them. Of two, the positive comes second."""
    kind = study.supervision
    if isinstance(kind, TwoClasses):
        return kind.classes
    return study.classes or order_levels(kind.classes)


def _check_listed(
    plan: Plan, budget: Budget, totals: Mapping[str, Release], label: Encoding
) -> Method[tuple[Finding, ...]]:
    """Listed classes are taken on trust, so see that each peer's rows have them."""
    if plan.study.supervision.kind != "clean":
        return ()
    asks = [(p.name, Blocks(rho=budget.take(p, COUNT_SHARE), label=label)) for p in plan.labelled]
    findings = []
    for (peer, _), inside in zip(asks, (yield Round("counting rows", asks)), strict=True):
        rows, noise = totals[peer].values.sum(), totals[peer].sigma
        lost = float(rows - inside.values.sum())
        doubt = max(4 * math.hypot(noise, inside.sigma * len(label.levels) ** 0.5), SMALLEST_GROUP)
        classes = ", ".join(label.levels[:8])
        if lost > 2 * doubt and rows - lost < doubt:
            raise PeersDisagree(
                f'next to no row of peer "{peer}" has a "{label.name}" among the listed classes '
                f'({classes}). Correct "classes", or have its owner map the label to them.'
            )
        if lost > doubt + MOST_LOST * rows:
            message = (
                f'About {lost:,.0f} rows at peer "{peer}" were left out, because their label is '
                f"blank or none of the listed classes ({classes})."
            )
            findings.append(Finding(code="rows_left_out", message=message))
    return tuple(findings)


def _check_named(plan: Plan, budget: Budget, totals: Mapping[str, Release]) -> Method[None]:
    """Only rows can tell whether they hold a value that the supervision does not name."""
    if columns := tuple(named_values(plan.study)):
        share, parts = NAME_SHARES[0], plan.labelled
        asks = [(p.name, Profile(rho=budget.take(p, share), levels=columns)) for p in parts]
        for part, release in zip(parts, (yield Round("finding the classes", asks)), strict=True):
            for column, levels in zip(columns, release.levels, strict=True):
                check_values(plan.study, column, levels, f'at peer "{part.name}"')
    if len(columns) > 1:
        yield from _check_combinations(plan, budget, totals)


def _check_combinations(plan: Plan, budget: Budget, totals: Mapping[str, Release]) -> Method[None]:
    """Each value may be named, and yet a combination of them not."""
    bags = grouping(plan.study, ())
    asks = [(p.name, Blocks(rho=budget.take(p, COUNT_SHARE), label=bags)) for p in plan.parts]
    for part, inside in zip(plan.parts, (yield Round("finding the classes", asks)), strict=True):
        total = totals[part.name]
        lost = float(total.values.sum() - inside.values.sum())
        # Exact mode shows a bag of few rows as empty.
        doubt = 4 * math.hypot(total.sigma, inside.sigma * inside.values.size**0.5)
        doubt = doubt or SMALLEST_GROUP * int((inside.values == 0).sum())
        if lost > doubt + MOST_LOST * total.values.sum():
            raise InvalidStudy(
                f'about {lost:,.0f} rows at peer "{part.name}" are in a bag that has no share. '
                f"Give one to each combination of {', '.join(plan.study.supervision.columns)}."
            )


def _gap(total: Release, named: Release) -> tuple[float, float]:
    """How many rows no released level accounts for, and the noise on that."""
    gap = float(total.values.sum()) - sum(named.levels[0].values())
    return gap, math.sqrt(total.sigma**2 + len(named.levels[0]) * named.sigma**2)


def _unnamed(total: Release, named: Release) -> float:
    """One peer's gap, or 0 if noise could explain it."""
    gap, doubt = _gap(total, named)
    return gap if gap > max(3 * doubt, SMALLEST_GROUP - 1) else 0.0


def _classless(
    totals: Mapping[str, Release], found: Mapping[str, Release], classes: Sequence[str]
) -> list[float]:
    """The gaps of the peers that named every class, if together they stand clear of the noise.

    A class that is spread thinly over many peers shows at none of them alone.
    """
    wanted = set(map(level_key, classes))
    pairs = [
        _gap(totals[peer], named)
        for peer, named in found.items()
        if wanted <= set(map(level_key, named.levels[0]))
    ]
    gaps = [gap for gap, _ in pairs]
    return gaps if sum(gaps) > max(3 * math.hypot(*(doubt for _, doubt in pairs)), 0.5) else []


def _left_out(study: Study, gaps: Sequence[float]) -> Finding:
    lost = sum(gaps) / (len(gaps) if study.layout == "vertical" else 1)  # the same people
    many = f"About {lost:,.0f}" if lost >= SMALLEST_GROUP else f"Fewer than {SMALLEST_GROUP}"
    return Finding(
        code="rare_classes",
        message=f"{many} rows were left out, because their label is blank or too rare to be named "
        'at any one peer. If the model lacks a class, list all in "classes".',
    )


def _check_count(
    plan: Plan, classes: Sequence[str], rows: Mapping[str, float], found: Mapping[str, Release]
) -> None:
    label = plan.study.label
    if len(classes) > MAX_CLASSES:
        raise InvalidStudy(f'"{label}" has over {MAX_CLASSES} classes. Choose another "label".')
    named = sum(sum(release.levels[0].values()) for release in found.values())
    if (
        isinstance(plan.study.supervision, Partial)
        and named < sum(map(rows.__getitem__, found)) / 2
    ):
        raise InvalidStudy(
            f'most lists of candidates in "{label}" are too rare to be named, so a class could be '
            'missed. List all in "classes".'
        )
    if len(classes) < 2:
        needed = max(max(release.threshold for release in found.values()), SMALLEST_GROUP)
        seen = f'only the class "{classes[0]}"' if classes else "no class"
        sizes = ", ".join(f'{rows[name]:,.0f} at "{name}"' for name in found)
        remedy = "" if plan.study.exact else ', list "classes" or raise the epsilon'
        enough = (
            "" if plan.study.exact else " A useful private model takes about 1,000 rows a peer."
        )
        raise TooLittleSignal(
            f'"{label}" shows {seen}, and a model needs two, each with about {needed:,.0f} rows '
            f"at one peer. The tables' rows are about {sizes}.{enough} Add rows{remedy}, and check "
            "that the label has two values or more."
        )


def merge_levels(*tallies: Mapping[str, int]) -> tuple[str, ...]:
    """The distinct levels of several tallies, each in its commonest spelling."""
    spellings: dict[str, Counter[str]] = {}
    for tally in tallies:
        for level, count in tally.items():
            spellings.setdefault(level_key(level), Counter())[level] += count
    return tuple(max(sorted(spelt), key=spelt.__getitem__) for spelt in spellings.values())


def order_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then text."""

    def rank(level: str) -> tuple[float, str]:
        number = number_of(level)
        return math.inf if number is None else number, level_key(level)

    return tuple(sorted(levels, key=rank))
