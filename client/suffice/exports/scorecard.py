"""A model as a CSV table of points, for a spreadsheet or a credit policy."""

import math
from collections.abc import Iterator, Sequence

import polars as pl

from suffice.prediction import as_text
from suffice_common.cells import MISSING, spell_day, spell_number
from suffice_common.encoding import Encoding
from suffice_common.model import ModelFile

POINTS_TO_DOUBLE = 20  # the odds; the usual scale of credit scorecards


def to_scorecard(model: ModelFile) -> str:
    """A row for the base, and one for each knot and level. Points add up, class by class."""
    rows = [("", "base", "", "", *_points(model.intercept))]
    for term in model.terms:
        for slot, weights in zip(_slots(term.encoding), term.weights, strict=True):
            rows.append((term.encoding.name, *slot, " ".join(term.peers), *_points(weights)))
    names = ["column", "kind", "value", "peers", *(f"points_{name}" for name in model.classes)]
    table = pl.DataFrame(rows, names, orient="row")
    return pl.DataFrame({each.name: as_text(each).replace("", None) for each in table}).write_csv()


def _slots(encoding: Encoding) -> Iterator[tuple[str, str]]:
    for knot in encoding.knots:
        yield "knot", _moment(knot) if encoding.dates else spell_number(knot)
    for level in encoding.levels:
        yield "missing" if level == MISSING else "level", level
    yield "other", ""


def _moment(day: float) -> str:
    minutes, second = divmod(math.floor(day % 1 * 86_400), 60)
    clock = f" {minutes // 60:02}:{minutes % 60:02}:{second:02}" if day % 1 else ""
    return spell_day(day) + clock


def _points(logits: Sequence[float]) -> list[str]:
    return [f"{logit * POINTS_TO_DOUBLE / math.log(2):z.6f}" for logit in logits]
