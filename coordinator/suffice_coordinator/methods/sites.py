"""A site is the rows that one model is fitted on: one vertical peer, or all horizontal peers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.encoding import Encoding, total_width
from suffice_common.protocol import Release
from suffice_common.queries import Blocks, Moments, Query, Residual, Step
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import Gradient
from suffice_coordinator.learning.moments import ClassMoments, reconcile
from suffice_coordinator.methods.budget import Budget, sigma_at
from suffice_coordinator.methods.plan import Part
from suffice_coordinator.methods.rounds import Exchange, Method, Round

GRAM_CELLS = (30_000, 300_000)  # each costs 10 microseconds of noise; few rows fill few of them
EXACT_GRAM_CELLS = 5_000_000


@dataclass(frozen=True)
class Site:
    parts: tuple[Part, ...]
    columns: tuple[Encoding, ...]
    label: Encoding | None
    rows: float

    @property
    def peers(self) -> list[str]:
        return [part.name for part in self.parts]

    def sigma(self, share: float, columns: float) -> float:
        return math.hypot(*(sigma_at(part, share, columns) for part in self.parts))


def pooled(releases: Sequence[Release]) -> tuple[Matrix, float]:
    """The sum of like releases, and its noise."""
    total: Matrix = np.sum([release.values for release in releases], axis=0)
    return total, math.hypot(*(release.sigma for release in releases))


def ask_moments(site: Site, budget: Budget, sums: float, gram: float) -> Method[None]:
    """Spend these shares on the class sums and on the Gram matrix."""
    asks: list[tuple[str, Query]] = []
    for part in site.parts:
        blocks = Blocks(
            rho=budget.take(part, sums), rows="training", label=site.label, columns=site.columns
        )
        moments = Moments(
            rho=budget.take(part, gram), rows="training", label=site.label, panels=_panels(site)
        )
        asks += [(part.name, blocks), (part.name, moments)]
    yield Round("summing moments", asks)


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


def class_sums(exchanges: Sequence[Exchange], peer: str) -> tuple[Blocks, Release] | None:
    """The release of `ask_moments` that holds a peer's sums by class."""
    for each in exchanges:
        query = each.query
        if each.peer == peer and isinstance(query, Blocks) and query.columns and not query.by:
            return query, each.release
    return None


def read_moments(exchanges: Sequence[Exchange], peers: Sequence[str]) -> ClassMoments:
    sums = [found[1] for peer in peers if (found := class_sums(exchanges, peer))]
    grams = [
        (each.query, each.release)
        for each in exchanges
        if each.peer in peers and isinstance(each.query, Moments)
    ]
    blocks, noise = pooled(sums)
    return reconcile(grams[0][0].panels, blocks[0], noise, *pooled([r for _, r in grams]))


def read_gradients(
    exchanges: Sequence[Exchange], peers: Sequence[str], columns: Sequence[Encoding]
) -> list[Gradient]:
    """The logistic steps that these peers took together over these columns, in order."""
    taken: dict[str, list[tuple[Residual, Release]]] = {peer: [] for peer in peers}
    for each in exchanges:
        query = each.query
        ours = each.peer in taken and isinstance(query, Step) and query.columns == tuple(columns)
        if ours and isinstance(query, Step) and isinstance(query.weighting, Residual):
            taken[each.peer].append((query.weighting, each.release))
    return [
        gradient_of(columns, together[0][0], [release for _, release in together])
        for together in zip(*taken.values(), strict=False)
    ]


def gradient_of(
    columns: Sequence[Encoding], weighting: Residual, releases: Sequence[Release]
) -> Gradient:
    sums, noise = pooled(releases)
    residuals, mass = np.vsplit(sums, 2)
    scale = weighting.curvature
    return Gradient(Fit.of(columns, weighting.model), residuals, mass / scale, noise, noise / scale)
