"""Hashes of what rows hold. They spread rows evenly; they hide nothing, and never leave the peer.

polars' own hash may change with its version, which would move rows in and out of the hold-out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from suffice_common.cells import Cells, Rows, fold

Hashes = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_AT_ONCE = 4_096  # hashing takes some 30 bytes for each byte of text


def mix(words: Hashes) -> Hashes:
    """The finaliser of SplitMix64: a bijection in which every bit affects every other."""
    words = words + GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def of_rows(rows: Rows) -> Hashes:
    """A sum over columns, so that their order does not count."""
    salts = of_texts(list(rows))
    total = np.zeros(next(iter(rows.values())).rows, dtype=np.uint64)
    for salt, cells in zip(salts, rows.values(), strict=True):
        total += of_cells(cells, salt)
    return mix(total)


def of_cells(cells: Cells, salt: np.uint64 = GOLDEN) -> Hashes:
    """Zero for a missing cell."""
    if cells.codes is None:
        hashes = np.zeros(cells.rows, dtype=np.uint64)
    else:
        hashes = np.append(mix(of_texts(cells.texts) ^ salt), np.uint64(0)).take(cells.codes)
    for values, key in ((cells.numbers, salt), (cells.days, ~salt)):
        if values is not None:
            bits = (values + 0.0).view(np.uint64)  # adding zero turns -0 into 0
            np.copyto(hashes, mix(bits ^ key), where=~np.isnan(values))
    return hashes


def of_texts(texts: Sequence[str]) -> Hashes:
    """Of each text's `fold`: the sum of a hash of each byte with its place."""
    parts = []
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        some = texts[first : first + _TEXTS_AT_ONCE]
        joined = "\0".join(text.replace("\0", "") for text in some) + "\0"
        data = np.frombuffer(fold(joined).encode(), dtype=np.uint8)
        ends = np.flatnonzero(data == 0) + 1
        lengths = np.diff(ends, prepend=0)
        places = np.arange(len(data)) - np.repeat(ends - lengths, lengths)
        parts.append(np.add.reduceat(mix((places * 256 + data).view(np.uint64)), ends - lengths))
    return np.concatenate(parts)
