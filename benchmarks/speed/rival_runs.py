"""Installs the rivals, each in an environment of its own, and runs the programs in rivals/."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed.processes import Timing, background, timed, wait_until
from benchmarks.speed.product import quality, study_of

PROGRAMS = Path(__file__).with_name("rivals")
REQUIREMENTS = {
    "flower": ["flwr==1.42.*", "scikit-learn", "pandas"],
    # FATE leaves these open, and does not run with the newest pandas.
    "fate": ["pyfate==2.2.0", "torch==2.13.0", "pandas<2.1", "setuptools"],
}
FLOWER_SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1",  # seconds between looks for work; by default, 1
    "OPENBLAS_NUM_THREADS": "1",  # its processes would fight over the cores
}
SUPERLINK = '[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{}"\ninsecure = true\n'
ADDRESS = "127.0.0.1:8000"


def install(rival: str, cache: Path) -> None:
    done = cache / rival / "installed.json"
    if not done.exists() or json.loads(done.read_text()) != REQUIREMENTS[rival]:
        subprocess.run([sys.executable, "-m", "venv", cache / rival], check=True)
        pip = [cache / rival / "bin" / "pip", "install", "-q", *REQUIREMENTS[rival]]
        subprocess.run(pip, check=True)
        done.write_text(json.dumps(REQUIREMENTS[rival]))


def _scored(timing: Timing, folder: Path, home: Path) -> Timing:
    return replace(timing, quality=quality(folder, np.loadtxt(home / "scores.csv")))


def pooled(folder: Path, matrix: str) -> tuple[Timing, Timing]:
    """Training, and predicting for the training rows. Neither counts Python's start or imports."""
    with TemporaryDirectory() as scratch:
        home = Path(scratch)
        whole = timed(
            [sys.executable, "-m", "benchmarks.speed.rivals.pooled", folder, home, matrix]
        )
        train, predict = np.loadtxt(home / "seconds.csv")
        return _scored(Timing(train, megabytes=whole.megabytes), folder, home), Timing(predict)


def fate(folder: Path, cache: Path) -> Timing:
    """From tables that are loaded and aligned to the model, as the guest clocks it."""
    with TemporaryDirectory() as scratch:
        home, python = Path(scratch), cache / "fate" / "bin" / "python"
        env = ["env", f"TABLES={folder}", "OMP_NUM_THREADS=1"]  # it has a process for each core
        options = ["--parties", "guest:9999", "host:10000", "arbiter:10000", "--log_level=ERROR"]
        options += [f"--data_dir={home / 'data'}"]
        timed([*env, python, PROGRAMS / "fate_coordinated.py", *options], home)
        return _scored(Timing(float(np.loadtxt(home / "seconds.csv"))), folder, home)


@contextmanager
def _flower_home(folder: Path, cache: Path) -> Iterator[tuple[Path, list[str]]]:
    """A scratch folder, and the start of a command that runs in Flower's environment."""
    with TemporaryDirectory() as scratch:
        home = Path(scratch)
        shutil.copytree(PROGRAMS / "flower_app", home / "app")
        (home / "config.toml").write_text(SUPERLINK.format(ADDRESS))
        path = f"{cache / 'flower' / 'bin'}{os.pathsep}{os.environ['PATH']}"
        settings = FLOWER_SETTINGS | {"FLWR_HOME": home, "PATH": path, "TABLES": folder}
        settings |= {"SCORES": home / "scores.csv", "PYTHONPATH": PROGRAMS}
        yield home, ["env", *(f"{name}={value}" for name, value in settings.items())]


def _until_scored(folder: Path, home: Path, start: float) -> Timing:
    wait_until((home / "scores.csv").exists, home)
    timing = _scored(Timing(time.perf_counter() - start), folder, home)
    (home / "scores.csv").unlink()
    return timing


@contextmanager
def flower(folder: Path, cache: Path) -> Iterator[tuple[Timing, Callable[[int], Timing]]]:
    """Flower's default runtime: its first run from a cold start, and a way to time more runs."""
    with _flower_home(folder, cache) as (home, env), ExitStack() as stack:

        def run(rounds: int, start: float | None = None) -> Timing:
            start = start or time.perf_counter()
            timed([*env, "flwr", "run", "app", f"--run-config=rounds={rounds}"], home)
            timing = _until_scored(folder, home, start)
            time.sleep(3)  # for the run's processes to end
            return timing

        start = time.perf_counter()
        link = ["flower-superlink", "--insecure", "--disable-runtime-dependency-installation"]
        stack.enter_context(background([*env, *link], home))
        wait_until(lambda: "Uvicorn running" in (home / "log").read_text(), home)
        for j, name in enumerate(study_of(folder)["peers"]):
            node = ["flower-supernode", "--insecure", f"--superlink={ADDRESS}"]
            node += [f"--port={9094 + j}", f'--node-config=name="{name}"']
            stack.enter_context(background([*env, *node], home))
        yield run(3, start), run


def flower_deprecated(folder: Path, cache: Path) -> Timing:
    with _flower_home(folder, cache) as (home, env), ExitStack() as stack:
        start, program = time.perf_counter(), [*env, "python", PROGRAMS / "flower_deprecated.py"]
        for role in ("server", *study_of(folder)["peers"]):
            stack.enter_context(background([*program, role], home))
        return _until_scored(folder, home, start)
