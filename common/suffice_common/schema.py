"""The base of every document that crosses a boundary: a file, a request or a query."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from suffice_common.errors import suggest

MAX_TEXT = 1_000  # characters in a name or a level; longer cells are free text, not categories
MAX_FAULTS = 10  # in one message
FEW_FIELDS = 6  # more are not worth listing in a message
UNION_FAULTS = ("union_tag_invalid", "union_tag_not_found", "model_attributes_type", "dict_type")

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]
Level = Annotated[str, StringConstraints(max_length=MAX_TEXT)]
PeerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")]
# For a union of kinds: one that needs no settings may be given by its name alone.
BY_NAME = BeforeValidator(lambda given: {"kind": given} if isinstance(given, str) else given)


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
        message = _wording(fault, roots)
        faults.append(f'"{place}": {message}' if place else message)
    return "; ".join(faults)


def _wording(fault: Mapping[str, Any], roots: list[type[Document]]) -> str:
    """Pydantic's own, except where that speaks of tags and attributes."""
    path, message = fault["loc"], str(fault["msg"]).removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        fields = {name for kind in _kinds_at(roots, path[:-1]) for name in kind.model_fields}
        hint = suggest(str(path[-1]).lower(), fields)
        if not hint and 0 < len(fields) <= FEW_FIELDS:
            hint = f" This takes only: {', '.join(sorted(fields))}"
        return message + (hint and f".{hint}")
    if fault["type"] in UNION_FAULTS and len(kinds := _kinds_at(roots, path)) > 1:
        tags = [tag for kind in kinds for tag in _tags(kind)]
        hint = suggest(str(fault.get("ctx", {}).get("tag", "")).lower(), tags)
        wanted = f'Write {{"kind": "..."}} with one of: {", ".join(tags)}'
        return wanted + (hint and f".{hint}") if tags else message
    return message


def _tags(kind: type[Document]) -> tuple[str, ...]:
    annotation = getattr(kind.model_fields.get("kind"), "annotation", None)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _kinds(base: type[Document]) -> Iterator[type[Document]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def _kinds_at(kinds: list[type[Document]], path: Sequence[int | str]) -> list[type[Document]]:
    """What may stand at a path. Its steps are fields, tags of unions, keys or places."""
    for step in path:
        fields = [kind.model_fields[str(step)] for kind in kinds if step in kind.model_fields]
        tagged = [kind for kind in kinds if step in _tags(kind)]
        kinds = tagged or [kind for each in fields for kind in _within(each.annotation)] or kinds
    return kinds


def _within(annotation: object) -> Iterator[type[Document]]:
    if isinstance(annotation, type) and issubclass(annotation, Document):
        yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)
