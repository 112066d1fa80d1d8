"""What an operator does on the coordinator's own machine: set it up, add peers, issue tokens."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from suffice_common.errors import Conflict, InvalidConfig
from suffice_common.tls import Authority
from suffice_coordinator.config import LISTEN, PATIENCE, CoordinatorConfig
from suffice_coordinator.store import Store, open_store
from suffice_coordinator.store.database import sqlite_url

_CONFIG = """\
# Where the REST API listens. It speaks plain HTTP: beyond loopback, put a proxy with TLS in front.
listen = {listen}

# The folder of the authority's key, the coordinator's certificate and the database.
state = "state"

# How many seconds a running study waits for a peer that has gone away.
patience = {patience:g}

# `suffice coordinator add-peer` lists each peer below. Restart the coordinator after a change.
"""


def store_of(config: CoordinatorConfig) -> AbstractContextManager[Store]:
    return open_store(config.database or sqlite_url(config.state / "coordinator.db"))


def initialise(path: Path, listen: str = LISTEN) -> str:
    """Make the config at `path`, the authority and the database. Returns the first token."""
    text = _CONFIG.format(listen=json.dumps(listen), patience=PATIENCE)
    config = CoordinatorConfig.parse(text, path)
    with _writing():
        for existing in (path, config.state):
            if existing.exists():
                raise Conflict(
                    f"{existing} exists, and a new authority would lock out every peer. "
                    "Use another folder; for a new token, run `suffice coordinator token NAME`."
                )
        config.state.mkdir(0o700, parents=True)
        Authority.create().save(config.authority)
        renew(config)
        path.write_text(text, "utf-8")
    return issue_token(config, "first")


def renew(config: CoordinatorConfig) -> None:
    """Give the coordinator a new key and certificate. Peers need no change."""
    with _writing():
        Authority.load(config.authority).issue("coordinator", "coordinator").save(config.tls)


def issue_token(config: CoordinatorConfig, name: str) -> str:
    with store_of(config) as store:
        return store.tokens.issue(name)


def add_peer(path: Path, name: str, address: str, folder: Path) -> None:
    """Write a peer's credentials to `folder`, and list the peer in the config unless it is."""
    config = CoordinatorConfig.load(path)
    known = config.peers.get(name)
    if known and known.address != address:
        raise Conflict(f'peer "{name}" has the address {known.address}. Change it in {path}.')
    entry = "" if known else f"\n[peers.{json.dumps(name)}]\naddress = {json.dumps(address)}\n"
    authority = Authority.load(config.authority)
    with _writing():
        CoordinatorConfig.parse(path.read_text("utf-8-sig") + entry, path)
        if folder.exists() and any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty, and may hold another key. Use a new folder.")
        authority.issue(name, "peer").save(folder)
        with path.open("a", encoding="utf-8") as file:
            file.write(entry)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidConfig(f"cannot write ({error}). Use a folder that you may write.") from None
