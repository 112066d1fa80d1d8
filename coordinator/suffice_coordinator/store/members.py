"""The peers, their certificates and the invitations.

A certificate counts only while its fingerprint is listed here. So revoking one needs no list to be
handed round, and an organisation's own authority cannot vouch for any further peer.
"""

import time
from collections.abc import Callable

import sqlalchemy as sql

from suffice_common import tls
from suffice_common.errors import Conflict, NotFound, Unauthenticated, suggest
from suffice_coordinator.access import InvitationStatus, Member
from suffice_coordinator.store.audit import record
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import certificates, invitations, peers

_LATEST = sql.select(sql.func.max(certificates.c.expires_at))
_MEMBERS = sql.select(
    peers, _LATEST.where(certificates.c.peer == peers.c.name).scalar_subquery().label("expires_at")
)


class Members:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Member]:
        """Including those that were revoked."""
        with self._database.reading() as connection:
            rows = connection.execute(_MEMBERS.order_by(peers.c.name)).mappings()
            return [Member.model_validate(dict(row)) for row in rows]

    def get(self, name: str) -> Member | None:
        with self._database.reading() as connection:
            row = connection.execute(_MEMBERS.where(peers.c.name == name)).mappings().first()
        return Member.model_validate(dict(row)) if row else None

    def add(self, certificate: bytes, address: str | None, by: str, root: bytes = b"") -> None:
        """The peer that the certificate names. `root` is the authority of one that is not ours."""
        with self._database.administering() as connection:
            _admit(connection, certificate, address, by, root)

    def revoke(self, name: str, by: str) -> None:
        """Its certificates and its open invitations stop working."""
        with self._database.administering() as connection:
            names = connection.scalars(sql.select(peers.c.name)).all()
            if name not in names:
                raise NotFound(f'there is no peer "{name}".{suggest(name, names)}')
            connection.execute(certificates.delete().where(certificates.c.peer == name))
            connection.execute(
                peers.update().where(peers.c.name == name), {"revoked_at": time.time()}
            )
            _withdraw_invitations(connection, name)
            record(connection, by, "peer.revoked", name)

    def holder(self, fingerprint: str) -> str:
        """The name of the peer that may use this certificate now."""
        with self._database.reading() as connection:
            return _holder(connection, fingerprint)

    def newest(self, certificate: bytes, extend: Callable[[bytes], bytes]) -> bytes:
        """The newest certificate of this one's holder, made now if the last is due."""
        with self._database.administering() as connection:
            name = _holder(connection, tls.fingerprint(certificate))
            own = certificates.select().where(certificates.c.peer == name)
            last = connection.execute(own.order_by(certificates.c.expires_at.desc())).all()[0]
            if last.root or not tls.due(last.pem):
                return bytes(last.pem)
            _list(connection, new := extend(last.pem))
            record(connection, f"peer:{name}", "peer.renewed", name, _about(new))
            return new

    def roots(self) -> list[bytes]:
        """The authorities of the certificates that organisations brought themselves."""
        query = sql.select(certificates.c.root).where(certificates.c.root.is_not(None)).distinct()
        with self._database.reading() as connection:
            return list(connection.scalars(query))


class Invitations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, ticket: bytes, address: str | None, by: str) -> InvitationStatus:
        """It replaces any open invitation of the same peer."""
        fingerprint, name = tls.fingerprint(ticket), tls.Identity.of(ticket).name
        row = {
            "id": fingerprint[:16],
            "fingerprint": fingerprint,
            "peer": name,
            "address": address,
            "state": "open",
            "created_at": time.time(),
            "expires_at": tls.validity(ticket)[1].timestamp(),
        }
        with self._database.administering() as connection:
            _withdraw_invitations(connection, name)
            added = connection.execute(invitations.insert().returning(invitations), row)
            status = _status(added.mappings().one())
            record(connection, by, "invitation.issued", status.id, {"peer": name})
        return status

    def all(self) -> list[InvitationStatus]:
        """Newest first."""
        query = invitations.select().order_by(invitations.c.created_at.desc())
        with self._database.reading() as connection:
            return [_status(row) for row in connection.execute(query).mappings()]

    def revoke(self, invitation_id: str, by: str) -> None:
        with self._database.administering() as connection:
            rows = connection.execute(invitations.select()).all()
            found = next((row for row in rows if row.id == invitation_id), None)
            if found is None:
                raise NotFound(f'there is no invitation "{invitation_id}". See the list of them.')
            if found.state == "used":
                raise Conflict(f'the invitation has been used. Revoke peer "{found.peer}" instead.')
            _mark(connection, invitation_id, "revoked")
            record(connection, by, "invitation.revoked", invitation_id)

    def redeem(self, ticket: bytes, certify: Callable[[str], bytes]) -> bytes:
        """Spend the invitation on the certificate that `certify` makes for its peer's name."""
        query = invitations.select().where(invitations.c.fingerprint == tls.fingerprint(ticket))
        with self._database.administering() as connection:
            row = connection.execute(query).mappings().first()
            status = _status(row) if row else None
            if status is None or status.state != "open":
                raise Unauthenticated(
                    f"the invitation is {status.state if status else 'unknown'}. Each works once: "
                    "ask the operator for another."
                )
            certificate = certify(status.peer)
            _mark(connection, status.id, "used")
            _admit(connection, certificate, status.address, f"invitation:{status.id}")
        return certificate


def _admit(
    connection: sql.Connection, certificate: bytes, address: str | None, by: str, root: bytes = b""
) -> None:
    name = tls.Identity.of(certificate).name
    connection.execute(certificates.delete().where(certificates.c.peer == name))
    connection.execute(peers.delete().where(peers.c.name == name))
    connection.execute(peers.insert(), {"name": name, "address": address, "joined_at": time.time()})
    _list(connection, certificate, root)
    record(connection, by, "peer.joined", name, _about(certificate) | {"address": address})


def _list(connection: sql.Connection, certificate: bytes, root: bytes = b"") -> None:
    row = {
        "fingerprint": tls.fingerprint(certificate),
        "peer": tls.Identity.of(certificate).name,
        "expires_at": tls.validity(certificate)[1].timestamp(),
        "pem": certificate,
        "root": root or None,
    }
    connection.execute(certificates.insert(), row)


def _about(certificate: bytes) -> dict[str, str | None]:
    return {"certificate": tls.fingerprint(certificate)}


def _holder(connection: sql.Connection, fingerprint: str) -> str:
    name: str | None = connection.scalar(
        sql.select(certificates.c.peer).where(
            certificates.c.fingerprint == fingerprint, certificates.c.expires_at > time.time()
        )
    )
    if name is None:
        raise Unauthenticated(
            "the peer's certificate is revoked, replaced, expired or unknown. Ask the operator "
            "for a new invitation."
        )
    return name


def _mark(connection: sql.Connection, invitation_id: str, state: str) -> None:
    update = invitations.update().where(invitations.c.id == invitation_id)
    connection.execute(update, {"state": state})


def _withdraw_invitations(connection: sql.Connection, peer: str) -> None:
    update = invitations.update().where(invitations.c.peer == peer, invitations.c.state == "open")
    connection.execute(update, {"state": "revoked"})


def _status(row: sql.RowMapping) -> InvitationStatus:
    fields = {name: row[name] for name in InvitationStatus.model_fields}
    lapsed = row["state"] == "open" and row["expires_at"] <= time.time()
    return InvitationStatus.model_validate(fields | {"state": "expired"} if lapsed else fields)
