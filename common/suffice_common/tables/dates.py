"""Dates as people write them, as days since 1970. A time zone is turned into UTC."""

import numpy as np
import polars as pl

from suffice_common.arrays import Integers, Vector
from suffice_common.tables.numbers import Parsed, matches
from suffice_common.tables.settings import ColumnSettings

MICROSECONDS = 86_400e6  # in a day
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # the years 1 to 9999
_SERIAL_OF_1970 = 25_569
# Spreadsheets agree that 29 is 2029 and 50 is 1950, and disagree on the years between.
_CONTESTED_YEARS = range(30, 50)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_N, _NN, _YEAR = "[0-9]{1,2}", "[0-9]{2}", "[0-9]{4}"
_DAY = f"{_N}(?:st|nd|rd|th)?"
_FORMS = (
    *(f"{_YEAR}{mark}{_N}{mark}{_N}" for mark in ("-", "/", r"\.")),
    *(f"{_N}{mark}{_N}{mark}{_YEAR}" for mark in ("-", "/", r"\. ?")),
    f"{_N}/{_N}/{_NN}",
    rf"{_NN}\.{_NN}\.{_NN}",
    rf"{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?(?:{_YEAR}|{_NN})",
    f"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    f"{_YEAR}[-/ ]{_MONTH}[-/ ]{_N}",
)
_DECLARED_FORMS = (f"{_N}-{_N}-{_NN}",)  # undeclared, this is as likely a bank's sort code
_CLOCK = (
    f"^(?:t|,? +|:)(?<hour>{_N}):(?<minute>{_NN})(?::(?<second>{_NN}(?:\\.[0-9]+)?))?"
    f" ?(?<half>[ap]m)? ?(?:z|utc|gmt|(?<sign>[+-])(?<ahead>{_NN}):?(?<minutes>{_NN})?)?$"
)


def written_dates(text: pl.Series, settings: ColumnSettings) -> Parsed:
    """Dates from trimmed text. Only cells such as 03/04/2020 depend on the order."""
    forms = "|".join(_FORMS + (_DECLARED_FORMS if settings.kind == "date" else ()))
    text = text.str.to_lowercase()
    rows = matches(text, f"^(?:{forms})(?:$|[t, :])")
    values = np.full(len(text), np.nan)
    if not rows.any():
        return Parsed(values, {}, {})
    # Timestamps seldom repeat, but their days and their times of day do.
    text = text.filter(rows)
    day_text = text.str.extract(f"^(?:{forms})", 0)
    day_codes, days_written = distinct(day_text)
    clock_codes, clocks = distinct(text.str.strip_prefix(day_text))
    days = _days(days_written, settings)
    moments = days.values[day_codes] * MICROSECONDS + _microseconds(clocks)[clock_codes]
    values[rows] = within_calendar(moments / MICROSECONDS)
    index = np.zeros(len(rows), dtype=np.intp)
    index[rows] = day_codes
    dated = ~np.isnan(values)
    shows, doubts = (
        {name: mask[index] & dated for name, mask in masks.items()}
        for masks in (days.shows, days.doubts)
    )
    return Parsed(values, shows, doubts)


def distinct(text: pl.Series) -> tuple[Integers, pl.Series]:
    """A code for each cell, and the text of each code. A null is the empty text."""
    categories = pl.Categories.random()
    coded = (text.fill_null("") if text.has_nulls() else text).cast(pl.Categorical(categories))
    return coded.to_physical().to_numpy(), categories.to_series()


def within_calendar(days: Vector) -> Vector:
    return np.where((days >= FIRST_DAY) & (days < LAST_DAY + 1), days, np.nan)


def numeric_dates(numbers: Vector) -> Vector:
    """In a column known to hold dates: 20240131, or a spreadsheet's serial number such as 45322."""
    year, rest = np.divmod(numbers, 10_000)
    compact = _civil(np.where(year >= 1000, year, np.nan), *np.divmod(rest, 100))
    serial = np.round((numbers - _SERIAL_OF_1970) * 86_400e3) * 1e3 / MICROSECONDS
    # A smaller number is more likely a year than a day before 1908.
    return np.where((numbers > 3000) & (numbers < 100_000), serial, compact)


def _civil(year: Vector, month: Vector, day: Vector) -> Vector:
    real = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(real, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    start, end = (
        (months + ahead).astype("datetime64[M]").astype("datetime64[D]").astype(np.float64)
        for ahead in (0, 1)
    )
    return np.where(real & (day <= end - start), start + day - 1, np.nan)


def _days(text: pl.Series, settings: ColumnSettings) -> Parsed:
    words = text.str.extract_all(f"[0-9]+|{'|'.join(_MONTHS)}")
    parts = [words.list.get(place, null_on_oob=True) for place in range(3)]
    numbered = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    a, b, c = (part.replace(numbered).cast(pl.Float64).to_numpy() for part in parts)
    named_first, named_second = (matches(part, "[a-z]") for part in parts[:2])
    short = ~matches(text, _YEAR)
    year_first = matches(parts[0], _YEAR) | (short & (settings.date_order == "ymd"))

    written = np.where(year_first, a, c)
    earliest = settings.earliest_year or 1900 + _CONTESTED_YEARS.stop
    year = np.where(short, earliest + (written - earliest) % 100, written)
    dmy = np.where(named_first, np.nan, _civil(year, b, np.where(year_first, c, a)))
    mdy = np.where(named_second | year_first, np.nan, _civil(year, a, b))
    is_dmy, is_mdy = ~np.isnan(dmy), ~np.isnan(mdy)
    numeric = ~(named_first | named_second | year_first)
    return Parsed(
        np.where(is_mdy & (~is_dmy | (settings.date_order == "mdy")), mdy, dmy),
        {"dmy": numeric & is_dmy & ~is_mdy, "mdy": numeric & is_mdy & ~is_dmy},
        {
            "date_order": is_dmy & is_mdy & (a != b),
            "earliest_year": short & np.isin(written, _CONTESTED_YEARS),
        },
    )


def _microseconds(clocks: pl.Series) -> Vector:
    """Since midnight UTC, for what follows the day: zero if nothing does, NaN if it is no time."""
    parts = clocks.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, ahead, minutes = (
        parts[name].cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "ahead", "minutes")
    )
    real = (parts["hour"].is_not_null() | (clocks == "")).to_numpy()
    real = real & (hour <= 24) & (minute < 60) & (second < 61)
    half = parts["half"]
    hour = np.where(half.is_null().to_numpy(), hour, hour % 12 + 12 * matches(half, "p"))
    zone = np.where(matches(parts["sign"], "-"), -1, 1) * (ahead * 60 + minutes)
    return np.where(real, (hour * 60 + minute - zone) * 60e6 + np.round(second * 1e6), np.nan)
