"""Count a column's common levels, in memory that does not grow with its rare ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from suffice_common.arrays import Integers
from suffice_common.cells import fold
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.schema import MAX_TEXT
from suffice_peer.engine.selection import Selection

SIEVE = 1 << 23  # counters: tens of millions of identifiers stay under SMALLEST_GROUP in each


def common_levels(
    selections: Callable[[], Iterable[Selection]], name: str, *, texts_only: bool, exact: bool
) -> dict[str, int]:
    """The true counts of the levels that at least SMALLEST_GROUP rows have.

    Under noise each spelling counts alone, since choosing one would let a row rename a level. In
    exact mode the spellings of a level count together, under the commonest.
    """
    identity = fold if exact else str

    def tallies() -> Iterator[tuple[list[str], Integers, Integers]]:
        for selection in selections():
            cells = selection.chunk.cells(name)
            if not texts_only:
                index, levels = cells.levels()
            elif cells.codes is not None:
                index, levels = cells.codes + 1, ["", *cells.texts]
            else:
                continue
            counts = np.bincount(index[selection.index], minlength=len(levels))
            counts[0] *= not texts_only
            yield levels, counts, np.array([hash(identity(level)) for level in levels]) % SIEVE

    # A counter is never below the count of a level that falls in it, so the sieve loses none.
    sieve = np.zeros(SIEVE, dtype=np.uint32)
    for _, counts, counters in tallies():
        np.add.at(sieve, counters, counts.astype(np.uint32))
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for levels, counts, counters in tallies():
        for place in np.flatnonzero((sieve[counters] >= SMALLEST_GROUP) & (counts > 0)):
            if len(level := levels[place]) <= MAX_TEXT:
                spellings[identity(level)][level] += int(counts[place])
    return {
        max(sorted(spelt), key=spelt.__getitem__): spelt.total()
        for _, spelt in sorted(spellings.items())
        if spelt.total() >= SMALLEST_GROUP
    }
