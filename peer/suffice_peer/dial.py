"""An outbound-only peer: it keeps a stream open to each coordinator, and answers over it."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import grpc

from suffice_common.errors import (
    CoordinatorUnavailable,
    LimitExceeded,
    PeerUnavailable,
    SufficeError,
)
from suffice_common.wire import chunks
from suffice_common.wire.codec import encode_answer
from suffice_common.wire.hello import hello
from suffice_common.wire.stream import Outbox, messages
from suffice_common.wire.v1.peer_pb2 import Frame
from suffice_common.wire.v1.peer_pb2_grpc import CoordinatorStub
from suffice_peer.config import PeerConfig
from suffice_peer.enrol import connected
from suffice_peer.gate.gate import Gate
from suffice_peer.gate.policy import MAX_OPEN_STUDIES
from suffice_peer.health import PULSE_SECONDS, pulse_file

log = logging.getLogger(__name__)

DRAIN_SECONDS = 25  # Kubernetes kills a container 30 s after SIGTERM
FLUSH_SECONDS = 3  # of what is left, for the last answers to go out
# A thread for each open study and some to spare, so that a small request queues behind none.
THREADS = MAX_OPEN_STUDIES + 8
FIRST_PAUSE = 0.2  # seconds; a link that was merely dropped is back at once
LONGEST_PAUSE = 10.0  # seconds; well within the minute for which a study waits


class _Dialler(threading.Thread):
    """Keeps the stream to one address."""

    def __init__(self, config: PeerConfig, address: str, gate: Gate, workers: Executor) -> None:
        super().__init__(name="dial", daemon=True)
        self._config, self._address, self._gate, self._workers = config, address, gate, workers
        self._lock = threading.Lock()
        self._open: tuple[grpc.Channel, Outbox] | None = None
        self._calls: set[Future[None]] = set()
        self.stopping = threading.Event()
        self.attached = False

    def run(self) -> None:
        pause, reported = FIRST_PAUSE, ""
        while not self.stopping.is_set():
            began = time.monotonic()
            try:
                self._attach()
            except SufficeError as error:
                if (self.attached or error.code != reported) and not self.stopping.is_set():
                    log.warning("%s (%s). Dialling again.", error, reported := error.code)
            steady = self.attached and time.monotonic() - began > LONGEST_PAUSE
            self.attached = False
            pause = FIRST_PAUSE if steady else min(2 * pause, LONGEST_PAUSE)
            # At random, so that a restarted coordinator's peers do not all return at one instant.
            self.stopping.wait(random.uniform(pause / 2, pause))

    def finish(self, deadline: float) -> None:
        """After `stopping` is set: send the answers that are under way, and hang up."""
        with self._lock:
            calls, opened = set(self._calls), self._open
        wait(calls, max(deadline - time.monotonic(), 0))
        if opened:
            channel, outbox = opened
            outbox.close()
            self.join(FLUSH_SECONDS if self.attached else 0)
            channel.close()
        self.join()

    def _attach(self) -> None:
        outbox = Outbox(Frame(hello=hello()))
        with connected(self._address, self._config.credentials(), self._config.proxy) as channel:
            with self._lock:
                if self.stopping.is_set():
                    return
                self._open = channel, outbox
                frames = CoordinatorStub(channel).Attach(outbox.frames())
            try:
                if next(frames, None) is not None:
                    self.attached = True
                    _pulse(self._config)
                    log.info("peer %s is connected to %s", self._config.name, self._address)
                for call, request in messages(frames, chunks.MAX_REQUEST_BYTES):
                    if refusal := self._take(call, request, outbox):
                        outbox.put(call, encode_answer(refusal))
            finally:
                outbox.close()
        raise CoordinatorUnavailable(f"the coordinator at {self._address} hung up")

    def _take(
        self, call: int, request: bytes | LimitExceeded, outbox: Outbox
    ) -> SufficeError | None:
        if isinstance(request, LimitExceeded):
            return request
        with self._lock:
            self._calls = {each for each in self._calls if not each.done()}
            if self.stopping.is_set() or len(self._calls) >= THREADS:
                return PeerUnavailable("it is stopping, or has too much to do. Retry.")
            self._calls.add(
                self._workers.submit(lambda: outbox.put(call, self._gate.answer(request)))
            )
        return None


@contextmanager
def dialling(config: PeerConfig, gate: Gate) -> Iterator[None]:
    """Stay attached until the block ends, then let the requests in flight finish."""
    stop = threading.Event()
    with ThreadPoolExecutor(THREADS, thread_name_prefix="peer") as workers:
        diallers = [_Dialler(config, address, gate, workers) for address in config.coordinator]

        def beat() -> None:
            while not stop.wait(PULSE_SECONDS):
                if any(dialler.attached for dialler in diallers):
                    _pulse(config)

        heart = threading.Thread(target=beat, name="pulse", daemon=True)
        for thread in (*diallers, heart):
            thread.start()
        try:
            yield
        finally:
            stop.set()
            deadline = time.monotonic() + DRAIN_SECONDS
            for dialler in diallers:
                dialler.stopping.set()
            for dialler in diallers:
                dialler.finish(deadline)
            heart.join()
            with suppress(OSError):
                pulse_file(config).unlink()


def _pulse(config: PeerConfig) -> None:
    with suppress(OSError):  # the health check then fails, as it should on a broken disk
        pulse_file(config).touch()
