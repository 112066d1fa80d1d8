"""Solving a block at a time gives the posterior mean of the whole system."""

import numpy as np
import pytest

from suffice_common.encoding import Encoding
from suffice_coordinator.learning.ridge import Likelihood, make_prior


@pytest.mark.parametrize("noise", [0, 3])
def test_blocks_give_the_dense_solution(noise):
    rng = np.random.default_rng(0)
    columns = [Encoding(name=f"x{j}", knots=(0, 1)) for j in range(5)]
    prior = make_prior(columns, np.full(15, 1 / 3), None, left_out=["x3"])
    # One cell joins the first column to the third, and so takes the second along.
    curvature = np.diag(rng.uniform(5, 9, 15))
    curvature[0, 6] = curvature[6, 0] = 2
    observed = rng.normal(size=(15, 2))

    likelihood = Likelihood.of(curvature, noise, prior)

    assert [block.slots for block in likelihood.blocks] == [
        slice(0, 9),
        slice(9, 12),
        slice(12, 15),
    ]
    covariance = prior.root * prior.scales[prior.owner] @ prior.root.T
    spread = curvature @ covariance @ curvature + curvature + noise**2 * np.eye(15)
    expected = covariance @ curvature @ np.linalg.solve(spread, observed)
    np.testing.assert_allclose(likelihood.solve(observed, prior), expected, atol=1e-10)
