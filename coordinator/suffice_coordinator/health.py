"""The caller's side of the health check. It loads none of the service, to start quickly."""

import ssl
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from suffice_common.addresses import from_here
from suffice_common.errors import CoordinatorUnavailable
from suffice_coordinator.config import CoordinatorConfig

TIMEOUT_SECONDS = 8  # longer than the coordinator waits for its database


def check_health(config: CoordinatorConfig) -> None:
    """Raise unless the coordinator of this config is ready on this machine."""
    address = from_here(config.listen)
    connection = HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    if config.serves_tls:
        # The operator's certificate need not name this address, and nothing secret is sent.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(address, timeout=TIMEOUT_SECONDS, context=context)
    try:
        connection.request("GET", "/readyz")
        ready = connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        ready = False
    finally:
        connection.close()
    if not ready:
        raise CoordinatorUnavailable(
            f"no coordinator is ready at {address}. Start it, or read its log."
        )
