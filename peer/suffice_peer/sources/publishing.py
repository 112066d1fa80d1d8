"""Reads a source once, into the chunk files of a new snapshot."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from suffice_common.arrays import Mask
from suffice_common.cells import fold
from suffice_common.encoding import Declaration
from suffice_common.tables.columns import declaration_of, take
from suffice_peer.sources import fingerprints
from suffice_peer.sources.chunk_file import StoredChunk, write_chunk
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.people import RowCap
from suffice_peer.sources.source import no_rows, offered, open_source
from suffice_peer.sources.survey import Survey, repeating_ids, repeating_note


@dataclass(frozen=True)
class Written:
    columns: dict[str, Declaration]
    chunks: dict[str, int]
    """The rows of each file."""
    notes: list[str]


def write_chunks(config: SourceConfig, folder: Path) -> Written:
    table = open_source(config)
    names = offered(table, config)
    places = {fold(name): place for place, name in enumerate(names)}
    read = [*names, config.person] if config.person else names
    survey, cap = Survey(table, read), RowCap(folder)
    chunks: list[StoredChunk] = []
    notes = []
    for batch in table.batches(read, skip_blank=True):
        survey.add(batch)
        rows = {key: batch.columns[key].cells for key in places}
        hashes = fingerprints.of_rows(rows)
        if config.person:
            person = batch.columns[fold(config.person)].cells
            people, known = fingerprints.of_cells(person), ~person.missing()
            cap.add(people, hashes, known)
            hashes = np.where(known, people, hashes)
        elif not chunks and (suspects := repeating_ids(table, batch.raw)):
            notes.append(repeating_note(suspects))
        chunks.append(StoredChunk(folder / f"{len(chunks)}.chunk", len(hashes), places))
        write_chunk(chunks[-1].path, hashes, list(rows.values()))
    if not chunks:
        raise no_rows(table)
    sizes = {chunk.path.name: chunk.rows for chunk in chunks}
    if config.person:
        sizes = _keep(chunks, cap.kept(config.rows_per_person))
        if surplus := survey.rows - sum(sizes.values()):
            notes.append(
                f"{surplus:,} of {survey.rows:,} rows are left out, because each person keeps at "
                f"most {config.rows_per_person} (rows_per_person)."
            )
    notes = [f"{table.raw.origin}: {note}" for note in (*notes, *table.raw.notes, *survey.notes())]
    return Written({name: declaration_of(table.settings(name)) for name in names}, sizes, notes)


def _keep(chunks: list[StoredChunk], kept: Mask) -> dict[str, int]:
    """Rewrites the files without the other rows, and returns their sizes."""
    sizes = {}
    ends = np.cumsum([chunk.rows for chunk in chunks])
    for chunk, rows in zip(chunks, np.split(kept, ends[:-1]), strict=True):
        if not rows.any():
            chunk.path.unlink()
            continue
        if not rows.all():
            columns = [take(chunk.cells(name), rows) for name in chunk.places]
            write_chunk(chunk.path, chunk.fingerprints()[rows], columns)
        sizes[chunk.path.name] = int(rows.sum())
    return sizes
