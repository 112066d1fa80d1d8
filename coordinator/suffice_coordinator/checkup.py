"""What `suffice doctor` looks at on a coordinator's machine."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import grpc

from suffice_common import audit, tls
from suffice_common.checks import Check, lasting, private
from suffice_common.errors import InvalidConfig
from suffice_coordinator.access import Member
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.health import check_health
from suffice_coordinator.home import store_of
from suffice_coordinator.hub import OwnCredentials
from suffice_coordinator.links.inbound import InboundLink
from suffice_coordinator.peers import Peers
from suffice_coordinator.serve import RestTls
from suffice_coordinator.store import Store


def checks(path: Path) -> Iterator[Check]:
    config = CoordinatorConfig.load(path)
    yield "config", lambda: f"{path} is valid"
    authority = tls.Authority.load(config.authority)
    yield "authority", lambda: lasting(authority.certificate)
    yield "authority's key", lambda: private(config.authority / "ca-key.pem")
    yield "REST API", lambda: _rest(config)
    own = OwnCredentials(authority, ())()
    for address in config.advertise:
        yield f"advertised address {address}", partial(_dial, address, own)
    with store_of(config) as store:
        yield "database and audit log", lambda: _audit(store)
        for member in store.members.all():
            if not member.revoked_at:
                yield f"peer {member.name}", partial(_member, member, own)


def _rest(config: CoordinatorConfig) -> str:
    if config.certificate:
        RestTls(config)
        tls.check_dates(config.certificate.read_bytes())
    check_health(config)
    return f"ready, {'with' if config.serves_tls else 'without'} TLS"


def _dial(address: str, own: tls.Credentials) -> str:
    with tls.dial(address, own) as channel:
        # No such method exists, so being told so proves the handshake and changes nothing.
        probe: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/suffice.v1.Coordinator/None"
        )
        try:
            probe(b"", timeout=10)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                raise InvalidConfig(
                    f"it leads to no coordinator of this federation from here ({error.details()}). "
                    'Check "advertise", "peer_listen" and the firewall.'
                ) from None
    return "leads to a coordinator of this federation"


def _audit(store: Store) -> str:
    return f"{audit.verify(store.audit.lines()).number} records form an unbroken chain"


def _member(member: Member, own: tls.Credentials) -> str:
    if not member.expires_at or member.expires_at < datetime.now(UTC):
        raise InvalidConfig("its certificate has ended. Invite it again.")
    certified = f"certified until {member.expires_at:%F}"
    if member.address is None:
        return f"{certified}; GET /v1/peers shows whether it has dialled in"
    with closing(Peers([InboundLink(member.name, member.address, own)])) as peers:
        peers.offers([member.name])
    return f"{certified}, and answers at {member.address}"
