"""A Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from suffice_common.tables.raw import RawTable, batch_rows, joined, numbered
from suffice_common.tables.streams import damaged

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def open_parquet(path: Path) -> RawTable:
    try:
        # Absolute, so that no name is taken for a URL.
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names = scan.collect_schema().names()
    except _FAILURES as error:
        raise damaged(path, error) from error

    def frames() -> Iterator[pl.DataFrame]:
        try:
            yield from scan.collect_batches(chunk_size=batch_rows(len(names)))
        except _FAILURES as error:
            raise damaged(path, error) from error

    return RawTable(str(path), names, lambda: joined(numbered(frames())))
