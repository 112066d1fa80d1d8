"""Run a query over every chunk of a snapshot."""

from collections.abc import Callable, Iterator, Sequence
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
from suffice_peer.engine.levels import common_levels
from suffice_peer.engine.selection import PositionCache, Scope, Selection
from suffice_peer.engine.small_groups import blank_small, merged_positions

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
            return max(query.outputs - 1, 1)


class Engine:
    """Computes sums over one snapshot. Safe to share between threads."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._cache = PositionCache()

    def compute(self, query: Query, *, holdout: float, exact: bool, seed: int = 0) -> Sums:
        label = None if isinstance(query, Profile) else query.label
        scope = Scope(query.rows, holdout, seed, label)
        if exact and not isinstance(query, Profile):
            scope = self._without_small_groups(scope, query.label_count, _summed_columns(query))
        values = self._total(partial(SHARES[type(query)], query), scope, query.shape)
        if exact and isinstance(query, Buckets):
            counting = partial(sums.buckets, query.model_copy(update={"weighting": None}))
            values *= self._total(counting, scope, (1, query.hashing.buckets)) >= SMALLEST_GROUP
        levels: list[dict[str, int]] = []
        if isinstance(query, Profile):
            count = partial(common_levels, partial(self._selections, scope), exact=exact)
            if query.name_texts:
                levels += [count(each.name, texts_only=True) for each in query.histograms]
            levels += [count(name, texts_only=False) for name in query.levels]
        return Sums(blank_small(query, values) if exact else values, unit(query), tuple(levels))

    def _selections(self, scope: Scope) -> Iterator[Selection]:
        for number, chunk in enumerate(self._snapshot.chunks):
            yield Selection(number, chunk, scope, self._cache)

    def _total(
        self, share: Callable[[Selection], Integers], scope: Scope, shape: tuple[int, ...]
    ) -> Integers:
        return sum(map(share, self._selections(scope)), start=np.zeros(shape, dtype=np.int64))

    def _without_small_groups(
        self, scope: Scope, labels: int, columns: Sequence[Encoding]
    ) -> Scope:
        sizes = self._total(partial(_label_counts, labels), scope, (labels,))
        scope = replace(scope, dropped=tuple(np.flatnonzero(sizes < SMALLEST_GROUP).tolist()))
        ends = np.cumsum([0, *(len(column.grid()[0]) for column in columns)])
        counts = self._total(partial(_position_counts, columns), scope, (int(ends[-1]),))
        parts = zip(columns, np.split(counts, ends[1:]), strict=False)
        return replace(scope, moves={c: merged_positions(c, part) for c, part in parts})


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
