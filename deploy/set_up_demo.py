"""Fills the volumes of docker-compose.yml: certificates, configs and synthetic tables."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from suffice.demo.tables import STUDY, write_tables
from suffice_coordinator.home import add_peer, initialise

PEER_PORT = 7700
PEER_CONFIG = """\
name = "{name}"
listen = "0.0.0.0:{port}"
state = "state"
tls = "tls"

[datasets.customers]
path = "{table}"
"""


def set_up(root: Path) -> None:
    """A later start changes nothing, so the ledgers and the authority live on."""
    study = root / "coordinator" / "study.json"
    if study.exists():
        return
    config = root / "coordinator" / "coordinator.toml"
    initialise(config, "0.0.0.0:8400")  # its token is not shown, since logs are no place for one
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in write_tables(Path(scratch)).items():
            home = root / name
            add_peer(config, name, f"{name}:{PEER_PORT}", home / "tls")
            shutil.copy(table, home)
            text = PEER_CONFIG.format(name=name, port=PEER_PORT, table=table.name)
            (home / "peer.toml").write_text(text)
    study.write_text(json.dumps(STUDY))


if __name__ == "__main__":
    set_up(Path(sys.argv[1]))
