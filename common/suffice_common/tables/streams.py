"""A file's bytes as text, out of its archive if it is in one."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from suffice_common.errors import LimitExceeded, UnreadableTable
from suffice_common.tables.raw import check_expansion, first_line

MAX_LINE = 16_000_000  # characters; 10,000 columns of long numbers take a sixtieth of this


class Text:
    """Whole lines, each ending in a line feed whatever ended it in the file."""

    def __init__(self, path: Path, file: IO[bytes], stream: IO[str]) -> None:
        self._path, self._file, self._stream = path, file, stream
        self._read = 0

    def lines(self, characters: int = 0) -> str:
        """At least one line, and as many as it takes to pass `characters`. Empty at the end."""
        start, rest = self._stream.read(characters), self._stream.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise LimitExceeded(
                f"{self._path} has a line of over {MAX_LINE:,} characters, which is the limit. "
                "Check that it is a table."
            )
        text = start + rest if self._read else (start + rest).removeprefix("\ufeff")
        self._read += len(text)
        check_expansion(str(self._path), self._file.tell(), self._read)
        return text if not text or text.endswith("\n") else text + "\n"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[Text]:
    try:
        with path.open("rb") as file, io.TextIOWrapper(_unpacked(path, file), encoding) as stream:
            yield Text(path, file, stream)
    except UnicodeError as error:
        raise UnreadableTable(
            f"{path} is not {encoding} text. Save it as UTF-8, or set encoding, for example to "
            '"cp1252" (Windows, Western Europe) or "utf-16" (Excel\'s "Unicode Text").'
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> UnreadableTable:
    return UnreadableTable(
        f"cannot read {path} ({first_line(error)}). Check that the file is whole and readable, "
        "and that its name ends as its format requires."
    )


def _unpacked(path: Path, file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(file)
        case ".bz2":
            return bz2.open(file)
        case ".xz":
            return lzma.open(file)
        case ".zip":
            return _only_member(path, zipfile.ZipFile(file))
    return file


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")
    ]
    if len(files) != 1:
        raise UnreadableTable(f"{path} holds {len(files)} files, not one. Unpack the table.")
    try:
        return archive.open(files[0])
    except RuntimeError as error:  # a password, or a method that zipfile does not have
        raise UnreadableTable(f"cannot open {path} ({error}). Unpack the table.") from error
