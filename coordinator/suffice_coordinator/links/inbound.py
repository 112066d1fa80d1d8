"""A link to a peer that listens: gRPC over mutual TLS."""

import re

import grpc

from suffice_common import tls
from suffice_common.errors import PeerUnavailable, SufficeError, Unauthenticated, VersionMismatch
from suffice_common.wire import chunks
from suffice_common.wire.v1.peer_pb2_grpc import PeerStub
from suffice_coordinator.links.link import Link

# gRPC gives a certificate that it rejects the same status as a peer that is down.
_REJECTED = re.compile(r"certificate|hostname verification|peer name", re.IGNORECASE)
_AWAY = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,
)


class InboundLink(Link):
    def __init__(self, peer: str, address: str, credentials: tls.Credentials) -> None:
        super().__init__(peer)
        self._address = address
        self._channel = tls.channel(address, peer, credentials)
        self._stub = PeerStub(self._channel)

    def carry(self, request: bytes, timeout: float) -> bytes:
        try:
            return chunks.join(self._stub.Ask(chunks.split(request), timeout=timeout))
        except grpc.RpcError as error:
            raise self._explain(error.code(), error.details() or "") from None
        except ValueError:  # how gRPC refuses a call on a closed channel
            raise PeerUnavailable("the link is closed.") from None

    def close(self) -> None:
        self._channel.close()

    def _explain(self, code: grpc.StatusCode, details: str) -> SufficeError:
        denied = code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
        if denied or _REJECTED.search(details):
            return Unauthenticated(
                f"mutual TLS with {self._address} failed ({details}). Check that the peer at that "
                "address holds the credentials that this coordinator issued in its name."
            )
        if code in _AWAY:
            return PeerUnavailable(
                f"no answer from {self._address} ({details}). Ask its owner to start it, or "
                "correct its address."
            )
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return VersionMismatch(
                f"{self._address} does not speak this protocol. Run one version on both sides."
            )
        return SufficeError(f"the call failed with {code.name}. Ask its owner to read its log.")
