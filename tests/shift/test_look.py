"""Under noise: the first look at the sources, and what it does to their budget."""

from dataclasses import replace

import numpy as np
import pytest

from suffice_common.protocol import Release
from suffice_common.queries import Moments
from suffice_coordinator.learning.class_rates import nearest_mixture
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.methods.shift_look import as_one_look
from suffice_coordinator.methods.sites import read_moments
from tests.memory import Memory
from tests.shift.people import (
    TARGET,
    YOUNG,
    patients,
    people,
    study,
)


def test_a_first_look_does_not_settle_on_weights_while_class_rates_are_a_close_call(monkeypatch):
    """As if noise had left the clearest column unexplained at the first look, and only then."""
    noises = []

    def blurred(both):
        noises.append(both.source.sum_noise)
        return replace(nearest_mixture(both), fits=noises[-1] < noises[0])

    monkeypatch.setattr("suffice_coordinator.methods.shift.nearest_mixture", blurred)
    memory = study(patients(4_000, [0.4, 0.6], 1), {"a": patients(16_000, [0.8, 0.2], 0)})
    assert memory.train().evaluation.shift.correction == "class_rates"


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
