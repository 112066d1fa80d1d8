"""Predictions for rows that arrive as JSON."""

import numpy as np
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from suffice_common.cells import Cells, fold
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidRequest, UnknownColumn
from suffice_common.model import ModelFile
from suffice_common.schema import Document

MAX_ROWS = 10_000  # a larger batch belongs in `suffice predict`, which streams

Value = StrictStr | StrictBool | StrictInt | StrictFloat | None


class Cases(Document):
    model_config = ConfigDict(coerce_numbers_to_str=False)

    rows: list[dict[str, Value]] = Field(min_length=1, max_length=MAX_ROWS)
    """Each maps every column of the model to a number, text, an ISO date, or null if missing."""


class Prediction(Document):
    prediction: str
    """The likeliest class."""
    probabilities: dict[str, float]


class Predictions(Document):
    predictions: list[Prediction]
    """In the order of the rows."""


def predict(model: ModelFile, cases: Cases) -> Predictions:
    needed = {fold(name): name for name in model.columns}
    folded = {name: fold(name) for name in set().union(*cases.rows)}
    rows = [{folded[name]: value for name, value in row.items()} for row in cases.rows]
    for place, (row, given) in enumerate(zip(rows, cases.rows, strict=True)):
        if len(row) < len(given):
            raise InvalidRequest(f"rows.{place} spells one column in two ways. Keep one.")
        # Taking an absent column for a missing value would hide a misspelt name.
        if absent := [name for key, name in needed.items() if key not in row]:
            raise UnknownColumn(
                f'rows.{place} has no column "{absent[0]}", which the model needs. Add it, as null '
                "if its value is not known."
            )
    encodings = {fold(term.encoding.name): term.encoding for term in model.terms}
    chances = model.probabilities(
        {key: _cells(encoding, [row[key] for row in rows]) for key, encoding in encodings.items()}
    )
    return Predictions(
        predictions=[
            Prediction(
                prediction=model.classes[best],
                probabilities=dict(zip(model.classes, row, strict=True)),
            )
            for best, row in zip(chances.argmax(axis=1).tolist(), chances.tolist(), strict=True)
        ]
    )


def _cells(encoding: Encoding, values: list[Value]) -> Cells:
    """Plain values are read at once. Others, such as "?" or "1,250.50", as in a file."""
    cells = Cells.of(values)
    if _unknown_text(encoding, cells) is None:
        return cells
    import polars as pl

    from suffice_common.tables.frames import rows_of

    texts = pl.Series(encoding.name, [None if v is None else str(v) for v in values], pl.String)
    # The second column keeps a row from being skipped as empty.
    frame = pl.DataFrame([texts, pl.Series(f"{encoding.name} place", range(len(values)))])
    cells = rows_of(frame, [encoding.name])[fold(encoding.name)]
    if encoding.knots and (place := _unknown_text(encoding, cells)) is not None:
        raise InvalidRequest(
            f'"{encoding.name}" in rows.{place} is not a {"date" if encoding.dates else "number"}. '
            "Correct it, or send null if its value is not known."
        )
    return cells


def _unknown_text(encoding: Encoding, cells: Cells) -> int | None:
    """The first row whose cell is text and none of the model's levels."""
    if cells.codes is None or not cells.texts:
        return None
    unknown = np.flatnonzero((cells.codes >= 0) & (cells.match(encoding.levels) < 0))
    return int(unknown[0]) if unknown.size else None
