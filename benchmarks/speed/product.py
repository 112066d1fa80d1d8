"""Suffice, driven as its users drive it: by the command and over REST, with default privacy."""

import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks.speed.processes import Failed, Timing, background, timed, wait_until

SUFFICE = Path(sys.executable).with_name("suffice")
# The ports are fixed, which is safe in the benchmark's own network namespace.
API = "http://127.0.0.1:8400/v1"
PEER_CONFIG = """\
[datasets.data]
path = "{path}"
lifetime_epsilon = 1000  # for many studies; each still spends the default
allow_exact = true
"""


def study_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "study.json").read_text())


def quality(folder: Path, chances: np.ndarray) -> str:
    """On the folder's test rows: AUC from one score a row, else accuracy. In points."""
    label = pl.read_csv(folder / "test.csv", columns=["label"])["label"].to_numpy()
    if chances.ndim == 2 and chances.shape[1] > 2:
        return f"{100 * np.mean(chances.argmax(axis=1) == label):.1f}% right"
    ranks = pl.Series(chances.reshape(len(label), -1)[:, -1]).rank().to_numpy()[label == 1]
    auc = (ranks.mean() - (len(ranks) + 1) / 2) / (len(label) - len(ranks))
    return f"AUC {100 * auc:.1f}"


def model_quality(folder: Path) -> str:
    rows = subprocess.run(
        [SUFFICE, "predict", "model.json", "test.csv"], cwd=folder, capture_output=True, check=True
    )
    return quality(folder, pl.read_csv(rows.stdout).drop("prediction").to_numpy())


def simulate(folder: Path, fields: Mapping[str, object] = {}, suffix: str = "csv") -> Timing:
    """From a cold start. It leaves model.json in the folder."""
    study = study_of(folder) | dict(fields)
    (folder / "asked.json").write_text(json.dumps(study))
    options = [f"--peer={name}={name}.{suffix}" for name in study["peers"]]
    options += ["--exact"] if study.get("exact") else []
    timing = timed(
        [SUFFICE, "simulate", "--study=asked.json", "--out=model.json", *options], folder
    )
    return replace(timing, quality=model_quality(folder))


@dataclass(frozen=True)
class Nodes:
    """A running coordinator and its peers."""

    folder: Path
    home: Path
    api: httpx.Client

    def call(self, path: str, body: object = None) -> httpx.Response:
        response = self.api.request("GET" if body is None else "POST", path, json=body)
        if response.is_error:
            raise Failed(response.text)
        return response

    def train(self, fields: Mapping[str, object] = {}) -> tuple[str, Timing]:
        """From the POST to the model in hand."""
        start = time.perf_counter()
        status = self.call("/studies?wait=600", study_of(self.folder) | dict(fields)).json()
        if status["state"] != "succeeded":
            raise Failed(str(status))
        (self.folder / "model.json").write_bytes(
            self.call(f"/studies/{status['id']}/model").content
        )
        return status["id"], Timing(time.perf_counter() - start, quality=model_quality(self.folder))

    def stopwatch(self, path: str, body: object) -> Callable[[], Timing]:
        def measure() -> Timing:
            start = time.perf_counter()
            self.call(path, body)
            return Timing(time.perf_counter() - start)

        return measure

    def megabytes_exchanged(self) -> float:
        """Of every query and release so far."""
        with closing(sqlite3.connect(self.home / "state" / "coordinator.db")) as database:
            query = "SELECT sum(length(request) + length(answer)) FROM exchanges"
            return database.execute(query).fetchone()[0] / 1e6


@contextmanager
def nodes(folder: Path) -> Iterator[Nodes]:
    """Real servers with durable ledgers. The peers dial in over mutual TLS."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        home, names = Path(scratch), study_of(folder)["peers"]
        init = [SUFFICE, "coordinator", "init", "--advertise=127.0.0.1:7701"]
        token = subprocess.run(init, cwd=home, capture_output=True, text=True, check=True).stdout
        stack.enter_context(background([SUFFICE, "coordinator", "serve"], home))
        for name in names:
            (home / name).mkdir()
            timed([SUFFICE, "coordinator", "add-peer", name, f"--out={name}/tls"], home)
            (home / name / "peer.toml").write_text(PEER_CONFIG.format(path=folder / f"{name}.csv"))
            serve = [SUFFICE, "peer", "serve", f"--config={name}/peer.toml"]
            stack.enter_context(background(serve, home))
        headers = {"Authorization": f"Bearer {token.strip()}"}
        api = httpx.Client(base_url=API, headers=headers, timeout=None, trust_env=False)
        stack.enter_context(api)
        wait_until(lambda: _online(api) == len(names), home)
        yield Nodes(folder, home, api)


def _online(api: httpx.Client) -> int:
    time.sleep(0.2)
    try:
        return api.get("/peers").text.count('"online":true')
    except httpx.ConnectError:
        return 0
