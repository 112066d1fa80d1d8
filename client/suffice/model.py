"""A trained model, on tables of any library."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from suffice.cli.output import replacing
from suffice.frames import Source, table_of
from suffice.prediction import Reader, load_reading, read_model
from suffice_common.arrays import Matrix
from suffice_common.cells import Cells, Rows, fold
from suffice_common.errors import InvalidConfig
from suffice_common.explanation import REASONS, main_reasons
from suffice_common.model import ModelFile, Scorecard
from suffice_common.parts import at_hand


@dataclass(frozen=True, repr=False)
class Model:
    """Wherever a method takes `rows`, columns are found by name, and others are ignored.

    `partial=True` scores rows that lack some peers' columns with the model of the peers at hand.
    Further keywords settle how cells are read, as in a peer's config: `date_order="dmy"`.
    """

    file: ModelFile
    """All that the model file holds: the terms, `evaluation`, `privacy` and `warnings`."""
    study_id: str | None = None
    """Where a coordinator keeps it, if it came from one."""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls(read_model(Path(path)))

    def save(self, path: str | PathLike[str]) -> None:
        """The file is replaced whole or not at all."""
        with replacing(Path(path), ()) as out:
            out.write(self.to_json().encode())

    def to_json(self) -> str:
        """The text of the model file."""
        return f"{self.file.model_dump_json()}\n"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.file.classes

    @property
    def columns(self) -> list[str]:
        return self.file.columns

    def predict_proba(self, rows: Source, *, partial: bool = False, **reading: Any) -> Matrix:
        """(rows, classes) probabilities, in the order of `classes`."""
        batches = self._batches(rows, partial, reading)
        return np.vstack([card.probabilities(batch) for card, batch in batches])

    def predict(self, rows: Source, *, partial: bool = False, **reading: Any) -> NDArray[np.str_]:
        """Each row's likeliest class, as text."""
        chances = self.predict_proba(rows, partial=partial, **reading)
        return np.array(self.classes)[chances.argmax(axis=1)]

    def explain(
        self, rows: Source, reasons: int = REASONS, *, partial: bool = False, **reading: Any
    ) -> pl.DataFrame:
        """Each row's `prediction` and `probability`, then `reason_1`, `effect_1` and so on.

        An effect is how far a column moves that class's log odds from the average person's.
        """
        frames = []
        for card, batch in self._batches(rows, partial, reading):
            chances = card.probabilities(batch)
            columns = {
                "prediction": pl.Series(self.classes).gather(chances.argmax(axis=1)),
                "probability": pl.Series(chances.max(axis=1)),
            }
            places, moves = main_reasons(card, batch, reasons)
            for rank, (place, move) in enumerate(zip(places.T, moves.T, strict=True), 1):
                columns[f"reason_{rank}"] = pl.Series(card.columns).gather(place)
                columns[f"effect_{rank}"] = pl.Series(move)
            frames.append(pl.DataFrame(columns))
        return pl.concat(frames)

    def summary(self) -> str:
        """A few lines on its quality, privacy, warnings and main columns."""
        from suffice_common.report.summary import summary

        return summary(self.file).text()

    def report(self) -> str:
        """One self-contained HTML page."""
        from suffice_common.report.model import model_report

        return model_report(self.file)

    def to_sql(self, table: str, ids: Sequence[str] = ()) -> str:
        """One SELECT, for SQLite and PostgreSQL: `ids`, `prediction` and `p_<class>`."""
        from suffice.exports.sql import to_sql

        return to_sql(self.file, table, [ids] if isinstance(ids, str) else ids)

    def to_onnx(self) -> bytes:
        """A graph for ONNX Runtime, with an input for each column. Needs the extra `onnx`."""
        try:
            from suffice.exports.onnx_model import to_onnx
        except ModuleNotFoundError as error:
            raise InvalidConfig(
                f"{error}. In Suffice's checkout, run: pip install '.[onnx]'"
            ) from None
        return to_onnx(self.file)

    def to_scorecard(self) -> str:
        """CSV, with the points of each level and knot."""
        from suffice.exports.scorecard import to_scorecard

        return to_scorecard(self.file)

    def __repr__(self) -> str:
        study = self.file.study
        return f"<Model of {study.label!r}: {len(self.columns)} columns, {len(study.peers)} peers>"

    def _repr_html_(self) -> str:
        from suffice_common.report.summary import summary

        return summary(self.file).html()

    def _batches(
        self, rows: Source, partial: bool, reading: dict[str, Any]
    ) -> Iterator[tuple[Scorecard, Rows]]:
        """At least one, so that a table without rows gives a result of the right shape."""
        table = table_of(rows, load_reading(None, options=reading))
        card = at_hand(self.file, table.names) if partial else self.file
        reader = Reader(table, card.terms)
        for batch in reader.batches():
            yield card, batch.rows
        if not reader.report.rows:
            yield card, {fold(name): Cells(0) for name in card.columns}
        if reader.report.unreadable.total():
            warnings.warn("\n".join(reader.report.lines()), stacklevel=2)
