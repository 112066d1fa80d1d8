"""A study, or another request, as a caller gives it: an object, a dict or a JSON file."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from suffice_common.errors import InvalidRequest, InvalidStudy, SufficeError
from suffice_common.schema import Document, explain
from suffice_common.study import Study

D = TypeVar("D", bound=Document)
Fields = Mapping[str, Any] | str | PathLike[str]


def document(kind: type[D], given: D | Fields, **changes: Any) -> D:
    """Checks `given`, with those of `changes` that are not None laid over it."""
    failure: type[SufficeError] = InvalidStudy if kind is Study else InvalidRequest
    origin, fields = f"the {kind.__name__.lower()}", given
    if isinstance(given, Document):
        fields = given.model_dump(include=given.model_fields_set)
    elif isinstance(given, str | PathLike):
        origin, fields = str(given), _read(Path(given), failure)
    if not isinstance(fields, Mapping):
        raise failure(f"{origin} must be one object, with named fields. Correct it.")
    changed = {name: value for name, value in changes.items() if value is not None}
    try:
        return kind.model_validate({**fields, **changed})
    except ValidationError as error:
        raise failure(f"{origin}: {explain(error)}") from None


def read_study(path: Path, proportions: Path | None) -> Study:
    """A study file, with the shares of a table of label proportions if there is one."""
    if proportions is None or not isinstance(fields := _read(path, InvalidStudy), dict):
        return document(Study, path)
    from suffice.proportions import with_proportions

    return document(Study, with_proportions(fields, proportions))


def _read(path: Path, failure: type[SufficeError]) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise failure(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise failure(f"{path} is not JSON: {error}. Correct it.") from None


def study_schema() -> str:
    """The JSON Schema of a study file."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | Study.model_json_schema(), indent=2) + "\n"
