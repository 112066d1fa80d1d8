"""Getting a certificate with an invitation, and keeping it in date."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from suffice_common import tls
from suffice_common.errors import (
    Conflict,
    CoordinatorUnavailable,
    InvalidConfig,
    SufficeError,
    VersionMismatch,
)
from suffice_common.invitation import ROUTE_FILE, Invitation
from suffice_common.wire.hello import hello, refusal
from suffice_common.wire.v1.peer_pb2 import Enrolment
from suffice_common.wire.v1.peer_pb2_grpc import CoordinatorStub
from suffice_peer.config import PeerConfig, read_settings, tls_folder

log = logging.getLogger(__name__)

CALL_SECONDS = 20  # for a handshake through a slow proxy, and one signature
RENEWAL_SECONDS = 3600  # between looks at a certificate, which is due for months before it ends


def join(text: str, config: Path, proxy: str | None = None) -> str:
    """Write the credentials where the config, which need not exist yet, looks. Returns the name."""
    invitation = Invitation.decode(text)
    ticket, settings = invitation.ticket, read_settings(config) if config.exists() else {}
    name, folder = ticket.identity.name, tls_folder(config, settings)
    proxy = proxy or str(settings.get("proxy", ""))
    ticket.check_dates()
    _check_vacant(folder, ticket)
    if settings.get("name", name) != name:
        raise InvalidConfig(f'the invitation is for "{name}". Remove "name" from {config}.')
    key, request = tls.signing_request()
    with _writing(folder):
        # An invitation works once, so find out first whether the result can be kept.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        tls.Credentials(ticket.ca, _enrol(invitation, request, proxy), key).save(folder)
        tls.write_file(folder / ROUTE_FILE, invitation.route.model_dump_json().encode(), 0o644)
    return name


def greet(config: PeerConfig, address: str) -> bytes:
    """This peer's newest certificate, if the coordinator there accepts the peer."""
    with connected(address, config.credentials(), config.proxy) as channel:
        return CoordinatorStub(channel).Greet(hello(), timeout=CALL_SECONDS).pem


def renew(config: PeerConfig, address: str) -> None:
    """Replace a certificate that is due. An organisation's own is its own to replace."""
    held = config.credentials()
    if held.home_made and tls.due(held.certificate):
        new = greet(config, address)
        if not _renews(new, held):
            raise SufficeError("the coordinator sent another's certificate. Tell its operator.")
        with _writing(config.tls):
            tls.write_file(config.tls / "cert.pem", new, 0o644)
        log.info("the certificate is valid until %s", tls.validity(new)[1].date())


@contextmanager
def renewing(config: PeerConfig) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        while not stop.is_set():
            for address in config.coordinator:
                try:
                    renew(config, address)
                except SufficeError as error:
                    log.warning("cannot renew the certificate: %s", error)
            stop.wait(RENEWAL_SECONDS)

    threading.Thread(target=watch, name="renewal", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


@contextmanager
def connected(
    address: str, credentials: tls.Credentials, proxy: str | None
) -> Iterator[grpc.Channel]:
    """A channel to a coordinator, whose failures are raised as typed errors."""
    try:
        with tls.dial(address, credentials, proxy) as channel:
            yield channel
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            raise VersionMismatch(
                f"{address} is no coordinator of this version. Check the address and the versions."
            ) from None
        raise refusal(error) or CoordinatorUnavailable(
            f"no link to the coordinator at {address} ({error.details()}). Check the address, any "
            "proxy, this machine's clock, and that the certificate is for that coordinator."
        ) from None


def _enrol(invitation: Invitation, request: bytes, proxy: str) -> bytes:
    faults = []
    for address in invitation.route.addresses:
        try:
            with connected(address, invitation.ticket, proxy) as channel:
                enrolment = Enrolment(hello=hello(), signing_request=request)
                return CoordinatorStub(channel).Enrol(enrolment, timeout=CALL_SECONDS).pem
        except CoordinatorUnavailable as error:
            faults.append(error)
    raise faults[0]


def _renews(new: bytes, held: tls.Credentials) -> bool:
    try:
        return tls.same_key(new, held.certificate) and tls.Identity.of(new) == held.identity
    except ValueError:
        return False


def _check_vacant(folder: Path, ticket: tls.Credentials) -> None:
    """Joining again may replace a key, but only that of the same peer in the same federation."""
    if (folder / "key.pem").exists():
        held = tls.Credentials.load(folder)
        if (held.ca, held.identity.name) != (ticket.ca, ticket.identity.name):
            raise Conflict(
                f'{folder} holds the key of "{held.identity.name}", for another name or '
                "coordinator. Move its .pem files away, or use another --config."
            )


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidConfig(f"cannot write in {folder}: {error.strerror}. Allow it.") from None
