"""The geometry of charts. `templates/charts.html` draws it as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Tick = tuple[float, str]


@dataclass(frozen=True)
class Scale:
    """From values to coordinates: by default, to percentages of a width."""

    low: float
    high: float
    start: float = 0
    end: float = 100

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start), 2)


@dataclass(frozen=True)
class Plot:
    """Axes in a box of `width` by `height`, which the page scales to fit."""

    width: int
    height: int
    x: Scale
    y: Scale
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]

    def points(self, pairs: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(x):g},{self.y(y):g}" for x, y in pairs)


def unit_square() -> Plot:
    ticks = [(step / 4, f"{step / 4:.0%}") for step in range(5)]
    return Plot(340, 310, Scale(0, 1, 56, 322), Scale(0, 1, 268, 8), ticks, ticks)


def round_up(value: float) -> float:
    """The next round number, for the end of an axis."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * power >= value)


def short(number: float) -> str:
    for size, unit in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if max(size, 1e4) <= abs(number) < 1e3 * size:
            return f"{number / size:.3g}{unit}"
    return f"{number:.4g}"
