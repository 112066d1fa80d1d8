"""The rows of one chunk that a query covers, encoded."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

import numpy as np

from suffice_common.arrays import Integers, Mask
from suffice_common.encoding import Encoding
from suffice_common.queries import Bags, Grouping
from suffice_common.weightings import Hashing
from suffice_peer.engine.chunks import Chunk
from suffice_peer.engine.keys import key_hashes, mixed
from suffice_peer.engine.weak_labels import bag_numbers

CACHE_BYTES = 400 << 20  # 200 million cells, which keeps a peer under 1 GB


class PositionCache:
    """Encoded columns of recent queries. A study reads the same ones round after round."""

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, Integers] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], Integers]) -> Integers:
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
        positions = make()
        with self._lock:
            if self._held.setdefault(key, positions) is positions:
                self._bytes += positions.nbytes
            while self._bytes > CACHE_BYTES:
                self._bytes -= self._held.popitem(last=False)[1].nbytes
        return positions


@dataclass(frozen=True)
class Scope:
    """Which rows count. It is the same for every chunk."""

    rows: str
    holdout: float
    seed: int
    label: Grouping | None = None
    dropped: tuple[int, ...] = ()
    """Exact mode: the labels that too few rows have."""
    moves: Mapping[Encoding, Integers] = field(default_factory=dict)
    """Exact mode: for each position of a column, the one to count it as."""


@dataclass(frozen=True)
class Selection:
    number: int
    chunk: Chunk
    scope: Scope
    cache: PositionCache

    def _encoded(self, column: Encoding) -> Integers:
        key = self.number, column
        return self.cache.get(key, lambda: column.positions(self.chunk.cells(column.name)))

    @cached_property
    def _all_labels(self) -> Integers:
        label = self.scope.label
        if isinstance(label, Bags):
            return self.cache.get((self.number, label), lambda: bag_numbers(label, self.chunk))
        return self._encoded(label) if label else np.zeros(self.chunk.rows, dtype=np.uint16)

    @cached_property
    def index(self) -> Integers | slice:
        """The chosen rows of the chunk."""
        scope = self.scope
        keep: Mask = self._all_labels < (len(scope.label.levels) if scope.label else 1)
        if scope.dropped:
            keep &= ~np.isin(self._all_labels, scope.dropped)
        if scope.rows != "all":
            held_out = mixed(self.chunk.fingerprints(), scope.seed) < np.uint64(
                scope.holdout * 2.0**64
            )
            keep &= held_out == (scope.rows == "held_out")
        return slice(None) if keep.all() else np.flatnonzero(keep)

    @cached_property
    def labels(self) -> Integers:
        return self._all_labels[self.index].astype(np.intp)

    @property
    def rows(self) -> int:
        return len(self.labels)

    def positions(self, column: Encoding) -> Integers:
        positions = self._encoded(column)[self.index].astype(np.intp)
        moves = self.scope.moves.get(column)
        return positions if moves is None else moves[positions]

    def buckets(self, hashing: Hashing) -> Integers:
        """Each row's bucket. A blank key gets the number after the last."""
        key = hashing.key
        hashes = self.cache.get((self.number, key), lambda: key_hashes(self.chunk, key))[self.index]
        bucket = mixed(hashes, hashing.salt) % np.uint64(hashing.buckets)
        return np.where(hashes == 0, hashing.buckets, bucket.astype(np.intp))
