"""Peers with the same columns, against scikit-learn on the pooled table."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from suffice_common.encoding import spans
from tests.learning.people import auc, chances, design_of, halves, people, pooled_auc, some
from tests.memory import Memory

KNOTS = {name: {"knots": [-2, 0, 2]} for name in "abcd"}


def on_the_grid(rows, **options):
    """Numbers that need no rounding between `KNOTS`."""
    table = people(rows, **options)
    return table | {name: (table[name] * 64).round() / 64 for name in "abcd"}


def test_exact_ridge_is_scikit_learns_up_to_calibration(federation):
    table = on_the_grid(1_500)
    running = federation(halves(table), allow_exact=True)
    study = {"peers": ["north", "south"], "layout": "horizontal", "label": "y", "exact": True}
    model = running.train(**study, loss="square", penalty=30, holdout=0, columns=KNOTS)
    design = design_of(model, table)
    theirs = Ridge(alpha=30).fit(design, table["y"]).predict(design)
    ours = np.log(chances(model, table)) @ [-1, 1]
    assert ours == pytest.approx(np.polyval(np.polyfit(theirs, ours, 1), theirs), abs=1e-8)
    assert np.corrcoef(theirs, ours)[0, 1] > 0


@pytest.mark.parametrize("classes", [2, 3])
def test_exact_logistic_is_scikit_learns(classes):
    table = on_the_grid(2_000, classes=classes)
    fields = {"exact": True, "penalty": 2, "holdout": 0, "columns": KNOTS}
    model = Memory(halves(table), "horizontal", **fields).train()
    design = design_of(model, table)
    theirs = LogisticRegression(C=0.5, tol=1e-10, max_iter=2_000).fit(design, table["y"])
    assert chances(model, table) == pytest.approx(theirs.predict_proba(design), abs=2e-3)


def test_exact_mode_ignores_the_order_of_rows_and_columns(federation):
    tables, rng = halves(people(1_200)), np.random.default_rng(1)
    shuffled = {
        peer: some(
            {name: table[name] for name in rng.permutation(list(table)).tolist()},
            rng.permutation(600),
        )
        for peer, table in tables.items()
    }
    study = {"peers": list(tables), "layout": "horizontal", "label": "y", "exact": True}
    first, second = (federation(t, allow_exact=True).train(**study) for t in (tables, shuffled))
    assert first == second


def test_the_worst_of_many_noisy_runs_is_near_the_pooled_model():
    train, test = people(10_000), people(10_000, seed=1)
    models = [Memory(halves(train), "horizontal", seed).train() for seed in range(15)]
    assert min(auc(model, test) for model in models) > pooled_auc(train, test) - 0.012
    assert max(abs(chances(m, test)[:, 1].mean() - test["y"].mean()) for m in models) < 0.03


def test_classes_that_can_be_told_apart_perfectly_are():
    rng = np.random.default_rng(0)
    kind = rng.integers(8, size=3_000)
    table = {f"x{k}": np.char.add("v", ((kind * (k + 1)) % (k + 3)).astype(str)) for k in range(8)}
    table["y"] = kind % 2
    model = Memory(halves(table), "horizontal", exact=True).train()
    assert chances(model, table)[np.arange(3_000), table["y"]].min() > 0.95


def test_standard_errors_cover_the_true_weights():
    effects = {"p": np.array([-1.2, 0, 0.4, 0.8]), "q": np.array([0.6, 0, 0, -0.6])}
    declared = {name: {"levels": list("0123")} for name in effects} | {"x": {"knots": [0, 1]}}
    scores = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        p, x = rng.integers(4, size=2_000), rng.random(2_000)
        table = {
            "p": p,
            "q": np.where(rng.random(2_000) < 0.6, p, rng.integers(4, size=2_000)),
            "x": x,
        }
        parts = {name: effects[name][table[name]] for name in effects}
        table["y"] = 1 * (rng.logistic(size=2_000) < sum(parts.values()) + 3 * x - 2)
        truth = {n: effects[n] - parts[n].mean() for n in effects} | {"x": 3 * ([0, 1] - x.mean())}
        for term in Memory(halves(table), "horizontal", exact=True, columns=declared).train().terms:
            miss = np.array(term.weights)[:-1, 1] - truth[term.encoding.name]
            scores += (miss / term.standard_errors[:-1]).tolist()
    assert 0.91 < np.mean(np.abs(scores) < 1.96) < 0.985


def test_no_standard_errors_are_claimed_under_noise():
    model = Memory(halves(people(8_000)), "horizontal").train()
    assert [term.standard_errors for term in model.terms] == [None] * 5


def test_measured_intervals_hold_the_true_figures_despite_the_noise():
    test, held = people(30_000, seed=99), []
    for seed in range(30):
        model = Memory(halves(people(12_000, seed)), "horizontal", seed).train()
        brier = np.mean((chances(model, test)[:, 1] - test["y"]) ** 2)
        joint = model.evaluation.joint
        held.append(
            [f.low <= t <= f.high for f, t in [(joint.auc, auc(model, test)), (joint.brier, brier)]]
        )
        assert joint.auc.high - joint.auc.low < 0.25
    assert np.mean(held, axis=0).min() >= 0.85


def test_a_column_adds_what_leaving_it_out_loses():
    train, test = people(20_000, echo=0.9), people(20_000, seed=1, echo=0.9)
    adds = Memory(halves(train), "horizontal", exact=True).train().evaluation.column_adds
    for name in "abcd":
        lost = pooled_auc(train, test) - pooled_auc(train, test, "abcd".replace(name, ""))
        assert adds[name] == pytest.approx(lost, abs=0.008)


def test_a_refit_without_changes_is_the_same_model():
    memory = Memory(halves(people(8_000)), "horizontal")
    assert memory.train().terms == memory.refit().terms


def test_a_refit_on_fewer_columns_is_near_training_on_them():
    train, test = people(12_000, echo=0.7), people(8_000, seed=1, echo=0.7)
    memory = Memory(halves(train), "horizontal")
    memory.train()
    fewer = memory.refit(features=["a", "b", "band"])
    assert fewer.columns == ["a", "b", "band"]
    assert auc(fewer, test) > pooled_auc(train, test, "ab") - 0.01
    assert chances(fewer, test)[:, 1].mean() == pytest.approx(0.3, abs=0.04)


def test_a_table_too_wide_for_a_whole_gram_matrix_still_trains():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8_000)
    table = {f"x{k}": 1.0 * (rng.random(8_000) < 0.4 + 0.1 * y) for k in range(120)} | {"y": y}
    memory = Memory({"only": table}, "horizontal")
    model = memory.train()
    (gram,) = (each for each in memory.exchanges if each.query.kind == "moments")
    assert gram.release.sums.size < spans([t.encoding for t in model.terms])[-1].stop ** 2 / 3
    assert auc(model, table) > 0.9
