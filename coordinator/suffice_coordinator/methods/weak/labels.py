"""What a site's rows say of their classes, in the same terms for every kind of supervision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.model import Finding
from suffice_common.residuals import information, posterior
from suffice_common.weightings import Logistic, Posterior, Residual
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.mixing import Mixing
from suffice_coordinator.learning.moments import ClassMoments

Stepper = Callable[[str, Fit], tuple[Logistic, float]]
"""For a peer and a model: the weighting that gives the logistic gradient there, and its clip."""


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    moments: ClassMoments
    """By true class."""
    stepper: Stepper | None = None
    mixings: Mapping[str, Mixing] = field(default_factory=dict)
    """For each peer, what undoes the mixture in a histogram. Empty if nothing can."""
    population: Vector | None = None
    """The classes' shares of the population, where the rows are no sample of it."""
    by_peer: Mapping[str, tuple[Matrix, float]] = field(default_factory=dict)
    """Each peer's own (classes, 1 + width) sums and their noise, if it has sums of its own."""
    fit: Fit | None = None
    """A model that takes the learner's place, where the moments cannot be taken at their word."""
    findings: tuple[Finding, ...] = ()
    """What was found wrong with them."""

    @property
    def clean(self) -> bool:
        return bool(self.mixings) and all(each.is_identity for each in self.mixings.values())


def curvature_for(fit: Fit) -> float:
    """With two classes, 3 p (1 - p) fits beside any residual within length 1, so it is free."""
    return 3 if len(fit.intercept) == 1 else 1


def backward(mixings: Mapping[str, Mixing], exact: bool) -> Stepper:
    """Each row's label gives way to an unbiased estimate of its class."""

    def step(peer: str, fit: Fit) -> tuple[Logistic, float]:
        targets = mixings[peer].targets[:, -len(fit.intercept) :]
        weighting = Residual(
            model=fit.linear, targets=targets.tolist(), curvature=curvature_for(fit)
        )
        # How far a target lies outside the probabilities: 0 for clean labels.
        outside = np.linalg.norm(targets - targets.clip(0, 1), axis=1).max()
        return weighting, min(float(outside) + (2 if exact else 1), 1e3)

    return step


def forward(mixings: Mapping[str, Mixing], exact: bool) -> Stepper:
    """The model's probabilities are mixed as the labels were."""

    def step(peer: str, fit: Fit) -> tuple[Logistic, float]:
        table, scale = mixings[peer].transition.T.clip(0, 1), curvature_for(fit)
        weighting = Posterior(model=fit.linear, likelihoods=table.tolist(), curvature=scale)
        if exact or len(fit.intercept) > 1:
            return weighting, 2 if exact else 1
        # A label that says little moves a probability little, so the clip and the noise can shrink.
        chances = np.linspace(0.001, 0.999, 200)[:, None]
        moves = np.abs([posterior(chances, row[None]) - chances for row in table]).max(axis=0)
        return weighting, max(
            float(np.hypot(moves, scale * information(chances, table)).max()), 1e-3
        )

    return step
