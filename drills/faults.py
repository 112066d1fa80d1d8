"""Strikes running studies with every kind of fault at every stage, in a seeded order."""

import random
import re
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from drills.deployment import OUTBOUND, PEERS
from drills.server import until
from drills.tripwires import COORDINATOR_STAGES, PEER_STAGES, Trap

STAGES = *PEER_STAGES, *COORDINATOR_STAGES
OUTAGE = 0.2, 0.6  # seconds, least and most; long enough for several attempts to fail
MOST_WRITES = 1_500  # SQLite's log holds 1,000 pages, and a token may make 2,000 requests at once
DISK_FULL = re.compile("disk is full|No space left")  # in SQLite's words, and the system's


@contextmanager
def kill_peer(deployment, peer):
    deployment.kill(peer)
    yield
    deployment.start(peer)


def kill_coordinator(deployment, _peer):
    return kill_peer(deployment, "coordinator")


@contextmanager
def cut_link(deployment, peer):
    deployment.boxes[peer].cut()
    yield


@contextmanager
def stall_link(deployment, peer):
    deployment.boxes[peer].stall()
    yield


@contextmanager
def proxy_502(deployment, _peer):
    proxy = deployment.boxes[OUTBOUND]
    proxy.status, before = 502, len(proxy.openings)
    proxy.cut()
    yield
    until(lambda: proxy.cut() or len(proxy.openings) > before, "the peer to be answered 502")
    proxy.status = 200


@contextmanager
def restart_database(deployment, _peer):
    deployment.postgres.crash()
    yield
    deployment.postgres.start()


@contextmanager
def fill_peer_disk(deployment, peer):
    deployment.disks[peer].fill()
    yield
    deployment.disks[peer].free()


@contextmanager
def fill_database_disk(deployment, _peer):
    """A database writes into space that it already holds, so that is used up first."""
    admin = {"Authorization": f"Bearer {deployment.token('filler', 'admin')}"}
    log = deployment.servers["coordinator"].log
    logged = log.stat().st_size

    def refused():
        response = deployment.client.post("/v1/tokens", json={"name": "ballast"}, headers=admin)
        assert response.status_code in (201, 503), response.text
        return response.status_code == 503

    with fill_peer_disk(deployment, "coordinator"):
        assert any(refused() for _ in range(MOST_WRITES)), "no write failed on the full disk"
        assert DISK_FULL.search(log.read_bytes()[logged:].decode()), "a write failed otherwise"
        yield


@contextmanager
def lose_peer(deployment, peer):
    """It comes back only after the study has given up on it."""
    deployment.kill(peer)
    yield
    until(lambda: not _unfinished(deployment), "the study to fail")
    deployment.start(peer)


UNPRIVILEGED = kill_peer, kill_coordinator, cut_link, stall_link, proxy_502
DISKS = fill_peer_disk, fill_database_disk


@dataclass(frozen=True)
class Fault:
    kind: object
    stage: str
    peer: str
    passes: int = 0
    """How often the stage goes by before it strikes."""
    seconds: float = 0.0


@dataclass
class Tally:
    during: Counter = field(default_factory=Counter)
    """By kind, the faults that struck while the store held their study as unfinished."""
    after: int = 0
    """Those that struck later, while the unspent budget was being returned."""
    studies: int = 0
    abandoned: dict = field(default_factory=dict)


def schedule(kinds, seed):
    rng = random.Random(seed)
    faults = [
        Fault(kind, stage, rng.choice(PEERS), rng.randrange(2), rng.uniform(*OUTAGE))
        for kind in kinds
        for stage in STAGES
    ]
    rng.shuffle(faults)
    return faults


def strike(deployment, faults):
    """Run one study after another until every fault has struck, and the last study has ended."""
    tally = Tally()
    for fault in faults:
        trap = _spring(deployment, fault, tally)
        try:
            unfinished = _unfinished(deployment)
            with fault.kind(deployment, fault.peer):
                trap.opened.set()
                time.sleep(fault.seconds)
        finally:
            trap.opened.set()
        tally.during[fault.kind.__name__] += bool(unfinished)
        tally.after += not unfinished
        if fault.kind is lose_peer:
            tally.abandoned |= dict.fromkeys(unfinished, fault.peer)
    until(deployment.settled, "the last study to end")
    return tally


def _spring(deployment, fault, tally):
    """A trap that holds a server at the fault's stage. It takes as many studies as it needs."""
    who = fault.peer if fault.stage in PEER_STAGES else "coordinator"
    trap = deployment.watch.trap = Trap(who, fault.stage, fault.passes)
    for _ in range(fault.passes + 2):
        until(lambda: trap.sprung.is_set() or deployment.settled(), f"a study before {fault}")
        if trap.sprung.is_set():
            return trap
        deployment.begin_study()
        tally.studies += 1
    raise AssertionError(f"no study reaches the stage of {fault}")


def _unfinished(deployment):
    return [
        study for (study,) in deployment.rows("SELECT id FROM studies WHERE finished_at IS NULL")
    ]
