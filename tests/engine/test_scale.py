"""What the engine does to save time and memory changes no sum."""

from collections import Counter

import numpy as np
import pytest

from suffice_common.cells import Cells
from suffice_common.encoding import GRAIN, Encoding, gram_cells
from suffice_common.queries import Blocks, Moments, Profile, Scores, Step
from suffice_common.weightings import Linear, Residual
from suffice_peer.engine import Engine, compute, levels, selection
from suffice_peer.engine import sums as engine_sums
from suffice_peer.engine.keys import key_hashes
from tests.memory import MemorySnapshot

ROWS = 6_000
LABEL = Encoding(name="y", levels=("0", "1", "2"))
COLUMNS = (
    Encoding(name="town", levels=tuple(map(str, range(13)))),
    Encoding(name="x", knots=(0, 1, 2)),
    Encoding(name="job", levels=tuple(map(str, range(40)))),
    Encoding(name="sex", levels=("0", "1")),
)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    sizes = {"town": 14, "job": 41, "sex": 3, "y": 3}
    codes = {name: rng.integers(size, size=ROWS) for name, size in sizes.items()}
    return codes | {"x": rng.integers(2 * GRAIN + 1, size=ROWS) / GRAIN}


def sums(table, query, chunk_rows=ROWS):
    engine = Engine(MemorySnapshot(table, chunk_rows))
    return engine.compute(query, holdout=0.2, exact=False).values


@pytest.mark.parametrize("chunk_rows", [ROWS, 500])
def test_columns_of_many_levels_give_the_dense_products(table, chunk_rows):
    hats = np.maximum(1 - np.abs(table["x"][:, None] - [0, 1, 2, np.inf]), 0)
    parts = [hats if c.knots else np.eye(c.width)[table[c.name]] for c in COLUMNS]
    rows = GRAIN * np.hstack(parts)
    gram = sums(table, Moments(rho=1, panels=[COLUMNS]), chunk_rows)
    np.testing.assert_array_equal(gram, (rows.T @ rows)[gram_cells(COLUMNS)])
    (blocks,) = sums(table, Blocks(rho=1, label=LABEL, columns=COLUMNS), chunk_rows)
    np.testing.assert_array_equal(blocks[:, 1:], np.eye(3)[table["y"]].T @ rows)


@pytest.mark.parametrize("few_columns", [0, 24])
@pytest.mark.parametrize("chunk_rows", [40_000, 1_000])
def test_tallied_numbers_give_the_dense_products(monkeypatch, few_columns, chunk_rows):
    monkeypatch.setattr(engine_sums, "FEW_COLUMNS", few_columns)
    rng, knots = np.random.default_rng(2), {"a": 9, "b": 2, "c": 8, "sex": 0}
    columns = [Encoding(name=n, knots=tuple(range(k)), levels=("-1",)) for n, k in knots.items()]
    table = {name: rng.integers(8 * GRAIN, size=40_000) / GRAIN for name in knots}
    parts = []
    for name, count in knots.items():
        level = rng.random(40_000) < 0.2
        hats = np.maximum(1 - np.abs(table[name].clip(0, count - 1)[:, None] - range(count)), 0)
        parts += [hats * ~level[:, None], level[:, None], (~level & (not count))[:, None]]
        table[name][level] = -1
    rows = GRAIN * np.hstack(parts)
    gram = sums(table, Moments(rho=1, panels=[columns]), chunk_rows)
    np.testing.assert_array_equal(gram, (rows.T @ rows)[gram_cells(columns)])


@pytest.mark.parametrize("low", [-3, 0, 2**31 - 20, 2**40])
def test_repeated_whole_numbers_are_read_as_each_would_be_alone(low):
    numbers = low + np.random.default_rng(3).choice([0.0, 1, 2, 7, 30], size=400)
    column = Encoding(name="x", knots=(low + 1, low + 9), levels=(str(low + 2),))
    cells, alone = Cells(400, numbers), [Cells(1, numbers[j : j + 1]) for j in range(400)]
    np.testing.assert_array_equal(column.positions(cells), [column.positions(c)[0] for c in alone])
    index, levels = cells.levels()
    assert [levels[place] for place in index] == [f"{number:.0f}" for number in numbers]
    assert len(levels) == 6


def test_small_pieces_and_a_full_cache_change_nothing(table, monkeypatch):
    model = Linear(weights=np.random.default_rng(1).normal(size=(3, 63)).tolist())
    common = {"rho": 1, "rows": "training", "label": LABEL, "columns": COLUMNS}
    queries = [
        Step(**common, weighting=Residual(model=model, targets=np.eye(3).tolist()), clip=1),
        Scores(**common, models=[model], edges=[-1, 0, 1]),
    ]
    whole = [sums(table, query) for query in queries]
    monkeypatch.setattr(compute, "MOST_WEIGHTS", 1_000)
    monkeypatch.setattr(selection, "CACHE_BYTES", 10_000)
    for query, expected in zip(queries, whole, strict=True):
        np.testing.assert_array_equal(sums(table, query, 2_500), expected)


def test_a_key_hashes_alike_as_a_number_and_as_text():
    spellings = [12345, "12-345", "123 45", 123.45, "012345", 0, "(0)", None, "-"]
    (chunk,) = MemorySnapshot({"key": spellings}).chunks
    hashes = key_hashes(chunk, ["key"]).tolist()
    assert [hashes.index(each) for each in hashes] == [0, 0, 0, 0, 4, 5, 5, 7, 7]
    assert hashes[-1] == 0


@pytest.mark.parametrize("few_levels", [0, 30, 10_000])
def test_common_levels_are_found_with_the_sieve_or_without(monkeypatch, few_levels):
    monkeypatch.setattr(levels, "FEW_LEVELS", few_levels)
    words = np.array([f"w{n}" for n in np.random.default_rng(4).zipf(1.5, size=3_000)])
    engine = Engine(MemorySnapshot({"word": words}, 400))
    (found,) = engine.compute(Profile(rho=1, levels=["word"]), holdout=0, exact=False).levels
    assert found == {word: n for word, n in Counter(words.tolist()).items() if n >= 10}
