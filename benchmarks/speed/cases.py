"""What is timed, and against which target. Each case yields rows of the table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import polars as pl

from benchmarks.speed import rival_runs
from benchmarks.speed.processes import Failed, Timing, median, timed, tried
from benchmarks.speed.product import SUFFICE, from_the_peers_start, nodes, simulate
from benchmarks.speed.sources import every_source
from benchmarks.speed.tables import SYNTHETIC, Deal, dealt
from benchmarks.speed.weak_labels import BY_LAYOUT, UNLABELLED

MILLION = 1_000_000
REPEATS = 3  # of what takes a few seconds


@dataclass(frozen=True)
class Place:
    data: Path
    cache: Path

    def tables(self, *deal: str | int | bool) -> Path:
        return dealt(Deal(*deal), self.data, self.cache)


@dataclass(frozen=True)
class Row:
    what: str
    ours: Timing | Failed
    against: str = ""
    theirs: Timing | Failed | None = None
    target: float | None = None
    """The least that their time over ours should be."""


def study(place: Place) -> Iterator[Row]:
    folder = place.tables("adult")
    cold = median(partial(simulate, folder), REPEATS)
    with nodes(folder) as running:
        warm = median(lambda: running.train()[1], REPEATS)
    with rival_runs.flower(folder, place.cache) as (first, run):
        usual, least = run(3), run(1)
    deprecated = median(partial(rival_runs.flower_deprecated, folder, place.cache), REPEATS)
    yield Row("adult, running nodes", warm, "Flower", usual, 10)
    yield Row("adult, running nodes", warm, "Flower, one round", least)
    yield Row("adult, cold start", cold, "Flower", first, 5)
    yield Row("adult, cold start", cold, "Flower, deprecated", deprecated, 1)


def fate(place: Place) -> Iterator[Row]:
    folder = place.tables("adult", "vertical", 2)
    with nodes(folder) as running:
        ours = median(lambda: running.train()[1], REPEATS)
    theirs = rival_runs.fate(folder, place.cache)
    yield Row("adult, vertical, running nodes", ours, "FATE", theirs, 100)


@cache
def _two_million(place: Place, layout: str) -> Timing:
    return median(partial(simulate, place.tables("adult", layout, 3, 2 * MILLION)), REPEATS)


def two_million(place: Place) -> Iterator[Row]:
    whole = place.tables("adult", "horizontal", 1, 2 * MILLION)
    pooled = {matrix: rival_runs.pooled(whole, matrix) for matrix in ("dense", "sparse")}
    for layout in ("horizontal", "vertical"):
        for matrix, (training, _) in pooled.items():
            ours = _two_million(place, layout)
            yield Row(f"2M rows, {layout}", ours, f"pooled, {matrix}", training, 5)
    predicting = min((timing for _, timing in pooled.values()), key=lambda t: t.seconds)
    model = place.tables("adult", "horizontal", 3, 2 * MILLION) / "model.json"
    predict = partial(timed, [SUFFICE, "predict", model, "peer0.csv", "--out=out.csv"], whole)
    yield Row("predict, 2M rows", median(predict, REPEATS), "scikit-learn", predicting, 3)


def twenty_million(place: Place) -> Iterator[Row]:
    small = _two_million(place, "horizontal")
    large = simulate(place.tables("adult", "horizontal", 3, 20 * MILLION))
    yield Row("20M rows, horizontal", large, "2M rows", small, 1 / 11)


def shapes(place: Place) -> Iterator[Row]:
    """Each beside a smaller twin, to show how time and bytes grow."""
    for what, sizes, deal in (
        ("horizontal peers, 2M rows", (50, 5), lambda n: ("adult", "horizontal", n, 2 * MILLION)),
        ("vertical peers", (10, 2), lambda n: ("credit_default", "vertical", n)),
        ("columns, horizontal", (1_000, 100), lambda n: (f"{SYNTHETIC}.{n}", "horizontal")),
        ("columns, vertical", (1_000, 100), lambda n: (f"{SYNTHETIC}.{n}", "vertical")),
        ("classes, 500,000 rows", (26, 3), lambda n: (f"letter.{n}", "horizontal", 3, 500_000)),
    ):
        large, small = (tried(simulate, place.tables(*deal(size))) for size in sizes)
        yield Row(f"{sizes[0]:,} {what}", large, f"{sizes[1]} {what}", small)


def latency(place: Place) -> Iterator[Row]:
    folder = place.tables("adult")
    row = pl.read_csv(folder / "test.csv").row(0, named=True)
    with nodes(folder) as running:
        path = f"/studies/{running.train()[0]}"
        yield Row("a refit", median(running.stopwatch(f"{path}/refit", {"penalty": 1}), 5))
        predict = running.stopwatch(f"{path}/predict", {"rows": [row]})
        yield Row("one prediction over REST", median(predict, 101))
    yield Row("suffice --help", Timing(median(partial(timed, [SUFFICE, "--help"]), 11).seconds))


def features(place: Place, rows: int) -> Iterator[Row]:
    """The command from a cold start, against the same study on running nodes."""
    for layout, studies in BY_LAYOUT.items():
        folder = place.tables("bank_full", layout, 2, rows, True)
        with nodes(folder, others=[UNLABELLED]) as running:
            for name, fields in studies.items():
                command = tried(simulate, folder, fields)
                rest = tried(lambda fields: running.train(fields)[1], fields)
                yield Row(f"{_length(rows)}, {layout}: {name}", command, "over REST", rest)


def sources(place: Place, rows: int) -> Iterator[Row]:
    folder = place.tables("bank_full", "horizontal", 1, rows)
    with every_source(folder) as offered:
        for name, source in offered.items():
            command = tried(simulate, folder, {}, source)
            rest = tried(from_the_peers_start, folder, source)
            yield Row(f"{_length(rows)} from {name}", command, "over REST, from its start", rest)


def _length(rows: int) -> str:
    return f"{rows:,} rows" if rows else "bank_full"


CASES: dict[str, Callable[[Place], Iterator[Row]]] = {
    "study": study,
    "2m": two_million,
    "latency": latency,
    "20m": twenty_million,
    "shapes": shapes,
    "features": partial(features, rows=0),
    "features-1m": partial(features, rows=MILLION),
    "sources": partial(sources, rows=0),
    "sources-500k": partial(sources, rows=MILLION // 2),
    "fate": fate,
}
RIVALS = {"study": "flower", "fate": "fate"}
