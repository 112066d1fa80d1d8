"""The image's health check, for whichever role has its config in the working folder."""

from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

PEER, COORDINATOR = Path("peer.toml"), Path("coordinator.toml")
TIMEOUT = 5  # seconds


def check_peer() -> None:
    from suffice_peer.config import PeerConfig
    from suffice_peer.health import check_health

    check_health(PeerConfig.load(PEER))


def check_coordinator() -> None:
    from suffice_coordinator.config import CoordinatorConfig, host_and_port

    host, port = host_and_port(CoordinatorConfig.load(COORDINATOR).listen)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    connection = HTTPConnection(host, port, timeout=TIMEOUT)
    connection.request("GET", "/healthz")
    if (status := connection.getresponse().status) != HTTPStatus.OK:
        raise ConnectionError(f"/healthz answered {status}")


if __name__ == "__main__":
    check = check_peer if PEER.exists() else check_coordinator
    check()
