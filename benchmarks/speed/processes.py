"""Runs commands under a stopwatch."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

Command = Sequence[str | Path]

PATIENCE = 600  # seconds


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float | None = None
    """Seconds, of all processes together."""
    megabytes: float | None = None
    """The peak of the largest process."""
    quality: str = ""
    sent: float | None = None
    """Megabytes that crossed loopback, with the headers of TLS and TCP."""


class Failed(Exception):
    """A command did not do what it was timed for."""


def timed(command: Command, folder: Path | None = None) -> Timing:
    with TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            log.seek(0)
            raise Failed(f"{' '.join(map(str, command))}\n{log.read()[-3000:]}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def loopback_megabytes() -> float:
    """So far. In the benchmark's own network namespace, nothing else adds to it."""
    return int(Path("/proc/net/dev").read_text().partition(" lo:")[2].split()[0]) / 1e6


def tried(measure: Callable[..., Timing], *arguments: object) -> Timing | Failed:
    try:
        return measure(*arguments)
    except Failed as failure:
        return failure


def median(measure: Callable[[], Timing], repeats: int) -> Timing:
    return sorted((measure() for _ in range(repeats)), key=lambda t: t.seconds)[repeats // 2]


@contextmanager
def background(command: Command, folder: Path) -> Iterator[None]:
    """A server, with its output in the folder's `log`. It ends with all that it started."""
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0) as process,
    ):
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(ready: Callable[[], object], folder: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while not ready():
        log = (folder / "log").read_text()
        if time.monotonic() > deadline or "Traceback" in log or "error (" in log:
            raise Failed(log[-3000:])
        time.sleep(0.02)
