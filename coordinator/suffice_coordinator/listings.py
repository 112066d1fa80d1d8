"""The lists that the REST API answers with. The client reads them with the same classes."""

from suffice_common.audit import Record
from suffice_common.schema import Document
from suffice_coordinator.access import InvitationStatus, Member, Token
from suffice_coordinator.status import PeerStatus, StudyStatus


class PeerList(Document):
    peers: list[PeerStatus]


class StudyList(Document):
    studies: list[StudyStatus]
    next: str | None
    """Send it as `before` for the next page. Null on the last."""


class TokenList(Document):
    tokens: list[Token]


class InvitationList(Document):
    invitations: list[InvitationStatus]


class MemberList(Document):
    members: list[Member]


class RecordList(Document):
    records: list[Record]
    next: int | None
    """Send it as `before` for the next page. Null on the last."""
