"""The checks of `suffice doctor` that both roles need."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from suffice_common import tls
from suffice_common.errors import InvalidConfig

Check = tuple[str, Callable[[], str]]
"""A subject, and a function that says what it found or raises a SufficeError."""

NOTICE = timedelta(days=14)  # time enough to get a new certificate from another organisation


def lasting(certificate: bytes) -> str:
    tls.check_dates(certificate)
    _, end = tls.validity(certificate)
    if end - datetime.now(UTC) < NOTICE:
        raise InvalidConfig(f"it ends on {end:%F}, and has not been renewed. Get a new one.")
    return f"valid until {end:%F}"


def private(key: Path) -> str:
    if key.stat().st_mode & 0o007:
        raise InvalidConfig(f"every user may read {key}. Run `chmod o= {key}`.")
    return "closed to other users"
