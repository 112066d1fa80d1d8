"""Standard errors for a two-class logistic model that was fitted on whole rows."""

from collections.abc import Sequence

import numpy as np

from suffice_common.arrays import Matrix, Vector, softmax
from suffice_coordinator.learning.curvature import curvatures
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.logistic import Gradient, slot_masses
from suffice_coordinator.learning.moments import ClassMoments, membership
from suffice_coordinator.learning.ridge import Prior


def standard_errors(
    moments: ClassMoments, gradients: Sequence[Gradient], prior: Prior, fit: Fit
) -> Vector:
    """(width,): the posterior deviation of each weight, measured from its column's average.

    It covers sampling error and the pull of the prior. The sums must be exact.
    """
    _, mass = slot_masses(moments, gradients, floor=0.0)
    hessian = _flattened(curvatures(moments, mass, 0.0)[0].matrix, moments, fit, mass)
    information = prior.root.T @ hessian @ prior.root
    member = membership(moments.columns)
    root = prior.root - member @ (member.T * moments.mean) @ prior.root
    spread = np.linalg.solve(information + prior.precision, root.T)
    return np.sqrt(np.einsum("wr,rw->w", root, spread).clip(0))


def _flattened(hessian: Matrix, moments: ClassMoments, fit: Fit, mass: Matrix) -> Matrix:
    """The Hessian, with less curvature along the weights themselves.

    Rows count by p (1 - p), so those that count have logits near 0. That narrows the logit's
    spread by more than the slots' masses show. Here logits are taken as normal within each class.
    """
    weights = fit.weights[:, 0]
    grid = np.linspace(-4, 4, 81)
    deviation = np.sqrt(max(float(weights @ moments.within @ weights), 0))
    logits = (moments.class_means @ weights + fit.intercept)[:, None] + deviation * grid
    chances = softmax(logits.reshape(-1, 1))[:, 0]
    counts = np.outer(moments.priors, np.exp(-(grid**2) / 2)).ravel() * chances * (1 - chances)
    wanted = mass.sum() / len(moments.columns) * np.cov(logits.ravel(), aweights=counts, ddof=0)
    pushed = hessian @ weights
    has = max(float(weights @ pushed), 1e-12)
    return hessian - np.outer(pushed, pushed) * np.clip(1 - wanted / has, 0, 0.95) / has
