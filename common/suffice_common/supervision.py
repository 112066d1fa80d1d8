"""What the rows really say about their class: the `supervision` of a study."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, StringConstraints, model_validator

from suffice_common.arrays import Matrix
from suffice_common.cells import fold, level_key
from suffice_common.schema import BY_NAME, Document, Level, Name, PeerName

MAX_CLASSES = 200
MAX_BAGS = 20_000
ROUNDING = 0.011  # published shares are rounded: three thirds may read 0.33 each
# The least singular value of a usable mixture. At 0.02, 2,500 weak labels are worth one clean one.
LEAST_CONTRAST = 0.02

Shares = Annotated[dict[Name, float], Field(max_length=MAX_CLASSES)]
Transition = Annotated[dict[Name, Shares], Field(max_length=MAX_CLASSES)]
Estimate = Literal["estimate"]
Separator = Annotated[str, StringConstraints(min_length=1, max_length=8)]


def check_prior(prior: float) -> float:
    """The share of positives, or a ValueError."""
    if not 0 < prior < 1:
        raise ValueError(f"the prior is {prior:g}. Give the share of positives, between 0 and 1")
    return float(prior)


def check_pair_prior(prior: float) -> float:
    if abs(check_prior(prior) - 0.5) < LEAST_CONTRAST:
        raise ValueError(
            "with a prior so near 0.5, similar and dissimilar pairs hold the same mixture of "
            "classes. Use another kind of supervision"
        )
    return float(prior)


def check_shares(shares: ArrayLike, names: Sequence[str]) -> Matrix:
    """Rows of class shares, rescaled to sum to exactly 1, or a ValueError that names the row."""
    table = np.array(shares, dtype=np.float64, ndmin=2)
    totals = table.sum(axis=1)
    for wrong, message in (
        (~table.any(axis=1), "{} has no share. Give the share of each class"),
        (
            ~((table >= 0) & (table <= 1)).all(axis=1),
            "{} has a share outside 0 to 1. Write 25% as 0.25",
        ),
        (np.abs(totals - 1) > ROUNDING, "the shares of {} sum to {:.4g}. Make them sum to 1"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(message.format(names[row], totals[row]))
    return table / totals[:, None]


def check_transition(transition: ArrayLike, classes: Sequence[str] | None = None) -> Matrix:
    """P(observed label | true class), with a row for each true class, or a ValueError."""
    table: Matrix = np.array(transition, dtype=np.float64)
    if table.ndim != 2 or not 2 <= len(table) == table.shape[1]:
        raise ValueError(
            f"the transition matrix has the shape {table.shape}. Give a row and a column for each "
            "of two classes or more"
        )
    columns, rows = (np.abs(table.sum(axis) - 1).max() <= ROUNDING for axis in (0, 1))
    if columns and not rows:
        raise ValueError(
            "the transition matrix has columns that sum to 1, and rows that do not. Transpose it, "
            "so that each true class has a row, with the chance of each observed label"
        )
    names = [f'true class "{name}" in the transition' for name in classes or range(len(table))]
    table = check_shares(table, names)
    if np.linalg.svd(table, compute_uv=False)[-1] < LEAST_CONTRAST:
        raise ValueError(
            "the transition matrix is singular, or nearly: the labels would not tell the classes "
            "apart. Check the rates, or merge the classes that get the same labels"
        )
    return table


def check_proportions(shares: ArrayLike, bags: Sequence[str]) -> Matrix:
    """(bags, classes) shares from which the classes can be told apart, or a ValueError."""
    table = check_shares(shares, bags)
    if len(table) < table.shape[1]:
        raise ValueError(
            f"{table.shape[1]} classes need as many bags, and there are {len(table)}. Use finer "
            "bags, or merge classes"
        )
    if np.linalg.svd(table, compute_uv=False)[-1] < LEAST_CONTRAST / 2:
        raise ValueError(
            "the bags' shares are too alike to tell the classes apart. Use bags whose shares differ"
        )
    return table


def share_table(rows: Iterable[Mapping[str, float]], classes: Sequence[str]) -> Matrix:
    """(rows, classes). A class that a row does not name has no share in it."""
    keyed = [{level_key(name): share for name, share in row.items()} for row in rows]
    return np.array([[row.get(level_key(name), 0.0) for name in classes] for row in keyed])


def _distinct(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if (key := level_key(name)) in seen:
            raise ValueError(f'"{name}" stands twice among the {what}. Keep one')
        seen.add(key)


class Kind(Document):
    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that it names, if any."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """What it reads besides the label. These are never features."""
        return ()

    @property
    def needs_label(self) -> bool:
        """Whether some peer must hold the study's label column."""
        return True


class Clean(Kind):
    """The label is the class. Rows with a blank label are left out."""

    kind: Literal["clean"] = "clean"


class Noisy(Kind):
    """The label is sometimes wrong, at rates that depend only on the true class."""

    kind: Literal["noisy"] = "noisy"
    transition: Transition | Estimate
    """For each true class, the chance of each observed label."""
    peers: dict[PeerName, Transition] = {}
    """The transitions of peers whose labels differ from that."""
    correction: Literal["forward", "backward"] = "forward"
    """Forward is maximum likelihood. Its row weights stay within 1, so it needs less noise."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(next(iter(self._given), ()))

    @property
    def _given(self) -> list[dict[str, dict[str, float]]]:
        return [each for each in (self.transition, *self.peers.values()) if each != "estimate"]

    def matrix(self, peer: str, classes: Sequence[str]) -> Matrix | None:
        """A peer's transition matrix, unless it is to be estimated."""
        given = self.peers.get(peer, self.transition)
        return None if given == "estimate" else _transition_matrix(given, classes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for transition in self._given:
            _transition_matrix(transition, self.classes)
        return self


def _transition_matrix(given: Mapping[str, Mapping[str, float]], classes: Sequence[str]) -> Matrix:
    _distinct("true classes", given)
    known = set(map(level_key, classes))
    for name in (*given, *(label for row in given.values() for label in row)):
        if level_key(name) not in known:
            raise ValueError(f'the transition has no row for class "{name}". Add one')
    rows = {level_key(name): row for name, row in given.items()}
    return check_transition(
        share_table([rows.get(level_key(name), {}) for name in classes], classes), classes
    )


class TwoClasses(Kind):
    positive: Name
    negative: Name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.negative, self.positive

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        _distinct("classes", self.classes)
        if isinstance(prior := getattr(self, "prior", None), float):
            check_prior(prior)
        return self


class PositiveUnlabeled(TwoClasses):
    """Some positives are marked. A row labelled blank or `negative` may be of either class."""

    kind: Literal["positive_unlabeled"] = "positive_unlabeled"
    prior: float | Estimate
    """The share of positives in the population."""
    sampled: Literal["together", "apart"] = "together"
    """Together: all rows are a sample of the population. Apart: the unlabelled rows alone are."""
    correction: Literal["forward", "unbiased", "non_negative"] = "forward"


class PositiveNegativeUnlabeled(TwoClasses):
    """Some rows of each class are marked. A row whose label is blank may be of either."""

    kind: Literal["positive_negative_unlabeled"] = "positive_negative_unlabeled"
    prior: float
    sampled: Literal["together", "apart"] = "together"


class UnlabeledUnlabeled(TwoClasses):
    """The label names the set that a row came from, and the sets hold different shares."""

    kind: Literal["unlabeled_unlabeled"] = "unlabeled_unlabeled"
    sets: dict[Name, float] = Field(min_length=2, max_length=MAX_CLASSES)
    """The share of positives in each set."""
    prior: float | None = None
    """The share of positives in the population. By default, that of all sets together."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct("sets", self.sets)
        shares = [[1 - share, share] for share in self.sets.values()]
        check_proportions(shares, [f'set "{name}"' for name in self.sets])
        return self


class SimilarDissimilar(TwoClasses):
    """A row is one of a random pair, and its label says whether the two are of one class."""

    kind: Literal["similar_dissimilar"] = "similar_dissimilar"
    prior: float
    similar: Name = "similar"
    dissimilar: Name = "dissimilar"

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct("labels", (self.similar, self.dissimilar))
        check_pair_prior(self.prior)
        return self


class PositiveConfidence(TwoClasses):
    """Every row is positive, and a column says how likely that was, given its features."""

    kind: Literal["positive_confidence"] = "positive_confidence"
    confidence: Name

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.confidence,)

    @property
    def needs_label(self) -> bool:
        return False


class SingleClassConfidence(Kind):
    """Every row is of one class, and columns say how likely each class was, given its features."""

    kind: Literal["single_class_confidence"] = "single_class_confidence"
    observed: Name
    """The class of all rows."""
    confidences: dict[Name, Name] = Field(min_length=2, max_length=MAX_CLASSES)
    """For each class, its column."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.confidences)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.confidences.values())

    @property
    def needs_label(self) -> bool:
        return False

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct("classes", self.classes)
        _distinct("columns", self.columns)
        if level_key(self.observed) not in map(level_key, self.classes):
            raise ValueError(f'class "{self.observed}" has no column in "confidences". Add one')
        return self


class Complementary(Kind):
    """The label is one of the classes that the row is not, drawn at random."""

    kind: Literal["complementary"] = "complementary"


class Partial(Kind):
    """The label lists candidates: the class, and each other one by the same chance."""

    kind: Literal["partial"] = "partial"
    separator: Separator = "|"


class Bag(Document):
    bag: tuple[Level, ...] = Field(min_length=1, max_length=16)
    """Its value in each of the bag columns."""
    shares: Shares

    @property
    def name(self) -> str:
        return f'bag "{", ".join(self.bag)}"'


class Proportions(Kind):
    """No row has a label, but each class's share of each bag of rows is known."""

    kind: Literal["proportions"] = "proportions"
    bags: tuple[Name, ...] = Field(min_length=1, max_length=16)
    """The columns whose values make a bag."""
    proportions: tuple[Bag, ...] | None = Field(default=None, min_length=1, max_length=MAX_BAGS)
    """By default, the peers that have the label release them."""
    estimator: Literal["auto", "mm", "lmm", "amm_min", "amm_max"] = "auto"
    """The mean map, the Laplacian mean map, or the alternating mean map."""
    similarity: Literal["g", "gs", "nc"] = "gs"
    """The Laplacian's: of mean rows, at scale 1 or at the bags' own; or the normalised cut."""

    @property
    def classes(self) -> tuple[str, ...]:
        named = (name for bag in self.proportions or () for name in bag.shares)
        return tuple({level_key(name): name for name in named}.values())

    @property
    def columns(self) -> tuple[str, ...]:
        return self.bags

    @property
    def needs_label(self) -> bool:
        return self.proportions is None

    def table(self, classes: Sequence[str]) -> Matrix:
        """(bags, classes)."""
        bags = self.proportions or ()
        shares = share_table([bag.shares for bag in bags], classes)
        return check_proportions(shares, [bag.name for bag in bags])

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct("bag columns", map(fold, self.bags))
        if self.proportions is None:
            return self
        for bag in self.proportions:
            if len(bag.bag) != len(self.bags):
                raise ValueError(f"{bag.name} needs one value for each of: {', '.join(self.bags)}")
        _distinct("bags", (", ".join(map(level_key, bag.bag)) for bag in self.proportions))
        if len(self.classes) > MAX_CLASSES:
            raise ValueError(f"the proportions name over {MAX_CLASSES} classes. Merge some")
        self.table(self.classes)
        if len(self.classes) < 2:
            raise ValueError("the proportions name one class. Give the share of each")
        return self


Supervision = Annotated[
    Clean
    | Noisy
    | PositiveUnlabeled
    | PositiveNegativeUnlabeled
    | UnlabeledUnlabeled
    | SimilarDissimilar
    | PositiveConfidence
    | SingleClassConfidence
    | Complementary
    | Partial
    | Proportions,
    Field(discriminator="kind"),
    BY_NAME,
]
