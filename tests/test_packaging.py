"""The wheel holds everything, and works away from the checkout."""

import json
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from suffice_common.model import ModelFile
from tests.federation import STUDY, as_file, small_tables

ROOT = Path(__file__).parents[1]
PACKAGES = (
    "client/suffice",
    "common/suffice_common",
    "coordinator/suffice_coordinator",
    "peer/suffice_peer",
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_package(wheel):
    expected = {
        path.relative_to((ROOT / package).parent).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_installed_command_trains_a_model(wheel, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    python, suffice = tmp_path / "venv/bin/python", tmp_path / "venv/bin/suffice"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel
    )
    # This lends the dependencies but not the checkout: Python reads no .pth in a lent folder.
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(site) in run(python, "-c", "import suffice_peer; print(suffice_peer.__file__)")

    (tmp_path / "study.json").write_text(json.dumps(STUDY))
    for name, table in small_tables().items():
        as_file(table, tmp_path / f"{name}.csv")
    peers = "--peer", "bank=bank.csv", "--peer", "insurer=insurer.csv"
    run(suffice, "simulate", "--study", "study.json", *peers, "--out", "model.json")
    assert "income" in ModelFile.parse((tmp_path / "model.json").read_bytes()).columns
    assert run(suffice, "coordinator", "init").startswith("suffice_")
