"""Exact mode's one protection: no label, slot, bin or block of fewer than 10 rows."""

import numpy as np

from suffice_common.arrays import Integers
from suffice_common.encoding import GRAIN, Encoding
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.queries import Blocks, Profile, Query


def merged_positions(column: Encoding, counts: Integers) -> Integers:
    """For each position, the one to count it as, so that no slot is left with a few rows.

    Blanking a small slot would not do: the slots sum to 1, so the others would give it away. A rare
    knot's rows go to the nearest common knot, and a rare level's rows to the commonest slot.
    """
    slot, spill = column.grid()
    upper = slot + (spill > 0)
    touching = np.bincount(slot, counts, column.width)
    touching += np.bincount(upper, counts * (spill > 0), column.width)
    common = touching >= SMALLEST_GROUP
    target = np.full(len(slot), touching.argmax())
    knots = np.flatnonzero(common[: len(column.knots)])
    if len(knots):
        on_knots = slot < len(column.knots)
        place = (slot + spill / GRAIN)[on_knots]
        target[on_knots] = knots[np.abs(place[:, None] - knots).argmin(axis=1)]
    whole = np.searchsorted(slot, target)
    return np.where(common[slot] & common[upper], np.arange(len(slot)), whole)


def blank_small(query: Query, values: Integers) -> Integers:
    if isinstance(query, Profile):
        return values * (values >= SMALLEST_GROUP)
    if isinstance(query, Blocks):
        return values * (values[..., :1] >= SMALLEST_GROUP * GRAIN)
    return values
