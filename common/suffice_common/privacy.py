"""Privacy costs, as immutable records, and their price in epsilon."""

import math
from functools import cache

import numpy as np
from pydantic import Field

from suffice_common.schema import Document

SMALLEST_GROUP = 10  # rows; no level is released below this, and in exact mode no group either


class Cost(Document):
    """Approximate zCDP, where neighbouring tables differ by adding or removing one person."""

    rho: float = Field(default=0.0, ge=0)
    delta: float = Field(default=0.0, ge=0)
    """The chance that a thresholded release names a level that only one table has."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(rho=self.rho + other.rho, delta=self.delta + other.delta)


class Spent(Document):
    """What one peer gave up for one study."""

    exact: bool
    """Without noise, the other figures do not apply."""
    rho: float | None = None
    epsilon: float | None = None
    delta: float | None = None
    releases: int
    values: int
    """How many numbers and level names left the peer."""


def epsilon_of(cost: Cost, delta: float) -> float:
    """The epsilon at which `cost` is (epsilon, delta)-private, by OpenDP's conversion."""
    if cost.rho == 0:
        return 0.0
    from opendp.combinators import make_zCDP_to_approxDP
    from opendp.core import measurement_map
    from opendp.domains import atom_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import absolute_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    space = atom_domain(T="f64", nan=False), absolute_distance(T="f64")
    converted = make_zCDP_to_approxDP(make_gaussian(*space, scale=1.0))
    curve = measurement_map(converted, math.sqrt(2 * cost.rho))
    return float(curve.epsilon(delta - cost.delta))


THRESHOLD_SHARE = 0.1  # of a dataset's delta, set aside for thresholded releases


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that stays within (epsilon, delta) once thresholds have had their share.

    This inverts the conversion in `epsilon_of` (Canonne, Kamath and Steinke 2020), by which every
    Renyi order gives a valid rho. Searching through OpenDP instead would add 0.2 s to each start.
    """
    order = 1 + np.geomspace(1e-3, 1e7, 20_000)
    failure = (1 - THRESHOLD_SHARE) * delta
    overhead = np.log1p(-1 / order) - np.log(failure * order) / (order - 1)
    # The margin covers OpenDP's upward rounding.
    return float(np.max((epsilon - overhead) / order)) * (1 - 1e-9)
