"""Encodings that are found under noise, with nothing declared."""

import numpy as np
import pytest

from suffice_coordinator.methods.budget import Budget
from suffice_coordinator.methods.census import take_census
from suffice_coordinator.methods.profile import find_encodings
from tests.learning.people import auc, codes
from tests.memory import Memory, rows_of

ROWS = 20_000
rng = np.random.default_rng(0)
NUMBERS = {
    "year": rng.integers(1990, 2025, ROWS),
    "cents": rng.uniform(0.01, 0.09, ROWS),
    "wealth": rng.pareto(1.1, ROWS) * 1e4,
    "balance": rng.normal(-300, 2_000, ROWS),
    "latitude": rng.uniform(40.5, 41, ROWS),
    "timestamp": rng.uniform(1.6e9, 1.7e9, ROWS),
}
TABLE = NUMBERS | {
    "gain": (rng.random(ROWS) < 0.05) * rng.lognormal(8, 1, ROWS),
    "rooms": rng.choice([-1, 0, 1, 2, 5], ROWS),
    "born": (np.datetime64("1950-01-01") + rng.integers(18_000, size=ROWS)).astype(str),
    "city": rng.choice(["Bern", "Oslo", "Rome", ""], ROWS, p=[0.6, 0.3, 0.02, 0.08]),
    "customer": np.char.add("c-", np.arange(ROWS).astype(str)),
    "y": rng.integers(2, size=ROWS),
}


@pytest.fixture(scope="module", params=range(3))
def found(request):
    memory = Memory({"only": TABLE}, "horizontal", request.param)
    budget = Budget(memory.plan)
    census = memory.run(take_census(memory.plan, budget))
    encodings = memory.run(find_encodings(memory.plan, budget, census.rows))
    assert budget.left(memory.plan.parts[0]) > 0.7
    return encodings


@pytest.mark.parametrize("name", [*NUMBERS, "born"])
def test_knots_spread_the_rows_over_their_gaps(found, name):
    place = found[name].locate(rows_of({name: TABLE[name]})[name])
    assert len(found[name].knots) >= 6
    assert np.bincount(place.astype(int)).max() < 0.35 * ROWS
    assert found[name].dates == (name == "born")


def test_zero_stands_apart_from_the_few_other_numbers(found):
    assert found["gain"].levels == ("0",)
    assert len(found["gain"].knots) >= 2
    assert min(found["gain"].knots) > 0


def test_few_whole_numbers_become_the_knots(found):
    assert {-1, 0, 1, 2, 5} <= set(found["rooms"].knots)


def test_levels_are_named_and_identifiers_are_not(found):
    assert found["city"].levels == ("", "Bern", "Oslo", "Rome")
    assert "customer" not in found


def test_numbers_too_scattered_for_knots_still_differ_from_zero():
    flagged = rng.random(3_000) < 0.06
    table = {
        "odd": flagged * 10 ** rng.uniform(-5, 12, 3_000),
        "y": 1 * (rng.random(3_000) < 0.3 + 0.65 * flagged),
    }
    model = Memory({"only": table | {"customer": TABLE["customer"][:3_000]}}, "horizontal").train()
    assert auc(model, table) > 0.55
    assert "unused_columns" in codes(model)
