"""Numbered requests and answers over the one stream that an outbound peer keeps open."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from suffice_common.errors import LimitExceeded
from suffice_common.wire import chunks
from suffice_common.wire.v1.peer_pb2 import Frame

BACKLOG = 16  # messages; if the other side stops reading, senders wait and memory stays bounded
GLANCE = 0.2  # seconds between a waiting sender's looks at whether the stream has ended


class Outbox:
    """What one side sends: `first`, then whole messages in turn, until it is closed."""

    def __init__(self, first: Frame) -> None:
        self._first = first
        self._messages: queue.Queue[tuple[int, bytes] | None] = queue.Queue(BACKLOG)
        self._closed = threading.Event()

    def put(self, call: int, message: bytes, timeout: float = math.inf) -> None:
        """Dropped if the stream has ended. The coordinator then asks again."""
        deadline = time.monotonic() + timeout
        while not self._closed.is_set():
            try:
                self._messages.put((call, message), timeout=GLANCE)
                return
            except queue.Full:
                if time.monotonic() > deadline:
                    raise TimeoutError from None

    def close(self) -> None:
        """What is already queued still goes out."""
        self._closed.set()
        with suppress(queue.Full):
            self._messages.put_nowait(None)

    def frames(self) -> Iterator[Frame]:
        yield self._first
        while not (self._closed.is_set() and self._messages.empty()):
            if queued := self._messages.get():
                call, message = queued
                for chunk in chunks.split(message):
                    yield Frame(chunk=chunk)
                yield Frame(end_of_call=call)


def messages(frames: Iterable[Frame], limit: int) -> Iterator[tuple[int, bytes | LimitExceeded]]:
    """Each call's number and message. One of over `limit` bytes is skipped, and the rest go on."""
    message = bytearray()
    for frame in frames:
        if frame.end_of_call:
            fits = len(message) <= limit
            yield frame.end_of_call, bytes(message) if fits else chunks.too_large(limit)
            message.clear()
        elif len(message) <= limit:
            message += frame.chunk.data
