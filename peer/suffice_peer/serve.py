"""The inbound gRPC service: mutual TLS, the standard health check, and `Ask` passed to the gate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from suffice_common import tls
from suffice_common.errors import Forbidden, InvalidConfig, LimitExceeded
from suffice_common.wire import chunks
from suffice_common.wire.codec import encode_answer
from suffice_common.wire.v1 import peer_pb2, peer_pb2_grpc
from suffice_peer.config import PeerConfig
from suffice_peer.gate.gate import Gate
from suffice_peer.gate.policy import MAX_OPEN_STUDIES

DRAIN_SECONDS = 25  # Kubernetes kills a container 30 s after SIGTERM
# A thread for each open study and some to spare, so that a health check never queues behind them.
THREADS = MAX_OPEN_STUDIES + 8
_OPTIONS = (
    # By default a second server could bind the same port, and would get half of the calls.
    ("grpc.so_reuseport", 0),
    # A long query is silent, and load balancers drop silent links after as little as 60 s.
    ("grpc.keepalive_time_ms", 45_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
)


@dataclass(frozen=True)
class RunningPeer:
    port: int
    notes: tuple[str, ...]
    """For the owner's terminal only: they may describe rows."""


class _Service(peer_pb2_grpc.PeerServicer):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def Ask(
        self, request_iterator: Iterator[peer_pb2.Chunk], context: grpc.ServicerContext
    ) -> Iterator[peer_pb2.Chunk]:
        if tls.caller(context).role != "coordinator":
            refusal = Forbidden("only a coordinator may ask a peer. Use its certificate.")
            return chunks.split(encode_answer(refusal))
        try:
            request = chunks.join(request_iterator, chunks.MAX_REQUEST_BYTES)
        except LimitExceeded as error:
            return chunks.split(encode_answer(error))
        return chunks.split(self._gate.answer(request))


@contextmanager
def running(config: PeerConfig) -> Iterator[RunningPeer]:
    """Serve until the block ends, then let the requests in flight finish."""
    credentials = config.credentials()
    gate = Gate(config)
    status = health.HealthServicer()
    with ThreadPoolExecutor(THREADS, thread_name_prefix="peer") as threads:
        server = grpc.server(threads, options=_OPTIONS, maximum_concurrent_rpcs=4 * THREADS)
        peer_pb2_grpc.add_PeerServicer_to_server(_Service(gate), server)
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        try:
            port = server.add_secure_port(config.listen, tls.server_credentials(credentials))
        except RuntimeError:
            raise InvalidConfig(
                f"cannot listen on {config.listen}: the port is taken, or the address is not this "
                'machine\'s. Change "listen" in the config.'
            ) from None
        server.start()
        try:
            yield RunningPeer(port, gate.notes)
        finally:
            status.enter_graceful_shutdown()
            server.stop(DRAIN_SECONDS).wait()
