"""The caller's side of the standard health check. It loads none of the gate, to start quickly."""

import time
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from suffice_common import tls
from suffice_common.addresses import from_here
from suffice_common.errors import PeerUnavailable
from suffice_peer.config import PeerConfig

TIMEOUT_SECONDS = 5  # the peer is on this machine, and a check waits behind no query
PULSE_SECONDS = 5  # an outbound peer has no port to ask, so it touches a file this often


def pulse_file(config: PeerConfig) -> Path:
    return config.state / "attached"


def check_health(config: PeerConfig) -> None:
    """Raise unless the peer of this config is serving on this machine."""
    if config.inbound:
        _check_port(config)
    else:
        _check_pulse(config)


def _check_pulse(config: PeerConfig) -> None:
    try:
        age = time.time() - pulse_file(config).stat().st_mtime
    except OSError:
        age = None
    if age is None or age > 3 * PULSE_SECONDS:
        raise PeerUnavailable(
            f'peer "{config.name}" is not connected to a coordinator. Start it with '
            "`suffice peer serve`, or read its log."
        )


def _check_port(config: PeerConfig) -> None:
    address = from_here(config.listen)
    with tls.channel(address, config.name, config.credentials()) as channel:
        check = channel.unary_unary(
            "/grpc.health.v1.Health/Check",
            HealthCheckRequest.SerializeToString,
            HealthCheckResponse.FromString,
        )
        try:
            status = check(HealthCheckRequest(), timeout=TIMEOUT_SECONDS).status
        except grpc.RpcError:
            status = HealthCheckResponse.UNKNOWN
    if status != HealthCheckResponse.SERVING:
        raise PeerUnavailable(
            f'peer "{config.name}" is not serving at {address}. Start it with `suffice peer serve`.'
        )
