"""One table gives one snapshot, whatever it is kept in."""

import csv
import random
import traceback
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
import xlsxwriter

from suffice_common.errors import InvalidConfig, UnreadableTable
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.snapshot import publish
from tests.tables.reading import shrink_batches, stored

pytest_plugins = ["tests.postgres"]

WORDS = ["None", "NA", "0800", "São Paulo", "a, b; c", 'say "hi"', "two\nlines", "白", "=1+1", "5'"]
KINDS = {
    sa.BigInteger: lambda rng: rng.choice([0, -1, rng.randrange(10 ** rng.randint(1, 14))]),
    sa.Double: lambda rng: round(rng.gauss(0, 10.0 ** rng.randint(-2, 6)), rng.randint(1, 7)),
    sa.Text: lambda rng: rng.choice(WORDS),
    sa.Date: lambda rng: date(1930, 1, 1) + timedelta(rng.randrange(40_000)),
    sa.DateTime: lambda rng: datetime(2020, 1, 1) + timedelta(seconds=rng.randrange(10**8)),
}


def random_table(rng):
    """Synthetic columns, and their types. The first has no gaps, so that no row is empty."""
    kinds = [sa.BigInteger, *rng.choices(list(KINDS), k=rng.randint(1, 6))]
    rows = rng.randint(150, 300)
    table = {
        f"col {n}": [None if n and rng.random() < 0.2 else KINDS[kind](rng) for _ in range(rows)]
        for n, kind in enumerate(kinds)
    }
    return table, kinds


def to_csv(path, table, spell=lambda cell: cell, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [map(spell, row) for row in zip(*table.values(), strict=True)]
        csv.writer(file, **dialect).writerows([table, *rows])
    return {"path": path}


def in_german(cell):
    if isinstance(cell, date):
        return f"{cell:%d.%m.%Y %H:%M:%S}".removesuffix(" 00:00:00")
    is_number = isinstance(cell, int | float)
    return f"{cell:,}".translate(str.maketrans(",.", ".,")) if is_number else cell


def to_excel(path, table):
    options = {"default_date_format": "yyyy-mm-dd", "strings_to_formulas": False}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for place, (name, cells) in enumerate(table.items()):
            sheet.write_column(0, place, [name, *cells])
    return {"path": path}


def to_sql(url, table, kinds):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    target = sa.Table("My Table", sa.MetaData(), *map(sa.Column, table, kinds))
    with engine.begin() as connection:
        target.drop(connection, checkfirst=True)
        target.create(connection)
        connection.execute(target.insert(), pl.DataFrame(table).to_dicts())


def every_source(folder, table, kinds, postgres):
    pl.DataFrame(table).write_parquet(folder / "t.parquet")
    to_sql(f"sqlite:///{folder}/t.db", table, kinds)
    to_sql(postgres, table, kinds)
    (folder / "url").write_text(postgres + "\n")
    return {
        "csv": to_csv(folder / "t.csv", table),
        "tsv": to_csv(folder / "t.tsv", table, delimiter="\t", quoting=csv.QUOTE_ALL),
        "german": to_csv(folder / "de.csv", table, in_german, delimiter=";"),
        "parquet": {"path": folder / "t.parquet"},
        "excel": to_excel(folder / "t.xlsx", table),
        "sqlite": {"path": folder / "t.db", "table": "My Table"},
        "postgres": {"url_file": folder / "url", "table": "public.My Table"},
    }


@pytest.mark.parametrize("seed", range(6))
def test_a_random_table_comes_back_from_every_source(tmp_path, postgres, monkeypatch, seed):
    shrink_batches(monkeypatch, 120)
    table, kinds = random_table(random.Random(seed))
    expected = {
        name: [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
        for name, cells in table.items()
    }
    hashes = set()
    for name, settings in every_source(tmp_path, table, kinds, postgres).items():
        snapshot = publish(SourceConfig(**settings), tmp_path / "state")
        assert stored(snapshot) == expected, name
        hashes.add(b"".join(chunk.fingerprints().tobytes() for chunk in snapshot.chunks))
    assert len(hashes) == 1


def test_a_query_runs_as_written(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", postgres.replace("postgresql+psycopg", "postgres"))
    query = """select 1.234::numeric as n, ':a %s' as t, false as f, 12345678901234567 as id,
        '2024-01-31 14:00+02'::timestamptz as at,
        '00000000-0000-0000-0000-00000000000a'::uuid as u;"""
    assert stored(publish(SourceConfig(url_env="WAREHOUSE", query=query), tmp_path)) == {
        "n": [1.234],
        "t": [":a %s"],
        "f": ["false"],
        "id": ["12345678901234567"],
        "at": [datetime(2024, 1, 31, 12)],
        "u": ["00000000-0000-0000-0000-00000000000a"],
    }


def test_a_database_is_never_written_to(tmp_path, postgres):
    sources = every_source(tmp_path, {"x": [1, 2]}, [sa.BigInteger], postgres)
    for name in ("sqlite", "postgres"):
        deleting = sources[name] | {"table": None, "query": 'delete from "My Table" returning x'}
        with pytest.raises(UnreadableTable):
            publish(SourceConfig(**deleting), tmp_path / "state")
        assert stored(publish(SourceConfig(**sources[name]), tmp_path / "state")) == {"x": [1, 2]}
    with pytest.raises(UnreadableTable):
        publish(SourceConfig(path=tmp_path / "absent.db", table="t"), tmp_path / "state")
    assert not (tmp_path / "absent.db").exists()


def test_no_error_holds_the_password(tmp_path, postgres, monkeypatch):
    wrong = sa.make_url(postgres).set(password="hunter2").render_as_string(hide_password=False)
    config = SourceConfig(url_env="WAREHOUSE", table="t")
    failures = {
        wrong: "authentication failed",
        wrong.replace("://", " "): "malformed",
        wrong.replace("postgresql+psycopg", "nosuch"): "no driver",
        "": "not set",
    }
    for url, message in failures.items():
        monkeypatch.setenv("WAREHOUSE", url)
        with pytest.raises((InvalidConfig, UnreadableTable), match=message) as caught:
            publish(config, tmp_path)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
