"""A sample of `make faults`, and proof that its checks can fail."""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from drills import faults
from drills.deployment import Deployment
from drills.faults import Fault
from drills.invariants import violations

SAMPLE = (
    Fault(faults.kill_peer, "budget reserved", "insurer"),
    Fault(faults.kill_peer, "release not committed", "bank"),
    Fault(faults.kill_peer, "release about to leave", "bank"),
    Fault(faults.kill_coordinator, "release not acknowledged", "bank"),
    Fault(faults.cut_link, "release about to leave", "insurer"),
    Fault(faults.proxy_502, "charge committed", "bank"),
    Fault(faults.stall_link, "release about to leave", "bank"),
)


@pytest.fixture(scope="module")
def struck():
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's are too long for a socket's path
        Deployment(Path(folder), tripwires=True, lease=1) as deployment,
    ):
        yield deployment, faults.strike(deployment, SAMPLE)


def test_studies_survive_faults_with_every_release_drawn_and_charged_once(struck):
    deployment, tally = struck
    assert tally.during.total() == len(SAMPLE)
    assert violations(deployment) == []


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE charges SET rho = 2 * rho WHERE number = 0", "was charged"),
        ("DELETE FROM answers WHERE number = 0", "is not the ledger's"),
        ("INSERT INTO answers SELECT study, 99, bytes FROM answers WHERE number = 0", "was lost"),
        ("UPDATE studies SET state = 'open', rho = 1", "still reserved"),
    ],
)
def test_a_damaged_ledger_is_noticed(struck, damage, complaint):
    deployment, _ = struck
    path = deployment.folder / "bank/state/ledger.sqlite"
    intact = path.read_bytes()
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute(damage)
    found = violations(deployment)
    path.write_bytes(intact)
    assert any(complaint in problem for problem in found)


def test_a_second_draw_is_noticed(struck, monkeypatch):
    deployment, _ = struck
    events = deployment.watch.events
    sent = next(event for event in events if event.stage == "release about to leave")
    monkeypatch.setattr(deployment.watch, "events", [*events, replace(sent, stage="noise drawn")])
    assert any("drawn again" in problem for problem in violations(deployment))
