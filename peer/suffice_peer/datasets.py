"""The snapshots that a running peer answers from."""

import threading
from dataclasses import dataclass

from suffice_common.encoding import Declaration
from suffice_peer.cluster import require_dask
from suffice_peer.config import PeerConfig
from suffice_peer.engine import Engine
from suffice_peer.sources.snapshot import open_snapshot, stored_snapshot


@dataclass(frozen=True)
class Published:
    """One snapshot. Only `engine` knows anything of its rows."""

    id: str
    columns: dict[str, Declaration]
    rows_per_person: int
    engine: Engine


class Datasets:
    """Each dataset's latest snapshot, including one that another process has just published."""

    def __init__(self, config: PeerConfig) -> None:
        if any(dataset.scheduler for dataset in config.datasets.values()):
            require_dask()
        self._config = config
        self._lock = threading.Lock()
        self._open: dict[str, Published] = {}
        self.notes = tuple(
            note
            for name, dataset in config.datasets.items()
            for note in open_snapshot(dataset, config.snapshot_folder(name)).notes
        )
        """For the owner's terminal only: they may describe rows."""

    def current(self, name: str) -> Published | None:
        """None if it was published with a newer config. No request makes a peer read a source."""
        with self._lock:
            found = stored_snapshot(self._config.datasets[name], self._config.snapshot_folder(name))
            if found is None:
                return None
            if name not in self._open or self._open[name].id != found.id:
                engine = Engine(found, self._config.datasets[name].scheduler)
                self._open[name] = Published(found.id, found.columns, found.rows_per_person, engine)
            return self._open[name]
