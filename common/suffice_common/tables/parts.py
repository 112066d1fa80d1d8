"""Which files a path stands for. This module does not import polars."""

from pathlib import Path

PARQUET = (".parquet", ".pq")


def parts_of(path: Path) -> list[Path]:
    """The files that make up a table. Writers mark their own files and folders with _ or a dot."""
    if not path.is_dir():
        return [path]
    return sorted(
        part
        for part in path.rglob("*")
        if part.suffix.lower() in PARQUET
        and part.is_file()
        and not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    )
