"""A model as one SELECT, the same for SQLite 3.35 and PostgreSQL 12, or later ones."""

import re
from collections.abc import Sequence

import numpy as np

from suffice.exports.slots import PADDING, Slots
from suffice.exports.sql_cells import literal, place
from suffice_common.arrays import Vector
from suffice_common.errors import InvalidConfig, LimitExceeded
from suffice_common.model import ModelFile

MAX_COLUMNS = 2_000  # in a table or a result of SQLite; PostgreSQL's tables end at 1,600
_GROUP = 50  # terms in one bracket: a flat sum of 1,000 is too deep for SQLite
_NEGLIGIBLE = -100  # a logit this far down gives 0, where PostgreSQL's EXP could underflow
_FENCE = "LIMIT 9223372036854775807 OFFSET 0"  # or planners would repeat a stage at each use


def to_sql(model: ModelFile, table: str, ids: Sequence[str] = ()) -> str:
    """A query of `table` for the columns `ids`, then `prediction` and `p_<class>`."""
    outputs = [*ids, "prediction", *(f"p_{name}" for name in model.classes)]
    if len(set(outputs)) < len(outputs):
        raise InvalidConfig("two columns of the query would have one name. Change --id.")
    if len(ids) + len(model.terms) > MAX_COLUMNS:
        raise LimitExceeded(
            f"the query would read over {MAX_COLUMNS:,} columns, which no table of SQLite or "
            "PostgreSQL holds. Refit with fewer features, or export ONNX."
        )
    carried = [f"id{number}" for number in range(len(ids))]
    classes = range(len(model.classes))
    logits = " UNION ALL ".join(f"SELECT l{k} AS logit" for k in classes)
    stages = {
        "slots": _slots(model, ids),
        "logits": [*carried, *(f"{_logit(model, k)} AS l{k}" for k in classes)],
        "tops": ["*", f"(SELECT MAX(logit) FROM ({logits}) AS logits) AS top"],
        "odds": [*carried, _likeliest(model.classes), *map(_odds, classes)],
    }
    stem = "step_" if table.lower().startswith("suffice_") else "suffice_"  # never the table's name
    source = f"{_table(table)} AS source CROSS JOIN (SELECT {literal(PADDING)} AS spaces) AS white"
    chain = []
    for name, columns in stages.items():
        chain.append(f"{stem}{name} AS (SELECT\n  {_lines(columns)}\nFROM {source} {_FENCE})")
        source = stem + name
    values = [*carried, "CASE WHEN total > 0 THEN best END", *(f"e{k} / total" for k in classes)]
    results = [f"{value} AS {_quoted(name)}" for value, name in zip(values, outputs, strict=True)]
    total = _sum([f"e{k}" for k in classes], " ")
    return (
        f"SELECT\n  {_lines(results)}\nFROM (WITH\n" + ",\n".join(chain) + "\n"
        f"SELECT *, {total} AS total FROM {source} {_FENCE}) AS scores\n"
    )


def _slots(model: ModelFile, ids: Sequence[str]) -> list[str]:
    # Names are qualified, or SQLite would take one that the table lacks for a string.
    return [f"source.{_quoted(name)} AS id{number}" for number, name in enumerate(ids)] + [
        f"{place(f'source.{_quoted(column.name)}', 'white.spaces', Slots.of(column))} AS c{number}"
        for number, column in enumerate(term.encoding for term in model.terms)
    ]


def _logit(model: ModelFile, k: int) -> str:
    """Class k's logit less the first class's, which leaves the first nothing to compute."""
    addends = [repr(model.intercept[k] - model.intercept[0])]
    for number, term in enumerate(model.terms if k else ()):
        weights = np.array([slot[k] - slot[0] for slot in term.weights])
        addends.append(_effect(f"c{number}", weights, len(term.encoding.knots)))
    return "CAST(" + _sum(addends, "\n    ") + " AS DOUBLE PRECISION)"


def _effect(slot: str, weights: Vector, knots: int) -> str:
    rises = np.diff(weights).tolist()
    branches = [
        f"WHEN {slot} < {at + 1} THEN {weight!r} + ({slot} - {at}) * {rises[at - 1]!r}"
        if at < knots
        else f"WHEN {slot} = {at} THEN {weight!r}"
        for at, weight in enumerate(weights.tolist(), 1)
    ]
    return f"CASE {' '.join(branches)} END"


def _likeliest(classes: Sequence[str]) -> str:
    branches = " ".join(f"WHEN l{k} THEN {literal(name)}" for k, name in enumerate(classes))
    return f"CASE top {branches} END AS best"


def _odds(k: int) -> str:
    return f"CASE WHEN l{k} - top < {_NEGLIGIBLE} THEN 0 ELSE EXP(l{k} - top) END AS e{k}"


def _sum(addends: Sequence[str], gap: str) -> str:
    plus = f"{gap}+ "
    groups = (addends[start : start + _GROUP] for start in range(0, len(addends), _GROUP))
    return plus.join(f"({plus.join(group)})" for group in groups)


def _lines(columns: Sequence[str]) -> str:
    return ",\n  ".join(columns)


def _table(name: str) -> str:
    return ".".join(map(_quoted, name.split(".") if re.fullmatch(r"\w+\.\w+", name) else [name]))


def _quoted(name: str) -> str:
    if not name or "\0" in name:
        raise InvalidConfig(f"{name!r} cannot be a name in SQL. Give another.")
    return '"' + name.replace('"', '""') + '"'
