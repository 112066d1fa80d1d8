"""One column of a chunk of rows, as read: each cell is a number, a date, text or missing."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Integers, Mask, Vector

T = TypeVar("T", bound=np.generic)

MISSING = ""  # the level of a missing cell
_REPEATS = 8  # rows for each possible number, from which a look-up beats reading every row
_EPOCH = date(1970, 1, 1).toordinal()
# No leading zero, since 0800 is a code. At most 15 digits before the point: a float holds no more.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TYPEWRITER = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def fold(text: str) -> str:
    """What names and levels are compared by: case, spacing and typography do not count."""
    text = " ".join(text.split()).casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_TYPEWRITER))


def spell_number(number: float) -> str:
    """The level of a number, so that 1 and 1.0 are both "1"."""
    return repr(float(number) + 0.0).removesuffix(".0")


def spell_day(day: float) -> str:
    """The level of a date, from days since 1970."""
    return date.fromordinal(_EPOCH + math.floor(day)).isoformat()


def number_of(level: str) -> float | None:
    """The finite number that a level spells, if it does."""
    if _NUMBER.fullmatch(level.strip()) and math.isfinite(number := float(level)):
        return number
    return None


def day_of(level: str) -> float | None:
    """The days since 1970 of a level that is an ISO date."""
    try:
        return date.fromisoformat(level).toordinal() - _EPOCH if _DATE.fullmatch(level) else None
    except ValueError:
        return None


def level_key(level: str) -> str:
    """Equal for two spellings of one level."""
    number = number_of(level)
    return fold(level) if number is None else spell_number(number)


@dataclass(frozen=True)
class Cells:
    """At most one of the three arrays holds a given row; a row in none of them is missing.

    An array is None when no cell is of its kind.
    """

    rows: int
    numbers: Vector | None = None
    """Finite, or NaN where the cell is not a number."""
    days: Vector | None = None
    """Days since 1970, with the time of day as a fraction, or NaN where the cell is not a date."""
    codes: Integers | None = None
    """Indexes into `texts`, or -1 where the cell is not text."""
    texts: Sequence[str] = ()
    """Trimmed, in Unicode NFC, never empty, and in the letter case of the source."""

    @classmethod
    def of(cls, values: Iterable[str | float | None]) -> "Cells":
        """Cells from a few values in plain spelling: decimal points and ISO dates."""
        levels = [MISSING if v is None or v != v else str(v).strip() for v in values]
        numbers = np.array([number_of(level) for level in levels], dtype=np.float64)
        days = np.array([day_of(level) for level in levels], dtype=np.float64)
        texts: dict[str, int] = {}
        codes = np.full(len(levels), -1, dtype=np.int32)
        for row in np.flatnonzero(np.isnan(numbers) & np.isnan(days)):
            if text := unicodedata.normalize("NFC", levels[row]):
                codes[row] = texts.setdefault(text, len(texts))
        return cls(len(levels), numbers, days, codes, tuple(texts))

    def at(self, rows: Integers) -> "Cells":
        numbers, days = (None if v is None else v.take(rows) for v in (self.numbers, self.days))
        codes = None if self.codes is None else self.codes.take(rows)
        return Cells(len(rows), numbers, days, codes, self.texts)

    def each(self, read: Callable[["Cells"], NDArray[T]]) -> NDArray[T]:
        """`read(self)`, for a `read` that takes each cell alone. It is spared most repeats."""
        few, index = self._dictionary() or (self, None)
        return read(few) if index is None else read(few).take(index)

    def _dictionary(self) -> tuple["Cells", Integers] | None:
        """If they are all text or all close whole numbers: the possible cells, and each row's."""
        if self.days is not None:
            return None
        if self.numbers is None and self.codes is not None:
            codes = np.arange(-1, len(self.texts))
            return Cells(len(codes), codes=codes, texts=self.texts), self.codes + 1
        if self.numbers is None or self.codes is not None or not self.rows:
            return None
        low, high = self.numbers.min(), self.numbers.max()  # NaN if any is
        if not (high - low < self.rows / _REPEATS and abs(low) < 2**31):
            return None
        index = self.numbers.astype(np.intp)
        if not (index == self.numbers).all():
            return None
        index -= int(low)
        return Cells(int(high - low) + 1, np.arange(low, high + 1)), index

    def missing(self) -> Mask:
        absent = np.ones(self.rows, dtype=np.bool_)
        for values in (self.numbers, self.days):
            if values is not None:
                absent &= np.isnan(values)
        return absent if self.codes is None else absent & (self.codes < 0)

    def levels(self) -> tuple[Integers, list[str]]:
        """Every cell as a level: an index for each row, and the levels, MISSING first."""
        if self.numbers is not None and (dictionary := self._dictionary()):
            few, index = dictionary
            held = np.bincount(index) > 0
            return np.cumsum(held, dtype=np.intp).take(index), few.at(
                np.flatnonzero(held)
            )._levels()[1]
        return self._levels()

    def _levels(self) -> tuple[Integers, list[str]]:
        index = np.zeros(self.rows, dtype=np.intp) if self.codes is None else self.codes + 1
        levels = [MISSING, *self.texts]
        whole_days = None if self.days is None else np.floor(self.days)
        for values, spell in ((self.numbers, spell_number), (whole_days, spell_day)):
            if values is not None:
                held = ~np.isnan(values)
                distinct = np.unique(values[held])
                index = np.where(held, np.searchsorted(distinct, values) + len(levels), index)
                levels += map(spell, distinct.tolist())
        return index, levels

    def match(self, levels: Sequence[str]) -> Integers:
        """For each row, the place of its cell among `levels`, or -1."""
        places = {level_key(level): place for place, level in enumerate(levels)}
        if self.codes is None:
            found = np.full(self.rows, -1, dtype=np.intp)
        else:
            by_code = [*(places.get(level_key(text), -1) for text in self.texts), -1]
            found = np.array(by_code).take(self.codes)
        for values, parse in ((self.numbers, number_of), (self.days, day_of)):
            wanted = sorted((v, p) for k, p in places.items() if (v := parse(k)) is not None)
            if values is not None and wanted:
                values = np.floor(values) if parse is day_of else values
                known, place = np.array(wanted).T
                rows = np.flatnonzero(np.isin(values, known))
                found[rows] = place.astype(np.intp)[np.searchsorted(known, values[rows])]
        if MISSING in places:
            found[self.missing()] = places[MISSING]
        return found


Rows = Mapping[str, Cells]
"""A chunk of a table, keyed by the `fold` of each column's name."""
