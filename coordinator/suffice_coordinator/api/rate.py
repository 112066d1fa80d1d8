"""How many requests a token may make."""

import threading
from time import monotonic

from suffice_common.errors import RateLimited

BURST_SECONDS = 10  # a token that was idle may make this many seconds' requests at once


class RateLimit:
    """A leaky bucket for each token, in this process."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._empty_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def take(self, token: str) -> None:
        with self._lock:
            now = monotonic()
            empty_at = max(self._empty_at.get(token, now), now)
            if empty_at - now > BURST_SECONDS:
                raise RateLimited(
                    f"a token may make {self._per_second:g} requests a second. Slow down, or "
                    "use ?wait in place of polling."
                )
            self._empty_at[token] = empty_at + 1 / self._per_second
