"""From a form's fields to the documents that the service takes. The documents check themselves."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import QueryParams

from suffice_common.errors import InvalidRequest
from suffice_common.model import ModelFile
from suffice_common.schema import Document, explain
from suffice_common.study import Refit, Study
from suffice_common.supervision import Noisy

D = TypeVar("D", bound=Document)
Fields = dict[str, Any]

MAX_RATED_CLASSES = 5  # that is 20 boxes for noise rates; more are easier to give as JSON


def document(kind: type[D], form: QueryParams, fields: Mapping[str, object] | None = None) -> D:
    """From the form's boxes that are named like a field, and then from `fields`."""
    try:
        return kind.model_validate(_filled(form, *kind.model_fields) | dict(fields or {}))
    except ValidationError as error:
        raise InvalidRequest(explain(error)) from None


def study_of(form: QueryParams) -> Study:
    fields: Fields = {"peers": form.getlist("peers"), "supervision": _supervision(form)}
    fields |= _layout(form) | _rest(form)
    if not fields["peers"]:
        raise InvalidRequest("the study has no peer. Tick at least one.")
    return document(Study, form, fields)


def refit_of(form: QueryParams, model: ModelFile) -> Refit:
    """Only what was filled in changes."""
    fields: Fields = {}
    for field, names in (("peers", model.study.peers), ("features", model.columns)):
        if dropped := set(form.getlist(f"without_{field}")):
            fields[field] = [name for name in names if name not in dropped]
            if not fields[field]:
                raise InvalidRequest("that would leave nothing to learn from. Leave out less.")
    changed = _filled(form, "prior")
    rates = noise_rates(model)
    if given := {pair: _rate(form, *pair) for pair in rates if _filled(form, rate_box(*pair))}:
        changed["transition"] = _transition(model.classes, rates | given)
    if changed:
        fields["supervision"] = (model.estimated or model.study.supervision).model_dump() | changed
    return document(Refit, form, fields | _rest(form))


def noise_rates(model: ModelFile) -> dict[tuple[int, int], float]:
    """For each true class and wrong label, by their places: the rate that the model assumed."""
    labels = model.estimated or model.study.supervision
    if not isinstance(labels, Noisy) or len(model.classes) > MAX_RATED_CLASSES:
        return {}
    matrix = labels.matrix("", model.classes)  # no peer has this name, so it is the common one
    assert matrix is not None
    places = range(len(matrix))
    return {(i, j): float(matrix[i, j]) for i in places for j in places if i != j}


def rate_box(actual: int, seen: int) -> str:
    return f"rate_{actual}_{seen}"


def _layout(form: QueryParams) -> Fields:
    """The form hides the boxes of the other layout, but sends them too."""
    if form.get("layout") == "vertical":
        ignored = dict.fromkeys(_filled(form, "target"))
        return {"shared": form.getlist("shared"), "key": form.getlist("key")} | ignored
    fields: Fields = {"shared": [], "key": []}
    if _filled(form, "target"):
        fields["shift"] = {"kind": form.get("correction", "auto")}
    return fields


def _supervision(form: QueryParams) -> Fields:
    """A hidden box is sent too, so each kind reads only its own."""
    kind = form.get("kind", "clean")
    fields: Fields = {"kind": kind}
    if kind == "positive_unlabeled":
        fields |= {"prior": "estimate"} | _filled(form, "positive", "negative", "prior")
    elif kind == "proportions":
        fields["bags"] = form.getlist("bags")
    elif kind == "noisy" and not _filled(form, rate_box(0, 1), rate_box(1, 0)):
        fields["transition"] = "estimate"
    elif kind == "noisy":
        classes = list(_filled(form, "negative", "positive").values())
        if len(set(classes)) < 2:
            raise InvalidRequest(
                "noise rates need two classes. Name the positive and the negative."
            )
        rates = {pair: _rate(form, *pair) for pair in ((0, 1), (1, 0))}
        fields["transition"] = _transition(classes, rates)
    return fields


def _rate(form: QueryParams, actual: int, seen: int) -> float:
    try:
        return float(form.get(rate_box(actual, seen), ""))
    except ValueError:
        raise InvalidRequest("a noise rate is blank or no number. Write 10% as 0.1.") from None


def _transition(classes: Sequence[str], rates: Mapping[tuple[int, int], float]) -> Fields:
    """A label that is not wrong is right."""
    rows: dict[str, dict[str, float]] = {name: {} for name in classes}
    for (actual, seen), rate in rates.items():
        rows[classes[actual]][classes[seen]] = rate
    return {name: {name: round(1 - sum(row.values()), 12)} | row for name, row in rows.items()}


def _filled(form: QueryParams, *names: str) -> Fields:
    return {name: text for name in names if (text := form.get(name, "").strip())}


def _rest(form: QueryParams) -> Fields:
    try:
        fields = from_json(form.get("rest", "").strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequest(f"the JSON box is not valid JSON ({error}). Correct it.") from None
    if not isinstance(fields, dict):
        raise InvalidRequest('the JSON box must hold an object. Write it as {"field": value}.')
    return fields
