"""Opens the table that a config names."""

from pathlib import Path

from suffice_common.cells import fold
from suffice_common.errors import UnknownColumn, UnreadableTable, suggest
from suffice_common.tables.files import open_table
from suffice_common.tables.raw import quote
from suffice_common.tables.reader import Table, listing
from suffice_peer.sources.config import SourceConfig


def open_source(config: SourceConfig, only: Path | None = None) -> Table:
    """`only` picks one file of a folder."""
    if config.path and not (config.table or config.query):
        table = open_table(config.path, config, only)
    else:
        from suffice_peer.sources.sql import open_sql  # SQLAlchemy is slow to import

        table = Table(open_sql(config), config)
    written = [name for name in table.raw.names if name.strip()]
    known = set(map(fold, written))
    for name in config.column:
        # Settings that a misspelt name lost would let a missing code pass for a value.
        if fold(name) not in known:
            raise UnknownColumn(
                f"the config has settings for {quote(name)}, but {table.raw.origin} has no such "
                f"column (it has: {listing(written)}).{suggest(fold(name), known)} "
                "Use the name that the source uses."
            )
    if config.person:
        table.require([config.person])
        # Where 999 means "not known" throughout, patient 999 is still one person.
        codes = table.settings(config.person).missing
        table.adjust(config.person, missing=codes[: len(codes) - len(config.missing)])
    return table


def offered(table: Table, config: SourceConfig) -> list[str]:
    """The names on offer, as the table spells them."""
    table.require(config.columns or ())
    wanted = set(map(fold, config.columns or table.names)) - {fold(config.person or "")}
    if not (names := [name for name in table.names if fold(name) in wanted]):
        raise UnreadableTable(f"{table.raw.origin} has no column to offer. Check the file.")
    return names


def no_rows(table: Table) -> UnreadableTable:
    return UnreadableTable(f"{table.raw.origin} has a header but no rows. Export it again.")
