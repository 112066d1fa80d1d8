"""The study: what an analyst asks for. It is the study file and the body of `POST /v1/studies`."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from suffice_common.cells import fold, level_key
from suffice_common.encoding import Declaration
from suffice_common.losses import LossName
from suffice_common.schema import BY_NAME, Document, Name, PeerName
from suffice_common.supervision import MAX_CLASSES, Clean, Noisy, Supervision

MAX_PEERS = 200
MAX_COLUMNS = 5_000

Names = Annotated[tuple[Name, ...], Field(max_length=MAX_COLUMNS)]
Penalty = Annotated[float, Field(gt=0, le=1e12)]


class Correction(Document):
    """How to carry a model over to the target's people."""

    kind: Literal["auto", "class_rates", "plain", "one_step"] = "auto"
    """With "auto", the sums decide between class rates, weights and no correction."""


class Flattened(Document):
    """Weigh rows by a power of the density ratio."""

    kind: Literal["flattened"]
    power: float = Field(default=0.5, gt=0, le=1)
    """The default lies halfway between no weights and the plain ratio."""


class Relative(Document):
    """Weigh rows by the target's density over that of a mixture of target and sources."""

    kind: Literal["relative"]
    alpha: float = Field(default=0.25, ge=0, lt=1)
    """The target's share of the mixture. No weight exceeds 1 / alpha: 4 by default."""


ShiftKind = Annotated[Correction | Flattened | Relative, Field(discriminator="kind"), BY_NAME]


class Study(Document):
    """Which peers train which model together."""

    peers: tuple[PeerName, ...] = Field(min_length=1, max_length=MAX_PEERS)
    """Probabilities refer to the population of the first peer that has the label."""
    layout: Literal["vertical", "horizontal"]
    """Vertical: different columns. Horizontal: the same columns about different people."""
    label: Name
    """The column to predict."""
    shared: Names = ()
    """Columns that all peers of a vertical study hold."""
    key: tuple[Name, ...] = Field(default=(), max_length=16)
    """A weak identifier that all peers hold, such as birth date and postcode. Never a feature."""
    method: Literal["auto", "rado"] = "auto"
    supervision: Supervision = Clean()
    target: PeerName | None = None
    """The peer of a horizontal study whose people the model is for. Its labels are never read."""
    shift: ShiftKind = Correction()
    features: Names | None = None
    """The columns to learn from. By default, all that are on offer."""
    classes: tuple[Name, ...] | None = Field(default=None, min_length=2, max_length=MAX_CLASSES)
    """The label's values. By default they are found privately."""
    columns: dict[Name, Declaration] = Field(default={}, max_length=MAX_COLUMNS)
    """Kinds, levels or knots that are known. The rest is found privately."""
    datasets: dict[PeerName, Name] = Field(default={}, max_length=MAX_PEERS)
    """Which dataset to use at a peer that offers several."""
    loss: Literal["auto", LossName, "exponential"] = "auto"
    penalty: Penalty | None = None
    """The strength of the ridge. By default it follows the data and the noise."""
    l1: Penalty | None = None
    """The strength of a penalty on the weights' absolute values, which sets some to exactly 0."""
    epsilon: float | None = Field(default=None, ge=0.01, le=1_000)
    """The most to spend at each peer. By default, what its owner allows one study."""
    exact: bool = False
    """Ask for sums without noise. Every owner must allow this, and approve the study."""
    holdout: float = Field(default=0.1, ge=0, le=0.5)
    """The share of people kept out of training, to measure the model on."""
    seed: int = Field(default=0, ge=0, lt=1 << 32)
    """Keys the hashes that pick held-out people and buckets. It has no bearing on the noise."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once("peers", self.peers)
        _once("classes", map(level_key, self.classes or ()))
        _once("label, shared and key", map(fold, (self.label, *self.shared, *self.key)))
        _once("label, key and features", map(fold, (self.label, *self.key, *(self.features or ()))))
        self._check_supervision()
        self._check_target()
        if self.exact and self.epsilon is not None:
            raise ValueError('an exact study adds no noise. Remove "epsilon" or "exact"')
        if strangers := sorted(set(self.datasets) - set(self.peers)):
            raise ValueError(f'"datasets" names "{strangers[0]}", which is not in "peers"')
        return self

    def _check_target(self) -> None:
        if self.target is None:
            if self.shift.kind != "auto":
                raise ValueError('"shift" needs a peer to shift to. Add "target"')
        elif self.target not in self.peers:
            raise ValueError(f'"target" names "{self.target}", which is not in "peers"')
        elif len(self.peers) == 1:
            raise ValueError('"target" is the only peer. Add one that has the label to "peers"')

    def _check_supervision(self) -> None:
        label = [self.label] if self.supervision.needs_label else []
        read = (*label, *self.key, *(self.features or ()), *self.supervision.columns)
        _once("label, key, features and supervision", map(fold, read))
        named = set(map(level_key, self.supervision.classes))
        if named and self.classes and named != set(map(level_key, self.classes)):
            raise ValueError('"classes" and "supervision" name different classes. Remove "classes"')
        rated = self.supervision.peers if isinstance(self.supervision, Noisy) else {}
        if strangers := sorted(set(rated) - set(self.peers)):
            raise ValueError(f'"supervision" names "{strangers[0]}", which is not in "peers"')


class Refit(Document):
    """What to change when solving a finished study again from its stored releases."""

    penalty: Penalty | None = None
    l1: Penalty | None = None
    features: Names | None = None
    """A subset of the study's features."""
    peers: tuple[PeerName, ...] | None = Field(default=None, min_length=1, max_length=MAX_PEERS)
    """A subset of the study's peers."""
    supervision: Supervision | None = None
    """The same kind as in the study, with other rates, priors or proportions."""


def _once(fields: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'"{name}" stands twice in {fields}. Keep one')
