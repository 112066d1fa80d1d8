"""An invitation: where the coordinator is, its authority, and a ticket that lets one peer in.

The ticket is a short-lived certificate with its key. So the coordinator needs one port only, and
nobody gets past the TLS handshake there without a certificate. A ticket can do nothing but enrol.
"""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Self

from pydantic import Field

from suffice_common.addresses import Address
from suffice_common.errors import InvalidConfig, VersionMismatch
from suffice_common.schema import Document
from suffice_common.tls import Credentials, Identity

ROUTE_FILE = "route.json"  # `suffice peer join` writes it beside the certificate
PREFIX = "suffice1."
MAX_BYTES = 1 << 16  # ten times that of one with many addresses


class Route(Document):
    """How a joined peer and its coordinator find each other."""

    addresses: tuple[Address, ...] = Field(min_length=1)
    """One for each running coordinator."""
    inbound: bool = False
    """Whether the coordinator calls the peer, which then dials only to renew its certificate."""


class Invitation(Document):
    route: Route
    ticket: Credentials

    def encode(self) -> str:
        packed = urlsafe_b64encode(zlib.compress(self.model_dump_json().encode(), 9))
        return PREFIX + packed.decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Self:
        """Line breaks, as e-mail adds them, do no harm."""
        version, dot, packed = "".join(text.split()).partition(".")
        if version.removeprefix("suffice").isdecimal() and dot and version + dot != PREFIX:
            raise VersionMismatch(f'the invitation has format "{version}". Upgrade Suffice.')
        try:
            unpacker = zlib.decompressobj()
            content = unpacker.decompress(urlsafe_b64decode(packed + "=="), MAX_BYTES)
            invitation = cls.model_validate_json(content)
            Identity.of(invitation.ticket.certificate)
        except (ValueError, zlib.error):
            raise InvalidConfig(
                f'that is not a whole invitation. Copy all of it, from "{PREFIX}" on.'
            ) from None
        return invitation
