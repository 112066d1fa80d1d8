"""The owner's Dask cluster, whose workers share a disk with the peer.

Workers see rows and return exact sums, and Dask sends functions to them with pickle. So the cluster
lies inside the owner's trust boundary. Nothing that a coordinator sends is ever unpickled.

A fault of the cluster is a PeerUnavailable. Its text is for the owner, and quotes no row.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, TypeVar

from suffice_common.errors import InvalidConfig, PeerUnavailable

if TYPE_CHECKING:
    from distributed import Client, Future, Security

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 30  # seconds for the scheduler to answer, and again for it to have a worker
FETCH_SECONDS = 300  # for a finished result to arrive, even a wide table's over a busy network
TLS_SETTINGS = "distributed.comm.tls in Dask's configuration"


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    client: "Client"
    threads: list[str]
    """A worker's address for each of its threads. There is at least one."""

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """In order. An item goes where its place went before, since that worker has it cached.

        Dask gives a dead worker's items to another, so `work` must be safe to repeat.
        """
        with _unless_lost(self.client, self.scheduler):
            futures = [
                self.client.submit(
                    partial(_call, _version(), work, item),
                    pure=False,
                    workers=worker,
                    allow_other_workers=True,
                )
                for item, worker in zip(items, cycle(self.threads), strict=False)
            ]
        return (self._result(future) for future in futures)

    def check_versions(self) -> None:
        with _unless_lost(self.client, self.scheduler):
            found = self.client.run(version, "suffice", on_error="return")
        for each in found.values():
            _check_version(each if isinstance(each, str) else "missing", _version())

    def _result(self, future: "Future[R]") -> R:
        with _unless_lost(self.client, self.scheduler):
            while not future.done():
                try:
                    future.exception(timeout=PATIENCE)
                except TimeoutError:  # left with no worker, Dask would wait for ever
                    _threads(self.client, self.scheduler, PATIENCE)
            if future.status != "error":
                return future.result(timeout=FETCH_SECONDS)
        return future.result()  # raises the work's own failure, which is no outage


def require_dask() -> None:
    if not find_spec("distributed"):
        raise InvalidConfig(
            "\"scheduler\" needs Dask. In Suffice's checkout, run: pip install '.[dask]'"
        )


@contextmanager
def connected(scheduler: str, patience: float | None = None) -> Iterator[Cluster]:
    """Each use connects anew, so the cluster may be restarted or resized between two."""
    require_dask()
    security, patience = _security(scheduler), patience or PATIENCE
    try:
        client = _client(scheduler, security, patience)
    except (OSError, ValueError) as error:
        cause = f"cannot reach the Dask scheduler {scheduler} ({str(error) or error.__cause__})"
        also = f" or {TLS_SETTINGS}" if scheduler.startswith("tls:") else ""
        raise PeerUnavailable(
            f'{cause}. Start the cluster, or correct "scheduler"{also}.'
        ) from None
    with client:
        yield Cluster(scheduler, client, _threads(client, scheduler, patience))


def _client(scheduler: str, security: "Security", patience: float) -> "Client":
    from distributed import Client

    class Impatient(Client):
        def start(self, **options: object) -> None:
            """Dask's own timeout leaves out the handshake, where a frozen scheduler stalls it."""
            try:
                Client.start(self, callback_timeout=2 * patience, **options)
            except TimeoutError:
                Client.close(self)
                raise

    for name in "distributed.client", "distributed.batched":
        logging.getLogger(name).setLevel(logging.CRITICAL)  # they retell an outage in stack traces
    kind: type[Client] = Impatient
    return kind(scheduler, timeout=patience, set_as_default=False, security=security)


def _threads(client: "Client", scheduler: str, patience: float) -> list[str]:
    deadline = time.monotonic() + patience
    with _unless_lost(client, scheduler):
        # Not `wait_for_workers`, which has no limit on a scheduler that has stopped answering.
        while not (counts := client.nthreads(callback_timeout=patience)):
            if time.monotonic() > deadline:
                raise PeerUnavailable(f"the Dask scheduler {scheduler} has no worker. Start one.")
            time.sleep(0.1)
    return sorted(name for name, count in counts.items() for _ in range(count))


@contextmanager
def _unless_lost(client: "Client", scheduler: str) -> Iterator[None]:
    """Dask cancels the futures of a lost scheduler, and a client that has given up fails anyhow."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise PeerUnavailable(
            f"lost the Dask scheduler {scheduler} ({type(error).__name__}). Restart the cluster."
        ) from None


def _security(scheduler: str) -> "Security":
    """Checked first, since a client that fails on these stays open and stalls the peer's exit."""
    from distributed import Security

    try:
        security = Security()
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        raise PeerUnavailable(
            f"cannot load the certificates for Dask ({error}). Correct {TLS_SETTINGS}."
        ) from None
    if scheduler.startswith("tls:") and not context:
        raise PeerUnavailable(
            f"{scheduler} needs certificates. Set ca-file, client.cert and client.key under "
            f"{TLS_SETTINGS}."
        )
    if scheduler.startswith("tcp:") and security.require_encryption:
        raise PeerUnavailable('Dask is set to require encryption. Write "scheduler" with tls://.')
    return security


def _call(expected: str, work: Callable[[T], R], item: T) -> R:
    _check_version(_version(), expected)
    return work(item)


def _check_version(found: str, expected: str) -> None:
    """Another version might sum on another scale than the noise was drawn for."""
    if found != expected:
        raise PeerUnavailable(f"a Dask worker's Suffice is {found}. Install {expected} there.")


@cache
def _version() -> str:
    return version("suffice")
