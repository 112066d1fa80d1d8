"""A dataset as it was published: a manifest, and a folder of chunks named by the snapshot's ID."""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from suffice_common.cells import fold
from suffice_common.encoding import Declaration
from suffice_common.errors import StoreUnavailable, VersionMismatch
from suffice_common.schema import Document
from suffice_common.tables.parts import parts_of
from suffice_peer.sources.chunk_file import StoredChunk
from suffice_peer.sources.config import SourceConfig

FORMAT = 1
_MANIFEST = "snapshot.json"
_ID_BYTES = 16


class _Manifest(Document):
    format: int
    id: str
    config: str
    """The digest of the config that it was published with."""
    source: str
    """The stamp of its source files at that time."""
    columns: dict[str, Declaration]
    chunks: dict[str, int]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class StoredSnapshot:
    _manifest: _Manifest
    _config: SourceConfig
    _folder: Path

    @property
    def id(self) -> str:
        return self._manifest.id

    @property
    def columns(self) -> dict[str, Declaration]:
        """What is offered, with what the owner declared. Nothing here comes from rows."""
        return self._manifest.columns

    @property
    def rows_per_person(self) -> int:
        return self._config.rows_per_person

    @cached_property
    def chunks(self) -> tuple[StoredChunk, ...]:
        places = {fold(name): place for place, name in enumerate(self.columns)}
        home, files = self._folder.absolute() / self.id, self._manifest.chunks
        return tuple(StoredChunk(home / name, rows, places) for name, rows in files.items())

    @property
    def notes(self) -> tuple[str, ...]:
        """For the owner's terminal only: they quote cells."""
        if _stamp(self._config) == self._manifest.source:
            return self._manifest.notes
        changed = (
            f"{self._config.path} has changed or gone since it was published, and studies still "
            "use the old rows. Run `suffice peer publish` to read it again."
        )
        return changed, *self._manifest.notes


def open_snapshot(config: SourceConfig, folder: Path) -> StoredSnapshot:
    """The stored snapshot, or a new one if there is none for this config."""
    if found := stored_snapshot(config, folder):
        return found
    with _locked(folder):
        return stored_snapshot(config, folder) or _publish(config, folder)


def publish(config: SourceConfig, folder: Path) -> StoredSnapshot:
    """A new snapshot, which replaces the old in one step. If this fails, the old one stands."""
    with _locked(folder):
        return _publish(config, folder)


def stored_snapshot(config: SourceConfig, folder: Path) -> StoredSnapshot | None:
    """The snapshot in `folder`, if it was published with this config. It reads no source."""
    path = folder / _MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise VersionMismatch(
                f"the snapshot has format {fields['format']}, not {FORMAT}. Upgrade Suffice."
            )
        manifest = _Manifest.model_validate(fields)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreUnavailable(
            f"cannot read the snapshot's {_MANIFEST}. Its owner must run `suffice peer publish`."
        ) from error
    return StoredSnapshot(manifest, config, folder) if manifest.config == config.digest() else None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One publisher at a time, among processes too."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise StoreUnavailable(
            f"cannot write a snapshot in {folder}: {error.strerror}. Check its space and rights."
        ) from error


def _publish(config: SourceConfig, folder: Path) -> StoredSnapshot:
    from suffice_peer.sources.publishing import write_chunks  # serving does not need polars

    home, stamp = folder / secrets.token_hex(_ID_BYTES), _stamp(config)
    home.mkdir(mode=0o700)
    try:
        written = write_chunks(config, home)
        manifest = _Manifest(
            format=FORMAT,
            id=home.name,
            config=config.digest(),
            source=stamp,
            columns=written.columns,
            chunks=written.chunks,
            notes=tuple(written.notes),
        )
        (home / _MANIFEST).write_text(json.dumps(manifest.model_dump(exclude_defaults=True)))
        for path in (*home.iterdir(), home):
            _sync(path)
    except BaseException:
        shutil.rmtree(home)
        raise
    (home / _MANIFEST).replace(folder / _MANIFEST)
    _sync(folder)
    for old in folder.glob("[0-9a-f]" * 2 * _ID_BYTES):
        if old != home:
            shutil.rmtree(old)
    return StoredSnapshot(manifest, config, folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _stamp(config: SourceConfig) -> str:
    """Changes when the source's files do. A database server gives no such sign."""
    try:
        parts = [part.stat() for part in parts_of(config.path)] if config.path else []
    except OSError:
        return "gone"
    return hashlib.sha256(str([(p.st_size, p.st_mtime_ns) for p in parts]).encode()).hexdigest()
