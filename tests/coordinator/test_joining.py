"""Invitations and certificates, over real TLS."""

import dataclasses
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from suffice_common import errors, tls
from suffice_common.invitation import Invitation
from suffice_common.wire.hello import hello
from suffice_common.wire.v1 import peer_pb2 as pb
from suffice_common.wire.v1.peer_pb2_grpc import CoordinatorStub
from suffice_coordinator import home, hub
from suffice_coordinator.config import CoordinatorConfig
from suffice_peer import enrol, serve
from suffice_peer.config import PeerConfig
from tests.federation import WAIT, as_file, eventually, small_tables

TABLE = small_tables(100)["bank"]


@pytest.fixture
def running(federation):
    return federation({})


def attach(running, credentials, greeting=None):
    """The first frame of a stream."""
    with enrol.connected(running.hub_address, credentials, None) as channel:
        frames = iter([pb.Frame(hello=greeting or hello())])
        return next(CoordinatorStub(channel).Attach(frames, timeout=WAIT))


def joined(running, folder, name="bank", **fields):
    enrol.join(running.invite(name, **fields).secret, folder / "peer.toml")
    return tls.Credentials.load(folder / "tls")


def configured(folder, settings=""):
    as_file(TABLE, folder / "t.csv")
    (folder / "peer.toml").write_text(f'{settings}\n[datasets.d]\npath = "t.csv"')
    return PeerConfig.load(folder / "peer.toml")


def test_an_invitation_works_once_even_when_mail_has_wrapped_it(running, tmp_path):
    text = running.invite("bank").secret
    assert enrol.join(f" {text[:70]}\r\n{text[70:]}\n", tmp_path / "peer.toml") == "bank"
    credentials = tls.Credentials.load(tmp_path / "tls")
    assert credentials.key != Invitation.decode(text).ticket.key
    assert (tmp_path / "tls/key.pem").stat().st_mode & 0o077 == 0
    for folder in (tmp_path, tmp_path / "thief"):
        with pytest.raises(errors.Unauthenticated, match="used"):
            enrol.join(text, folder / "peer.toml")
    assert tls.Credentials.load(tmp_path / "tls") == credentials
    assert attach(running, credentials).HasField("hello")


def test_a_revoked_replaced_expired_or_damaged_invitation_is_refused(running, tmp_path):
    replaced, revoked = running.invite("bank"), running.invite("bank")
    running.service.admin.revoke_invitation(revoked.id, "test")
    ticket = running.authority.issue("bank", "invitee", lifetime=timedelta(minutes=-1))
    running.store.invitations.add(ticket.certificate, None, "test")
    expired = Invitation.decode(revoked.secret).model_copy(update={"ticket": ticket})
    for text, error, words in [
        (replaced.secret, errors.Unauthenticated, "revoked"),
        (revoked.secret, errors.Unauthenticated, "revoked"),
        (expired.encode(), errors.InvalidConfig, "invitation .* correct the clock"),
        (revoked.secret[:-40], errors.InvalidConfig, "whole invitation"),
        ("é", errors.InvalidConfig, "whole invitation"),
        ("suffice2.abc", errors.VersionMismatch, "suffice2"),
    ]:
        with pytest.raises(error, match=words):
            enrol.join(text, tmp_path / "peer.toml")
    with pytest.raises(errors.Unauthenticated, match="expired"):
        running.store.invitations.redeem(ticket.certificate, bytes)
    assert running.service.admin.members() == []


def test_an_invitation_pins_the_authority(running, federation, tmp_path):
    invitation = Invitation.decode(running.invite("bank").secret)
    impostor = Invitation.decode(federation({}).invite("bank").secret).route
    with pytest.raises(errors.CoordinatorUnavailable, match=r"(?i)verif"):
        enrol.join(invitation.model_copy(update={"route": impostor}).encode(), tmp_path / "p.toml")


def test_a_failed_join_does_not_spend_the_invitation(running, tmp_path):
    text = running.invite("bank").secret
    joined(running, tmp_path / "taken", "insurer")
    with pytest.raises(errors.Conflict, match="insurer"):
        enrol.join(text, tmp_path / "taken/peer.toml")
    with (
        pytest.raises(errors.InvalidRequest),
        enrol.connected(running.hub_address, Invitation.decode(text).ticket, None) as channel,
    ):
        CoordinatorStub(channel).Enrol(pb.Enrolment(hello=hello(), signing_request=b"junk"))
    assert enrol.join(text, tmp_path / "peer.toml") == "bank"


def test_only_a_certificate_on_record_may_attach(running, tmp_path):
    replaced, current = joined(running, tmp_path), joined(running, tmp_path)
    ticket = Invitation.decode(running.invite("other").secret).ticket
    for credentials in (replaced, ticket, running.authority.issue("bank", "peer")):
        with pytest.raises(errors.Unauthenticated):
            attach(running, credentials)
    foreign = dataclasses.replace(tls.Authority.create().issue("bank", "peer"), ca=current.ca)
    expired = running.authority.issue("old", "peer", lifetime=timedelta(minutes=-1))
    running.store.members.add(expired.certificate, None, "test")
    for credentials in (foreign, expired):
        with pytest.raises(errors.CoordinatorUnavailable):  # TLS itself refuses these
            attach(running, credentials)
    assert attach(running, current).HasField("hello")


def test_revoking_a_connected_peer_binds_at_once(federation, monkeypatch):
    monkeypatch.setattr(hub, "WATCH_SECONDS", 0.05)
    running = federation({})
    running.join("bank", TABLE)
    assert running.client.delete("/v1/peers/bank").status_code == 204
    study = {"peers": ["bank"], "layout": "horizontal", "label": "defaulted"}
    assert "revoked" in running.client.post("/v1/studies", json=study).json()["detail"]
    assert running.service.peers() == []
    eventually(lambda: running.service.load().connected == 0)
    with pytest.raises(errors.Unauthenticated, match="revoked"):
        attach(running, running.configs["bank"].credentials())


@pytest.mark.parametrize(
    ("greeting", "error", "words"),
    [
        ({"version": 2}, errors.VersionMismatch, "Upgrade the coordinator"),
        ({"time": 0}, errors.WrongClock, "minutes behind"),
    ],
)
def test_another_version_or_a_wrong_clock_is_named_on_both_sides(
    running, tmp_path, greeting, error, words
):
    right = {"version": hello().version, "time": hello().time}
    with pytest.raises(error, match=words):
        attach(running, joined(running, tmp_path), pb.Hello(**right | greeting))
    assert words in running.service.peer("bank").failure.detail


@pytest.mark.parametrize("inbound", [False, True])
def test_a_running_peer_renews_its_certificate(running, tmp_path, monkeypatch, inbound):
    with monkeypatch.context() as patch:
        patch.setattr(tls, "CERTIFICATE_LIFETIME", timedelta(minutes=20))
        old = joined(running, tmp_path, address="127.0.0.1:0" if inbound else None)
    config = configured(tmp_path, 'listen = "127.0.0.1:0"')
    with serve.running(config) as peer:
        assert (peer.port is not None) is inbound
        eventually(lambda: config.credentials() != old)
        new = config.credentials()
        assert (new.key, new.identity, tls.due(new.certificate)) == (old.key, old.identity, False)
        assert attach(running, new).HasField("hello")
        if inbound:
            running.store.members.add(new.certificate, f"127.0.0.1:{peer.port}", "test")
        eventually(lambda: running.service.peer("bank").online)


def own_certificate(authority, name):
    """As an organisation's IT department makes them: no role, and no name of ours."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=tls.issuer(authority.certificate),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name},OU=IT"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=300),
        not_valid_after=now + timedelta(days=30),
    ).sign(serialization.load_pem_private_key(authority.key, None), hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem), private


def test_an_organisation_may_bring_one_certificate_and_no_more(running, tmp_path):
    theirs, ours = tls.Authority.create(), running.authority
    theirs.save(tmp_path / "theirs")
    tls.Credentials(ours.certificate, *own_certificate(theirs, "clinic")).save(tmp_path / "tls")
    ours.save(running.folder / "authority")
    settings = CoordinatorConfig(state=running.folder, database=f"sqlite:///{running.folder}/db")
    assert home.trust(settings, tmp_path / "tls/cert.pem", tmp_path / "theirs/ca.pem") == "clinic"
    with serve.running(configured(tmp_path, f'coordinator = ["{running.hub_address}"]')):
        eventually(lambda: running.service.peer("clinic").online)
    for name in ("clinic", "bank"):
        with pytest.raises(errors.Unauthenticated):
            attach(running, tls.Credentials(ours.certificate, *own_certificate(theirs, name)))
