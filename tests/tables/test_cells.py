"""What one cell is read as."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest

from suffice_common.cells import number_of
from suffice_common.errors import UnreadableTable
from suffice_common.tables.columns import declaration_of, read_column
from suffice_common.tables.frames import rows_of
from suffice_common.tables.settings import ColumnSettings, Reading
from tests.tables.reading import values

DAY = datetime(2024, 1, 31)
SPELLINGS = {
    1.0: ["1", "1.0", " 1 ", "+1", "1e0", "1,0", "100%", "$1", "1 €", "\uff11"],
    0.0: ["0", "-0", "0.00"],
    -12.5: ["-12.5", "-12,5", "(12.5)", "12.5-", "\u221212.5", "-$12.50", "$-12.5", "-1.25E+1"],
    1234567.5: [
        "1,234,567.5",
        "1.234.567,5",
        "1\u00a0234\u00a0567,5",
        "1'234'567.5",
        "12,34,567.5",
    ],
    0.123: ["0.123", "0,123", ".123", "12.3%"],
    DAY: [
        *["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-2024"],
        *["31 Jan 2024", "31-JAN-24", "January 31st, 2024", "31JAN2024", "1/31/24", "31.01.24"],
    ],
    DAY.replace(hour=13, minute=5): [
        *["2024-01-31T13:05:00", "2024-01-31 13:05", "1/31/2024 1:05 PM", "2024-01-31T13:05:00Z"],
        *["2024-01-31 15:05:00.000+02:00", "2024-01-31T08:05:00-0500"],
    ],
    DAY.replace(minute=5): ["1/31/2024 12:05:00 AM"],
    None: ["", "  ", "?", "NaN", "inf", "-Infinity", "#DIV/0!", "#N/A", "x" * 1001],
    "Zürich": ["Zürich", "Zu\u0308rich", " Zürich\0"],
}
TEXTS = [
    *["0800", "007.5", "1234567890123456", "None", "NA", "null", "false", "Nan", "12E345"],
    *["1.2.3", "18-29", "65+", "2024-02-30", "2024-01-31 25:61", "20-11-05", "1,2,3", "-", "5 kg"],
]


def read_cells(cells, **settings):
    return values(read_column(pl.Series(cells), ColumnSettings(**settings)).cells)


@pytest.mark.parametrize("company", [[], ["7"] * 70, ["word"] * 70], ids=["alone", "7", "word"])
def test_a_cell_reads_the_same_whatever_stands_around_it(company):
    expected = {cell: value for value, cells in SPELLINGS.items() for cell in cells}
    expected |= {text: text for text in TEXTS}
    found = {cell: read_cells([*company, cell])[-1] for cell in expected}
    assert found == expected
    assert read_cells([*company, *expected])[len(company) :] == list(expected.values())


def test_plain_numbers_agree_with_number_of():
    rng = random.Random(0)
    texts = ["".join(rng.choices("0011259.e+-", k=rng.randint(1, 7))) for _ in range(20_000)]
    texts += ["1" * n + tail for n in range(13, 19) for tail in ("", ".5", "e-9")]
    texts = [text for text in texts if not text.endswith("-")]
    for company in (["7"] * 70, ["word"] * 70):
        found = read_cells(company + texts)[70:]
        numbers = [value if isinstance(value, float) else None for value in found]
        assert numbers == [number_of(text) for text in texts]


def test_typed_columns_read_as_their_text_would():
    noon = datetime(2024, 1, 31, 14, tzinfo=timezone(timedelta(hours=2))).astimezone(UTC)
    frame = pl.DataFrame(
        {
            "Flag": [False, True, None],
            "small": pl.Series([0.1, float("nan"), float("inf")], dtype=pl.Float32),
            "id": [12345678901234567, 0, None],
            "money": [Decimal("1.234"), Decimal(0), None],
            "day": [date(2024, 1, 31), date(1, 1, 1), None],
            "moment": [noon, None, None],
            "level": pl.Series(["1.0", "0800", None], dtype=pl.Categorical),
            "nothing": [None] * 3,
        }
    )
    assert {name: values(cells) for name, cells in rows_of(frame).items()} == {
        "flag": ["false", "true", None],
        "small": [0.1, None, None],
        "id": ["12345678901234567", 0, None],
        "money": [1.234, 0, None],
        "day": [DAY, datetime(1, 1, 1), None],
        "moment": [DAY.replace(hour=12), None, None],
        "level": [1, "0800", None],
        "nothing": [None] * 3,
    }


def test_a_frame_is_read_only_where_asked():
    frame = pl.DataFrame({"x": [1], "tags": [["a"]], "day": ["03/04/2020"]})
    assert list(rows_of(frame, ["X"])) == ["x"]
    with pytest.raises(UnreadableTable, match="tags"):
        rows_of(frame, ["tags"])
    day = rows_of(frame, ["day"], Reading(date_order="mdy"))["day"]
    assert values(day) == [datetime(2020, 3, 4)]


def test_missing_codes_and_maps_match_any_spelling():
    cells = ["-1.0", "999", "UNKNOWN", "1/1/1900", "1", "2", "Yes ", "other", "0", None]
    missing = [-1, 999, "unknown", "01/01/1900"]
    mapping = {"1": "male", "2.0": "female", "yes": 1, "": "blank"}
    assert read_cells(cells, missing=missing, map=mapping) == [
        *[None] * 4,
        *["male", "female", 1, "other", 0, "blank"],
    ]


def test_bands_include_their_lowest_value():
    ages = ["17.9", "18", "64", "65", None, "999"]
    assert read_cells(ages, bands=[65, 18], missing=[999]) == [
        *["under 18", "18 to under 65", "18 to under 65", "65 and over", None, None]
    ]
    named = {"65+": 65, "18-64": 18}
    assert read_cells(ages[:4], bands=named) == [None, "18-64", "18-64", "65+"]
    assert declaration_of(ColumnSettings(bands=named)).levels == ("18-64", "65+")


def test_a_declared_kind_makes_other_cells_missing():
    cells = ["007", "n/a", "2024-01-31", "refused"]
    assert read_cells(cells, kind="number", levels=["refused"]) == [7, None, None, "refused"]
    cells = ["45322", "20240131", "31-01-24", "1985", "soon"]
    assert read_cells(cells, kind="date") == [DAY, DAY, DAY, None, None]


def test_declared_levels_are_spelled_as_the_cells_will_be():
    assert declaration_of(ColumnSettings(levels=["10%", "No"])).levels == ("0.1", "No")
