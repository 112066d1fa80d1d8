"""What cannot give a sound model stops with its cause, as early as it can be known."""

import re

import numpy as np
import pytest

from suffice_common.errors import (
    InvalidStudy,
    PeersDisagree,
    TooLittleSignal,
    UnknownColumn,
    UnknownPeer,
)
from suffice_common.report.model import model_report
from suffice_common.report.summary import summary
from tests.learning.people import codes, dealt, halves, people, some
from tests.memory import Memory

TABLE = people(10_000)
MODES = pytest.mark.parametrize("exact", [True, False], ids=["exact", "private"])
LAYOUTS = pytest.mark.parametrize("layout", ["vertical", "horizontal"])


def with_second_peer(layout, exact, table=TABLE, classes=None, **changes):
    tables = dealt(table, also=("band", "b"), own={"bank": "a", "insurer": "cd"})
    tables = (
        tables if layout == "vertical" else dict(zip(tables, halves(table).values(), strict=True))
    )
    tables["insurer"] |= {name: change(tables["insurer"][name]) for name, change in changes.items()}
    return Memory(tables, layout, exact=exact, shared=["band", "b"], classes=classes)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"label": "why"}, UnknownColumn, r'no column "why".*Change "label"'),
        ({"shared": ["bnad"]}, UnknownColumn, r'"bank" has no column "bnad".*Did you mean "band"'),
        ({"shared": ["a"]}, UnknownColumn, r'"insurer" has no column "a"'),
        ({"features": ["e"]}, UnknownColumn, r'Change "features"'),
        ({"features": ["a"]}, InvalidStudy, r'"insurer" has no column to learn from'),
        ({"peers": ["bank", "insurers"]}, UnknownPeer, r'Did you mean "insurer"'),
        ({"method": "rado"}, InvalidStudy, r'Add "shared"'),
        ({"loss": "exponential"}, InvalidStudy, r"exponential"),
    ],
)
def test_a_study_that_cannot_work_has_no_plan(fields, error, message):
    with pytest.raises(error, match=message):
        Memory(dealt(TABLE), **fields)


@MODES
@LAYOUTS
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": lambda y: y + 1}, r'classes 0, 1 at peer "bank", but 1, 2 at peer "insurer"'),
        ({"y": lambda y: np.where(y, "yes", "no")}, r'but no, yes at peer "insurer"'),
        ({"y": lambda y: 1 - y}, r'"y" looks inverted.*"(bank|insurer)".*"(bank|insurer)"'),
        ({"band": lambda band: np.char.add("age ", band)}, r'"band" holds the levels.*age high'),
        ({"band": np.char.str_len}, r'"band" holds (text|numbers) at peer'),
        ({"b": lambda b: 100 * b}, r'"b" holds numbers around.*another unit'),
    ],
)
def test_peers_that_disagree_are_named(layout, exact, changes, message):
    with pytest.raises(PeersDisagree, match=message):
        with_second_peer(layout, exact, **changes).train()


@MODES
@LAYOUTS
def test_other_spellings_and_a_level_of_ones_own_are_fine(layout, exact):
    def respelt(band):
        return np.where(np.arange(len(band)) % 10, np.char.upper(band), "ours alone")

    model = with_second_peer(
        layout, exact, band=respelt, y=lambda y: np.char.add(y.astype(str), ".0")
    ).train()
    (band,) = (term.encoding for term in model.terms if term.encoding.name == "band")
    assert sorted(map(str.lower, band.levels)) == ["high", "low", "mid", "ours alone"]
    assert model.classes == ("0", "1")


@MODES
def test_one_class_stops_the_study_after_little_of_its_budget(exact):
    memory = Memory(dealt(some(TABLE, TABLE["y"] == 0)), exact=exact, shared=["band"])
    with pytest.raises(TooLittleSignal, match='only the class "0"'):
        memory.train()
    assert memory.spent("bank") <= 0.12 * memory.plan.parts[0].rho


def test_a_class_that_the_noise_drowns_says_how_many_rows_would_do():
    memory = Memory(dealt(people(3_000, rate=0.008)), shared=["band"], classes=["0", "1"])
    with pytest.raises(
        TooLittleSignal,
        match=r'class "1" of "y" has about \d+ rows.*needs two classes of about \d+',
    ):
        memory.train()


def test_noise_is_never_returned_as_a_model():
    rng = np.random.default_rng(0)
    table = {f"x{k}": rng.integers(2, size=700) for k in range(25)} | {
        "y": rng.integers(2, size=700)
    }
    with pytest.raises(TooLittleSignal, match="no column stands out from the noise"):
        Memory({"only": table}, "horizontal").train()
    assert "no_signal" in codes(Memory({"only": table}, "horizontal", exact=True).train())


def test_a_class_too_rare_to_name_is_reported():
    table = TABLE | {"y": np.where(np.arange(10_000) < 200, 2 + np.arange(10_000) % 20, TABLE["y"])}
    model = Memory({"only": table}, "horizontal").train()
    assert (model.classes, codes(model)) == (("0", "1"), ["rare_classes"])


def with_rare_class(peers, rare, rows=2_000):
    tables = {f"p{k}": people(rows, seed=k) for k in range(peers)}
    for table in tables.values():
        table["y"][:rare] = 2
    return tables


def test_a_class_spread_thinly_over_peers_is_reported():
    model = Memory(with_rare_class(24, 35), "horizontal", features=["a"]).train()
    assert (model.classes, codes(model)) == (("0", "1"), ["rare_classes"])
    lost = re.match(r"About (\S+) rows were left out", model.warnings[0].message)[1]
    assert int(lost.replace(",", "")) == pytest.approx(24 * 35, rel=0.5)


def test_a_class_that_shows_only_over_all_peers_gets_a_closer_look():
    for seed in range(3):
        model = Memory(with_rare_class(6, 65), "horizontal", seed, features=["a"]).train()
        assert model.classes == ("0", "1", "2")


def test_the_noise_on_a_rare_class_is_not_taken_for_an_inverted_label():
    for seed in range(6):
        fields = {"features": ["a"], "classes": ["0", "1", "2"]}
        model = Memory(with_rare_class(6, 70), "horizontal", seed, **fields).train()
        assert model.classes == ("0", "1", "2")


def test_exact_sums_report_even_a_few_rows_left_out():
    model = Memory(with_rare_class(1, 4), "horizontal", exact=True).train()
    assert model.warnings[0].message.startswith("Fewer than 10 rows were left out")


@MODES
def test_the_summary_and_the_report_say_how_rare_a_class_is_unseen(exact):
    memory = Memory(with_rare_class(1, 0), "horizontal", exact=exact)
    model = memory.train()
    rows = model.smallest_class
    assert memory.refit(penalty=1).smallest_class == rows
    for shown in (summary(model).text(), model_report(model)):
        assert f"any class with under about {rows} rows" in shown
    above = Memory(with_rare_class(1, int(1.5 * rows)), "horizontal", exact=exact).train()
    below = Memory(with_rare_class(1, int(0.2 * rows)), "horizontal", exact=exact).train()
    assert (len(above.classes), len(below.classes)) == (3, 2)
    listed = Memory(with_rare_class(1, 0), "horizontal", exact=exact, classes=["0", "1"]).train()
    assert "Unseen" not in summary(listed).text()


def test_columns_that_do_not_fit_the_layout_are_reported():
    assert codes(Memory(dealt(TABLE), exact=True).train()) == ["column_held_twice"]
    model = Memory(dealt(TABLE), "horizontal", exact=True).train()
    assert (model.columns, codes(model)) == (["band"], ["column_not_everywhere"])


@MODES
@LAYOUTS
def test_listed_classes_that_a_peer_does_not_use_are_refused(layout, exact):
    memory = with_second_peer(layout, exact, classes=["0", "1"], y=lambda y: np.where(y, "a", "b"))
    with pytest.raises(PeersDisagree, match=r'peer "insurer".*listed classes'):
        memory.train()
    assert memory.spent("insurer") <= 0.01 * memory.plan.parts[1].rho


def partly_na(y):
    return np.where(np.arange(len(y)) % 4, y.astype(str), "NA")


@MODES
@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (np.zeros_like, None, ["class_absent_at_peer"]),
        (partly_na, ["0", "1"], ["rows_left_out"]),
        (partly_na, None, ["class_absent_at_peer", "class_may_mean_missing"]),
    ],
)
def test_labels_that_would_quietly_move_the_model_are_reported(exact, labels, classes, expected):
    assert (
        codes(with_second_peer("horizontal", exact, classes=classes, y=labels).train()) == expected
    )
