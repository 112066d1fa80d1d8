"""Parts as CSV files: one that a peer writes from its own columns, and several added up."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from suffice.prediction import Reader, Sheet, as_text, outcome_columns
from suffice_common.cells import fold
from suffice_common.errors import InvalidRequest, UnreadableTable
from suffice_common.model import ModelFile
from suffice_common.parts import (
    SHARES,
    Part,
    check_model,
    check_peer,
    combine,
    model_id,
    score_part,
    split_of,
)
from suffice_common.tables.files import open_table
from suffice_common.tables.raw import quote
from suffice_common.tables.reader import Batch, Table
from suffice_common.tables.settings import Reading

FORMAT = 1
REFERENCE = "reference"
_ABOUT = ("format", "model", "peer")


def _logit_names(model: ModelFile) -> list[str]:
    """By a class's place, since two names might differ only in ways that a header cannot hold."""
    return [f"{share}_{k}" for share in SHARES for k in range(len(model.classes))]


def _texts(table: Table, batch: Batch, name: str) -> pl.Series:
    cells = batch.raw.frame.to_series(table.places(name)[0])
    return as_text(cells.cast(pl.String).str.strip_chars()).alias(name)


def _check_references(references: pl.Series, origin: str) -> None:
    if (references.fill_null("") == "").any():
        raise UnreadableTable(f"{origin} has a row with no reference. Fill it in, or remove it.")
    if len(repeated := references.filter(references.is_duplicated())):
        raise UnreadableTable(
            f"{origin} has the reference {quote(repeated[0])} twice or more. Keep one row for each."
        )


def write_part(model: ModelFile, peer: str, reader: Reader, reference: str, out: IO[bytes]) -> None:
    """Nothing is written unless every reference is there once."""
    about = dict(zip(_ABOUT, (FORMAT, model_id(model), peer), strict=True))
    reader.table.require([reference])
    frames = []
    for batch in reader.batches([reference], skip_blank=True):
        part = score_part(model, peer, batch.rows)
        logits = np.hstack([part.shared, part.joint, part.alone])
        frames.append(
            pl.from_numpy(logits, _logit_names(model), orient="row").select(
                _texts(reader.table, batch, reference).alias(REFERENCE),
                *(pl.lit(value).alias(name) for name, value in about.items()),
                pl.all(),
            )
        )
    if not frames:
        raise UnreadableTable(f"{reader.table.raw.origin} has no rows. Give a file with some.")
    whole = pl.concat(frames)
    _check_references(whole[REFERENCE], reader.table.raw.origin)
    Sheet(out, whole.columns).write(whole.get_columns())


def _read_part(model: ModelFile, path: Path) -> tuple[str, pl.DataFrame]:
    table, logits = open_table(path, Reading()), _logit_names(model)
    texts = [REFERENCE, *_ABOUT]
    table.require(texts)
    frames, peers, expected = [], set(), model_id(model)
    for batch in table.batches([*texts, *(n for n in logits if n in table.names)], skip_blank=True):
        versions, models, named = (_texts(table, batch, n).unique().to_list() for n in _ABOUT)
        if versions != [str(FORMAT)]:
            raise UnreadableTable(f"{path} is not a part of format {FORMAT}. Upgrade Suffice.")
        for scored_with in models:
            check_model(scored_with, expected, str(path))
        table.require(logits)
        peers |= set(named)
        numbers = {name: batch.rows[fold(name)].numbers for name in logits}
        if any(values is None or np.isnan(values).any() for values in numbers.values()):
            raise UnreadableTable(f"{path} has a score that is no number. Have it scored again.")
        frames.append(pl.DataFrame(numbers).with_columns(_texts(table, batch, REFERENCE)))
    if len(peers) != 1:
        raise UnreadableTable(
            f"{path} must hold rows of one peer. Give each peer's file as it came."
        )
    check_peer(model, peer := str(peers.pop()))
    whole = pl.concat(frames)
    _check_references(whole[REFERENCE], str(path))
    return peer, whole


@dataclass(frozen=True)
class Combined:
    people: int
    partial: int
    """How many were scored without some peer's part."""
    differing: int
    """For how many the peers' shared columns gave different scores."""


def write_combined(
    model: ModelFile, paths: Sequence[Path], out: IO[bytes], *, partial: bool
) -> Combined:
    """A row for each reference, in the order first met."""
    frames: dict[str, pl.DataFrame] = {}
    for path in paths:
        peer, frame = _read_part(model, path)
        if frames.setdefault(peer, frame) is not frame:
            raise InvalidRequest(f'{path} is a second part from peer "{peer}". Give only one.')
    people = pl.concat([f.select(REFERENCE) for f in frames.values()]).unique(maintain_order=True)
    parts = {}
    for peer, frame in frames.items():
        aligned = people.join(frame, REFERENCE, "left", maintain_order="left")
        parts[peer] = Part.of(aligned.select(_logit_names(model)).to_numpy())
    chances = combine(model, parts, people[REFERENCE].to_list(), partial=partial)
    columns = outcome_columns(model.classes, chances)
    if partial:
        marks = [
            pl.when(pl.Series(part.present)).then(pl.lit(peer)) for peer, part in parts.items()
        ]
        columns["peers"] = people.select(pl.concat_str(marks, separator=" ", ignore_nulls=True))[
            :, 0
        ]
    Sheet(out, [REFERENCE, *columns]).write([people[REFERENCE], *columns.values()])
    shared = np.array([part.shared for part in parts.values()])
    differing = (np.nanmax(shared, axis=0) - np.nanmin(shared, axis=0) > 1e-6).any(axis=1)
    nobody = np.zeros(len(people), dtype=np.bool_)
    given = [parts[peer].present if peer in parts else nobody for peer in split_of(model).peers]
    return Combined(len(people), int(np.sum(~np.all(given, axis=0))), int(differing.sum()))
