"""The closed list of what a step query can weigh a row by. The peer clips every one of them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from suffice_common.encoding import Encoding, total_width
from suffice_common.losses import LossName
from suffice_common.schema import Document, Name
from suffice_common.study import MAX_COLUMNS
from suffice_common.supervision import MAX_CLASSES, Separator

MAX_GROUPS = MAX_CLASSES  # in a table of likelihoods, all of which each row is set against

Bounded = Annotated[float, Field(ge=-1e9, le=1e9)]
Chance = Annotated[float, Field(ge=0, le=1)]
Columns = Annotated[tuple[Encoding, ...], Field(max_length=MAX_COLUMNS)]


class Linear(Document):
    """A model's logits. One output is the logit of the second class against the first."""

    weights: tuple[tuple[Bounded, ...], ...] = Field(min_length=1, max_length=MAX_CLASSES)
    """For each output: the intercept, then a weight for each slot of the query's columns."""

    def check(self, columns: Columns) -> None:
        if any(len(output) != 1 + total_width(columns) for output in self.weights):
            raise ValueError("a model needs an intercept and one weight for each slot")


class Importance(Document):
    """How much a row counts: a linear function of it, kept from 0 to `cap`, to a `power`."""

    ratio: Linear
    cap: float = Field(ge=1, le=100)
    power: float = Field(default=1, gt=0, le=1)

    @property
    def most(self) -> float:
        return float(self.cap**self.power)

    def check(self, columns: Columns) -> None:
        self.ratio.check(columns)
        if len(self.ratio.weights) != 1:
            raise ValueError("a ratio has one output")


class Weight(Document):
    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that it reads besides the query's own."""
        return ()


class Residual(Weight):
    """Weigh a row by its label's target less the model's probabilities: the logistic gradient."""

    kind: Literal["residual"] = "residual"
    model: Linear
    targets: tuple[tuple[Bounded, ...], ...]
    """(labels, outputs). For clean labels these are the class indicators."""
    link: Literal["softmax", "identity"] = "softmax"
    """With "identity", the logits themselves stand in for the probabilities."""
    curvature: float = Field(default=0, ge=0, le=100)
    """If positive, as many outputs again weigh the row by this multiple of p (1 - p)."""
    importance: Importance | None = None
    """Multiplies every output, before the clip."""

    @property
    def outputs(self) -> int:
        return len(self.model.weights) * (2 if self.curvature else 1)

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        if self.importance:
            self.importance.check(columns)
        if [len(target) for target in self.targets] != [len(self.model.weights)] * labels:
            raise ValueError("there must be a target for each label and output")


class Hashing(Document):
    """Sends each row to a bucket by its key. A row with a blank in its key goes to none."""

    key: tuple[Name, ...] = Field(min_length=1, max_length=16)
    salt: int = Field(ge=0, lt=1 << 53)
    buckets: int = Field(ge=1, le=1_000_000)


class Relay(Weight):
    """Weigh a row by what other peers released for its bucket."""

    kind: Literal["relay"] = "relay"
    hashing: Hashing
    values: tuple[tuple[Bounded, ...], ...] = Field(min_length=1, max_length=MAX_CLASSES)
    """(outputs, buckets)."""

    @property
    def outputs(self) -> int:
        return len(self.values)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.hashing.key

    def check(self, columns: Columns, labels: int) -> None:
        if any(len(output) != self.hashing.buckets for output in self.values):
            raise ValueError("there must be a value for each output and bucket")


class Candidates(Document):
    """A row's label lists classes. One that lists none of these counts as listing all."""

    name: Name
    classes: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    separator: Separator

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def class_count(self) -> int:
        return len(self.classes)


class Confidences(Document):
    """A row of class `own` stands for rows of each class, by the ratio of their confidences.

    It stands for none if a confidence is missing or outside 0 to 1.
    """

    names: tuple[Name, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    """A column for each class. One alone is the second of two classes'."""
    own: int = Field(ge=0)
    most: float = Field(ge=1, le=1e3)
    """How many rows of other classes one row may stand for."""

    @property
    def class_count(self) -> int:
        return max(len(self.names), 2)

    @model_validator(mode="after")
    def _own_is_a_class(self) -> Self:
        if self.own >= self.class_count:
            raise ValueError("the own class must be one of the classes")
        return self


def _check_outputs(model: Linear, classes: int) -> None:
    if len(model.weights) != (1 if classes == 2 else classes) or classes < 2:
        raise ValueError("a model needs one output for two classes, and one for each of more")


class Posterior(Weight):
    """The forward-corrected gradient: the probabilities given the row's label, less those before.

    As many outputs again weigh the row by `curvature` times the variance of that.
    """

    kind: Literal["posterior"] = "posterior"
    model: Linear
    likelihoods: (
        Annotated[tuple[tuple[Chance, ...], ...], Field(max_length=MAX_GROUPS)] | Candidates
    )
    """(labels, classes): the chance of each label, given the class."""
    curvature: float = Field(gt=0, le=100)

    @property
    def outputs(self) -> int:
        return 2 * len(self.model.weights)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.likelihoods.names if isinstance(self.likelihoods, Candidates) else ()

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        table = self.likelihoods
        if isinstance(table, Candidates):
            _check_outputs(self.model, table.class_count)
        elif len(table) != labels or len(set(map(len, table))) != 1:
            raise ValueError("there must be a likelihood for each label and class")
        else:
            _check_outputs(self.model, len(table[0]))


class Tally(Weight):
    """For each class: what the row stands for, or for candidates 1/2 if listed and -1/2 if not."""

    kind: Literal["tally"] = "tally"
    source: Candidates | Confidences

    @property
    def outputs(self) -> int:
        return self.source.class_count

    @property
    def reads(self) -> tuple[str, ...]:
        return self.source.names

    def check(self, columns: Columns, labels: int) -> None:
        """It fits any query."""


class Reweighted(Weight):
    """The logistic gradient and curvature, as in `Residual`, of all that a row stands for."""

    kind: Literal["reweighted"] = "reweighted"
    model: Linear
    source: Confidences
    curvature: float = Field(gt=0, le=100)

    @property
    def outputs(self) -> int:
        return 2 * len(self.model.weights)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.source.names

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        _check_outputs(self.model, self.source.class_count)


class Slope(Weight):
    """The slope of a loss's even part at the model's scores: a gradient that needs no label."""

    kind: Literal["slope"] = "slope"
    model: Linear
    loss: LossName

    @property
    def outputs(self) -> int:
        return len(self.model.weights)

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)


class Assignment(Weight):
    """The model's probabilities once the row's bag has shifted its logits, less an even share."""

    kind: Literal["assignment"] = "assignment"
    model: Linear
    offsets: tuple[tuple[Bounded, ...], ...]
    """(labels, outputs)."""

    @property
    def outputs(self) -> int:
        return len(self.model.weights)

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        if list(map(len, self.offsets)) != [self.outputs] * labels:
            raise ValueError("there must be an offset for each label and output")


class Balance(Weight):
    """For each label, the importance of its rows; then the square of that over twice the most."""

    kind: Literal["balance"] = "balance"
    importance: Importance
    labels: int = Field(ge=1, le=MAX_CLASSES)

    @property
    def outputs(self) -> int:
        return self.labels + 1

    def check(self, columns: Columns, labels: int) -> None:
        self.importance.check(columns)
        if labels != self.labels:
            raise ValueError("there must be an output for each label")


class Surprise(Weight):
    """The model's logistic loss on the row, in bits, which is at least its 0-1 loss."""

    kind: Literal["surprise"] = "surprise"
    model: Linear

    @property
    def outputs(self) -> int:
        return 1

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        _check_outputs(self.model, labels)


class Gain(Weight):
    """The row's importance times how much less its loss is than under `rival`; then its square."""

    kind: Literal["gain"] = "gain"
    model: Linear
    rival: Linear
    importance: Importance

    @property
    def outputs(self) -> int:
        return 2

    def check(self, columns: Columns, labels: int) -> None:
        self.importance.check(columns)
        for model in (self.model, self.rival):
            model.check(columns)
            _check_outputs(model, labels)


Logistic = Residual | Posterior | Reweighted
"""Those that give a logistic gradient and then its curvature."""
Weighting = Annotated[
    Logistic | Relay | Tally | Slope | Assignment | Balance | Surprise | Gain,
    Field(discriminator="kind"),
]
