"""A weak identifier helps where it can, and does no harm where it cannot."""

import numpy as np
import pytest

from suffice_common.errors import UnknownColumn
from tests.learning.people import auc, chances, codes, dealt, people, pooled, pooled_auc, some
from tests.memory import Memory

ROWS = 16_000
MODES = pytest.mark.parametrize("exact", [True, False], ids=["exact", "private"])
LABELS = pytest.mark.parametrize("labelled", [["bank"], ["bank", "insurer"]], ids=["one", "all"])


def keyed(table, labelled, key=None):
    key = np.random.default_rng(5).integers(10**9, size=ROWS) if key is None else key
    return dealt(table | {"code": key}, labelled=labelled, also=("band", "code"))


def train(tables, exact, seed=0, **fields):
    return Memory(
        tables, "vertical", seed, exact=exact, shared=["band"], **{"key": ["code"]} | fields
    ).train()


def without_key(table, labelled, exact):
    tables = {peer: own for peer, own in dealt(table).items() if peer in labelled}
    return Memory(tables, exact=exact, shared=["band"]).train()


@MODES
def test_one_label_holder_teaches_the_others(exact):
    table, test = people(ROWS), people(10_000, seed=1)
    model = train(keyed(table, ["bank"]), exact)
    alone, joined = pooled_auc(table, test, "ab"), pooled_auc(table, test)
    assert auc(model, test) - alone > 0.8 * (joined - alone)
    assert chances(model, test)[:, 1].mean() == pytest.approx(0.3, abs=0.02)
    others = [train(keyed(table, ["bank"]), exact, seed) for seed in range(1, 1 if exact else 8)]
    adds = np.mean([each.evaluation.key_adds for each in (model, *others)])  # each is noisy
    assert adds == pytest.approx(auc(model, test) - alone, abs=0.03)
    assert model.evaluation.key_overlap["insurer"] > 0.8
    assert "code" not in model.columns


@MODES
def test_three_classes_are_taught_too(exact):
    table, test = people(ROWS, classes=3), people(10_000, seed=1, classes=3)
    guesses = (
        chances(train(keyed(table, ["bank"]), exact), test),
        pooled(table, test, "ab"),
        pooled(table, test),
    )
    ours, alone, joined = (np.mean(each.argmax(axis=1) == test["y"]) for each in guesses)
    assert ours - alone > 0.6 * (joined - alone)


@MODES
@pytest.mark.parametrize("classes", [2, 3])
def test_a_key_shows_what_two_labelled_peers_both_know(exact, classes):
    table, test = (people(ROWS, seed, classes, echo=0.9) for seed in (0, 1))
    models = (
        train(keyed(table, ["bank", "insurer"]), exact),
        without_key(table, ["bank", "insurer"], exact),
    )
    errors = [np.abs(chances(model, test) - pooled(table, test)).mean() for model in models]
    assert errors[0] < (0.7 if exact else 0.95) * errors[1]
    assert models[0].evaluation.key_adds > 0


@MODES
def test_typos_blanks_and_strangers_only_weaken_the_signal(exact):
    table, test, rng = people(ROWS), people(10_000, seed=1), np.random.default_rng(2)
    tables = keyed(table, ["bank"])
    for peer, own in tables.items():
        luck = rng.random(ROWS)
        own["code"] = np.select([luck < 0.05, luck < 0.1], [own["code"] + 1, np.nan], own["code"])
        tables[peer] = some(own, rng.random(ROWS) < 0.8)
    model = train(tables, exact)
    alone, joined = pooled_auc(table, test, "ab"), pooled_auc(table, test)
    assert auc(model, test) - alone > 0.5 * (joined - alone)
    assert model.evaluation.key_overlap["insurer"] == pytest.approx(0.8 * 0.9**2, abs=0.2)


@MODES
@LABELS
def test_keys_that_never_agree_are_reported_and_cost_nothing(exact, labelled):
    table, test = people(ROWS, echo=0.5), people(10_000, seed=1, echo=0.5)
    tables = keyed(table, labelled)
    tables["insurer"]["code"] = tables["insurer"]["code"] + 10**9
    model = train(tables, exact)
    assert "key_never_agrees" in codes(model)
    assert model.evaluation.key_adds == 0
    assert auc(model, test) > auc(without_key(table, labelled, exact), test) - 0.003


@MODES
@LABELS
@pytest.mark.parametrize("districts", [30, 400])
def test_a_coarse_key_tied_to_the_outcome_does_no_harm(exact, labelled, districts):
    """Districts differ in risk and, apart from that, in "d": a trap for sums over buckets."""

    def in_districts(seed):
        table, rng = people(ROWS, seed), np.random.default_rng(seed + 7)
        rank = np.argsort(np.argsort(table["y"] + table["b"] + rng.normal(0, 2, ROWS)))
        district = rank * districts // ROWS
        return table | {"d": table["d"] + 3 * district / districts}, district

    (table, district), (test, _) = in_districts(0), in_districts(1)
    model = train(keyed(table, labelled, district), exact)
    assert "key_tied_to_outcome" in codes(model)
    assert auc(model, test) > auc(without_key(table, labelled, exact), test) - 0.003


@MODES
def test_a_coarse_key_that_is_not_tied_still_teaches(exact):
    table, test = people(ROWS), people(10_000, seed=1)
    birthday = np.random.default_rng(3).integers(366, size=ROWS)
    model = train(keyed(table, ["bank"], birthday), exact)
    assert auc(model, test) > pooled_auc(table, test, "ab") + 0.02


def test_an_offset_that_all_rows_share_is_not_taken_for_a_tied_key():
    """A rare class and skewed columns leave the residuals off centre, in every row alike."""
    table, rng = people(ROWS, rate=0.08), np.random.default_rng(3)
    table["a"] = np.where(rng.random(ROWS) < 0.3, table["a"] + 3 * table["y"], 0)
    table["b"] = np.exp(table["b"])
    tables = keyed(table, ["bank"], rng.integers(150, size=ROWS))
    for peer, own in tables.items():
        own |= {f"{peer}{k}": rng.integers(4, size=ROWS) for k in range(12)}
    for seed in range(4):
        assert "key_tied_to_outcome" not in codes(train(tables, False, seed))


@MODES
def test_a_student_with_nothing_to_say_adds_exactly_nothing(exact):
    table = people(ROWS) | dict(
        zip("cd", np.random.default_rng(9).normal(size=(2, ROWS)), strict=True)
    )
    assert sorted(train(keyed(table, ["bank"]), exact).columns) == ["a", "b", "band"]


def test_a_key_column_that_one_peer_lacks_is_named_before_any_spending():
    tables = keyed(people(ROWS), ["bank"])
    del tables["insurer"]["code"]
    with pytest.raises(UnknownColumn, match=r'peer "insurer" has no column "code".*Change "key"'):
        Memory(tables, shared=["band"], key=["code"])
