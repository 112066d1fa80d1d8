"""What an owner can restrict, pause and read back."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from suffice_common import errors
from suffice_common.protocol import Close
from suffice_peer import admin
from suffice_peer.gate import quota
from tests.peer.site import counts
from tests.peer.test_commands import run


@pytest.mark.parametrize(
    ("setting", "allowed", "refused"),
    [
        ("partners", ["insurer"], []),
        ("labels", ["DEFAULTED"], ["income"]),
        ("layouts", ["horizontal"], ["vertical"]),
        ("supervision", ["clean"], ["noisy"]),
    ],
)
def test_terms_bind_new_studies_and_open_ones(site, setting, allowed, refused):
    site.configure(f"{setting} = {allowed}")
    site.start().admit(peers=("bank", "insurer"))
    site.configure(f"{setting} = {refused}")
    caller = site.start()
    with pytest.raises(errors.Refused, match=setting):
        caller.admit("new", peers=("bank", "insurer"))
    with pytest.raises(errors.Refused, match=setting):
        caller.ask(counts())


def test_an_owner_may_require_approval_under_noise_and_sees_the_cost(site):
    site.configure("require_approval = true")
    caller = site.start()
    plan, before = caller.plan(), caller.offer().remaining_rho
    with pytest.raises(errors.ApprovalNeeded):
        caller.ask(plan)
    with pytest.raises(errors.Conflict):
        caller.ask(counts())
    assert "at most epsilon 3.00, which is 11.3%" in run(site, "pending")
    assert caller.offer().remaining_rho == before
    run(site, "approve", "s")
    caller.ask(plan)
    assert caller.ask(counts()).scale > 0


def test_a_paused_peer_sends_nothing_even_after_a_restart(site):
    caller = site.start()
    plan, first = caller.admit(), caller.raw(counts())
    run(site, "pause")
    for paused in (caller, site.start()):
        for ask, number in ((plan, 0), (counts(), 0), (counts(), 1)):
            with pytest.raises(errors.PeerUnavailable, match="paused"):
                paused.ask(ask, number=number)
    run(site, "resume")
    assert caller.raw(counts()) == first


def test_the_audit_log_says_who_did_what_and_which_bytes_left(site):
    caller = site.start()
    caller.admit()
    sent, _ = caller.raw(counts()), caller.raw(counts())
    caller.ask(Close())
    for words in (["publish"], ["renew", "--yes"], ["pause"]):
        run(site, *words)
    records = [json.loads(line) for line in run(site, "audit").splitlines()]
    assert [(r["actor"].split(":")[0], r["action"]) for r in records] == [
        *(("coordinator", a) for a in ("study.open", "query.charged", "query.released")),
        ("coordinator", "study.closed"),
        *(("owner", a) for a in ("dataset.published", "budget.renewed", "peer.paused")),
    ]
    assert records[2]["details"]["sha256"] == hashlib.sha256(sent).hexdigest()
    assert records[-1]["hash"] in run(site, "audit", "--noted", records[0]["hash"])
    with closing(sqlite3.connect(site.folder / "state/ledger.sqlite")) as ledger:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            ledger.execute("DELETE FROM audit")
        ledger.executescript("DROP TRIGGER audit_no_delete; DELETE FROM audit WHERE number = 3")
    with pytest.raises(errors.BrokenAuditLog, match="record 3"):
        run(site, "audit", "--verify")


def test_admitting_and_closing_cannot_grow_the_ledger_without_end(site, monkeypatch):
    site.file.write_text(f"studies_per_day = 2\n{site.file.read_text()}")
    caller = site.start()
    for study in "ab":
        caller.admit(study)
        caller.ask(Close(), study)
    lines = list(admin.audit_lines(site.config))
    with pytest.raises(errors.RateLimited, match="studies_per_day"):
        site.start().admit("c")
    for study in "abc":
        caller.ask(Close(), study)
    assert list(admin.audit_lines(site.config)) == lines
    monkeypatch.setattr(quota, "DAY", 0)
    caller.admit("c")


@pytest.mark.parametrize(
    ("limit", "value", "error"),
    [
        ("VALUES_PER_DAY", 12, errors.RateLimited),
        ("QUERIES_PER_STUDY", 0, errors.RateLimited),
        ("SPARE_BYTES", 1 << 62, errors.StoreUnavailable),
    ],
)
def test_cheap_queries_cannot_fill_the_disk_either(site, monkeypatch, limit, value, error):
    caller = site.start()
    caller.admit()
    first = caller.raw(counts(1e-6))
    monkeypatch.setattr(quota, limit, value)
    with pytest.raises(error):
        caller.ask(counts(1e-6), number=1)
    assert caller.raw(counts(1e-6)) == first
    assert admin.budget(site.config)[0].spent_rho == 1e-6
