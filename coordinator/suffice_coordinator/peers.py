"""The peers that the coordinator knows, and asking several of them at once."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from suffice_common.errors import PeerPaused, StoreUnavailable, SufficeError, UnknownPeer, suggest
from suffice_common.protocol import Answer, Describe, Offer, Request
from suffice_common.study import MAX_PEERS
from suffice_common.wire.codec import encode_request
from suffice_coordinator.links.link import Limits, Link
from suffice_coordinator.status import Failure, PeerStatus

if TYPE_CHECKING:
    from suffice_coordinator.links.roster import Roster

A = TypeVar("A")

# Somebody is waiting for the answer, so a peer that is down should be named quickly.
BRIEF = Limits(attempt=15.0, patience=0.5)


class Peers:
    """Owns the fixed links and the roster of those that have joined, and closes them."""

    def __init__(self, links: Iterable[Link], roster: "Roster | None" = None) -> None:
        self._links = {link.peer: link for link in links}
        self._roster = roster

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._links, *(self._roster.names() if self._roster else ())]))

    @property
    def connected(self) -> int:
        """How many outbound peers have a stream to this process."""
        return len({line.peer for line in self._roster.switchboard.lines()}) if self._roster else 0

    def link(self, peer: str) -> Link:
        if link := self._links.get(peer) or (self._roster and self._roster.link(peer)):
            return link
        names = self.names
        raise UnknownPeer(
            f'there is no peer "{peer}" (there are: {", ".join(names) or "none"}).'
            + (suggest(peer, names) or " Invite it, or use another.")
        )

    def offers(self, peers: Collection[str]) -> dict[str, Offer]:
        """What each of these peers offers now. Fails if any of them does not say."""
        for peer in peers:
            self.link(peer)
        return {peer: asked.result() for peer, asked in at_once(self._offer, peers).items()}

    def statuses(self) -> list[PeerStatus]:
        return [asked.result() for asked in at_once(self.status, self.names).values()]

    def status(self, peer: str) -> PeerStatus:
        self.link(peer)
        try:
            return PeerStatus(name=peer, online=True, datasets=self._offer(peer).datasets)
        except StoreUnavailable:
            raise
        except SufficeError as error:
            paused = isinstance(error, PeerPaused)
            return PeerStatus(name=peer, online=False, paused=paused, failure=Failure.of(error))

    def close(self) -> None:
        for link in self._links.values():
            link.close()
        if self._roster:
            self._roster.close()

    def _offer(self, peer: str) -> Offer:
        reply = self.link(peer).ask(encode_request(Request(ask=Describe())), BRIEF)
        return expect(Offer, reply.answer, peer)


def expect(kind: type[A], answer: Answer, peer: str) -> A:
    if not isinstance(answer, kind):
        raise SufficeError(
            f'peer "{peer}" sent {type(answer).__name__} where {kind.__name__} was due. '
            "Tell its owner."
        )
    return answer


def callers() -> ThreadPoolExecutor:
    """Enough threads to wait for every peer of a study at once. They start as they are needed."""
    return ThreadPoolExecutor(MAX_PEERS, thread_name_prefix="ask")


def at_once(call: Callable[[str], A], peers: Iterable[str]) -> dict[str, Future[A]]:
    """The finished call for each peer."""
    with callers() as pool:
        return {peer: pool.submit(call, peer) for peer in peers}
