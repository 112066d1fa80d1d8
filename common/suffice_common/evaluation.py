"""How good a model is, as its file reports it. AUC and Brier score run from 0 to 1."""

from typing import Literal

from suffice_common.schema import Document, Name, PeerName


class Estimate(Document):
    """A figure with a 95% interval that covers both sampling error and privacy noise."""

    value: float
    low: float
    high: float


class CalibrationBin(Document):
    predicted: float
    observed: float
    rows: float


class Measured(Document):
    """From held-out rows. Of three classes or more, each is set against the rest, and pooled."""

    rows: float
    auc: Estimate
    brier: Estimate
    accuracy: Estimate | None = None
    """A study reports it only with more than two classes."""
    calibration: tuple[CalibrationBin, ...]
    roc: tuple[tuple[float, float], ...]
    """Pairs of false and true positive rates."""


class Range(Document):
    """What cannot be measured, because nobody holds a joined row."""

    low: float
    likely: float
    high: float
    assumptions: str


class Shift(Document):
    """How the target's people differ from the other peers', and what was done about it."""

    correction: Literal["none", "class_rates", "plain", "flattened", "relative", "one_step"]
    columns: dict[Name, float]
    """For each column that differs beyond chance: the share of people who would have to change."""
    source_rows: float
    """The labelled rows that the model was trained on."""
    effective_rows: float
    """How many unweighted rows they are worth once weighted."""
    class_rates: dict[Name, float]
    """Among the target's people, if those are what was corrected. Otherwise empty."""
    weighted_figures: bool = False
    """Whether held-out rows were weighted to stand for the target's people."""


class Evaluation(Document):
    joint: Measured | None = None
    """The model itself, where peers hold whole rows."""
    joint_auc: Range | None = None
    """Where they do not."""
    peers: dict[PeerName, Measured] = {}
    """On each labelled peer's rows: the model of the columns that this peer holds."""
    peer_adds: dict[PeerName, float] = {}
    """The AUC lost without each peer's own columns, estimated from the moments."""
    column_adds: dict[Name, float] = {}
    """Likewise for each column, when the others may make up for it."""
    key_adds: float | None = None
    """Likewise for the key, if the study has one."""
    key_overlap: dict[PeerName, float] = {}
    """The share of each peer's rows whose key another peer seems to hold. Nobody knows which."""
    shift: Shift | None = None
    """If the study has a target."""
