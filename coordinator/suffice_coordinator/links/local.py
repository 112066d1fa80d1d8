"""A link to a peer in the same process, for tests."""

from collections.abc import Callable

from suffice_common.errors import PeerUnavailable
from suffice_coordinator.links.link import Link


class LocalLink(Link):
    """Hands the same bytes to a peer's gate that a network would."""

    def __init__(self, peer: str, answer: Callable[[bytes], bytes]) -> None:
        super().__init__(peer)
        self._answer = answer
        self._closed = False

    def carry(self, request: bytes, timeout: float) -> bytes:
        if self._closed:
            raise PeerUnavailable("the link is closed.")
        return self._answer(request)

    def close(self) -> None:
        self._closed = True
