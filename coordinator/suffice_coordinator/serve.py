"""A coordinator as a server, from its config."""

import logging
import signal
import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import uvicorn
from fastapi import FastAPI

from suffice_common.addresses import from_here, host_and_port, spell
from suffice_common.errors import InvalidConfig
from suffice_common.tls import Authority
from suffice_coordinator import hub, service
from suffice_coordinator.api.app import create_app
from suffice_coordinator.config import CoordinatorConfig
from suffice_coordinator.home import store_of

log = logging.getLogger(__name__)

DRAIN_SECONDS = 4  # for open requests, and as many for running studies; Docker kills after 10
RELOAD_SECONDS = 3600  # between readings of the REST API's certificate


@contextmanager
def running(config: CoordinatorConfig) -> Iterator[service.Service]:
    authority = Authority.load(config.authority)
    with (
        store_of(config) as store,
        hub.running(store, authority, config.peer_listen, config.advertise) as dialled,
        service.running(
            store, (), config.patience, hub=dialled, lease=config.lease, drain=DRAIN_SECONDS
        ) as started,
    ):
        log.info("peers connect on %s", dialled.address)
        yield started


def listen(address: str) -> socket.socket:
    host, port = host_and_port(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InvalidConfig(
            f'cannot listen on {address} ({error.strerror}). Stop what uses it, or change "listen".'
        ) from None
    # Connections inherit this. Without it, each response on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class RestTls:
    """The REST API's side of TLS: the operator's certificate, or one from the authority."""

    def __init__(self, config: CoordinatorConfig) -> None:
        self._config = config
        addresses = [*config.advertise, from_here(config.listen), "localhost:0", "127.0.0.1:0"]
        self._own = hub.OwnCredentials(Authority.load(config.authority), addresses)
        self.context = self._load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))

    async def reload(self) -> None:
        try:
            self._load(
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            )  # a bad pair would spoil the real one
            self._load(self.context)
        except (InvalidConfig, OSError) as error:
            log.warning("%s", error)

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if certificate := self._config.certificate:
            try:
                context.load_cert_chain(certificate, self._config.key, password="")
            except OSError as error:
                raise InvalidConfig(
                    f'cannot use "certificate" and "key" ({error}). Give a matching pair of '
                    "unencrypted PEM files."
                ) from None
        else:
            with tempfile.TemporaryDirectory() as folder:  # the ssl module reads only files
                self._own().save(Path(folder))
                context.load_cert_chain(Path(folder, "cert.pem"), Path(folder, "key.pem"))
        return context


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        assert isinstance(self.config.app, FastAPI)
        self.config.app.state.stopping = True
        super().handle_exit(sig, frame)


def http_server(
    started: service.Service, config: CoordinatorConfig | None = None
) -> uvicorn.Server:
    config = config or CoordinatorConfig()
    secure = RestTls(config) if config.serves_tls else None
    settings = uvicorn.Config(
        create_app(started, config.requests_per_second),
        log_config=None,
        access_log=False,  # the app logs each request, with its token's name and without its query
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ssl_context_factory=(lambda *_: secure.context) if secure else None,
        callback_notify=secure.reload if secure else None,
        timeout_notify=RELOAD_SECONDS,
    )
    return _Server(settings)


def serve(config: CoordinatorConfig) -> None:
    """Serve until a signal says to stop. Unfinished studies resume at the next start."""
    # The port comes first, so that a second start by mistake resumes nothing.
    with listen(config.listen) as listener, running(config) as started:
        server = http_server(started, config)
        # uvicorn raises the signal again when it has stopped, which would skip our own clean-up.
        signal.signal(signal.SIGTERM, server.handle_exit)
        scheme = "https" if config.serves_tls else "http"
        log.info("listening on %s://%s", scheme, spell(*listener.getsockname()[:2]))
        server.run([listener])
