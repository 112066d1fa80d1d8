"""One chunk on disk: an index, then each array in the narrowest type that holds it exactly.

The index has a row of (type, offset, bytes) for the fingerprints, then four for each column:
numbers, days, codes and texts. It is all little-endian, and texts are UTF-8 between NULs.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from suffice_common.cells import Cells, fold
from suffice_common.errors import SnapshotChanged, StoreUnavailable, UnknownColumn

_TYPES = tuple(map(np.dtype, ("<i1", "<i2", "<i4", "<f8", "<u8", "<u1")))
_INDEX = np.dtype("<i8")
_ENTRY = 3 * _INDEX.itemsize
_NOTHING = np.empty(0, dtype=np.uint8)


def write_chunk(path: Path, fingerprints: NDArray[np.uint64], columns: Sequence[Cells]) -> None:
    index = []
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:

        def write(array: NDArray[Any]) -> None:
            stored = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<"))
            index.append((_TYPES.index(stored.dtype), file.tell(), stored.nbytes))
            file.write(stored.data)

        file.seek(_ENTRY * (1 + 4 * len(columns)))
        write(fingerprints)
        for cells in columns:
            for array in (cells.numbers, cells.days, cells.codes):
                write(_NOTHING if array is None else _narrow(array))
            write(np.frombuffer("\0".join(cells.texts).encode(), dtype=np.uint8))
        file.seek(0)
        file.write(np.array(index, dtype=_INDEX).data)


def _narrow(array: NDArray[Any]) -> NDArray[Any]:
    low, high = array.min(), array.max()  # NaN if any is, and then no comparison holds
    for dtype in (np.int8, np.int16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            narrow = array.astype(dtype)
            return narrow if array.dtype.kind == "i" or (narrow == array).all() else array
    return array


@dataclass(frozen=True)
class StoredChunk:
    """Reads with plain reads: a memory map would count the whole table as resident."""

    path: Path
    rows: int
    places: Mapping[str, int]
    """By the `fold` of each column's name. All chunks of a snapshot share it."""

    def cells(self, name: str) -> Cells:
        if (place := self.places.get(fold(name))) is None:
            raise UnknownColumn(f'column "{name}" is not on offer. Use one that is.')
        numbers, days, codes, texts = self._read(1 + 4 * place, 4)
        return Cells(
            self.rows,
            numbers.astype(np.float64, copy=False) if len(numbers) else None,
            days.astype(np.float64, copy=False) if len(days) else None,
            codes.astype(np.int32, copy=False) if len(codes) else None,
            texts.tobytes().decode().split("\0") if len(texts) else (),
        )

    def fingerprints(self) -> NDArray[np.uint64]:
        return self._read(0, 1)[0]

    def replace_fingerprints(self, fingerprints: NDArray[np.uint64]) -> None:
        """Only while the snapshot is being published."""
        with self.path.open("r+b") as file:
            file.seek(_ENTRY * (1 + 4 * len(self.places)))
            file.write(fingerprints.astype("<u8").data)

    def _read(self, first: int, count: int) -> list[NDArray[Any]]:
        try:
            with self.path.open("rb") as file:

                def read(dtype: np.dtype[Any], offset: int, size: int) -> NDArray[Any]:
                    array = np.empty(size // dtype.itemsize, dtype)
                    file.seek(offset)
                    if file.readinto(array.data) != size:
                        raise _damaged()
                    return array

                index = read(_INDEX, first * _ENTRY, count * _ENTRY).reshape(count, 3).tolist()
                return [read(_TYPES[kind], offset, size) for kind, offset, size in index]
        except FileNotFoundError:
            raise SnapshotChanged("the data was published anew. Start the study again.") from None


def _damaged() -> StoreUnavailable:
    return StoreUnavailable("the snapshot is damaged. Its owner must run `suffice peer publish`.")
