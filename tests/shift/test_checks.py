"""What stops a study with a target, and what its model warns of."""

import re

import numpy as np
import pytest
from pydantic import ValidationError

from suffice_common.errors import InvalidStudy, PeersDisagree, TooLittleSignal
from suffice_common.schema import explain
from suffice_common.study import Study
from tests.learning.people import codes
from tests.memory import Memory
from tests.shift.people import (
    OLD,
    TARGET,
    TEST,
    YOUNG,
    auc,
    people,
    study,
    unlabelled,
)


@pytest.mark.parametrize(("rows", "exact"), [(100, True), (200, False)])
def test_a_large_shift_in_a_number_shows_at_a_small_target(rows, exact):
    for seed in range(3):
        same = people(rows, YOUNG, 10 + seed)
        for move, columns in (0, []), (1.5, ["pulse"]):
            memory = study(same | {"pulse": same["pulse"] + move}, exact=exact, noise_seed=seed)
            assert list(memory.train().evaluation.shift.columns) == columns


@pytest.mark.parametrize(("rows", "warns"), [(50, True), (2_000, False)])
def test_a_target_too_small_to_show_a_shift_is_not_said_to_have_none(rows, warns):
    model = study(people(rows, YOUNG, 10), exact=True).train()
    assert codes(model) == ["shift_unclear"] * warns


def test_the_targets_labels_are_never_read():
    tables = {"a": people(4_000, YOUNG, 0), "t": TARGET}
    memory = Memory(tables, "horizontal", target="t", exact=True)
    assert "y" not in memory.plan.admissions["t"].columns
    assert "target_label_unread" in codes(memory.train())


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    "apart", [{"age": np.full(4_000, "infant")}, {"pulse": TARGET["pulse"] + 8}]
)
def test_a_target_with_no_shared_support_is_refused_by_its_column(apart, exact):
    with pytest.raises(PeersDisagree, match=f'"{next(iter(apart))}"'):
        study(TARGET | apart, exact=exact).train()


def test_a_target_that_is_partly_out_of_reach_gets_a_model_and_a_warning():
    ages = np.where(np.arange(4_000) < 1_200, "infant", TARGET["age"])
    model = study(TARGET | {"age": ages}, exact=True).train()
    (message,) = [each.message for each in model.warnings if each.code == "target_out_of_reach"]
    assert 'values of "age"' in message
    assert auc(model, TEST) > 0.7


def test_under_noise_each_column_that_is_out_of_reach_is_named():
    row = np.arange(4_000)
    apart = {
        "dose": TARGET["dose"] + 50 * (row < 1_200),
        "pulse": TARGET["pulse"] - 50 * (row > 3_200),
    }
    for seed in range(4):
        warnings = study(TARGET | apart, noise_seed=seed).train().warnings
        named = [each.message.split('"')[3] for each in warnings if "reach" in each.code]
        assert named == ["dose", "pulse"]


@pytest.mark.parametrize("exact", [True, False])
def test_a_target_of_a_few_rows_is_refused(exact):
    with pytest.raises(TooLittleSignal, match='the target "t" has about'):
        study(people(8, OLD, 2), exact=exact).train()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "c"}, 'not in "peers"'),
        ({"target": "a", "peers": ["a"]}, "the only peer"),
        ({"shift": {"kind": "plain"}}, 'Add "target"'),
        ({"target": "t", "shift": {"kind": "relative", "alpha": 1}}, "less than 1"),
        ({"shift": "plian"}, 'flattened, relative. Did you mean "plain"'),
        ({"shift": {"alpha": 0.5}}, "with one of: auto, "),
        ({"shift": {"kind": "plain", "power": 1}}, "not permitted. This takes only: kind$"),
        ({"columns": []}, "valid dictionary"),
    ],
)
def test_a_study_with_a_bad_target_is_not_valid(fields, message):
    with pytest.raises(ValidationError) as raised:
        Study(**{"peers": ["a", "t"], "layout": "horizontal", "label": "y"} | fields)
    assert re.search(message, explain(raised.value))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"layout": "vertical"}, "only a horizontal study"),
        ({"supervision": {"kind": "complementary"}}, "does not work with a target"),
        ({"loss": "square"}, "logistic steps"),
        ({"l1": 1}, "logistic steps"),
        ({"method": "rado"}, "logistic steps"),
        ({"target": "a"}, 'peer "t" has no column "y"'),
        ({"target": None}, 'name it as the "target"'),
    ],
)
def test_an_impossible_pairing_has_no_plan(fields, message):
    tables = {"a": TARGET, "t": unlabelled(TARGET)}
    with pytest.raises(InvalidStudy, match=message):
        Memory(tables, **{"layout": "horizontal", "target": "t"} | fields)


def test_a_target_that_names_its_columns_otherwise_is_shown_beside_the_source():
    with pytest.raises(InvalidStudy, match=r'none is at every peer .*; "t" offers .*x_age'):
        study({f"x_{name}": values for name, values in TARGET.items()}, {"a": TARGET})
