"""The tables that are timed: public ones, resampled with jitter to any length, dealt to peers."""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.weak_labels import UNLABELLED, with_weak_labels

SLICE = 500_000  # rows generated at once
SYNTHETIC = "synthetic"  # the name of a table of normal columns
SHARED = {"adult": ["sex", "race"], "bank_full": ["marital", "education"]}


@dataclass(frozen=True)
class Deal:
    table: str
    """NAME.N keeps N classes of a public table, or gives the synthetic one N columns."""
    layout: str = "horizontal"
    peers: int = 3
    rows: int = 0
    """How many rows to resample. 0 keeps the table's own."""
    weak: bool = False
    """Whether to add a column for each kind of weak label, a key, and a peer without labels."""

    @property
    def names(self) -> list[str]:
        return [f"peer{j}" for j in range(self.peers)]


def dealt(deal: Deal, data: Path, cache: Path) -> Path:
    """A folder of PEER.csv, test.csv and study.json. It is kept for the next run."""
    folder = cache / "tables" / "-".join(map(str, astuple(deal)))
    if not (folder / "study.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # Elsewhere, since Linux counts this process's peak memory toward each child's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_write, deal, data, folder).result()
    return folder


def _write(deal: Deal, data: Path, folder: Path) -> None:
    rng = np.random.default_rng(0)
    table = _read(deal.table, data, rng).sample(fraction=1, shuffle=True, seed=0)
    test, train = table[: len(table) // 5], table[len(table) // 5 :]
    test.write_csv(folder / "test.csv")
    shared = SHARED.get(deal.table, []) if deal.layout == "vertical" else []
    own = [name for name in table.columns if name not in (*shared, "label")]
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"{name}.csv").open("wb")) for name in deal.names]
        unlabelled = deal.weak and stack.enter_context((folder / f"{UNLABELLED}.csv").open("wb"))
        for number, rows in enumerate(_resampled(train, deal.rows, rng)):
            rows = with_weak_labels(rows, rng) if deal.weak else rows
            for j, file in enumerate(files):
                if deal.layout == "horizontal":
                    part = rows[j :: deal.peers]
                else:
                    part = rows.drop(set(own) - set(own[j :: deal.peers]))
                part.write_csv(file, include_header=number == 0)
            if unlabelled:  # the last peer again, with older people if it is horizontal
                if deal.layout == "horizontal":
                    part = part.filter(part["age"] > rng.normal(35, 10, len(part)))
                part.drop("label").write_csv(unlabelled, include_header=number == 0)
    study = {"peers": deal.names, "layout": deal.layout, "label": "label", "shared": shared}
    (folder / "study.json").write_text(json.dumps(study | ({"features": own} if deal.weak else {})))


def _read(name: str, data: Path, rng: np.random.Generator) -> pl.DataFrame:
    name, _, size = name.partition(".")
    if name != SYNTHETIC:
        table = pl.read_csv(data / f"{name}.csv.gz", infer_schema_length=None)
        label = pl.col("label").rank("dense") - 1
        return table.with_columns(label % int(size) if size else label)
    values = rng.normal(size=(50_000, int(size))).round(2)
    logits = values @ (8 / np.arange(1, int(size) + 1) ** 2)  # enough to show through the noise
    label = (logits > rng.logistic(size=len(values))).astype(int)
    return pl.DataFrame(values).with_columns(label=label)


def _resampled(table: pl.DataFrame, rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """Numbers with many values move by about 2%, so that rows seldom repeat."""
    if not rows:
        yield table
    varied = [c.name for c in table if c.dtype.is_numeric() and c.n_unique() > 50]
    for start in range(0, rows, SLICE):
        some = table[rng.integers(len(table), size=min(SLICE, rows - start))]
        yield some.with_columns(
            (some[name] * rng.normal(1, 0.02, len(some))).round(2) for name in varied
        )
