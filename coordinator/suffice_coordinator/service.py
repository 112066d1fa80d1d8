"""Everything that a user can ask of a coordinator. The REST API is one client of this."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from suffice_common.errors import Conflict, NotFound, RateLimited, suggest
from suffice_common.model import ModelFile
from suffice_common.study import Refit, Study
from suffice_coordinator.access import LOCAL
from suffice_coordinator.administration import Administration
from suffice_coordinator.config import LEASE
from suffice_coordinator.links.link import Link
from suffice_coordinator.methods import released, train
from suffice_coordinator.methods.forecast import Forecast, forecast
from suffice_coordinator.methods.plan import Plan, plan_study
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.peers import Peers
from suffice_coordinator.predictions import Cases, Predictions, predict
from suffice_coordinator.runner.conversation import answered
from suffice_coordinator.runner.scheduler import Scheduler
from suffice_coordinator.status import Load, PeerStatus, State, StudyStatus
from suffice_coordinator.store import Store

if TYPE_CHECKING:
    from suffice_coordinator.hub import Hub

MAX_UNFINISHED = 50  # studies; each holds a thread here, and a peer keeps at most 64 open
CACHED_MODELS = 32  # parsing a model takes longer than one prediction
POLL_SECONDS = 0.2  # between reads of a study that this process is not running
CANCEL_SECONDS = 5.0  # a cancellation waits this long for the unspent budget to return
# Warnings that a refit keeps.
OF_LABELS = "rare_classes", "rows_left_out", "class_may_mean_missing", "no_signal"
OF_PEERS_TOGETHER = ("class_absent_at_peer",)


class Service:
    """`by` is the actor for the audit log. Whoever calls checks the role first."""

    def __init__(
        self, store: Store, peers: Peers, scheduler: Scheduler, admin: Administration
    ) -> None:
        self.admin = admin
        self.tokens = store.tokens
        self._store = store
        self._peers = peers
        self._scheduler = scheduler
        self._model = lru_cache(CACHED_MODELS)(store.studies.model)

    def ping(self) -> None:
        """Raise unless the database answers."""
        self._store.database.ping()

    def load(self) -> Load:
        return Load(
            studies=self._store.studies.counts(),
            unsettled=len(self._store.studies.unsettled()),
            connected=self._peers.connected,
            connections=self._store.database.connections,
        )

    def peers(self) -> list[PeerStatus]:
        return self._peers.statuses()

    def peer(self, name: str) -> PeerStatus:
        if name not in self._peers.names:
            raise NotFound(f'there is no peer "{name}".{suggest(name, self._peers.names)}')
        return self._peers.status(name)

    def check(self, study: Study) -> Forecast:
        """What the study would cost. Spends nothing, and fails as `create` would."""
        return forecast(plan_study(study, self._peers.offers(study.peers)))

    def create(
        self, study: Study, idempotency_key: str | None = None, *, by: str = LOCAL
    ) -> StudyStatus:
        """Start a study. Repeated with the same key, it returns the first and starts nothing."""
        status = self._store.studies.with_key(idempotency_key) if idempotency_key else None
        status = status or self._start(study, idempotency_key, by)
        if status.study != study:
            raise Conflict(
                f'that idempotency key belongs to study "{status.id}", which differs from this '
                "one. Use a new key."
            )
        return status

    def study(self, study_id: str, wait: float = 0.0) -> StudyStatus:
        """The study's status, as soon as it has finished or `wait` seconds have passed."""
        deadline = time.monotonic() + wait
        while True:
            running_here = self._scheduler.join(study_id, max(deadline - time.monotonic(), 0))
            status = self._store.studies.get(study_id)
            left = deadline - time.monotonic()
            if status.finished or left <= 0:
                return status
            if not running_here:
                time.sleep(min(left, POLL_SECONDS))

    def studies(
        self, limit: int = 100, before: str | None = None, state: State | None = None
    ) -> list[StudyStatus]:
        """Newest first. For the next page, give the last ID of this one as `before`."""
        return self._store.studies.newest(limit, before, state)

    def cancel(self, study_id: str, *, by: str = LOCAL) -> StudyStatus:
        """Stop a study and return its unspent budget. What it has spent stays spent."""
        self._store.studies.get(study_id)
        self._store.studies.cancel(study_id, by)
        self._scheduler.halt(study_id)
        status = self.study(study_id, CANCEL_SECONDS)
        if status.state is not State.CANCELLED:
            raise Conflict(f'study "{study_id}" has {status.state}, so there is nothing to cancel.')
        return status

    def delete(self, study_id: str, *, by: str = LOCAL) -> None:
        """Forget a study, its releases and its model. What it spent stays in the peers' ledgers."""
        if not self._store.studies.get(study_id).finished:
            raise Conflict(f'study "{study_id}" has not finished. Cancel it first.')
        self._scheduler.join(study_id, CANCEL_SECONDS)
        self._store.studies.delete(study_id, by)
        self._model.cache_clear()

    def model(self, study_id: str) -> ModelFile:
        return self._model(self._succeeded(study_id).id)

    def predict(self, study_id: str, cases: Cases) -> Predictions:
        return predict(self.model(study_id), cases)

    def refit(self, study_id: str, changes: Refit, *, by: str = LOCAL) -> StudyStatus:
        """A new study, solved from this one's releases. It costs no privacy and needs no peer."""
        source = self._succeeded(study_id)
        if source.refit:
            given = {field: getattr(changes, field) for field in changes.model_fields_set}
            changes = source.refit.model_copy(update=given)
        model = train.refit(*self._evidence(source), changes)
        model = _with_lasting_warnings(model, self.model(source.parent or source.id))
        now = datetime.now(UTC)
        status = StudyStatus(
            id=_new_id(),
            state=State.SUCCEEDED,
            study=model.study,
            created_at=now,
            finished_at=now,
            parent=source.parent or source.id,
            refit=changes,
        )
        return self._store.studies.add(status, {}, model=model, by=by)

    def releases(self, study_id: str) -> list[released.ReleasedTable]:
        """What left the peers, however the study ended. For a refit, those of its parent."""
        return released.released_tables(*self._evidence(self._store.studies.get(study_id)))

    def release(self, study_id: str, peer: str, name: str) -> released.ReleasedTable:
        tables = {f"{table.peer}/{table.name}": table for table in self.releases(study_id)}
        if (wanted := f"{peer}/{name}") not in tables:
            raise NotFound(f'the study has no table "{wanted}". Use one of: {", ".join(tables)}.')
        return tables[wanted]

    def _start(self, study: Study, key: str | None, by: str) -> StudyStatus:
        if self._store.studies.count_unfinished() >= MAX_UNFINISHED:
            raise RateLimited(f"{MAX_UNFINISHED} studies are unfinished. Wait, or cancel one.")
        offers = self._peers.offers(study.peers)
        plan_study(study, offers)
        new = StudyStatus(
            id=_new_id(), state=State.QUEUED, study=study, created_at=datetime.now(UTC)
        )
        status = self._store.studies.add(new, offers, key=key, lease=self._scheduler.lease, by=by)
        if status.id == new.id:
            self._scheduler.take_up(status.id)
        return status

    def _succeeded(self, study_id: str) -> StudyStatus:
        status = self._store.studies.get(study_id)
        if status.state is not State.SUCCEEDED:
            advice = "Start another." if status.finished else "Wait until it has."
            raise Conflict(
                f'study "{study_id}" has not succeeded: its state is "{status.state}". {advice}'
            )
        return status

    def _evidence(self, status: StudyStatus) -> tuple[Plan, list[Exchange]]:
        """The plan and the exchanges behind a study's model."""
        origin = self._store.studies.get(status.parent) if status.parent else status
        plan = plan_study(origin.study, self._store.studies.offers(origin.id))
        return plan, answered(self._store.exchanges.of(origin.id))


@contextmanager
def running(
    store: Store,
    links: Iterable[Link],
    patience: float,
    *,
    hub: "Hub | None" = None,
    lease: float = LEASE,
    drain: float = 0.0,
) -> Iterator[Service]:
    """A service that resumes the store's unfinished studies, and on exit closes the links.

    A study waits `patience` seconds for a peer that has gone away, and has `drain` seconds to
    finish on exit.
    """
    peers = Peers(links, hub.roster if hub else None)
    scheduler = Scheduler(store, peers, patience, lease)
    scheduler.start()
    try:
        yield Service(store, peers, scheduler, Administration(store, hub.issuer if hub else None))
    finally:
        scheduler.stop(drain)


def _with_lasting_warnings(refitted: ModelFile, first: ModelFile) -> ModelFile:
    """Solving again mends nothing that was found wrong with the tables."""
    same_peers = set(refitted.study.peers) == set(first.study.peers)
    codes = OF_LABELS + OF_PEERS_TOGETHER * same_peers
    lasting = [w for w in first.warnings if w.code in codes and w not in refitted.warnings]
    return refitted.model_copy(update={"warnings": (*refitted.warnings, *lasting)})


def _new_id() -> str:
    """Random, so that a peer's ledger never takes one study for another."""
    return secrets.token_hex(10)
