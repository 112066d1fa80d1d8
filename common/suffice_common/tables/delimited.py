"""CSV and its relatives.

polars splits a block of lines when it is regular: strict quoting, and every row as wide as the
header. Anything else it would pad or misread, so such a block goes through the csv module.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from suffice_common.arrays import Integers
from suffice_common.errors import LimitExceeded, UnreadableTable
from suffice_common.tables.layout import SAMPLE, Record, body, find_layout, usual_width
from suffice_common.tables.raw import MAX_CELL, RawBatch, RawTable, batch_rows, joined, quote
from suffice_common.tables.settings import DecimalMark, Reading
from suffice_common.tables.streams import Text, open_text

_SEPARATORS = "\t;|,"  # the comma loses ties, as it is the likeliest to stand inside a cell
_HEAD = 2_000_000  # characters that are enough to find the header
_BLOCK = 2_000_000  # characters to split at once: its copies then stay in the processor's cache
_BLOCK_PER_COLUMN = 2_000  # polars has a fixed cost for each column of a block
_MOST_FOOTNOTES = 100


def open_delimited(path: Path, reading: Reading) -> RawTable:
    origin = str(path)
    with open_text(path, reading.encoding) as text:
        head = _head(text, SAMPLE + (reading.header_line or 0))
    if head and "\0" in head[0].rstrip("\0\n"):
        raise UnreadableTable(
            f'{path} is not {reading.encoding} text. If it is "Unicode Text", set encoding to '
            '"utf-16-le". If it is in another format, give its name that format\'s ending.'
        )
    separator = reading.separator
    if head and (hint := re.fullmatch(r'"?sep=([\t -~])"?\n', head[0], re.IGNORECASE)):
        head[0], separator = "\n", separator or hint[1]
    separator = separator or max(_SEPARATORS, key=lambda s: _fit(origin, head, s))
    layout = find_layout(origin, "line", _sample(origin, head, separator), reading)
    block = max(_BLOCK, _BLOCK_PER_COLUMN * len(layout.names))

    def batches() -> Iterator[RawBatch]:
        with open_text(path, reading.encoding) as text:
            for _ in range(layout.data_line - 1):
                text.lines()
            splitter = _Splitter(table, text, separator, reading.pad_rows, layout.data_line)
            yield from joined(body(table, splitter.batches(block)))

    # Semicolons are there because the comma may be a decimal mark.
    usual: DecimalMark | None = None if separator == ";" else "."
    table = RawTable(origin, layout.names, batches, "line", usual, layout.notes)
    return table


def _head(text: Text, most: int) -> list[str]:
    lines: list[str] = []
    size = held = 0
    while held < most and (size < _HEAD or len(lines) < 3) and (line := text.lines()):
        lines.append(line)
        size += max(len(line), 100)  # so that a flood of empty lines ends it too
        held += not line.isspace()
    return lines


def _sample(origin: str, head: list[str], separator: str) -> list[Record]:
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records, line = [], 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append(Record(line, cells, reader.line_num))
            line = reader.line_num + 1
    except csv.Error as error:
        raise _too_long(origin, line) from error
    return records


def _fit(origin: str, head: list[str], separator: str) -> tuple[float, bool]:
    """How many of the first rows a separator splits alike. Commas win if none splits any."""
    try:
        records = _sample(origin, head, separator) if any(separator in s for s in head) else []
    except LimitExceeded:
        records = []
    width = usual_width(records) if records else 1
    if width == 1:
        return 0, separator == ","
    alike = sum(len(record.cells) == width for record in records)
    split = sum(len(record.cells) > 1 for record in records)
    return split + alike / (len(head) + 1), False


def _too_long(origin: str, line: int) -> LimitExceeded:
    return LimitExceeded(
        f"{origin}, line {line}: a cell has over {MAX_CELL:,} characters, which is the limit. "
        "Shorten it, or close the quotation mark that was left open."
    )


@dataclass
class _Splitter:
    table: RawTable
    text: Text
    separator: str
    pad_rows: bool
    line: int
    """The number of the next line."""

    def __post_init__(self) -> None:
        names = self.table.names
        self.schema = {str(place): pl.String for place in range(len(names))}
        self.least = max((place + 1 for place, name in enumerate(names) if name.strip()), default=1)
        self.footnotes: list[Record] = []
        """Rows of one cell. They are notes if nothing follows them, else rows cut short."""

    def batches(self, characters: int) -> Iterator[RawBatch]:
        while block := self.text.lines(characters):
            if block.isspace():
                self.line += block.count("\n")
                continue
            if '"' in block:
                block = self._finish_cell(block)
            batch = None if self.footnotes else self._regular(block)
            if batch is None:
                yield from self._irregular(block)
            else:
                yield batch
        if self.footnotes:
            first = self.footnotes[0]
            self.table.note(
                f"skipped the foot of the table, from line {first.line}: {quote(first.cells[0])}."
            )

    def _finish_cell(self, block: str) -> str:
        """Reads on when the block seems to end inside quotes. This only saves time."""
        more: list[str] = []
        marks = block.count('"')
        while marks % 2 and len(more) < 20:
            more.append(self.text.lines())
            marks += more[-1].count('"')
        return "".join([block, *more])

    def _regular(self, block: str) -> RawBatch | None:
        separator, width, quoted = self.separator, len(self.schema), '"' in block
        if width == 1 or separator == " ":
            return None
        if quoted:
            mark = f"\\x{ord(separator):02x}"
            strict = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
            if not pl.Series([block]).str.contains(strict)[0]:
                return None
        # The header keeps polars from taking the first bytes for a byte-order mark or an archive.
        data = (separator.join(self.schema) + "\n").encode() + block.encode()
        try:
            frame = pl.read_csv(data, separator=separator, infer_schema=False)
        except pl.exceptions.ComputeError:
            return None
        if frame.to_series(-1).has_nulls():
            inside = int(_count(frame, separator).sum()) if quoted else 0
            if block.count(separator) - inside != frame.height * (width - 1):
                return None
        spans = np.ones(frame.height, dtype=np.int64)
        if quoted and block.count("\n") != frame.height:
            spans += _count(frame, "\n")
        ends = self.line + np.cumsum(spans)
        self.line += int(spans.sum())
        return RawBatch(frame, ends - spans)

    def _irregular(self, block: str) -> Iterator[RawBatch]:
        records = self._full_rows(self._records(block))
        # Python's strings take several times the memory of polars'.
        while some := list(islice(records, batch_rows(len(self.schema)) // 8)):
            columns = zip(*(record.cells for record in some), strict=True)
            frame = pl.DataFrame(dict(zip(self.schema, columns, strict=True)), schema=self.schema)
            yield RawBatch(frame, np.array([record.line for record in some]))

    def _records(self, block: str) -> Iterator[Record]:
        """The rows that begin in this block. The last may go on beyond it."""
        end = self.line + block.count("\n")
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in chain(io.StringIO(block), iter(self.text.lines, "")):
                taken.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True)
        while self.line < end:
            try:
                cells = next(reader)
            except csv.Error as error:
                raise _too_long(self.table.origin, self.line) from error
            if len(taken) > 1:
                self._check_closed(taken)
            if len(taken) > 1 or len(cells) > 1 or not taken[0].isspace():
                yield Record(self.line, cells, self.line + len(taken) - 1)
            self.line += len(taken)
            taken.clear()

    def _check_closed(self, lines: list[str]) -> None:
        """A stray quotation mark must not swallow the rows below it."""
        try:
            next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise UnreadableTable(
                f"{self.table.origin}, line {self.line}: a quotation mark opens a cell and is not "
                'closed. Close it, and write a quotation mark inside a cell twice ("").'
            ) from error

    def _full_rows(self, records: Iterable[Record]) -> Iterator[Record]:
        width = len(self.schema)
        for record in records:
            cells = record.cells
            if len(cells) != width or self.footnotes:
                short = len(cells) < self.least and not self.pad_rows
                if (short or self.footnotes) and not any(map(str.strip, cells)):
                    continue
                if short and len(cells) == 1 and len(self.footnotes) < _MOST_FOOTNOTES:
                    self.footnotes.append(record)
                    continue
                if self.footnotes or short or any(map(str.strip, cells[width:])):
                    raise self._ragged(self.footnotes[0] if self.footnotes else record)
                cells = [*cells[:width], *[""] * (width - len(cells))]
                record = Record(record.line, cells, record.last_line)
            yield record

    def _ragged(self, record: Record) -> UnreadableTable:
        advice = (
            "Mend the line, or set pad_rows if rows leave out their empty last cells."
            if len(record.cells) < self.least
            else f"Put quotes around a cell that holds {quote(self.separator)}, or set separator."
        )
        return UnreadableTable(
            f"{self.table.origin}, line {record.line}: the header has {self.least} columns, "
            f"but this row has {len(record.cells)}. {advice}"
        )


def _count(frame: pl.DataFrame, character: str) -> Integers:
    """How often each row's cells hold a character."""
    counts = pl.all().str.count_matches(character, literal=True).cast(pl.Int64)
    return frame.select(pl.sum_horizontal(counts)).to_series().to_numpy()
