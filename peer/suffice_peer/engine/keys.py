"""Hash a weak identifier so that every peer sends the same person to the same bucket.

The hash hides nothing and need not: no key and no single row's bucket leaves the peer.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Integers
from suffice_common.cells import level_key
from suffice_peer.engine.chunks import Chunk

Hashes = NDArray[np.uint64]


def plain(level: str) -> str:
    """Letters and digits alone, so that "AB1 2CD" is "ab12cd", while "0800" is not "800"."""
    if level.isascii() and level.isdigit():  # the commonest key is already plain
        return level
    return "".join(filter(str.isalnum, level_key(level)))


def key_hashes(chunk: Chunk, key: Sequence[str]) -> Hashes:
    """One for each row; 0 where a part of the key is blank."""
    hashes, blank = np.zeros(chunk.rows, dtype=np.uint64), np.zeros(chunk.rows, dtype=np.bool_)
    for name in key:
        index, levels = chunk.cells(name).levels()
        texts = [plain(level) for level in levels]
        digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
        hashes = mixed(hashes ^ np.frombuffer(digests, dtype="<u8")[index], 0)
        blank |= np.array([not text for text in texts])[index]
    return np.where(blank, np.uint64(0), hashes | np.uint64(1))


def mixed(hashes: Integers, salt: int) -> Hashes:
    """SplitMix64's output function: another uniform hash for each salt."""
    state: Hashes = hashes.astype(np.uint64, copy=False) + np.uint64(
        (salt + 1) * 0x9E3779B97F4A7C15 % 2**64
    )
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
