"""Give each copy of a row a fingerprint of its own.

Otherwise a table with few distinct rows would lose whole cells to the hold-out, such as every
default in one age band. One more copy adds one fingerprint and changes no other, and copies are
alike to every query that can tell training from held-out rows, so a row still moves only itself.
"""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Integers
from suffice_peer.sources.chunk_file import StoredChunk
from suffice_peer.sources.fingerprints import Hashes

_ROWS_AT_ONCE = 1 << 21  # 16 MB of fingerprints, and some four copies
_MOST_SHARDS = 32  # each is a pass over all of them; past this, memory grows by 2 bytes a row


def number_copies(chunks: Sequence[StoredChunk]) -> None:
    """The k-th copy, in the table's order, gets its fingerprint XOR k."""
    shards = min(1 + sum(chunk.rows for chunk in chunks) // _ROWS_AT_ONCE, _MOST_SHARDS)
    for shard in range(shards):
        parts = [
            part[_in_shard(part, shard, shards)] for part in (c.fingerprints() for c in chunks)
        ]
        ends = np.cumsum([len(part) for part in parts])
        numbers = _earlier_copies(np.concatenate(parts))
        for chunk, own in zip(chunks, np.split(numbers, ends[:-1]), strict=True):
            if own.any():
                hashes = chunk.fingerprints()
                hashes[_in_shard(hashes, shard, shards)] ^= own
                chunk.replace_fingerprints(hashes)


def _in_shard(hashes: Hashes, shard: int, shards: int) -> Integers | slice:
    return np.flatnonzero((hashes >> 48) * shards >> 16 == shard) if shards > 1 else slice(None)


def _earlier_copies(hashes: Hashes) -> Hashes:
    rows, bits = np.arange(len(hashes), dtype=np.uint64), len(hashes).bit_length()
    # NumPy's stable sort is slow unless the order is nearly right. A plain one gets it that far.
    order = (np.sort(hashes >> bits << bits | rows) & (1 << bits) - 1).view(np.int64)
    ordered = hashes.take(order)
    if (ordered[1:] < ordered[:-1]).any():
        order = order.take(np.argsort(ordered, kind="stable"))
        ordered = hashes.take(order)
    first = np.zeros_like(rows)
    np.multiply(rows[1:], ordered[1:] != ordered[:-1], out=first[1:])
    ordered[order] = rows - np.maximum.accumulate(first, out=first)
    return ordered
