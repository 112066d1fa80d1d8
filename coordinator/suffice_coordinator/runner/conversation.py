"""One study's exchanges with its peers. Whatever the store already holds is replayed, not asked."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from typing import TypeVar

from suffice_common.errors import ApprovalNeeded, SufficeError, VersionMismatch
from suffice_common.protocol import Admit, Answer, Done, Release, Request
from suffice_common.queries import Profile, Query
from suffice_common.wire.codec import decode_answer, decode_request, encode_request
from suffice_coordinator.links.link import FIRST_PAUSE, LONGEST_PAUSE, Limits
from suffice_coordinator.methods.rounds import Exchange, Method, Round
from suffice_coordinator.peers import BRIEF, Peers, expect
from suffice_coordinator.status import Progress, State
from suffice_coordinator.store import Store
from suffice_coordinator.store.exchanges import StoredExchange

log = logging.getLogger(__name__)

T = TypeVar("T")

QUERY_SECONDS = 3_600.0  # one pass over a very large table, and drawing its noise
QUERY_OUTAGES = 10  # more in one query suggest that it is the query that brings the peer down
HEED_SECONDS = 0.2  # how soon a study that is waiting for something else notices a halt


class Halted(Exception):
    """The study was cancelled or taken over, or the coordinator is stopping."""


class Conversation:
    def __init__(
        self,
        study_id: str,
        store: Store,
        peers: Peers,
        callers: Executor,
        halt: threading.Event,
        patience: float,
    ) -> None:
        self._id = study_id
        self._store = store
        self._peers = peers
        self._callers = callers
        self._halt = halt
        self._patience = patience
        self._stored = store.exchanges.of(study_id)
        self._asked: Counter[str] = Counter()
        self._rounds = 0

    def admit(self, admissions: Mapping[str, Admit]) -> None:
        """Return once every peer has reserved the study's budget, and its owner has approved."""
        waiting = () if self._stored else tuple(admissions)  # no query precedes admission
        pause = FIRST_PAUSE
        while waiting:
            admitted = self._each(lambda peer: self._admit(peer, admissions[peer]), waiting)
            if waiting := tuple(peer for peer in waiting if not admitted[peer]):
                stage = f"waiting for approval by {', '.join(waiting)}"
                self._report(State.AWAITING_APPROVAL, Progress(stage=stage, waiting_for=waiting))
                self._halt.wait(pause)
                pause = min(1.5 * pause, LONGEST_PAUSE)
        self._report(State.QUEUED, Progress(stage="admitted by every peer"))

    def play(self, method: Method[T]) -> T:
        try:
            current = next(method)
            while True:
                current = method.send(self._ask(current))
        except StopIteration as end:
            result: T = end.value
            return result

    def _admit(self, peer: str, admit: Admit) -> bool:
        request = encode_request(Request(study=self._id, ask=admit))
        limits = Limits(BRIEF.attempt, self._patience)
        try:
            expect(Done, self._peers.link(peer).ask(request, limits, self._halt).answer, peer)
        except ApprovalNeeded:
            return False
        return True

    def _ask(self, current: Round) -> list[Release]:
        self._rounds += 1
        self._report(State.RUNNING, Progress(stage=current.stage, rounds=self._rounds))
        log.info("round %d: %s", self._rounds, current.stage, extra={"study": self._id})
        exchanges = self._record(current.asks)
        by_peer = defaultdict(list)
        for exchange, (peer, query) in zip(exchanges, current.asks, strict=True):
            by_peer[peer].append((exchange, query))
        answers = self._each(
            lambda peer: iter([self._release(*pair) for pair in by_peer[peer]]), list(by_peer)
        )
        return [next(answers[peer]) for peer, _ in current.asks]

    def _record(self, asks: Sequence[tuple[str, Query]]) -> list[StoredExchange]:
        """The round's requests, stored before any is sent.

        A replay uses the stored bytes: arithmetic on another machine may differ in the last digit,
        and a peer answers a repeated number only if the request is the same.
        """
        first = self._asked.total()
        requests = []
        for peer, query in asks:
            requests.append((peer, Request(study=self._id, number=self._asked[peer], ask=query)))
            self._asked[peer] += 1
        if stored := self._stored[first : first + len(asks)]:
            if [_outline(e.peer, _query(e)) for e in stored] != [_outline(*ask) for ask in asks]:
                raise VersionMismatch(
                    "this version of Suffice asks other queries than the one that began the "
                    "study. Start the study again."
                )
            return stored
        fresh = [
            StoredExchange(place, peer, encode_request(request))
            for place, (peer, request) in enumerate(requests, first)
        ]
        if fresh and not self._store.exchanges.add(self._id, fresh):
            raise Halted
        return fresh

    def _release(self, exchange: StoredExchange, query: Query) -> Release:
        if exchange.answer is not None:
            return _checked(decode_answer(exchange.answer), exchange.peer, query)
        if self._halt.is_set():
            raise Halted
        limits = Limits(QUERY_SECONDS, self._patience, QUERY_OUTAGES)
        reply = self._peers.link(exchange.peer).ask(exchange.request, limits, self._halt)
        release = _checked(reply.answer, exchange.peer, query)
        self._store.exchanges.answer(self._id, exchange.place, reply.encoded)
        return release

    def _each(self, call: Callable[[str], T], peers: Sequence[str]) -> dict[str, T]:
        """Call for all peers at once. The first failure, or a halt, ends the wait."""
        calls = {self._callers.submit(call, peer): peer for peer in peers}
        results: dict[str, T] = {}
        while calls:
            if self._halt.is_set():
                raise Halted
            for done in wait(calls, HEED_SECONDS, FIRST_EXCEPTION).done:
                results[calls.pop(done)] = done.result()
        return results

    def _report(self, state: State, progress: Progress) -> None:
        if self._halt.is_set() or not self._store.studies.advance(self._id, state, progress):
            raise Halted


def answered(stored: Sequence[StoredExchange]) -> list[Exchange]:
    """The queries that were answered, with their releases, in the order asked."""
    return [
        Exchange(e.peer, _query(e), expect(Release, decode_answer(e.answer), e.peer))
        for e in stored
        if e.answer is not None
    ]


def _query(exchange: StoredExchange) -> Query:
    query = decode_request(exchange.request).ask
    assert isinstance(query, Query)
    return query


def _outline(peer: str, query: Query) -> object:
    return peer, query.kind, query.rows, query.shape, query.reads


def _checked(answer: Answer, peer: str, query: Query) -> Release:
    release = expect(Release, answer, peer)
    named = 0
    if isinstance(query, Profile):
        named = len(query.levels) + (len(query.histograms) if query.name_texts else 0)
    if (release.sums.shape, len(release.levels)) != (query.shape, named):
        raise SufficeError(
            f'peer "{peer}" sent sums of shape {release.sums.shape} and {len(release.levels)} '
            f"lists of levels for a {query.kind} query that needs {query.shape} and {named}. "
            "Tell its owner."
        )
    return release
