"""What an export must recognise in a cell to find its slot, as `Encoding.locate` does."""

import unicodedata
from dataclasses import dataclass
from typing import Self

from suffice_common.cells import MISSING, day_of, level_key, number_of
from suffice_common.encoding import Encoding

# What the table reader takes for no value, in this letter case only.
NO_VALUE = (
    *("", "?", "NaN", "nan", "NaT", "\\N", "#N/A"),
    *(sign + word for word in ("inf", "Inf", "Infinity") for sign in ("", "+", "-")),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"),
)
PADDING = " \t\r\n\xa0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Slots:
    """A column's levels by the kind of cell that fills them, each with its slot."""

    texts: dict[str, int]
    """Folded, and in both Unicode forms."""
    numbers: dict[float, int]
    days: dict[float, int]
    missing: int
    other: int
    unread: int
    """For a cell that is none of the above and falls on no knot."""
    number_knots: tuple[float, ...]
    day_knots: tuple[float, ...]

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        texts, numbers, days = {}, {}, {}
        missing = other = encoding.width - 1
        for slot, level in enumerate(map(level_key, encoding.levels), len(encoding.knots)):
            if level == MISSING:
                missing = slot
            elif (number := number_of(level)) is not None:
                numbers[number] = slot
            elif (day := day_of(level)) is not None:
                days[day] = slot
            elif "\0" not in level:  # the reader drops this character, so no cell has it
                texts[level] = texts[unicodedata.normalize("NFD", level)] = slot
        knots = ((), encoding.knots) if encoding.dates else (encoding.knots, ())
        # Among dates, the reader counts anything else as a bad cell, and so as missing.
        return cls(texts, numbers, days, missing, other, missing if knots[1] else other, *knots)

    @property
    def reads_numbers(self) -> bool:
        return bool(self.numbers or self.number_knots)

    @property
    def reads_dates(self) -> bool:
        return bool(self.days or self.day_knots)
