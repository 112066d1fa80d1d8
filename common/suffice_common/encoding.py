"""How a column becomes a non-negative vector that sums to 1, whatever the data."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from suffice_common.arrays import Integers, Mask, Vector
from suffice_common.cells import MISSING, Cells, level_key, spell_day, spell_number
from suffice_common.schema import Document, Level, Name

GRAIN = 128  # steps between two knots: fine enough to cost no accuracy, coarse enough for uint16
MAX_KNOTS = 64
MAX_LEVELS = 5_000

Knot = Annotated[float, Field(ge=-1e100, le=1e100)]


class Declaration(Document):
    """What an owner or a study states about a column, so that no budget goes to finding it."""

    kind: Literal["number", "date", "category"] | None = None
    levels: tuple[Level, ...] | None = Field(default=None, max_length=MAX_LEVELS)
    """The values that get a weight of their own."""
    knots: tuple[Knot, ...] | None = Field(default=None, min_length=2, max_length=MAX_KNOTS)
    """Where a number's effect may bend. Two knots give an ordinary linear term."""


class Encoding(Document):
    """One column's slots: a hat per knot, then one per level, then "other".

    A cell that is one of `levels` fills that slot. Any other number is split between the two knots
    around it, and counts as the outer knot when it lies beyond. All else is "other".
    """

    name: Name
    knots: tuple[Knot, ...] = Field(default=(), max_length=MAX_KNOTS)
    dates: bool = False
    """Whether the knots are days since 1970."""
    levels: tuple[Level, ...] = Field(default=(), max_length=MAX_LEVELS)
    """The empty level stands for a missing cell."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(low >= high for low, high in pairwise(self.knots)):
            raise ValueError(f'the knots of "{self.name}" must increase')
        if len({level_key(level) for level in self.levels}) < len(self.levels):
            raise ValueError(f'"{self.name}" lists one level twice')
        return self

    @property
    def width(self) -> int:
        return len(self.knots) + len(self.levels) + 1

    @property
    def slot_names(self) -> list[str]:
        knots = map(spell_day if self.dates else spell_number, self.knots)
        levels = ("(missing)" if level == MISSING else level for level in self.levels)
        return [*knots, *levels, "(other)"]

    def locate(self, cells: Cells) -> Vector:
        """Each row's slot. A fraction, as in 2.25, is the share that goes to the next slot."""
        return cells.each(self._locate)

    def _locate(self, cells: Cells) -> Vector:
        other = self.width - 1.0
        values = cells.days if self.dates else cells.numbers
        if self.knots and values is not None:
            place = np.interp(values, self.knots, np.arange(len(self.knots), dtype=np.float64))
            place[np.isnan(values)] = other
        else:
            place = np.full(cells.rows, other)
        if self.levels:
            level = cells.match(self.levels)
            np.add(level, len(self.knots), out=place, where=level >= 0)
        return place

    def positions(self, cells: Cells) -> Integers:
        """`locate`, rounded to an index into `grid`, so that sums over rows are exact integers."""
        return cells.each(self._positions)

    def _positions(self, cells: Cells) -> Integers:
        place = self._locate(cells)
        last = max(len(self.knots) - 1, 0)
        place += np.minimum(place, last) * (GRAIN - 1) + 0.5
        return place.astype(np.uint16)

    def grid(self) -> tuple[Integers, Integers]:
        """For each position: its slot, and how many GRAINths of the row go to the next slot."""
        return _grid(max(len(self.knots) - 1, 0), self.width)


@lru_cache(maxsize=256)
def _grid(last: int, width: int) -> tuple[Integers, Integers]:
    between = np.divmod(np.arange(last * GRAIN), GRAIN)
    whole = np.arange(last, width)
    grid = np.hstack([between, [whole, np.zeros_like(whole)]])
    grid.flags.writeable = False
    return grid[0], grid[1]


def spans(columns: Sequence[Encoding], start: int = 0) -> list[slice]:
    """Where each column's slots lie when the columns stand side by side."""
    ends = accumulate((column.width for column in columns), initial=start)
    return [slice(low, high) for low, high in pairwise(ends)]


def total_width(columns: Sequence[Encoding]) -> int:
    return sum(column.width for column in columns)


def gram_cells(columns: Sequence[Encoding]) -> Mask:
    """The cells of the Gram matrix that neither symmetry nor the encoding fixes.

    These are the products of two columns' slots, and of neighbouring knots. The diagonal follows
    from them and the column sums, because each column's slots sum to 1.
    """
    owner = np.repeat(np.arange(len(columns)), [column.width for column in columns])
    free = owner[:, None] < owner
    for column, span in zip(columns, spans(columns), strict=True):
        knots = span.start + np.arange(len(column.knots) - 1)
        free[knots, knots + 1] = True
    return free
