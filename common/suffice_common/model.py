"""The model file: an additive scorecard with a softmax, stored as versioned JSON."""

import json
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from suffice_common.arrays import Matrix, Vector, softmax
from suffice_common.cells import Rows, fold
from suffice_common.encoding import Encoding
from suffice_common.errors import InvalidModel, UnknownColumn
from suffice_common.evaluation import Evaluation
from suffice_common.privacy import Spent
from suffice_common.schema import Document, Name, PeerName, explain
from suffice_common.study import Study
from suffice_common.supervision import Supervision

FORMAT = 1


class Term(Document):
    """What one column adds to the logits."""

    encoding: Encoding
    peers: tuple[PeerName, ...]
    """Who holds the column."""
    weights: tuple[tuple[float, ...], ...]
    """(slots, classes), centred so that the average person's logits gain nothing."""
    standard_errors: tuple[float, ...] | None = None
    """For each slot, of the second class's weight. Only exact two-class models of whole rows."""

    def logits(self, rows: Rows) -> Matrix:
        name = self.encoding.name
        if fold(name) not in rows:
            raise UnknownColumn(f'the rows have no column "{name}", which the model needs. Add it.')
        place = self.encoding.locate(rows[fold(name)])
        weights = np.array(self.weights)
        slot = place.astype(np.intp)
        logits = weights.take(slot, axis=0)
        if self.encoding.knots:
            rise = np.diff(weights, axis=0, append=weights[-1:])
            logits += (place - slot)[:, None] * rise.take(slot, axis=0)
        return logits


class Scorecard(Document):
    """Logits are the intercept plus every term."""

    intercept: tuple[float, ...]
    terms: tuple[Term, ...]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for term in self.terms:
            if [len(slot) for slot in term.weights] != [len(self.intercept)] * term.encoding.width:
                raise ValueError(f'"{term.encoding.name}" needs a weight for each slot and class')
        return self

    @property
    def columns(self) -> list[str]:
        return [term.encoding.name for term in self.terms]

    def logits(self, rows: Rows) -> Matrix:
        """(rows, classes), or (1, classes) if there are no terms."""
        return sum((term.logits(rows) for term in self.terms), start=np.array([self.intercept]))

    def probabilities(self, rows: Rows) -> Matrix:
        return softmax(self.logits(rows))


class PeerCard(Document):
    """What one peer's columns add to the logits of the shared columns."""

    joint: Scorecard
    """When every peer takes part."""
    alone: Scorecard
    """When no other does."""
    strength: float = Field(ge=0)
    """How far `alone` sets the classes apart: the squared gap, in standard deviations."""


class Split(Document):
    """A vertical model, peer by peer. It is `shared` plus every peer's `joint`."""

    shared: Scorecard
    peers: dict[PeerName, PeerCard]
    redundancy: float = Field(ge=0)
    """How much of their evidence peers are taken to have in common."""

    @model_validator(mode="after")
    def _solvable(self) -> Self:
        if any(self.redundancy * card.strength >= 1 for card in self.peers.values()):
            raise ValueError("redundancy x strength must be under 1")
        return self


def evidence_weights(strengths: Sequence[float], redundancy: float) -> Vector:
    """What to multiply each peer's evidence by before adding. A lone peer's factor is 1."""
    specific = np.array(strengths) / (1 - redundancy * np.array(strengths))
    weights: Vector = (1 + redundancy * specific) / (1 + redundancy * specific.sum())
    return weights


class Finding(Document):
    """Something that whoever relies on the model should know."""

    code: str
    message: str


class ModelFile(Scorecard):
    """A trained model with its provenance."""

    format: Literal[1] = 1
    terms: tuple[Term, ...] = Field(min_length=1)
    classes: tuple[Name, ...]
    smallest_class: int | None = None
    """If the classes were not listed: about how many rows one needed, at one peer, to be seen."""
    study: Study
    privacy: dict[PeerName, Spent]
    warnings: tuple[Finding, ...] = ()
    evaluation: Evaluation = Evaluation()
    split: Split | None = None
    estimated: Supervision | None = None
    """If the study says "estimate": its supervision, with the rates or prior that were found."""

    @model_validator(mode="after")
    def _one_intercept_a_class(self) -> Self:
        if len(self.classes) != len(self.intercept):
            raise ValueError("there must be an intercept for each class")
        return self

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidModel(f"the model is not JSON ({error}). Fetch it again.") from error
        version = fields.get("format") if isinstance(fields, dict) else None
        if not isinstance(version, int):
            raise InvalidModel('this is not a model: it has no "format". Give a model file.')
        if version > FORMAT:
            raise InvalidModel(f"the model has format {version}, not {FORMAT}. Upgrade Suffice.")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidModel(
                f"the model is damaged: {explain(error)}. Fetch it again."
            ) from error
