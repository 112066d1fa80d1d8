"""Holds a server at a named stage of a study, so that a fault can strike exactly there.

The product has no hooks for this. A drill's process wraps the methods below before it runs the
real command. Each wrapper reports to the drill over a socket, and waits for leave to go on.
"""

import hashlib
import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from suffice_common.protocol import Request
from suffice_coordinator.runner.conversation import Conversation
from suffice_coordinator.runner.scheduler import Scheduler
from suffice_coordinator.store.exchanges import Exchanges
from suffice_coordinator.store.studies import Studies
from suffice_peer.gate.gate import Gate, _Paid
from suffice_peer.gate.ledger import Books

# A class, its method, and the stages just before and just after it.
PEER = (
    (Gate, "_admit", None, "budget reserved"),
    (Gate, "_query", "query received", "release about to leave"),
    (Books, "charge", None, "charge not committed"),
    (_Paid, "release", "charge committed", None),
    (Books, "store", "noise drawn", "release not committed"),
    (Gate, "_close", "budget about to return", None),
)
COORDINATOR = (
    (Conversation, "admit", "study planned", "study admitted"),
    (Exchanges, "add", "round planned", "round stored"),
    (Exchanges, "answer", "release not acknowledged", "release acknowledged"),
    (Studies, "succeed", "model solved", None),
    (Scheduler, "_close", "peers about to be told", None),
)
PEER_STAGES, COORDINATOR_STAGES = (
    tuple(stage for _, _, *stages in wires for stage in stages if stage)
    for wires in (PEER, COORDINATOR)
)


def digest(answer):
    return hashlib.sha256(answer).hexdigest()


def install(who, path):
    """In a server's own process."""

    def report(stage, values):
        request = next((each for each in values if isinstance(each, Request)), None)
        answer = next((digest(each) for each in values if isinstance(each, bytes)), None)
        event = who, stage, request and request.study, request and request.number, answer
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(path))
            line.sendall(json.dumps(event).encode() + b"\n")
            line.recv(1)

    def wrapped(method, before, after):
        def call(*arguments):
            if before:
                report(before, arguments)
            result = method(*arguments)
            if after:
                report(after, (result, *arguments))
            return result

        return call

    for owner, name, before, after in (*PEER, *COORDINATOR):
        setattr(owner, name, wrapped(getattr(owner, name), before, after))


@dataclass(frozen=True)
class Event:
    who: str
    stage: str
    study: str | None
    number: int | None
    digest: str | None
    """Of the release, at those of a peer's stages that have one."""


@dataclass
class Trap:
    who: str
    stage: str
    passes: int
    """How often the stage may go by first."""
    sprung: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)


class _Report(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, ValueError):  # its sender was killed
            if trap := self.server.note(Event(*json.loads(self.rfile.readline()))):
                trap.sprung.set()
                trap.opened.wait()


class Watch(socketserver.ThreadingUnixStreamServer):
    """The drill's end. Its events are a record of releases that owes nothing to any store."""

    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), _Report)
        self.events, self.trap, self._lock = [], None, threading.Lock()

    def note(self, event):
        with self._lock:
            self.events.append(event)
            trap = self.trap
            if trap and (trap.who, trap.stage) == (event.who, event.stage):
                trap.passes -= 1
                if trap.passes < 0:
                    self.trap = None
                    return trap
        return None


@contextmanager
def watching(path):
    with Watch(path) as watch:
        threading.Thread(target=watch.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield watch
        finally:
            watch.shutdown()
