"""Run a query over every chunk of a snapshot."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from suffice_common.arrays import Integers
from suffice_common.encoding import GRAIN, Encoding
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.queries import Blocks, Buckets, Moments, Profile, Query, Scores, Step
from suffice_peer.engine import sums
from suffice_peer.engine.chunks import Snapshot
from suffice_peer.engine.crews import Crew, threads, workers
from suffice_peer.engine.levels import common_levels
from suffice_peer.engine.selection import PositionCache, Scope, Selection
from suffice_peer.engine.small_groups import blank_small, merged_positions

MOST_WEIGHTS = 1 << 21  # at once: 16 MB, of which a step holds some five copies
SHARES: dict[type, Callable[[Any, Selection], Integers]] = {
    Profile: sums.profile,
    Moments: sums.moments,
    Blocks: sums.blocks,
    Step: sums.step,
    Buckets: sums.buckets,
    Scores: sums.scores,
}


@dataclass(frozen=True)
class Sums:
    values: Integers
    unit: float
    """How many integer steps make one row."""
    levels: tuple[dict[str, int], ...] = ()


def unit(query: Query) -> float:
    match query:
        case Profile():
            return 1
        case Moments():
            return GRAIN**2
        case Blocks():
            return GRAIN
        case Step():
            return GRAIN * sums.WEIGHT_GRAIN / query.clip
        case Buckets():
            return sums.WEIGHT_GRAIN / query.clip if query.weighting else 1
        case Scores():
            grain = sums.WEIGHT_GRAIN / query.importance.most if query.importance else 1
            return grain * max(query.outputs - 1, 1)


class Engine:
    """Computes sums over one snapshot. Safe to share between threads."""

    def __init__(self, snapshot: Snapshot, scheduler: str | None = None) -> None:
        self._rows = sum(chunk.rows for chunk in snapshot.chunks)
        self._crew = (
            partial(workers, snapshot, scheduler)
            if scheduler
            else partial(threads, snapshot, PositionCache())
        )

    def compute(self, query: Query, *, holdout: float, exact: bool, seed: int = 0) -> Sums:
        label = None if isinstance(query, Profile) else query.label
        scope = Scope(query.rows, holdout, seed, label)
        with self._crew() as crew:
            if isinstance(query, Profile):
                count = partial(common_levels, crew, scope, self._rows, exact=exact)
                named = query.histograms if query.name_texts else ()
                levels = [count(each.name, texts_only=True) for each in named]
                levels += [count(name, texts_only=False) for name in query.levels]
            else:
                levels = []
                scope = _without_small_groups(crew, scope, query) if exact else scope
            values = _total(crew, partial(_share, query), scope, query.shape)
            if exact and isinstance(query, Buckets):
                counting = partial(sums.buckets, query.model_copy(update={"weighting": None}))
                sizes = _total(crew, counting, scope, (1, query.hashing.buckets))
                values *= sizes >= SMALLEST_GROUP
        return Sums(blank_small(query, values) if exact else values, unit(query), tuple(levels))


def _total(
    crew: Crew, share: Callable[[Selection], Integers], scope: Scope, shape: tuple[int, ...]
) -> Integers:
    return _added(crew(partial(_subtotal, share, shape), scope), shape)


def _subtotal(
    share: Callable[[Selection], Integers], shape: tuple[int, ...], selections: Iterable[Selection]
) -> Integers:
    return _added(map(share, selections), shape)


def _added(parts: Iterable[Integers], shape: tuple[int, ...]) -> Integers:
    return sum(parts, start=np.zeros(shape, dtype=np.int64))


def _share(query: Query, selection: Selection) -> Integers:
    """A few rows at a time, where each has many weights or scores."""
    outputs = query.shape[0] if isinstance(query, Step | Buckets) else 1
    outputs = query.outputs if isinstance(query, Scores) else outputs
    pieces = selection.pieces(max(MOST_WEIGHTS // outputs, 1))
    return _added((SHARES[type(query)](query, piece) for piece in pieces), query.shape)


def _without_small_groups(
    crew: Crew, scope: Scope, query: Moments | Blocks | Step | Buckets | Scores
) -> Scope:
    labels, columns = query.label_count, _summed_columns(query)
    sizes = _total(crew, partial(_label_counts, labels), scope, (labels,))
    scope = replace(scope, dropped=tuple(np.flatnonzero(sizes < SMALLEST_GROUP).tolist()))
    ends = np.cumsum([0, *(len(column.grid()[0]) for column in columns)])
    counts = _total(crew, partial(_position_counts, columns), scope, (int(ends[-1]),))
    moves = {}
    for column, held in zip(columns, np.split(counts, ends[1:]), strict=False):
        targets = merged_positions(column, held)
        if held[targets != np.arange(len(held))].any():
            moves[column] = targets
    return replace(scope, moves=moves)


def _label_counts(labels: int, selection: Selection) -> Integers:
    return np.bincount(selection.labels, minlength=labels)


def _position_counts(columns: Sequence[Encoding], selection: Selection) -> Integers:
    counts = (np.bincount(selection.positions(c), minlength=len(c.grid()[0])) for c in columns)
    return np.concatenate([np.zeros(0, dtype=np.int64), *counts])


def _summed_columns(query: Query) -> Sequence[Encoding]:
    """The columns whose slots the answer shows one by one."""
    if isinstance(query, Moments):
        return [column for panel in query.panels for column in panel]
    return query.columns if isinstance(query, Blocks | Step) else ()
