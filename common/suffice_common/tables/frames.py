"""A table that is already in memory."""

from collections.abc import Sequence

import polars as pl

from suffice_common.cells import Cells, Rows, fold
from suffice_common.tables.raw import RawTable, numbered
from suffice_common.tables.reader import Table
from suffice_common.tables.settings import Reading


def rows_of(
    frame: pl.DataFrame, names: Sequence[str] | None = None, reading: Reading | None = None
) -> Rows:
    """Every row of the named columns, or of all, read by the same rules as a file."""
    raw = RawTable("the table", frame.columns, lambda: numbered([frame]))
    table = Table(raw, reading or Reading())
    names = table.names if names is None else names
    batches = list(table.batches(names))
    return batches[0].rows if batches else {fold(name): Cells(0) for name in names}
