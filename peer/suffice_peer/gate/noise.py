"""Discrete Gaussian noise, drawn by OpenDP, which takes no seed.

Noise of scale s on integers that one person can move by an L2 distance d is (d^2 / 2 s^2)-zCDP.
Sums and level counts get the same scale, so they are one vector and one charge. The guarantee
would fail if `queries.sensitivity` were too low; nothing in a request can change it.
"""

import math
import os
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from opendp.core import measurement_map
from opendp.domains import atom_domain, map_domain, vector_domain
from opendp.measurements import make_gaussian, make_gaussian_threshold
from opendp.metrics import absolute_distance, l02inf_distance, l2_distance
from opendp.mod import Measurement, enable_features

from suffice_common.arrays import Integers
from suffice_common.errors import InvalidRequest
from suffice_common.privacy import SMALLEST_GROUP, Cost
from suffice_common.protocol import Release
from suffice_common.queries import Query
from suffice_common.threads import spread
from suffice_peer.engine import Sums
from suffice_peer.gate.queries import level_columns, sensitivity

MAX_SCALE = 2.0**52  # leaves a thousand standard deviations between any sum and the end of int64
_SLICE = 1_024  # values for a thread at a time: some 20 ms of drawing
# The engine leaves out levels below SMALLEST_GROUP. Counting from there, a level that one row
# brings in starts at 1, as the thresholded mechanism requires.
_OFFSET = SMALLEST_GROUP - 1


@dataclass(frozen=True)
class Noise:
    """The noise for one query. It is settled before any row is read."""

    cost: Cost
    scale: float
    threshold: int
    """What a level's noisy count, less _OFFSET, must reach. 0 if the query has no levels."""

    def add(self, sums: Sums) -> Release:
        return Release(
            sums=self._perturb(sums.values),
            unit=sums.unit,
            scale=self.scale,
            cost=self.cost,
            levels=self._select(sums.levels) if sums.levels else (),
            threshold=self.threshold + _OFFSET if sums.levels else 0,
        )

    def _perturb(self, values: Integers) -> Integers:
        """Each cell's draw is independent, so slices can be drawn on all cores at once."""
        noisy, gaussian = values.astype(np.int64, order="C").ravel(), _gaussian(self.scale)

        def draw(start: int) -> None:
            noisy[start : start + _SLICE] = gaussian(noisy[start : start + _SLICE])

        # Reading the results raises a failed draw, whose slice would still hold true sums.
        list(spread(draw, range(0, noisy.size, _SLICE), os.cpu_count() or 1))
        return noisy.reshape(values.shape)

    def _select(self, levels: tuple[dict[str, int], ...]) -> tuple[dict[str, int], ...]:
        if not self.threshold:
            raise RuntimeError("levels were counted for a query that was not charged for any")
        keys = [(column, name) for column, counts in enumerate(levels) for name in counts]
        true = {key: int(levels[column][name]) - _OFFSET for key, (column, name) in enumerate(keys)}
        kept: tuple[dict[str, int], ...] = tuple({} for _ in levels)
        for key, count in _thresholded(self.scale, self.threshold)(true).items():
            column, name = keys[key]
            kept[column][name] = count + _OFFSET
        return kept


def calibrate(query: Query, rows_per_person: int, cost: Cost) -> Noise:
    """The least noise with which `query` costs no more than `cost`, by OpenDP's privacy maps."""
    distance = sensitivity(query) * rows_per_person
    # The margin outweighs the rounding of the square roots, here and in `sensitivity`.
    scale = distance / math.sqrt(2 * cost.rho) * (1 + 1e-12) if cost.rho else math.inf
    if scale > MAX_SCALE:
        raise InvalidRequest(
            f"a rho of {cost.rho:.3g} is too small for this query: its noise would not fit in "
            "64 bits. Spend more on it."
        )
    if measurement_map(_gaussian(scale), distance * (1 + 1e-14)) > cost.rho:
        raise RuntimeError("OpenDP prices the noise above its charge")
    keys = level_columns(query) * rows_per_person
    return Noise(cost, scale, _threshold(scale, keys, rows_per_person, cost.delta) if keys else 0)


def _threshold(scale: float, keys: int, rows: int, delta: float) -> int:
    """A count that none of one person's `keys` new levels reaches, but with chance `delta`.

    Such a level starts at `rows` or less, and a discrete Gaussian exceeds an integer no more often
    than the continuous one (Canonne, Kamath and Steinke 2020).
    """
    exceeded = rows + math.ceil(-scale * NormalDist().inv_cdf(delta / keys) * (1 + 1e-3))
    distance = keys, math.sqrt(keys) * rows, float(rows)
    _, priced = measurement_map(_thresholded(scale, exceeded), distance)
    # OpenDP's map works on 1 - delta, so it resolves no less than 2^-52 for each key.
    if priced > delta + keys * 2.0**-52:
        raise RuntimeError("OpenDP prices the threshold above its charge")
    # The map prices counts above the threshold, but the mechanism also keeps those equal to it.
    return exceeded + 1


@lru_cache(maxsize=8)  # a query needs it twice, and all steps of a study share a scale
def _gaussian(scale: float) -> Measurement:
    enable_features("contrib")
    return make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="f64"), scale)


def _thresholded(scale: float, threshold: int) -> Measurement:
    enable_features("contrib")
    counts = map_domain(atom_domain(T="i64"), atom_domain(T="i64"))
    distance = l02inf_distance(absolute_distance(T="f64"))
    return make_gaussian_threshold(counts, distance, scale, threshold)
