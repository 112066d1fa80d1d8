"""The rows of one chunk that a query covers, encoded."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import randrange
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Integers, Mask
from suffice_common.cells import Cells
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
        self._held: dict[Hashable, NDArray[Any]] = {}
        self._keys: list[Hashable] = []
        self._bytes = 0
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if (held := self._held.get(key)) is not None:
            return held
        made = make()
        with self._lock:
            if self._held.setdefault(key, made) is made:
                self._keys.append(key)
                self._bytes += made.nbytes
            while self._bytes > CACHE_BYTES:
                # Not the least recently used: in a table that does not fit, that one is due next.
                self._bytes -= self._held.pop(self._keys.pop(randrange(len(self._keys)))).nbytes
        return made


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
    """Exact mode: for each position of a column with rare slots, the one to count it as."""


@dataclass(frozen=True)
class _Arranged:
    """A chunk with its held-out rows last, so that no round has to pick rows out."""

    source: "Encoded"
    held_out: Mask

    @property
    def rows(self) -> int:
        return self.source.chunk.rows

    @cached_property
    def order(self) -> Integers:
        return np.concatenate([np.flatnonzero(~self.held_out), np.flatnonzero(self.held_out)])

    def cells(self, name: str) -> Cells:
        return self.source.chunk.cells(name).at(self.order)

    def fingerprints(self) -> NDArray[np.uint64]:
        return self.source.chunk.fingerprints()[self.order]


@dataclass(frozen=True)
class Encoded:
    """A chunk, with whatever has been worked out from it before."""

    key: Hashable
    """Tells it from every other chunk in the cache."""
    chunk: Chunk
    cache: PositionCache

    def remembered(self, what: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        return self.cache.get((self.key, what), make)

    def positions(self, column: Encoding) -> Integers:
        return self.remembered(column, lambda: column.positions(self.chunk.cells(column.name)))

    def keys(self, key: tuple[str, ...]) -> Integers:
        """Hashing takes Python for each distinct key, so it is not done again in another order."""
        if isinstance(chunk := self.chunk, _Arranged):
            return chunk.source.keys(key).take(chunk.order)
        return self.remembered(key, lambda: key_hashes(chunk, key))

    def select(self, scope: Scope) -> "Selection":
        encoded, span = self, slice(0, self.chunk.rows)
        if scope.rows != "all":
            held_out = self._held_out(scope.holdout, scope.seed)
            key = self.key, scope.holdout, scope.seed
            encoded = Encoded(key, _Arranged(self, held_out), self.cache)
            border = self.chunk.rows - int(np.count_nonzero(held_out))
            span = slice(0, border) if scope.rows == "training" else slice(border, span.stop)
        labels = encoded._labels(scope.label)
        keep: Mask = labels[span] < (len(scope.label.levels) if scope.label else 1)
        if scope.dropped:
            keep &= ~np.isin(labels[span], scope.dropped)
        index = span if keep.all() else span.start + np.flatnonzero(keep)
        return Selection(encoded, index, labels[index].astype(np.intp), scope.moves)

    def _labels(self, label: Grouping | None) -> Integers:
        if isinstance(label, Bags):
            return self.remembered(label, lambda: bag_numbers(label, self.chunk))
        return self.positions(label) if label else np.zeros(self.chunk.rows, dtype=np.uint16)

    def _held_out(self, share: float, seed: int) -> Mask:
        limit = np.uint64(share * 2.0**64)
        return self.remembered(
            (share, seed), lambda: mixed(self.chunk.fingerprints(), seed) < limit
        )


@dataclass(frozen=True)
class Selection:
    encoded: Encoded
    index: Integers | slice
    """The chosen rows of the chunk."""
    labels: Integers
    moves: Mapping[Encoding, Integers]

    @property
    def chunk(self) -> Chunk:
        return self.encoded.chunk

    @property
    def rows(self) -> int:
        return len(self.labels)

    def pieces(self, rows: int) -> Iterator["Selection"]:
        """The same rows, at most so many at a time."""
        if self.rows <= rows:
            yield self
            return
        index = np.arange(self.chunk.rows)[self.index]
        for start in range(0, self.rows, rows):
            some = slice(start, start + rows)
            yield replace(self, index=index[some], labels=self.labels[some])

    def positions(self, column: Encoding) -> Integers:
        """Perhaps the cache's own 16 bits, so widen them before any arithmetic."""
        positions = self.encoded.positions(column)[self.index]
        moves = self.moves.get(column)
        return positions if moves is None else moves.take(positions)

    def buckets(self, hashing: Hashing) -> Integers:
        """Each row's bucket. A blank key gets the number after the last."""
        hashes = self.encoded.keys(hashing.key)[self.index]
        bucket = mixed(hashes, hashing.salt) % np.uint64(hashing.buckets)
        return np.where(hashes == 0, hashing.buckets, bucket.astype(np.intp))
