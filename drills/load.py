"""Many clients poll a coordinator on PostgreSQL while many studies run."""

import itertools
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

import httpx

from drills.deployment import Deployment
from drills.invariants import violations
from drills.server import HANG, until
from tests.federation import STUDY

CLIENTS, STUDIES = 50, 20
PAUSE = 0.25  # seconds between one client's requests
POOL = 5  # connections that SQLAlchemy keeps open when idle
SESSIONS = """SELECT state FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def drill(folder):
    """Prints what it measured, and returns the violations."""
    with Deployment(folder, postgres=True) as deployment:
        client, answers, studies = deployment.client, [], []
        until(lambda: client.post("/v1/studies/check", json=STUDY).is_success, "the peers")
        done = threading.Event()
        with ThreadPoolExecutor(CLIENTS + STUDIES) as threads:
            try:
                polls = [
                    threads.submit(_poll, client, studies, answers, done) for _ in range(CLIENTS)
                ]
                for study in threads.map(lambda _: _create(client), range(STUDIES)):
                    studies.append(study)
                until(lambda: done.wait(0.5) or deployment.settled(), "the studies to end")
            finally:
                done.set()
        for poll in polls:
            poll.result()
        statuses = Counter(status for status, _ in answers)
        cuts = quantiles([seconds for _, seconds in answers], n=100)
        print(
            f"load: {STUDIES} studies, {CLIENTS} clients, answers by status {dict(statuses)}, "
            f"median {cuts[49]:.2f} s, 99th percentile {cuts[98]:.2f} s"
        )
        wrong = [f"{n} answers were {status}" for status, n in statuses.items() if status != 200]
        return wrong + _leaks(deployment) + violations(deployment)


def _create(client):
    return client.post("/v1/studies", json=STUDY).raise_for_status().json()["id"]


def _poll(admin, studies, answers, done):
    settings = {"base_url": admin.base_url, "headers": admin.headers, "timeout": HANG}
    # Plain HTTP, so loading the system's authorities would only take time.
    with httpx.Client(**settings, trust_env=False, verify=False) as client:
        for turn in itertools.count():
            if done.wait(PAUSE):
                return
            paths = ["/v1/studies?limit=5", "/readyz", *(f"/v1/studies/{s}" for s in studies)]
            began = time.monotonic()
            status = client.get(paths[turn % len(paths)]).status_code
            answers.append((status, time.monotonic() - began))


def _leaks(deployment):
    """The least of several looks, since the sweeper borrows a connection now and then."""
    looks = []
    for _ in range(5):
        metrics = deployment.client.get("/metrics").text
        borrowed = float(re.search(r"^suffice_database_connections (.+)", metrics, re.M)[1])
        states = [state for (state,) in deployment.rows(SESSIONS)]
        looks.append((int(borrowed), sum(state != "idle" for state in states), len(states)))
        time.sleep(0.1)
    borrowed, busy, opened = min(looks)
    summary = f"{opened} database connections are open, {borrowed} borrowed, {busy} not idle"
    print(f"load: afterwards {summary}")
    return [summary] if borrowed or busy or opened > POOL else []
