"""From polars to cells."""

import numpy as np
import polars as pl

from suffice_common.cells import Cells, Rows, fold


def cells_of(series: pl.Series) -> Cells:
    text = series.cast(pl.String).fill_null("")
    distinct = text.unique()
    few = Cells.of(distinct)
    index = text.cast(pl.Enum(distinct)).to_physical().to_numpy()
    assert few.numbers is not None and few.days is not None and few.codes is not None
    return Cells(
        len(series),
        None if np.isnan(few.numbers).all() else few.numbers[index],
        None if np.isnan(few.days).all() else few.days[index],
        few.codes[index] if few.texts else None,
        few.texts,
    )


def rows_of(frame: pl.DataFrame) -> Rows:
    """A table in memory, read by the same rules as a file."""
    return {fold(series.name): cells_of(series) for series in frame}
