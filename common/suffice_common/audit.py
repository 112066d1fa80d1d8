"""The audit log of a peer or a coordinator. Each record holds the hash of the one before it.

So a record cannot be changed, dropped or moved without changing every later hash. Whoever can
write the database can still rewrite the whole chain or cut its end off, which only a hash noted
elsewhere reveals.
"""

import getpass
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from suffice_common.errors import BrokenAuditLog, VersionMismatch
from suffice_common.schema import Document

FORMAT = 1
START = "0" * 64

Details = Mapping[str, str | int | bool | None]

SQLITE_TRIGGERS = tuple(
    f"CREATE TRIGGER audit_no_{verb} BEFORE {verb} ON audit "
    "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
    for verb in ("update", "delete")
)


class Record(Document):
    """Who did what, and when."""

    format: int
    number: int
    at: str
    actor: str
    action: str
    subject: str
    details: dict[str, str | int | bool | None]
    previous: str
    hash: str
    """SHA-256 of the other fields as ASCII JSON, with sorted keys and no spaces."""


@dataclass(frozen=True)
class Head:
    """The end of a chain. Its hash vouches for every record."""

    number: int = 0
    hash: str = START


def local_actor(role: str) -> str:
    """Whoever runs a command on this machine."""
    try:
        return f"{role}:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user need not have a name
        return role


def following(
    last: str | None, actor: str, action: str, subject: str, details: Details
) -> tuple[int, str]:
    """The number and the line of the record that comes after the line `last`."""
    before = parse(last, "the last record") if last else Head()
    fields = {
        "format": FORMAT,
        "number": before.number + 1,
        "at": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "actor": actor,
        "action": action,
        "subject": subject,
        "details": dict(details),
        "previous": before.hash,
    }
    return before.number + 1, _line(fields | {"hash": _hash(fields)})


def verify(lines: Iterable[str | bytes], noted: str | None = None) -> Head:
    """The head of an unbroken chain. A hash that was `noted` earlier must be in it."""
    head, seen = Head(), noted in (None, START)
    for number, line in enumerate(filter(lambda line: line.strip(), lines), 1):
        record = parse(line, f"record {number}")
        if (record.number, record.previous) != (number, head.hash):
            raise _broken(f"record {number} is missing or out of place")
        if record.hash != _hash(record.model_dump(exclude={"hash"})):
            raise _broken(f"record {number} was changed")
        head, seen = Head(number, record.hash), seen or record.hash == noted
    if not seen:
        raise _broken(f"no record has the hash {noted}, so the log was cut short or rewritten")
    return head


def parse(line: str | bytes, which: str) -> Record:
    try:
        record = Record.model_validate_json(line)
    except ValidationError:
        raise _broken(f"{which} is damaged") from None
    if record.format > FORMAT:
        raise VersionMismatch(f"{which} has format {record.format}. Upgrade Suffice to read it.")
    return record


def _line(fields: Mapping[str, object]) -> str:
    return json.dumps(fields, sort_keys=True, separators=(",", ":"))


def _hash(fields: Mapping[str, object]) -> str:
    return hashlib.sha256(_line(fields).encode()).hexdigest()


def _broken(fault: str) -> BrokenAuditLog:
    return BrokenAuditLog(f"in the audit log, {fault}. Compare it with an export or a backup.")
