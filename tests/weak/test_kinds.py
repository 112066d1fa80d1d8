"""Every kind of supervision, through the real engine and methods."""

import numpy as np
import pytest

from suffice_common.errors import TooLittleSignal
from suffice_coordinator.methods.released import released_tables
from suffice_coordinator.methods.weak.stages import read_labels
from tests.memory import Memory, rows_of
from tests.weak import people as kinds
from tests.weak.people import COLUMNS, FLIPS, KINDS, TILTS, TWO, people

every_kind = pytest.mark.parametrize(
    ("kind", "classes"), KINDS, ids=lambda x: getattr(x, "__name__", x)
)


def codes(model):
    return {finding.code for finding in model.warnings}


@every_kind
def test_class_sums_are_unbiased_over_seeds(kind, classes):
    """Fresh people, labels and privacy noise each time."""
    found = []
    for seed in range(8):
        crowd = people(8_000, classes, seed, tilt=0.6)  # mild, so that no weight is clipped
        weak = kind(crowd, estimator="lmm") if kind is kinds.bagged else kind(crowd)
        loss = {} if "confidence" in weak.supervision["kind"] else {"loss": "square"}
        study = weak.study(crowd, noise_seed=seed, budget=20, **loss)
        study.train()
        (labels,) = read_labels(study.plan, study.exchanges).values()
        found.append(labels.moments.class_means[:, 1::3])
    tilts = 0.6 * TILTS[:classes]
    truth = 1 / (1 - np.exp(-tilts)) - 1 / tilts
    error = np.std(found, axis=0, ddof=1) / len(found) ** 0.5
    assert error.max() < 0.04
    assert (np.abs(np.mean(found, axis=0) - truth) < 4 * error + 0.002).all()


@every_kind
@pytest.mark.parametrize("layout", ["horizontal", "vertical"])
def test_the_true_chances_are_learnt_under_default_noise(kind, classes, layout):
    crowd = people(40_000, classes)
    model = kind(crowd).study(crowd, layout).train()
    assert model.classes == tuple("012"[:classes])
    assert crowd.error(model) < 0.05


@pytest.mark.parametrize(
    ("kind", "correction"),
    [(kinds.noisy, "forward"), (kinds.noisy, "backward")]
    + [(kinds.marked, name) for name in ("forward", "unbiased", "non_negative")],
)
def test_each_correction_is_consistent_and_ignoring_the_weakness_is_not(kind, correction):
    crowd = people()
    weak = kind(crowd, correction=correction)
    assert crowd.error(weak.study(crowd, exact=True).train()) < 0.02
    as_given = kinds.Weak({"kind": "clean"}, {"y": (weak.columns["y"].astype(str) == "1") * 1})
    assert crowd.error(as_given.study(crowd, exact=True).train()) > 0.1


def test_held_out_figures_are_those_of_the_true_labels():
    crowd = people(60_000)
    weak, true = (
        kind(crowd).study(crowd, exact=True, holdout=0.4).train().evaluation.joint
        for kind in (kinds.noisy, kinds.clean)
    )
    assert weak.auc.low < true.auc.value < weak.auc.high < true.auc.value + 0.04
    assert weak.brier.value == pytest.approx(true.brier.value, abs=0.01)


def test_rates_may_differ_by_peer_even_to_an_inverted_label():
    crowd = people()
    weak = kinds.noisy(crowd, peers={"p1": {"0": {"1": 1}, "1": {"0": 1}}})
    weak.columns["y"][1::2] = 1 - crowd.y[1::2]
    assert crowd.error(weak.study(crowd).train()) < 0.025


def test_one_peer_may_hold_the_positives_and_another_the_unlabelled():
    crowd = people()
    first = np.arange(len(crowd.y)) < len(crowd.y) // 2
    table = crowd.features | {"y": np.where(first, "1", "")}
    tables = {
        name: {column: values[rows] for column, values in table.items()}
        for name, rows in (("registry", first & (crowd.y == 1)), ("census", ~first))
    }
    supervision = {"kind": "positive_unlabeled", "prior": 0.3, "sampled": "apart", **TWO}
    model = Memory(tables, "horizontal", supervision=supervision, columns=COLUMNS).train()
    assert crowd.error(model) < 0.035


def certain(rows=30_000, classes=2):
    """People of whom many can be told apart for certain."""
    crowd = people(rows, classes)
    crowd.features["e"] = np.where(crowd.rng.random(rows) < 0.4, crowd.y.astype(str), "unknown")
    crowd.features["e"] = np.char.add("sign ", crowd.features["e"])
    return crowd


@pytest.mark.parametrize(("classes", "layout"), [(2, "vertical"), (3, "horizontal")])
def test_the_transition_is_estimated_and_reported(classes, layout):
    crowd = certain(classes=classes)
    weak = kinds.noisy(crowd)
    study = weak.study(crowd, layout, supervision={"kind": "noisy", "transition": "estimate"})
    model = study.train()
    for name, row in weak.supervision["transition"].items():
        assert model.estimated.transition[name] == pytest.approx(row, abs=0.07)
    assert model.study.supervision.transition == "estimate"
    assert "estimated_supervision" in codes(model)
    assert study.refit().estimated == model.estimated
    assert study.refit(supervision=weak.supervision).estimated is None


def test_the_prior_is_estimated_and_reported():
    crowd = certain()
    model = kinds.marked(crowd, prior="estimate").study(crowd).train()
    assert model.estimated.prior == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("layout", ["horizontal", "vertical"])
@pytest.mark.parametrize("kind", [kinds.noisy, kinds.marked])
def test_a_refit_mends_wrong_rates(kind, layout):
    crowd = people(40_000)
    weak = kind(crowd)
    mild = {"0": {"0": 0.98, "1": 0.02}, "1": {"0": 0.05, "1": 0.95}}
    wrong = {"transition": mild} if kind is kinds.noisy else {"prior": 0.15}
    study = weak.study(crowd, layout, supervision=weak.supervision | wrong)
    assert crowd.error(study.train()) > 0.08
    assert crowd.error(study.refit(supervision=weak.supervision)) < 0.035


def test_with_the_square_loss_a_refit_is_the_study_that_it_stands_for():
    crowd = people(5_000)
    weak, same = kinds.noisy(crowd), {"exact": True, "loss": "square"}
    right = weak.study(crowd, **same)
    wrong = weak.study(
        crowd, supervision={"kind": "noisy", "transition": FLIPS | {"1": {"1": 1}}}, **same
    )
    right.train(), wrong.train()
    assert wrong.refit(supervision=weak.supervision).terms == right.refit().terms


def direction(model):
    return np.array([term.weights[1][1] - term.weights[0][1] for term in model.terms])


@pytest.mark.parametrize(
    "settings",
    [{"estimator": name} for name in ("mm", "amm_min", "amm_max")]
    + [{"estimator": "lmm", "similarity": name} for name in ("g", "gs", "nc")],
    ids=str,
)
def test_every_estimator_of_proportions_finds_the_true_direction(settings):
    crowd = people()
    model = kinds.bagged(crowd, **settings).study(crowd).train()
    weights = direction(model)
    assert weights @ [1, 0.5, 1, 0] / 1.5 / np.linalg.norm(weights) > 0.97
    assert codes(model) == {"not_validated"}


def test_the_released_sums_are_laid_out_by_bag():
    crowd = people(3_000)
    weak = kinds.bagged(crowd)
    study = weak.study(crowd, "vertical", exact=True, holdout=0)
    study.train()
    table = next(t for t in released_tables(study.plan, study.exchanges) if "a=1" in t.columns)
    inside = (weak.columns["region"] == "North") & (weak.columns["year"] == 2020)
    assert table.columns[:3] == ("region", "year", "rows")
    assert table.rows[0][:3] == ("NORTH", "2020", inside.sum())


def test_alternation_serves_three_classes():
    crowd = people(classes=3)
    model = kinds.bagged(crowd, estimator="amm_min").study(crowd).train()
    accuracy = np.mean(model.probabilities(rows_of(crowd.features)).argmax(axis=1) == crowd.y)
    assert accuracy > np.mean(crowd.chances.argmax(axis=1) == crowd.y) - 0.04


def test_features_that_depend_on_the_bag_are_named_and_the_model_is_modest():
    crowd = people()
    weak = kinds.bagged(crowd)
    crowd.features["d"] = (crowd.features["d"] + (weak.columns["region"] == "North")) / 2
    model = weak.study(crowd).train()
    (finding,) = (each for each in model.warnings if each.code == "features_depend_on_bag")
    assert "most in: d." in finding.message
    assert np.diff(model.logits(rows_of(crowd.features))).std() < 1.4
    assert model.evaluation.joint is None


@pytest.mark.parametrize("gap", [0.06, 0.016])
def test_shares_that_are_too_alike_are_flagged_or_refused(gap):
    crowd = people(4_000)
    bags = [{"bag": [k], "shares": {"0": 0.7 - k * gap, "1": 0.3 + k * gap}} for k in range(2)]
    supervision = {"kind": "proportions", "bags": ["half"], "proportions": bags}
    study = kinds.Weak(supervision, {"half": np.arange(4_000) % 2}).study(crowd, exact=True)
    if gap > 0.05:
        assert "bags_too_alike" in codes(study.train())
    else:
        with pytest.raises(TooLittleSignal, match="too alike"):
            study.train()


@pytest.mark.parametrize("released", [False, True])
def test_a_label_holder_teaches_only_the_columns_that_pass_the_test(released):
    crowd = people(40_000)
    bags = kinds.bagged(crowd).columns
    crowd.features["d"] = (crowd.features["d"] + (bags["region"] == "North")) / 2
    tables = kinds.Weak({}, bags).tables(crowd, "vertical")
    tables["p0"]["y"] = crowd.y
    how = (
        {"supervision": {"kind": "proportions", "bags": list(bags)}}
        if released
        else {"shared": list(bags)}
    )
    study = Memory(tables, columns=COLUMNS, **how)
    for model in (study.train(), study.refit()):
        weights = dict(zip(model.columns, direction(model), strict=True))
        assert "d" not in weights
        assert 1.2 < weights["c"] < 4.4
        assert "taught_by_proportions" in codes(model)


def test_horizontal_peers_without_the_label_add_their_rows():
    errors = np.zeros(2)
    for seed in range(4):
        crowd = people(30_000, seed=seed)
        table = crowd.features | kinds.bagged(crowd).columns
        small = {name: values[:1_500] for name, values in (table | {"y": crowd.y}).items()}
        tables = {"small": small, "large": {name: values[1_500:] for name, values in table.items()}}
        supervision = {"kind": "proportions", "bags": ["region", "year"]}
        study = Memory(tables, "horizontal", supervision=supervision, columns=COLUMNS, exact=True)
        for k, model in enumerate((study.train(), study.refit(peers=["small"]))):
            errors[k] += np.linalg.norm(direction(model) / direction(model)[0] - [1, 0.5, 1, 0])
    assert errors[0] < 0.8 * errors[1]


def test_a_peer_that_nothing_can_teach_spends_nothing_and_is_named():
    crowd = people(5_000)
    tables = kinds.Weak({}, {}).tables(crowd, "vertical")
    tables["p0"]["y"] = crowd.y
    study = Memory(tables)
    assert "unlabelled_peers_unused" in codes(study.train())
    assert study.spent("p1") == 0
