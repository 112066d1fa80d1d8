"""Give each copy of a row a fingerprint of its own.

Otherwise a table with few distinct rows would lose whole cells to the hold-out, such as every
default in one age band. One more copy adds one fingerprint and changes no other, and copies are
alike to every query that can tell training from held-out rows, so a row still moves only itself.
"""

from collections.abc import Sequence

import numpy as np

from suffice_peer.sources.chunk_file import StoredChunk

_ROWS_AT_ONCE = 1 << 22  # 32 MB of fingerprints
_MOST_SHARDS = 16  # each is a pass over all of them; past this, memory grows by 2 bytes a row


def number_copies(chunks: Sequence[StoredChunk]) -> None:
    """The k-th copy gets its fingerprint XOR k."""
    shards = min(1 + sum(chunk.rows for chunk in chunks) // _ROWS_AT_ONCE, _MOST_SHARDS)
    for shard in range(shards):
        parts = (chunk.fingerprints() for chunk in chunks)
        known = np.concatenate([part[(part >> 48) % shards == shard] for part in parts])
        known.sort()
        repeated = np.unique(known[1:][known[1:] == known[:-1]])
        seen = np.zeros(len(repeated), dtype=np.int64)
        for chunk in chunks if len(repeated) else ():
            hashes = chunk.fingerprints()
            own = np.flatnonzero((hashes >> 48) % shards == shard)
            order = own[np.argsort(hashes[own])]
            ordered = hashes[order]
            group = np.minimum(np.searchsorted(repeated, ordered), len(repeated) - 1)
            copy = repeated[group] == ordered
            rows, group = order[copy], group[copy]
            rows = rows[np.lexsort((rows, group))]  # so that the size of chunks does not matter
            number = seen[group] + np.arange(len(group)) - np.searchsorted(group, group)
            hashes[rows] ^= number.astype(np.uint64)
            seen += np.bincount(group, minlength=len(seen))
            chunk.replace_fingerprints(hashes)
