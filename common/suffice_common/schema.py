"""The base of every document that crosses a boundary: a file, a request or a query."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from suffice_common.errors import suggest

MAX_TEXT = 1_000  # characters in a name or a level; longer cells are free text, not categories
MAX_FAULTS = 10  # in one message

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
    roots = [kind for kind in _kinds(Document) if kind.__name__ == error.title]
    return explain_faults(error.errors(include_input=False), roots)


def explain_faults(found: Sequence[Mapping[str, Any]], roots: list[type[Document]]) -> str:
    """The same from pydantic's list of errors, whose places start at one of `roots`."""
    faults = []
    for fault in found[:MAX_FAULTS]:
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            hint = suggest(str(fault["loc"][-1]).lower(), _fields_at(roots, fault["loc"][:-1]))
            message += hint and f".{hint}"
        faults.append(f'"{place}": {message}' if place else message)
    return "; ".join(faults)


def _kinds(base: type[Document]) -> Iterator[type[Document]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def _fields_at(kinds: list[type[Document]], path: Sequence[int | str]) -> set[str]:
    """The fields that may stand at a path. Its steps are fields, tags of unions, keys or places."""
    for step in path:
        fields = [kind.model_fields[str(step)] for kind in kinds if step in kind.model_fields]
        tagged = [k for k in kinds if getattr(k.model_fields.get("kind"), "default", None) == step]
        kinds = tagged or [kind for each in fields for kind in _within(each.annotation)] or kinds
    return {name for kind in kinds for name in kind.model_fields}


def _within(annotation: object) -> Iterator[type[Document]]:
    if isinstance(annotation, type) and issubclass(annotation, Document):
        yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)
