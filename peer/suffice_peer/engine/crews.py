"""Who passes over a snapshot's chunks: threads of the peer, or its owner's Dask workers."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol, TypeVar

from suffice_common.threads import spread
from suffice_peer.cluster import connected
from suffice_peer.engine.chunks import Chunk, Snapshot
from suffice_peer.engine.selection import Encoded, PositionCache, Scope, Selection

T = TypeVar("T")

MOST_THREADS = 4  # each holds up to 100 MB while it works


@dataclass(frozen=True)
class Stint:
    """The chunks that one thread or worker goes through."""

    snapshot: str
    chunks: dict[int, Chunk]

    def run(
        self, work: Callable[[Iterable[Selection]], T], scope: Scope, cache: PositionCache
    ) -> T:
        encoded = (Encoded((self.snapshot, n), chunk, cache) for n, chunk in self.chunks.items())
        return work(each.select(scope) for each in encoded)


def _stints(snapshot: Snapshot, most: int) -> Sequence[Stint]:
    numbered = list(enumerate(snapshot.chunks))
    return [Stint(snapshot.id, dict(numbered[j::most])) for j in range(min(most, len(numbered)))]


class Crew(Protocol):
    def __call__(self, work: Callable[[Iterable[Selection]], T], scope: Scope) -> Iterator[T]:
        """The result of `work` on each stint. Every chunk is in just one."""


@contextmanager
def threads(snapshot: Snapshot, cache: PositionCache) -> Iterator[Crew]:
    shares = _stints(snapshot, min(os.cpu_count() or 1, MOST_THREADS))
    yield lambda work, scope: spread(lambda s: s.run(work, scope, cache), shares, len(shares))


@contextmanager
def workers(snapshot: Snapshot, scheduler: str) -> Iterator[Crew]:
    with connected(scheduler) as cluster:
        shares = _stints(snapshot, len(cluster.threads))
        yield lambda work, scope: cluster.map(partial(_at_worker, work, scope), shares)


def _at_worker(work: Callable[[Iterable[Selection]], T], scope: Scope, stint: Stint) -> T:
    return stint.run(work, scope, _cache_of_this_process())


@cache
def _cache_of_this_process() -> PositionCache:
    return PositionCache()
