"""Cells as plain Python values, so that tests can state what they expect."""

from datetime import datetime, timedelta

import numpy as np

from suffice_common.tables import delimited, raw
from suffice_common.tables.files import open_table
from suffice_common.tables.settings import Reading


def values(cells):
    """A float, datetime, str or None for each cell."""
    held = [[] for _ in range(cells.rows)]
    if cells.numbers is not None:
        for row in np.flatnonzero(~np.isnan(cells.numbers)):
            held[row].append(float(cells.numbers[row]))
    if cells.days is not None:
        for row in np.flatnonzero(~np.isnan(cells.days)):
            since = timedelta(milliseconds=round(cells.days[row] * 86_400_000))
            held[row].append(datetime(1970, 1, 1) + since)
    if cells.codes is not None:
        for row in np.flatnonzero(cells.codes >= 0):
            held[row].append(cells.texts[cells.codes[row]])
    assert all(len(one) <= 1 for one in held)
    return [one[0] if one else None for one in held]


def read(path, **settings):
    table = open_table(path, Reading(**settings))
    columns = {name.casefold(): [] for name in table.names}
    for batch in table.batches(table.names):
        for name, cells in batch.rows.items():
            columns[name] += values(cells)
    return columns


def stored(snapshot):
    return {
        name: [value for chunk in snapshot.chunks for value in values(chunk.cells(name))]
        for name in snapshot.columns
    }


def shrink_batches(monkeypatch, rows=40):
    """So that a small file has many blocks and batches."""
    monkeypatch.setattr(raw, "_BATCH_ROWS", rows)
    monkeypatch.setattr(delimited, "_BLOCK", 5 * rows)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
