"""Where the table is in a file made for people: below a title, above a total."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, pairwise, takewhile

import numpy as np
import polars as pl

from suffice_common.cells import fold, number_of
from suffice_common.errors import UnreadableTable
from suffice_common.tables.raw import RawBatch, RawTable, check_width, concat, quote
from suffice_common.tables.settings import Reading

SAMPLE = 200  # rows that show what the columns hold
_PREAMBLE = 30  # rows of titles and export details to look past
_FOOT = 100  # rows at the end that may be notes or totals
_VALUE = re.compile(r"\W*\d[\d\W]*([eET][\d\W]+Z?)?")
_NO_VALUE = frozenset(("", "?", ".", "na", "n/a", "nan", "null", "none", "unknown", "missing"))
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


@dataclass(frozen=True)
class Record:
    line: int
    cells: Sequence[str]
    last_line: int
    """Later than `line` when a cell holds a line break."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    data_line: int
    notes: list[str]


class _Sample:
    """The first rows that hold anything, and what is usual in each column."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.width = usual_width(records)
        folded = cache(fold)
        self.rows = [
            [*map(folded, r.cells[: self.width]), *[""] * (self.width - len(r.cells))]
            for r in records
        ]
        self.counts = [Counter(column) for column in zip(*self.rows, strict=True)]
        self.used = [any(counts) for counts in self.counts]
        self.numeric = [_mostly_values(column[1:]) for column in zip(*self.rows, strict=True)]

    def filled(self, at: int) -> int:
        return sum(map(bool, self.rows[at]))

    def distinct(self, at: int) -> int:
        return len(set(self.rows[at]) - {""})

    def words(self, at: int) -> list[str]:
        """The cells of a row that are words in a column of numbers or dates."""
        return [
            cell
            for cell, numeric in zip(self.rows[at], self.numeric, strict=True)
            if numeric and cell not in _NO_VALUE and not _VALUE.fullmatch(cell)
        ]

    def ordinary(self, at: int) -> int:
        """How many cells of a row are like the others in their column."""
        # A second header may repeat a name of the first.
        above = self.rows[at - 1] if at and not self.is_complete(at - 1) else [""] * self.width
        columns = zip(self.rows[at], above, self.counts, self.numeric, strict=True)
        return sum(
            bool(cell and (counts[cell] > 1 + (cell == up) or (numeric and _VALUE.fullmatch(cell))))
            for cell, up, counts, numeric in columns
        )

    def is_complete(self, at: int) -> bool:
        """Whether a row has a value in every column of numbers or dates, as no title has."""
        cells = compress(self.rows[at], self.numeric)
        return all(_VALUE.fullmatch(cell) for cell in cells)

    def follows_gap(self, at: int) -> bool:
        return at > 0 and self.records[at].line > self.records[at - 1].last_line + 1


def _mostly_values(column: Sequence[str]) -> bool:
    # A sample of the sample keeps wide tables quick. Its last rows are clear of any title.
    held = [cell for cell in column if cell not in _NO_VALUE][-40:]
    return bool(held) and 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in held) >= len(held)


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells. A lone cell is a title, unless there is little else."""
    widths = Counter(len(record.cells) for record in records)
    if widths[1] < 0.9 * len(records):
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width))


def find_layout(origin: str, unit: str, records: Sequence[Record], reading: Reading) -> Layout:
    """From the first records of a file that hold anything."""
    if not records:
        raise UnreadableTable(f"{origin} is empty. Export the table again.")
    check_width(origin, max(len(record.cells) for record in records))
    if reading.header_line:
        records = [record for record in records if record.line >= reading.header_line]
        if not records or records[0].line != reading.header_line:
            raise UnreadableTable(
                f"{origin} has nothing on {unit} {reading.header_line}. Correct header_line."
            )
    sample = _Sample(records[:SAMPLE])
    at = 0 if reading.header_line else _first_full_row(sample)
    if reading.names and not reading.header_line:
        names, below = list(reading.names), at
    else:
        at = at if reading.header_line else _header(origin, unit, sample, at, reading)
        names, below = list(reading.names or records[at].cells), at + 1
    if reading.names and len(names) != sample.width and any(sample.used[len(names) - 1 :]):
        raise UnreadableTable(
            f'{origin} has {sample.width} columns, but "names" lists {len(names)}. Correct it.'
        )
    notes = [f"skipped what stands above {unit} {records[at].line}."] if at else []
    if reading.data_line:
        return Layout(names, reading.data_line, notes)
    if at < below < len(sample.rows) - 1 and _is_units(sample, below):
        notes.append(f"skipped {unit} {records[below].line}, which holds units and no values.")
        below += 1
    return Layout(
        names, records[below - 1].last_line + 1 if below > at else records[at].line, notes
    )


def _first_full_row(sample: _Sample) -> int:
    """Titles have few cells, even when a spreadsheet has padded them."""
    half = sum(sample.used) / 2
    full = (
        at
        for at, record in enumerate(sample.records[:_PREAMBLE])
        if sample.filled(at) > half or (len(record.cells) == sample.width and _is_index(sample, at))
    )
    return next(full, 0)


def _is_index(sample: _Sample, at: int) -> bool:
    """A header whose only gap is the corner above an unnamed index."""
    return not sample.rows[at][0] and sample.filled(at) == sample.width - 1


def _header(origin: str, unit: str, sample: _Sample, first: int, reading: Reading) -> int:
    """The row that names the most columns: the first full one, or a later one of words."""
    later = range(first + 1, min(len(sample.rows) - 1, _PREAMBLE))
    above_data = takewhile(lambda at: not sample.is_complete(at), later)
    rivals = [at for at in above_data if sample.words(at) and not sample.ordinary(at)]
    best = max([first, *rivals], key=lambda at: (sample.distinct(at), sample.follows_gap(at)))
    line = sample.records[best].line
    if not sample.words(best) and _is_data(sample, best):
        raise UnreadableTable(
            f"{origin} seems to have no header: {unit} {line} looks like the rows below it. "
            f'List the columns in "names", or set header_line to {line} if it is the header.'
        )
    below = best + 1
    twin = below in rivals and sample.distinct(below) == sample.distinct(best)
    if twin and len(sample.words(below)) > 1 and not reading.data_line:
        raise UnreadableTable(
            f"{origin} has two rows that could be the header: {unit}s {line} and "
            f"{sample.records[below].line}. Set header_line to one of them, and data_line to the "
            f"{unit} on which the rows begin."
        )
    return best


def _is_data(sample: _Sample, at: int) -> bool:
    numbers = [n for cell in sample.rows[at] if (n := number_of(cell)) is not None]
    steps = {high - low for low, high in pairwise(numbers)}
    counting = steps == {1} or (len(numbers) > 1 and all(1900 <= n <= 2100 for n in numbers))
    return not counting and 2 * sample.ordinary(at) > sample.filled(at)


def _is_units(sample: _Sample, at: int) -> bool:
    """Words over numbers, in a row with no other text than signs and brackets."""
    words = sample.words(at)
    # One plain word is more likely a bad cell in a table of numbers.
    if not words or sample.ordinary(at) or (len(words) == 1 and words[0].isalpha()):
        return False
    others = (cell for cell, n in zip(sample.rows[at], sample.numeric, strict=True) if not n)
    return not any(cell[:1].isalnum() for cell in others)


def body(table: RawTable, batches: Iterable[RawBatch]) -> Iterator[RawBatch]:
    """The rows without repeats of the header, and without the totals and notes below them."""
    held = None
    for batch in batches:
        batch = _without_headers(table, batch)
        if not len(batch) or (batch[-1:].blank()[0] and batch.blank().all()):
            continue
        if held is not None:
            kept = max(_FOOT, len(held) // 2)  # the rows above a total show that it is one
            if len(held) > kept:
                yield held[:-kept]
            batch = concat([held[-kept:], batch])
        held = batch
    if held is not None:
        yield _without_foot(table, held)


def _without_headers(table: RawTable, batch: RawBatch) -> RawBatch:
    """Files that were joined end to end repeat their header."""
    named = [(place, name) for place, name in enumerate(table.names) if name]
    same = np.full(len(batch), len(named) > 1)
    for place, name in named:
        cells = batch.frame.to_series(place)
        if not ((cells == name) | (cells == "\ufeff" + name)).any():
            return batch
        same &= cells.is_in([name, "\ufeff" + name]).fill_null(False).to_numpy()
    if same.any():
        table.note("skipped the rows that repeat the header.")
    return batch.without(same)


def _without_foot(table: RawTable, batch: RawBatch) -> RawBatch:
    height = len(batch)
    end = int(np.flatnonzero(~batch.blank()).max(initial=-1)) + 1
    start = max(end - _FOOT, 0)
    foot = [
        [cell for cell in row if cell and cell.strip()] for row in batch.frame[start:end].rows()
    ]
    # Notes are rows of one cell each, set off from the table by an empty row.
    at = len(foot)
    while at and len(foot[at - 1]) < 2 < len(table.names):
        at -= 1
    if [] in foot[at:] and at:
        foot = foot[: foot.index([], at)]
    if len(foot) > 1 and _is_total(foot[-1], batch.frame[: start + len(foot)]):
        foot.pop()
        while foot and not foot[-1]:
            foot.pop()
    if (kept := start + len(foot)) < end:
        row = kept + int(np.argmin(batch[kept:].blank()))
        text = next(cell for cell in batch.frame.row(row) if cell and cell.strip())
        table.note(
            f"skipped the foot of the table, from {table.unit} {batch.lines[row]}: {quote(text)}."
        )
    elif kept < height:
        table.note(f"skipped the empty rows from {table.unit} {batch.lines[kept]} on.")
    return batch[:kept]


def _is_total(cells: Sequence[str], frame: pl.DataFrame) -> bool:
    """Whether the last row is "Total" and numbers, and "Total" is no level of its column."""
    if not cells or not _TOTAL.fullmatch(fold(cells[0])):
        return False
    column = frame.to_series(frame.row(-1).index(cells[0]))
    return (column == cells[0]).sum() == 1 and all(_VALUE.fullmatch(cell) for cell in cells[1:])
