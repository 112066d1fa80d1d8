"""What each column does to the odds, laid out for the page."""

import math
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.cells import number_of
from suffice_common.encoding import Encoding
from suffice_common.model import ModelFile, Term
from suffice_common.report.charts import Plot, Scale, Tick, round_up, short

MOST_LEVELS = 100  # of one column, the strongest; the scorecard has them all
SHADES = 4
_TICK_CHARACTERS = 38  # that fit side by side under a plot
_Z = 1.96


@dataclass(frozen=True)
class Slot:
    name: str
    effects: list[float]
    """Of two classes, the second's log odds. Of more, each one's against the average class."""
    margin: float | None
    """Half the 95% interval, where the model has standard errors."""
    shades: list[int]


@dataclass(frozen=True)
class Effect:
    name: str
    peers: tuple[str, ...]
    adds: float | None
    """The AUC that would be lost without the column."""
    knots: list[Slot]
    levels: list[Slot]
    omitted: int
    plot: Plot
    bars: Scale


def ranked(model: ModelFile) -> list[Term]:
    """By the AUC that each adds or, where that is not known, by the span of its effect."""
    adds = model.evaluation.column_adds
    return sorted(model.terms, key=lambda term: (-adds.get(term.encoding.name, 0), -span(term)))


def span(term: Term) -> float:
    return float(np.ptp(_contrasts(term), axis=0).max())


def effects(model: ModelFile) -> list[Effect]:
    """All on one scale, so that columns can be compared by eye."""
    reach = round_up(max(0.1, *(np.abs(_contrasts(term)).max() for term in model.terms)))
    adds = model.evaluation.column_adds
    return [_effect(term, adds.get(term.encoding.name), reach) for term in ranked(model)]


def _contrasts(term: Term) -> Matrix:
    weights = np.array(term.weights)
    return np.diff(weights) if weights.shape[1] == 2 else weights - weights.mean(1, keepdims=True)


def _effect(term: Term, adds: float | None, reach: float) -> Effect:
    encoding, contrasts = term.encoding, _contrasts(term)
    count = len(encoding.knots)
    names = _knot_names(encoding) + [
        f"exactly {name}" if count and number_of(name) is not None else name
        for name in encoding.slot_names[count:]
    ]
    errors = term.standard_errors or [None] * len(names)
    # By the square root, or one extreme weight would leave all others blank.
    shades = (np.sign(contrasts) * np.sqrt(np.abs(contrasts) / reach) * SHADES).round().astype(int)
    slots = [
        Slot(name, row, None if error is None else _Z * error, shade)
        for name, row, error, shade in zip(
            names, contrasts.tolist(), errors, shades.tolist(), strict=True
        )
    ]
    knots, levels, other = slots[:count], slots[count:-1], slots[-1]
    shown = sorted(levels, key=lambda slot: -max(map(abs, slot.effects)))[:MOST_LEVELS]
    shown.sort(key=lambda slot: -slot.effects[0] if len(slot.effects) == 1 else 0)
    y_ticks = [(y, f"{y:+g}".replace("-", "\N{MINUS SIGN}")) for y in (-reach, reach)] + [(0, "0")]
    x, y = Scale(0, count - 1, 44, 306), Scale(-reach, reach, 136, 8)
    plot = Plot(340, 160, x, y, _ticks(names[:count]), y_ticks)
    omitted, bars = len(levels) - len(shown), Scale(-reach, reach)
    return Effect(encoding.name, term.peers, adds, knots, [*shown, other], omitted, plot, bars)


def _knot_names(encoding: Encoding) -> list[str]:
    brief = list(map(short, encoding.knots))
    exact = encoding.dates or len(set(brief)) < len(brief)
    return encoding.slot_names[: len(brief)] if exact else brief


def _ticks(names: list[str]) -> list[Tick]:
    """Both ends, and as many between as fit."""
    fit = max(_TICK_CHARACTERS // (max(map(len, names), default=0) + 2), 2)
    last = len(names) - 1
    stride = max(math.ceil(last / (fit - 1)), 1)
    places = np.linspace(0, last, last // stride + 1 if names else 0).round().astype(int)
    return [(at, names[at]) for at in places.tolist()]
