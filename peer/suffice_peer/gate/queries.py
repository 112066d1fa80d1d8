"""How far one row can move each query's answer. The noise is scaled to this and nothing else.

Every bound rests on two facts. A row's contribution depends only on that row and the query. And
an encoded column is a non-negative vector of integers that sum to GRAIN, so its length is at most
GRAIN. A bound would fail if the engine let a row break either; a property test compares
neighbouring tables for each query.
"""

import math

from suffice_common.encoding import GRAIN
from suffice_common.queries import Blocks, Buckets, Moments, Profile, Query, Scores, Step
from suffice_peer.engine.sums import WEIGHT_GRAIN


def sensitivity(query: Query) -> float:
    """The greatest L2 distance, in integer steps, between answers on tables one row apart."""
    match query:
        case Profile():
            # In each column a row adds 1 to one bin or to one level, never to both.
            squared = float(len(query.histograms) + len(query.levels))
        case Moments():
            # Two columns' outer product is as long as the product of their lengths. Within a
            # column, a row touches one pair of neighbouring knots, and f (1 - f) is at most 1/4.
            pairs = sum(math.comb(len(panel), 2) for panel in query.panels)
            hats = sum(len(column.knots) > 1 for panel in query.panels for column in panel)
            squared = GRAIN**4 * (pairs + hats / 16)
        case Blocks():
            # A row falls in one block, where it adds to the count and to each column.
            squared = GRAIN**2 * (1 + len(query.columns))
        case Step():
            # The outer product of the row's clipped weights with its count and columns.
            squared = (GRAIN * WEIGHT_GRAIN) ** 2 * (1 + len(query.columns))
        case Buckets():
            # A row falls in at most one bucket, where it adds its clipped weights, or 1.
            squared = WEIGHT_GRAIN**2 if query.weighting else 1
        case Scores():
            # With one output, one bin for each model. With K, the own class adds K - 1 to one bin,
            # and at worst the K - 1 others all meet in another.
            squared = len(query.models) * max(2 * (query.outputs - 1) ** 2, 1)
            # An importance is a whole number of steps, of which the greatest takes WEIGHT_GRAIN.
            squared *= WEIGHT_GRAIN**2 if query.importance else 1
    # Never zero, which OpenDP would take as a request for no noise.
    return math.sqrt(max(squared, 1.0))


def level_columns(query: Query) -> int:
    """In how many thresholded lists of levels one row can stand."""
    if not isinstance(query, Profile):
        return 0
    return len(query.levels) + (len(query.histograms) if query.name_texts else 0)
