import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from suffice_common import errors
from suffice_common.protocol import Close, Done
from suffice_common.wire.codec import decode_answer
from suffice_peer import admin
from suffice_peer.gate import ledger
from tests.peer.site import ROWS, Site, counts


def held(site):
    report = admin.budget(site.config)[0]
    return pytest.approx((report.spent_rho, report.reserved_rho))


def test_admission_reserves_once_and_closing_returns_the_rest(site):
    caller = site.start()
    whole = caller.offer().remaining_rho
    plan = caller.admit(rho=0.1)
    caller.ask(plan)
    assert caller.offer().remaining_rho == pytest.approx(whole - 0.1)
    caller.ask(counts(0.03))
    assert held(site) == (0.03, 0.07)
    for study in "s", "s", "unknown":
        assert caller.ask(Close(), study) == Done()
    assert caller.ask(plan) == Done()
    assert caller.offer().remaining_rho == pytest.approx(whole - 0.03)


def test_a_repeat_gets_the_stored_bytes_after_closing_and_restarting(site):
    caller = site.start()
    caller.admit()
    first = caller.raw(counts())
    caller.ask(Close())
    assert site.start().raw(counts()) == first
    with pytest.raises(errors.Conflict, match="another query"):
        caller.ask(counts(0.02))
    assert held(site) == (0.01, 0)


def test_concurrent_repeats_at_separate_gates_are_charged_once(site):
    callers = [site.start() for _ in range(3)]
    callers[0].admit()
    with ThreadPoolExecutor(12) as threads:
        answers = set(threads.map(lambda caller: caller.raw(counts()), callers * 4))
    assert [decode_answer(answer).cost.rho for answer in answers] == [0.01]
    assert admin.budget(site.config)[0].spent_rho == 0.01


def test_racing_studies_and_queries_cannot_overspend(site):
    callers = [site.start() for _ in range(2)]
    plan = callers[0].plan()

    def granted(ask, study, number):
        try:
            return study if callers[number % 2].ask(ask, study, number) else None
        except errors.BudgetSpent:
            return None

    with ThreadPoolExecutor(12) as threads:
        studies = [*filter(None, threads.map(lambda n: granted(plan, f"s{n}", n), range(12)))]
        served = [*threads.map(lambda n: granted(counts(plan.rho / 4), studies[0], n), range(12))]
    assert (len(studies), served.count(studies[0])) == (8, 4)
    assert held(site) == (plan.rho, 7 * plan.rho)


KILLED_BEFORE_STORING = """
import os, pathlib, signal, sys
from suffice_peer.config import PeerConfig
from suffice_peer.gate import gate, ledger
from tests.peer.site import Caller, counts
ledger.Books.store = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Caller(gate.Gate(PeerConfig.load(pathlib.Path(sys.argv[1]))).answer).ask(counts(0.1))
"""


def test_a_process_killed_between_charge_and_store_costs_one_charge(site):
    caller = site.start()
    caller.admit(rho=0.1)
    command = [sys.executable, "-c", KILLED_BEFORE_STORING, site.file]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert held(site) == (0.1, 0)
    with pytest.raises(errors.Conflict):
        caller.ask(counts(0.1, rows="training"))
    answer = caller.raw(counts(0.1))
    assert decode_answer(answer).cost.rho == 0.1
    assert site.start().raw(counts(0.1)) == answer
    assert held(site) == (0.1, 0)


def test_an_abandoned_reservation_expires_and_can_be_taken_up_again(site, monkeypatch):
    caller = site.start()
    plan = caller.admit(rho=0.1)
    caller.ask(counts())
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "IDLE_SECONDS", -1)
        assert held(site) == (0.01, 0)
    with pytest.raises(errors.Conflict, match="expired"):
        caller.ask(counts(), number=1)
    caller.ask(plan)
    caller.ask(counts(), number=1)
    assert held(site) == (0.02, 0.08)


def test_an_expired_study_does_not_get_back_what_another_took(site, monkeypatch):
    site.configure("lifetime_epsilon = 3")
    caller = site.start()
    plan = caller.admit()
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "IDLE_SECONDS", -1)
        caller.admit("other")
    with pytest.raises(errors.BudgetSpent):
        caller.ask(plan)


def swap(file):
    (file.parents[1] / "other").mkdir()
    other = Site(file.parents[1] / "other")
    other.start()
    shutil.copy(other.folder / "state" / file.name, file)


@pytest.mark.parametrize(
    "lose",
    [
        Path.unlink,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 100),
        lambda file: shutil.rmtree(file.parent),
        swap,
    ],
    ids=["deleted", "emptied", "damaged", "folder deleted", "swapped"],
)
def test_a_peer_whose_ledger_is_lost_refuses_to_serve(site, lose):
    caller = site.start()
    caller.spend(0.1)
    lose(site.folder / "state" / "ledger.sqlite")
    with pytest.raises(errors.StoreUnavailable):
        caller.offer()
    with pytest.raises(errors.StoreUnavailable, match="backup"):
        site.start()


def test_a_newer_ledger_is_refused_by_name(site):
    site.start()
    with closing(sqlite3.connect(site.folder / "state" / "ledger.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(errors.VersionMismatch, match="format 99"):
        site.start()


def test_renaming_then_moving_a_dataset_keeps_its_spending(site):
    site.start().spend(0.1)
    site.configure(dataset="credit")
    assert held(site) == (0.1, 0)
    site.write_rows(ROWS, name="2027.csv")
    site.configure(dataset="credit", path="2027.csv")
    assert held(site) == (0.1, 0)


@pytest.mark.parametrize(
    "copy", ['path = "tls/../loans.csv"', 'path = "b.csv"\nformerly = "loans"']
)
def test_two_entries_for_one_table_share_a_budget(site, copy):
    site.write_rows(ROWS, name="b.csv")
    site.configure(f"[datasets.copy]\n{copy}")
    site.start().spend(0.1)
    assert [report.spent_rho for report in admin.budget(site.config)] == [0.1, 0.1]


@pytest.mark.parametrize("same_people", [True, False])
def test_renaming_and_moving_at_once_needs_the_owners_word(site, same_people):
    site.start().spend(0.1)
    site.write_rows(ROWS, name="2027.csv")
    for settings in "", "", 'formerly = "typo"':
        site.configure(settings, dataset="credit", path="2027.csv")
        with pytest.raises(errors.InvalidConfig, match='formerly = "loans"'):
            site.start()
    if same_people:
        site.configure('formerly = "loans"', dataset="credit", path="2027.csv")
    else:
        admin.renew(site.config, "credit")
    site.start()
    assert held(site) == (0.1 * same_people, 0)


def test_renewing_writes_off_finished_studies_and_keeps_their_record(site):
    caller = site.start()
    caller.spend(0.1, "finished")
    caller.admit(rho=0.05)
    caller.ask(counts())
    admin.renew(site.config, "loans")
    assert held(site) == (0.01, 0.04)
    studies = admin.budget(site.config)[0].studies
    assert [(s.rho, bool(s.renewed_at)) for s in studies] == [(0.1, True), (0.01, False)]
