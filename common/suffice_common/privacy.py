"""Privacy costs, as immutable records, and their price in epsilon."""

import math
from functools import cache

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
    from opendp.domains import atom_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import absolute_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    space = atom_domain(T="f64", nan=False), absolute_distance(T="f64")
    curve = make_zCDP_to_approxDP(make_gaussian(*space, scale=1.0)).map(math.sqrt(2 * cost.rho))
    return float(curve.epsilon(delta - cost.delta))


THRESHOLD_SHARE = 0.1  # of a dataset's delta, set aside for thresholded releases


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that stays within (epsilon, delta) once thresholds have had their share."""
    low, high = 0.0, epsilon
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        if epsilon_of(Cost(rho=middle, delta=THRESHOLD_SHARE * delta), delta) <= epsilon:
            low = middle
        else:
            high = middle
    return low
