"""How a method talks to its runner: it yields rounds of queries and receives their releases."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from suffice_common.protocol import Release
from suffice_common.queries import Query

T = TypeVar("T")


@dataclass(frozen=True)
class Round:
    """Queries that do not depend on each other, so that a runner may ask them at once."""

    stage: str
    """What the round is for, in words for a progress line."""
    asks: Sequence[tuple[str, Query]]
    """Pairs of a peer's name and a query."""


Method = Generator[Round, Sequence[Release], T]
"""Deterministic and free of I/O. It receives one release for each ask, in the same order."""


@dataclass(frozen=True)
class Exchange:
    """A stored query with its release."""

    peer: str
    query: Query
    release: Release
