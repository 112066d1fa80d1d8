"""`suffice.Client`: a coordinator's REST API, with types.

Answers are the coordinator's own documents. Those that would load its solvers are imported where
they are used, so that a quick command stays quick.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from suffice.admin import Admin
from suffice.connection import PASSING, Connection, File, path_of
from suffice.documents import Fields, document
from suffice_common.errors import Conflict, InvalidRequest
from suffice_common.model import ModelFile
from suffice_common.study import Refit, Study
from suffice_coordinator.access import Token
from suffice_coordinator.listings import PeerList, StudyList
from suffice_coordinator.predictions import Cases, Parts, Prediction, Predictions
from suffice_coordinator.status import PeerStatus, State, StudyStatus

if TYPE_CHECKING:
    from suffice.model import Model
    from suffice_coordinator.methods.forecast import Forecast
    from suffice_coordinator.methods.released import ReleasedTable

GLANCE = 1.0  # seconds that each look at a study waits for it to end
PATIENCE = 60.0  # seconds of silence that a wait outlasts: a restart, after which studies resume

Progress = Callable[[str], object]


class Client:
    """Every failure is a `SufficeError`, of the class in `suffice.errors` that has its `code`.

    By default the address is SUFFICE_URL, and the token is SUFFICE_TOKEN or in the file
    SUFFICE_TOKEN_FILE. `ca` (or SUFFICE_CA) is a PEM file to trust in place of public authorities.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        token_file: File | None = None,
        ca: File | None = None,
    ) -> None:
        self._connection = Connection(url, token, token_file, ca)
        self._ask = self._connection.ask
        self.admin = Admin(self._connection)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self._connection.url}>"

    def whoami(self) -> Token:
        """The name, the role and the end of this client's token."""
        return self._ask(Token, "GET", path_of("me"))

    def peers(self) -> list[PeerStatus]:
        """Every peer, with the columns and the budget that it offers now."""
        return self._ask(PeerList, "GET", path_of("peers")).peers

    def peer(self, name: str) -> PeerStatus:
        return self._ask(PeerStatus, "GET", path_of("peers", name))

    def check(self, study: Study | Fields) -> "Forecast":
        """The cost and noise of a study, or the error that it would meet. Spends nothing."""
        from suffice_coordinator.methods.forecast import Forecast

        return self._ask(Forecast, "POST", path_of("studies", "check"), document(Study, study))

    def train(self, study: Study | Fields, progress: Progress | None = None) -> "Model":
        """Start a study, wait for it and fetch its model. This spends budget at every peer."""
        return self.model(self.wait(self.start(study).id, progress).id)

    def start(self, study: Study | Fields) -> StudyStatus:
        """Start a study and return at once. This spends budget at every peer."""
        return self._ask(StudyStatus, "POST", path_of("studies"), document(Study, study))

    def status(self, study_id: str, wait: float = 0) -> StudyStatus:
        """The study's state, once it has ended or after `wait` seconds."""
        return self._ask(StudyStatus, "GET", _study(study_id), wait=wait or None)

    def wait(self, study_id: str, progress: Progress | None = None) -> StudyStatus:
        """Wait until the study has succeeded, or raise its failure."""
        status, said, heard = self.status(study_id), "", time.monotonic()
        while not status.finished:
            if progress and (line := doing(status)) != said:
                progress(said := line)
            try:
                status, heard = self.status(study_id, GLANCE), time.monotonic()
            except PASSING as error:
                if time.monotonic() - heard > PATIENCE:
                    raise type(error)(f"{error} Then wait for {study_id}.") from None
        if status.failure:
            raise status.failure.error()
        if status.state is State.CANCELLED:
            raise Conflict(f'study "{study_id}" was cancelled. Start another.')
        return status

    def studies(self, state: str | None = None, page: int = 100) -> Iterator[StudyStatus]:
        """Newest first, fetched `page` at a time."""
        before = None
        while True:
            path = path_of("studies")
            found = self._ask(StudyList, "GET", path, state=state, limit=page, before=before)
            yield from found.studies
            if (before := found.next) is None:
                return

    def cancel(self, study_id: str) -> StudyStatus:
        """Stop a study. Its unspent budget returns."""
        return self._ask(StudyStatus, "POST", _study(study_id, "cancel"))

    def model(self, study_id: str) -> "Model":
        from suffice.model import Model

        content = self._connection.send("GET", _study(study_id, "model"))
        return Model(ModelFile.parse(content), study_id)

    def refit(self, study: "str | Model", **changes: Any) -> "Model":
        """Solve again from the stored releases, at no cost. `changes` are the fields of `Refit`."""
        status = self._ask(StudyStatus, "POST", _study(study, "refit"), document(Refit, changes))
        return self.model(self.wait(status.id).id)

    def releases(self, study: "str | Model") -> "list[ReleasedTable]":
        """What left the peers, as named tables."""
        from suffice_coordinator.methods.released import TableList

        return self._ask(TableList, "GET", _study(study, "releases")).tables

    def release(self, study: "str | Model", peer: str, name: str) -> "ReleasedTable":
        from suffice_coordinator.methods.released import ReleasedTable

        return self._ask(ReleasedTable, "GET", _study(study, "releases", peer, name))

    def predict(
        self,
        study: "str | Model",
        rows: Sequence[Mapping[str, Any]],
        *,
        partial: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """Score at the coordinator, which sees these rows. `Model.predict` keeps them here."""
        cases = document(Cases, {"rows": rows, "partial": partial, "explain": explain})
        return self._ask(Predictions, "POST", _study(study, "predict"), cases).predictions

    def combine(
        self, study: "str | Model", parts: Sequence[Mapping[str, Any]], *, partial: bool = False
    ) -> list[Prediction]:
        """Add the parts that peers scored on their own columns, by reference."""
        body = document(Parts, {"parts": parts, "partial": partial})
        return self._ask(Predictions, "POST", _study(study, "combine"), body).predictions


def doing(status: StudyStatus) -> str:
    """A study's state in words."""
    if status.state is State.AWAITING_APPROVAL:
        return f"waiting for the approval of {', '.join(status.progress.waiting_for)}"
    return (status.state is State.RUNNING and status.progress.stage) or status.state.value


def _study(study: "str | Model", *steps: str) -> str:
    study_id = study if isinstance(study, str) else study.study_id
    if study_id is None:
        raise InvalidRequest("this model did not come from a coordinator. Give its study's ID.")
    return path_of("studies", study_id, *steps)
