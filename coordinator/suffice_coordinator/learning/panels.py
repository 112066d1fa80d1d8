"""A wide table's Gram matrix is released in panels, so its matrices are block diagonal.

Working a block at a time gives the same result, at a cost that grows with the width and not with
its cube.
"""

from itertools import pairwise

import numpy as np

from suffice_common.arrays import Integers, Matrix


def diagonal_blocks(matrix: Matrix, owner: Integers) -> list[slice]:
    """The shortest runs of whole columns outside which a symmetric matrix is zero.

    owner: (width,), the column of each slot.
    """
    if not (width := len(owner)):
        return []
    linked = (matrix != 0) | np.eye(width, dtype=np.bool_)
    reach = np.maximum.accumulate(owner[width - 1 - linked[:, ::-1].argmax(axis=1)])
    ends = np.flatnonzero(reach < np.append(owner[1:], np.inf)) + 1
    return [slice(low, high) for low, high in pairwise([0, *ends.tolist()])]
