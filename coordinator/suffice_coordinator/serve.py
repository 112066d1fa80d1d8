"""A coordinator as a server, from its config."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from suffice_common.errors import InvalidConfig
from suffice_common.tls import Credentials
from suffice_coordinator import service
from suffice_coordinator.api.app import create_app
from suffice_coordinator.config import CoordinatorConfig, host_and_port
from suffice_coordinator.home import store_of
from suffice_coordinator.links.inbound import InboundLink

log = logging.getLogger(__name__)

DRAIN_SECONDS = 5  # for open requests at shutdown; Docker kills after 10


@contextmanager
def running(config: CoordinatorConfig) -> Iterator[service.Service]:
    credentials = Credentials.load(config.tls)
    credentials.check_dates()
    with store_of(config) as store:
        links = [InboundLink(name, p.address, credentials) for name, p in config.peers.items()]
        with service.running(store, links, config.patience) as started:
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


def http_server(started: service.Service) -> uvicorn.Server:
    settings = uvicorn.Config(
        create_app(started),
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(settings)


def serve(config: CoordinatorConfig) -> None:
    """Serve until a signal says to stop. Unfinished studies resume at the next start."""
    # The port comes first, so that a second start by mistake resumes nothing.
    with listen(config.listen) as listener, running(config) as started:
        host, port = listener.getsockname()[:2]
        log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        if not ip_address(host).is_loopback:
            log.warning("tokens and rows travel unencrypted unless a proxy in front ends TLS")
        server = http_server(started)
        # uvicorn raises the signal again when it has stopped, which would skip our own clean-up.
        signal.signal(signal.SIGTERM, server.handle_exit)
        server.run([listener])
