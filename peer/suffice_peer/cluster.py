"""The owner's Dask cluster, whose workers share a disk with the peer.

Workers see rows and return exact sums, and Dask sends functions to them with pickle. So the cluster
lies inside the owner's trust boundary. Nothing that a coordinator sends is ever unpickled.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, TypeVar

from suffice_common.errors import InvalidConfig, PeerUnavailable, VersionMismatch

if TYPE_CHECKING:
    from distributed import Client, Security

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 30  # seconds for the scheduler to answer, and again for it to have a worker
TLS_SETTINGS = "distributed.comm.tls in Dask's configuration"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    client: "Client"
    threads: list[str]
    """A worker's address for each of its threads. There is at least one."""

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """In order. An item goes where its place went before, since that worker has it cached.

        Dask gives a dead worker's items to another, so `work` must be safe to repeat.
        """
        futures = [
            self.client.submit(
                partial(_call, _version(), work, item),
                pure=False,
                workers=worker,
                allow_other_workers=True,
            )
            for item, worker in zip(items, cycle(self.threads), strict=False)
        ]
        return (future.result() for future in futures)


def require_dask() -> None:
    if not find_spec("distributed"):
        raise InvalidConfig('"scheduler" needs Dask. Install Suffice with its extra "dask".')


@contextmanager
def connected(scheduler: str) -> Iterator[Cluster]:
    """Each use connects anew, so the cluster may be restarted or resized between two."""
    require_dask()
    from distributed import Client

    security = _security(scheduler)
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False, security=security)
    except (OSError, ValueError) as error:
        cause = f"cannot reach the Dask scheduler {scheduler} ({str(error) or error.__cause__})"
        also = f" or {TLS_SETTINGS}" if scheduler.startswith("tls:") else ""
        raise _unavailable(f'{cause}. Start the cluster, or correct "scheduler"{also}.') from None
    with client:
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=PATIENCE)
        threads = sorted(name for name, count in client.nthreads().items() for _ in range(count))
        if not threads:
            raise _unavailable(f"the Dask scheduler {scheduler} has no worker. Start one.")
        yield Cluster(client, threads)


def _security(scheduler: str) -> "Security":
    """Checked first, since a client that fails on these stays open and stalls the peer's exit."""
    from distributed import Security

    try:
        security = Security()
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        raise _unavailable(
            f"cannot load the certificates for Dask ({error}). Correct {TLS_SETTINGS}."
        ) from None
    if scheduler.startswith("tls:") and not context:
        raise _unavailable(
            f"{scheduler} needs certificates. Set ca-file, client.cert and client.key under "
            f"{TLS_SETTINGS}."
        )
    if scheduler.startswith("tcp:") and security.require_encryption:
        raise _unavailable('Dask is set to require encryption. Write "scheduler" with tls://.')
    return security


def _unavailable(message: str) -> PeerUnavailable:
    """It is logged here, since the gate keeps the text of a query's failure out of the log."""
    error = PeerUnavailable(message)
    log.error("%s", error)
    return error


def _call(expected: str, work: Callable[[T], R], item: T) -> R:
    """Another version might sum on another scale than the noise was drawn for."""
    if _version() != expected:
        raise VersionMismatch(f"a Dask worker has Suffice {_version()}. Install {expected} there.")
    return work(item)


@cache
def _version() -> str:
    return version("suffice")
