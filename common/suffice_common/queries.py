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
from suffice_common.schema import Document, Level, Name
from suffice_common.study import MAX_COLUMNS
from suffice_common.supervision import MAX_BAGS
from suffice_common.weightings import Columns, Hashing, Importance, Linear, Residual, Weighting

MAX_VALUES = 20_000_000  # in one release: 160 MB, and minutes of drawing noise


def _increasing(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("edges must increase")
    return edges


Edges = Annotated[tuple[float, ...], Field(max_length=10_000), AfterValidator(_increasing)]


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


class Bags(Document):
    """Stands in for a label: a row's level is the bag whose values it has in these columns."""

    columns: tuple[Name, ...] = Field(min_length=1, max_length=16)
    values: tuple[tuple[Level, ...], ...] = Field(min_length=1, max_length=MAX_BAGS)

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(map(", ".join, self.values))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(len(bag) != len(self.columns) for bag in self.values):
            raise ValueError("a bag needs a value for each column")
        return self


Grouping = Encoding | Bags


def _names(*columns: Iterable[Grouping | None]) -> set[str]:
    read = [column for group in columns for column in group if column]
    return {name for c in read for name in (c.columns if isinstance(c, Bags) else [c.name])}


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
    rows: Literal["all"] = "all"
    """Only this query sees spellings, which the hold-out does not tell apart."""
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
    label: Grouping | None = None
    """Rows whose label is none of its levels are left out."""

    @property
    def label_count(self) -> int:
        return len(self.label.levels) if self.label else 1

    @model_validator(mode="after")
    def _levels_only(self) -> Self:
        if isinstance(self.label, Encoding) and (self.label.knots or not self.label.levels):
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
        return _names([self.label], self.columns) | set(self.weighting.reads)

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
    importance: Importance | None = None
    """What a row counts for, in place of 1."""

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
        if self.importance:
            self.importance.check(self.columns)
        for model in self.models:
            model.check(self.columns)
            if len(model.weights) != self.outputs or self.outputs not in (1, self.label_count):
                raise ValueError("every model needs one output, or one for each label")
        return self


Query = Profile | Moments | Blocks | Step | Buckets | Scores
