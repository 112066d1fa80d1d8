"""Reads a source once, into the chunk files of a new snapshot."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from suffice_common.arrays import Mask
from suffice_common.cells import fold
from suffice_common.encoding import Declaration
from suffice_common.tables.columns import declaration_of, take
from suffice_common.tables.parts import parts_of
from suffice_common.tables.reader import Findings, Table
from suffice_peer.cluster import connected
from suffice_peer.sources import fingerprints
from suffice_peer.sources.chunk_file import StoredChunk, write_chunk
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.copies import number_copies
from suffice_peer.sources.people import RowCap, kept_rows
from suffice_peer.sources.source import no_rows, offered, open_source
from suffice_peer.sources.survey import Survey, repeating_ids, repeating_note

_MOST_NOTES = 50  # a folder of many files may have the same note on each


@dataclass(frozen=True)
class Written:
    columns: dict[str, Declaration]
    chunks: dict[str, int]
    """The rows of each file."""
    notes: list[str]


@dataclass(frozen=True)
class _Portion:
    """What was written of a whole source, or of one file of a folder."""

    chunks: list[StoredChunk]
    cap: RowCap
    findings: Findings
    notes: list[str]


def write_chunks(config: SourceConfig, folder: Path) -> Written:
    table = open_source(config)
    names = offered(table, config)
    if config.scheduler and config.path and config.path.is_dir():
        write = partial(_write_file, config.relative_to(Path.cwd()), names, folder.absolute())
        with connected(config.scheduler) as cluster:
            portions = list(cluster.map(write, parts_of(config.path.absolute())))
        table.reconcile(portion.findings for portion in portions)
    else:
        portions = [_write(table, config, names, folder)]
    if not (chunks := [chunk for portion in portions for chunk in portion.chunks]):
        raise no_rows(table)
    sizes = {chunk.path.name: chunk.rows for chunk in chunks}
    notes = [note for portion in portions for note in portion.notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = ["more files have such notes. Run `suffice peer check`."]
    if config.person:
        rows = sum(sizes.values())
        sizes = _keep(chunks, kept_rows([each.cap for each in portions], config.rows_per_person))
        if surplus := rows - sum(sizes.values()):
            notes.insert(
                0,
                f"{table.raw.origin}: {surplus:,} of {rows:,} rows are left out, because each "
                f"person keeps at most {config.rows_per_person} (rows_per_person).",
            )
    else:
        number_copies(chunks)
    for path in folder.iterdir():
        if path.name not in sizes:  # working files, and whatever a dead worker left
            path.unlink()
    return Written({name: declaration_of(table.settings(name)) for name in names}, sizes, notes)


def _write_file(config: SourceConfig, names: list[str], folder: Path, file: Path) -> _Portion:
    return _write(open_source(config, file), config, names, folder)


def _write(table: Table, config: SourceConfig, names: list[str], folder: Path) -> _Portion:
    """Each call writes files of its own, so one that is repeated does no harm."""
    stem = folder / secrets.token_hex(8)
    places = {fold(name): place for place, name in enumerate(names)}
    read = [*names, config.person] if config.person else names
    survey, cap = Survey(table, read), RowCap(stem)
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
        chunks.append(StoredChunk(stem.with_suffix(f".{len(chunks)}.chunk"), len(hashes), places))
        write_chunk(chunks[-1].path, hashes, list(rows.values()))
        del batch, rows  # so that the next batch can have their memory
    notes = [f"{table.raw.origin}: {note}" for note in (*notes, *table.raw.notes, *survey.notes())]
    return _Portion(chunks, cap, table.findings(), notes)


def _keep(chunks: list[StoredChunk], kept: Mask) -> dict[str, int]:
    """Rewrites the files without the other rows, and returns their sizes."""
    sizes = {}
    ends = np.cumsum([chunk.rows for chunk in chunks])
    for chunk, rows in zip(chunks, np.split(kept, ends[:-1]), strict=True):
        if not rows.any():
            continue
        if not rows.all():
            columns = [take(chunk.cells(name), rows) for name in chunk.places]
            write_chunk(chunk.path, chunk.fingerprints()[rows], columns)
        sizes[chunk.path.name] = int(rows.sum())
    return sizes
