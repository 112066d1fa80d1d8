"""`suffice predict`, with a model small enough to work out by hand."""

import csv
import io
import math
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidConfig, InvalidModel, UnknownColumn, UnreadableTable
from suffice_common.model import ModelFile, Term
from suffice_common.study import Study
from tests.tables.reading import shrink_batches

ROWS = "city,age\nBern,30\nOslo,80\n"
LOGITS = [-1 + 0.6, 1 + 1.6]


def save_model(classes=("no", "yes"), **more):
    """The second class's logit: age / 50, less 1 in Bern and plus 1 in Oslo."""
    effects = {
        Encoding(name="Age", knots=[0, 100]): [0, 2, 0],
        Encoding(name="city", levels=["Bern", "Oslo", ""]): [-1, 1, 0.5, 0],
    } | dict(more.values())
    terms = [
        Term(encoding=encoding, peers=["a"], weights=[(0, weight) for weight in weights])
        for encoding, weights in effects.items()
    ]
    study = Study(peers=["a", "b"], layout="horizontal", label="y")
    model = ModelFile(intercept=(0, 0), terms=terms, classes=classes, study=study, privacy={})
    Path("model.json").write_text(model.model_dump_json())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model()


def predict(content, *options, file="rows.csv"):
    if content is not None:
        Path(file).write_text(content)
    arguments = ["predict", "model.json", file, *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def table(text):
    return list(csv.reader(io.StringIO(text)))


def logits(result):
    return pytest.approx([math.log(float(r[-1]) / float(r[-2])) for r in table(result.stdout)[1:]])


def test_columns_come_in_any_order_and_extra_ones_are_not_read():
    result = predict("when,AGE ,x,x,City\n03/04/2020,30,1,1,bern\n03/04/2020,80,1,1,OSLO\n")
    header, *rows = table(result.stdout)
    assert header == ["prediction", "p_no", "p_yes"]
    assert [row[0] for row in rows] == ["no", "yes"]
    assert logits(result) == LOGITS


def test_every_row_gets_a_prediction_and_odd_values_are_counted():
    result = predict("city,age\nLima,50\n,\nBern,old\nOslo,inf\nLima,0\n")
    assert logits(result) == [1, 0.5, -1, 1, 0]
    assert "5 rows; 2 values unseen, 2 unreadable" in result.stderr
    assert '"old" (line 4)' in result.stderr


def test_a_long_file_keeps_its_order(monkeypatch):
    shrink_batches(monkeypatch)
    result = predict(
        "id,city,age\n" + "".join(f"{n:04},Oslo,{n % 100}\n" for n in range(500)), "--id", "id"
    )
    assert [row[0] for row in table(result.stdout)] == ["id", *(f"{n:04}" for n in range(500))]
    assert logits(result) == [1 + n % 100 / 50 for n in range(500)]


def test_no_rows_give_a_header():
    assert predict("city,age\n").stdout == "prediction,p_no,p_yes\n"


def test_a_missing_column_is_named():
    with pytest.raises(UnknownColumn, match=r'no column "Age".*Did you mean "ages"'):
        predict("city,ages\nBern,1\n")


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        (("-1", "+1"), ["-1", "+1"]),
        (("-", "+"), ["-", "+"]),
        (("<=50K", "a,b"), ["<=50K", "a,b"]),
        (("=1+1", "-2+A1"), ["'=1+1", "'-2+A1"]),
    ],
)
def test_classes_and_ids_stay_text_in_a_spreadsheet(classes, written):
    save_model(classes)
    header, *rows = table(predict("@id,city,age\n@x,Bern,0\n-7,Oslo,0\n", "--id", "@id").stdout)
    assert header == ["'@id", "prediction", *(f"p_{name}" for name in classes)]
    assert [row[:2] for row in rows] == [["'@x", written[0]], ["-7", written[1]]]


def test_an_owners_settings_apply():
    Path("peer.toml").write_text("""
        name = "bank"
        [datasets.loans]
        path = "elsewhere.csv"
        study_epsilon = 1
        column.years.rename = "age"
        column.town = { rename = "city", map = { 1 = "Bern", 2 = "Oslo" } }
        column.outcome.map = { 0 = "no" }
    """)
    assert logits(predict("town,years\n1,30\n2,80\n", "--settings", "peer.toml")) == LOGITS
    Path("typo.toml").write_text('decimals = ","')
    with pytest.raises(InvalidConfig, match="decimals"):
        predict(ROWS, "--settings", "typo.toml")


def test_dates_may_be_serial_numbers_and_an_option_settles_their_order():
    save_model(day=(Encoding(name="day", knots=[18_262, 18_362], dates=True), [0, 1, 0]))
    content = "city,age,day\nBern,50,02/01/2020\nBern,50,43862\n"
    with pytest.raises(UnreadableTable, match="date_order"):
        predict(content)
    assert logits(predict(content, "--date-order", "mdy")) == [0.31, 0.31]


def test_out_is_written_whole_or_not_at_all(monkeypatch):
    shrink_batches(monkeypatch)
    assert predict(ROWS, "--out", "out.csv").stdout == ""
    before = Path("out.csv").read_text()
    assert before == predict(ROWS).stdout
    with pytest.raises(UnreadableTable, match="line 504"):
        predict(ROWS + "Bern,1\n" * 500 + "Bern,1,2\n", "--out", "out.csv")
    with pytest.raises(InvalidConfig, match="also an input"):
        predict(ROWS, "--out", "rows.csv")
    assert Path("out.csv").read_text() == before
    assert {path.name for path in Path().iterdir()} == {"model.json", "rows.csv", "out.csv"}


def test_parquet_and_a_pipe_give_what_the_file_gives():
    expected = predict(ROWS).stdout
    pl.read_csv("rows.csv").write_parquet("rows.parquet")
    assert predict(None, file="rows.parquet").stdout == expected
    command = [sys.executable, "-m", "suffice", "predict", "model.json", "-"]
    assert subprocess.run(command, input=ROWS, capture_output=True, text=True).stdout == expected


def test_an_absent_file_is_named():
    with pytest.raises(UnreadableTable, match=r"no file rows\.csv"):
        predict(None)
    Path("model.json").unlink()
    with pytest.raises(InvalidModel, match=r"model\.json"):
        predict(ROWS)
