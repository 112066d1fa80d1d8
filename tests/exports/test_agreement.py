"""Each export, run by its real engine, against what `suffice predict` makes of the same CSV."""

import csv
import io
import json
import sqlite3
import unicodedata
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sqlalchemy as sa

from suffice.exports.onnx_model import to_onnx
from suffice.exports.scorecard import to_scorecard
from suffice.exports.slots import NO_VALUE
from suffice.exports.sql import to_sql
from suffice.prediction import Reader
from suffice_common.errors import InvalidModel
from suffice_common.tables.files import open_table
from suffice_common.tables.settings import Reading
from tests.exports.models import HOSTILE, hostile_model, random_model
from tests.postgres import postgres, postgres_server  # noqa: F401

NUMBERS = ["0", "0.0", "-0", "1", "+2.5", " 7 ", ".5", "3.", "-4e0", "1E-290", "1e300", "-12.25"]
DATES = ["2020-02-29", "2019-01-01", " 2021-12-31", "0001-01-01", "9999-12-31", "2020/03/01"]
TIMES = ["2020-06-01 18:30", "2020-06-01T18:30:15.5Z", "2020-06-01T01:00:00+05:30"]
WORDS = ["North", "new york", "Zürich", "Straße", "Москва", "οδός", "Nan", "0800", "東京"]
CASES = {
    "levels": (
        {"levels": [*WORDS, ""]},
        [
            *(form(w) for w in WORDS for form in (str, str.upper, str.lower, str.title)),
            *(f"      {w}\t\xa0" for w in WORDS),
            *(unicodedata.normalize("NFD", "ZÜRICH"), "nOrTh", "New   York", "new\xa0york"),
            *("unseen", "800", "None", "NA", *NO_VALUE),
        ],
    ),
    "no missing level": ({"levels": ["a", "b"]}, ["a", "B", "", "c"]),
    "booleans": ({"levels": ["true", "false"]}, ["True", "False"]),
    "numbers": ({"knots": [-5, 0, 1, 8]}, [*NUMBERS, "", "inf", "NaN"]),
    "zero": ({"knots": [-5, 1, 8], "levels": ["0", ""]}, [*NUMBERS, ""]),
    "one knot": ({"knots": [2], "levels": [""]}, ["1", "3", ""]),
    "close knots": ({"knots": [1.7e9, 1.7e9 + 10]}, ["1700000003", "1700000007.5"]),
    "codes": ({"levels": ["1", "2.5", "-3", "0.1", ""]}, ["1", "1.0", "2.50", "-3", ".1", "9", ""]),
    "mixed": (
        {"knots": [-5, 1, 8], "levels": ["refused", "<5", "0", "2020-01-01", ""]},
        [
            *(*NUMBERS, "Refused ", "<5", "2020-01-01", "other", "007", "1.2.3", "e5", "1e", "--1"),
            *("-", ".", "12abc", "1-2", "1234567890123456", "1e+", "?", ""),
        ],
    ),
    "dates": ({"knots": [17_900, 18_320, 18_400.5, 19_000], "dates": True}, [*DATES, ""]),
    "times": (
        {"knots": [18_413, 18_414.2, 18_415], "dates": True, "levels": ["", "1900-01-01", "never"]},
        [*TIMES, "2020-05-31 22:00-03", "1900-01-01", "Never", "soon", "2021-02-29", "2020-13-01"],
    ),
    "date levels": ({"levels": ["2020-06-01", "x"]}, [*TIMES, *DATES, "2020-06-01", "x", "y"]),
}


def write(folder, columns):
    path = folder / "rows.csv"
    rows = max(map(len, columns.values()))
    cells = {name: np.resize(np.array(each, object), rows) for name, each in columns.items()}
    pd.DataFrame({"row": range(rows)} | cells).to_csv(path, index=False)
    return path


def predicted(model, path):
    reader = Reader(open_table(path, Reading()), model.terms)
    return np.vstack([model.probabilities(batch.rows) for batch in reader.batches()])


def loaded(path, typed):
    if not typed:
        return pd.read_csv(path, dtype=str, keep_default_na=False)
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def in_sqlite(model, frame, table="rows"):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql(table, database, index=False)
        database.execute(f"CREATE VIEW scores AS {to_sql(model, table, ['row'])}")
        return pd.read_sql("SELECT * FROM scores", database)


def in_postgres(model, frame, url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    frame.to_sql("rows", engine, index=False, if_exists="replace")
    scores = pd.read_sql(to_sql(model, "public.rows", ["row"]), engine)
    return scores.sort_values("row", key=pd.to_numeric)


def in_onnx(model, frame):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options)
    feed = {}
    for each in session.get_inputs():
        cells = frame[each.name]
        if each.type == "tensor(double)":
            feed[each.name] = pd.to_numeric(cells, errors="coerce").to_numpy(float)[:, None]
        else:
            feed[each.name] = cells.to_numpy(object)[:, None]
    return session.run(["probabilities"], feed)[0]


def assert_scores(scores, model, expected):
    names = [f"p_{name}" for name in model.classes]
    assert list(scores.columns) == ["row", "prediction", *names]
    np.testing.assert_allclose(scores[names], expected, atol=1e-7)
    assert list(scores["prediction"]) == [model.classes[k] for k in expected.argmax(axis=1)]


def assert_agree(model, path, url, typings=(False, True)):
    expected = predicted(model, path)
    for typed in typings:
        assert_scores(in_sqlite(model, loaded(path, typed)), model, expected)
        assert_scores(in_postgres(model, loaded(path, typed), url), model, expected)
    np.testing.assert_allclose(in_onnx(model, loaded(path, False)), expected, atol=1e-6)


@pytest.fixture
def url(postgres):  # noqa: F811
    return postgres


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_column(case, tmp_path, url):
    fields, cells = CASES[case]
    model = random_model([{"name": "Cell", **fields}], classes=["a", "b", "c"])
    assert_agree(model, write(tmp_path, {"Cell": cells}), url)


@pytest.mark.parametrize(("classes", "scale"), [(2, 1), (2, 5_000), (200, 1), (7, 5_000)])
def test_many_classes_and_extreme_logits(classes, scale, tmp_path, url):
    names = ["zero", "levels", "dates"]
    columns = [{"name": name, **CASES[name][0]} for name in names]
    model = random_model(columns, [f"k{k}" for k in range(classes)], scale)
    assert_agree(model, write(tmp_path, {name: CASES[name][1] for name in names}), url, [True])


def test_a_model_wider_than_sqlite_can_sum_in_a_row(tmp_path, url):
    kinds = [{"levels": ["a", "b"]}] * 9 + [{"knots": [0, 1]}]
    model = random_model([{"name": f"c{j}", **kinds[j % 10]} for j in range(1_100)], scale=0.05)
    path = write(tmp_path, dict.fromkeys(model.columns, ("a", "0.25")))
    frame, expected = loaded(path, False), predicted(model, path)
    assert_scores(in_sqlite(model, frame), model, expected)
    assert_scores(in_postgres(model, frame, url), model, expected)


def test_hostile_names_stay_names(tmp_path, url):
    model, path = hostile_model(), write(tmp_path, dict.fromkeys(HOSTILE, HOSTILE))
    assert_agree(model, path, url, [False])
    for table in ('"; DROP TABLE x; --', "suffice_slots", "s0", "source"):
        assert_scores(in_sqlite(model, loaded(path, False), table), model, predicted(model, path))


def test_sql_reads_numbers_as_people_write_them(tmp_path, url):
    model = random_model([{"name": "x", "knots": [-2e6, -20, 0, 1, 20, 2e3, 2e6]}])
    junk = ["2)", "(9", "5(", "%5", "10,", "1,2,3", "1.2.345", "18-29"]
    cells = ["1,234.5", "1,234,567", "1.234,5", "1.234.567", "12,5", "0,125", "1 234", "1'234.5"]
    path = write(tmp_path, {"x": [*cells, "$5", "-$5", "5 €", "12.5%", "(12)", "12-", *junk]})
    assert_scores(in_sqlite(model, loaded(path, False)), model, predicted(model, path))
    assert_scores(in_postgres(model, loaded(path, False), url), model, predicted(model, path))


def test_a_date_in_another_spelling_gets_no_score_rather_than_a_wrong_one(tmp_path, url):
    model = random_model([{"name": "x", **CASES["dates"][0]}])
    cells = ["03/04/2020", "31 Jan 2020", "20200131", "2020-01-31 01:00 pm", "2020-01-31"]
    frame = loaded(write(tmp_path, {"x": cells}), False)
    unscored = [True, True, True, True, False]
    for scores in (in_sqlite(model, frame), in_postgres(model, frame, url)):
        for name in ("prediction", "p_no", "p_yes"):
            assert list(scores[name].isna()) == unscored
    assert list(np.isnan(in_onnx(model, frame)).all(axis=1)) == unscored


def test_sqlite_does_not_take_an_absent_column_for_text():
    with pytest.raises(Exception, match="no such column"):
        in_sqlite(random_model([{"name": "x", "levels": ["x"]}]), pd.DataFrame({"row": [1]}))


def test_the_onnx_interface():
    names = ["zero", "mixed", "times"]
    model = random_model([{"name": name, **CASES[name][0]} for name in names])
    proto = onnx.load_from_string(to_onnx(model))
    assert (proto.ir_version, proto.opset_import[0].version) == (8, 17)
    assert [each.name for each in proto.graph.input] == names
    assert json.loads(proto.metadata_props[0].value) == ["no", "yes"]
    assert in_onnx(model, pd.DataFrame(columns=names)).shape == (0, 2)
    written = pd.DataFrame({"zero": ["1"], "mixed": ["1,234.5"], "times": [""]})
    assert np.isnan(in_onnx(model, written)).all()
    with pytest.raises(InvalidModel, match="output's name"):
        to_onnx(random_model([{"name": "probabilities"}]))


def test_the_scorecard_adds_up_to_the_prediction(tmp_path):
    model = random_model([{"name": "x", **CASES["zero"][0]}, {"name": "y", "levels": ["a"]}])
    card = pd.read_csv(io.StringIO(to_scorecard(model)))
    assert list(card["kind"]) == [
        *("base", "knot", "knot", "knot", "level", "missing", "other", "level", "other")
    ]
    points = (card["points_yes"] - card["points_no"]).to_numpy()
    at_three = np.interp(3, card["value"][1:4].astype(float), points[1:4])
    totals = points[0] + np.array([at_three + points[7], points[4] + points[8]])
    expected = predicted(model, write(tmp_path, {"x": ["3", "0"], "y": ["a", "b"]}))
    np.testing.assert_allclose(1 / (1 + 2 ** (-totals / 20)), expected[:, 1], atol=1e-6)


def test_the_scorecard_holds_no_formula():
    cells = [cell for row in csv.reader(io.StringIO(to_scorecard(hostile_model()))) for cell in row]
    assert "'=1+1" in cells and 'say "hi"' in cells
    assert not [cell for cell in cells if cell.startswith("=")]
