"""The gRPC service that peers dial: to enrol, to renew a certificate, and to be asked."""

import dataclasses
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import grpc

from suffice_common import tls
from suffice_common.addresses import from_here, host_and_port, spell
from suffice_common.errors import (
    CoordinatorUnavailable,
    StoreUnavailable,
    SufficeError,
    Unauthenticated,
)
from suffice_common.wire.hello import check_hello, refuse
from suffice_common.wire.v1 import peer_pb2 as pb
from suffice_common.wire.v1 import peer_pb2_grpc
from suffice_coordinator.administration import Issuer
from suffice_coordinator.links.outbound import Line, Switchboard
from suffice_coordinator.links.roster import Roster
from suffice_coordinator.store import Store

log = logging.getLogger(__name__)

MAX_STREAMS = 1_000  # each holds two threads, and a study has at most 200 peers
WATCH_SECONDS = 2.0  # how soon a revoked peer's stream is cut; it is asked nothing meanwhile


class OwnCredentials:
    """The coordinator's key, which exists only in memory, and a certificate that renews itself."""

    def __init__(self, authority: tls.Authority, addresses: Iterable[str]) -> None:
        self._authority = authority
        self._hosts = sorted({host_and_port(address)[0] for address in addresses})
        self._held: tls.Credentials | None = None

    def __call__(self) -> tls.Credentials:
        if self._held is None or tls.due(self._held.certificate):
            self._held = self._authority.issue("coordinator", "coordinator", self._hosts)
        return self._held


@dataclass(frozen=True)
class Hub:
    address: str
    """Where it listens."""
    roster: Roster
    issuer: Issuer


class _Service(peer_pb2_grpc.CoordinatorServicer):
    def __init__(self, store: Store, authority: tls.Authority, switchboard: Switchboard) -> None:
        self._store, self._authority, self._switchboard = store, authority, switchboard

    def Enrol(self, request: pb.Enrolment, context: grpc.ServicerContext) -> pb.Certificate:
        with _refusing(context):
            check_hello(request.hello)
            pem = self._store.invitations.redeem(
                tls.caller(context),
                lambda name: self._authority.grant(name, request.signing_request),
            )
        return pb.Certificate(pem=pem)

    def Greet(self, request: pb.Hello, context: grpc.ServicerContext) -> pb.Certificate:
        with _refusing(context):
            check_hello(request)
            pem = self._store.members.newest(tls.caller(context), self._authority.extend)
        return pb.Certificate(pem=pem)

    def Attach(
        self, request_iterator: Iterator[pb.Frame], context: grpc.ServicerContext
    ) -> Iterator[pb.Frame]:
        with _refusing(context):
            fingerprint = tls.fingerprint(tls.caller(context))
            line = Line(self._store.members.holder(fingerprint), fingerprint)
            try:
                check_hello(next(request_iterator, pb.Frame()).hello)
            except SufficeError as error:
                self._switchboard.refused(line.peer, error)
                raise
            self._switchboard.add(line)
        threading.Thread(target=line.receive, args=(request_iterator,), daemon=True).start()
        log.info("peer %s has connected", line.peer, extra={"peer": line.peer})
        try:
            yield from line.frames()
        finally:
            log.info("peer %s has gone", line.peer, extra={"peer": line.peer})
        if isinstance(line.fault, Unauthenticated):
            refuse(context, line.fault)


@contextmanager
def _refusing(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        log.warning("%s", error)  # its text may name the database's host and user
        refuse(context, CoordinatorUnavailable("the coordinator's database is away. Retry."))
    except SufficeError as error:
        name = tls.Identity.of(tls.caller(context)).name
        log.warning("turned a peer away: %s", error, extra={"peer": name})
        refuse(context, error)


@contextmanager
def running(
    store: Store, authority: tls.Authority, listen: str, advertise: Sequence[str] = ()
) -> Iterator[Hub]:
    """Peers are told to dial `advertise`, or else the address that it listens on."""
    own = OwnCredentials(authority, [*advertise, from_here(listen)])
    roster, stop = Roster(store.members, own), threading.Event()
    roots = store.members.roots()

    def trusting() -> tls.Credentials:
        nonlocal roots
        with suppress(StoreUnavailable):
            roots = store.members.roots()
        return dataclasses.replace(own(), ca=b"".join([authority.certificate, *roots]))

    watcher = threading.Thread(target=_watch, args=(store, roster.switchboard, stop), daemon=True)
    with ThreadPoolExecutor(MAX_STREAMS, thread_name_prefix="hub") as threads:
        server = grpc.server(
            threads, options=tls.SERVER_OPTIONS, maximum_concurrent_rpcs=MAX_STREAMS
        )
        service = _Service(store, authority, roster.switchboard)
        peer_pb2_grpc.add_CoordinatorServicer_to_server(service, server)
        address = spell(host_and_port(listen)[0], tls.listen(server, listen, trusting))
        server.start()
        watcher.start()
        try:
            yield Hub(address, roster, Issuer(authority, tuple(advertise) or (from_here(address),)))
        finally:
            stop.set()
            roster.close()
            server.stop(None).wait()
            watcher.join()


def _watch(store: Store, switchboard: Switchboard, stop: threading.Event) -> None:
    """Cut the streams whose certificates no longer count."""
    while not stop.wait(WATCH_SECONDS):
        with suppress(StoreUnavailable):
            for line in switchboard.lines():
                try:
                    store.members.holder(line.fingerprint)
                except Unauthenticated as error:
                    line.close(error)
