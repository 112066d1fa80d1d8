"""What `suffice peer check` shows. It publishes nothing, and is for the owner's eyes only."""

from collections.abc import Sequence

from suffice_common.cells import fold
from suffice_common.tables.columns import take
from suffice_common.tables.raw import RawBatch, quote
from suffice_common.tables.reader import Batch, Table, listing
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.source import no_rows, offered, open_source
from suffice_peer.sources.survey import (
    ColumnSurvey,
    Survey,
    reason_to_withhold,
    repeating_ids,
    repeating_note,
)

_SHOWN = 2  # cells of each column
_LOOKED_AT = 200  # rows in which to find them


def check(config: SourceConfig) -> str:
    table = open_source(config)
    names = offered(table, config)
    survey = Survey(table, [*names, *filter(None, [config.person])])
    first = None
    for batch in table.batches([column.name for column in survey.columns], skip_blank=True):
        survey.add(batch)
        first = first or batch
    if first is None:
        raise no_rows(table)
    grid = [["column", "read as", "missing", "bad", "for example"]]
    grid += [_row(table, column, first) for column in survey.columns[: len(names)]]
    withheld = [name for name in table.names if name not in names]
    unit = (
        f"A person is one value of {quote(config.person)}, and keeps at most "
        f"{config.rows_per_person} row(s)."
        if config.person
        else "Each row counts as one person."
    )
    notes = [
        *_warnings(table, first.raw, names, config),
        *table.raw.notes,
        *(fault for column in survey.columns for fault in column.faults()),
    ]
    return "\n".join(
        [
            f"{table.raw.origin}: {survey.rows:,} rows. {unit}",
            f"Offered ({len(names)}):",
            *_aligned(grid),
            f"Not offered: {listing(withheld, len(withheld)) or 'none'}",
            *(f"Note: {note}" for note in notes),
        ]
    )


def _row(table: Table, column: ColumnSurvey, first: Batch) -> list[str]:
    settings = table.settings(column.name)
    how = [column.kind]
    if column.kind == "numbers" and settings.decimal:
        how.append(f'decimal "{settings.decimal}"')
    if column.kind == "dates" and settings.date_order:
        how.append(settings.date_order)
    cells = take(first.columns[fold(column.name)].cells, slice(_LOOKED_AT))
    index, levels = cells.levels()
    written = first.raw.frame.to_series(table.places(column.name)[0]).head(_LOOKED_AT).cast(str)
    pairs = {source: levels[at] for source, at in zip(written, index, strict=True) if at}
    shown = [
        quote(level) if source == level else f"{quote(source)} -> {quote(level)}"
        for source, level in list(pairs.items())[:_SHOWN]
    ]
    counts = f"{column.kinds['missing']:,}", f"{column.bad.count:,}"
    return [quote(column.name), ", ".join(how), *counts, ", ".join(shown)]


def _warnings(table: Table, raw: RawBatch, names: Sequence[str], config: SourceConfig) -> list[str]:
    warnings = [
        f"{quote(name)} is offered, but {reason}."
        for name in names
        if (reason := reason_to_withhold(table, raw, name))
    ]
    suspects = [] if config.person else repeating_ids(table, raw)
    return [repeating_note(suspects), *warnings] if suspects else warnings


def _aligned(grid: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in grid]
