"""Links to the peers in the store. Each attempt reads the store, so a revocation binds at once."""

import threading
from collections.abc import Callable

from suffice_common.errors import PeerUnavailable, Refused
from suffice_common.tls import Credentials
from suffice_coordinator.links.inbound import InboundLink
from suffice_coordinator.links.link import Link
from suffice_coordinator.links.outbound import Switchboard
from suffice_coordinator.store.members import Members


class Roster:
    def __init__(self, members: Members, credentials: Callable[[], Credentials]) -> None:
        self.switchboard = Switchboard()
        self._members = members
        self._credentials = credentials
        self._inbound: dict[tuple[str, str, Credentials], InboundLink] = {}
        self._lock = threading.Lock()
        self._closed = False

    def names(self) -> list[str]:
        return [member.name for member in self._members.all() if not member.revoked_at]

    def link(self, peer: str) -> Link | None:
        return _MemberLink(peer, self) if self._members.get(peer) else None

    def carry(self, peer: str, request: bytes, timeout: float) -> bytes:
        member = self._members.get(peer)
        if member is None or member.revoked_at:
            raise Refused("an admin has revoked it. Leave it out, or invite it again.")
        if member.address:
            return self._inbound_link(peer, member.address).carry(request, timeout)
        line = self.switchboard.line(peer)
        self._members.holder(line.fingerprint)
        return line.call(request, timeout)

    def close(self) -> None:
        self.switchboard.close()
        with self._lock:
            self._closed = True
        for link in self._inbound.values():
            link.close()

    def _inbound_link(self, peer: str, address: str) -> InboundLink:
        key = peer, address, self._credentials()
        with self._lock:
            if self._closed:
                raise PeerUnavailable("the link is closed.")
            if key not in self._inbound:
                self._inbound[key] = InboundLink(*key)
            return self._inbound[key]


class _MemberLink(Link):
    def __init__(self, peer: str, roster: Roster) -> None:
        super().__init__(peer)
        self._roster = roster

    def carry(self, request: bytes, timeout: float) -> bytes:
        return self._roster.carry(self.peer, request, timeout)

    def close(self) -> None:
        self._roster.close()
