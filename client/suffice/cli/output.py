"""Where a command writes its result: a file that appears whole or not at all, or stdout."""

import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from suffice_common.errors import InvalidConfig


@contextmanager
def _draft(out: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """A new file beside `out`, so that it can replace `out` in one step."""
    target = out.resolve()
    draft = target.parent / f".suffice-{secrets.token_hex(4)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise InvalidConfig(f"--out {out} is not a plain file. Give the name of one.")
        if target in [path.resolve() for path in inputs]:
            raise InvalidConfig(f"--out {out} is also an input. Give another name.")
        draft.touch(exist_ok=False)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidConfig(f"cannot write {out}: {error.strerror}. Change --out.") from None


def check_writable(out: Path, inputs: Iterable[Path]) -> None:
    """So that a long job fails before it starts, not after."""
    with _draft(out, inputs):
        pass


@contextmanager
def replacing(out: Path, inputs: Iterable[Path]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `out`, with its rights, if the block succeeds."""
    with _draft(out, inputs) as draft, draft.open("wb") as file:
        if out.exists():
            draft.chmod(out.stat().st_mode)
        yield file
        file.flush()
        os.fsync(file.fileno())
        draft.replace(out.resolve())


@contextmanager
def standard_output() -> Iterator[IO[bytes]]:
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does, and typer ends quietly
    except OSError as error:
        raise InvalidConfig(f"cannot write the output: {error.strerror}. Make room.") from None


def destination(
    out: Path | None, inputs: Iterable[Path | None]
) -> AbstractContextManager[IO[bytes]]:
    return replacing(out, filter(None, inputs)) if out else standard_output()
