"""Reads a study's label proportions from a table: a row for each bag, a column for each class."""

from pathlib import Path
from typing import Any

import numpy as np

from suffice_common.arrays import Vector
from suffice_common.cells import fold
from suffice_common.errors import InvalidStudy, LimitExceeded
from suffice_common.supervision import MAX_BAGS
from suffice_common.tables.files import open_table
from suffice_common.tables.reader import Batch, Table
from suffice_common.tables.settings import Reading


def with_proportions(study: dict[str, Any], path: Path) -> dict[str, Any]:
    """The study's fields, with the table's shares in their supervision.

    If the study lists `classes`, other columns are ignored, and one class may have no column: it
    gets what the others leave.
    """
    kind = study.get("supervision")
    if not (
        isinstance(kind, dict)
        and kind.get("kind") == "proportions"
        and isinstance(kind.get("bags"), list)
        and "proportions" not in kind
    ):
        raise InvalidStudy(
            f'to read {path}, the study needs a "supervision" of kind "proportions" that has '
            '"bags" and no "proportions" of its own. Change it, or drop --proportions.'
        )
    table, bags = open_table(path, Reading()), [str(name) for name in kind["bags"]]
    columns, rest = _class_columns(table, bags, study.get("classes"))
    proportions: list[dict[str, Any]] = []
    for batch in table.batches([*bags, *columns], skip_blank=True):
        values = zip(*(_levels(batch, name) for name in bags), strict=True)
        shares = np.column_stack([_shares(batch, name, path) for name in columns])
        for bag, row in zip(values, shares.tolist(), strict=True):
            given = {
                name: share for name, share in zip(columns, row, strict=True) if share == share
            }
            remainder = dict.fromkeys(rest if given else (), round(1 - sum(given.values()), 12))
            proportions.append({"bag": bag, "shares": given | remainder})
        if len(proportions) > MAX_BAGS:
            raise LimitExceeded(
                f"{path} has over {MAX_BAGS:,} bags, which is the limit. Merge some."
            )
    return study | {"supervision": kind | {"proportions": proportions}}


def _class_columns(table: Table, bags: list[str], classes: object) -> tuple[list[str], list[str]]:
    """The classes that have a column, and the one that has none."""
    table.require(bags)
    others = [name for name in table.names if fold(name) not in map(fold, bags)]
    names = [str(name) for name in classes] if isinstance(classes, list) else others
    absent = [name for name in names if fold(name) not in map(fold, others)]
    if len(names) < 2 or len(absent) > 1:
        raise InvalidStudy(
            f"{table.raw.origin} needs a column of shares named after each class (it has: "
            f'{", ".join(others) or "none"}). One may be left out if the study lists "classes".'
        )
    return [name for name in names if name not in absent], absent


def _levels(batch: Batch, name: str) -> list[str]:
    index, levels = batch.rows[fold(name)].levels()
    return [levels[place] for place in index]


def _shares(batch: Batch, name: str, path: Path) -> Vector:
    """NaN where the cell is blank."""
    column = batch.columns[fold(name)]
    cells = column.cells
    numbers = np.full(cells.rows, np.nan) if cells.numbers is None else cells.numbers
    if (wrong := column.bad | (np.isnan(numbers) & ~cells.missing())).any():
        raise InvalidStudy(
            f'{path}, row {batch.raw.lines[int(wrong.argmax())]}: the share of "{name}" is '
            'not a number. Correct it, or list the "classes" in the study.'
        )
    return numbers
