"""`suffice coordinator serve` or `suffice peer serve`, in a process that can be killed.

Each is forked from a parent that has done the imports, which makes a restart ten times cheaper.
"""

import multiprocessing
import os
import re
import sys
import time

from drills import tripwires
from suffice import cli
from suffice.threads import limit_blas
from suffice_common import tls
from suffice_coordinator.links import link
from suffice_peer import dial

HANG = 600  # seconds; nothing in a drill takes this long, however busy the machine
PRELOADED = (
    "drills.deployment",
    "psycopg",
    "scipy.linalg",
    "scipy.optimize",
    "sqlalchemy.dialects.postgresql",
    "suffice_coordinator.serve",
    "uvicorn.protocols.http.auto",
)


def until(reached, what):
    deadline = time.monotonic() + HANG
    while not (result := reached()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, name, config, log, watch):
        role = "coordinator" if name == "coordinator" else "peer"
        self._arguments = name, [role, "serve", "--config", str(config)], log, watch
        self.name, self.log, self._process, self._logged = name, log, None, 0
        log.touch()

    def start(self):
        limit_blas()
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(list(PRELOADED))
        self._logged = self.log.stat().st_size
        self._process = context.Process(target=_serve, args=self._arguments, daemon=True)
        self._process.start()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.join()

    def check_alive(self):
        assert self._process.is_alive(), f"{self.name} died: {self.log.read_text()[-2000:]}"

    def address(self, words):
        """What its log gives after these words, since the last start."""

        def logged():
            self.check_alive()
            text = self.log.read_bytes()[self._logged :].decode()
            return re.search(rf'{words} ([^"]+)"', text)

        return until(logged, f"{self.name} to start")[1]


def _serve(name, arguments, log, watch):
    with log.open("a") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    if watch:
        tripwires.install(name, watch)
        _hasten()
    sys.argv = ["suffice", *arguments]
    cli.main()


def _hasten():
    """As shipped, a stalled link is noticed in 35 s, and a peer waits up to 10 s to dial again."""
    quick = {
        "grpc.keepalive_time_ms": 1_000,
        "grpc.keepalive_timeout_ms": 1_000,
        "grpc.http2.ping_timeout_ms": 1_000,
        "grpc.http2.min_ping_interval_without_data_ms": 100,
        "grpc.initial_reconnect_backoff_ms": 200,
    }
    tls.KEEPALIVE = tuple((dict(tls.KEEPALIVE) | quick).items())
    tls.SERVER_OPTIONS = tuple((dict(tls.SERVER_OPTIONS) | quick).items())
    dial.LONGEST_PAUSE = link.LONGEST_PAUSE = 0.3
