"""Which rows stay when each person may keep only so many."""

from pathlib import Path

import numpy as np

from suffice_common.arrays import Mask
from suffice_peer.sources.fingerprints import Hashes, mix

_SHARDS = 64  # people are sorted a shard at a time, so memory grows by about 2 bytes a row
_ENTRY = np.dtype([("person", np.uint64), ("rank", np.uint64), ("row", np.int64)])


class RowCap:
    """A person's rows are ranked by a hash of their content, so their order does not count."""

    def __init__(self, folder: Path) -> None:
        self._shards = [folder / f"people-{number}" for number in range(_SHARDS)]
        self._rows = 0

    def add(self, people: Hashes, contents: Hashes, known: Mask) -> None:
        """The next rows. One whose person is not `known` is a person of its own."""
        entries = np.empty(len(people), dtype=_ENTRY)
        entries["person"] = people
        # With the person mixed in, no content is favoured across people.
        entries["rank"] = mix(contents ^ people)
        entries["row"] = self._rows + np.arange(len(people))
        self._rows += len(people)
        entries = entries[known]
        shard = (entries["person"] % np.uint64(_SHARDS)).astype(np.uint8)
        order = np.argsort(shard, kind="stable")
        parts = np.split(entries[order], np.searchsorted(shard[order], np.arange(1, _SHARDS)))
        for path, part in zip(self._shards, parts, strict=True):
            with path.open("ab") as file:
                file.write(part.tobytes())

    def kept(self, most: int) -> Mask:
        """For every row added, whether it stays. This removes the working files."""
        kept = np.ones(self._rows, dtype=np.bool_)
        for path in self._shards:
            entries = np.fromfile(path, dtype=_ENTRY)
            path.unlink()
            entries = entries[np.lexsort((entries["rank"], entries["person"]))]
            surplus = entries["person"][most:] == entries["person"][:-most]
            kept[entries["row"][most:][surplus]] = False
        return kept
