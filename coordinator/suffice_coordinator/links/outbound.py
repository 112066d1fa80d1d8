"""The streams that outbound peers have opened to this process."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

import grpc

from suffice_common.errors import LimitExceeded, PeerUnavailable, SufficeError
from suffice_common.wire import chunks
from suffice_common.wire.hello import hello
from suffice_common.wire.stream import Outbox, messages
from suffice_common.wire.v1.peer_pb2 import Frame

MAX_LINES = 2  # of one peer: a new one, and one that has died unnoticed or is draining


class Line:
    """One stream. Any number of threads may call over it at once."""

    def __init__(self, peer: str, fingerprint: str) -> None:
        self.peer, self.fingerprint = peer, fingerprint
        self.fault: SufficeError | None = None
        """Why it was closed."""
        self._outbox = Outbox(Frame(hello=hello()))
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[bytes]] = {}
        self._lock = threading.Lock()

    def frames(self) -> Iterator[Frame]:
        return self._outbox.frames()

    def receive(self, frames: Iterable[Frame]) -> None:
        """Hand each answer to its caller, until the peer hangs up."""
        try:
            for call, answer in messages(frames, chunks.MAX_ANSWER_BYTES):
                if not (waiting := self._claim(call)):
                    continue
                if isinstance(answer, LimitExceeded):
                    waiting.set_exception(answer)
                else:
                    waiting.set_result(answer)
        except grpc.RpcError:
            pass
        finally:
            self.close(PeerUnavailable("its link to the coordinator was cut."))

    def call(self, request: bytes, timeout: float) -> bytes:
        with self._lock:
            if self.fault:
                raise PeerUnavailable(self.fault)
            call = next(self._numbers)
            answer = self._waiting[call] = Future()
        try:
            self._outbox.put(call, request, timeout)
            return answer.result(timeout)
        except TimeoutError:
            raise PeerUnavailable(f"no answer in {timeout:g} s. Tell its owner.") from None
        finally:
            self._claim(call)

    def close(self, fault: SufficeError) -> None:
        with self._lock:
            self.fault = self.fault or fault
            waiting, self._waiting = self._waiting, {}
        self._outbox.close()
        for answer in waiting.values():
            answer.set_exception(PeerUnavailable(self.fault))

    def _claim(self, call: int) -> Future[bytes] | None:
        with self._lock:
            return self._waiting.pop(call, None)


class Switchboard:
    def __init__(self) -> None:
        self._lines: defaultdict[str, list[Line]] = defaultdict(list)
        self._refusals: dict[str, SufficeError] = {}
        self._lock = threading.Lock()
        self._closed = False

    def add(self, line: Line) -> None:
        with self._lock:
            if self._closed:
                raise PeerUnavailable("the coordinator is stopping.")
            self._refusals.pop(line.peer, None)
            lines = [*(each for each in self._lines[line.peer] if not each.fault), line]
            self._lines[line.peer] = lines[-MAX_LINES:]
        for old in lines[:-MAX_LINES]:
            old.close(PeerUnavailable("newer links have replaced this one."))

    def refused(self, peer: str, refusal: SufficeError) -> None:
        """Keep the reason, so that an analyst is told more than that the peer is away."""
        self._refusals[peer] = refusal

    def lines(self) -> list[Line]:
        with self._lock:
            return [line for lines in self._lines.values() for line in lines if not line.fault]

    def line(self, peer: str) -> Line:
        """The newest."""
        with self._lock:
            if lines := [line for line in self._lines.get(peer, ()) if not line.fault]:
                return lines[-1]
        if refusal := self._refusals.get(peer):
            raise PeerUnavailable(f"it was turned away ({refusal.code}): {refusal}")
        raise PeerUnavailable(
            "it is not connected. Ask its owner to start it, or to run `suffice doctor`."
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for line in self.lines():
            line.close(PeerUnavailable("the coordinator is stopping."))
