"""Workbooks, through the `excel` extra. A sheet is read whole, as the format allows no less."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from suffice_common.cells import fold
from suffice_common.errors import InvalidConfig, LimitExceeded, UnreadableTable
from suffice_common.tables.layout import SAMPLE, Record, body, find_layout
from suffice_common.tables.raw import (
    RawBatch,
    RawTable,
    batch_rows,
    check_expansion,
    numbered,
    quote,
)
from suffice_common.tables.reader import listing
from suffice_common.tables.settings import Reading
from suffice_common.tables.streams import damaged

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MAX_SHEET_CELLS = 50_000_000  # a full-height sheet of 47 columns, which takes about 3 GB to open
_DIMENSION = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,9})"')


def open_excel(path: Path, reading: Reading) -> RawTable:
    try:
        import fastexcel
    except ImportError as error:
        raise InvalidConfig(
            f"{path} is a workbook, which needs an extra. In Suffice's checkout, run: "
            "pip install '.[excel]'"
        ) from error
    try:
        _check_size(path)
        book = fastexcel.read_excel(path)
        sheet, frame = _load(path, book, reading.sheet)
    except (fastexcel.FastExcelError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error
    origin = f"{path} (sheet {quote(sheet)})"
    head = frame.head(SAMPLE + (reading.header_line or 0)).fill_null("").rows()
    records = [Record(n, row, n) for n, row in enumerate(head, 1) if any(map(str.strip, row))]
    layout = find_layout(origin, "row", records, reading)

    def batches() -> Iterator[RawBatch]:
        frames = frame[layout.data_line - 1 :].iter_slices(batch_rows(frame.width))
        for batch in body(table, numbered(frames, layout.data_line)):
            yield batch.without(batch.blank())  # an empty row is a sheet's blank line

    table = RawTable(origin, layout.names, batches, notes=layout.notes)
    if not reading.sheet and len(book.sheet_names) > 1:
        table.note(f"its sheets are {listing(book.sheet_names)}; set sheet to read another.")
    return table


def _check_size(path: Path) -> None:
    """Before anything is unpacked. One stray cell in a far corner would cost the whole grid."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_expansion(str(path), path.stat().st_size, sum(m.file_size for m in members))
        for member in members:
            with archive.open(member) as part:
                corner = _DIMENSION.search(part.read(4096))
            if corner:
                width = sum(26**n * (letter - 64) for n, letter in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MAX_SHEET_CELLS:
                    raise LimitExceeded(
                        f"{path} has a sheet that reaches to {(corner[1] + corner[2]).decode()}, "
                        f"past the limit of {MAX_SHEET_CELLS:,} cells. Save the table as CSV."
                    )


def _load(path: Path, book: "ExcelReader", wanted: str | None) -> tuple[str, pl.DataFrame]:
    names = [name for name in book.sheet_names if wanted is None or fold(name) == fold(wanted)]
    if wanted and not names:
        raise UnreadableTable(
            f"{path} has no sheet {quote(wanted)} (it has: {listing(book.sheet_names)}). "
            "Correct sheet."
        )
    for name in names:
        # As text, since fastexcel's own typing would take "NA" and "None" for missing.
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        # A single column before other sheets is a cover note.
        least = 1 if name == names[-1] else 2
        if sheet.width >= least and (wanted or sheet.visible == "visible"):
            text = sheet.to_polars()
            del sheet
            exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
            return name, pl.DataFrame(list(map(_with_all_digits, text, exact)))
    raise UnreadableTable(f"{path} has no table. Export it again, or set sheet.")


def _with_all_digits(text: pl.Series, exact: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text."""
    rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return text.zip_with(~rounded, exact.cast(pl.String))
