"""A real cluster of worker processes on loopback gives what the peer alone gives, bit for bit."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import dask
import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common.encoding import Encoding
from suffice_common.errors import PeerUnavailable, UnreadableTable
from suffice_common.queries import Blocks, Buckets, Histogram, Moments, Profile, Scores, Step
from suffice_common.study import Study
from suffice_common.tls import Authority
from suffice_common.weightings import Hashing, Linear, Residual
from suffice_peer import checkup, cluster
from suffice_peer.engine import Engine, crews, sums
from suffice_peer.engine.selection import Scope
from suffice_peer.gate.ledger import Ledger
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.snapshot import publish
from tests.federation import STUDY, WAIT, Federation, eventually, peer_config, small_tables

PEOPLE, FILES, KEPT = 500, 4, 2
LABEL = Encoding(name="y", levels=("0", "1"))
COLUMNS = (
    Encoding(name="x", knots=(-1, 0, 2), levels=("",)),
    Encoding(name="town", levels=tuple(f"t{k}" for k in range(14))),
)
MODEL = Linear(weights=[np.linspace(-1, 1, 21).tolist()])
BLOCKS = Blocks(rho=1, label=LABEL, columns=COLUMNS)
QUERIES = [
    Profile(
        rho=1,
        histograms=[Histogram(name="x", numbers=(0, 1)), Histogram(name="town")],
        name_texts=True,
        levels=["y"],
    ),
    BLOCKS,
    Moments(rho=1, rows="training", label=LABEL, panels=[COLUMNS]),
    Step(
        rho=1,
        label=LABEL,
        columns=COLUMNS,
        weighting=Residual(model=MODEL, targets=[[0], [1]], curvature=1),
        clip=0.7,
    ),
    Buckets(rho=1, hashing=Hashing(key=["town", "y"], buckets=16, salt=1)),
    Scores(rho=1, rows="held_out", label=LABEL, columns=COLUMNS, models=[MODEL], edges=[-1, 0]),
]


def local_cluster(workers, **settings):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=0,
        **settings,
    )


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster(2) as running:
        yield running.scheduler_address


def certificates(folder):
    """Dask's own configuration for TLS, under a new authority."""
    Authority.create().issue("dask", "peer").save(folder)
    pair = {"cert": str(folder / "cert.pem"), "key": str(folder / "key.pem")}
    tls = {"ca-file": str(folder / "ca.pem"), "client": pair, "scheduler": pair, "worker": pair}
    tls = dask.config.merge(dask.config.get("distributed.comm.tls"), tls)
    return {"distributed.comm.tls": tls, "distributed.comm.require-encryption": True}


def partitioned(folder, kind="parquet"):
    """Synthetic. Every person has a row in every file."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(FILES):
        columns = {
            "person": rng.permutation(PEOPLE),
            "x": np.where(rng.random(PEOPLE) < 0.1, np.nan, rng.normal(size=PEOPLE).round(3)),
            "town": [f"t{k}" for k in rng.geometric(0.25, PEOPLE)],
            "y": rng.integers(2, size=PEOPLE),
        }
        getattr(pl.DataFrame(columns), f"write_{kind}")(folder / f"{number}.{kind}")
    return folder


def snapshot_of(path, state, scheduler=None):
    config = SourceConfig(path=path, person="person", rows_per_person=KEPT, scheduler=scheduler)
    return publish(config, state)


@pytest.mark.parametrize(("kind", "exact"), [("parquet", False), ("csv", True)])
def test_every_query_equals_the_local_engines(tmp_path, scheduler, kind, exact):
    path = partitioned(tmp_path / "table", kind)
    local = Engine(snapshot_of(path, tmp_path / "local"))
    remote = Engine(snapshot_of(path, tmp_path / "remote", scheduler), scheduler)
    for query in QUERIES:
        ours, theirs = (e.compute(query, holdout=0.3, exact=exact) for e in (local, remote))
        assert ours.values.any()
        np.testing.assert_array_equal(theirs.values, ours.values, strict=True)
        assert theirs.levels == ours.levels


def test_the_cap_on_a_persons_rows_holds_across_files(tmp_path, scheduler):
    snapshot = snapshot_of(partitioned(tmp_path / "table"), tmp_path / "state", scheduler)
    assert len(snapshot.chunks) == FILES
    people = np.concatenate([chunk.fingerprints() for chunk in snapshot.chunks])
    assert np.unique(people, return_counts=True)[1].tolist() == [KEPT] * PEOPLE
    assert set(snapshot.chunks[0].path.parent.iterdir()) == {c.path for c in snapshot.chunks}


def test_a_killed_worker_changes_nothing(tmp_path, scheduler):
    snapshot = snapshot_of(partitioned(tmp_path / "table"), tmp_path / "state", scheduler)
    survived = tmp_path / "killed"

    def work(selections):
        total = sum(map(partial(sums.blocks, BLOCKS), selections))
        try:
            survived.mkdir()
        except FileExistsError:
            return total
        return os.kill(os.getpid(), signal.SIGKILL)

    with crews.workers(snapshot, scheduler) as crew:
        total = sum(crew(work, Scope("all", 0, 0, LABEL)))
    assert survived.exists()
    expected = Engine(snapshot).compute(BLOCKS, holdout=0, exact=False)
    np.testing.assert_array_equal(total, expected.values)


def test_files_that_order_dates_differently_are_refused(tmp_path, scheduler):
    (folder := tmp_path / "table").mkdir()
    (folder / "a.csv").write_text("day,y\n" + "25/03/2020,1\n" * 9 + "03/04/2020,0\n")
    (folder / "b.csv").write_text("day,y\n" + "03/25/2020,1\n" * 9 + "03/04/2020,0\n")
    with pytest.raises(UnreadableTable, match="date_order"):
        publish(SourceConfig(path=folder, scheduler=scheduler), tmp_path / "state")


def test_a_study_under_noise_runs_on_the_cluster(tmp_path, scheduler):
    with Federation(tmp_path, small_tables(), {"bank": {"scheduler": scheduler}}) as running:
        model = running.train(**STUDY)
    income = next(term for term in model.terms if term.encoding.name == "income")
    poor, rich = income.weights[0], income.weights[len(income.encoding.knots) - 1]
    assert poor[1] - poor[0] > rich[1] - rich[0] + 1


@pytest.mark.parametrize("frozen", [False, True])
def test_a_scheduler_that_is_down_is_named(tmp_path, monkeypatch, frozen):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if frozen:
            deaf.listen()
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(PeerUnavailable, match=address):
            snapshot_of(partitioned(tmp_path / "table"), tmp_path / "state", address)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def cluster_process(port):
    """A scheduler and its worker in one process, which can be killed."""
    code = (
        "import sys, distributed\n"
        "cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, "
        f"protocol='tcp://', host='127.0.0.1', scheduler_port={port}, memory_limit=0, "
        "dashboard_address='127.0.0.1:0', worker_dashboard_address='127.0.0.1:0')\n"
        "print(flush=True), sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def errors_logged(caplog):
    ours = (r for r in caplog.records if r.name.startswith("suffice_peer"))
    return "\n".join(r.getMessage() for r in ours if r.levelno >= logging.ERROR)


def test_a_study_fails_without_the_address_if_the_cluster_stays_down(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    port = free_port()
    settings = {"bank": {"scheduler": f"tcp://127.0.0.1:{port}"}}
    with Federation(tmp_path, small_tables(), settings) as running:
        failure = running.finish(running.service.create(Study(**STUDY)).id).failure
    assert failure.code == "peer_unavailable"
    assert failure.detail == (
        'peer "bank": its Dask cluster is unavailable. Ask its owner to run `suffice doctor`.'
    )
    assert f"cannot reach the Dask scheduler tcp://127.0.0.1:{port}" in errors_logged(caplog)
    assert 'File "' not in errors_logged(caplog)


def test_a_study_outlives_a_scheduler_killed_in_a_query_and_pays_once(
    tmp_path, monkeypatch, caplog
):
    port, begun, at_worker = free_port(), tmp_path / "begun", crews._at_worker

    def stall_once(*arguments):
        if not begun.exists():
            begun.touch()
            time.sleep(WAIT)
        return at_worker(*arguments)

    settings = {"bank": {"scheduler": f"tcp://127.0.0.1:{port}"}}
    with Federation(tmp_path, small_tables(), settings) as running:
        running.start_coordinator(patience=WAIT)
        before = running.remaining()["bank"]
        with cluster_process(port), monkeypatch.context() as patch:
            patch.setattr(crews, "_at_worker", stall_once)
            study = running.service.create(Study(**STUDY)).id
            eventually(begun.exists)
        eventually(lambda: errors_logged(caplog))
        assert "lost the Dask scheduler" in errors_logged(caplog)
        with cluster_process(port):
            assert running.finish(study).failure is None
        asked = [each for each in running.store.exchanges.of(study) if each.peer == "bank"]
        with Ledger(running.configs["bank"]).books() as books:
            charges = books.entry(study).charges
        assert len(charges) == len(asked)
        spent = sum(float(charge.cost.rho) for charge in charges)
        eventually(lambda: before - running.remaining()["bank"] == pytest.approx(spent))
    assert 'File "' not in errors_logged(caplog)


@pytest.mark.parametrize(("stop", "cause"), [("close", "lost the"), ("scale", "has no worker")])
def test_a_cluster_that_is_stopped_under_a_query_is_unavailable(monkeypatch, stop, cause):
    with (
        local_cluster(1, processes=False, protocol="tcp://") as running,
        cluster.connected(running.scheduler_address) as connection,
    ):
        monkeypatch.setattr(cluster, "PATIENCE", 0.5)
        running.close() if stop == "close" else running.scale(0)
        eventually(lambda: not running.workers)
        with pytest.raises(PeerUnavailable, match=cause):
            list(connection.map(abs, [1]))


def test_a_failure_of_the_work_is_no_outage_since_its_text_may_quote_a_cell(scheduler):
    def work(cell):
        raise TimeoutError(cell)

    with cluster.connected(scheduler) as connection, pytest.raises(TimeoutError, match="Smith"):
        list(connection.map(work, ["Smith"]))


def test_a_worker_of_another_version_is_named(scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "_version", lambda: "0.0")
    with cluster.connected(scheduler) as connection:
        with pytest.raises(PeerUnavailable, match=r"Install 0\.0 there"):
            list(connection.map(abs, [1]))
        with pytest.raises(PeerUnavailable, match=r"Install 0\.0 there"):
            connection.check_versions()


def test_doctor_checks_the_scheduler(tmp_path, scheduler, monkeypatch):
    peer_config(tmp_path, "bank", small_tables(10)["bank"], Authority.create())
    path = tmp_path / "bank" / "peer.toml"

    def finding(address):
        path.write_text(
            'name = "bank"\nlisten = "127.0.0.1:0"\n'
            f'[datasets.data]\npath = "table.csv"\nscheduler = "{address}"'
        )
        report = CliRunner().invoke(app, ["doctor", "--peer", str(path)], catch_exceptions=False)
        return next(line for line in report.stdout.splitlines() if address in line)

    assert finding(scheduler).startswith("ok ")
    monkeypatch.setattr(checkup, "CLUSTER_PATIENCE", 0.5)
    assert re.match("FAIL .* Start the cluster", finding(f"tcp://127.0.0.1:{free_port()}"))
    with local_cluster(0) as empty:
        assert re.match("FAIL .* has no worker", finding(empty.scheduler_address))


def test_tls_takes_its_certificates_from_dasks_configuration(tmp_path):
    path, ours = partitioned(tmp_path / "table"), certificates(tmp_path / "ours")
    with dask.config.set(ours):
        running = local_cluster(1, protocol="tls://")
    with running:
        address = running.scheduler_address
        assert address.startswith("tls://")
        with dask.config.set(ours):
            remote = Engine(snapshot_of(path, tmp_path / "remote", address), address)
            total = remote.compute(BLOCKS, holdout=0, exact=False)
        lost = {"distributed.comm.tls.client.key": str(tmp_path / "lost.pem")}
        for settings, where, advice in (
            ({}, address, "needs certificates"),
            (certificates(tmp_path / "strangers"), address, "does not match.*distributed.comm.tls"),
            (ours | lost, address, "cannot load the certificates"),
            (ours, address.replace("tls", "tcp"), "with tls://"),
        ):
            with dask.config.set(settings), pytest.raises(PeerUnavailable, match=advice):
                snapshot_of(path, tmp_path / "refused", where)
    local = Engine(snapshot_of(path, tmp_path / "local")).compute(BLOCKS, holdout=0, exact=False)
    assert local.values.any()
    np.testing.assert_array_equal(total.values, local.values, strict=True)
