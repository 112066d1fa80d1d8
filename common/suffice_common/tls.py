"""Mutual TLS: one authority signs a certificate for each party, which states its name and role."""

import hashlib
import os
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from suffice_common.errors import InvalidConfig

if TYPE_CHECKING:
    import grpc

Role = Literal["peer", "coordinator"]

AUTHORITY_LIFETIME = timedelta(days=3650)  # replacing it means a visit to every peer
CERTIFICATE_LIFETIME = timedelta(days=365)
CLOCK_SLACK = timedelta(hours=1)  # a new certificate must work on a machine whose clock is behind


@dataclass(frozen=True)
class Identity:
    """Who a certificate says that its holder is: its common name and organisational unit."""

    name: str
    role: str

    @classmethod
    def of(cls, certificate: bytes) -> Self:
        subject = x509.load_pem_x509_certificate(certificate).subject
        name, role = (
            ",".join(str(part.value) for part in subject.get_attributes_for_oid(oid))
            for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME)
        )
        return cls(name, role)

    @property
    def host(self) -> str:
        """The name that TLS verifies. A hash, since host names ignore case and allow no "_"."""
        return f"{hashlib.sha256(self.name.encode()).hexdigest()[:32]}.{self.role}.suffice.invalid"


@dataclass(frozen=True)
class Credentials:
    """One party's side of mutual TLS, as PEM."""

    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def load(cls, folder: Path) -> Self:
        _read_certificate(folder / "ca.pem")
        certificate, key = _read_pair(folder / "cert.pem", folder / "key.pem")
        return cls(_read(folder / "ca.pem"), certificate, key)

    def save(self, folder: Path) -> None:
        _write(folder / "ca.pem", self.ca, 0o644)
        _write(folder / "key.pem", self.key, 0o600)
        _write(folder / "cert.pem", self.certificate, 0o644)

    @property
    def identity(self) -> Identity:
        return Identity.of(self.certificate)

    def check_dates(self) -> None:
        """Name a fault that TLS would report only as a failed handshake."""
        certificate, now = x509.load_pem_x509_certificate(self.certificate), datetime.now(UTC)
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if not start <= now <= end:
            raise InvalidConfig(
                f'the certificate of "{self.identity.name}" is valid from {start:%F %R} to '
                f"{end:%F %R} UTC, and it is now {now:%F %R}. Get a new one, or correct the clock."
            )


@dataclass(frozen=True)
class Authority:
    """A federation's certificate authority, as PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def create(cls) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Suffice authority")])
        certificate = (
            _draft(subject, key.public_key(), AUTHORITY_LIFETIME, signs_certificates=True)
            .issuer_name(subject)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate.public_bytes(serialization.Encoding.PEM), _pem(key))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*_read_pair(folder / "ca.pem", folder / "ca-key.pem"))

    def save(self, folder: Path) -> None:
        _write(folder / "ca-key.pem", self.key, 0o600)
        _write(folder / "ca.pem", self.certificate, 0o644)

    def issue(self, name: str, role: Role) -> Credentials:
        """A new key, and a certificate for it."""
        key = ec.generate_private_key(ec.SECP256R1())
        return Credentials(self.certificate, self.certify(name, role, key.public_key()), _pem(key))

    def certify(self, name: str, role: Role, public_key: ec.EllipticCurvePublicKey) -> bytes:
        """A certificate with which the key's holder can both listen and dial."""
        key = serialization.load_pem_private_key(self.key, password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise InvalidConfig("the authority's key is not an elliptic-curve key. Use P-256.")
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
                x509.NameAttribute(NameOID.COMMON_NAME, name),
            ]
        )
        host = x509.SubjectAlternativeName([x509.DNSName(Identity(name, role).host)])
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
        return (
            _draft(subject, public_key, CERTIFICATE_LIFETIME, signs_certificates=False)
            .issuer_name(x509.load_pem_x509_certificate(self.certificate).subject)
            .add_extension(host, critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(signer, critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def channel(address: str, peer_name: str, credentials: Credentials) -> "grpc.Channel":
    """A channel that connects only if the server at `address` holds that peer's certificate."""
    import grpc

    secure = grpc.ssl_channel_credentials(credentials.ca, credentials.key, credentials.certificate)
    local = address.startswith(("127.0.0.1:", "localhost:", "[::1]:"))
    options = [
        ("grpc.ssl_target_name_override", Identity(peer_name, "peer").host),
        # gRPC would send even loopback traffic to the proxy that the environment names.
        ("grpc.enable_http_proxy", int(not local)),
        # Its default lets two minutes pass before it notices that a peer is back.
        ("grpc.max_reconnect_backoff_ms", 5_000),
    ]
    return grpc.secure_channel(address, secure, options)


def server_credentials(credentials: Credentials) -> "grpc.ServerCredentials":
    """For a server that turns away every caller whom the authority has not certified."""
    import grpc

    return grpc.ssl_server_credentials(
        [(credentials.key, credentials.certificate)], credentials.ca, require_client_auth=True
    )


def caller(context: "grpc.ServicerContext") -> Identity:
    """Who is calling, by the certificate that TLS has verified."""
    # gRPC gives a list of byte strings for each key, where its type stubs say bytes.
    (certificate,) = cast("list[bytes]", context.auth_context()["x509_pem_cert"])
    return Identity.of(certificate)


def _draft(
    subject: x509.Name,
    public_key: ec.EllipticCurvePublicKey,
    lifetime: timedelta,
    *,
    signs_certificates: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    constraints = x509.BasicConstraints(signs_certificates, 0 if signs_certificates else None)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SLACK)
        .not_valid_after(now + lifetime)
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidConfig(
            f"cannot read {path}: {error.strerror}. Check the folder of the TLS credentials."
        ) from None


def _read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(_read(path))
    except ValueError:
        raise InvalidConfig(f"{path} is not a PEM certificate. Get a new copy.") from None


def _read_pair(certificate_path: Path, key_path: Path) -> tuple[bytes, bytes]:
    certificate, key = _read_certificate(certificate_path), _read(key_path)
    try:
        public_key = serialization.load_pem_private_key(key, password=None).public_key()
    except (ValueError, TypeError):
        raise InvalidConfig(f"{key_path} is not an unencrypted PEM key. Get a new copy.") from None
    if public_key != certificate.public_key():
        raise InvalidConfig(
            f"{key_path} is not the key of {certificate_path}. Use a matching pair."
        )
    return _read(certificate_path), key


def _write(path: Path, content: bytes, mode: int) -> None:
    """Whole or not at all, and never readable by others on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).chmod(mode)
    Path(draft.name).replace(path)
