"""The snapshots that a running peer answers from."""

import threading
from dataclasses import dataclass

from suffice_common.encoding import Declaration
from suffice_peer.config import PeerConfig
from suffice_peer.engine import Engine
from suffice_peer.sources.snapshot import open_snapshot


@dataclass(frozen=True)
class Published:
    """One snapshot. Only `engine` and `notes` know anything of its rows."""

    id: str
    columns: dict[str, Declaration]
    rows_per_person: int
    engine: Engine
    notes: tuple[str, ...]


class Datasets:
    """Each dataset's latest snapshot, including one that another process has just published."""

    def __init__(self, config: PeerConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._open: dict[str, Published] = {}

    def current(self, name: str) -> Published:
        with self._lock:
            found = open_snapshot(self._config.datasets[name], self._config.snapshot_folder(name))
            if name not in self._open or self._open[name].id != found.id:
                self._open[name] = Published(
                    found.id, found.columns, found.rows_per_person, Engine(found), found.notes
                )
            return self._open[name]

    def notes(self) -> tuple[str, ...]:
        """What the owner should know about the tables. Reads any that is not yet published."""
        return tuple(note for name in self._config.datasets for note in self.current(name).notes)
