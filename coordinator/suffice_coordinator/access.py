"""Who may do what: the roles, and the records of tokens, invitations and peers."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from suffice_common.addresses import Address
from suffice_common.errors import Forbidden
from suffice_common.schema import Document, PeerName

LOCAL = "local"  # the actor in the audit log when the service is called with no token

TokenName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    ADMIN = "admin"


class TokenRequest(Document):
    name: TokenName
    """Whose it is. An earlier token of this name stops working."""
    role: Role = Role.ANALYST
    days: float = Field(default=90, gt=0, le=3_650)
    """How long it lasts. A quarter of a year is the usual period of an access review."""


class Token(Document):
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime

    @property
    def actor(self) -> str:
        """Its holder, as the audit log names them."""
        return f"token:{self.name}"

    def may(self, role: Role) -> bool:
        return list(Role).index(self.role) >= list(Role).index(role)

    def require(self, role: Role) -> None:
        if not self.may(role):
            raise Forbidden(
                f'this needs the role "{role}", and token "{self.name}" has "{self.role}". '
                "Ask an admin for another."
            )


class IssuedToken(Token):
    secret: str = Field(repr=False)
    """Shown only this once."""


class InvitationRequest(Document):
    peer: PeerName
    """The name that its certificate will have. Joining ends any earlier one of that name."""
    hours: float = Field(default=72, gt=0, le=720)
    """How long it lasts. Three days bridge a weekend."""
    address: Address | None = None
    """Where the peer will listen. By default it opens no port, and dials the coordinator."""


class InvitationStatus(Document):
    id: str
    peer: str
    address: str | None
    state: Literal["open", "used", "revoked", "expired"]
    created_at: datetime
    expires_at: datetime


class IssuedInvitation(InvitationStatus):
    secret: str = Field(repr=False)
    """For `suffice peer join`. Shown only this once."""


class Member(Document):
    """A peer, as the coordinator has it on record."""

    name: str
    address: str | None
    """Null for a peer that dials the coordinator."""
    joined_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    """When its newest certificate ends."""
