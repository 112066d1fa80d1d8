"""What an owner can say about how a table is read. This module does not import polars."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from suffice_common.cells import fold, level_key, spell_number
from suffice_common.encoding import MAX_LEVELS, Declaration
from suffice_common.schema import Document, Level, Name

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
# TOML has booleans, and a table spells them as words.
Value = Annotated[Level, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]


class Spelling(Document):
    """How to read the cells that could mean two things."""

    decimal: DecimalMark | None = None
    """Whether 1.234 and 1,234 are about one or about a thousand."""
    date_order: DateOrder | None = None
    """Whether 03/04/2020 is in April or in March."""
    earliest_year: int | None = Field(default=None, ge=1000, le=9900)
    """The start of the hundred years in which two-digit years lie."""
    missing: tuple[Value, ...] = Field(default=(), max_length=MAX_LEVELS)
    """Codes that stand for no value, such as -1 or 999."""


class ColumnSettings(Declaration, Spelling):
    """How one column is read, and what its owner declares about it."""

    rename: Name | None = None
    """The name by which everyone else knows the column."""
    map: dict[Level, Value] = Field(default={}, max_length=MAX_LEVELS)
    """Values to replace. A value that is not listed stays, and the empty one is missing."""
    bands: dict[Name, float] | tuple[float, ...] = Field(default=(), max_length=MAX_LEVELS - 1)
    """Turns numbers into levels: each band's name and lowest value, or just the cut points."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        edges = list(self.bands.values() if isinstance(self.bands, dict) else self.bands)
        if len(set(edges)) < len(edges):
            raise ValueError("two bands start at the same value")
        if edges and (self.knots or self.kind in ("number", "date")):
            raise ValueError('a column with bands is a category: remove "kind" and "knots"')
        if len({level_key(value) for value in self.map}) < len(self.map):
            raise ValueError('"map" lists one value twice')
        return self

    @property
    def band_starts(self) -> dict[str, float]:
        """Each band's name and lowest value, in increasing order."""
        if isinstance(self.bands, dict):
            return dict(sorted(self.bands.items(), key=lambda band: band[1]))
        if not (cuts := sorted(self.bands)):
            return {}
        return {
            f"under {spell_number(cuts[0])}": float("-inf"),
            **{f"{spell_number(a)} to under {spell_number(b)}": a for a, b in pairwise(cuts)},
            f"{spell_number(cuts[-1])} and over": cuts[-1],
        }


class Reading(Spelling):
    """How to read a table. What is left out is settled from the table itself."""

    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r"^[\t !#-/:-@\[-`{-~]$")
    sheet: Name | None = None
    """By default a workbook's first visible sheet that holds a table."""
    header_line: int | None = Field(default=None, ge=1, le=1000)
    """The line, or the spreadsheet row, that names the columns."""
    data_line: int | None = Field(default=None, ge=1, le=1001)
    """The line on which the rows begin."""
    names: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The columns of a file that has no header, in order."""
    pad_rows: bool = False
    """Whether a row may leave out its last cells. Off, since a short row is usually a cut one."""
    column: dict[Name, ColumnSettings] = Field(default={})
    """Settings by the column's name in the source."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f'"{name}" is not an encoding; try "cp1252" or "utf-16"') from None
        return name

    @field_validator("separator", mode="before")
    @classmethod
    def _tab(cls, separator: object) -> object:
        return "\t" if separator in ("tab", r"\t") else separator

    @model_validator(mode="after")
    def _one_entry_a_column(self) -> Self:
        if len({fold(name) for name in self.column}) < len(self.column):
            raise ValueError('"column" has settings for one column twice')
        if self.header_line and self.data_line and self.data_line <= self.header_line:
            raise ValueError('"data_line" must come after "header_line"')
        return self

    def inherit(self, own: ColumnSettings) -> ColumnSettings:
        """A column's settings, with the table's filled in."""
        return own.model_copy(
            update={
                "decimal": own.decimal or self.decimal,
                "date_order": own.date_order or self.date_order,
                "earliest_year": own.earliest_year or self.earliest_year,
                "missing": own.missing + self.missing,
            }
        )
