"""A table read in batches: names, settled conventions and cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from suffice_common.cells import Rows, fold
from suffice_common.errors import LimitExceeded, UnknownColumn, UnreadableTable, suggest
from suffice_common.schema import MAX_TEXT
from suffice_common.tables.columns import Column, read_column, readable
from suffice_common.tables.conventions import CHOICES, Votes
from suffice_common.tables.raw import MAX_CELL, RawBatch, RawTable, quote
from suffice_common.tables.settings import ColumnSettings, Reading
from suffice_common.threads import spread

_WORTH_THREADS = 20_000  # rows; with fewer, the time goes to Python, which threads do not share
_HOW_TO_SETTLE = {
    "decimal": 'whether the decimal mark is a point or a comma. Set decimal to "." or ","',
    "date_order": 'whether the day or the month comes first. Set date_order to "dmy" or "mdy"',
    "earliest_year": "which century it is in. Set earliest_year, for example to 1930 or 2000",
}


@dataclass(frozen=True)
class Batch:
    raw: RawBatch
    columns: dict[str, Column]
    """By the `fold` of each name."""

    @property
    def rows(self) -> Rows:
        return {key: column.cells for key, column in self.columns.items()}


@dataclass(frozen=True)
class Findings:
    """What reading one part of a table showed of its conventions."""

    votes: Votes
    used: dict[tuple[str, str], tuple[object, str]]
    """By column and setting: the choice, and where the first cell is that depended on it."""


class Table:
    """Names are those after renaming, and are compared by their `fold`."""

    def __init__(self, raw: RawTable, reading: Reading) -> None:
        self.raw = raw
        self.votes = Votes(raw.usual_decimal)
        self._surveyed = False
        self._mattered: dict[tuple[str, str], str] = {}
        """By column and setting, where the first cell is whose value depended on it."""
        self._settled: set[tuple[str, str]] = set()
        self._final: set[tuple[str, str]] = set()
        """What the owner set for one column, which no cell overrules."""
        self._places: dict[str, list[int]] = {}
        self._settings: dict[str, ColumnSettings] = {}
        self.names: list[str] = []
        own = {fold(name): settings for name, settings in reading.column.items()}
        for place, written in enumerate(raw.names):
            given = own.get(fold(written), ColumnSettings())
            settings = reading.inherit(given)
            if name := settings.rename or " ".join(written.split()):
                if fold(name) not in self._places:
                    self.names.append(name)
                self._places.setdefault(fold(name), []).append(place)
                self._settings[fold(name)] = settings
                self._final |= {(fold(name), s) for s in CHOICES if getattr(given, s)}

    def settings(self, name: str) -> ColumnSettings:
        """What the owner set for a column, and what has been settled since."""
        return self._settings[fold(name)]

    def adjust(self, name: str, **settings: object) -> None:
        """Changes some of a column's settings, for the batches still to come."""
        self._settings[fold(name)] = self.settings(name).model_copy(update=settings)

    def places(self, name: str) -> list[int]:
        """Where the columns of this name are in the source. `require` makes sure of one."""
        return self._places[fold(name)]

    def require(self, names: Sequence[str]) -> None:
        """Refuses unless the table has each of these columns, once."""
        origin = self.raw.origin
        if absent := [name for name in names if fold(name) not in self._places]:
            raise UnknownColumn(
                f"{origin} has no column {listing(absent)} (it has: {listing(self.names)})."
                f"{suggest(absent[0].lower(), map(str.lower, self.names))} "
                "Correct the name, or add or rename the column."
                + "".join(f" Note: {note}" for note in self.raw.notes)
            )
        for name in names:
            if len(self._places[fold(name)]) > 1:
                raise UnreadableTable(f"{origin} has two columns named {quote(name)}. Rename one.")
            if len(name) > MAX_TEXT:
                raise LimitExceeded(
                    f"{origin}: name {quote(name)} has over {MAX_TEXT:,} characters. Shorten it."
                )

    def batches(self, names: Sequence[str], *, skip_blank: bool = False) -> Iterator[Batch]:
        """Reads these columns. No ambiguous cell is given out before its convention is settled."""
        self.require(names)
        keys = list(dict.fromkeys(map(fold, names)))
        for raw in self.raw.batches():
            raw = raw.without(raw.blank()) if skip_blank else raw
            if not len(raw):
                continue
            columns = dict(zip(keys, self._read_all(raw, keys), strict=True))
            if not self._surveyed:
                for key, column in columns.items():
                    self.votes.columns[key] += column.votes
            for key, column in columns.items():
                if self._settle(raw, key, column, keys):
                    columns[key] = self._read(raw, key)
            yield Batch(raw, columns)
            del raw, columns  # so that the next batch can have their memory
        self._confirm()

    def findings(self) -> Findings:
        used = {
            (key, setting): (getattr(self._settings[key], setting), where)
            for (key, setting), where in self._mattered.items()
        }
        return Findings(self.votes, used)

    def reconcile(self, parts: Iterable[Findings]) -> None:
        """Refuses unless parts that were read apart were read as the whole table would be."""
        for part in parts:
            for key, votes in part.votes.columns.items():
                self.votes.columns[key] += votes
            for (key, setting), (choice, where) in part.used.items():
                self._mattered.setdefault((key, setting), where)
                if getattr(self._settings[key], setting) is None:
                    self.adjust(key, **{setting: choice})
                    self._settled.add((key, setting))
                if getattr(self._settings[key], setting) != choice:
                    raise _ambiguous(where, setting)
        self._confirm()

    def _read_all(self, raw: RawBatch, keys: Sequence[str]) -> list[Column]:
        threads = pl.thread_pool_size() if len(raw) >= _WORTH_THREADS else 1
        return list(spread(partial(self._read, raw), keys, threads))

    def _read(self, raw: RawBatch, key: str) -> Column:
        series = raw.frame.to_series(self._places[key][0])
        if not readable(series.dtype):
            raise UnreadableTable(
                f"{self.raw.origin}: column {quote(key)} holds {series.dtype.base_type()} values, "
                'not numbers, dates or text. Leave it out of "columns", or flatten it.'
            )
        column = read_column(series, self._settings[key])
        if series.dtype == pl.String and column.bad.any():
            length = series.str.len_chars().fill_null(0).to_numpy()
            if length.max() > MAX_CELL:
                raise LimitExceeded(
                    f"{self._where(raw, key, int(length.argmax()))} has over {MAX_CELL:,} "
                    "characters, which is the limit. Shorten it, or leave the column out."
                )
        return column

    def _settle(self, raw: RawBatch, key: str, column: Column, keys: Sequence[str]) -> bool:
        """Fixes the settings that the column turns out to need. True if it must be read again."""
        again = False
        for setting, row in column.doubts.items():
            where = self._mattered.setdefault((key, setting), self._where(raw, key, row))
            if getattr(self._settings[key], setting) is not None:
                continue
            if setting in CHOICES and self.votes.of_column(key, setting) is None:
                self._survey(keys)
            if (choice := self.votes.of_column(key, setting)) is None:
                raise _ambiguous(where, setting)
            self.adjust(key, **{setting: choice})
            self._settled.add((key, setting))
            again |= choice != CHOICES[setting][0]
        return again

    def _survey(self, keys: Sequence[str]) -> None:
        """Counts the votes of the whole table, when those so far do not decide."""
        if not self._surveyed:
            self.votes, self._surveyed = Votes(self.raw.usual_decimal), True
            for raw in self.raw.batches():
                for key in keys:
                    self.votes.columns[key] += self._read(raw, key).votes

    def _confirm(self) -> None:
        """Refuses a table whose cells, now all counted, go against how they were read."""
        for (key, setting), where in self._mattered.items():
            used, shown = getattr(self._settings[key], setting), self.votes.of_column(key, setting)
            if (key, setting) in self._settled and shown != used:
                raise _ambiguous(where, setting)
            own = self.votes.columns[key]
            open_to_doubt = used in CHOICES.get(setting, ()) and (key, setting) not in self._final
            if shown and open_to_doubt and own[shown] > own[used]:
                raise UnreadableTable(
                    f'{where} was read with {setting} "{used}", but {own[shown]:,} other cells of '
                    f'the column need "{shown}". Change {setting}, or set it for this column alone.'
                )

    def _where(self, raw: RawBatch, key: str, row: int) -> str:
        cell = quote(raw.frame[row, self._places[key][0]])
        return f"{self.raw.origin}, {self.raw.unit} {raw.lines[row]}: {cell} in column {quote(key)}"


def _ambiguous(where: str, setting: str) -> UnreadableTable:
    return UnreadableTable(
        f"{where} is ambiguous, and the other cells do not settle {_HOW_TO_SETTLE[setting]}."
    )


def listing(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more
