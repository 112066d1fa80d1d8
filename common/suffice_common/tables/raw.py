"""A table as its source holds it, before any cell is interpreted; and the limits on its size."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from suffice_common.arrays import Integers, Mask
from suffice_common.errors import LimitExceeded
from suffice_common.study import MAX_COLUMNS
from suffice_common.tables.settings import DecimalMark

MAX_WIDTH = 2 * MAX_COLUMNS  # a table may hold more columns than a study can use
MAX_CELL = 131_072  # characters: the csv module's own limit, and four times Excel's
MAX_EXPANSION = 200  # real tables compress 3 to 30 times
ALWAYS_EXPANDED = 30_000_000  # bytes that cost little to read, however small the archive
_BATCH_ROWS = 200_000
_BATCH_CELLS = 6_000_000  # about 100 MB as short texts
_BATCH_BYTES = 40_000_000  # for tables with long texts


@dataclass(frozen=True)
class RawBatch:
    """Some rows. Columns are known by position, since a header may repeat or omit a name."""

    frame: pl.DataFrame
    lines: Integers
    """Where the owner finds each row: its line in a text file, else its row number."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.frame[rows], self.lines[rows])

    def without(self, rows: Mask) -> Self:
        return type(self)(self.frame.filter(~rows), self.lines[~rows]) if rows.any() else self

    def blank(self) -> Mask:
        """The rows that hold nothing."""
        rows = np.arange(len(self))
        for column in self.frame:
            cells = column if len(rows) == len(self) else column.gather(rows)
            if cells.dtype == pl.String:
                rows = rows[(cells.str.strip_chars() == "").fill_null(True).to_numpy()]
            else:
                rows = rows[cells.is_null().to_numpy()]
            if not len(rows):
                break
        blank = np.zeros(len(self), dtype=np.bool_)
        blank[rows] = True
        return blank


@dataclass(frozen=True)
class RawTable:
    origin: str
    """What messages call the table. It holds no secret."""
    names: Sequence[str]
    """Empty for a column that has none."""
    batches: Callable[[], Iterator[RawBatch]]
    """Each call starts again from the first row."""
    unit: str = "row"
    """What `RawBatch.lines` counts."""
    usual_decimal: DecimalMark | None = "."
    """The decimal mark that files of this kind have, unless their cells show otherwise."""
    notes: list[str] = field(default_factory=list)
    """What the owner should know of the rows read so far."""

    def __post_init__(self) -> None:
        check_width(self.origin, len(self.names))

    def note(self, text: str) -> None:
        if text not in self.notes:  # a second pass finds the same things
            self.notes.append(text)


def check_width(origin: str, width: int) -> None:
    if width > MAX_WIDTH:
        raise LimitExceeded(
            f"{origin} has {width:,} columns, and the limit is {MAX_WIDTH:,}. Export fewer."
        )


def check_expansion(origin: str, packed: int, expanded: int) -> None:
    if expanded > max(ALWAYS_EXPANDED, MAX_EXPANSION * packed):
        raise LimitExceeded(
            f"{origin} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it is a real table, save it as an uncompressed CSV file."
        )


def batch_rows(width: int) -> int:
    """How many rows to hold at once."""
    return min(_BATCH_ROWS, _BATCH_CELLS // max(width, 1))


def joined(parts: Iterable[RawBatch]) -> Iterator[RawBatch]:
    """Small parts as batches of about `batch_rows`, since every batch has a fixed cost."""
    held: list[RawBatch] = []
    rows = size = 0
    for part in parts:
        full = rows + len(part) > batch_rows(part.frame.width) or size > _BATCH_BYTES
        if held and (full or part.frame.dtypes != held[0].frame.dtypes):
            yield concat(held)
            held, rows, size = [], 0, 0
        held.append(part)
        rows += len(part)
        size += int(part.frame.estimated_size())
    if held:
        yield concat(held)


def concat(parts: Sequence[RawBatch]) -> RawBatch:
    frame = pl.concat([part.frame for part in parts], rechunk=False)
    return RawBatch(frame, np.concatenate([part.lines for part in parts]))


def numbered(frames: Iterable[pl.DataFrame], first: int = 1) -> Iterator[RawBatch]:
    for frame in frames:
        yield RawBatch(frame, np.arange(first, first + frame.height))
        first += frame.height


def quote(cell: object) -> str:
    """A cell or a name for a message: short, and with no control character left raw."""
    text = str(cell)
    return json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=False)


def first_line(error: Exception) -> str:
    """What a library said, without the advice that it gives to programmers."""
    return str(error).strip().partition("\n")[0][:300]
