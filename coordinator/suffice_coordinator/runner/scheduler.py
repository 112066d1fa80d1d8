"""Takes each study from its creation to the return of its unspent budget."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from suffice_common.errors import NotFound, StoreUnavailable, SufficeError
from suffice_common.protocol import Close, Request
from suffice_common.wire.codec import encode_request
from suffice_coordinator.methods.plan import plan_study
from suffice_coordinator.methods.train import train
from suffice_coordinator.peers import BRIEF, Peers, at_once, callers
from suffice_coordinator.runner.conversation import HEED_SECONDS, Conversation, Halted
from suffice_coordinator.status import UNFINISHED, Failure, State, StudyStatus
from suffice_coordinator.store import Store

log = logging.getLogger(__name__)

MAX_TRAINING = 4  # studies at once; more would only share the same cores at the same peers
SWEEPS_PER_LEASE = 5  # so that a few slow ones in a row lose no lease


@dataclass(frozen=True)
class _Task:
    thread: threading.Thread
    halt: threading.Event


class Scheduler:
    """The store says what there is to do, so a new scheduler carries on where another stopped."""

    def __init__(self, store: Store, peers: Peers, patience: float, lease: float) -> None:
        self.lease = lease
        self._store = store
        self._peers = peers
        self._patience = patience
        self._tasks: dict[str, _Task] = {}
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(MAX_TRAINING)
        self._stopping = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, name="sweeper", daemon=True)

    def start(self) -> None:
        self._resume()
        self._sweeper.start()

    def stop(self, drain: float = 0.0) -> None:
        """Give the studies `drain` seconds to finish, and leave the rest to be resumed."""
        with self._lock:
            self._stopping.set()
            tasks = list(self._tasks.values())
        deadline = time.monotonic() + drain
        for task in tasks:
            task.thread.join(max(deadline - time.monotonic(), 0))
        for task in tasks:
            task.halt.set()
        self._peers.close()
        for thread in (self._sweeper, *(task.thread for task in tasks)):
            thread.join()
        with suppress(StoreUnavailable):  # the leases then run out by themselves
            self._store.studies.let_go()

    def take_up(self, study_id: str) -> None:
        """Do whatever the study still needs, unless that is under way."""
        with self._lock:
            if study_id not in self._tasks and not self._stopping.is_set():
                halt = threading.Event()
                thread = threading.Thread(target=self._see_to, args=(study_id, halt), daemon=True)
                self._tasks[study_id] = _Task(thread, halt)
                thread.start()

    def halt(self, study_id: str) -> None:
        if task := self._task(study_id):
            task.halt.set()

    def join(self, study_id: str, seconds: float) -> bool:
        """Wait for the work on a study. False at once if none is under way here."""
        if task := self._task(study_id):
            task.thread.join(seconds)
        return task is not None

    def _task(self, study_id: str) -> _Task | None:
        with self._lock:
            return self._tasks.get(study_id)

    def _resume(self) -> None:
        with self._lock:
            before = dict(self._tasks)
        held = self._store.studies.hold(self.lease)
        for study_id, task in before.items():
            if held.get(study_id) not in UNFINISHED:  # taken over, or cancelled at another
                task.halt.set()
        for study_id in held:
            self.take_up(study_id)

    def _sweep(self) -> None:
        while not self._stopping.wait(self.lease / SWEEPS_PER_LEASE):
            try:
                self._resume()
            except StoreUnavailable as error:
                log.warning("%s", error)

    def _see_to(self, study_id: str, halt: threading.Event) -> None:
        studies = self._store.studies
        try:
            status = studies.get(study_id)
            if not status.finished:
                with callers() as pool:
                    self._run(status, pool, halt)
                    status = studies.get(study_id)
                    if status.finished:
                        why = f" ({status.failure.code})" if status.failure else ""
                        log.info("study %s%s", status.state, why, extra={"study": study_id})
                    if status.state in (State.FAILED, State.CANCELLED):
                        # At once, so that a stalled peer holds up no other's budget, and again
                        # below, after any admission that was still under way.
                        self._close(status)
            if status.finished and self._close(status):
                studies.settle(study_id)
        except StoreUnavailable as error:
            log.warning("the study will resume: %s", error, extra={"study": study_id})
        except NotFound:
            pass  # deleted meanwhile
        finally:
            with self._lock:
                del self._tasks[study_id]

    def _run(self, status: StudyStatus, pool: Executor, halt: threading.Event) -> None:
        studies = self._store.studies
        try:
            plan = plan_study(status.study, studies.offers(status.id))
            talk = Conversation(status.id, self._store, self._peers, pool, halt, self._patience)
            talk.admit(plan.admissions)
            with self._turn(halt):
                model = talk.play(train(plan))
            studies.succeed(status.id, model)
        except Halted:
            pass
        except StoreUnavailable:
            raise  # nothing is wrong with the study, and its releases are paid for
        except SufficeError as error:
            if not halt.is_set():
                studies.fail(status.id, Failure.of(error))
        except Exception:
            log.exception("the study failed", extra={"study": status.id})
            fault = SufficeError("the study failed in the coordinator. Its log has the cause.")
            studies.fail(status.id, Failure.of(fault))
        finally:
            halt.set()  # calls that are still under way must not retry

    @contextmanager
    def _turn(self, halt: threading.Event) -> Iterator[None]:
        while not self._turns.acquire(timeout=HEED_SECONDS):
            if halt.is_set():
                raise Halted
        try:
            yield
        finally:
            self._turns.release()

    def _close(self, status: StudyStatus) -> bool:
        """Whether every peer has closed the study. If not, the next sweep asks again."""
        request = encode_request(Request(study=status.id, ask=Close()))
        known = set(status.study.peers).intersection(self._peers.names)
        calls = at_once(lambda peer: self._peers.link(peer).ask(request, BRIEF), known)
        if faults := [fault for call in calls.values() if (fault := call.exception())]:
            log.debug("not yet closed at every peer: %s", faults[0], extra={"study": status.id})
        return not faults
