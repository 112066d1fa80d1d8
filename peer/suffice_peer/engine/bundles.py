"""Columns with few positions, joined so that one pass over the rows serves them all.

Which columns are joined depends on the query alone, so a row's score is the same in any chunk.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Integers, Matrix
from suffice_common.encoding import Encoding, spans
from suffice_peer.engine.selection import Selection

MOST_CELLS = 1 << 13  # in a bundle's table, over all outputs; a larger one falls out of the cache


@dataclass(frozen=True)
class Bundle:
    members: list[tuple[Encoding, slice]]
    """Each column, with its place in [1, row]."""
    cells: Integers
    """(rows,): the members' positions as one number, of which the last member's is the units."""

    @property
    def shape(self) -> list[int]:
        return [_size(column) for column, _ in self.members]

    def look_up(self, tables: Sequence[Matrix]) -> Matrix:
        """(rows, outputs): the sum of each row's entries in the members' (positions, outputs)."""
        joint = reduce(lambda a, b: (a[:, None] + b).reshape(-1, b.shape[1]), tables)
        return joint.take(self.cells, axis=0)

    def add_up(self, values: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """From (n, rows) whole numbers: each member's (n, positions) sums."""
        joint = np.zeros((len(values), math.prod(self.shape)), dtype=values.dtype)
        index = self.cells.astype(np.intp)
        for cells, own in zip(joint, values, strict=True):
            np.add.at(cells, index, own)
        for size in self.shape:
            joint = joint.reshape(len(values), size, -1)
            yield joint.sum(axis=2)
            joint = joint.sum(axis=1)


def bundled(columns: Sequence[Encoding], selection: Selection, outputs: int) -> list[Bundle]:
    """The largest column that is left takes the smallest, for as long as they fit."""
    left = sorted(zip(columns, spans(columns, 1), strict=True), key=lambda pair: _size(pair[0]))
    bundles = []
    while left:
        members = [left.pop()]
        cells, size = selection.positions(members[0][0]), _size(members[0][0])
        while left and (size := size * (more := _size(left[0][0]))) * outputs <= MOST_CELLS:
            members.append(left.pop(0))
            cells = cells * more + selection.positions(members[-1][0])
        bundles.append(Bundle(members, cells))
    return bundles


def _size(column: Encoding) -> int:
    return len(column.grid()[0])
