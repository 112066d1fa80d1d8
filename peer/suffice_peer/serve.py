"""A running peer: it listens or dials, and passes each request to the gate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from suffice_common import tls
from suffice_common.errors import Forbidden, LimitExceeded
from suffice_common.wire import chunks
from suffice_common.wire.codec import encode_answer
from suffice_common.wire.v1 import peer_pb2, peer_pb2_grpc
from suffice_peer.config import PeerConfig
from suffice_peer.dial import DRAIN_SECONDS, THREADS, dialling
from suffice_peer.enrol import renewing
from suffice_peer.gate.gate import Gate


@dataclass(frozen=True)
class RunningPeer:
    port: int | None
    """None if the peer only dials."""
    notes: tuple[str, ...]
    """For the owner's terminal only: they may describe rows."""


class _Service(peer_pb2_grpc.PeerServicer):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def Ask(
        self, request_iterator: Iterator[peer_pb2.Chunk], context: grpc.ServicerContext
    ) -> Iterator[peer_pb2.Chunk]:
        if tls.Identity.of(tls.caller(context)).role != "coordinator":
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
    config.credentials()
    gate = Gate(config)
    with ExitStack() as stack:
        if config.coordinator:
            stack.enter_context(renewing(config))
        if config.inbound:
            yield RunningPeer(stack.enter_context(_listening(config, gate)), gate.notes)
        else:
            stack.enter_context(dialling(config, gate))
            yield RunningPeer(None, gate.notes)


@contextmanager
def _listening(config: PeerConfig, gate: Gate) -> Iterator[int]:
    status = health.HealthServicer()
    with ThreadPoolExecutor(THREADS, thread_name_prefix="peer") as threads:
        server = grpc.server(
            threads, options=tls.SERVER_OPTIONS, maximum_concurrent_rpcs=4 * THREADS
        )
        peer_pb2_grpc.add_PeerServicer_to_server(_Service(gate), server)
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        port = tls.listen(server, config.listen, config.credentials)
        server.start()
        try:
            yield port
        finally:
            status.enter_graceful_shutdown()
            server.stop(DRAIN_SECONDS).wait()
