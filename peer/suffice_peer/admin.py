"""What an owner does to a peer. All of it works whether or not the peer is running."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from suffice_common.audit import local_actor
from suffice_common.errors import Conflict, NotFound, suggest
from suffice_common.privacy import THRESHOLD_SHARE, Cost, epsilon_of
from suffice_common.protocol import Admit
from suffice_common.schema import Document
from suffice_peer.config import DatasetConfig, PeerConfig
from suffice_peer.gate import policy
from suffice_peer.gate.accounts import open_accounts
from suffice_peer.gate.ledger import Books, Entry, Ledger, State
from suffice_peer.sources import snapshot

PAGE = 5_000  # audit records read at a time, so that an export never holds up the gate


class StudyReport(Document):
    id: str
    asked_at: datetime
    state: State
    label: str
    peers: tuple[str, ...]
    columns: tuple[str, ...]
    exact: bool
    rho: float
    epsilon: float | None
    """None for an exact study, which no epsilon bounds."""
    releases: int
    values: int
    renewed_at: datetime | None
    """Since when the study no longer counts against the budget."""


class BudgetReport(Document):
    dataset: str
    delta: float
    study_epsilon: float
    lifetime_epsilon: float
    spent_epsilon: float
    lifetime_rho: float
    spent_rho: float
    reserved_rho: float
    remaining_rho: float
    studies_left: int
    """How many more can spend all that one study may."""
    studies: tuple[StudyReport, ...]


def budget(config: PeerConfig) -> list[BudgetReport]:
    with _books(config) as books:
        return [_budget(books, name, dataset) for name, dataset in config.datasets.items()]


def pending(config: PeerConfig) -> dict[str, Admit]:
    """The plans that await approval, by study ID, oldest first."""
    with _books(config) as books:
        return {entry.id: books.plan(entry.id) for entry in books.in_state(State.PENDING)}


def approve(config: PeerConfig, study_id: str) -> None:
    """Approve the plan that is recorded under this ID. No other plan can ever take that ID."""
    with _books(config) as books:
        entry = _entry(books, study_id)
        if entry.state is State.PENDING:
            books.move(study_id, State.APPROVED)
            books.record(_owner(), "study.approved", study_id, {"plan": entry.digest})
        elif entry.state not in (State.APPROVED, State.OPEN):
            raise Conflict(f'study "{study_id}" is {entry.state}. Ask the analyst for a new one.')


def reject(config: PeerConfig, study_id: str) -> None:
    """Turn a study down, or stop one that is running. What it has spent stays spent."""
    with _books(config) as books:
        if _entry(books, study_id).state is State.CLOSED:
            raise Conflict(f'study "{study_id}" is over, so there is nothing left to stop.')
        books.move(study_id, State.REJECTED)
        books.record(_owner(), "study.rejected", study_id)


def set_paused(config: PeerConfig, paused: bool) -> None:
    """A paused peer sends nothing but that it is paused, also after a restart."""
    with _books(config) as books:
        books.set_paused(paused)
        books.record(_owner(), "peer.paused" if paused else "peer.resumed")


def is_paused(config: PeerConfig) -> bool:
    with _books(config) as books:
        return books.paused()


def audit_lines(config: PeerConfig) -> Iterator[str]:
    """The audit log, oldest first, as lines of JSON."""
    ledger, after = Ledger(config), 0
    while True:
        with ledger.books() as books:
            page = books.audit_lines(after, PAGE)
        if not page:
            return
        after = page[-1][0]
        yield from (line for _, line in page)


def publish(config: PeerConfig, dataset: str) -> tuple[str, ...]:
    """Read the source again. Returns the notes on it, which are for the owner only."""
    with _books(config):
        pass  # a peer that may not serve does not publish either
    published = snapshot.publish(config.datasets[dataset], config.snapshot_folder(dataset))
    with _books(config) as books:
        books.record(_owner(), "dataset.published", dataset, {"snapshot": published.id})
    return published.notes


def notes(config: PeerConfig) -> list[str]:
    """What the peer noticed in the published tables. For the owner only."""
    found: list[str] = []
    for name, dataset in config.datasets.items():
        stored = snapshot.stored_snapshot(dataset, config.snapshot_folder(name))
        absent = f'"{name}" is not published with these settings. Run `suffice peer publish`.'
        found += stored.notes if stored else [absent]
    return found


def renew(config: PeerConfig, dataset: str) -> None:
    """Give the dataset its lifetime budget again. The ledger keeps the record of the old one."""
    with _books(config, declared_new=dataset) as books:
        books.renew(dataset)
        books.record(_owner(), "budget.renewed", dataset)


def _owner() -> str:
    return local_actor("owner")


@contextmanager
def _books(config: PeerConfig, declared_new: str | None = None) -> Iterator[Books]:
    with Ledger(config).books() as books:
        open_accounts(books, config, declared_new)
        yield books


def _entry(books: Books, study_id: str) -> Entry:
    if entry := books.entry(study_id):
        return entry
    hint = suggest(study_id, (each.id for each in books.in_state(State.PENDING)))
    raise NotFound(f'no study "{study_id}" has asked this peer. See `suffice peer pending`.{hint}')


def _budget(books: Books, name: str, dataset: DatasetConfig) -> BudgetReport:
    balance = books.balance(name)
    remaining = policy.remaining(dataset, balance)
    return BudgetReport(
        dataset=name,
        delta=dataset.delta,
        study_epsilon=min(dataset.study_epsilon, dataset.lifetime_epsilon),
        lifetime_epsilon=dataset.lifetime_epsilon,
        spent_epsilon=epsilon(float(balance.spent), dataset),
        lifetime_rho=dataset.lifetime_rho,
        spent_rho=float(balance.spent),
        reserved_rho=float(balance.reserved),
        remaining_rho=remaining,
        studies_left=int(remaining / dataset.study_rho + policy.ROUNDING),
        studies=tuple(_study(e, books.plan(e.id), dataset) for e in books.history(name)),
    )


def _study(entry: Entry, plan: Admit, dataset: DatasetConfig) -> StudyReport:
    return StudyReport(
        id=entry.id,
        asked_at=datetime.fromtimestamp(entry.asked_at, UTC),
        state=entry.state,
        label=plan.study.label,
        peers=plan.study.peers,
        columns=plan.columns,
        exact=plan.study.exact,
        rho=float(entry.spent),
        epsilon=None if plan.study.exact else epsilon(float(entry.spent), dataset),
        releases=len(entry.charges),
        values=sum(charge.size for charge in entry.charges),
        renewed_at=datetime.fromtimestamp(entry.renewed_at, UTC) if entry.renewed_at else None,
    )


def epsilon(rho: float, dataset: DatasetConfig) -> float:
    """Priced as the budgets are, with the thresholds' whole share of delta set aside."""
    return epsilon_of(Cost(rho=rho, delta=THRESHOLD_SHARE * dataset.delta), dataset.delta)
