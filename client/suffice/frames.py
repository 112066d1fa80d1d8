"""A caller's table, from whichever library made it, as one that the reader takes."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from suffice_common.errors import UnreadableTable
from suffice_common.tables.files import open_table
from suffice_common.tables.raw import RawTable, batch_rows, first_line, numbered
from suffice_common.tables.reader import Table
from suffice_common.tables.settings import Reading


class Frame(Protocol):
    """A table of pandas, polars or Arrow."""

    @property
    def columns(self) -> Any: ...


InMemory = Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Source = InMemory | str | PathLike[str]


def table_of(source: Source, reading: Reading) -> Table:
    if isinstance(source, str | PathLike):
        return open_table(Path(source), reading)
    frame = to_polars(source)
    size = batch_rows(frame.width)
    raw = RawTable("the table", frame.columns, lambda: numbered(frame.iter_slices(size)))
    return Table(raw, reading)


def to_polars(table: Any) -> pl.DataFrame:
    try:
        if isinstance(table, pl.LazyFrame):
            return table.collect()
        if hasattr(table, "iloc"):
            return pl.DataFrame([_from_pandas(str(name), cells) for name, cells in table.items()])
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise UnreadableTable(
            f"cannot read this {type(table).__name__} as a table ({first_line(error)}). Give a "
            "pandas, polars or Arrow table, a dict of columns, a list of dicts, or a path."
        ) from error


def _from_pandas(name: str, cells: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and refuses a column of both numbers and text."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(name, cells.to_numpy())
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "mM":
        return pl.Series(name, cells.to_numpy(f"{cells.dtype.kind}8[us]"))
    pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
    return pl.Series(name, [None if absent else str(cell) for cell, absent in pairs], pl.String)
