"""Which rows stay when each person may keep only so many."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Mask
from suffice_peer.sources.fingerprints import Hashes, mix

_SHARDS = 64  # people are sorted a shard at a time, so memory grows by about 2 bytes a row
_ENTRY = np.dtype([("person", np.uint64), ("rank", np.uint64), ("row", np.int64)])


class RowCap:
    """A person's rows are ranked by a hash of their content, so their order does not count."""

    def __init__(self, stem: Path) -> None:
        self._shards = [stem.with_suffix(f".people{number}") for number in range(_SHARDS)]
        self.rows = 0

    def add(self, people: Hashes, contents: Hashes, known: Mask) -> None:
        """The next rows. One whose person is not `known` is a person of its own."""
        entries = np.empty(len(people), dtype=_ENTRY)
        entries["person"] = people
        # With the person mixed in, no content is favoured across people.
        entries["rank"] = mix(contents ^ people)
        entries["row"] = self.rows + np.arange(len(people))
        self.rows += len(people)
        entries = entries[known]
        shard = (entries["person"] % np.uint64(_SHARDS)).astype(np.uint8)
        order = np.argsort(shard, kind="stable")
        parts = np.split(entries[order], np.searchsorted(shard[order], np.arange(1, _SHARDS)))
        for path, part in zip(self._shards, parts, strict=True):
            with path.open("ab") as file:
                file.write(part.tobytes())

    def entries(self, shard: int, first_row: int) -> NDArray[np.void]:
        entries = np.fromfile(self._shards[shard], _ENTRY) if self.rows else np.empty(0, _ENTRY)
        entries["row"] += first_row
        return entries


def kept_rows(caps: Sequence[RowCap], most: int) -> Mask:
    """For every row added to one cap after another, whether it stays."""
    starts = np.cumsum([0, *(cap.rows for cap in caps)])
    kept = np.ones(starts[-1], dtype=np.bool_)
    for shard in range(_SHARDS):
        parts = [cap.entries(shard, start) for cap, start in zip(caps, starts, strict=False)]
        entries = np.concatenate(parts)
        entries = entries[np.lexsort((entries["rank"], entries["person"]))]
        surplus = entries["person"][most:] == entries["person"][:-most]
        kept[entries["row"][most:][surplus]] = False
    return kept
