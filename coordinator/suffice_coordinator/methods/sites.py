"""A site is the rows that one model is fitted on: one vertical peer, or all horizontal peers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import Encoding, total_width
from suffice_common.protocol import Release
from suffice_common.queries import Blocks, Grouping, Moments, Query, Step
from suffice_common.weightings import Importance, Logistic, Posterior, Residual, Reweighted, Weight
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import Gradient
from suffice_coordinator.learning.moments import ClassMoments, reconcile
from suffice_coordinator.methods.budget import Budget, sigma_at
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.rounds import Exchange, Method, Round

GRAM_CELLS = (30_000, 300_000)  # each costs 18 microseconds of noise; few rows fill few of them
EXACT_GRAM_CELLS = 5_000_000

W = TypeVar("W", bound=Weight)


@dataclass(frozen=True)
class Site:
    parts: tuple[Part, ...]
    columns: tuple[Encoding, ...]
    label: Grouping | None
    rows: float

    @property
    def peers(self) -> list[str]:
        return [part.name for part in self.parts]

    def sigma(self, share: float, columns: float) -> float:
        return math.hypot(*(sigma_at(part, share, columns) for part in self.parts))

    def asks(self, query: Query, budget: Budget, share: float) -> list[tuple[str, Query]]:
        """The query for each peer, at `share` of that peer's budget in place of its own rho."""
        return [
            (p.name, query.model_copy(update={"rho": budget.take(p, share)})) for p in self.parts
        ]


def site_peers(plan: Plan) -> list[tuple[str, ...]]:
    names = [part.name for part in plan.labelled]
    return [tuple(names)] if plan.study.layout == "horizontal" else [(name,) for name in names]


def pooled(releases: Sequence[Release]) -> tuple[Matrix, float]:
    """The sum of like releases, and its noise."""
    total: Matrix = np.sum([release.values for release in releases], axis=0)
    return total, math.hypot(*(release.sigma for release in releases))


def ask_moments(site: Site, budget: Budget, sums: float, gram: float) -> Method[None]:
    """Spend these shares on the class sums and on the Gram matrix."""
    blocks = Blocks(rho=0, rows="training", label=site.label, columns=site.columns)
    moments = Moments(rho=0, rows="training", label=site.label, panels=_panels(site))
    yield Round(
        "summing moments", site.asks(blocks, budget, sums) + site.asks(moments, budget, gram)
    )


def _panels(site: Site) -> tuple[tuple[Encoding, ...], ...]:
    """All columns together, unless the Gram matrix would be too large to be worth its noise."""
    cells = float(np.clip(4 * site.rows, *GRAM_CELLS)) if site.parts[0].rho else EXACT_GRAM_CELLS
    widest = 2 * cells / total_width(site.columns)
    panels: list[list[Encoding]] = [[]]
    for column in site.columns:
        if len(panels[-1]) > 1 and total_width([*panels[-1], column]) > widest:
            panels.append([])
        panels[-1].append(column)
    return tuple(map(tuple, panels))


def group_sums(exchanges: Sequence[Exchange], peer: str) -> tuple[Blocks, Release]:
    """The release of `ask_moments` that holds a peer's sums by observed label."""
    return next(
        (query, each.release)
        for each in exchanges
        if each.peer == peer
        and isinstance(query := each.query, Blocks)
        and query.columns
        and not query.by
    )


def read_moments(exchanges: Sequence[Exchange], peers: Sequence[str]) -> ClassMoments:
    """With the observed labels for classes."""
    (blocks,), noise = pooled([group_sums(exchanges, peer)[1] for peer in peers])
    return moments_of(exchanges, peers, blocks, noise)


def moments_of(
    exchanges: Sequence[Exchange], peers: Sequence[str], blocks: Matrix, noise: float
) -> ClassMoments:
    """From (classes, 1 + width) sums over these peers' rows."""
    grams = [
        (each.query, each.release)
        for each in exchanges
        if each.peer in peers and isinstance(each.query, Moments)
    ]
    return reconcile(grams[0][0].panels, blocks, noise, *pooled([r for _, r in grams]))


def read_steps(
    exchanges: Sequence[Exchange], peers: Sequence[str], *kinds: type[W]
) -> list[tuple[W, tuple[Encoding, ...], Matrix, float]]:
    """The steps of these kinds that the peers took together: weighting, columns, sums and noise."""
    taken: dict[str, list[tuple[W, Step, Release]]] = {peer: [] for peer in peers}
    for each in exchanges:
        query = each.query
        if each.peer in taken and isinstance(query, Step) and isinstance(query.weighting, kinds):
            taken[each.peer].append((query.weighting, query, each.release))
    return [
        (together[0][0], together[0][1].columns, *pooled([release for *_, release in together]))
        for together in zip(*taken.values(), strict=False)
    ]


def without_steps(exchanges: Sequence[Exchange], *kinds: type[Weight]) -> list[Exchange]:
    return [
        each
        for each in exchanges
        if not (isinstance(each.query, Step) and isinstance(each.query.weighting, kinds))
    ]


def read_gradients(
    exchanges: Sequence[Exchange],
    peers: Sequence[str],
    moments: ClassMoments,
    importance: Importance | None = None,
) -> list[Gradient]:
    """The logistic steps that these peers took together over the moments' columns, in order."""
    steps: list[tuple[Logistic, tuple[Encoding, ...], Matrix, float]]
    steps = read_steps(exchanges, peers, Residual, Posterior, Reweighted)
    return [
        gradient_of(moments, weighting, sums, noise)
        for weighting, columns, sums, noise in steps
        if columns == moments.columns and getattr(weighting, "importance", None) == importance
    ]


def gradient_of(moments: ClassMoments, weighting: Logistic, sums: Matrix, noise: float) -> Gradient:
    """Unbiased targets vary as the class sums do; a likelihood's gradient, as its curvature."""
    thin = moments.dispersion if isinstance(weighting, Residual) else 1
    residuals, mass = np.vsplit(sums / thin, 2)
    at, scale = Fit.of(moments.columns, weighting.model), weighting.curvature
    weak = thin > 1 or not isinstance(weighting, Residual)
    return Gradient(at, residuals, mass / scale, noise / thin, noise / thin / scale, weak)
