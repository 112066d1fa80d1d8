"""Everything that a coordinator can say to a peer, and everything that a peer can answer.

    Describe -> Offer       Admit -> Done       a query -> Release       Close -> Done

Any request can instead meet a refusal, which the link raises as the typed error of its code.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from suffice_common.arrays import Integers, Matrix
from suffice_common.encoding import Declaration
from suffice_common.privacy import Cost
from suffice_common.queries import Query
from suffice_common.schema import Document, Name
from suffice_common.study import Names, Study

VERSION = 1


class Describe(Document):
    """What does the peer offer? Free, since the answer depends on no row."""

    kind: Literal["describe"] = "describe"


class Admit(Document):
    """One peer's part in a study. The peer reserves all of `rho`, or refuses."""

    kind: Literal["admit"] = "admit"
    study: Study
    dataset: Name
    snapshot: Name
    columns: Names
    """The only columns that the study's queries may read."""
    rho: float = Field(ge=0, le=1e6)
    """Zero for an exact study."""

    def digest(self) -> str:
        """What an owner's approval is bound to."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Close(Document):
    """The study is over: return what it reserved and did not spend."""

    kind: Literal["close"] = "close"


Ask = Describe | Admit | Close | Query


class Request(Document):
    """The one envelope. Sent again, it gets the same bytes back at no new cost."""

    study: str = Field(default="", pattern=r"^[A-Za-z0-9_-]{0,64}$")
    number: int = Field(default=0, ge=0, le=1_000_000)
    """The query's place among those that this study asks of this peer."""
    ask: Annotated[Ask, Field(discriminator="kind")]

    @property
    def id(self) -> str:
        return f"{self.study}/{self.number}"


class DatasetOffer(Document):
    """A dataset as its owner's config and the ledger describe it."""

    name: Name
    snapshot: Name
    """Random, and new each time that the owner publishes data."""
    columns: dict[Name, Declaration]
    rows_per_person: int = Field(ge=1)
    delta: float = Field(gt=0, lt=1)
    study_rho: float = Field(ge=0)
    """The most that one study may spend."""
    remaining_rho: float = Field(ge=0)
    """The lifetime budget, less what is spent or reserved."""
    allows_exact: bool


class Offer(Document):
    datasets: tuple[DatasetOffer, ...]


@dataclass(frozen=True)
class Done:
    """The request was carried out."""


@dataclass(frozen=True)
class Release:
    """The answer to a query: integer sums, with noise unless the study is exact."""

    sums: Integers
    """In the query's shape."""
    unit: float
    """How many integer steps make one row."""
    scale: float
    """The noise's standard deviation, in integer steps."""
    cost: Cost = field(default_factory=Cost)
    levels: tuple[dict[str, int], ...] = ()
    """For a profile: the counts of the levels that passed the threshold, column by column."""
    threshold: float = 0.0
    """The count that a level had to reach."""

    @property
    def values(self) -> Matrix:
        return self.sums / np.float64(self.unit)

    @property
    def sigma(self) -> float:
        """The noise's standard deviation on `values`."""
        return self.scale / self.unit


Answer = Offer | Done | Release
