"""Count a column's common levels, in memory that does not grow with its rare ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from zlib import crc32

import numpy as np

from suffice_common.arrays import Integers
from suffice_common.cells import fold
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.schema import MAX_TEXT
from suffice_peer.engine.crews import Crew
from suffice_peer.engine.selection import Scope, Selection

FEW_LEVELS = 10_000  # up to here, one pass counts them all and no sieve is needed
ROWS_PER_COUNTER = 2  # then 1 counter in 20,000 gets SMALLEST_GROUP identifiers by chance
MOST_COUNTERS = 1 << 23  # 32 MB, which serves tens of millions of identifiers


def common_levels(
    crew: Crew, scope: Scope, rows: int, name: str, *, texts_only: bool, exact: bool
) -> dict[str, int]:
    """The true counts of the levels that at least SMALLEST_GROUP rows have.

    Under noise each spelling counts alone, since choosing one would let a row rename a level. In
    exact mode the spellings of a level count together, under the commonest.
    """
    sieve = _Sieve(name, texts_only, exact, min(rows // ROWS_PER_COUNTER + 1, MOST_COUNTERS))
    tallies = list(crew(partial(sieve.count, None), scope))
    if any(len(tally) > FEW_LEVELS for tally in tallies):
        # A counter is never below the count of a level that falls in it, so the sieve loses none.
        full = np.flatnonzero(np.asarray(sum(crew(sieve.fill, scope))) >= SMALLEST_GROUP)
        tallies = list(crew(partial(sieve.count, full), scope)) if len(full) else []
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tally in tallies:
        for level, count in tally.items():
            spellings[sieve.identity(level)][level] += count
    return {
        max(sorted(spelt), key=spelt.__getitem__): spelt.total()
        for _, spelt in sorted(spellings.items())
        if spelt.total() >= SMALLEST_GROUP
    }


@dataclass(frozen=True)
class _Sieve:
    name: str
    texts_only: bool
    exact: bool
    counters: int

    def identity(self, level: str) -> str:
        return fold(level) if self.exact else level

    def fill(self, selections: Iterable[Selection]) -> Integers:
        sieve = np.zeros(self.counters, dtype=np.uint32)
        for levels, counts in self._tallies(selections):
            np.add.at(sieve, self._counters(levels), counts.astype(np.uint32))
        return sieve

    def count(self, full: Integers | None, selections: Iterable[Selection]) -> Counter[str]:
        """The levels that fall in the `full` counters. With None, all, until they are not few."""
        found: Counter[str] = Counter()
        for levels, counts in self._tallies(selections):
            wanted = counts if full is None else counts * np.isin(self._counters(levels), full)
            for place in np.flatnonzero(wanted):
                if len(levels[place]) <= MAX_TEXT:
                    found[levels[place]] += int(counts[place])
                if full is None and len(found) > FEW_LEVELS:
                    return found
        return found

    def _counters(self, levels: list[str]) -> Integers:
        # Python's own hash differs from one process to the next.
        return np.array([crc32(self.identity(level).encode()) for level in levels]) % self.counters

    def _tallies(self, selections: Iterable[Selection]) -> Iterator[tuple[list[str], Integers]]:
        for selection in selections:
            cells = selection.chunk.cells(self.name)
            if not self.texts_only:
                index, levels = cells.levels()
            elif cells.codes is not None:
                index, levels = cells.codes + 1, ["", *cells.texts]
            else:
                continue
            counts = np.bincount(index[selection.index], minlength=len(levels))
            counts[0] *= not self.texts_only
            yield levels, counts
