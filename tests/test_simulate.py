import json
import os
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from suffice import simulation
from suffice.cli import app
from suffice_common import errors
from suffice_common.model import ModelFile
from suffice_common.report.summary import summary
from suffice_common.study import Study
from tests.federation import STUDY, WAIT, as_file, small_tables

ARGUMENTS = "simulate --study study.json --peer bank=bank.csv --peer insurer=insurer.csv"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the study, the tables and a folder for temporary files."""
    for name, table in small_tables().items():
        as_file(table, tmp_path / f"{name}.csv")
    (tmp_path / "study.json").write_text(json.dumps(STUDY), "utf-8-sig")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def simulate(options):
    return CliRunner().invoke(app, f"{ARGUMENTS} {options}", catch_exceptions=False)


def test_a_model_within_the_budget_and_nothing_left_behind(folder):
    (folder / "json.py").write_text("raise SystemExit('a file of the user was imported')")
    before = set(folder.rglob("*"))
    result = simulate("--out model.json --epsilon 12")
    model = ModelFile.parse((folder / "model.json").read_bytes())
    assert {"income", "claims"} <= set(model.columns)
    assert [10 < spent.epsilon <= 12 for spent in model.privacy.values()] == [True, True]
    assert set(folder.rglob("*")) - before == {folder / "model.json"}
    assert result.stdout == ""
    assert result.stderr.endswith(f"wrote model.json\n{summary(model).text()}\n")


def test_exact_is_approved_and_settings_come_from_a_toml(folder):
    (folder / "owner").mkdir()
    (folder / "owner" / "bank.toml").write_text(
        'path = "../bank.csv"\ncolumns = ["defaulted", "income"]'
    )
    study = Study(peers=["bank"], layout="horizontal", label="defaulted", exact=True)
    model = simulation.run(study, {"bank": folder / "owner" / "bank.toml"})
    assert model.columns == ["income"]
    assert model.privacy["bank"].exact


def test_a_table_that_cannot_be_read_names_its_peer_and_keeps_the_old_model(folder):
    (folder / "insurer.csv").write_text("")
    (folder / "model.json").write_text("old")
    with pytest.raises(errors.UnreadableTable, match='peer "insurer"'):
        simulate("--out model.json")
    assert (folder / "model.json").read_text() == "old"
    assert not any((folder / "tmp").iterdir())


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (json.dumps(STUDY | {"layout": "diagonal"}), '"layout"'),
        (json.dumps(STUDY | {"exact": True}), "--exact"),
        (json.dumps(STUDY | {"penalty": float("nan")}), '"penalty"'),
        ('{"peers": [],}', "line 1 column 14"),
    ],
)
def test_a_bad_study_file(folder, text, named):
    (folder / "study.json").write_text(text)
    with pytest.raises(errors.InvalidStudy, match=named):
        simulate("--out model.json")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--out nowhere/model.json", "cannot write"),
        ("--out tmp", "not a plain file"),
        ("--out bank.csv", "also an input"),
        ("--out m.json --peer telecom", "NAME=FILE"),
        ("--out m.json --peer bank=insurer.csv", "twice"),
        ("--out m.json --exact --epsilon 1", "not both"),
        ("--out m.json --epsilon nan", "epsilon"),
    ],
)
def test_a_bad_option(folder, options, named):
    with pytest.raises(errors.InvalidConfig, match=named):
        simulate(options)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_peers_and_their_files_end_with_the_caller(folder, ending):
    script = """
import pathlib, signal, sys
from suffice.simulation import federation
signal.signal(signal.SIGINT, signal.default_int_handler)
with federation({"bank": pathlib.Path("bank.csv")}) as running:
    print(list(running.notes), flush=True)
    sys.stdin.read()
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as caller:
        assert caller.stdout.readline() == b"['bank']\n"
        assert any((folder / "tmp").iterdir())
        os.kill(caller.pid, ending)
        caller.communicate(timeout=WAIT)  # stderr stays open while any descendant lives
    assert not any((folder / "tmp").iterdir())
