"""The engine's sums against a dense design matrix that is built here, row by row."""

import numpy as np
import pytest
from scipy.special import expit

from suffice_common.encoding import Encoding, gram_cells
from suffice_common.queries import (
    Blocks,
    Buckets,
    Histogram,
    Moments,
    Profile,
    Scores,
    Step,
)
from suffice_common.weightings import Hashing, Linear, Relay, Residual
from suffice_peer.engine import Engine
from tests.memory import MemorySnapshot

ROWS = 3_000
rng = np.random.default_rng(0)
# Multiples of 1/8 fall on the grid between knots, so the oracle needs no rounding.
TABLE = {
    "size": np.where(rng.random(ROWS) < 0.1, np.nan, rng.integers(-8, 40, ROWS) / 8),
    "city": rng.choice(["Bern", "OSLO", "Rome"], ROWS),
    "y": rng.choice(["no", "yes", ""], ROWS),
}
COLUMNS = (Encoding(name="size", knots=[0, 1, 3]), Encoding(name="city", levels=["Bern", "Oslo"]))
LABEL = Encoding(name="y", levels=["no", "yes"])
hats = [np.nan_to_num(np.interp(TABLE["size"], [0, 1, 3], unit)) for unit in np.eye(3)]
cities = [TABLE["city"] == city for city in ("Bern", "OSLO", "Rome")]
DESIGN = np.column_stack([np.ones(ROWS), *hats, np.isnan(TABLE["size"]), *cities])
KNOWN, YES = TABLE["y"] != "", TABLE["y"] == "yes"
WEIGHTS = rng.normal(size=8)
MODEL = Linear(weights=[WEIGHTS.tolist()])


def answer(query, table=TABLE, exact=False, **options):
    engine = Engine(MemorySnapshot(table, chunk_rows=1_100))
    return engine.compute(query, **{"holdout": 0.2, "exact": exact} | options)


def values(query, *args, **options):
    sums = answer(query, *args, **options)
    return sums.values / sums.unit


def test_moments_are_the_gram_matrix_of_the_labelled_rows():
    rows = DESIGN[KNOWN, 1:]
    expected = (rows.T @ rows)[gram_cells(COLUMNS)]
    assert values(Moments(rho=1, label=LABEL, panels=[COLUMNS])).tolist() == expected.tolist()


def test_blocks_are_sums_by_signature_and_class():
    found = values(Blocks(rho=1, label=LABEL, by=COLUMNS[1:], columns=COLUMNS))
    expected = [[DESIGN[c & (TABLE["y"] == y)].sum(axis=0) for y in LABEL.levels] for c in cities]
    assert found.tolist() == np.array(expected).tolist()


def test_a_step_is_the_logistic_gradient_and_curvature():
    weighting = Residual(model=MODEL, targets=[[0], [1]], curvature=3)
    found = values(Step(rho=1, label=LABEL, columns=COLUMNS, weighting=weighting, clip=1))
    p = expit(DESIGN @ WEIGHTS)
    assert found == pytest.approx(np.array([YES - p, 3 * p * (1 - p)]) * KNOWN @ DESIGN, abs=0.05)


def test_scores_are_histograms_by_class():
    found = values(Scores(rho=1, label=LABEL, columns=COLUMNS, models=[MODEL], edges=[-1, 0, 1]))
    logits, bins = DESIGN @ WEIGHTS, [-np.inf, -1, 0, 1, np.inf]
    expected = [np.histogram(logits[TABLE["y"] == y], bins)[0].tolist() for y in LABEL.levels]
    assert found[0].tolist() == expected


def test_a_profile_counts_each_cell_once():
    query = Profile(rho=1, histograms=[Histogram(name="size", numbers=[0, 1])], levels=["city"])
    sums, size = answer(query), TABLE["size"]
    expected = [np.isnan(size), np.zeros(1), size < 0, (size >= 0) & (size < 1), size >= 1]
    assert sums.values.tolist() == [*(int(each.sum()) for each in expected), 0]
    assert sums.levels == (dict(zip(["Bern", "OSLO", "Rome"], np.sum(cities, 1), strict=True)),)


def test_training_and_held_out_rows_divide_the_table_by_the_seed():
    parts = [values(Blocks(rho=1, rows=rows, columns=COLUMNS)) for rows in ("training", "held_out")]
    assert (parts[0] + parts[1]).ravel().tolist() == DESIGN.sum(axis=0).tolist()
    assert parts[1][0, 0, 0] == pytest.approx(0.2 * ROWS, rel=0.15)
    assert (values(Blocks(rho=1, rows="held_out", columns=COLUMNS), seed=1) != parts[1]).any()


def test_a_key_lands_in_one_bucket_however_it_is_written():
    hashing = Hashing(key=["code"], salt=7, buckets=100_000)

    def bucket(code):
        return np.flatnonzero(values(Buckets(rho=1, hashing=hashing), {"code": [code]})).tolist()

    assert bucket("AB1 2CD") == bucket("ab12cd") == bucket(" Ab1-2cd ") != bucket("AB1 2CE")
    assert bucket("2000") == bucket("2000.0") != bucket("0800") != bucket("800")
    assert bucket(None) == bucket("-") == []


def test_a_relay_weighs_each_row_by_its_own_bucket():
    table = {"code": np.arange(50), "size": np.arange(50) % 2}
    hashing = Hashing(key=["code"], salt=0, buckets=1_000_000)
    odd = {"code": table["code"][1::2]}
    relay = Relay(hashing=hashing, values=values(Buckets(rho=1, hashing=hashing), odd).tolist())
    column = Encoding(name="size", knots=[0, 1])
    found = values(Step(rho=1, columns=[column], weighting=relay, clip=1), table)
    assert found[0] == pytest.approx([25, 0, 25, 0], abs=0.01)


def test_exact_mode_shows_no_group_under_ten_rows():
    table = {"city": ["Bern"] * 40 + ["Oslo"] * 9, "size": [0] * 48 + [3], "y": ["no"] * 49}
    table["y"][:9] = ["yes"] * 9
    sums = values(Blocks(rho=1, label=LABEL, columns=COLUMNS), table, exact=True)
    assert sums[0].tolist() == [[40, 40, 0, 0, 0, 40, 0, 0], [0] * 8]
    gram = values(Moments(rho=1, label=LABEL, panels=[COLUMNS]), table, exact=True)
    assert sorted(set(gram)) == [0, 40]
    assert values(Blocks(rho=1, by=COLUMNS[1:]), table, exact=True).ravel().tolist() == [40, 0, 0]
    query = Profile(rho=1, histograms=[Histogram(name="size", numbers=[1])], levels=["city"])
    profile = answer(query, table, exact=True)
    assert (profile.values.tolist(), profile.levels) == ([0, 0, 48, 0, 0], ({"Bern": 40},))
    buckets = Buckets(rho=1, hashing=Hashing(key=["city"], salt=0, buckets=999))
    assert sorted(set(values(buckets, table, exact=True)[0])) == [0, 40]
