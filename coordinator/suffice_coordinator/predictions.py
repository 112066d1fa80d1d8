"""Predictions for rows that arrive as JSON."""

from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from suffice_common.cells import Cells, fold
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
    chances = model.probabilities({key: Cells.of(row[key] for row in rows) for key in needed})
    return Predictions(
        predictions=[
            Prediction(
                prediction=model.classes[best],
                probabilities=dict(zip(model.classes, row, strict=True)),
            )
            for best, row in zip(chances.argmax(axis=1).tolist(), chances.tolist(), strict=True)
        ]
    )
