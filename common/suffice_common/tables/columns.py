"""From one column of a source to cells. A cell's value depends on it and the settings alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from suffice_common.arrays import Integers, Mask, Vector
from suffice_common.cells import MISSING, Cells, level_key
from suffice_common.encoding import Declaration
from suffice_common.schema import MAX_TEXT
from suffice_common.tables.dates import (
    MICROSECONDS,
    distinct,
    numeric_dates,
    within_calendar,
    written_dates,
)
from suffice_common.tables.numbers import (
    EXACT_BELOW,
    Parsed,
    matches,
    plain_numbers,
    written_numbers,
)
from suffice_common.tables.settings import ColumnSettings

# Matched in this letter case only: Nan is a province and INF a regiment. NA and None are levels.
_BLANK = r"^(?:|\?|NaN|nan|NaT|\\N|#N/A)$"
_FAULTY = r"^(?:[+-]?(?:inf|Inf|Infinity)|#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?))$"
_INVISIBLE = r"[\x00\x1c-\x1f\u200b\ufeff]"
_PROBE = 64  # cells that choose the quicker of two ways to the same result


@dataclass(frozen=True)
class Column:
    cells: Cells
    bad: Mask
    """The cells that held something unreadable, and now count as missing."""
    votes: Counter[str] = field(default_factory=Counter)
    """By convention, the number of cells that only it can read."""
    doubts: dict[str, int] = field(default_factory=dict)
    """By setting, a row whose value depends on it."""


def readable(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype.is_object() or dtype == pl.Binary)


def read_column(series: pl.Series, settings: ColumnSettings) -> Column:
    column = _parse(series, settings)
    cells, bad = column.cells, column.bad
    if changes := dict.fromkeys(settings.missing, MISSING) | settings.map:
        found = cells.match(_as_read(list(changes), settings))
        found[bad] = -1
        cells = _substitute(cells, found, _as_read(list(changes.values()), settings))
    if (bands := settings.band_starts) and cells.numbers is not None:
        band = np.searchsorted(list(bands.values()), cells.numbers, side="right")
        bad = bad | (band == 0)
        band[np.isnan(cells.numbers)] = -1
        cells = _substitute(cells, band, [MISSING, *_as_read(list(bands), settings)])
    if settings.kind in ("number", "date"):
        cells, misfits = _of_kind(cells, settings)
        bad = bad | misfits
    return replace(column, cells=cells, bad=bad)


def declaration_of(settings: ColumnSettings) -> Declaration:
    """What the owner declared, with levels spelled as the column's cells will be."""
    bands = list(settings.band_starts)
    levels = settings.levels if settings.levels is not None else bands or None
    return Declaration(
        kind="category" if bands else settings.kind,
        levels=None if levels is None else tuple(_as_read(levels, settings)),
        knots=settings.knots,
    )


def _as_read(values: Sequence[str], settings: ColumnSettings) -> list[str]:
    """Values from a config as levels. Its numbers have points, whatever the table's have."""
    series = pl.Series(values, dtype=pl.String)
    index, levels = _parse(series, settings.model_copy(update={"decimal": "."})).cells.levels()
    read = [levels[place] for place in index]
    return [v if level_key(v) == level_key(r) else r for v, r in zip(values, read, strict=True)]


def _parse(series: pl.Series, settings: ColumnSettings) -> Column:
    dtype = series.dtype
    if dtype.is_decimal() or dtype == pl.Float32:
        # Through text, so that 0.1 stays the 0.1 that a CSV file of the same table holds.
        text = series.cast(pl.String)
        whole = dtype.is_decimal() and getattr(dtype, "scale", 0) == 0
        series = text.cast(pl.Int128 if whole else pl.Float64)
    elif dtype == pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    if series.dtype.is_numeric():
        numbers = series.cast(pl.Float64).to_numpy()
        if series.dtype.is_float() or not (np.abs(numbers) >= EXACT_BELOW).any():
            bad = np.isinf(numbers)
            return Column(_cells(len(series), numbers=np.where(bad, np.nan, numbers)), bad)
    elif dtype in (pl.Date, pl.Datetime):
        whole = dtype == pl.Date
        moments = series.dt.epoch("d" if whole else "us").cast(pl.Float64).to_numpy()
        days = within_calendar(moments if whole else moments / MICROSECONDS)
        return Column(_cells(len(series), days=days), np.isnan(days) & ~np.isnan(moments))
    return _parse_text(series.cast(pl.String), settings)


def _parse_text(text: pl.Series, settings: ColumnSettings) -> Column:
    probe = (text.drop_nulls() if text.has_nulls() else text).head(_PROBE)
    if probe.cast(pl.Float64, strict=False).null_count() * 2 > len(probe):
        return _parse_distinct(text, settings)
    plain = plain_numbers(text, settings)
    numbers = plain.values
    votes, doubts = _evidence([plain], None)
    unread = np.isnan(numbers)
    rest = np.flatnonzero(unread & text.is_not_null().to_numpy() if text.has_nulls() else unread)
    bad = np.zeros(len(text), dtype=np.bool_)
    if not len(rest):
        return Column(_cells(len(text), numbers), bad, votes, doubts)
    other = _parse_distinct(text.gather(rest), settings)
    days, codes = np.full(len(text), np.nan), np.full(len(text), -1, dtype=np.int32)
    bad[rest] = other.bad
    _copy(other.cells, slice(None), rest, numbers, days, codes)
    doubts |= {setting: int(rest[row]) for setting, row in other.doubts.items()}
    cells = _cells(len(text), numbers, days, codes, other.cells.texts)
    return Column(cells, bad, votes + other.votes, doubts)


def _parse_distinct(text: pl.Series, settings: ColumnSettings) -> Column:
    """Reads each spelling once, and gives every row the result for its own."""
    index, written = distinct(text)
    written = written.str.replace_all(_INVISIBLE, "").str.strip_chars().str.normalize("NFC")
    bad = matches(written, _FAULTY) | (written.str.len_chars().to_numpy() > MAX_TEXT)
    is_text = ~bad & ~matches(written, _BLANK)
    parsed = []
    if matches(written, r"^\W*\d|^\w{3,9}\.?[-/ ]\d.*\d{4}", is_text).any():
        parsed = [written_numbers(written, settings), written_dates(written, settings)]
    for kind in parsed:
        kind.values[bad] = np.nan
        is_text &= np.isnan(kind.values)
    numbers, days = [
        None if np.isnan(kind.values).all() else kind.values[index] for kind in parsed
    ] or (None, None)
    codes = np.where(is_text, np.cumsum(is_text) - 1, -1).astype(np.int32)
    texts = written.filter(is_text).to_list()
    cells = Cells(len(text), numbers, days, codes.take(index) if texts else None, texts)
    bad_rows = bad[index] if bad.any() else np.zeros(len(text), dtype=np.bool_)
    return Column(cells, bad_rows, *_evidence(parsed, index))


def _evidence(
    parsed: Sequence[Parsed], index: Integers | None
) -> tuple[Counter[str], dict[str, int]]:
    votes: Counter[str] = Counter()
    doubts = {}
    for kind in parsed:
        for convention, mask in kind.shows.items():
            if mask.any():
                votes[convention] = int(np.count_nonzero(mask if index is None else mask[index]))
        for setting, mask in kind.doubts.items():
            if mask.any():
                doubts[setting] = int(np.argmax(mask if index is None else mask[index]))
    return votes, doubts


def _cells(
    rows: int,
    numbers: Vector | None = None,
    days: Vector | None = None,
    codes: Integers | None = None,
    texts: Sequence[str] = (),
) -> Cells:
    """Cells without the arrays that hold nothing."""
    numbers, days = (None if v is None or np.isnan(v).all() else v for v in (numbers, days))
    if codes is None or not (codes >= 0).any():
        return Cells(rows, numbers, days)
    return Cells(rows, numbers, days, codes, texts)


def _arrays(cells: Cells) -> tuple[Vector, Vector, Integers]:
    """Copies of all three arrays, to be written to."""
    numbers, days = np.full((2, cells.rows), np.nan)
    codes = np.full(cells.rows, -1, dtype=np.int32)
    _copy(cells, slice(None), slice(None), numbers, days, codes)
    return numbers, days, codes


def _copy(
    cells: Cells, source: Integers | slice, target: Integers | slice, *arrays: Vector | Integers
) -> None:
    for held, array in zip((cells.numbers, cells.days, cells.codes), arrays, strict=True):
        if held is not None:
            array[target] = held[source]


def take(cells: Cells, rows: Integers | Mask | slice) -> Cells:
    """Some of the rows, with no text left that only the others held."""
    numbers, days = (None if v is None else v[rows] for v in (cells.numbers, cells.days))
    count = len(np.arange(cells.rows)[rows])
    if cells.codes is None:
        return _cells(count, numbers, days)
    codes = cells.codes[rows]
    used = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
    renumbered = np.full(len(cells.texts) + 1, -1, dtype=np.int32)
    renumbered[used] = np.arange(len(used))
    return _cells(count, numbers, days, renumbered[codes], [cells.texts[i] for i in used.tolist()])


def _substitute(cells: Cells, choice: Integers, values: Sequence[str]) -> Cells:
    """Each row whose choice is not -1 becomes that one of `values`."""
    new, rows = Cells.of(values), np.flatnonzero(choice >= 0)
    numbers, days, codes = _arrays(cells)
    _copy(new, choice[rows], rows, numbers, days, codes)
    codes[rows] += np.where(codes[rows] >= 0, len(cells.texts), 0)
    changed = Cells(cells.rows, numbers, days, codes, [*cells.texts, *new.texts])
    return take(changed, slice(None))


def _of_kind(cells: Cells, settings: ColumnSettings) -> tuple[Cells, Mask]:
    """Keeps the declared kind and levels. Returns the cells, and the rows that were neither."""
    numbers, days, codes = _arrays(cells)
    free = cells.match(_as_read(settings.levels or (), settings)) < 0
    if settings.kind == "date":
        serial = free & ~np.isnan(numbers)
        days[serial] = numeric_dates(numbers[serial])
    (numbers if settings.kind == "date" else days)[free] = np.nan
    codes[free] = -1
    kept = take(Cells(cells.rows, numbers, days, codes, cells.texts), slice(None))
    return kept, kept.missing() & ~cells.missing()
