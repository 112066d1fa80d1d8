"""The one way out of a peer: policy, charge, compute, add noise, store, send.

The charge is on disk before a row is read, and the answer is on disk before it is sent. So after a
crash at any point, a repeated request either finds the stored bytes or draws noise for a charge
whose first draw nobody ever saw.
"""

import hashlib
import logging
import math
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from suffice_common.audit import Details
from suffice_common.errors import (
    ApprovalNeeded,
    Conflict,
    InvalidRequest,
    NotFound,
    PeerPaused,
    PeerUnavailable,
    RateLimited,
    Refused,
    StoreUnavailable,
    SufficeError,
)
from suffice_common.privacy import Cost
from suffice_common.protocol import (
    Admit,
    Close,
    DatasetOffer,
    Describe,
    Done,
    Offer,
    Release,
    Request,
)
from suffice_common.queries import Query
from suffice_common.study import Study
from suffice_common.wire.codec import decode_request, encode_answer
from suffice_peer.config import PeerConfig
from suffice_peer.datasets import Datasets, Published
from suffice_peer.gate import policy, quota, terms, timing
from suffice_peer.gate.accounts import open_accounts
from suffice_peer.gate.ledger import COORDINATOR, Balance, Books, Charge, Entry, Ledger, State
from suffice_peer.gate.noise import Noise, calibrate

MAX_COMPUTING = 4  # queries at once; more would add memory and, on most machines, no speed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Paid:
    """A query that has been charged, with all that is needed to answer it."""

    query: Query
    snapshot: Published
    study: Study
    noise: Noise | None
    """None in an exact study."""

    def release(self) -> Release:
        study, engine = self.study, self.snapshot.engine
        compute = partial(engine.compute, self.query, holdout=study.holdout, seed=study.seed)
        if self.noise is None:
            sums = compute(exact=True)
            return Release(sums.values, sums.unit, scale=0.0, levels=sums.levels)
        with timing.coarse():
            return self.noise.add(compute(exact=False))


class Gate:
    """Answers a coordinator. Safe to share between threads, and beside other processes."""

    def __init__(self, config: PeerConfig) -> None:
        self._config = config
        self._ledger = Ledger(config)
        with self._ledger.books() as books:
            open_accounts(books, config)
        self._datasets = Datasets(config)
        self._computing = threading.Semaphore(MAX_COMPUTING)
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._turns_lock = threading.Lock()
        self.notes = self._datasets.notes
        """For the owner's terminal only: they may describe rows."""
        for witness in self._ledger.database.unwitnessed:
            log.warning(
                "cannot write %s, so the loss of %s would go unnoticed and reset the budget. "
                "Keep that folder on durable storage.",
                witness,
                config.state,
            )

    def answer(self, request: bytes) -> bytes:
        """The bytes to send back, which may be a refusal. It never raises."""
        try:
            with _sealed(but=(SufficeError,)):
                return self._dispatch(decode_request(request))
        except StoreUnavailable as error:
            log.error("%s", error)
            return encode_answer(StoreUnavailable("the ledger is unavailable. Tell the owner."))
        except SufficeError as error:
            log.debug("refused a request: %s", error.code)
            return encode_answer(error)

    def _dispatch(self, request: Request) -> bytes:
        ask = request.ask
        if isinstance(ask, Describe):
            return encode_answer(self._describe())
        if not request.study:
            raise InvalidRequest('the request needs a "study" ID.')
        if isinstance(ask, Admit):
            return encode_answer(self._admit(request.study, ask))
        if isinstance(ask, Close):
            return encode_answer(self._close(request.study))
        # A repeat waits for the first to finish, rather than doing its work again.
        with self._turns_lock:
            turn = self._turns.setdefault(request.id, threading.Lock())
        with turn:
            return self._query(request, ask)

    @contextmanager
    def _unless_paused(self) -> Iterator[Books]:
        with self._ledger.books() as books:
            if books.paused():
                raise PeerPaused("its owner has paused it. Ask them to resume it.")
            yield books

    def _describe(self) -> Offer:
        with self._unless_paused() as books:
            balances = {name: books.balance(name) for name in self._config.datasets}
        offers = (self._offer(name, self._snapshot(name), held) for name, held in balances.items())
        return Offer(datasets=tuple(offers))

    def _snapshot(self, dataset: str) -> Published:
        if dataset not in self._config.datasets:
            names = ", ".join(self._config.datasets)
            raise NotFound(f'no dataset "{dataset}" is on offer. Use one of: {names}.')
        with _sealed():
            snapshot = self._datasets.current(dataset)
        if snapshot is None:
            raise PeerUnavailable(
                f'the peer has new settings for dataset "{dataset}". Its owner must restart it.'
            )
        return snapshot

    def _offer(self, name: str, snapshot: Published, balance: Balance) -> DatasetOffer:
        dataset = self._config.datasets[name]
        return DatasetOffer(
            name=name,
            snapshot=snapshot.id,
            columns=snapshot.columns,
            rows_per_person=snapshot.rows_per_person,
            delta=dataset.delta,
            study_rho=dataset.study_rho,
            remaining_rho=policy.remaining(dataset, balance),
            allows_exact=dataset.allow_exact,
        )

    def _admit(self, study: str, plan: Admit) -> Done:
        with self._unless_paused() as books:
            entry = books.entry(study)
            if entry and entry.digest != plan.digest():
                raise Conflict(f'study "{study}" has another plan here. Use a new ID.')
            if entry is None or entry.state in (State.APPROVED, State.EXPIRED):
                state = self._enter(books, study, plan, entry)
            else:
                state = entry.state
        if state is State.PENDING:
            raise ApprovalNeeded(
                f'the owner of "{self._config.name}" must run `suffice peer approve {study}`.'
            )
        if state in (State.REJECTED, State.WITHDRAWN):
            raise Refused(f'study "{study}" was {state}. Talk to the owner, then start another.')
        return Done()

    def _enter(self, books: Books, study: str, plan: Admit, entry: Entry | None) -> State:
        """Open a study, or put it before the owner."""
        offer = self._offer(plan.dataset, self._snapshot(plan.dataset), books.balance(plan.dataset))
        policy.check_plan(plan, self._config.name, offer)
        dataset = self._config.datasets[plan.dataset]
        terms.check_terms(plan, self._config.name, dataset)
        state = State.PENDING if entry is None and terms.needs_owner(plan, dataset) else State.OPEN
        if books.count(state) >= policy.MAX_OPEN_STUDIES:
            raise RateLimited(
                f"{policy.MAX_OPEN_STUDIES} studies are {state} here. Finish or cancel some first."
            )
        if entry is None:
            quota.check_study(books, plan, self._config)
            rho = policy.reservation(0.0 if plan.study.exact else plan.rho, offer)
            books.add(study, plan, state, rho)
        else:
            policy.reservation(float(entry.unspent), offer)
            books.move(study, state)
        asked: Details = {"dataset": plan.dataset, "plan": plan.digest(), "exact": plan.study.exact}
        _note(books, study, state, asked)
        return state

    def _close(self, study: str) -> Done:
        with self._ledger.books() as books:
            entry = books.entry(study)
            if entry and entry.state in (State.OPEN, State.EXPIRED):
                books.move(study, State.CLOSED)
                _note(books, study, State.CLOSED)
            elif entry and entry.state in (State.PENDING, State.APPROVED):
                books.move(study, State.WITHDRAWN)
                _note(books, study, State.WITHDRAWN)
        return Done()

    def _query(self, request: Request, query: Query) -> bytes:
        digest = hashlib.sha256(query.model_dump_json().encode()).hexdigest()
        with self._unless_paused() as books:
            entry = books.entry(request.study)
            if entry is None:
                raise Conflict(f'study "{request.study}" is not known here. Admit it first.')
            charge = next((c for c in entry.charges if c.number == request.number), None)
            if charge and charge.digest != digest:
                raise Conflict(f"request {request.id} was another query. Use a new number.")
            if stored := books.answer(request):
                return stored
            paid = self._price(books, entry, query, charge)
            if charge is None:
                cost = paid.noise.cost if paid.noise else Cost()
                size = math.prod(query.shape)
                books.charge(entry.id, Charge(request.number, digest, query.kind, size, cost))
        try:
            with self._computing, _cluster_sealed(), _sealed(but=(PeerUnavailable,)):
                answer = encode_answer(paid.release())
        except SufficeError:
            # Publishing deletes the old snapshot, even from under a query.
            policy.check_snapshot(entry.dataset, paid.snapshot.id, self._snapshot(entry.dataset).id)
            raise
        # A pause holds back even what was computed before it. The charge waits for the repeat.
        with self._unless_paused() as books:
            return books.store(request, answer)

    def _price(self, books: Books, entry: Entry, query: Query, charge: Charge | None) -> _Paid:
        """Apply the policy. `charge` is what the query paid before a crash, if it did."""
        plan, balance = books.plan(entry.id), books.balance(entry.dataset)
        policy.check_query(query, plan, entry)
        snapshot = self._snapshot(plan.dataset)
        policy.check_plan(plan, self._config.name, self._offer(plan.dataset, snapshot, balance))
        dataset = self._config.datasets[plan.dataset]
        terms.check_terms(plan, self._config.name, dataset)
        if charge is None:
            policy.check_room(query, entry)
            quota.check_query(books, query, self._config)
        if plan.study.exact:
            return _Paid(query, snapshot, plan.study, noise=None)
        cost = charge.cost if charge else policy.price(query, entry, dataset, balance)
        noise = calibrate(query, snapshot.rows_per_person, cost)
        return _Paid(query, snapshot, plan.study, noise)


def _note(books: Books, study: str, state: State, details: Details | None = None) -> None:
    books.record(COORDINATOR, f"study.{state}", study, details)
    log.info("study %s is %s", study, state, extra={"study": study})


@contextmanager
def _cluster_sealed() -> Iterator[None]:
    """The coordinator learns that it may retry. The cause and the address are for the owner."""
    try:
        yield
    except PeerUnavailable as error:
        log.error("%s", error)
        raise PeerUnavailable(
            "its Dask cluster is unavailable. Ask its owner to run `suffice doctor`."
        ) from None


@contextmanager
def _sealed(but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Replace a failure with one that says nothing, since an exception's text may quote a row.

    Logs are often shipped elsewhere, so even the log gets only the type and the place.
    """
    try:
        yield
    except but:
        raise
    except Exception as error:
        place = "".join(traceback.format_tb(error.__traceback__))
        log.error("a request failed with %s at:\n%s", type(error).__name__, place)
        raise SufficeError("the peer failed. Ask its owner to look at its log.") from error
