"""The closed list of sums that a coordinator can ask of a peer.

Each query fixes the shape of its answer, so no shape depends on rows. The peer's
`gate/queries.py` derives each one's sensitivity.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from suffice_common.encoding import Encoding, total_width
from suffice_common.schema import Document, Name
from suffice_common.study import MAX_CLASSES, MAX_COLUMNS

MAX_VALUES = 20_000_000  # in one release: 160 MB, and minutes of drawing noise


def _increasing(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("edges must increase")
    return edges


Bounded = Annotated[float, Field(ge=-1e9, le=1e9)]
Edges = Annotated[tuple[float, ...], Field(max_length=10_000), AfterValidator(_increasing)]
Columns = Annotated[tuple[Encoding, ...], Field(max_length=MAX_COLUMNS)]


class Sum(Document):
    """What all queries share."""

    rho: float = Field(ge=0, le=1e6)
    """What to spend. It must be positive unless the study is exact, where it is ignored."""
    rows: Literal["all", "training", "held_out"] = "all"

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def reads(self) -> set[str]:
        """The names of the columns that the answer depends on."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if math.prod(self.shape) > MAX_VALUES:
            raise ValueError(f"a release may hold at most {MAX_VALUES:,} values")
        return self


def _names(*columns: Iterable[Encoding | None]) -> set[str]:
    return {column.name for group in columns for column in group if column}


class Histogram(Document):
    """Counts of one column: missing, text, a bin per gap of `numbers`, a bin per gap of `days`.

    The gaps include the two open ends; a value on an edge belongs to the bin above.
    """

    name: Name
    numbers: Edges = ()
    days: Edges = ()

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.days) + 4


class Profile(Sum):
    """The histograms side by side, and for each of `levels` the counts of its common levels."""

    kind: Literal["profile"] = "profile"
    histograms: tuple[Histogram, ...] = Field(default=(), max_length=MAX_COLUMNS)
    name_texts: bool = False
    """Count text cells by level, in place of the histograms' text bins."""
    levels: tuple[Name, ...] = Field(default=(), max_length=MAX_COLUMNS)
    """Columns whose every cell counts by level. In the release they follow the histograms'."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(histogram.width for histogram in self.histograms),)

    @property
    def reads(self) -> set[str]:
        return {*(histogram.name for histogram in self.histograms), *self.levels}


class LabelledSum(Sum):
    label: Encoding | None = None
    """Rows whose label is none of its levels are left out."""

    @property
    def label_count(self) -> int:
        return len(self.label.levels) if self.label else 1

    @model_validator(mode="after")
    def _levels_only(self) -> Self:
        if self.label and (self.label.knots or not self.label.levels):
            raise ValueError("a label has levels and no knots")
        return self


class Moments(LabelledSum):
    """The cells of the Gram matrix that `encoding.gram_cells` lists, panel after panel.

    Columns in different panels are not multiplied, which keeps a wide table's release small.
    """

    kind: Literal["moments"] = "moments"
    panels: tuple[Columns, ...] = Field(max_length=MAX_COLUMNS)

    @property
    def shape(self) -> tuple[int, ...]:
        crossed = sum(total_width(p) ** 2 - sum(c.width**2 for c in p) for p in self.panels) // 2
        return (crossed + sum(max(len(c.knots) - 1, 0) for p in self.panels for c in p),)

    @property
    def reads(self) -> set[str]:
        return _names([self.label], *self.panels)


class Blocks(LabelledSum):
    """For each signature and label: the count of rows, then the sum of their encoded columns."""

    kind: Literal["blocks"] = "blocks"
    by: Columns = ()
    """A row's signature is its nearest slot in each of these. The last varies fastest."""
    columns: Columns = ()

    @property
    def shape(self) -> tuple[int, ...]:
        signatures = math.prod(column.width for column in self.by)
        return signatures, self.label_count, 1 + total_width(self.columns)

    @property
    def reads(self) -> set[str]:
        return _names([self.label], self.by, self.columns)


class Linear(Document):
    """A model's logits. One output is the logit of the second class against the first."""

    weights: tuple[tuple[Bounded, ...], ...] = Field(min_length=1, max_length=MAX_CLASSES)
    """For each output: the intercept, then a weight for each slot of the query's columns."""

    def check(self, columns: Columns) -> None:
        if any(len(output) != 1 + total_width(columns) for output in self.weights):
            raise ValueError("a model needs an intercept and one weight for each slot")


class Residual(Document):
    """Weigh a row by its label's target less the model's probabilities: the logistic gradient."""

    kind: Literal["residual"] = "residual"
    model: Linear
    targets: tuple[tuple[Bounded, ...], ...]
    """(labels, outputs). For clean labels these are the class indicators."""
    link: Literal["softmax", "identity"] = "softmax"
    """With "identity", the logits themselves stand in for the probabilities."""
    curvature: float = Field(default=0, ge=0, le=100)
    """If positive, as many outputs again weigh the row by this multiple of p (1 - p)."""

    @property
    def outputs(self) -> int:
        return len(self.model.weights) * (2 if self.curvature else 1)

    def check(self, columns: Columns, labels: int) -> None:
        self.model.check(columns)
        if [len(target) for target in self.targets] != [len(self.model.weights)] * labels:
            raise ValueError("there must be a target for each label and output")


class Hashing(Document):
    """Sends each row to a bucket by its key. A row with a blank in its key goes to none."""

    key: tuple[Name, ...] = Field(min_length=1, max_length=16)
    salt: int = Field(ge=0, lt=1 << 53)
    buckets: int = Field(ge=1, le=1_000_000)


class Relay(Document):
    """Weigh a row by what other peers released for its bucket."""

    kind: Literal["relay"] = "relay"
    hashing: Hashing
    values: tuple[tuple[Bounded, ...], ...] = Field(min_length=1, max_length=MAX_CLASSES)
    """(outputs, buckets)."""

    @property
    def outputs(self) -> int:
        return len(self.values)

    def check(self, columns: Columns, labels: int) -> None:
        if any(len(output) != self.hashing.buckets for output in self.values):
            raise ValueError("there must be a value for each output and bucket")


Weighting = Annotated[Residual | Relay, Field(discriminator="kind")]
Clip = Annotated[float, Field(ge=1e-3, le=1e3)]


class Step(LabelledSum):
    """For each output: the sum of the rows' weights, then of their weighted encoded columns."""

    kind: Literal["step"] = "step"
    columns: Columns
    weighting: Weighting
    clip: Clip
    """The peer shortens each row's vector of weights to this length."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weighting.outputs, 1 + total_width(self.columns)

    @property
    def reads(self) -> set[str]:
        key = self.weighting.hashing.key if isinstance(self.weighting, Relay) else ()
        return _names([self.label], self.columns) | set(key)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.weighting.check(self.columns, self.label_count)
        return self


class Buckets(LabelledSum):
    """For each output and bucket, the sum of the rows' clipped weights; with none, their count."""

    kind: Literal["buckets"] = "buckets"
    hashing: Hashing
    columns: Columns = ()
    weighting: Residual | None = None
    clip: Clip = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weighting.outputs if self.weighting else 1, self.hashing.buckets

    @property
    def reads(self) -> set[str]:
        return _names([self.label], self.columns) | set(self.hashing.key)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weighting:
            self.weighting.check(self.columns, self.label_count)
        return self


class Scores(LabelledSum):
    """For each model, histograms of its logit over the gaps of `edges`.

    With one output there is a histogram for each label. With more there are three: of the logits
    of the row's other classes (each counting as an equal share of the row), and of the logit
    of its own class, apart for rows where another class is likeliest and where the own class is.
    """

    kind: Literal["scores"] = "scores"
    columns: Columns
    models: tuple[Linear, ...] = Field(min_length=1, max_length=64)
    edges: Edges

    @property
    def outputs(self) -> int:
        return len(self.models[0].weights)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.models), self.label_count if self.outputs == 1 else 3, len(self.edges) + 1

    @property
    def reads(self) -> set[str]:
        return _names([self.label], self.columns)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for model in self.models:
            model.check(self.columns)
            if len(model.weights) != self.outputs or self.outputs not in (1, self.label_count):
                raise ValueError("every model needs one output, or one for each label")
        return self


Query = Profile | Moments | Blocks | Step | Buckets | Scores
