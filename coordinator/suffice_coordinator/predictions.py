"""Predictions for rows, or peers' parts, that arrive as JSON."""

from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from suffice_common.arrays import Matrix
from suffice_common.cells import Cells, fold
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidRequest, UnknownColumn
from suffice_common.explanation import main_reasons
from suffice_common.model import ModelFile
from suffice_common.parts import Part, at_hand, check_model, check_peer, combine, model_id
from suffice_common.schema import Document, Name, PeerName

MAX_ROWS = 10_000  # a larger batch belongs in `suffice predict`, which streams

Value = StrictStr | StrictBool | StrictInt | StrictFloat | None
Logits = list[Annotated[float, Field(ge=-1e9, le=1e9)]]


class Cases(Document):
    model_config = ConfigDict(coerce_numbers_to_str=False)

    rows: list[dict[str, Value]] = Field(min_length=1, max_length=MAX_ROWS)
    """Each maps every column of the model to a number, text, an ISO date, or null if missing."""
    partial: bool = False
    """If the first row lacks some peer's columns, use the model of the peers at hand."""
    explain: bool = False
    """Give each row's main reasons."""


class PeerPart(Document):
    """One row of what `suffice score-part` writes. Each list has a logit for each class."""

    reference: Name
    model: Name
    peer: PeerName
    shared: Logits
    joint: Logits
    alone: Logits


class Parts(Document):
    parts: list[PeerPart] = Field(min_length=1, max_length=10 * MAX_ROWS)
    partial: bool = False
    """Where a peer's part is absent, use the model of the peers at hand."""


class Reason(Document):
    column: str
    effect: float
    """On the log odds of the likeliest class, from the average person."""


class Prediction(Document):
    prediction: str
    """The likeliest class."""
    probabilities: dict[str, float]
    reference: str | None = Field(default=None, exclude_if=lambda value: value is None)
    reasons: list[Reason] | None = Field(default=None, exclude_if=lambda value: value is None)


class Predictions(Document):
    predictions: list[Prediction]
    """In the order of the rows, or of each reference's first part."""


def predict(model: ModelFile, cases: Cases) -> Predictions:
    card = at_hand(model, cases.rows[0]) if cases.partial else model
    needed = {fold(name): name for name in card.columns}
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
    encodings = {fold(term.encoding.name): term.encoding for term in card.terms}
    cells = {key: _cells(each, [row[key] for row in rows]) for key, each in encodings.items()}
    extras: list[dict[str, Any]] = [{} for _ in rows]
    if cases.explain:
        for extra, places, moves in zip(extras, *main_reasons(card, cells), strict=True):
            pairs = zip(places, moves, strict=True)
            extra["reasons"] = [Reason(column=card.columns[k], effect=move) for k, move in pairs]
    return _predictions(model, card.probabilities(cells), extras)


def add_parts(model: ModelFile, given: Parts) -> Predictions:
    places = {r: k for k, r in enumerate(dict.fromkeys(part.reference for part in given.parts))}
    expected, classes = model_id(model), len(model.classes)
    logits: dict[str, Matrix] = {}
    for number, part in enumerate(given.parts):
        check_peer(model, part.peer)
        check_model(part.model, expected, f"parts.{number}")
        if {len(part.shared), len(part.joint), len(part.alone)} != {classes}:
            raise InvalidRequest(f"parts.{number} needs {classes} logits in each list. Correct it.")
        if part.peer not in logits:
            logits[part.peer] = np.full((len(places), 3 * classes), np.nan)
        row = logits[part.peer][places[part.reference]]
        if not np.isnan(row[0]):
            raise InvalidRequest(
                f'peer "{part.peer}" has the reference "{part.reference}" twice. Keep one part.'
            )
        row[:] = *part.shared, *part.joint, *part.alone
    parts = {peer: Part.of(values) for peer, values in logits.items()}
    chances = combine(model, parts, list(places), partial=given.partial)
    return _predictions(model, chances, [{"reference": reference} for reference in places])


def _predictions(model: ModelFile, chances: Matrix, extras: list[dict[str, Any]]) -> Predictions:
    rows = zip(chances.argmax(axis=1).tolist(), chances.tolist(), extras, strict=True)
    return Predictions(
        predictions=[
            Prediction(
                prediction=model.classes[best],
                probabilities=dict(zip(model.classes, row, strict=True)),
                **extra,
            )
            for best, row, extra in rows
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
    infinite = np.flatnonzero(texts.cast(pl.Float64, strict=False).is_infinite().fill_null(False))
    place = int(infinite[0]) if infinite.size else _unknown_text(encoding, cells)
    if encoding.knots and place is not None:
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
