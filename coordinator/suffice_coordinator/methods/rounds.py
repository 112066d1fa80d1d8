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


def together(methods: Sequence[Method[T]]) -> Method[list[T]]:
    """Run independent methods side by side, so that their rounds share round trips."""
    results: dict[int, T] = {}
    answers: dict[int, Sequence[Release] | None] = dict.fromkeys(range(len(methods)))
    while True:
        rounds: dict[int, Round] = {}
        for number, answer in answers.items():
            try:
                method = methods[number]
                rounds[number] = next(method) if answer is None else method.send(answer)
            except StopIteration as stop:
                results[number] = stop.value
        if not rounds:
            return [results[number] for number in range(len(methods))]
        asks = [ask for each in rounds.values() for ask in each.asks]
        releases = iter((yield Round(next(iter(rounds.values())).stage, asks)))
        answers = {number: [next(releases) for _ in each.asks] for number, each in rounds.items()}


def recorded(method: Method[T], exchanges: list[Exchange]) -> Method[T]:
    """The same method, with each of its exchanges added to `exchanges` before it goes on."""
    try:
        asked = next(method)
        while True:
            releases = yield asked
            pairs = zip(asked.asks, releases, strict=True)
            exchanges += [Exchange(*ask, release) for ask, release in pairs]
            asked = method.send(releases)
    except StopIteration as stop:
        result: T = stop.value
        return result
