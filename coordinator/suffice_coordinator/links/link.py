"""What every link does, whatever carries its bytes."""

import random
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from suffice_common.errors import PeerUnavailable, RateLimited, StoreUnavailable, SufficeError
from suffice_common.protocol import Answer
from suffice_common.wire.codec import decode_answer

HEALABLE = PeerUnavailable, StoreUnavailable, RateLimited
FIRST_PAUSE = 0.05  # seconds; a dropped connection is back at once
LONGEST_PAUSE = 2.0  # seconds; a restarted peer is found soon, and a dead one is not flooded
# Seconds. An attempt at a peer that is down fails at once, so one that lasted this long reached it.
STEADY = 5.0


@dataclass(frozen=True)
class Limits:
    """How long to wait for a peer. Times are in seconds."""

    attempt: float
    """For one answer."""
    patience: float = 0.0
    """From the start of an outage until giving up."""
    outages: int = 1
    """How many separate outages get that patience, each in full."""


@dataclass(frozen=True)
class Reply:
    answer: Answer
    encoded: bytes
    """As it arrived, for the store."""


class Link(ABC):
    """The only thing that a coordinator can do to a peer is to ask it."""

    def __init__(self, peer: str) -> None:
        self.peer = peer

    @abstractmethod
    def carry(self, request: bytes, timeout: float) -> bytes:
        """One attempt. Raises PeerUnavailable if another attempt could succeed."""

    @abstractmethod
    def close(self) -> None:
        """End the attempts that are under way, and refuse new ones."""

    def ask(self, request: bytes, limits: Limits, halt: threading.Event | None = None) -> Reply:
        """The peer's answer, or its refusal as a typed error that names the peer.

        Retrying is safe because a peer answers a repeated request from its store, at no new cost.
        When patience runs out, the error is a PeerUnavailable whatever ailed the peer.
        """
        halt = halt or threading.Event()
        pause, deadline, outages = FIRST_PAUSE, 0.0, 0
        while True:
            began, encoded = time.monotonic(), None
            try:
                encoded = self.carry(request, limits.attempt)
                return Reply(decode_answer(encoded), encoded)
            except HEALABLE as error:
                now = time.monotonic()
                was_back = STEADY <= now - began < limits.attempt
                if not outages or (was_back and outages < limits.outages):
                    pause, deadline, outages = FIRST_PAUSE, now + limits.patience, outages + 1
                if now >= deadline or halt.wait(random.uniform(pause / 2, pause)):
                    if isinstance(error, StoreUnavailable) and encoded is None:
                        raise  # the coordinator's own database, so no fault of the peer's
                    ailment = (
                        error if isinstance(error, PeerUnavailable) else PeerUnavailable(error)
                    )
                    raise self._named(ailment) from None
                pause = min(2 * pause, LONGEST_PAUSE)
            except SufficeError as error:
                raise self._named(error) from None

    def _named(self, error: SufficeError) -> SufficeError:
        name = f'peer "{self.peer}"'
        return error if str(error).startswith(name) else type(error)(f"{name}: {error}")
