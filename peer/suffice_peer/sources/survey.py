"""What an owner should know of their own table. None of it may leave the peer."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from suffice_common.arrays import Mask
from suffice_common.cells import fold
from suffice_common.tables.columns import Column, readable
from suffice_common.tables.raw import RawBatch, quote
from suffice_common.tables.reader import Batch, Table, listing

_EXAMPLES = 5
_DIGITS = re.compile(r"\d+( ?\| ?\d+)*")  # a code, or a list of candidate labels
_MOST_NOTES = 20  # on bad cells; `suffice peer check` lists every column
_ID_WORD = re.compile(r"\b(id|ids|uid|uuid|guid|key|identifier|ssn|nino|mrn|iban|passport)\b")
_PERSON = re.compile(
    r"^(customer|cust|client|patient|person|member|user|account|employee|student|subject|policy)"
    r" ?(id|no|nr|nbr|num|number|code|ref)?$"
)
_CONTACT = re.compile(
    r"^((first|last|full|given|family|middle|customer|client|patient|user) ?|sur|fore)?name$"
    r"|^(\w+ )?(e ?mail|(tele)?phone|mobile|street|address)( address| number| no)?$"
)
_CODE = re.compile(
    r"(?!-?\d+[eE]-?\d+$|\d\d?-[A-Za-z]{3}-\d+$)"  # not a number or a date
    r"(?=.*\d)(?=.*[A-Za-z]|0\d{4})[\w-]+|[^\s@]+@\S+"
)


@dataclass
class Tally:
    """How many cells of one kind a column has, and the first few."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, rows: Mask, raw: RawBatch, place: int, unit: str) -> None:
        self.count += int(np.count_nonzero(rows))
        if len(self.examples) < _EXAMPLES:
            for row in np.flatnonzero(rows)[: _EXAMPLES - len(self.examples)].tolist():
                self.examples.append(f"{quote(raw.frame[row, place])} ({unit} {raw.lines[row]})")

    def __str__(self) -> str:
        return ", ".join(self.examples) + (" and more" if self.count > len(self.examples) else "")


@dataclass
class ColumnSurvey:
    name: str
    kinds: Counter[str] = field(default_factory=Counter)
    """How many cells are numbers, dates, text and missing."""
    bad: Tally = field(default_factory=Tally)
    words: Tally = field(default_factory=Tally)
    """Text other than codes or lists of digits, and declared levels."""

    @property
    def kind(self) -> str:
        """What most cells that hold anything are."""
        held = {kind: self.kinds[kind] for kind in ("text", "dates", "numbers")}
        return max(held, key=held.__getitem__) if any(held.values()) else "missing"

    def faults(self) -> list[str]:
        faults = []
        if self.bad.count:
            faults.append(
                f"column {quote(self.name)} has {self.bad.count:,} unreadable cell(s), "
                f"which count as missing: {self.bad}."
            )
        if self.words.count and self.kind != "text":
            faults.append(
                f"column {quote(self.name)} holds {self.kind}, but {self.words.count:,} cell(s) "
                f'are text: {self.words}. If they stand for no value, list them in "missing".'
            )
        return faults


class Survey:
    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._table = table
        self.columns = [ColumnSurvey(name) for name in names]
        self.rows = 0

    def add(self, batch: Batch) -> None:
        self.rows += len(batch.raw)
        for survey in self.columns:
            self._add(survey, batch.columns[fold(survey.name)], batch.raw)

    def _add(self, survey: ColumnSurvey, column: Column, raw: RawBatch) -> None:
        cells, table = column.cells, self._table
        where = raw, table.places(survey.name)[0], table.raw.unit
        kinds = {
            kind: cells.rows - int(np.count_nonzero(np.isnan(values)))
            for kind, values in (("numbers", cells.numbers), ("dates", cells.days))
            if values is not None
        }
        if cells.codes is not None:
            if kinds:
                declared = set(map(fold, table.settings(survey.name).levels or ()))
                words = [not _DIGITS.fullmatch(t) and fold(t) not in declared for t in cells.texts]
                survey.words.add(np.array([*words, False])[cells.codes], *where)
            kinds["text"] = int(np.count_nonzero(cells.codes >= 0))
        survey.kinds.update(kinds, missing=cells.rows - sum(kinds.values()))
        survey.bad.add(column.bad, *where)

    def notes(self) -> list[str]:
        faults = [fault for column in self.columns for fault in column.faults()]
        if len(faults) > _MOST_NOTES:
            faults[_MOST_NOTES:] = ["more columns have such cells. Run `suffice peer check`."]
        return faults


def _words(name: str) -> str:
    """customerID and customer_id are both "customer id"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name))


def names_a_person(name: str) -> bool:
    return bool(_PERSON.search(_words(name)))


def _named_as_id(name: str) -> bool:
    return bool(_ID_WORD.search(_words(name))) or names_a_person(name)


def _coded(table: Table, raw: RawBatch, name: str) -> bool:
    """Whether the first cells are like C-10423, 004711 or e-mail addresses."""
    series = raw.frame.to_series(table.places(name)[0])
    cells = [cell.strip() for cell in series.head(30) if cell] if series.dtype == pl.String else []
    return sum(bool(_CODE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells) > 0


def _values(table: Table, raw: RawBatch, name: str) -> pl.Series:
    series = raw.frame.to_series(table.places(name)[0])
    if not readable(series.dtype):
        return pl.Series(dtype=pl.String)
    text = series.cast(pl.String).str.strip_chars()
    return text.filter(text != "")


def repeating_ids(table: Table, raw: RawBatch) -> list[str]:
    """The columns, offered or not, that may tell that one person has several of these rows."""
    found = []
    for name in table.names:
        if _named_as_id(name) or _coded(table, raw, name):
            values = _values(table, raw, name)
            distinct = values.n_unique()
            # Fewer values are more likely a type or a place; fewer repeats, an accident.
            if max(50, len(values) / 50) <= distinct <= 0.995 * len(values):
                found.append(name)
    return found


def repeating_note(suspects: list[str]) -> str:
    return (
        f"{listing(suspects)} looks like an ID that repeats. If it tells whose row it is, name it "
        'as "person": otherwise each row is protected, but not a person with several. A value '
        "that people share, such as a postcode, needs nothing."
    )


def reason_to_withhold(table: Table, raw: RawBatch, name: str) -> str | None:
    """Why a column had better not be offered, judging by these rows."""
    if len(table.places(name)) > 1:
        return "shares its name with another"
    if not readable(raw.frame.dtypes[table.places(name)[0]]):
        return "is not numbers, dates or text"
    values = _values(table, raw, name)
    share = values.n_unique() / max(len(values), 1)
    numbers = values.cast(pl.Int64, strict=False)
    counts_up = len(values) > 20 and (numbers.diff().drop_nulls() == 1).sum() == len(values) - 1
    if (
        counts_up
        or (share > 0.05 and _named_as_id(name))
        or (share > 0.3 and _coded(table, raw, name))
    ):
        return "looks like an identifier"
    if values.n_unique() > 10 and _CONTACT.search(_words(name)):
        return "looks like a name or an address"
    wordy = values.str.contains(r"\p{L}{2}.*\p{L}{2}").sum() > len(values) / 2
    if wordy and share > 0.3 and values.n_unique() > 20:
        return "looks like free text"
    return None
