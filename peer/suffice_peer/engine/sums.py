"""One chunk's share of each query. Every function returns integers that add across chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from suffice_common.arrays import Integers, Matrix, softmax
from suffice_common.encoding import GRAIN, Encoding, gram_cells, spans, total_width
from suffice_common.queries import Blocks, Buckets, Moments, Profile, Scores, Step
from suffice_peer.engine.bundles import bundled
from suffice_peer.engine.selection import Selection
from suffice_peer.engine.weights import importances, logits, row_weights

WEIGHT_GRAIN = 1 << 16  # steps in a step query's clip
MANY_SLOTS = 8  # from here on, grouping by a column costs less than multiplying by its slots
FEW_COLUMNS = 24  # up to here, tallying every pair costs less than writing the rows out
ROWS_PER_TALLY = 2  # with fewer, the table of two numbers' positions costs more than their rows
SLAB = (1 << 24) // GRAIN**2  # rows whose products float32 still adds exactly


def profile(query: Profile, selection: Selection) -> Integers:
    parts: list[Integers] = [np.zeros(0, dtype=np.int64)]
    for histogram in query.histograms:
        cells = selection.chunk.cells(histogram.name)
        bins = []
        for values, edges in ((cells.numbers, histogram.numbers), (cells.days, histogram.days)):
            ordered = np.empty(0) if values is None else np.sort(values[selection.index])
            bins.append(np.diff(np.searchsorted(ordered, [-np.inf, *edges, np.nan])))
        texts = 0 if cells.codes is None else np.count_nonzero(cells.codes[selection.index] >= 0)
        missing = selection.rows - texts - sum(part.sum() for part in bins)
        parts += [np.array([missing, 0 if query.name_texts else texts]), *bins]
    return np.concatenate(parts)


def moments(query: Moments, selection: Selection) -> Integers:
    parts = [_gram(panel, selection)[gram_cells(panel)] for panel in query.panels if panel]
    return np.concatenate([np.zeros(0), *parts]).astype(np.int64)


def _gram(columns: Sequence[Encoding], selection: Selection) -> Matrix:
    """Each pair with a wide column is tallied. Only the narrow ones are multiplied out."""
    where, finest = spans(columns), max(len(column.grid()[0]) for column in columns)
    wide = [
        (c.width >= MANY_SLOTS or len(columns) <= FEW_COLUMNS)
        and (not c.knots or ROWS_PER_TALLY * c.width * finest < selection.rows)
        for c in columns
    ]
    narrow = [j for j in range(len(columns)) if not wide[j]]
    gram = np.zeros((total_width(columns),) * 2)
    slots = [slot for j in narrow for slot in range(where[j].start, where[j].stop)]
    gram[np.ix_(slots, slots)] = _products([columns[j] for j in narrow], selection)
    # The first of a pair groups the rows: levels if it can be, since that takes no weights.
    order = sorted(range(len(columns)), key=lambda j: (bool(columns[j].knots), not wide[j]))
    for place, j in enumerate(order):
        pairs = [k for k in order[place + (not columns[j].knots) :] if wide[j] or wide[k]]
        tallies = _crossed(columns[j], [columns[k] for k in pairs], selection)
        for k, sums in zip(pairs, tallies, strict=True):
            gram[where[j], where[k]], gram[where[k], where[j]] = sums, sums.T
    return gram


def _crossed(by: Encoding, columns: Sequence[Encoding], selection: Selection) -> Iterator[Matrix]:
    """For each column, the (by.width, width) sums of products."""
    own = selection.positions(by)
    if not (by.knots and columns):
        yield from (GRAIN * _by_group(column, own, by.width, selection) for column in columns)
        return
    slot, spill = by.grid()
    group, shares = slot.astype(np.uint16).take(own), (GRAIN - spill + 1j * spill).take(own)
    for column in columns:
        mass = np.zeros((by.width, len(column.grid()[0])), dtype=np.complex128)
        np.add.at(mass.ravel(), _cells(group, selection.positions(column), *mass.shape), shares)
        both = _to_slots(column, mass)
        both.real[1:] += both.imag[:-1]
        yield both.real


def _products(columns: Sequence[Encoding], selection: Selection) -> Matrix:
    if not (width := total_width(columns)):
        return np.zeros((0, 0))
    stride = width + 1  # the last slot spills nothing, into a spare cell
    cell = np.empty((len(columns), selection.rows), dtype=np.int32)
    upper = np.empty(cell.shape, dtype=np.float32)
    for j, (column, span) in enumerate(zip(columns, spans(columns), strict=True)):
        (slot, spill), positions = column.grid(), selection.positions(column)
        (slot + span.start).astype(np.int32).take(positions, out=cell[j], mode="clip")
        spill.astype(np.float32).take(positions, out=upper[j], mode="clip")
    gram = np.zeros((stride, stride))
    for start in range(0, selection.rows, SLAB):
        share = upper[:, start : start + SLAB]
        rows = share.shape[1]
        place = cell[:, start : start + SLAB] + np.arange(0, rows * stride, stride)
        flat = np.zeros(rows * stride, dtype=np.float32)
        flat[1:][place] = share
        flat[place] = GRAIN - share
        dense = flat.reshape(rows, stride)
        gram += dense.T @ dense
    return gram[:width, :width]


def blocks(query: Blocks, selection: Selection) -> Integers:
    signature: Integers = np.zeros(selection.rows, dtype=np.intp)
    for column in query.by:
        slot, spill = column.grid()
        nearest = slot + (2 * spill >= GRAIN)
        signature = signature * column.width + nearest[selection.positions(column)]
    groups = query.shape[0] * query.label_count
    group = (signature * query.label_count + selection.labels).astype(np.min_scalar_type(groups))
    parts: list[Matrix] = [GRAIN * 1.0 * np.bincount(group, minlength=groups)[:, None]]
    parts += [_by_group(column, group, groups, selection) for column in query.columns]
    return np.hstack(parts).astype(np.int64).reshape(query.shape)


def _by_group(column: Encoding, group: Integers, groups: int, selection: Selection) -> Matrix:
    """(groups, width): the sum of each group's encoded rows."""
    (slot, spill), positions = column.grid(), selection.positions(column)
    if groups * len(slot) <= selection.rows:  # then it is quicker to count positions first
        cell = _cells(group, positions, groups, len(slot))
        return _to_slots(column, np.bincount(cell, None, groups * len(slot)).reshape(groups, -1))
    cell, cells = group * np.intp(column.width) + slot.take(positions), groups * column.width
    sums = GRAIN * 1.0 * np.bincount(cell, minlength=cells)
    if column.knots:
        sums -= np.diff(np.bincount(cell, spill.take(positions), minlength=cells), prepend=0)
    return sums.reshape(groups, column.width)


def _cells(row: Integers, column: Integers, rows: int, columns: int) -> Integers:
    """Places in a flattened table, worked out in the narrowest type, which is the quickest."""
    kind = np.promote_types(np.min_scalar_type(rows * columns), np.uint16)
    cells = row.astype(kind, copy=False) * kind.type(columns) + column.astype(kind, copy=False)
    return cells.astype(np.intp)


def _to_slots(column: Encoding, mass: NDArray[Any]) -> NDArray[Any]:
    """From (n, positions) sums to (n, width) sums, in GRAINths."""
    if not column.knots:
        return GRAIN * mass
    slot, spill = column.grid()
    starts = np.searchsorted(slot, np.arange(column.width))
    spilt = np.add.reduceat(mass * spill, starts, axis=1)
    sums = GRAIN * np.add.reduceat(mass, starts, axis=1) - spilt
    sums[:, 1:] += spilt[:, :-1]
    return sums


def clipped(weights: Matrix, clip: float) -> Matrix:
    """Whole numbers in rows no longer than WEIGHT_GRAIN, where `clip` maps to that length."""
    weights = np.asfortranarray(weights)  # NumPy is slow along an axis of two or three
    length = np.sqrt(np.einsum("ij,ij->i", weights, weights))
    # Rounding toward zero only shortens a row; the margin covers rounding in `length`.
    scale = np.divide(WEIGHT_GRAIN * (1 - 1e-9), np.maximum(length, clip, out=length), out=length)
    scaled = weights * scale[:, None]
    return np.trunc(scaled, out=scaled)


def step(query: Step, selection: Selection) -> Integers:
    bundles = bundled(query.columns, selection, query.shape[0])
    weights = row_weights(query.weighting, bundles, selection)
    outputs = clipped(weights, query.clip)
    # Two outputs make one complex number, so that one pass over the rows adds up both.
    pairs = np.zeros(((outputs.shape[1] + 1) // 2, selection.rows), dtype=np.complex128)
    pairs.real, pairs.imag[: outputs.shape[1] // 2] = outputs.T[::2], outputs.T[1::2]
    sums = np.empty((len(pairs), query.shape[1]), dtype=np.complex128)
    sums[:, 0] = GRAIN * pairs.sum(axis=1)
    for bundle in bundles:
        for (column, span), mass in zip(bundle.members, bundle.add_up(pairs), strict=True):
            sums[:, span] = _to_slots(column, mass)
    apart = np.stack([sums.real, sums.imag], axis=1).reshape(-1, query.shape[1])
    return apart[: query.shape[0]].astype(np.int64)


def buckets(query: Buckets, selection: Selection) -> Integers:
    weights: Matrix = np.ones((selection.rows, 1))
    if query.weighting:
        bundles = bundled(query.columns, selection, query.shape[0])
        weights = row_weights(query.weighting, bundles, selection)
        weights = clipped(weights, query.clip)
    bucket, count = selection.buckets(query.hashing), query.hashing.buckets
    return np.array([np.bincount(bucket, w, count + 1)[:count] for w in weights.T], dtype=np.int64)


def scores(query: Scores, selection: Selection) -> Integers:
    bundles = bundled(query.columns, selection, query.outputs)
    _, groups, bins = query.shape
    labels, edges = selection.labels, np.array(query.edges)
    counts = []
    mass: Matrix = np.ones(selection.rows)
    if query.importance:
        mass = importances(query.importance, bundles, selection.rows)
        mass = clipped(mass[:, None], query.importance.most)[:, 0]
    for model in query.models:
        scored = logits(model, bundles, selection.rows)
        if query.outputs == 1:
            cell = labels * bins + np.searchsorted(edges, scored[:, 0], side="right")
            counts.append(np.bincount(cell, mass, groups * bins))
            continue
        binned = np.searchsorted(softmax(edges[:, None])[:, 0], softmax(scored), side="right")
        own = binned[np.arange(selection.rows), labels]
        right = scored.argmax(axis=1) == labels
        count = (query.outputs - 1) * np.bincount((1 + right) * bins + own, mass, 3 * bins)
        count[:bins] = np.bincount(binned.ravel(), mass.repeat(query.outputs), bins)
        count[:bins] -= np.bincount(own, mass, bins)
        counts.append(count)
    return np.array(counts, dtype=np.int64).reshape(query.shape)
