"""Files as people save them give the rows of the clean file, or a message that names the cause."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from suffice_common.errors import LimitExceeded, SufficeError, UnreadableTable
from suffice_common.tables.files import open_table
from suffice_common.tables.settings import Reading
from tests.tables.reading import read, shrink_batches

HEADER = "city,income,visits\n"
BODY = "Bern,1234.5,3\nOslo,0.25,0\nBern,,12\nLima,-7,4\n"
CLEAN = HEADER + BODY
EXPECTED = {
    "city": ["Bern", "Oslo", "Bern", "Lima"],
    "income": [1234.5, 0.25, None, -7],
    "visits": [3, 0, 12, 4],
}
ORDINARY = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , ").replace("Bern", ' "Bern"'),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "header case": HEADER.upper() + BODY,
    "title": "Visits, by city\n\n" + CLEAN,
    "padded title": "Visits,,\nExported by,Ann,\nOn,2024-01-31,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "groups above": "Place,Figures,\n" + CLEAN,
    "units below": HEADER + ",EUR,per year\n" + BODY,
    "blank lines": CLEAN.replace("\nOslo", "\n\n  \nOslo") + "\n\n",
    "separators below": CLEAN + ",,\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER.replace("\n", ",\n") + BODY,
    "index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "total": CLEAN + "Total,1227.75,19\n",
    "footnote": CLEAN + "\n(4 rows)\n",
    "padded footnote": CLEAN + ",,\nSource: a survey,,\n",
    "joined files": CLEAN.replace("Bern,,", HEADER + "Bern,,"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_reads_as_the_clean_one(save, form):
    assert read(save(ORDINARY[form])) == EXPECTED


def test_archives(save, tmp_path):
    for ending, module in {"gz": gzip, "BZ2": bz2, "xz": lzma}.items():
        assert read(save(module.compress(CLEAN.encode()), f"table.csv.{ending}")) == EXPECTED
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("export/table.csv", CLEAN)
        archive.writestr("__MACOSX/._table.csv", "")
    assert read(tmp_path / "table.zip") == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n5'10\",x\n6'1\",y\n", {"a": ["5'10\"", "6'1\""], "b": ["x", "y"]}),
        ('a,b\n"x\r\ny ""z""",1\n', {"a": ['x\ny "z"'], "b": [1]}),
        ("a,b\nx^,1\n", {"a": ["x^"], "b": [1]}),
        ('a\n1\n""\n2\n', {"a": [1, None, 2]}),
        ("land,2019,2020\nA,5,6\nB,7,9\n", {"land": ["A", "B"], "2019": [5, 7], "2020": [6, 9]}),
        ("0,1\n5,0\n7,1\n", {"0": [5, 7], "1": [0, 1]}),
        ("a,b\nNA,NA\n1,2\n3,4\n", {"a": ["NA", 1, 3], "b": ["NA", 2, 4]}),
        ("a,b\nx,open\ny,2\nz,4\n", {"a": ["x", "y", "z"], "b": ["open", 2, 4]}),
        (
            "loss,n\nTotal,1\nPart,2\nTotal,3\n",
            {"loss": ["Total", "Part", "Total"], "n": [1, 2, 3]},
        ),
        (
            ",who,n\nr1,Ann,5\nr2,Bo,out\nr3,Cy,6\n",
            {"who": ["Ann", "Bo", "Cy"], "n": [5, "out", 6]},
        ),
        ("a,b\nlost,\n1,2\n3,4\n", {"a": ["lost", 1, 3], "b": [None, 2, 4]}),
        (
            "a,b,c\nno,no,x\n1,2,y\n3,4,z\n",
            {"a": ["no", 1, 3], "b": ["no", 2, 4], "c": list("xyz")},
        ),
        ("tags,n\na|b,1\nc|d,2\n", {"tags": ["a|b", "c|d"], "n": [1, 2]}),
        ("By,Ann\nOn,Monday\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        (",X1,Y\nid,age,y\n1,30,0\n2,40,1\n", {"id": [1, 2], "age": [30, 40], "y": [0, 1]}),
    ],
)
def test_rows_that_only_look_like_something_else(save, content, expected):
    assert read(save(content)) == expected


@pytest.mark.parametrize(
    ("content", "message", "settings", "first"),
    [
        ("a,b\n03/04/2020,1\n", "line 2.*date_order", {"date_order": "mdy"}, datetime(2020, 3, 4)),
        ("a;b\n1.234;1\n", r"line 2.*1\.234.*decimal", {"decimal": ","}, 1234),
        ("a;b\n1,234;1\n", "decimal", {"decimal": ","}, 1.234),
        ("a,b\n1/31/35,1\n", "earliest_year", {"earliest_year": 1930}, datetime(1935, 1, 31)),
        ("a,b\né,1\n".encode("cp1252"), "encoding", {"encoding": "cp1252"}, "é"),
        ("a\tb\né\t1\n".encode("utf-16"), "encoding", {"encoding": "utf-16"}, "é"),
        ("a,b\nx,1\n".encode("utf-16-le"), "encoding", {"encoding": "utf-16-le"}, "x"),
        ("A title\n25, x\n38, x\n", "no header.*names", {"names": ["a", "b"]}, 25),
        ("p,q\na,b\n1,2\n3,4\n", "lines 1 and 2.*header_line", {"header_line": 2}, 1),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3.*pad_rows", {"pad_rows": True}, 1),
    ],
)
def test_a_refusal_names_the_setting_that_settles_it(save, content, message, settings, first):
    with pytest.raises(UnreadableTable, match=message):
        read(save(content))
    assert read(save(content), **settings)["a"][0] == first


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("\n ,\n", "t.csv", "empty"),
        ("a,A \n1,2\n", "t.csv", "two columns"),
        ('a,b\n"x\ny",2\n1,2\n1,2,3\n', "t.csv", "line 5.*2 columns.*has 3"),
        ("a,b\n1,2\nlost\n3,4\n", "t.csv", "line 3"),
        ('a,b\n1,2\n3,"x\n4,y\n5,z\n', "t.csv", "line 3.*quotation"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "t.csv", "line 2.*quotation"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "t.csv.gz", "whole"),
        (CLEAN, "t.parquet", "cannot read"),
        (CLEAN, "t.xlsx", "cannot read"),
        ("[]", "t.json", "does not read"),
    ],
)
def test_a_damaged_file_is_refused(save, content, name, message):
    with pytest.raises(UnreadableTable, match=message):
        read(save(content, name))


def test_a_late_cell_settles_the_early_ones(save, monkeypatch):
    shrink_batches(monkeypatch)
    found = read(save("day;n\n" + "03/04/2020;1.234\n" * 500 + "04/13/2020;0,5\n"))
    assert found["day"] == [datetime(2020, 3, 4)] * 500 + [datetime(2020, 4, 13)]
    assert found["n"] == [1234] * 500 + [0.5]


def test_two_conventions_in_one_column_are_refused(save, monkeypatch):
    shrink_batches(monkeypatch)
    rows = ["03/04/2020"] + ["13/04/2020"] * 300 + ["04/13/2020"] * 300
    with pytest.raises(UnreadableTable, match="date_order"):
        read(save("day,n\n" + "".join(f"{day},1\n" for day in rows)))


def test_a_setting_for_the_table_does_not_overrule_a_column(save):
    path = save("day,n\n03/04/2020,1\n04/13/2020,1\n")
    with pytest.raises(UnreadableTable, match='need "mdy"'):
        read(path, date_order="dmy")
    assert read(path, column={"day": {"date_order": "dmy"}})["day"][0] == datetime(2020, 4, 3)


@pytest.mark.parametrize("separator", ";\t")
def test_one_more_row_never_changes_how_another_is_read(save, separator):
    def first_cell(points, commas, elsewhere):
        rows = [("1.234", "1")] + [("0.5", "1")] * points + [("0,5", "1")] * commas
        rows += [("1", cell) for cell in elsewhere]
        try:
            return read(save("\n".join(map(separator.join, [("a", "b"), *rows]))))["a"][0]
        except UnreadableTable:
            return None

    seen = set()
    for elsewhere in ([], ["0.5"], ["0,5"] * 5):
        grid = {(p, c): first_cell(p, c, elsewhere) for p in range(3) for c in range(7)}
        seen |= set(grid.values())
        for (points, commas), value in grid.items():
            for neighbour in ((points + 1, commas), (points, commas + 1)):
                assert len({value, grid.get(neighbour)} - {None}) <= 1
    assert seen == {1.234, 1234, None}


def test_lines_are_counted_across_blocks_and_line_breaks(save, monkeypatch):
    shrink_batches(monkeypatch)
    notes = ['"a\nb\nc"', "plain", '5"', "plain\n"] * 100
    content = "line,note\n"
    for note in notes:
        content += f"{content.count(chr(10)) + 1},{note}\n"
    table = open_table(save(content), Reading())
    batches = list(table.batches(["line"]))
    assert len(batches) > 3
    assert sum(len(batch.raw) for batch in batches) == len(notes)
    for batch in batches:
        assert batch.rows["line"].numbers.tolist() == batch.raw.lines.tolist()


def test_a_workbook_keeps_every_digit_and_level(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Synthetic rows")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "A title")
        rows = [["x", "zip"], [1.23456789e-11, "0800"], ["NA", 800], [], [2, "None"], [3, 801]]
        for number, row in enumerate(rows):
            sheet.write_row(3 + number, 1, row)
        book.add_worksheet("Other").write_column(0, 0, ["y", 1])
    assert read(tmp_path / "book.xlsx") == {
        "x": [1.23456789e-11, "NA", 2, 3],
        "zip": ["0800", 800, "None", 801],
    }
    assert read(tmp_path / "book.xlsx", sheet="other") == {"y": [1]}
    with pytest.raises(UnreadableTable, match='"Data", "Other"'):
        read(tmp_path / "book.xlsx", sheet="Nope")


def test_a_parquet_folder_is_aligned_by_name(tmp_path):
    parts = {"zip=0800": {"a": [1], "b": ["x"]}, "zip=2000": {"b": ["y"], "a": [2.5]}}
    for folder, columns in (parts | {"_temporary": {"c": [0]}}).items():
        (tmp_path / folder).mkdir()
        pl.DataFrame(columns).write_parquet(tmp_path / folder / "part[0].parquet")
    assert read(tmp_path) == {"a": [1, 2.5], "b": ["x", "y"], "zip": ["0800", 2000]}
    pl.DataFrame({"c": [0]}).write_parquet(tmp_path / "zz.parquet")
    with pytest.raises(SufficeError, match="other columns"):
        read(tmp_path)


def test_a_csv_folder_is_aligned_by_name_whatever_each_files_format(tmp_path):
    (tmp_path / "zip=0800").mkdir()
    (tmp_path / "a.csv").write_text("a,b,zip\n1,x,2000\n")
    (tmp_path / "zip=0800" / "b.csv.gz").write_bytes(gzip.compress(b"B;A\ny;2.5\n"))
    (tmp_path / "README.txt").write_text("Synthetic rows")
    assert read(tmp_path) == {"a": [1, 2.5], "b": ["x", "y"], "zip": [2000, "0800"]}
    (tmp_path / "c.csv").write_text("a,b\n3,z\n")
    with pytest.raises(SufficeError, match=r"c\.csv has other columns"):
        read(tmp_path)


def test_limits(save, tmp_path):
    with pytest.raises(LimitExceeded, match="10,000"):
        read(save(",".join(f"c{n}" for n in range(10_001))))
    for rows_before in (1, 300):
        with pytest.raises(LimitExceeded, match=f"line {rows_before + 2}.*131,072"):
            read(save("a,b\n" + "1,2\n" * rows_before + "1," + "x" * 140_000))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD100000", "stray")
    with pytest.raises(LimitExceeded, match="XFD100000"):
        read(tmp_path / "far.xlsx")


@pytest.mark.parametrize("line", [b"x" * 1000, b"y" * 997 + b",1\n"], ids=["one line", "rows"])
def test_an_archive_of_ten_gigabytes_is_refused_in_little_memory(save, line):
    bomb = gzip.compress(b"a,b\n") + gzip.compress(line * 10_000) * 1_000
    script = """
import resource, sys
from pathlib import Path
from suffice_common.errors import LimitExceeded
from tests.tables.reading import open_table, Reading
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
try:
    for _ in open_table(Path(sys.argv[1]), Reading()).batches(["b"]):
        pass
except LimitExceeded:
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""
    command = [sys.executable, "-c", script, save(bomb, "bomb.csv.gz")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert int(done.stdout) < 1_000_000
