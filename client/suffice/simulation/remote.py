"""Starts the process that hosts the peers, and talks to it in lines of JSON.

The host stops its peers and deletes the folder when its stdin closes. The system closes that
however this process ends, so nothing is left behind even after `kill -9`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from suffice_common.errors import PeerUnavailable, from_code


@dataclass(frozen=True)
class Job:
    sources: dict[str, str]
    epsilon: float | None
    exact: bool


@dataclass(frozen=True)
class StartedPeer:
    address: str
    notes: list[str]


def send(pipe: IO[Any], message: object) -> None:
    """Write one line, unbuffered. If the reader has gone, the next read will show it."""
    line = json.dumps(message).encode() + b"\n"
    with suppress(BrokenPipeError):
        while line:
            line = line[os.write(pipe.fileno(), line) :]


class Host:
    def __init__(self, folder: Path, orders: IO[bytes], replies: IO[bytes]) -> None:
        self.folder = folder
        self._orders = orders
        self._replies = replies

    @cached_property
    def peers(self) -> dict[str, StartedPeer]:
        """Waits until all of them listen."""
        return {name: StartedPeer(**fields) for name, fields in self._receive().items()}

    def approve(self, study_id: str, peers: Sequence[str]) -> None:
        send(self._orders, {"study": study_id, "peers": peers})
        self._receive()

    def _receive(self) -> Any:
        line = self._replies.readline()
        if not line:
            raise PeerUnavailable("the process that starts the peers has died. Check free memory.")
        reply = json.loads(line)
        if "code" in reply:
            raise from_code(reply["code"], reply["detail"])
        return reply["result"]


@contextmanager
def hosting(job: Job) -> Iterator[Host]:
    folder = Path(tempfile.mkdtemp(prefix="suffice-"))
    # -P keeps the user's files from shadowing modules. A session of its own keeps Ctrl-C away.
    command = [sys.executable, "-P", "-m", "suffice.simulation.host", str(folder)]
    try:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as process:
            assert process.stdin and process.stdout
            send(process.stdin, asdict(job))
            yield Host(folder, process.stdin, process.stdout)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
