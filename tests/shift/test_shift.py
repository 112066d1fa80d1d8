"""Studies with a target, on synthetic people whose true chances and density ratio are known."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from suffice_common.encoding import Encoding, spans
from suffice_common.errors import InvalidStudy, PeersDisagree, TooLittleSignal
from suffice_common.protocol import Release
from suffice_common.queries import Moments
from suffice_common.report.model import model_report
from suffice_common.report.summary import summary
from suffice_common.schema import explain
from suffice_common.study import Study
from suffice_common.weightings import Balance
from suffice_coordinator.learning.class_rates import nearest_mixture
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.shift import Populations, straight_lines
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.methods.shift_look import as_one_look
from suffice_coordinator.methods.sites import read_moments, read_steps
from tests.memory import Memory, rows_of

YOUNG, OLD = 0.2, 0.9  # the share of old people at the sources, and at the target


def people(rows, old, seed, classes=2):
    """Dose helps the young and harms the old, which no additive model can say of both."""
    rng = np.random.default_rng(seed)
    aged, dose, pulse = rng.random(rows) < old, *rng.normal(size=(2, rows))
    risk = np.where(aged, 1.5, -1) * dose + 0.5 * pulse + rng.logistic(size=rows)
    table = {"age": np.where(aged, "old", "young"), "dose": dose, "pulse": pulse}
    return table | {"y": np.digitize(risk, [0] if classes == 2 else [-1, 1])}


def patients(rows, rates, seed):
    """Each class looks the same everywhere."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(rates), rows, p=rates)
    return {name: rng.normal(1.2 * (y == k % len(rates))) for k, name in enumerate("uvw")} | {
        "y": y
    }


def unlabelled(table):
    return {name: values for name, values in table.items() if name != "y"}


def study(target, sources=None, **fields):
    sources = sources or {"a": people(8_000, YOUNG, 0), "b": people(8_000, YOUNG, 1)}
    return Memory(sources | {"t": unlabelled(target)}, "horizontal", **{"target": "t"} | fields)


def auc(model, table):
    return roc_auc_score(table["y"], model.probabilities(rows_of(table))[:, 1])


def brier(model, table):
    chances = model.probabilities(rows_of(table))
    return ((chances - np.eye(chances.shape[1])[table["y"]]) ** 2).sum(axis=1).mean()


def codes(model):
    return [warning.code for warning in model.warnings]


TARGET, TEST = people(4_000, OLD, 2), people(20_000, OLD, 3)


@pytest.fixture(scope="module")
def references():
    """The AUC at the target of a model of the sources, and of one with the target's labels."""
    tables = people(16_000, YOUNG, 0), TARGET
    return [auc(Memory({"a": each}, "horizontal", exact=True).train(), TEST) for each in tables]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("kind", ["auto", "plain", "flattened", "relative", "one_step"])
def test_weights_win_back_most_of_what_the_shift_loses(kind, exact, references):
    unweighted, own = references
    model = study(TARGET, shift={"kind": kind}, exact=exact).train()
    assert own - unweighted > 0.2
    assert auc(model, TEST) > own - 0.25 * (own - unweighted)
    assert model.evaluation.shift.correction == kind.replace(
        "auto", "plain" if exact else "relative"
    )
    assert list(model.evaluation.shift.columns) == ["age"]


def test_the_model_file_has_the_true_sample_size_and_the_targets_auc():
    model = study(TARGET, exact=True).train()
    shift, measured = model.evaluation.shift, model.evaluation.joint.auc
    mean_square = OLD**2 / YOUNG + (1 - OLD) ** 2 / (1 - YOUNG)
    assert shift.effective_rows == pytest.approx(shift.source_rows / mean_square, rel=0.05)
    assert shift.columns["age"] == pytest.approx(OLD - YOUNG, abs=0.02)
    assert shift.weighted_figures
    assert measured.low < auc(model, TEST) < measured.high < measured.low + 0.1
    for text in (summary(model).text(), model_report(model)):
        assert f"worth {shift.effective_rows:,.0f}" in text


@pytest.mark.parametrize(
    ("shift", "weight"),
    [
        ({"kind": "plain"}, lambda t, s: t / s),
        ({"kind": "flattened", "power": 0.3}, lambda t, s: (t / s) ** 0.3),
        ({"kind": "relative", "alpha": 0.6}, lambda t, s: t / (0.6 * t + 0.4 * s)),
    ],
)
def test_with_a_penalty_it_is_scikit_learns_weighted_model(shift, weight):
    source = people(10_000, YOUNG, 0)
    old, dose = source["age"] == "old", 1 * (source["dose"] > 0)
    source, copies = {"age": source["age"], "dose": dose, "y": source["y"]}, np.where(old, 9, 1)
    target = {name: values.repeat(copies) for name, values in source.items()}
    model = study(target, {"a": source}, shift=shift, exact=True, penalty=1, holdout=0).train()
    rows = np.column_stack([old, ~old, dose, 1 - dose])
    weights = weight(copies / copies.sum(), 1 / len(copies))
    oracle = LogisticRegression().fit(rows, source["y"], sample_weight=weights)
    assert model.probabilities(rows_of(source)) == pytest.approx(
        oracle.predict_proba(rows), abs=0.002
    )


def test_the_one_step_ratio_minimises_the_joint_bound():
    def moments(shares):
        scatter = 1e7 * (np.diag(shares) - np.outer(shares, shares))
        column = Encoding(name="x", levels=["a", "b"])
        return ClassMoments((column,), np.array([1e7]), 1e7 * shares[None], scatter, 0, 0)

    source, target, loss = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5], [0.2, 1.1, 0.6]])
    best = minimize(lambda r: (source @ (r * loss)) ** 2 + source @ r**2 - 2 * target @ r, source)
    sums = 1e7 * np.array([source @ loss, *(source * loss)])
    ratio = Populations(moments(source), moments(target)).joint_ratio(sums, 0)
    assert ratio.intercept + ratio.weights[:, 0] == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("exact", [True, False])
def test_three_classes_are_weighted_too(exact):
    sources, test = {"a": people(16_000, YOUNG, 0, 3)}, people(10_000, OLD, 3, 3)
    model = study(TARGET, sources, exact=exact).train()
    own = Memory({"a": people(4_000, OLD, 2, 3)}, "horizontal", exact=True).train()
    assert brier(model, test) < (1.02 if exact else 1.1) * brier(own, test)
    accuracy = (model.probabilities(rows_of(test)).argmax(axis=1) == test["y"]).mean()
    assert model.evaluation.joint.accuracy.low < accuracy < model.evaluation.joint.accuracy.high


@pytest.mark.parametrize("exact", [True, False])
def test_without_a_shift_nothing_is_corrected_or_spent_on_weights(exact):
    for seed in range(4):
        memory = study(people(2_000, YOUNG, 10 + seed), noise_seed=seed, exact=exact)
        shift = memory.train().evaluation.shift
        assert (shift.correction, shift.columns) == ("none", {})
        assert not read_steps(memory.exchanges, ["a"], Balance)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("before", "after"), [([0.8, 0.2], [0.4, 0.6]), ([0.6, 0.3, 0.1], [0.2, 0.3, 0.5])]
)
def test_class_rates_are_found_and_the_chances_are_the_targets(before, after, exact):
    model = study(
        patients(4_000, after, 1), {"a": patients(16_000, before, 0)}, exact=exact
    ).train()
    shift, test = model.evaluation.shift, patients(20_000, after, 2)
    assert shift.correction == "class_rates"
    assert list(shift.class_rates.values()) == pytest.approx(after, abs=0.04)
    means = 1.2 * (np.arange(len(after))[:, None] == np.arange(3) % len(after))
    rows = np.column_stack([test[name] for name in "uvw"])
    truth = softmax(rows @ means.T - (means**2).sum(axis=1) / 2 + np.log(after), axis=1)
    best = ((truth - np.eye(len(after))[test["y"]]) ** 2).sum(axis=1).mean()
    assert brier(model, test) < 1.05 * best


def test_class_rates_are_found_though_exact_mode_merges_a_small_targets_rare_levels():
    def drawn(rows, rate, seed):
        grade = np.random.default_rng(seed + 9).zipf(1.3, rows).clip(1, 16)
        twins = {"grade": grade, "grade_name": np.char.add("grade ", grade.astype(str))}
        return patients(rows, [1 - rate, rate], seed) | twins

    for seed in range(1, 5):
        model = study(drawn(300, 0.6, seed), {"a": drawn(16_000, 0.2, 0)}, exact=True).train()
        assert model.evaluation.shift.class_rates["1"] == pytest.approx(0.6, abs=0.1)


def test_auto_says_when_class_rates_and_one_column_explain_the_target_alike():
    def drawn(rows, rate, seed):
        table = patients(rows, [1 - rate, rate], seed)
        return {"u": np.where(table["v"] > 0.6, "high", "low"), "y": table["y"]}

    model = study(drawn(500, 0.6, 1), {"a": drawn(16_000, 0.3, 0)}, exact=True).train()
    assert model.evaluation.shift.correction != "class_rates"
    assert "shift_unclear" in codes(model)


def test_a_rare_class_whose_mean_is_noisy_still_gets_its_rate():
    def wide(rows, rate, seed):
        idle = np.random.default_rng(seed + 9).normal(size=(12, rows))
        return patients(rows, [1 - rate, rate], seed) | {f"idle{k}": x for k, x in enumerate(idle)}

    for seed in range(3):
        memory = study(wide(8_000, 0.3, 1), {"a": wide(16_000, 0.05, 0)}, noise_seed=seed)
        shift = memory.train().evaluation.shift
        assert shift.correction == "class_rates"
        assert shift.class_rates["1"] == pytest.approx(0.3, abs=0.06)


def test_a_first_look_does_not_settle_on_weights_while_class_rates_are_a_close_call(monkeypatch):
    """As if noise had left the clearest column unexplained at the first look, and only then."""
    noises = []

    def blurred(both):
        noises.append(both.source.sum_noise)
        return replace(nearest_mixture(both), fits=noises[-1] < noises[0])

    monkeypatch.setattr("suffice_coordinator.methods.shift.nearest_mixture", blurred)
    memory = study(patients(4_000, [0.4, 0.6], 1), {"a": patients(16_000, [0.8, 0.2], 0)})
    assert memory.train().evaluation.shift.correction == "class_rates"


def test_a_shift_in_a_column_that_predicts_is_not_taken_for_class_rates():
    def drawn(rows, centre, seed):
        rng = np.random.default_rng(seed)
        u, v = rng.normal(centre, 1, rows), rng.normal(size=rows)
        return {"u": u, "v": v, "y": 1 * (rng.random(rows) < expit(2 * u + v))}

    model = study(drawn(4_000, 0.7, 1), {"a": drawn(16_000, 0, 0)}, exact=True).train()
    test = drawn(20_000, 0.7, 2)
    assert model.evaluation.shift.correction != "class_rates"
    assert model.probabilities(rows_of(test))[:, 1].mean() == pytest.approx(
        test["y"].mean(), abs=0.02
    )


def test_many_other_columns_do_not_hide_that_one_has_moved_more_than_class_rates_explain():
    def moments(shares, counts):
        columns = tuple(Encoding(name=f"x{k}", levels=["a"]) for k in range(60))
        sums = np.stack([shares, 1 - shares], axis=-1).reshape(len(counts), -1) * counts[:, None]
        mean = counts @ shares / counts.sum()
        scatter = counts.sum() * np.kron(np.diag(mean * (1 - mean)), [[1, -1], [-1, 1]])
        return ClassMoments(columns, counts, sums, scatter, 0, 0)

    source = moments(np.repeat([[0.4], [0.6]], 60, axis=1), np.array([1_000.0, 1_000.0]))
    # The last would need a rate of -0.1, which so many columns would hide too.
    for first, rest, explained in (0.56, 0.56, True), (0.72, 0.56, False), (0.62, 0.62, False):
        target = moments(np.array([[first, *[rest] * 59]]), np.array([1_000.0]))
        assert nearest_mixture(Populations(source, target)).explains is explained


def test_weights_that_noise_would_drown_are_not_used_and_the_model_says_so():
    model = study(TARGET, {"a": people(1_600, 0.05, 0)}).train()
    assert model.evaluation.shift.correction == "none"
    assert "shift_not_corrected" in codes(model)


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


@pytest.mark.parametrize(
    ("move", "correction", "warnings"),
    [
        ({}, "class_rates", []),
        ({"u": 0.5, "v": 0.5}, "class_rates", ["class_rates_doubtful"]),
        ({"v": 1.5, "w": -1}, "none", ["shift_not_corrected"]),
    ],
)
def test_class_rates_that_were_asked_for_are_checked(move, correction, warnings):
    target = patients(4_000, [0.4, 0.6], 1)
    target |= {name: target[name] + by for name, by in move.items()}
    sources = {"a": patients(16_000, [0.5, 0.5], 0)}
    model = study(target, sources, exact=True, shift="class_rates").train()
    assert model.evaluation.shift.correction == correction
    assert bool(model.evaluation.shift.class_rates) == (correction == "class_rates")
    assert [code for code in codes(model) if code != "target_out_of_reach"] == warnings
    assert "measured away from the target" in summary(model).text()


@pytest.mark.parametrize("exact", [True, False])
def test_a_refit_keeps_the_correction_unless_it_drops_the_target(exact):
    memory = study(TARGET, exact=exact)
    first, rows = memory.train(), rows_of(TEST)
    assert memory.refit().probabilities(rows) == pytest.approx(first.probabilities(rows))
    assert auc(memory.refit(features=["age", "dose"]), TEST) > auc(first, TEST) - 0.05
    plain = memory.refit(peers=["a", "b"])
    assert plain.study.target is plain.evaluation.shift is None
    assert auc(plain, TEST) < 0.6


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


def test_columns_that_repeat_each_other_do_no_harm(references):
    def doubled(table):
        return table | {"age_again": table["age"], "dose_again": table["dose"]}

    model = study(doubled(TARGET), {"a": doubled(people(16_000, YOUNG, 0))}, exact=True).train()
    assert auc(model, doubled(TEST)) > references[1] - 0.01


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


def test_an_auc_that_noise_leaves_wide_open_is_shown_as_an_interval_alone():
    model = study(TARGET).train()
    shift, measured = model.evaluation.shift, model.evaluation.joint.auc
    assert (shift.correction, shift.weighted_figures) == ("relative", True)
    assert f"AUC      {measured.low:.3f} to {measured.high:.3f}, measured" in summary(model).text()


def spending(memory, wanted):
    """The share of peer "a"'s budget that went to the queries that are `wanted`."""
    own = [each.query for each in memory.exchanges if each.peer == "a"]
    return sum(query.rho for query in own if wanted(query)) / memory.plan.admissions["a"].rho


def test_under_noise_a_study_that_weighs_spends_most_of_its_budget_on_weighted_steps():
    (memory := study(TARGET)).train()
    assert spending(memory, lambda query: query.kind == "step" and query.weighting.importance) > 0.6
    assert spending(memory, lambda q: q.kind == "step" and not q.weighting.importance) == 0


def test_a_first_look_that_finds_no_shift_costs_the_moments_nothing():
    sources = {"a": people(8_000, YOUNG, 0)}
    (alone := Memory(sources, "horizontal")).train()
    (memory := study(people(2_000, YOUNG, 10), sources)).train()
    looks = read_moments(as_one_look(memory.plan, memory.exchanges), ["a"])
    assert looks.sum_noise <= 1.01 * read_moments(alone.exchanges, ["a"]).sum_noise
    training = np.bincount(sources["a"]["y"]) * (1 - memory.study.holdout)
    assert looks.counts == pytest.approx(training, rel=0.03)


def test_two_looks_are_as_noisy_as_their_average_says():
    rng, query = np.random.default_rng(0), Moments(rho=1, panels=[])
    looks = [
        Exchange("a", query, Release(rng.normal(5_000, scale, 20_000).astype(int), 1, scale))
        for scale in (300, 100)
    ]
    (one,) = as_one_look(study(TARGET).plan, looks)
    assert one.release.sigma < 100
    assert one.release.values.std() == pytest.approx(one.release.sigma, rel=0.02)
    assert one.release.values.mean() == pytest.approx(5_000, abs=3)


def test_clipped_steps_leave_a_rare_class_its_rate():
    def drawn(rows, old, seed):
        table, rng = people(rows, old, seed), np.random.default_rng(seed + 9)
        return table | {"y": 1 * (rng.random(rows) < expit(table["pulse"] - 2.5))}

    model, test = study(TARGET, {"a": drawn(30_000, YOUNG, 0)}).train(), drawn(40_000, OLD, 3)
    assert model.evaluation.shift.correction == "relative"
    chances = model.probabilities(rows_of(test))[:, 1]
    assert chances.mean() == pytest.approx(test["y"].mean(), rel=0.12)


def test_under_noise_the_ratio_leaves_out_columns_that_only_follow_the_shifted_one():
    def drawn(rows, old, seed):
        table, rng = people(rows, old, seed), np.random.default_rng(seed + 9)
        return table | {f"sign{k}": rng.normal(1.0 * (table["age"] == "old")) for k in range(6)}

    (memory := study(drawn(4_000, OLD, 2), {"a": drawn(16_000, YOUNG, 0)})).train()
    ((balance, columns, _, _),) = read_steps(memory.exchanges, ["a"], Balance)
    slopes = np.array(balance.importance.ratio.weights[0])
    used = [
        c.name for c, span in zip(columns, spans(columns, 1), strict=True) if slopes[span].any()
    ]
    assert used == ["age"]


def test_a_straight_line_follows_the_knots_values_into_a_long_tail():
    columns = Encoding(name="x", knots=[0, 1, 2, 50]), Encoding(name="z", levels=["a", "b"])
    shares = np.array([0.3, 0.3, 0.3, 0.1, 0, 0.5, 0.5, 0])
    moments = ClassMoments(columns, np.array([1.0]), shares[None], np.eye(8), 0, 0)
    values = np.repeat([0, 1, 2, 50], [3, 3, 3, 1])
    expected = (np.array([0, 1, 2, 50]) - values.mean()) / values.std()
    assert straight_lines(moments)[:, 0] == pytest.approx([*expected, 0, 0, 0, 0], abs=0.02)


def test_a_gap_that_would_need_a_rate_below_zero_is_not_taken_for_class_rates():
    def moments(shares, counts):
        columns = tuple(Encoding(name=f"x{k}", levels=["a"]) for k in range(6))
        sums = np.array([np.tile([share, 1 - share], 6) for share in shares]) * counts[:, None]
        mean = sums.sum(axis=0)[0] / counts.sum()
        scatter = counts.sum() * mean * (1 - mean) * np.kron(np.eye(6), [[1, -1], [-1, 1]])
        return ClassMoments(columns, counts, sums, scatter, 0, 0)

    source = moments([0.2, 0.8], np.array([20_000.0, 20_000.0]))
    for share, explained in (0.7, True), (0.86, False):
        target = moments([share], np.array([20_000.0]))
        assert nearest_mixture(Populations(source, target)).explains is explained
