import logging
import shutil
from fractions import Fraction

import pytest

from suffice_common import errors
from suffice_common.encoding import Encoding
from suffice_common.privacy import THRESHOLD_SHARE
from suffice_common.protocol import Close, Done
from suffice_common.queries import Moments, Profile
from suffice_peer import admin
from suffice_peer.engine import Engine
from suffice_peer.gate import policy
from tests.peer.site import ROWS, counts


def spent(site):
    return admin.budget(site.config)[0].spent_rho


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"columns": ("incom",)}, errors.UnknownColumn, 'Did you mean "income"'),
        ({"dataset": "other"}, errors.NotFound, "loans"),
        ({"snapshot": "old"}, errors.SnapshotChanged, "again"),
        ({"rho": 0.14}, errors.Refused, "allows one study"),
        ({"exact": True}, errors.Refused, "allow_exact"),
        ({"peers": ("insurer",)}, errors.Refused, 'does not list "bank"'),
    ],
)
def test_a_refused_plan_reserves_nothing(site, fields, error, words):
    caller = site.start()
    with pytest.raises(error, match=words):
        caller.admit(**fields)
    assert caller.offer().remaining_rho == site.config.datasets["loans"].lifetime_rho


@pytest.mark.parametrize(
    ("query", "error"),
    [
        (counts(columns=(Encoding(name="income"),)), errors.Refused),
        (counts(by=(Encoding(name="income"),)), errors.Refused),
        (counts(label=Encoding(name="income", levels=("1000",))), errors.Refused),
        (Profile(rho=0.01, levels=("income",)), errors.Refused),
        (counts(0.11), errors.BudgetSpent),
        (counts(0), errors.InvalidRequest),
        (counts(1e-40), errors.InvalidRequest),
        (counts(5e-324), errors.InvalidRequest),
        (Moments(rho=0.01, panels=((Encoding(name="region"),) * 1500,)), errors.LimitExceeded),
    ],
)
def test_a_refused_query_costs_nothing_and_leaves_its_number_free(site, query, error):
    caller = site.start()
    caller.admit(columns=("REGION", "defaulted"), rho=0.1)
    with pytest.raises(error):
        caller.ask(query)
    assert spent(site) == 0
    assert caller.ask(counts(0.1)).values[0, :, 0] == pytest.approx([1500, 500], abs=30)


def test_a_column_that_is_not_on_offer_cannot_be_told_from_one_that_does_not_exist(site):
    site.configure('columns = ["region", "defaulted"]')
    caller = site.start()
    hidden, absent = (caller.raw(caller.plan(columns=(name,))) for name in ("income", "salary"))
    assert hidden.replace(b"income", b"salary") == absent


def test_queries_need_an_open_study(site):
    caller = site.start()
    with pytest.raises(errors.Conflict, match="not known"):
        caller.ask(counts())
    caller.spend(0.01)
    with pytest.raises(errors.Conflict, match="closed"):
        caller.ask(counts(), number=1)


def test_shares_that_round_up_are_served_without_overspending(site):
    caller = site.start()
    caller.admit(rho=0.1)
    share = 0.1 / 7 * (1 + 1e-12)
    releases = [caller.ask(counts(share), number=number) for number in range(7)]
    assert sum(Fraction(release.cost.rho) for release in releases) <= Fraction(0.1)
    assert releases[-1].scale > releases[0].scale
    with pytest.raises(errors.BudgetSpent):
        caller.ask(counts(1e-15), number=7)


def test_a_lifetime_pays_for_eight_studies_and_their_deltas(site):
    caller, delta = site.start(), 0
    for study in "abcdefgh":
        plan = caller.admit(study)
        delta += caller.ask(Profile(rho=plan.rho, levels=("region",)), study).cost.delta
    with pytest.raises(errors.BudgetSpent):
        caller.admit("i")
    rest = caller.offer().remaining_rho
    caller.admit("i", rho=rest)
    delta += caller.ask(Profile(rho=rest, levels=("region",)), "i").cost.delta
    assert delta == pytest.approx(THRESHOLD_SHARE * 1e-8, rel=1e-12, abs=0)
    assert 9.999 < admin.budget(site.config)[0].spent_epsilon <= 10


def test_raising_the_lifetime_budget_does_not_raise_its_delta(site):
    delta = 0
    for epsilon in 1, 3:
        site.configure(f"lifetime_epsilon = {epsilon}")
        caller, study = site.start(), str(epsilon)
        rho = 0.9 * caller.offer().remaining_rho
        caller.admit(study, rho=rho)
        delta += caller.ask(Profile(rho=rho, levels=("region",)), study).cost.delta
    assert 0 < delta <= THRESHOLD_SHARE * 1e-8


def test_a_lowered_budget_binds_an_open_study(site):
    site.start().admit()
    site.configure("study_epsilon = 0.5")
    with pytest.raises(errors.BudgetSpent):
        site.start().ask(counts(0.1))


def test_open_studies_and_their_queries_are_limited(site, monkeypatch):
    monkeypatch.setattr(policy, "MAX_OPEN_STUDIES", 1)
    monkeypatch.setattr(policy, "MAX_QUERIES", 1)
    caller = site.start()
    caller.admit()
    with pytest.raises(errors.RateLimited):
        caller.admit("another")
    first = caller.raw(counts())
    with pytest.raises(errors.LimitExceeded):
        caller.ask(counts(), number=1)
    assert caller.raw(counts()) == first
    caller.ask(Close())
    caller.admit("another")


def test_a_running_peer_takes_up_a_new_snapshot_and_keeps_its_ledger(site):
    caller = site.start()
    caller.admit()
    first = caller.raw(counts())
    site.write_rows(ROWS * 2)
    admin.publish(site.config, "loans")
    with pytest.raises(errors.SnapshotChanged):
        caller.ask(counts(), number=1)
    assert caller.raw(counts()) == first
    assert spent(site) == 0.01
    caller.admit("new")
    assert caller.ask(counts(0.1), "new").values[0, :, 0] == pytest.approx([3000, 1000], abs=30)


def test_publishing_under_a_query_ends_it_by_name(site, monkeypatch):
    compute = Engine.compute

    def overtaken(*arguments, **options):
        admin.publish(site.config, "loans")
        return compute(*arguments, **options)

    caller = site.start()
    caller.admit()
    monkeypatch.setattr(Engine, "compute", overtaken)
    with pytest.raises(errors.SnapshotChanged):
        caller.ask(counts())


def test_a_peer_with_an_old_config_does_not_undo_what_was_published(site):
    stale = site.start()
    site.configure('columns = ["region", "defaulted"]')
    admin.publish(site.config, "loans")
    with pytest.raises(errors.PeerUnavailable, match="restart"):
        stale.offer()
    assert "income" not in site.start().offer().columns


def test_an_exact_study_runs_only_the_plan_that_its_owner_approved(site):
    site.configure("allow_exact = true")
    caller = site.start()
    plan = caller.plan(exact=True, columns=("region", "defaulted"))
    for _ in range(2):
        with pytest.raises(errors.ApprovalNeeded, match="suffice peer approve s"):
            caller.ask(plan)
    with pytest.raises(errors.Conflict):
        caller.ask(counts())
    assert admin.pending(site.config) == {"s": plan}
    admin.approve(site.config, "s")
    with pytest.raises(errors.Conflict, match="another plan"):
        caller.admit(exact=True)
    with pytest.raises(errors.ApprovalNeeded):
        caller.ask(plan, "again")
    assert caller.ask(plan) == Done()
    release = caller.ask(counts())
    assert (release.values[0, :, 0].tolist(), release.scale, spent(site)) == ([1500, 500], 0, 0)
    site.configure("allow_exact = false")
    with pytest.raises(errors.Refused, match="allow_exact"):
        site.start().ask(counts(), number=1)


@pytest.mark.parametrize("state", ["rejected", "withdrawn"])
def test_a_study_that_was_turned_down_or_withdrawn_cannot_come_back(site, state):
    site.configure("allow_exact = true")
    caller = site.start()
    plan = caller.plan(exact=True)
    caller.raw(plan)
    if state == "rejected":
        admin.reject(site.config, "s")
    caller.ask(Close())
    with pytest.raises(errors.Refused, match=state):
        caller.ask(plan)
    with pytest.raises(errors.Conflict):
        admin.approve(site.config, "s")
    with pytest.raises(errors.Conflict):
        caller.ask(counts())


def test_an_owner_can_stop_a_running_study(site):
    caller = site.start()
    caller.admit()
    caller.ask(counts())
    admin.reject(site.config, "s")
    with pytest.raises(errors.Conflict, match="rejected"):
        caller.ask(counts(), number=1)
    report = admin.budget(site.config)[0]
    assert (report.spent_rho, report.reserved_rho) == (0.01, 0)


@pytest.mark.parametrize("kind", [ValueError, errors.UnreadableTable])
def test_an_exceptions_text_reaches_neither_the_wire_nor_the_log(site, monkeypatch, caplog, kind):
    def fail(*_, **__):
        raise kind(f"cannot read {ROWS[0]}")

    monkeypatch.setattr(Engine, "compute", fail)
    caplog.set_level(logging.DEBUG)
    caller = site.start()
    caller.admit()
    with pytest.raises(errors.SufficeError, match="the peer failed"):
        caller.ask(counts())
    assert kind.__name__ in caplog.text
    assert "North" not in caplog.text
    assert b"North" not in caller.received[-1]


def test_a_peers_paths_stay_with_its_owner(site):
    caller = site.start()
    shutil.rmtree(site.folder / "state")
    with pytest.raises(errors.StoreUnavailable):
        caller.offer()
    assert str(site.folder).encode() not in caller.received[-1]
