"""The caller's side of the standard health check. It loads none of the gate, to start quickly."""

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from suffice_common import tls
from suffice_common.errors import PeerUnavailable
from suffice_peer.config import PeerConfig

TIMEOUT_SECONDS = 5  # the peer is on this machine, and a check waits behind no query


def check_health(config: PeerConfig) -> None:
    """Raise unless the peer of this config is serving on this machine."""
    host = "127.0.0.1" if config.host in ("0.0.0.0", "[::]") else config.host
    address = host + config.listen.removeprefix(config.host)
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
