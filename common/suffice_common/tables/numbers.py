"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5; (12) or 12-; 5% and $5."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from suffice_common.arrays import Mask, Vector
from suffice_common.tables.settings import ColumnSettings

EXACT_BELOW = 1e15  # a longer integer is an identifier, and a float would lose its last digits
_CURRENCY = "$€£¥₹"
_LOOKALIKES = {
    **{chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,%"},  # full width
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"),
    **dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " "),
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}


@dataclass(frozen=True)
class Parsed:
    """Values for cells that are written in one of two conventions."""

    values: Vector
    """NaN where the cell is no such value."""
    shows: dict[str, Mask]
    """By convention, the cells that only it can read."""
    doubts: dict[str, Mask]
    """By setting, the cells whose value depends on it."""


def _pattern(fraction: str, group: str, *, codes: bool) -> str:
    whole = ["[0-9]+" if codes else "0|[1-9][0-9]{0,14}"]
    whole += [f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}}){{1,4}}" for mark in (group, " ", "'")]
    if group == ",":
        whole.append("[1-9][0-9]?(?:,[0-9]{2}){1,5},[0-9]{3}")  # lakhs and crores
    mark = "[.]" if group == "," else ","
    digits = f"(?:(?:{'|'.join(whole)})(?:{mark}{fraction})?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    amount = f"(?:[{_CURRENCY}] ?-?)?{digits}(?: ?[%{_CURRENCY}])?"
    return rf"^(?:[+-]?{amount}|\({amount}\)|{amount}-)$"


def _mask(flags: pl.Series) -> Mask:
    """False for null, without the query that `fill_null` would run."""
    return np.asarray(flags.cast(pl.UInt8).to_numpy() == 1)


def matches(text: pl.Series, pattern: str, among: Mask | None = None) -> Mask:
    """The cells that contain a pattern. `among` spares the work for all others."""
    if among is None:
        return _mask(text.str.contains(pattern))
    found = among.copy()
    if among.any():
        found[among] = matches(text.filter(among), pattern)
    return found


def plain_numbers(text: pl.Series, settings: ColumnSettings) -> Parsed:
    """The quick way to what `written_numbers` gives, for cells such as -12.5. The rest are NaN."""
    values = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
    length = text.str.len_bytes().to_numpy()
    size = np.abs(values)
    # Cheap tests leave few cells to the patterns. Before "1" come zero, the signs and the point.
    low = _mask(text < "1")
    padded = low & (length > 1)
    if padded.any():
        padded &= ~_mask(text.str.starts_with("0."))
    codes = matches(text, "^[+-]?(?:0[0-9]|[0-9]{16})", padded | (length > 18))
    leave = codes | ~(size < EXACT_BELOW)
    long = (length > 4) & (size < 1000)
    if long.any():
        long &= length - low - (size >= 10) - (size >= 100) == 5
    doubtful = matches(text, r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$", long)
    if settings.decimal == ",":
        leave |= doubtful
    values[leave] = np.nan
    fraction = (values != np.floor(values)) & ~leave
    return Parsed(values, {".": fraction & ~doubtful}, {"decimal": doubtful})


def written_numbers(text: pl.Series, settings: ColumnSettings) -> Parsed:
    """Numbers from trimmed text. Only cells such as 1.234 and 1,234 depend on the decimal mark."""
    text = text.str.replace_many(_LOOKALIKES)
    codes = settings.kind == "number"
    point = matches(text, _pattern("[0-9]*", ",", codes=codes))
    comma = matches(text, _pattern("[0-9]+", ".", codes=codes))
    values = np.full(len(text), np.nan)
    by_comma = comma & (~point | (settings.decimal == ","))
    for rows, marks in ((point & ~by_comma, {",": ""}), (by_comma, {".": "", ",": "."})):
        if rows.any():
            cells = text.filter(rows)
            digits = cells.str.strip_chars(f"()+- {_CURRENCY}").str.replace_many(
                {" ": "", "'": "", "%": "e-2", **marks}
            )
            sign = np.where(matches(cells, "^[^0-9]*[-(]|-$"), -1.0, 1.0)
            values[rows] = sign * digits.cast(pl.Float64, strict=False).to_numpy()
    values[np.isinf(values)] = np.nan
    # As in `plain_numbers`, 12.0 is too weak a sign to count.
    strong = (values != np.floor(values)) | matches(text, ",", point & ~comma)
    shows = {".": point & ~comma & strong, ",": comma & ~point}
    return Parsed(values, shows, {"decimal": matches(text, "[.,]", point & comma)})
