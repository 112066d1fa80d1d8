"""Opens a file or folder as a table, by the ending of its name."""

from pathlib import Path

from suffice_common.errors import UnreadableTable
from suffice_common.tables.delimited import open_delimited
from suffice_common.tables.excel import open_excel
from suffice_common.tables.folders import open_folder
from suffice_common.tables.parquet import open_parquet
from suffice_common.tables.parts import PARQUET
from suffice_common.tables.reader import Table
from suffice_common.tables.settings import Reading
from suffice_common.tables.streams import damaged

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = (".json", ".jsonl", ".ndjson", ".zst", ".7z", ".tar", ".tgz", ".sav", ".dta")


def open_table(path: Path, reading: Reading, only: Path | None = None) -> Table:
    """`only` picks one file of a folder."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            return Table(open_folder(path, reading, only), reading)
        if not path.is_file():
            raise UnreadableTable(f"there is no file {path}. Check the path.")
    except OSError as error:
        raise damaged(path, error) from error
    if suffix in PARQUET:
        return Table(open_parquet(path), reading)
    if suffix in _OTHER_FORMATS or path.stem.lower().endswith(".tar"):
        raise UnreadableTable(f"Suffice does not read {path}. Save it as CSV, Parquet or Excel.")
    return Table((open_excel if suffix in _WORKBOOKS else open_delimited)(path, reading), reading)
