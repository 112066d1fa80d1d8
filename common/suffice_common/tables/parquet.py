"""A Parquet file, or a folder of them."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from suffice_common.errors import UnreadableTable
from suffice_common.tables.parts import parts_of
from suffice_common.tables.raw import RawBatch, RawTable, batch_rows, joined, numbered
from suffice_common.tables.streams import damaged

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def open_parquet(path: Path) -> RawTable:
    if not (parts := parts_of(path)):
        raise UnreadableTable(f"the folder {path} holds no .parquet file. Name the table's file.")
    try:
        names = _scan(path, parts[0]).collect_schema().names()
    except _FAILURES as error:
        raise damaged(parts[0], error) from error
    size = batch_rows(len(names))

    def frames() -> Iterator[pl.DataFrame]:
        for part in parts:
            try:
                scan = _scan(path, part)
                if set(scan.collect_schema()) != set(names):
                    raise UnreadableTable(f"{part} has other columns than {parts[0]}. Remove one.")
                for frame in scan.collect_batches(chunk_size=size):
                    yield pl.DataFrame([frame.get_column(name) for name in names])
            except _FAILURES as error:
                raise damaged(part, error) from error

    def batches() -> Iterator[RawBatch]:
        return joined(numbered(frames()))

    return RawTable(str(path), names, batches)


def _scan(root: Path, part: Path) -> pl.LazyFrame:
    """Folders such as zip=0800 give columns. polars would type them, and lose that zero."""
    # Absolute, so that no name is taken for a URL.
    scan = pl.scan_parquet(part.absolute(), glob=False, hive_partitioning=False)
    for folder in part.relative_to(root).parts[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in scan.collect_schema():
            cell = None if value == _NO_PARTITION else value
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(name))
    return scan
