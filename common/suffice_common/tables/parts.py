"""Which files a path stands for. This module does not import polars."""

from pathlib import Path

PARQUET = (".parquet", ".pq")
# Dask names its CSV files 0.part, 1.part and so on.
_DELIMITED = (".csv", ".tsv", ".part", ".csv.gz", ".tsv.gz", ".csv.bz2", ".csv.xz")


def parts_of(path: Path) -> list[Path]:
    """The files that make up a table. Writers mark their own files and folders with _ or a dot."""
    if not path.is_dir():
        return [path]
    files = sorted(
        part
        for part in path.rglob("*")
        if part.is_file()
        and not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    )
    parquet = [file for file in files if file.suffix.lower() in PARQUET]
    return parquet or [file for file in files if file.name.lower().endswith(_DELIMITED)]
