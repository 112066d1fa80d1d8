"""`Client.admin`: the part of the REST API that needs an admin's token."""

from collections.abc import Iterator

from pydantic import TypeAdapter

from suffice.connection import Connection, path_of
from suffice.documents import document
from suffice_common.audit import Head, Record
from suffice_coordinator.access import (
    InvitationRequest,
    InvitationStatus,
    IssuedInvitation,
    IssuedToken,
    Member,
    Token,
    TokenRequest,
)
from suffice_coordinator.listings import InvitationList, MemberList, RecordList, TokenList


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._ask, self._send = connection.ask, connection.send

    def issue_token(
        self, name: str, role: str | None = None, days: float | None = None
    ) -> IssuedToken:
        """By default an analyst's, for 90 days. An earlier one of the same name stops working."""
        request = document(TokenRequest, {}, name=name, role=role, days=days)
        return self._ask(IssuedToken, "POST", path_of("tokens"), request)

    def tokens(self) -> list[Token]:
        return self._ask(TokenList, "GET", path_of("tokens")).tokens

    def revoke_token(self, name: str) -> None:
        self._send("DELETE", path_of("tokens", name))

    def invite(
        self, peer: str, hours: float | None = None, address: str | None = None
    ) -> IssuedInvitation:
        """Lets one peer join, once. `address` is for a peer that listens and does not dial."""
        request = document(InvitationRequest, {}, peer=peer, hours=hours, address=address)
        return self._ask(IssuedInvitation, "POST", path_of("invitations"), request)

    def invitations(self) -> list[InvitationStatus]:
        return self._ask(InvitationList, "GET", path_of("invitations")).invitations

    def revoke_invitation(self, invitation_id: str) -> None:
        self._send("DELETE", path_of("invitations", invitation_id))

    def members(self) -> list[Member]:
        """Every peer on record, revoked ones included. No peer is asked."""
        return self._ask(MemberList, "GET", path_of("members")).members

    def revoke_peer(self, name: str) -> None:
        """End a peer's certificates at once. Its running studies fail."""
        self._send("DELETE", path_of("peers", name))

    def delete_study(self, study_id: str) -> None:
        """Delete a finished study, its releases and its model. Its budget stays spent."""
        self._send("DELETE", path_of("studies", study_id))

    def audit(self, page: int = 100) -> Iterator[Record]:
        """Who did what, newest first, fetched `page` records at a time."""
        before = None
        while True:
            found = self._ask(RecordList, "GET", path_of("audit"), limit=page, before=before)
            yield from found.records
            if (before := found.next) is None:
                return

    def verify_audit(self) -> Head:
        """Have the coordinator check its chain. Note the hash, to notice a later rewrite."""
        return TypeAdapter(Head).validate_json(self._send("GET", path_of("audit", "verify")))

    def export_audit(self) -> bytes:
        """The whole log, oldest first, as lines of JSON."""
        return self._send("GET", path_of("audit", "export"))
