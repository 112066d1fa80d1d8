"""Applies a model to a table of any length, a batch at a time."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from suffice.validation import validate
from suffice_common.arrays import Integers, Mask, Matrix
from suffice_common.cells import Cells, fold
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidConfig, InvalidModel, UnknownColumn, UnreadableTable
from suffice_common.evaluation import Measured
from suffice_common.explanation import main_reasons
from suffice_common.model import ModelFile, Scorecard, Term
from suffice_common.parts import at_hand
from suffice_common.schema import explain
from suffice_common.tables.files import open_table
from suffice_common.tables.raw import quote
from suffice_common.tables.reader import Batch, Table, listing
from suffice_common.tables.settings import Reading

# What a spreadsheet would run starts like this, unless it is a number or a bare sign.
_FORMULA = r"^\s*[=+@-]|^[\t\r]"
_HARMLESS = r"^(?:[+-]+|[+-]?[0-9.,]+(?:[eE][+-]?[0-9]+)?)$"


def read_model(path: Path) -> ModelFile:
    try:
        return ModelFile.parse(path.read_bytes())
    except OSError as error:
        raise InvalidModel(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except InvalidModel as error:
        raise InvalidModel(f"{path}: {error}") from None


def load_reading(
    path: Path | None, dataset: str | None = None, options: Mapping[str, object] | None = None
) -> Reading:
    """The reading settings of a peer's config or of a dataset's own TOML file, under `options`."""
    fields = {} if path is None else _dataset_fields(path, dataset)
    fields |= {name: value for name, value in (options or {}).items() if value is not None}
    try:
        return Reading.model_validate(fields)
    except ValidationError as error:
        raise InvalidConfig(f"{path or 'an option is wrong'}: {explain(error)}") from None


def _dataset_fields(path: Path, dataset: str | None) -> dict[str, Any]:
    from suffice_peer.config import DatasetConfig

    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidConfig(f"cannot read {path} as TOML: {error}. Check --settings.") from None
    if isinstance(datasets := fields.get("datasets"), dict):
        chosen = datasets.get(dataset or next(iter(datasets), ""))
        if not isinstance(chosen, dict) or (dataset is None and len(datasets) > 1):
            raise InvalidConfig(f"{path} has {listing(list(datasets))}. Name one with --dataset.")
        fields = chosen
    others = DatasetConfig.model_fields.keys() - Reading.model_fields.keys()
    return {name: value for name, value in fields.items() if name not in others}


@dataclass
class Report:
    """What a model met that it had not seen in training, by column."""

    rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    """The first such cell of each column, with its line."""

    def lines(self) -> list[str]:
        total = (
            f"{self.rows:,} rows; {self.unseen.total():,} values unseen, "
            f"{self.unreadable.total():,} unreadable"
        )
        return [total] + [
            f"  {quote(name)}: {self.unseen[name]:,} unseen, {self.unreadable[name]:,} unreadable; "
            f"first {self.first[name]}"
            for name, _ in (self.unseen + self.unreadable).most_common(20)
        ]


class Reader:
    """A table read for some of a model's terms. `report` grows as the batches are read."""

    def __init__(self, table: Table, terms: Sequence[Term]) -> None:
        self.table, self.report = table, Report()
        self._encodings = [term.encoding for term in terms]
        table.require([encoding.name for encoding in self._encodings])
        for encoding in self._encodings:
            # The model knows which columns hold dates, so 45322 there is a spreadsheet's date.
            if encoding.dates and encoding.knots and not table.settings(encoding.name).kind:
                table.adjust(encoding.name, kind="date", levels=encoding.levels)

    def batches(self, also: Sequence[str] = (), *, skip_blank: bool = False) -> Iterator[Batch]:
        names = [*(encoding.name for encoding in self._encodings), *also]
        for batch in self.table.batches(names, skip_blank=skip_blank):
            self.report.rows += len(batch.raw)
            for encoding in self._encodings:
                self._count(encoding, batch)
            yield batch

    @property
    def notes(self) -> list[str]:
        return [*self.table.raw.notes, *self.report.lines()]

    def _count(self, encoding: Encoding, batch: Batch) -> None:
        name, column = encoding.name, batch.columns[fold(encoding.name)]
        strange = _strangers(encoding, column.cells)
        # Text among numbers is a fault of the cell; among levels, it is only a new level.
        unreadable = column.bad | strange if encoding.knots else column.bad
        self.report.unreadable[name] += int(np.count_nonzero(unreadable))
        self.report.unseen[name] += int(np.count_nonzero(strange & ~unreadable))
        if name not in self.report.first and (either := strange | unreadable).any():
            self.report.first[name] = self.where(batch, name, either)

    def where(self, batch: Batch, name: str, marked: Mask) -> str:
        """The first marked cell of a column, with its line."""
        row = int(marked.argmax())
        cell = batch.raw.frame[row, self.table.places(name)[0]]
        return f"{quote(cell)} ({self.table.raw.unit} {batch.raw.lines[row]})"


def _strangers(encoding: Encoding, cells: Cells) -> Mask:
    """The cells that hold something, but fall on no knot and no level."""
    strange = ~cells.missing()
    values = cells.days if encoding.dates else cells.numbers
    if encoding.knots and values is not None:
        strange &= np.isnan(values)
    return strange & (cells.match(encoding.levels) < 0) if strange.any() else strange


def as_text(cells: pl.Series) -> pl.Series:
    """Cells that a spreadsheet will show and not run: a formula gets an apostrophe before it."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise InvalidConfig(f"column {quote(cells.name)} is not an ID. Change --id.")
    text = cells.cast(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(risky, text) if risky.any() else text


class Sheet:
    """CSV that is written a batch at a time, its header with the first."""

    def __init__(self, out: IO[bytes], names: Sequence[str]) -> None:
        if len(set(names)) < len(names):
            raise InvalidConfig(f"the output would repeat one of {listing(names)}. Change --id.")
        self._out, self._header = out, as_text(pl.Series(names)).to_list()
        self.started = False

    def write(self, columns: Sequence[Any]) -> None:
        frame = pl.DataFrame(dict(zip(self._header, columns, strict=True)))
        # Not straight to the stream: polars would report a closed pipe in its own way.
        self._out.write(frame.write_csv(include_header=not self.started).encode())
        self.started = True


def outcome_columns(classes: Sequence[str], chances: Matrix) -> dict[str, Any]:
    """The likeliest class, then p_<class>."""
    likeliest = as_text(pl.Series(classes)).gather(chances.argmax(axis=1))
    return {"prediction": likeliest} | {
        f"p_{name}": chances[:, k] for k, name in enumerate(classes)
    }


class Scoring:
    """One model over one table. With `partial`, the model of the peers whose columns it has."""

    def __init__(
        self, model: ModelFile, path: Path, reading: Reading, *, partial: bool = False
    ) -> None:
        self.classes, self.table = model.classes, open_table(path, reading)
        self.card: Scorecard = at_hand(model, self.table.names) if partial else model
        try:
            self.reader = Reader(self.table, self.card.terms)
        except UnknownColumn as error:
            hint = " Or ask for the model of the peers at hand, with --partial."
            raise UnknownColumn(f"{error}{hint if model.split else ''}") from None
        unused = [name for name in model.columns if name not in self.card.columns]
        self._notes = [f"scored without: {listing(unused)}"] if unused else []

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self.reader.notes]

    def batches(self, also: Sequence[str] = ()) -> Iterator[tuple[Batch, Matrix]]:
        """Each batch, with the columns of `also` too, and its (rows, classes) probabilities."""
        for batch in self.reader.batches(also):
            yield batch, self.card.probabilities(batch.rows)

    def write_csv(self, out: IO[bytes], carried: Sequence[str] = (), reasons: int = 0) -> None:
        """The carried columns as the source has them, the outcome, then reasons and effects."""
        table, card, reasons = self.table, self.card, min(reasons, len(self.card.terms))
        table.require(carried)
        why = [f"{kind}_{k + 1}" for k in range(reasons) for kind in ("reason", "effect")]
        names = [*carried, *outcome_columns(self.classes, np.empty((0, len(self.classes)))), *why]
        sheet, labels = Sheet(out, names), as_text(pl.Series(card.columns))
        for batch, chances in self.batches():
            columns = [as_text(batch.raw.frame.to_series(table.places(n)[0])) for n in carried]
            columns += outcome_columns(self.classes, chances).values()
            if reasons:
                places, moves = main_reasons(card, batch.rows, reasons)
                for place, move in zip(places.T, moves.T, strict=True):
                    columns += [labels.gather(place), pl.Series(move.round(4))]
            sheet.write(columns)
        if not sheet.started:
            sheet.write([()] * len(names))

    def validate(self, label: str) -> Measured:
        """Against the table's own labels. Rows with a blank one are left out."""
        chances: list[Matrix] = [np.empty((0, len(self.classes)))]
        classes: list[Integers] = [np.empty(0, dtype=np.intp)]
        for batch, probabilities in self.batches([label]):
            cells = batch.rows[fold(label)]
            found = cells.match(self.classes)
            if (strange := (found < 0) & ~cells.missing()).any():
                raise UnreadableTable(
                    f"the label {self.reader.where(batch, label, strange)} is none of the model's "
                    f"classes ({listing(self.classes)}). Correct it, or map it in --settings."
                )
            chances.append(probabilities[found >= 0])
            classes.append(found[found >= 0])
        return validate(np.vstack(chances), np.concatenate(classes))
