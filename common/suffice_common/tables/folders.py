"""A folder of Parquet or CSV files, as one table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from suffice_common.cells import fold
from suffice_common.errors import UnreadableTable
from suffice_common.tables.delimited import open_delimited
from suffice_common.tables.parquet import open_parquet
from suffice_common.tables.parts import PARQUET, parts_of
from suffice_common.tables.raw import RawTable, joined, numbered
from suffice_common.tables.settings import Reading

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_folder(root: Path, reading: Reading, only: Path | None = None) -> RawTable:
    """All its files, or `only` one of them."""
    if not (parts := [only] if only else parts_of(root)):
        raise UnreadableTable(
            f"the folder {root} holds no .parquet or .csv file. Name the table's file."
        )
    first, from_folders = _open_part(root, parts[0], reading)
    names = [*first.names, *from_folders]

    def frames() -> Iterator[pl.DataFrame]:
        for part in parts:
            own, extra = _open_part(root, part, reading)
            if (order := _places([*own.names, *extra], names)) is None:
                raise UnreadableTable(f"{part} has other columns than {parts[0]}. Remove one.")
            for batch in own.batches():
                constants = (pl.Series([cell], dtype=pl.String) for cell in extra.values())
                columns = [*batch.frame, *(c.new_from_index(0, len(batch)) for c in constants)]
                yield pl.DataFrame({str(j): columns[place] for j, place in enumerate(order)})
            for note in own.notes:
                table.note(f"{part.relative_to(root)}: {note}")

    origin, usual = str(only or root), first.usual_decimal
    table = RawTable(origin, names, lambda: joined(numbered(frames())), usual_decimal=usual)
    return table


def _open_part(root: Path, part: Path, reading: Reading) -> tuple[RawTable, dict[str, str | None]]:
    """Folders such as zip=0800 give more columns. polars would type them, and lose that zero."""
    own = open_parquet(part) if part.suffix.lower() in PARQUET else open_delimited(part, reading)
    extra = {}
    for folder in part.relative_to(root).parts[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in own.names:
            extra[name] = None if value == _NO_PARTITION else value
    return own, extra


def _places(names: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted name stands among `names`, unless the two differ."""
    ours, theirs = (sorted((fold(name), j) for j, name in enumerate(n)) for n in (wanted, names))
    if [name for name, _ in ours] != [name for name, _ in theirs]:
        return None
    return [place for _, place in sorted((a[1], b[1]) for a, b in zip(ours, theirs, strict=True))]
