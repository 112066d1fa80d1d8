"""Identical rows are held out one by one."""

import numpy as np
import polars as pl

from suffice_common.encoding import Encoding
from suffice_common.queries import Blocks
from suffice_peer.engine import Engine
from suffice_peer.sources import copies
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.snapshot import publish
from tests.tables.reading import shrink_batches

QUERY = Blocks(rho=1, rows="held_out", by=[Encoding(name="x", levels=list("abc"))])


def held_out(values, folder):
    folder.mkdir()
    pl.DataFrame({"x": values, "y": 1}).write_csv(folder / "table.csv")
    snapshot = publish(SourceConfig(path=folder / "table.csv"), folder / "snapshot")
    assert len(snapshot.chunks) > 1
    sums = Engine(snapshot).compute(QUERY, holdout=0.2, exact=False)
    return sums.values.ravel() / sums.unit


def test_copies_are_told_from_rows_whose_hashes_only_begin_alike():
    rng = np.random.default_rng(0)
    hashes = (rng.integers(3, size=500) << 60 | rng.integers(4, size=500)).astype(np.uint64)
    expected = [hashes[:row].tolist().count(hashes[row]) for row in range(500)]
    assert copies._earlier_copies(hashes).tolist() == expected
    assert copies._earlier_copies(hashes[:0]).tolist() == []


def test_each_cell_loses_its_share_and_one_more_row_moves_only_itself(tmp_path, monkeypatch):
    shrink_batches(monkeypatch)
    monkeypatch.setattr(copies, "_ROWS_AT_ONCE", 200)
    values = np.random.default_rng(0).permutation(list("abcd") * 200).tolist()
    before = held_out(values, tmp_path / "before")
    assert np.abs(before - 40).max() < 20
    assert held_out(sorted(values), tmp_path / "sorted").tolist() == before.tolist()
    assert (held_out(["a", *values], tmp_path / "more") - before).tolist() in (
        [0] * 4,
        [1, 0, 0, 0],
    )
