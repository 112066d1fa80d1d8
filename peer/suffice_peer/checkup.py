"""What `suffice doctor` looks at on a peer's machine. None of it describes a row."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from suffice_common import audit
from suffice_common.checks import Check, lasting, private
from suffice_common.errors import PeerUnavailable
from suffice_common.wire.chunks import MIB
from suffice_peer import admin
from suffice_peer.cluster import connected
from suffice_peer.config import PeerConfig
from suffice_peer.enrol import greet
from suffice_peer.gate.quota import check_disk
from suffice_peer.health import check_health

CLUSTER_PATIENCE = 5  # seconds; shorter than a query's, since someone is waiting at a terminal


def checks(path: Path) -> Iterator[Check]:
    config = PeerConfig.load(path)
    yield "config", lambda: f'{path} is valid, for peer "{config.name}"'
    credentials = config.credentials()
    yield "certificate", lambda: lasting(credentials.certificate)
    yield "key", lambda: private(config.tls / "key.pem")
    yield "ledger and audit log", lambda: _ledger(config)
    for address in config.coordinator:
        yield f"coordinator {address}", partial(_coordinator, config, address)
    for scheduler in dict.fromkeys(each.scheduler for each in config.datasets.values()):
        if scheduler:
            yield f"Dask scheduler {scheduler}", partial(_cluster, scheduler)
    yield "peer", lambda: _serving(config)


def _ledger(config: PeerConfig) -> str:
    head = audit.verify(admin.audit_lines(config))
    check_disk(config, 0)
    free = shutil.disk_usage(config.state).free // MIB
    return f"{head.number} records form an unbroken chain; {free:,} MiB are free"


def _coordinator(config: PeerConfig, address: str) -> str:
    greet(config, address)
    return "reached; it accepts this peer's certificate, version and clock"


def _cluster(scheduler: str) -> str:
    with connected(scheduler, CLUSTER_PATIENCE) as cluster:
        cluster.check_versions()
    return f"reached; workers with this version of Suffice: {len(set(cluster.threads))}"


def _serving(config: PeerConfig) -> str:
    check_health(config)
    if admin.is_paused(config):
        raise PeerUnavailable("it is paused. Run `suffice peer resume`.")
    return "serving"
