"""Saves a CSV file again in each other format that a peer reads."""

import gzip
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd


def main(path: Path) -> None:
    table = pd.read_csv(path)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes(), 6))
    table.to_parquet(path.with_suffix(".parquet"))
    table.to_excel(path.with_suffix(".xlsx"), index=False)
    with closing(sqlite3.connect(path.with_suffix(".db"))) as database:
        table.to_sql("data", database, index=False, if_exists="replace")
    path.with_suffix(".toml").write_text(f'path = "{path.stem}.db"\ntable = "data"\n')


if __name__ == "__main__":
    main(Path(sys.argv[1]))
