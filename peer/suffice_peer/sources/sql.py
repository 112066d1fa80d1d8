"""A table or query of a database, streamed over a read-only connection."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote as quote_url

import polars as pl
import sqlalchemy as sa

from suffice_common.errors import InvalidConfig, UnreadableTable
from suffice_common.tables.raw import RawBatch, RawTable, batch_rows, first_line, joined, numbered
from suffice_peer.sources.config import SourceConfig

_CONNECT_TIMEOUT = "10"  # seconds; PostgreSQL's driver would wait for over two minutes
_FETCHES = 10  # to a batch, since Python's objects take several times the memory of polars'


def open_sql(config: SourceConfig) -> RawTable:
    url = _url(config)
    origin = f'table "{config.table}"' if config.table else "the query"
    with _execute(url, config, origin) as result:
        names = list(result.keys())
    size = batch_rows(len(names))

    def frames() -> Iterator[pl.DataFrame]:
        with _execute(url, config, origin) as result:
            for rows in result.partitions(size // _FETCHES):
                columns = zip(*rows, strict=True)
                yield pl.DataFrame({str(n): _series(cells) for n, cells in enumerate(columns)})

    def batches() -> Iterator[RawBatch]:
        return joined(numbered(frames()))

    return RawTable(origin, names, batches)


def _url(config: SourceConfig) -> sa.URL:
    if config.path:
        url = sa.URL.create("sqlite", database=str(config.path))
    else:
        try:
            url = sa.make_url(_url_text(config).strip())
        except (sa.exc.ArgumentError, ValueError):
            raise InvalidConfig(
                "the database URL is malformed. Write it as postgresql://user:password@host/name."
            ) from None
    if "@" in (url.host or ""):
        raise InvalidConfig('the database URL has a second "@". In a password, write it as %40.')
    if url.get_backend_name() == "sqlite":
        # SQLite would otherwise create a file that is not there.
        file = f"file:{quote_url(url.database or '')}"
        return url.set(database=file, query={"mode": "ro", "uri": "true"})
    if url.get_backend_name() in ("postgres", "postgresql"):
        query = {"connect_timeout": _CONNECT_TIMEOUT, **url.query}
        return url.set(
            drivername=url.drivername if "+" in url.drivername else "postgresql", query=query
        )
    return url


def _url_text(config: SourceConfig) -> str:
    if config.url_file:
        try:
            return config.url_file.read_text("utf-8-sig")
        except (OSError, UnicodeError):
            raise InvalidConfig(f"cannot read {config.url_file}. Check url_file.") from None
    if config.url_env and not os.environ.get(config.url_env):
        raise InvalidConfig("the variable that url_env names is not set. Set it to the URL.")
    return os.environ[config.url_env] if config.url_env else config.url or ""


@contextmanager
def _execute(url: sa.URL, config: SourceConfig, origin: str) -> Iterator[sa.CursorResult[Any]]:
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except (ImportError, sa.exc.ArgumentError):
        raise InvalidConfig(
            f'there is no driver for "{url.drivername}". Install one; '
            "for PostgreSQL, in Suffice's checkout: pip install '.[postgres]'"
        ) from None
    try:
        with engine.connect() as connection:
            connection.execution_options(
                stream_results=True, no_parameters=True, postgresql_readonly=True
            )
            if config.query:
                result = connection.exec_driver_sql(config.query)
            else:
                schema, _, name = (config.table or "").rpartition(".")
                table = sa.table(name, schema=schema or None)
                result = connection.execute(sa.select(sa.text("*")).select_from(table))
            with result:
                yield result
    except sa.exc.SQLAlchemyError as error:
        cause = first_line(getattr(error, "orig", None) or error)
        for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
            cause = cause.replace(secret, "***")
        raise UnreadableTable(
            f"cannot read {origin} ({cause}). Check the database's settings and that it is up."
        ) from None


def _series(cells: Sequence[object]) -> pl.Series:
    """Typed when the cells agree. SQLite's need not, so the rest are read as a file's would be."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds in ({int}, {float}, {bool}, {date}, {datetime}):
        return pl.Series(cells, dtype=pl.Int128 if kinds == {int} else None)
    if kinds & {bytes, memoryview}:
        return pl.Series([None] * len(cells), dtype=pl.Binary)
    return pl.Series([None if cell is None else _spell(cell) for cell in cells], dtype=pl.String)


def _spell(cell: object) -> str:
    text = json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell)
    # One more zero, so that the number 1.234 is never taken for a thousand.
    is_number = isinstance(cell, float | Decimal)
    return text + "0" if is_number and text[-4:-3] == "." and text[-3:].isdigit() else text
