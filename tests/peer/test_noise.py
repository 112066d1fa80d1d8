import math

import numpy as np
import pytest
from scipy import stats

from suffice_common.encoding import GRAIN, Encoding
from suffice_common.privacy import SMALLEST_GROUP, THRESHOLD_SHARE, Cost, epsilon_of, rho_of
from suffice_common.queries import Blocks, Histogram, Moments, Profile
from suffice_peer import admin
from suffice_peer.gate.noise import calibrate
from suffice_peer.gate.timing import rounded_up
from tests.peer.site import HEADER, ROWS, counts


@pytest.mark.parametrize("epsilon", [0.01, 1, 3, 10, 1000, 10_000])
@pytest.mark.parametrize("delta", [1e-15, 1e-8, 1e-3])
def test_opendp_prices_a_budgets_rho_at_just_under_its_epsilon(epsilon, delta):
    cost = Cost(rho=rho_of(epsilon, delta), delta=THRESHOLD_SHARE * delta)
    assert epsilon * 0.9999 < epsilon_of(cost, delta) <= epsilon


@pytest.mark.parametrize("rows_per_person", [1, 3])
def test_noise_has_the_variance_that_the_charge_pays_for(site, rows_per_person):
    site.write_rows([[*row, f"p{i}"] for i, row in enumerate(ROWS)], [*HEADER, "id"])
    site.configure(f'person = "id"\nrows_per_person = {rows_per_person}')
    caller = site.start()
    caller.admit()
    empty = Encoding(name="region", levels=tuple(f"nowhere {i}" for i in range(4000)))
    query = Blocks(rho=0.02, columns=(empty,))
    first, second = (caller.ask(query, number=number) for number in range(2))
    noise = np.array([release.sums.ravel()[1:-1] for release in (first, second)])
    scale = rows_per_person * GRAIN * math.sqrt(2) / math.sqrt(2 * 0.02)
    assert (first.scale, first.cost) == (pytest.approx(scale), Cost(rho=0.02))
    # The noise has no seed. Each bound lies over six standard errors out.
    assert noise.std() == pytest.approx(scale, rel=0.05)
    assert stats.kstest(noise.ravel() / scale, "norm").pvalue > 1e-9
    assert abs(np.corrcoef(noise)[0, 1]) < 0.1


def test_level_counts_are_unbiased_and_as_noisy_as_the_sums(site):
    site.write_rows([[f"level {i % 500}", 0, "no"] for i in range(50_000)])
    caller = site.start()
    caller.admit()
    release = caller.ask(Profile(rho=0.125, levels=("region",)))
    found = np.array(list(release.levels[0].values()))
    assert (len(found), release.scale) == (500, pytest.approx(2))
    assert found.mean() == pytest.approx(100, abs=0.6)
    assert found.std() == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("rho", [1e-5, 0.01, 1, 500])
@pytest.mark.parametrize(("columns", "rows"), [(1, 1), (300, 1), (7, 25)])
@pytest.mark.parametrize("delta", [1e-20, 1e-11, 1e-4])
def test_one_persons_levels_pass_the_threshold_less_often_than_delta(rho, columns, rows, delta):
    query = Profile(rho=rho, levels=tuple(f"c{i}" for i in range(columns)))
    noise = calibrate(query, rows, Cost(rho=rho, delta=delta))
    reach = math.ceil(12 * noise.scale) + 2
    draws = np.arange(-reach, reach + 1)
    chances = np.exp(-0.5 * (draws / noise.scale) ** 2)
    passes = chances[rows + draws >= noise.threshold].sum() / chances.sum()
    assert columns * rows * passes <= delta
    assert noise.threshold < rows + 2 + 11 * noise.scale


@pytest.mark.parametrize("exact", [False, True])
def test_one_persons_level_class_and_extreme_value_are_in_no_byte(site, exact):
    extreme = 987654321987
    site.write_rows([*ROWS, ["Atlantis", extreme, "fraudster"]])
    site.configure("allow_exact = true\nstudy_epsilon = 1000\nlifetime_epsilon = 1000")
    histograms = tuple(Histogram(name=name, numbers=(0, 1e9)) for name in HEADER)
    income = Encoding(name="income", knots=(0, 5000))
    queries = [
        Profile(rho=100, histograms=histograms, name_texts=True),
        Profile(rho=100, levels=tuple(HEADER)),
        counts(100, columns=(income,)),
        Moments(rho=100, panels=((income, Encoding(name="region", levels=("North",))),)),
        counts(columns=(Encoding(name="unknown"),)),
    ]
    with site.serve() as caller:
        plan = caller.plan(exact=exact)
        caller.raw(plan)
        admin.approve(site.config, "s")
        caller.ask(plan)
        for number, query in enumerate(queries):
            caller.raw(query, number=number)
        assert caller.ask(queries[1], number=1).threshold >= (0 if exact else SMALLEST_GROUP)
    left = b"".join(caller.received).lower()
    assert b"north" in left
    numbers = np.array([extreme, extreme * GRAIN])
    binary = [n.tobytes() for n in (*numbers, *numbers.astype(float))]
    for secret in b"atlantis", b"fraudster", str(extreme).encode(), *binary:
        assert secret.lower() not in left


def test_times_are_rounded_up_to_few_values():
    times = np.geomspace(1e-5, 100, 5000)
    rounded = np.array([rounded_up(time) for time in times])
    assert (rounded >= times).all()
    assert (rounded <= np.maximum(times + 0.01, 1.25 * times)).all()
    assert np.diff(np.unique(rounded.round(9))).min() == pytest.approx(0.01)
    assert len(np.unique(rounded.round(9))) < 55
