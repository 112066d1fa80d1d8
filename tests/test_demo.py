"""`suffice demo`, as a user runs it."""

import re
import signal
import socket
import subprocess
import sys

import polars as pl
import pytest

from suffice import Model
from suffice.cli.demo import demo
from suffice.demo import tables
from suffice_common.errors import InvalidConfig
from tests.console.visitor import Visitor, words
from tests.federation import WAIT

DEMO = ["-m", "suffice", "demo"]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "kept"
    command = [sys.executable, "-X", "importtime", *DEMO, "--keep", folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_a_simulation_loads_no_console(kept):
    imported = kept[1].stderr
    assert "suffice_coordinator.service" in imported
    assert "suffice_coordinator.console" not in imported and "fastapi" not in imported


def test_the_kept_model_beats_each_peer_alone(kept):
    folder, done = kept
    files = {"study.json", "model.json", "applicants.csv", *(f"{p}.csv" for p in tables.OWN)}
    assert {path.name for path in folder.iterdir()} == files

    printed = {
        name: float(auc) for name, auc in re.findall(r"(\w+) [^\n\d]*(0\.\d{3})\b", done.stdout)
    }
    people, model = pl.read_csv(folder / "applicants.csv"), Model.load(folder / "model.json")
    chances = model.predict_proba(people)[:, list(model.classes).index("yes")]
    yes = (people[tables.LABEL] == "yes").to_numpy()
    joint = (chances[yes, None] > chances[~yes]).mean()  # the AUC, by its definition
    assert printed["all"] == pytest.approx(joint, abs=1e-3)
    assert joint > max(printed[peer] for peer in tables.OWN) + 0.03


def test_a_folder_that_exists_and_a_busy_port_are_refused(tmp_path):
    with pytest.raises(InvalidConfig, match="Change --keep"):
        demo(keep=tmp_path)
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(InvalidConfig, match="another --port"),
    ):
        demo(keep=tmp_path / "new", serve=True, port=busy.getsockname()[1])
    assert list(tmp_path.iterdir()) == []


def test_serve_leaves_the_federation_running_until_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, *DEMO, "--serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, token = (
                next(line for line in process.stdout if line.startswith(start)).split()[1]
                for start in ("Console:", "Token:")
            )
            with Visitor(url) as visitor:
                assert "Succeeded bank, insurer, telecom" in words(visitor.sign_in(token))
                assert words(visitor.get("/peers")).count("Online 7 more studies") == 3
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(WAIT) == 0
    assert list(tmp_path.iterdir()) == []
