"""The image's health check, for whichever role has its config in the working folder."""

from pathlib import Path

PEER, COORDINATOR = Path("peer.toml"), Path("coordinator.toml")


def check_peer() -> None:
    from suffice_peer.config import PeerConfig
    from suffice_peer.health import check_health

    check_health(PeerConfig.load(PEER))


def check_coordinator() -> None:
    from suffice_coordinator.config import CoordinatorConfig
    from suffice_coordinator.health import check_health

    check_health(CoordinatorConfig.load(COORDINATOR))


if __name__ == "__main__":
    check = check_peer if PEER.exists() else check_coordinator
    check()
