"""Hash a weak identifier so that every peer sends the same person to the same bucket.

The hash hides nothing and need not: no key and no single row's bucket leaves the peer.
"""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Integers
from suffice_common.cells import level_key
from suffice_peer.engine.chunks import Chunk
from suffice_peer.sources.fingerprints import GOLDEN, Hashes, mix, of_texts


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
        hashes = mixed(hashes ^ of_texts(texts)[index], 0)
        blank |= np.array([not text for text in texts])[index]
    return np.where(blank, np.uint64(0), hashes | np.uint64(1))


def mixed(hashes: Integers, salt: int) -> Hashes:
    """Another uniform hash for each salt: that many steps along SplitMix64's sequence."""
    return mix(hashes.astype(np.uint64, copy=False) + np.uint64(salt * int(GOLDEN) % 2**64))
