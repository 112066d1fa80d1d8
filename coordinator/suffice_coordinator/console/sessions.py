"""Who has signed in. A browser holds a random key, and never the token."""

import hmac
import secrets
import threading
from dataclasses import dataclass, field
from time import time

LIFETIME = 12 * 3_600  # seconds; a working day
MAX_PER_TOKEN = 20  # browsers; one more ends the oldest, so that memory is bounded


@dataclass(frozen=True)
class Session:
    name: str
    secret: str = field(repr=False)
    """The token, which every request checks again. So revoking it ends the session."""
    ends: float


class Sessions:
    """Those of this process, oldest first."""

    def __init__(self) -> None:
        self._open: dict[str, Session] = {}
        self._lock = threading.Lock()

    def start(self, name: str, secret: str) -> str:
        key, now = new_key(), time()
        with self._lock:
            self._open = {k: each for k, each in self._open.items() if each.ends > now}
            self._open[key] = Session(name, secret, now + LIFETIME)
            for old in [k for k, each in self._open.items() if each.name == name][:-MAX_PER_TOKEN]:
                del self._open[old]
        return key

    def secret(self, key: str) -> str:
        """The token behind a key, or "" if the session has ended."""
        session = self._open.get(key)
        return session.secret if session and session.ends > time() else ""

    def end(self, key: str) -> None:
        with self._lock:
            self._open.pop(key, None)


def new_key() -> str:
    return secrets.token_urlsafe(32)


def form_proof(key: str) -> str:
    """What every form carries. Another site cannot read the key, so it cannot make this."""
    return hmac.new(key.encode(), b"form", "sha256").hexdigest()
