"""Peers with different columns and no way to match rows."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from suffice_common.model import evidence_weights
from suffice_coordinator.learning.discriminant import discriminant
from suffice_coordinator.learning.ridge import make_prior
from suffice_coordinator.methods.sites import read_moments
from tests.learning.people import (
    auc,
    chances,
    dealt,
    design_of,
    people,
    pooled,
    pooled_auc,
    some,
)
from tests.memory import Memory, rows_of

TRAIN, TEST = people(12_000), people(12_000, seed=1)


@pytest.mark.parametrize(("loss", "miss"), [("auto", 0.05), ("square", 0.07)])
def test_the_worst_of_many_noisy_runs_is_near_the_joined_table(loss, miss):
    models = [
        Memory(dealt(TRAIN), "vertical", s, shared=["band"], loss=loss).train() for s in range(10)
    ]
    assert min(auc(model, TEST) for model in models) > pooled_auc(TRAIN, TEST) - 0.015
    assert max(np.abs(chances(m, TEST) - pooled(TRAIN, TEST)).mean() for m in models) < miss


def test_three_classes_and_no_shared_column():
    train, test = people(12_000, classes=3), people(6_000, seed=1, classes=3)
    model = Memory(dealt(train, also=()), exact=True).train()
    right = [
        np.mean(p.argmax(axis=1) == test["y"]) for p in (chances(model, test), pooled(train, test))
    ]
    assert right[0] > right[1] - 0.025


def test_probabilities_refer_to_the_first_peers_population():
    tables = dealt(TRAIN)
    tables["insurer"] = some(
        tables["insurer"], (tables["insurer"]["y"] == 1) | (np.arange(12_000) % 4 == 0)
    )
    for peers, rate in ([["bank", "insurer"], 0.3], [["insurer", "bank"], 0.3 / (0.3 + 0.7 / 4)]):
        model = Memory(tables, peers=peers, shared=["band"], exact=True).train()
        weights = np.where(TEST["y"] == 1, rate / 0.3, (1 - rate) / 0.7)
        assert np.average(chances(model, TEST)[:, 1], weights=weights) == pytest.approx(
            rate, abs=0.015
        )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_discriminant_from_released_moments_is_scikit_learns(classes):
    table = people(3_000, classes=classes)
    table |= {name: (table[name] * 32).round() / 32 for name in "abcd"}
    knots = {name: {"knots": [-2, 2]} for name in "abcd"}
    memory = Memory({"only": table}, "horizontal", exact=True, holdout=0, columns=knots)
    model = memory.train()
    moments = read_moments(memory.exchanges, ["only"])
    fit = discriminant(moments, make_prior(moments.columns, moments.mean, penalty=1e-6))
    filled, design = moments.mean > 0, design_of(model, table)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-9).fit(design, table["y"])
    ours = design @ fit.weights[filled] + fit.intercept
    gaps = ours - theirs.decision_function(design).reshape(ours.shape)
    assert (gaps if classes == 2 else np.diff(gaps)) == pytest.approx(0, abs=1e-4)


def test_weighing_the_evidence_solves_the_completed_matrix():
    rng, redundancy = np.random.default_rng(0), 0.05
    gaps = [rng.normal(size=width) for width in (2, 3, 2)]
    whole = np.concatenate(gaps)
    completed, own = redundancy * np.outer(whole, whole), []
    for start, gap in zip((0, 2, 5), gaps, strict=True):
        block, span = np.cov(rng.normal(size=(len(gap), 30))), slice(start, start + len(gap))
        completed[span, span] = block
        own.append(np.linalg.solve(block, gap))
    factors = evidence_weights([g @ w for g, w in zip(gaps, own, strict=True)], redundancy)
    joined = np.concatenate([factor * w for factor, w in zip(factors, own, strict=True)])
    assert joined == pytest.approx(np.linalg.solve(completed, whole))


@pytest.mark.parametrize("echo", [0, 0.95])
def test_the_reported_range_holds_the_joined_auc(echo):
    test, held = people(20_000, seed=99, echo=echo), []
    for seed in range(10):
        model = Memory(
            dealt(people(15_000, seed, echo=echo)), "vertical", seed, shared=["band"]
        ).train()
        claimed = model.evaluation.joint_auc
        held.append(claimed.low <= auc(model, test) <= claimed.high)
        assert claimed.high - claimed.low < 0.22
    assert sum(held) >= 9


def test_a_peer_adds_what_leaving_it_out_loses():
    memory = Memory(dealt(TRAIN), shared=["band"], exact=True)
    evaluation, whole = memory.train().evaluation, pooled_auc(TRAIN, TEST)
    for peer, others, own in (("bank", "cd", "ab"), ("insurer", "ab", "cd")):
        assert evaluation.peer_adds[peer] == pytest.approx(
            whole - pooled_auc(TRAIN, TEST, others), abs=0.012
        )
        alone = memory.refit(peers=[peer])
        assert sorted(alone.columns) == sorted([*own, "band"])
        assert auc(alone, TEST) == pytest.approx(pooled_auc(TRAIN, TEST, own), abs=0.005)


def test_a_missing_or_unseen_value_counts_as_the_average_person():
    model = Memory(dealt(TRAIN), shared=["band"]).train()
    for term in model.terms:
        strange = term.logits(rows_of({term.encoding.name: [None, "never seen"]}))
        assert np.abs(strange).max() < 0.02
        assert term.logits(rows_of(TRAIN)).mean(axis=0) == pytest.approx(0, abs=0.03)
