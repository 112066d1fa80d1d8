"""What a study may still spend at each peer, in shares of what it reserved."""

import math
from dataclasses import dataclass

from suffice_coordinator.methods.plan import Part, Plan


@dataclass(frozen=True)
class Shares:
    """How a site divides what the profile has left of its budget."""

    sums: float
    gram: float
    rest: float
    """For steps, or for rados."""
    steps: int
    scoring: float
    trial: float
    """For finding out what weak labels mean."""
    weighted: float = 0.0
    """For steps on rows that are weighted toward a target."""


class Budget:
    def __init__(self, plan: Plan) -> None:
        self._left = dict.fromkeys((part.name for part in plan.parts), 1.0)

    def left(self, part: Part) -> float:
        return self._left[part.name]

    def take(self, part: Part, share: float) -> float:
        """The rho of `share`, which is now spent. Just under it, so rounding cannot overdraw."""
        share = min(share, self._left[part.name])
        self._left[part.name] -= share
        return part.rho * share * (1 - 1e-9)


def sigma_at(part: Part, share: float, columns: float) -> float:
    """The noise, in rows, of a query whose squared sensitivity is `columns`."""
    if part.rho == 0:
        return 0.0
    return part.dataset.rows_per_person * math.sqrt(columns / (2 * part.rho * share))


def share_for(part: Part, sigma: float, columns: float, least: float, most: float) -> float:
    """The share that brings such a query's noise down to `sigma`, within bounds."""
    return min(max((sigma_at(part, 1.0, columns) / sigma) ** 2, least), most)
