"""What the coordinator says about its peers and studies."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from suffice_common.errors import SufficeError, from_code
from suffice_common.protocol import DatasetOffer
from suffice_common.schema import Document
from suffice_common.study import Refit, Study


class State(StrEnum):
    QUEUED = "queued"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = State.QUEUED, State.AWAITING_APPROVAL, State.RUNNING


class Failure(Document):
    """An error, kept for whoever asks later."""

    code: str
    detail: str

    @classmethod
    def of(cls, error: SufficeError) -> Self:
        return cls(code=error.code, detail=str(error))

    def error(self) -> SufficeError:
        return from_code(self.code, self.detail)


class Progress(Document):
    stage: str = ""
    """What the study is doing, in words."""
    rounds: int = 0
    """How many rounds of queries have begun."""
    waiting_for: tuple[str, ...] = ()
    """The peers whose owners have yet to approve."""


class StudyStatus(Document):
    id: str
    state: State
    study: Study
    created_at: datetime
    finished_at: datetime | None = None
    progress: Progress = Progress()
    failure: Failure | None = None
    parent: str | None = None
    """For a refit: the study whose releases it was solved from."""
    refit: Refit | None = None
    """For a refit: how it differs from that study."""

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED


class PeerStatus(Document):
    name: str
    online: bool
    paused: bool = False
    """It answers, but only to say that its owner has paused it."""
    datasets: tuple[DatasetOffer, ...] = ()
    failure: Failure | None = None
    """Why the peer gave no offer."""

    @property
    def state(self) -> str:
        return "online" if self.online else "paused" if self.paused else "offline"


class Load(Document):
    """What a coordinator has on its hands."""

    studies: dict[State, int]
    unsettled: int
    connected: int
    connections: int
