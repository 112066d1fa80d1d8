"""The base of every document that crosses a boundary: a file, a request or a query."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

MAX_TEXT = 1_000  # characters in a name or a level; longer cells are free text, not categories

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]
Level = Annotated[str, StringConstraints(max_length=MAX_TEXT)]
PeerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")]


class Document(BaseModel):
    """Immutable, with no unknown fields and no NaN or infinity."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def explain(error: ValidationError) -> str:
    """One line that names each wrong field and what is wrong with it."""
    faults = []
    for fault in error.errors(include_input=False)[:10]:
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f'"{place}": {message}' if place else message)
    return "; ".join(faults)
