"""The demo's coordinator, left running with its console."""

import signal
import socket

from suffice_common.addresses import spell
from suffice_common.audit import local_actor
from suffice_common.errors import InvalidConfig
from suffice_coordinator.access import Role, TokenRequest
from suffice_coordinator.serve import http_server, listen
from suffice_coordinator.service import Service


def listen_on(port: int) -> socket.socket:
    try:
        return listen(f"127.0.0.1:{port}")
    except InvalidConfig:
        raise InvalidConfig(f"port {port} is in use or not allowed. Give another --port.") from None


def serve_console(service: Service, listener: socket.socket) -> None:
    """Returns on Ctrl-C or SIGTERM."""
    server = http_server(service)
    # uvicorn raises the signal again when it has stopped, which would skip the clean-up.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    token = service.admin.issue_token(
        TokenRequest(name="demo", role=Role.ADMIN), local_actor("demo")
    )
    print(
        f"\nConsole: http://{spell(*listener.getsockname())}\nToken:   {token.secret}\n"
        "Ctrl-C stops the peers and the coordinator, and deletes their studies.",
        flush=True,
    )
    server.run([listener])
