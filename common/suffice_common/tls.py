"""Mutual TLS: one authority signs a certificate for each party, which states its name and role."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from suffice_common.addresses import is_loopback
from suffice_common.errors import InvalidConfig, InvalidRequest

if TYPE_CHECKING:
    import grpc

Role = Literal["peer", "coordinator", "invitee"]

AUTHORITY_LIFETIME = timedelta(days=3650)  # replacing it means a visit to every peer
CERTIFICATE_LIFETIME = timedelta(days=365)
CLOCK_SLACK = timedelta(hours=1)  # a new certificate must work on a machine whose clock is behind

# Firewalls and load balancers drop a silent link after as little as 30 s, and tell neither side.
KEEPALIVE = (
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
)
SERVER_OPTIONS = (
    *KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # By default a second server could bind the same port, and would get half of the calls.
    ("grpc.so_reuseport", 0),
)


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
        read_certificate(folder / "ca.pem")
        certificate, key = _read_pair(folder / "cert.pem", folder / "key.pem")
        return cls(_read(folder / "ca.pem"), certificate, key)

    def save(self, folder: Path) -> None:
        write_file(folder / "ca.pem", self.ca, 0o644)
        write_file(folder / "key.pem", self.key, 0o600)
        write_file(folder / "cert.pem", self.certificate, 0o644)

    @property
    def identity(self) -> Identity:
        return Identity.of(self.certificate)

    @property
    def home_made(self) -> bool:
        """Whether the federation's authority issued it, and not the organisation's own."""
        return issuer(self.certificate) == x509.load_pem_x509_certificate(self.ca).subject

    def check_dates(self) -> None:
        check_dates(self.certificate)


@dataclass(frozen=True)
class Authority:
    """A federation's certificate authority, as PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def create(cls) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = f"Suffice authority {secrets.token_hex(4)}"  # so that no two are confused
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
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
        write_file(folder / "ca-key.pem", self.key, 0o600)
        write_file(folder / "ca.pem", self.certificate, 0o644)

    def issue(
        self, name: str, role: Role, hosts: Collection[str] = (), lifetime: timedelta | None = None
    ) -> Credentials:
        """A new key, and a certificate for it."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self.certify(name, role, key.public_key(), hosts, lifetime)
        return Credentials(self.certificate, certificate, _pem(key))

    def grant(self, name: str, request: bytes) -> bytes:
        """A peer's certificate for the key in a signing request. Nothing else in it counts."""
        try:
            parsed = x509.load_pem_x509_csr(request)
            key = parsed.public_key() if parsed.is_signature_valid else None
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
            raise InvalidRequest("the signing request is damaged, or not for a P-256 key.")
        return self.certify(name, "peer", key)

    def extend(self, certificate: bytes) -> bytes:
        """A peer's certificate again, with new dates. The key stays, so one file changes."""
        key = x509.load_pem_x509_certificate(certificate).public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        return self.certify(Identity.of(certificate).name, "peer", key)

    def certify(
        self,
        name: str,
        role: Role,
        public_key: ec.EllipticCurvePublicKey,
        hosts: Collection[str] = (),
        lifetime: timedelta | None = None,
    ) -> bytes:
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
        host = x509.SubjectAlternativeName(map(_host_name, [Identity(name, role).host, *hosts]))
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
        return (
            _draft(subject, public_key, lifetime or CERTIFICATE_LIFETIME, signs_certificates=False)
            .issuer_name(x509.load_pem_x509_certificate(self.certificate).subject)
            .add_extension(host, critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(signer, critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def signing_request() -> tuple[bytes, bytes]:
    """A new key, and the request that proves it without showing it."""
    key = ec.generate_private_key(ec.SECP256R1())
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    return _pem(key), builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def fingerprint(certificate: bytes) -> str:
    return x509.load_pem_x509_certificate(certificate).fingerprint(hashes.SHA256()).hex()


def issuer(certificate: bytes) -> x509.Name:
    return x509.load_pem_x509_certificate(certificate).issuer


def validity(certificate: bytes) -> tuple[datetime, datetime]:
    parsed = x509.load_pem_x509_certificate(certificate)
    return parsed.not_valid_before_utc, parsed.not_valid_after_utc


def check_dates(certificate: bytes) -> None:
    """Name a fault that TLS would report only as a failed handshake."""
    (start, end), now, holder = validity(certificate), datetime.now(UTC), Identity.of(certificate)
    if not start <= now <= end:
        what = "invitation" if holder.role == "invitee" else "certificate"
        raise InvalidConfig(
            f'the {what} of "{holder.name}" is valid from {start:%F %R} to {end:%F %R} UTC, and it '
            f"is now {now:%F %R}. Get a new one, or correct the clock."
        )


def due(certificate: bytes) -> bool:
    """Whether two thirds of its life are over, which leaves months to get it renewed."""
    start, end = validity(certificate)
    return datetime.now(UTC) > end - (end - start) / 3


def same_key(one: bytes, other: bytes) -> bool:
    first, second = (x509.load_pem_x509_certificate(pem).public_key() for pem in (one, other))
    return first == second


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def channel(address: str, peer_name: str, credentials: Credentials) -> "grpc.Channel":
    """A channel that connects only if the server at `address` holds that peer's certificate."""
    name = Identity(peer_name, "peer").host
    return dial(address, credentials, options=[("grpc.ssl_target_name_override", name)])


def dial(
    address: str,
    credentials: Credentials,
    proxy: str | None = None,
    options: Sequence[tuple[str, str | int]] = (),
) -> "grpc.Channel":
    """A channel to the host that `address` names. Only a coordinator is certified for a host."""
    import grpc

    secure = grpc.ssl_channel_credentials(credentials.ca, credentials.key, credentials.certificate)
    settings = [
        *options,
        *KEEPALIVE,
        # gRPC would send even loopback traffic to the proxy that the environment names.
        ("grpc.http_proxy", proxy)
        if proxy
        else ("grpc.enable_http_proxy", int(not is_loopback(address))),
        # Its default lets two minutes pass before it notices that the other side is back.
        ("grpc.max_reconnect_backoff_ms", 5_000),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    return grpc.secure_channel(f"dns:///{address}", secure, settings)


def listen(server: "grpc.Server", address: str, current: Callable[[], Credentials]) -> int:
    """Bind a port that turns away every caller without a certificate, and return its number.

    `current` is asked at each connection, so a renewed certificate needs no restart.
    """
    import grpc

    def configuration() -> grpc.ServerCertificateConfiguration:
        now = current()
        return grpc.ssl_server_certificate_configuration([(now.key, now.certificate)], now.ca)

    secure = grpc.dynamic_ssl_server_credentials(configuration(), configuration, True)
    try:
        return server.add_secure_port(address, secure)
    except RuntimeError:
        raise InvalidConfig(
            f"cannot listen on {address}: the port is taken, or the address is not this "
            "machine's. Change it in the config."
        ) from None


def caller(context: "grpc.ServicerContext") -> bytes:
    """The caller's certificate, which TLS has verified."""
    # gRPC gives a list of byte strings for each key, where its type stubs say bytes.
    (certificate,) = cast("list[bytes]", context.auth_context()["x509_pem_cert"])
    return certificate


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


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(_read(path))
    except ValueError:
        raise InvalidConfig(f"{path} is not a PEM certificate. Get a new copy.") from None


def _read_pair(certificate_path: Path, key_path: Path) -> tuple[bytes, bytes]:
    certificate, key = read_certificate(certificate_path), _read(key_path)
    try:
        public_key = serialization.load_pem_private_key(key, password=None).public_key()
    except (ValueError, TypeError):
        raise InvalidConfig(f"{key_path} is not an unencrypted PEM key. Get a new copy.") from None
    if public_key != certificate.public_key():
        raise InvalidConfig(
            f"{key_path} is not the key of {certificate_path}. Use a matching pair."
        )
    return _read(certificate_path), key


def write_file(path: Path, content: bytes, mode: int) -> None:
    """Whole or not at all, and never readable by others on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).chmod(mode)
    Path(draft.name).replace(path)
