"""How long a sum takes depends on the rows, so the time to answer is rounded up.

This blunts a stopwatch and is no proof: see "What is not protected" in docs/privacy.md.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

SHORTEST_STEP = 0.01  # seconds; thousands of times what one row takes
STEPS_PER_DOUBLING = 4  # so the wait adds at most a quarter to a long query


def rounded_up(seconds: float) -> float:
    """The next of 10, 20, ..., 80, 100, 120, 140, 160, 200, ... ms."""
    doublings = math.floor(math.log2(max(seconds / (SHORTEST_STEP * STEPS_PER_DOUBLING), 1)))
    step = SHORTEST_STEP * 2.0**doublings
    return (seconds // step + 1) * step


@contextmanager
def coarse() -> Iterator[None]:
    start = time.monotonic()
    try:
        yield
    finally:
        taken = time.monotonic() - start
        time.sleep(rounded_up(taken) - taken)
