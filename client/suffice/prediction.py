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

from suffice_common.arrays import Mask, Matrix
from suffice_common.cells import Cells, fold
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidConfig, InvalidModel
from suffice_common.model import ModelFile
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


class Scoring:
    """One model over one table. `report` grows as the batches are read."""

    def __init__(self, model: ModelFile, path: Path, reading: Reading) -> None:
        self.model, self.report = model, Report()
        self.table: Table = open_table(path, reading)
        self.table.require(model.columns)
        for encoding in (term.encoding for term in model.terms):
            # The model knows which columns hold dates, so 45322 there is a spreadsheet's date.
            if encoding.dates and encoding.knots and not self.table.settings(encoding.name).kind:
                self.table.adjust(encoding.name, kind="date", levels=encoding.levels)

    def batches(self, also: Sequence[str] = ()) -> Iterator[tuple[Batch, Matrix]]:
        """Each batch, with the columns of `also` too, and its (rows, classes) probabilities."""
        for batch in self.table.batches([*self.model.columns, *also]):
            self.report.rows += len(batch.raw)
            for term in self.model.terms:
                self._count(term.encoding, batch)
            yield batch, self.model.probabilities(batch.rows)

    def write_csv(self, out: IO[bytes], carried: Sequence[str] = ()) -> None:
        """The carried columns as the source has them, the likeliest class, then p_<class>."""
        self.table.require(carried)
        names = [*carried, "prediction", *(f"p_{name}" for name in self.model.classes)]
        if len(set(names)) < len(names):
            raise InvalidConfig(f"the output would repeat one of {listing(names)}. Change --id.")
        header = as_text(pl.Series(names)).to_list()
        classes = as_text(pl.Series(self.model.classes))
        first = True
        for batch, chances in self.batches():
            kept = (batch.raw.frame.to_series(self.table.places(name)[0]) for name in carried)
            likeliest = classes.gather(chances.argmax(axis=1))
            columns = [*map(as_text, kept), likeliest, *chances.T]
            out.write(_csv(dict(zip(header, columns, strict=True)), header=first))
            first = False
        if first:
            out.write(_csv(dict.fromkeys(header, ()), header=True))

    def _count(self, encoding: Encoding, batch: Batch) -> None:
        name, column = encoding.name, batch.columns[fold(encoding.name)]
        strange = _strangers(encoding, column.cells)
        # Text among numbers is a fault of the cell; among levels, it is only a new level.
        unreadable = column.bad | strange if encoding.knots else column.bad
        self.report.unreadable[name] += int(np.count_nonzero(unreadable))
        self.report.unseen[name] += int(np.count_nonzero(strange & ~unreadable))
        if name not in self.report.first and (either := strange | unreadable).any():
            row = int(either.argmax())
            cell = batch.raw.frame[row, self.table.places(name)[0]]
            self.report.first[name] = (
                f"{quote(cell)} ({self.table.raw.unit} {batch.raw.lines[row]})"
            )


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


def _csv(columns: Mapping[str, Any], *, header: bool) -> bytes:
    # Not straight to the stream: polars would report a closed pipe or a full disk in its own way.
    return pl.DataFrame(columns).write_csv(include_header=header).encode()
