"""The ledger: which studies were admitted, what each query was charged, and the bytes that left.

It records and adds up; `policy` decides. Charges, answers and the audit log are only ever
appended.
"""

import hashlib
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction

from suffice_common import audit
from suffice_common.privacy import Cost
from suffice_common.protocol import Admit, Request
from suffice_peer.config import PeerConfig
from suffice_peer.gate.database import Database

# A running study asks something every few minutes. A day outlasts a night's outage, and a study
# that comes back later is admitted again if its budget is still there.
IDLE_SECONDS = 24 * 3600
APPROVAL_SECONDS = 14 * 24 * 3600  # an owner may be on holiday
COORDINATOR = "coordinator"  # as an actor in the audit log


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    """Closed or abandoned before it was admitted."""
    OPEN = "open"
    EXPIRED = "expired"
    CLOSED = "closed"


@dataclass(frozen=True)
class Charge:
    number: int
    digest: str
    kind: str
    size: int
    """How many sums the query asked for."""
    cost: Cost


@dataclass(frozen=True)
class Entry:
    """One study. Its sums are fractions, so that rounding can never lose a part of a charge."""

    id: str
    dataset: str
    state: State
    rho: float
    """What was reserved at admission."""
    asked_at: float
    renewed_at: float | None
    """When the owner wrote off the study's spending."""
    digest: str
    charges: tuple[Charge, ...]

    @property
    def spent(self) -> Fraction:
        return _exact_sum(charge.cost.rho for charge in self.charges)

    @property
    def unspent(self) -> Fraction:
        return Fraction(self.rho) - self.spent

    @property
    def delta(self) -> Fraction:
        return _exact_sum(charge.cost.delta for charge in self.charges)


def _exact_sum(amounts: Iterable[float]) -> Fraction:
    """A float's denominator is a power of two, so the greatest serves for all."""
    ratios = [amount.as_integer_ratio() for amount in amounts]
    common = max((below for _, below in ratios), default=1)
    return Fraction(sum(above * (common // below) for above, below in ratios), common)


@dataclass(frozen=True)
class Balance:
    """What counts against a dataset's lifetime budget."""

    spent: Fraction
    reserved: Fraction
    delta: Fraction


@dataclass(frozen=True)
class Volume:
    """How many studies or queries were recorded, and their size in bytes or sums."""

    count: int
    size: int


_ACCOUNT = """'name:' || dataset IN (SELECT alias FROM aliases WHERE account =
    (SELECT account FROM aliases WHERE alias = 'name:' || ?))"""


class Books:
    """The ledger within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def entry(self, study: str) -> Entry | None:
        return next(iter(self._entries("id = ?", study)), None)

    def in_state(self, state: State) -> list[Entry]:
        return self._entries("state = ?", state)

    def count(self, state: State) -> int:
        query = "SELECT count(*) FROM studies WHERE state = ?"
        return int(self._execute(query, (state,)).fetchone()[0])

    def history(self, dataset: str) -> list[Entry]:
        """The studies of the dataset, and of all that share its account."""
        return self._entries(_ACCOUNT, dataset)

    def balance(self, dataset: str) -> Balance:
        entries = self._entries(f"rho > 0 AND renewed_at IS NULL AND {_ACCOUNT}", dataset)
        return Balance(
            spent=sum((each.spent for each in entries), Fraction()),
            reserved=sum((e.unspent for e in entries if e.state is State.OPEN), Fraction()),
            delta=sum((each.delta for each in entries), Fraction()),
        )

    def plan(self, study: str) -> Admit:
        (plan,) = self._execute("SELECT plan FROM studies WHERE id = ?", (study,)).fetchone()
        return Admit.model_validate_json(plan)

    def add(self, study: str, plan: Admit, state: State, rho: float) -> None:
        now = time.time()
        self._execute(
            "INSERT INTO studies VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            (study, plan.dataset, state, rho, now, now, plan.digest(), plan.model_dump_json()),
        )

    def move(self, study: str, state: State) -> None:
        """Set the study's state, and count it as active."""
        self._execute(
            "UPDATE studies SET state = ?, active_at = ? WHERE id = ?", (state, time.time(), study)
        )

    def charge(self, study: str, charge: Charge) -> None:
        what = charge.number, charge.digest, charge.kind, charge.size
        self._execute(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (study, *what, charge.cost.rho, charge.cost.delta, time.time()),
        )
        self.move(study, State.OPEN)
        paid: audit.Details = {
            "number": charge.number,
            "kind": charge.kind,
            "sums": charge.size,
            "rho": repr(charge.cost.rho),
        }
        self.record(COORDINATOR, "query.charged", study, paid)

    def answer(self, request: Request) -> bytes | None:
        row = self._execute(
            "SELECT bytes FROM answers WHERE study = ? AND number = ?",
            (request.study, request.number),
        ).fetchone()
        return row[0] if row else None

    def store(self, request: Request, answer: bytes) -> bytes:
        """The bytes to send: these, unless another process stored its own draw first."""
        if stored := self.answer(request):
            return stored
        self._execute(
            "INSERT INTO answers VALUES (?, ?, ?)", (request.study, request.number, answer)
        )
        sent: audit.Details = {
            "number": request.number,
            "sha256": hashlib.sha256(answer).hexdigest(),
        }
        self.record(COORDINATOR, "query.released", request.study, sent)
        return answer

    def record(
        self, actor: str, action: str, subject: str = "", details: audit.Details | None = None
    ) -> None:
        """Append to the audit log. It is exported, so nothing in it may describe a row."""
        last = self._execute("SELECT line FROM audit ORDER BY number DESC LIMIT 1").fetchone()
        row = audit.following(last and last[0], actor, action, subject, details or {})
        self._execute("INSERT INTO audit VALUES (?, ?)", row)

    def audit_lines(self, after: int, limit: int) -> list[tuple[int, str]]:
        query = "SELECT number, line FROM audit WHERE number > ? ORDER BY number LIMIT ?"
        return self._execute(query, (after, limit)).fetchall()

    def paused(self) -> bool:
        return bool(self._execute("SELECT paused FROM ledger").fetchone()[0])

    def set_paused(self, paused: bool) -> None:
        self._execute("UPDATE ledger SET paused = ?", (paused,))

    def plans_since(self, start: float) -> Volume:
        size = "total(length(CAST(plan AS BLOB)))"
        return self._volume(f"SELECT count(*), {size} FROM studies WHERE asked_at > ?", start)

    def charges_since(self, start: float) -> Volume:
        return self._volume("SELECT count(*), total(size) FROM charges WHERE charged_at > ?", start)

    def expire(self) -> None:
        """Let go of studies that their coordinator abandoned."""
        for old, new, patience in (
            (State.OPEN, State.EXPIRED, IDLE_SECONDS),
            (State.PENDING, State.WITHDRAWN, APPROVAL_SECONDS),
            (State.APPROVED, State.WITHDRAWN, APPROVAL_SECONDS),
        ):
            self._execute(
                "UPDATE studies SET state = ? WHERE state = ? AND active_at < ?",
                (new, old, time.time() - patience),
            )

    def renew(self, dataset: str) -> None:
        """Write off the spending of studies that are over. Open ones go on counting in full."""
        self._execute(
            f"UPDATE studies SET state = ? WHERE state = ? AND {_ACCOUNT}",
            (State.CLOSED, State.EXPIRED, dataset),
        )
        self._execute(
            "UPDATE studies SET renewed_at = ? "
            f"WHERE state IN (?, ?) AND renewed_at IS NULL AND {_ACCOUNT}",
            (time.time(), State.CLOSED, State.REJECTED, dataset),
        )

    def accounts(self) -> dict[str, str]:
        """The account of each alias."""
        return dict(self._execute("SELECT alias, account FROM aliases"))

    def unite(self, aliases: Collection[str]) -> None:
        """From now on, these aliases and all that they have met share one account."""
        known = self.accounts()
        accounts = {known.get(alias, alias) for alias in aliases}
        for alias in {*aliases, *(alias for alias in known if known[alias] in accounts)}:
            if known.get(alias) != min(accounts):
                self._execute("REPLACE INTO aliases VALUES (?, ?)", (alias, min(accounts)))

    def _volume(self, query: str, start: float) -> Volume:
        return Volume(*map(int, self._execute(query, (start,)).fetchone()))

    def _entries(self, condition: str, value: str) -> list[Entry]:
        rows = self._execute(
            "SELECT id, dataset, state, rho, asked_at, renewed_at, digest "
            f"FROM studies WHERE {condition} ORDER BY rowid",
            (value,),
        ).fetchall()
        return [
            Entry(study, dataset, State(state), rho, asked, renewed, digest, self._charges(study))
            for study, dataset, state, rho, asked, renewed, digest in rows
        ]

    def _charges(self, study: str) -> tuple[Charge, ...]:
        rows = self._execute(
            "SELECT number, digest, kind, size, rho, delta FROM charges WHERE study = ?", (study,)
        )
        return tuple(
            Charge(number, digest, kind, size, Cost(rho=rho, delta=delta))
            for number, digest, kind, size, rho, delta in rows
        )


class Ledger:
    def __init__(self, config: PeerConfig) -> None:
        # The witness beside the peer's key outlives the loss of the whole state folder.
        witnesses = [config.state / "ledger.id", config.tls / "ledger.id"]
        self.database = Database(config.state / "ledger.sqlite", witnesses)

    @contextmanager
    def books(self) -> Iterator[Books]:
        with self.database.transaction() as connection:
            books = Books(connection)
            books.expire()
            yield books
