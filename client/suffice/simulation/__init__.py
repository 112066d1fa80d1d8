"""A whole federation on one machine: a process for each peer, and the coordinator in this one.

Importing this is quick, so that the peers can start while the coordinator's modules load.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from suffice.simulation.remote import Host, Job, hosting
from suffice_common.errors import InvalidConfig

if TYPE_CHECKING:
    from suffice_common.model import ModelFile
    from suffice_common.study import Study
    from suffice_coordinator.service import Service

Progress = Callable[[str], object]

PATIENCE = 2.0  # seconds; a local peer that has died does not come back
GLANCE = 0.05  # seconds between looks at a study's progress


def _silent(line: str) -> None:
    """The progress of a caller who wants none."""


class Federation:
    """Running peers with fresh ledgers, and their coordinator."""

    def __init__(self, host: Host, stack: ExitStack) -> None:
        self._host = host
        self._stack = stack

    @cached_property
    def service(self) -> "Service":
        """The coordinator. The first use waits until every peer has read its table."""
        from suffice_common.tls import Credentials
        from suffice_coordinator.links.inbound import InboundLink
        from suffice_coordinator.service import running
        from suffice_coordinator.store import open_store
        from suffice_coordinator.store.database import sqlite_url

        url = sqlite_url(self._host.folder / "coordinator.db")
        store = self._stack.enter_context(open_store(url, durable=False))
        peers = self._host.peers
        credentials = Credentials.load(self._host.folder / "tls")
        links = [InboundLink(name, peer.address, credentials) for name, peer in peers.items()]
        return self._stack.enter_context(running(store, links, PATIENCE))

    @property
    def notes(self) -> dict[str, list[str]]:
        """What each peer told its own owner about its table. None of it reaches the coordinator."""
        return {name: peer.notes for name, peer in self._host.peers.items()}

    def train(self, study: "Study", progress: Progress = _silent) -> "ModelFile":
        """Run a study to its end. An exact one is approved in every owner's name."""
        progress("starting the peers")
        service = self.service
        for name, notes in self.notes.items():
            for note in notes:
                progress(f"note for the owner of {name}: {note}")
        return service.model(self.finish(service.create(study).id, progress))

    def finish(self, study_id: str, progress: Progress = _silent) -> str:
        """Wait for a study, approving it if asked. Returns its ID, or raises its failure."""
        stage = ""
        approved: set[str] = set()
        while not (status := self.service.study(study_id, GLANCE)).finished:
            if waiting := set(status.progress.waiting_for) - approved:
                self._host.approve(study_id, sorted(waiting))
                approved |= waiting
            elif status.progress.rounds and status.progress.stage != stage:
                progress(stage := status.progress.stage)
        if status.failure:
            raise status.failure.error()
        return study_id


@contextmanager
def federation(
    sources: Mapping[str, Path], *, epsilon: float | None = None, exact: bool = False
) -> Iterator[Federation]:
    """Start a peer for each table, or for each .toml that holds one dataset's settings.

    `epsilon` is each owner's budget for one study. `exact` makes owners allow exact studies.
    """
    if exact and epsilon is not None:
        raise InvalidConfig("an exact study adds no noise. Give epsilon or exact, not both.")
    job = Job({name: str(path) for name, path in sources.items()}, epsilon, exact)
    with hosting(job) as host, ExitStack() as stack:
        yield Federation(host, stack)


def run(
    study: "Study",
    sources: Mapping[str, Path],
    epsilon: float | None = None,
    progress: Progress = _silent,
) -> "ModelFile":
    """Train one model in a federation of its own."""
    with federation(sources, epsilon=epsilon, exact=study.exact) as running:
        return running.train(study, progress)
