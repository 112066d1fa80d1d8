"""What an admin does: tokens, invitations, peers and the audit log.

The REST API and the operator's commands both come here. `by` is the actor for the audit log;
whoever calls checks the role first, with `Token.require`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from suffice_common import audit
from suffice_common.addresses import Address
from suffice_common.errors import InvalidConfig
from suffice_common.invitation import Invitation, Route
from suffice_common.tls import Authority
from suffice_coordinator.access import (
    InvitationRequest,
    InvitationStatus,
    IssuedInvitation,
    IssuedToken,
    Member,
    Token,
    TokenRequest,
)
from suffice_coordinator.store import Store


@dataclass(frozen=True)
class Issuer:
    """What goes into an invitation."""

    authority: Authority
    addresses: tuple[Address, ...]


class Administration:
    def __init__(self, store: Store, issuer: Issuer | None) -> None:
        self._store = store
        self._issuer = issuer

    def issue_token(self, request: TokenRequest, by: str) -> IssuedToken:
        return self._store.tokens.issue(request, by)

    def tokens(self) -> list[Token]:
        return self._store.tokens.all()

    def revoke_token(self, name: str, by: str) -> None:
        self._store.tokens.revoke(name, by)

    def invite(self, request: InvitationRequest, by: str) -> IssuedInvitation:
        if self._issuer is None:
            raise InvalidConfig("a simulation has its own peers. Invite others to a coordinator.")
        lifetime = timedelta(hours=request.hours, seconds=1)  # a certificate counts whole seconds
        ticket = self._issuer.authority.issue(request.peer, "invitee", lifetime=lifetime)
        status = self._store.invitations.add(ticket.certificate, request.address, by)
        route = Route(addresses=self._issuer.addresses, inbound=request.address is not None)
        return IssuedInvitation(
            **dict(status), secret=Invitation(route=route, ticket=ticket).encode()
        )

    def invitations(self) -> list[InvitationStatus]:
        return self._store.invitations.all()

    def revoke_invitation(self, invitation_id: str, by: str) -> None:
        self._store.invitations.revoke(invitation_id, by)

    def members(self) -> list[Member]:
        return self._store.members.all()

    def revoke_peer(self, name: str, by: str) -> None:
        """From now on the peer is asked nothing, by any coordinator on this database."""
        self._store.members.revoke(name, by)

    def audit_records(self, limit: int = 100, before: int | None = None) -> list[audit.Record]:
        """Newest first. For the next page, give the last number of this one as `before`."""
        return [audit.parse(line, "a record") for line in self._store.audit.newest(limit, before)]

    def audit_lines(self) -> Iterator[str]:
        """The whole log, oldest first, as lines of JSON."""
        return self._store.audit.lines()

    def verify_audit(self) -> audit.Head:
        return audit.verify(self.audit_lines())
