"""Saves a CSV file again for each other source that a peer reads, or loads it into PostgreSQL."""

import gzip
import sys
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

FILES = 8  # in the folder


def save(path: Path) -> None:
    table = pd.read_csv(path)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes(), 6))
    table.to_parquet(path.with_suffix(".parquet"))
    table.assign(person=table.index // 2).to_csv(path.with_suffix(".people.csv"), index=False)
    path.with_suffix("").mkdir(exist_ok=True)
    for number in range(FILES):
        table[number::FILES].to_csv(path.with_suffix("") / f"{number}.csv", index=False)
    table.to_sql("data", f"sqlite:///{path.with_suffix('.db')}", index=False, if_exists="replace")
    table.to_excel(path.with_suffix(".draft.xlsx"), index=False)
    path.with_suffix(".draft.xlsx").replace(path.with_suffix(".xlsx"))  # last: it marks the end


def load(path: Path, url: str) -> None:
    with sa.create_engine(url).begin() as database:
        pd.read_csv(path).head(0).to_sql("data", database, index=False)
        with database.connection.cursor().copy("COPY data FROM STDIN CSV HEADER") as copy:
            copy.write(path.read_bytes())


if __name__ == "__main__":
    (load if sys.argv[2:] else save)(Path(sys.argv[1]), *sys.argv[2:])
