"""Find each column's encoding from noisy histograms: its kind, then its knots and levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from suffice_common.arrays import Vector
from suffice_common.cells import MISSING, fold, level_key
from suffice_common.encoding import MAX_LEVELS, Declaration, Encoding
from suffice_common.protocol import Release
from suffice_common.queries import Histogram, Profile, Query
from suffice_coordinator.learning import knots
from suffice_coordinator.methods.agreement import Sketch, check_column
from suffice_coordinator.methods.budget import Budget, share_for, sigma_at
from suffice_coordinator.methods.census import merge_levels, order_levels
from suffice_coordinator.methods.plan import Part, Plan
from suffice_coordinator.methods.rounds import Method, Round

# For each query: rows per unit of noise to aim for, and the most to spend on reaching that.
KINDS = (500, 0.07)
SPLITS = ((700, 0.05), (400, 0.03))
NAMES = ((1_500, 0.05), (3_000, 0.07))
LEAST_SHARE = 0.002
SIGNATURE_KNOTS = 6  # blocks multiply with every shared column


@dataclass
class _Column:
    """What is known of a column so far, over all the peers that hold it."""

    name: str
    declared: Declaration
    holders: list[Part]
    rows: float
    dates: bool = False
    missing: bool = False
    pieces: list[knots.Piece] = field(default_factory=list)
    sketches: dict[str, Sketch] = field(default_factory=dict)
    unnamed: dict[str, float] = field(default_factory=dict)
    """For each peer, the rows whose level is still to be found."""
    knot_count: int = 2

    @property
    def category(self) -> bool:
        return self.declared.kind == "category"

    def histogram(self, edges: Sequence[float]) -> Histogram:
        return Histogram(name=self.name, **{"days" if self.dates else "numbers": tuple(edges)})


def find_encodings(
    plan: Plan, budget: Budget, rows: Mapping[str, float], *, linear: bool = False
) -> Method[dict[str, Encoding]]:
    """An encoding for each feature that has one. `linear` gives unshared numbers two knots."""
    columns = []
    for name in plan.features:
        holders = [part for part in plan.parts if name in part.features]
        total = sum(rows[part.name] for part in holders)
        columns.append(_Column(name, plan.declarations[name], holders, total))
    unknown = [c for c in columns if not (c.declared.knots or c.declared.levels)]
    if unknown:
        yield from _sketch(plan, budget, unknown)
    for column in unknown:
        if not linear:
            column.knot_count = _knot_count(plan, column)
        elif fold(column.name) in map(fold, plan.study.shared):
            column.knot_count = min(_knot_count(plan, column), SIGNATURE_KNOTS)
    for depth in range(2):
        yield from _refine(plan, budget, rows, unknown, depth)
    for column in unknown:
        check_column(column.name, column.sketches)
    encodings = map(_encoding, columns)
    return {encoding.name: encoding for encoding in encodings if encoding.width > 1}


def _spend(budget: Budget, part: Part, rows: float, columns: int, aim: tuple[int, float]) -> float:
    return budget.take(part, share_for(part, rows / aim[0], columns, LEAST_SHARE, aim[1]))


def _pooled_rows(columns: Sequence[_Column]) -> float:
    """Rows over the noise that pooling adds: what one peer's noise is to be measured against."""
    return min(column.rows / math.sqrt(len(column.holders)) for column in columns)


def _held(plan: Plan, columns: Sequence[_Column]) -> list[tuple[Part, list[_Column]]]:
    pairs = [
        (part, [c for c in columns if part.name in (h.name for h in c.holders)])
        for part in plan.parts
    ]
    return [(part, held) for part, held in pairs if held]


def _sketch(plan: Plan, budget: Budget, columns: Sequence[_Column]) -> Method[None]:
    held = _held(plan, columns)
    asks: list[tuple[str, Query]] = []
    for part, own in held:
        rho = _spend(budget, part, _pooled_rows(own), len(own), KINDS)
        grids = [
            Histogram(name=c.name, numbers=knots.NUMBER_EDGES, days=knots.DAY_EDGES) for c in own
        ]
        asks.append((part.name, Profile(rho=rho, histograms=tuple(grids))))
    releases = yield Round("profiling the columns", asks)
    for (part, own), release in zip(held, releases, strict=True):
        for column, counts in zip(own, release.values.reshape(len(own), -1), strict=True):
            numbers, days = np.split(counts[2:], [len(knots.NUMBER_EDGES) + 1])
            column.sketches[part.name] = Sketch(counts[0], counts[1], numbers, days, release.sigma)
    for column in columns:
        _read_sketches(column)


def _read_sketches(column: _Column) -> None:
    sketches = column.sketches.values()
    sigma = math.hypot(*(sketch.sigma for sketch in sketches))
    column.missing = sum(sketch.missing for sketch in sketches) > knots.CLEAR * sigma
    numbers = knots.first_pieces(
        knots.NUMBER_EDGES, np.sum([s.numbers for s in sketches], 0), sigma
    )
    days = knots.first_pieces(knots.DAY_EDGES, np.sum([s.days for s in sketches], 0), sigma)
    column.dates = sum(piece.mass for piece in days) > sum(piece.mass for piece in numbers)
    if not column.category:
        column.pieces = days if column.dates else numbers
    for name, sketch in column.sketches.items():
        waiting = sketch.present if column.category else sketch.texts
        if waiting > 3 * sketch.sigma and column.declared.kind in (None, "category"):
            column.unnamed[name] = waiting


def _knot_count(plan: Plan, column: _Column) -> int:
    """As many knots as the rows can fill, given sampling error and the noise still to come."""
    sigma = math.hypot(*(sigma_at(part, 0.3, len(part.features)) for part in column.holders))
    people = column.rows if plan.study.layout == "horizontal" else column.rows / len(column.holders)
    by_rows = 0.8 * people**0.28
    by_noise = 0.5 * math.sqrt(column.rows / sigma) if sigma else math.inf
    by_width = 1_500 / max(len(part.features) for part in column.holders)
    return int(np.clip(min(by_rows, by_noise, by_width), 2, 12))


def _refine(
    plan: Plan, budget: Budget, rows: Mapping[str, float], columns: Sequence[_Column], depth: int
) -> Method[None]:
    """One round that splits the numbers' pieces and, beside that, names the common levels."""
    cuts = {}
    for column in columns:
        sigma = math.hypot(*(sketch.sigma for sketch in column.sketches.values()))
        least = depth * sum(piece.mass for piece in column.pieces) / (2 * column.knot_count)
        cuts[column.name] = [knots.cuts(piece, sigma, least) for piece in column.pieces]
    edges = {name: np.unique(np.concatenate([[], *each])) for name, each in cuts.items()}
    numeric = _held(plan, [column for column in columns if len(edges[column.name])])
    asks: list[tuple[str, Query]] = []
    for part, own in numeric:
        rho = _spend(budget, part, _pooled_rows(own), len(own), SPLITS[depth])
        grids = tuple(column.histogram(edges[column.name].tolist()) for column in own)
        asks.append((part.name, Profile(rho=rho, histograms=grids)))
    wordy = [(part, [c for c in columns if part.name in c.unnamed]) for part in plan.parts]
    wordy = [(part, sorted(own, key=lambda c: c.category)) for part, own in wordy if own]
    for part, own in wordy:
        query = Profile(
            rho=_spend(budget, part, rows[part.name], len(own), NAMES[depth]),
            histograms=tuple(Histogram(name=c.name) for c in own if not c.category),
            name_texts=True,
            levels=tuple(c.name for c in own if c.category),
        )
        asks.append((part.name, query))
    if not asks:
        return
    releases = yield Round("profiling the columns", asks)
    _read_splits(numeric, releases[: len(numeric)], cuts, edges)
    for (part, own), release in zip(wordy, releases[len(numeric) :], strict=True):
        for column, levels in zip(own, release.levels, strict=True):
            _read_levels(column, part.name, levels, release)


def _read_splits(
    held: Sequence[tuple[Part, list[_Column]]],
    releases: Sequence[Release],
    cuts: Mapping[str, list[Vector]],
    edges: Mapping[str, Vector],
) -> None:
    counts: dict[str, Vector] = {}
    variance: dict[str, float] = {}
    columns = {column.name: column for _, own in held for column in own}
    for (_, own), release in zip(held, releases, strict=True):
        ends = np.cumsum([len(edges[column.name]) + 4 for column in own])
        for column, bins in zip(own, np.split(release.values, ends[:-1]), strict=True):
            inner = bins[4:-1] if column.dates else bins[3:-2]
            counts[column.name] = counts.get(column.name, 0) + inner
            variance[column.name] = variance.get(column.name, 0) + release.sigma**2
    for name, column in columns.items():
        pieces = []
        for piece, cut in zip(column.pieces, cuts[name], strict=True):
            if len(cut):
                inside = counts[name][np.searchsorted(edges[name], cut[:-1])]
                pieces += knots.split(piece, cut, inside, math.sqrt(variance[name]))
            else:
                pieces.append(piece)
        column.pieces = pieces


def _read_levels(column: _Column, peer: str, levels: Mapping[str, int], release: Release) -> None:
    """Keep the levels, and ask again only if rows remain that a second try could name."""
    sketch = column.sketches[peer]
    sketch.levels.update(levels)
    sketch.threshold = release.threshold
    left = column.unnamed.pop(peer) - sum(n for level, n in levels.items() if level != MISSING)
    doubt = math.sqrt(sketch.sigma**2 + len(levels) * release.sigma**2)
    if release.sigma and left > 1.5 * doubt:
        column.unnamed[peer] = left


def _encoding(column: _Column) -> Encoding:
    declared = column.declared
    if declared.knots or declared.levels:
        return Encoding(
            name=column.name,
            knots=tuple(sorted(set(declared.knots or ()))),
            dates=declared.kind == "date",
            levels=merge_levels(dict.fromkeys(declared.levels or (), 1)),
        )
    tallies = [sketch.levels for sketch in column.sketches.values()]
    points: tuple[float, ...] = ()
    if column.pieces:
        points, zero_apart = knots.choose_knots(column.pieces, column.knot_count)
        tallies.append({"0": 1} if zero_apart else {})
    levels = merge_levels(*tallies)
    if len(levels) >= MAX_LEVELS:
        sizes = {level_key(level): count for tally in tallies for level, count in tally.items()}
        levels = tuple(sorted(levels, key=lambda level: -sizes[level_key(level)]))[: MAX_LEVELS - 1]
    if column.missing and MISSING not in levels:
        levels += (MISSING,)
    return Encoding(name=column.name, knots=points, dates=column.dates, levels=order_levels(levels))
