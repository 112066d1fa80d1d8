"""What left each peer, laid out as named tables. Every release is in at least one of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from suffice_common.arrays import Matrix
from suffice_common.cells import spell_day, spell_number
from suffice_common.encoding import Encoding
from suffice_common.protocol import Release
from suffice_common.queries import (
    Bags,
    Blocks,
    Buckets,
    LabelledSum,
    Moments,
    Profile,
    Scores,
    Step,
)
from suffice_common.schema import Document, PeerName
from suffice_coordinator.learning.moments import released_cells
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.rounds import Exchange

Row = Sequence[str | float | None]
Layout = tuple[str, str, Sequence[str], Sequence[Row]]  # name, description, columns, rows


class ReleasedTable(Document):
    name: str
    peer: PeerName
    description: str
    sigma: float
    """The standard deviation of the noise on each released figure, in rows. 0 when exact."""
    columns: tuple[str, ...]
    rows: tuple[tuple[float | str | None, ...], ...]


class TableList(Document):
    tables: list[ReleasedTable]


def released_tables(plan: Plan, exchanges: Sequence[Exchange]) -> list[ReleasedTable]:
    """In the order of release. A name that a peer repeats is numbered from its second use."""
    tables, seen = [], Counter[tuple[str, str]]()
    # Where blocks were made by signature, they and not the class sums are the rados.
    ordered = sorted(exchanges, key=lambda e: not (isinstance(e.query, Blocks) and e.query.by))
    for each in ordered:
        for name, description, columns, rows in _layouts(each):
            seen[each.peer, name] += 1
            number = seen[each.peer, name]
            table = ReleasedTable.model_construct(
                name=name if number == 1 else f"{name}_{number}",
                peer=each.peer,
                description=description,
                sigma=float(each.release.sigma),
                columns=tuple(columns),
                rows=tuple(tuple(float(x) if type(x) is int else x for x in row) for row in rows),
            )
            tables.append(table)
    return sorted(tables, key=lambda table: plan.study.peers.index(table.peer))


def _layouts(exchange: Exchange) -> Iterator[Layout]:
    query, values = exchange.query, exchange.release.values
    match query:
        case Profile():
            yield from _profile(query, exchange.release)
        case Blocks():
            yield from _blocks(query, values)
        case Moments():
            slots = _slots([column for panel in query.panels for column in panel])
            cells = zip(np.argwhere(released_cells(query.panels)), values.tolist(), strict=True)
            rows: list[Row] = [[slots[a], slots[b], value] for (a, b), value in cells]
            yield "gram", "Sums of products of two slots.", ["slot", "other_slot", "sum"], rows
        case Step():
            rows = [[output, *sums] for output, sums in enumerate(values.tolist())]
            what = f"Sums of rows, each under a {query.weighting.kind} weight."
            yield "step", what, ["output", "weight", *_slots(query.columns)], rows
        case Buckets():
            rows = [[bucket, *sums] for bucket, sums in enumerate(values.T.tolist())]
            sums = [f"sum_{k}" for k in range(len(values))] if query.weighting else ["rows"]
            yield "buckets", "Sums over rows whose keys hash alike.", ["bucket", *sums], rows
        case Scores():
            groups = (
                _classes(query) if query.outputs == 1 else ["others", "own, wrong", "own, right"]
            )
            places = product(range(len(query.models)), groups, [None, *query.edges])
            rows = [[*place, n] for place, n in zip(places, values.ravel().tolist(), strict=True)]
            yield "scores", "Rows by a model's logit.", ["model", "class", "from", "rows"], rows


def _slots(columns: Sequence[Encoding]) -> list[str]:
    return [f"{column.name}={slot}" for column in columns for slot in column.slot_names]


def _classes(query: LabelledSum) -> list[str]:
    return [level or "(blank)" for level in query.label.levels] if query.label else ["(all)"]


def _profile(query: Profile, release: Release) -> Iterator[Layout]:
    bins = [
        (histogram.name, name)
        for histogram in query.histograms
        for name in (
            *("(missing)", "(text)", "lowest numbers"),
            *(f"from {spell_number(edge)}" for edge in histogram.numbers),
            "earliest dates",
            *(f"from {spell_day(edge)}" for edge in histogram.days),
        )
    ]
    rows: list[Row] = [[*at, n] for at, n in zip(bins, release.values.tolist(), strict=True)]
    named = [*(histogram.name for histogram in query.histograms if query.name_texts), *query.levels]
    for name, levels in zip(named, release.levels, strict=True):
        rows += [[name, level or "(missing)", count] for level, count in levels.items()]
    yield "profile", "Rows by range or level of a column.", ["column", "value", "rows"], rows


def _blocks(query: Blocks, values: Matrix) -> Iterator[Layout]:
    by, classes, slots = [c.name for c in query.by], _classes(query), _slots(query.columns)
    signatures = list(product(*(column.slot_names for column in query.by)))
    if isinstance(query.label, Bags):
        by, signatures = list(query.label.columns), list(query.label.values)
        values = values.reshape(len(signatures), 1, -1)
    if not isinstance(query.label, Encoding) or len(classes) < 2:
        rows: list[Row] = [[*s, *v[0]] for s, v in zip(signatures, values.tolist(), strict=True)]
        name = "sums" if slots else "count"
        yield name, "Rows, and the sums of their slots.", [*by, "rows", *slots], rows
        return
    signs = np.array([-1, 1]) if len(classes) == 2 else np.ones(len(classes))
    signed = np.concatenate([values[..., :1], values[..., 1:] * signs[:, None]], axis=2)
    flat = signed.reshape(-1, signed.shape[2]).tolist()
    rows = [[*s, k, *sums] for (s, k), sums in zip(product(signatures, classes), flat, strict=True)]
    what = "For each signature and class, the sum of y x. Of two classes, the first has y = -1."
    yield "rados", what, [*by, "class", "rows", *slots], rows

    totals = values.sum(axis=0)
    edges = (2 * totals - totals.sum(axis=0)).T.tolist()
    rows = [[slot, *sums] for slot, sums in zip(["(rows)", *slots], edges, strict=True)]
    what = "For each slot, the sum of y x over all rows, with y = +1 in one class and -1 outside."
    yield "edge_sums", what, ["slot", *classes], rows

    bags = signatures if by else [(slot,) for slot in ["(all)", *slots]]
    counts = np.maximum(values[..., 0] if by else totals.T, 0)
    rows = [
        [*bag, float(count.sum()), *(count / count.sum()).tolist()]
        for bag, count in zip(bags, counts, strict=True)
        if count.sum()
    ]
    what = "Each class's share of a bag of rows. Counts that noise made negative are taken as 0."
    yield "label_proportions", what, [*(by or ["bag"]), "rows", *classes], rows
