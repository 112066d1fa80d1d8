"""Fills the volumes of docker-compose.yml: certificates, configs and synthetic tables."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from suffice.demo.tables import STUDY, write_tables
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.home import add_peer, initialise

PEER_CONFIG = """\
[datasets.customers]
path = "{table}"
"""


def set_up(root: Path) -> None:
    """A later start changes nothing, so the ledgers and the authority live on."""
    study = root / "coordinator" / "study.json"
    if study.exists():
        return
    path = root / "coordinator" / "coordinator.toml"
    # Plain HTTP, since compose publishes the port on loopback only. The token is not shown: logs
    # are no place for one.
    initialise(path, "0.0.0.0:8400", ["coordinator:7701"], behind_proxy=True)
    config = CoordinatorConfig.load(path)
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in write_tables(Path(scratch)).items():
            home = root / name
            add_peer(config, name, None, home / "tls")
            shutil.copy(table, home)
            (home / "peer.toml").write_text(PEER_CONFIG.format(table=table.name))
    study.write_text(json.dumps(STUDY))


if __name__ == "__main__":
    set_up(Path(sys.argv[1]))
