from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import suffice
from suffice import errors
from tests.exports.models import hostile_model, random_model
from tests.federation import STUDY, small_tables

COLUMNS = {
    "Region": ["north", None, "SOUTH ", "west"],
    "visits": [1, 5, None, 0],
    "opened": [date(2020, 1, 1), None, date(2021, 6, 1), date(2020, 9, 9)],
    "vip": [True, False, None, True],
}
MODEL = suffice.Model(
    random_model(
        [
            {"name": "region", "levels": ["north", "south", ""]},
            {"name": "visits", "knots": [1, 3, 9], "levels": ["0", "", "many"]},
            {"name": "opened", "knots": [18_000, 19_000], "dates": True},
            {"name": "vip", "levels": ["true", "false"]},
        ]
    )
)
PANDAS = pd.DataFrame(COLUMNS, index=[7, 7, 2, 0])
MOMENTS = pd.to_datetime(PANDAS["opened"])
TABLES = {
    "dict": COLUMNS,
    "records": pl.DataFrame(COLUMNS).to_dicts(),
    "polars": pl.DataFrame(COLUMNS),
    "lazy": pl.LazyFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "pandas": PANDAS,
    "nullable": PANDAS.convert_dtypes().assign(opened=MOMENTS).astype({"Region": "category"}),
    "zoned": PANDAS.assign(opened=MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "pandas on arrow": pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "extra columns": PANDAS.assign(notes=[[1], {}, None, "x"], wait=timedelta(1)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_scores_as_its_file_does(kind, tmp_path):
    pl.DataFrame(COLUMNS).write_csv(tmp_path / "rows.csv")
    expected = MODEL.predict_proba(tmp_path / "rows.csv")
    assert len(np.unique(expected[:, 0])) == 4
    np.testing.assert_allclose(MODEL.predict_proba(TABLES[kind]), expected)
    assert list(MODEL.predict(TABLES[kind])) == [MODEL.classes[k] for k in expected.argmax(1)]


def test_a_column_of_both_numbers_and_text():
    expected = MODEL.predict_proba(COLUMNS | {"visits": ["1.5", "many", None, "0"]})
    mixed = COLUMNS | {"visits": [1.5, "many", None, 0]}
    records = [dict(zip(mixed, row, strict=True)) for row in zip(*mixed.values(), strict=True)]
    for table in (mixed, pd.DataFrame(mixed), records):
        np.testing.assert_allclose(MODEL.predict_proba(table), expected)


def test_empty_tables_and_empty_rows():
    assert MODEL.predict_proba(PANDAS[:0]).shape == (0, 2)
    assert MODEL.explain(PANDAS[:0]).shape == (0, 8)
    assert MODEL.predict({name: [None, None] for name in COLUMNS}).shape == (2,)


def test_faults_in_a_table_are_named():
    with pytest.raises(errors.UnknownColumn, match='Did you mean "visit"'):
        MODEL.predict(PANDAS.rename(columns={"visits": "visit"}))
    with pytest.raises(errors.UnreadableTable, match="as a table"):
        MODEL.predict(object())
    with pytest.warns(match='"visits": 0 unseen, 4 unreadable'):
        MODEL.predict(PANDAS.assign(visits="lots"))
    with pytest.raises(errors.UnreadableTable, match="date_order"):
        MODEL.predict(PANDAS.assign(opened="03/04/2020"))
    np.testing.assert_allclose(
        MODEL.predict_proba(PANDAS.assign(opened="03/04/2020"), date_order="dmy"),
        MODEL.predict_proba(PANDAS.assign(opened="2020-04-03")),
    )


def test_the_reasons_add_up_to_the_log_odds():
    why = MODEL.explain(PANDAS, reasons=9)
    base = np.diff(MODEL.file.intercept) * np.where(why["prediction"] == "yes", 1, -1)
    total = base + why.select(pl.sum_horizontal("^effect_.*$")).to_numpy()[:, 0]
    np.testing.assert_allclose(1 / (1 + np.exp(-total)), why["probability"])


def test_names_stay_text_in_a_notebook_and_a_terminal():
    assert "<script>" not in suffice.Model(hostile_model())._repr_html_()
    assert "\x1b" not in suffice.Model(random_model([{"name": "a\x1b[2J"}])).summary()


def test_simulate_takes_frames_and_files(tmp_path):
    tables, lines = small_tables(), []
    tables["insurer"].write_csv(tmp_path / "insurer.csv")
    sources = {"bank": tables["bank"].to_pandas(), "insurer": str(tmp_path / "insurer.csv")}
    model = suffice.simulate(STUDY, sources, epsilon=2, progress=lines.append)
    assert lines and model.file.privacy["bank"].epsilon <= 2
    model.save(tmp_path / "model.json")
    loaded = suffice.Model.load(tmp_path / "model.json")
    truth = tables["bank"]["defaulted"].cast(pl.String).to_numpy()
    joined = tables["bank"].with_columns(tables["insurer"]["claims"])
    together = np.mean(loaded.predict(joined) == truth)
    assert together > np.mean(loaded.predict(tables["bank"], partial=True) == truth) > 0.6
