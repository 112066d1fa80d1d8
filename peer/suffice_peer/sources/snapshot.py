"""A dataset as it was published."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from suffice_common.cells import Cells, fold, level_key
from suffice_common.encoding import Declaration
from suffice_common.errors import UnknownColumn, UnreadableTable
from suffice_peer.sources.config import SourceConfig


@dataclass(frozen=True)
class StoredChunk:
    path: Path
    rows: int

    def cells(self, name: str) -> Cells:
        with np.load(self.path) as stored:
            held = {
                k: stored[f"{k} {fold(name)}"]
                for k in ("numbers", "days", "codes", "texts")
                if f"{k} {fold(name)}" in stored
            }
        held["texts"] = tuple(held["texts"].tolist())
        return Cells(self.rows, **held)

    def fingerprints(self) -> NDArray[np.uint64]:
        with np.load(self.path) as stored:
            return stored["fingerprints"]


@dataclass(frozen=True)
class StoredSnapshot:
    id: str
    chunks: tuple[StoredChunk, ...]
    columns: dict[str, Declaration]
    rows_per_person: int
    notes: tuple[str, ...]


def open_snapshot(config: SourceConfig, folder: Path) -> StoredSnapshot:
    if not (folder / "snapshot.json").exists():
        return publish(config, folder)
    m = json.loads((folder / "snapshot.json").read_text())
    declared = {fold(name): column.declaration for name, column in config.column.items()}
    return StoredSnapshot(
        m["id"],
        tuple(StoredChunk(folder / m["id"] / f"{i}.npz", n) for i, n in enumerate(m["chunks"])),
        {name: declared.get(fold(name), Declaration()) for name in m["columns"]},
        config.rows_per_person if config.person else 1,
        (),
    )


def _hash(name: str, cells: Cells) -> NDArray[np.uint64]:
    index, levels = cells.levels()
    digests = (
        hashlib.blake2b(f"{name}\0{level_key(v)}".encode(), digest_size=8).digest() for v in levels
    )
    return np.frombuffer(b"".join(digests), dtype=np.uint64)[index]


def publish(config: SourceConfig, folder: Path) -> StoredSnapshot:
    import polars as pl

    from suffice_common.tables.frames import rows_of

    frame = pl.read_csv(config.path, infer_schema=False)
    if frame.is_empty():
        raise UnreadableTable(f"{config.path} has no rows.")
    for name in config.columns or ():
        if fold(name) not in map(fold, frame.columns):
            raise UnknownColumn(f'{config.path} has no column "{name}".')
    offered = {fold(n) for n in config.columns or frame.columns} - {fold(config.person or "")}
    names = [name for name in frame.columns if fold(name) in offered]
    if config.person:
        frame = frame.group_by(config.person).head(config.rows_per_person)
    identity = secrets.token_hex(16)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / identity).mkdir()
    sizes = []
    for part in frame.iter_slices(200_000):
        rows = rows_of(part)
        arrays = {
            "fingerprints": sum(
                _hash(fold(n), rows[fold(n)]) for n in ([config.person] if config.person else names)
            )
        }
        for name in names:
            for k in ("numbers", "days", "codes", "texts"):
                if (held := getattr(rows[fold(name)], k)) is not None:
                    arrays[f"{k} {fold(name)}"] = np.asarray(held)
        np.savez(folder / identity / f"{len(sizes)}.npz", **arrays)
        sizes.append(part.height)
    (folder / "snapshot.json").write_text(
        json.dumps({"id": identity, "chunks": sizes, "columns": names})
    )
    return open_snapshot(config, folder)
