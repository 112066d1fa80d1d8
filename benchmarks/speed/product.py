"""Suffice, driven as its users drive it: by the command and over REST, with default privacy."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks.speed.processes import (
    Failed,
    Timing,
    background,
    loopback_megabytes,
    timed,
    wait_until,
)

SUFFICE = Path(sys.executable).with_name("suffice")
# The ports are fixed, which is safe in the benchmark's own network namespace.
API = "http://127.0.0.1:8400/v1"
PEER_CONFIG = """\
[datasets.data]
lifetime_epsilon = 1000  # for many studies; each still spends the default
allow_exact = true
"""

Source = Mapping[str, object]
"""A dataset's settings. In its `path`, PEER stands for the peer's name."""
CSV: Source = {"path": "PEER.csv"}


def _settings(source: Source, folder: Path, peer: str) -> str:
    if "path" in source:
        source = {**source, "path": str(folder / str(source["path"]).replace("PEER", peer))}
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in source.items())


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
    timed([SUFFICE, "predict", "model.json", "test.csv", "--out=scores.csv"], folder)
    return quality(folder, pl.read_csv(folder / "scores.csv").drop("prediction").to_numpy())


def simulate(folder: Path, fields: Mapping[str, object] = {}, source: Source = CSV) -> Timing:
    """From a cold start. It leaves model.json in the folder."""
    study = study_of(folder) | dict(fields)
    with TemporaryDirectory() as scratch:
        home = Path(scratch)
        (home / "study.json").write_text(json.dumps(study))
        options = ["--study=study.json", f"--out={folder / 'model.json'}"]
        options += ["--exact"] if study.get("exact") else []
        for name in study["peers"]:
            (home / f"{name}.toml").write_text(_settings(source, folder, name))
            options.append(f"--peer={name}={name}.toml")
        before = loopback_megabytes()
        timing = timed([SUFFICE, "simulate", *options], home)
    return replace(timing, sent=loopback_megabytes() - before, quality=model_quality(folder))


@dataclass(frozen=True)
class Nodes:
    """A running coordinator and its peers."""

    folder: Path
    home: Path
    api: httpx.Client
    started: float
    """When the peers were started, by `time.perf_counter`."""

    def call(self, path: str, body: object = None) -> httpx.Response:
        response = self.api.request("GET" if body is None else "POST", path, json=body)
        if response.is_error:
            raise Failed(response.text)
        return response

    def train(
        self, fields: Mapping[str, object] = {}, start: float | None = None
    ) -> tuple[str, Timing]:
        """From the POST, or an earlier `start`, to the model in hand."""
        study, start = study_of(self.folder) | dict(fields), start or time.perf_counter()
        status = (
            self._approved(study)
            if "exact" in study
            else self.call("/studies?wait=600", study).json()
        )
        if status["state"] != "succeeded":
            raise Failed(str(status))
        (self.folder / "model.json").write_bytes(
            self.call(f"/studies/{status['id']}/model").content
        )
        return status["id"], Timing(time.perf_counter() - start, quality=model_quality(self.folder))

    def _approved(self, study: Mapping[str, Any]) -> dict[str, Any]:
        """Each owner runs the command as soon as the study waits for it."""
        status = self.call("/studies", study).json()
        path = f"/studies/{status['id']}"
        wait_until(lambda: self.call(path).json()["state"] != "queued", self.home)
        for name in study["peers"]:
            timed([SUFFICE, "peer", "approve", status["id"]], self.home / name)
        return self.call(f"{path}?wait=600").json()

    def stopwatch(self, path: str, body: object) -> Callable[[], Timing]:
        def measure() -> Timing:
            start = time.perf_counter()
            self.call(path, body)
            return Timing(time.perf_counter() - start)

        return measure


@contextmanager
def nodes(folder: Path, source: Source = CSV, others: Sequence[str] = ()) -> Iterator[Nodes]:
    """Real servers with durable ledgers. The peers dial in over mutual TLS."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        home, names = Path(scratch), [*study_of(folder)["peers"], *others]
        init = [SUFFICE, "coordinator", "init", "--advertise=127.0.0.1:7701"]
        token = subprocess.run(init, cwd=home, capture_output=True, text=True, check=True).stdout
        stack.enter_context(background([SUFFICE, "coordinator", "serve"], home))
        for name in names:
            (home / name).mkdir()
            timed([SUFFICE, "coordinator", "add-peer", name, f"--out={name}/tls"], home)
            (home / name / "peer.toml").write_text(PEER_CONFIG + _settings(source, folder, name))
        headers = {"Authorization": f"Bearer {token.strip()}"}
        api = httpx.Client(base_url=API, headers=headers, timeout=None, trust_env=False)
        stack.enter_context(api)
        wait_until(lambda: _online(api) == 0, home)
        started = time.perf_counter()
        for name in names:
            serve = [SUFFICE, "peer", "serve", f"--config={name}/peer.toml"]
            stack.enter_context(background(serve, home))
        wait_until(lambda: _online(api) == len(names), home)
        yield Nodes(folder, home, api, started)


def _online(api: httpx.Client) -> int | None:
    """How many peers are, once the coordinator answers."""
    try:
        return api.get("/peers").text.count('"online":true')
    except httpx.ConnectError:
        return None


def from_the_peers_start(folder: Path, source: Source) -> Timing:
    """Over REST. A peer reads its source as it starts, and a study only reads the snapshot."""
    with nodes(folder, source) as running:
        return running.train(start=running.started)[1]
