"""Covariances between peers' columns, from sums over buckets of a weak identifier.

One peer releases, for each bucket, the sum of a value over its rows. Another returns the sum over
its own rows of (the bucket's sum) x (row). A row whose person is at both peers meets its own
value in that sum; all else in the bucket, and the noise, averages out.
"""

from dataclasses import dataclass, replace

import numpy as np

from suffice_common.arrays import Matrix, Vector, softmax
from suffice_common.encoding import total_width
from suffice_coordinator.learning.completion import Own, evidence_along
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.ridge import Block, Likelihood, Prior, learn_scales, make_prior

SCALE_DOUBT = 0.15  # how far the factor on a peer's evidence may be off without a key
STRIDE = 0.55  # of each correction: all peers make theirs at once, and would overshoot together
CLIP = 1.15  # of a typical residual; a tighter one would not be net of the teacher's columns
TRUST = 0.85  # of a Newton step on the teacher's loss, for the reason in `taught_evidence`
MOST_EXPLAINED = 0.6  # of the teacher's residual that one student is believed to explain


@dataclass(frozen=True)
class Relayed:
    """An estimate of rows x Cov(row, value), with error covariance spread x scatter + noise^2."""

    sums: Matrix
    """(width, outputs)."""
    spread: float
    noise: float


def _regress(
    moments: ClassMoments, shared: int, covariance: Matrix, relayed: Relayed, size: float
) -> Matrix:
    """The regression of the value on a peer's own columns: exactly 0 unless it beats its noise.

    `size` is the value's standard deviation.
    """
    columns = moments.columns[shared:]
    values, vectors = np.linalg.eigh(covariance)
    scatter = (vectors * values.clip(0)) @ vectors.T * moments.rows
    prior = make_prior(columns, moments.mean[-len(covariance) :], None)
    prior = replace(prior, scales=prior.scales / 50)
    scale = size / relayed.spread
    likelihood = Likelihood.of(size * scale * scatter, scale * relayed.noise, prior)
    observed = scale * relayed.sums
    prior = learn_scales([(likelihood, observed)], prior, rounds=8)
    weights = likelihood.solve(observed, prior)
    # Twice the log of the Bayes factor against "no relation"; fitting the scales alone gains ~2.
    evidence = sum(_evidence(block, observed, prior) for block in likelihood.blocks)
    return size * weights * np.clip((evidence - 3) / 4, 0, 1)


def _evidence(block: Block, observed: Matrix, prior: Prior) -> float:
    pull, precision = block.pull(observed), block.precision(prior)
    occam = np.linalg.slogdet(precision)[1] + np.log(prior.scales[prior.owner[block.ranks]]).sum()
    return float((pull * np.linalg.solve(precision, pull)).sum() - occam * observed.shape[1])


@dataclass(frozen=True)
class Residuals:
    """What a teacher's residuals are like, if its logits are normal within each class."""

    covariance: Matrix
    clip: float
    shift: Vector
    """What to add so that they still average 0 once clipped, or full buckets would stand out."""
    kept: float
    """The share of their covariance with anything that survives clipping."""
    clipped_variance: float
    """For each output, on average."""


def residuals_of(moments: ClassMoments, fit: Fit, noisy: bool) -> Residuals:
    rng, draws = np.random.default_rng(0), 4_000
    labels = np.searchsorted(np.cumsum(moments.priors), (np.arange(draws) + 0.5) / draws)
    values, vectors = np.linalg.eigh(fit.weights.T @ moments.within @ fit.weights)
    logits = (moments.class_means @ fit.weights + fit.intercept)[labels]
    if len(values) == 1:  # a calibrated logit varies as much as its classes' means differ
        values = np.maximum(values, np.ptp(logits))
    logits += rng.normal(size=logits.shape) @ (vectors * np.sqrt(values.clip(0))).T
    residuals = np.eye(len(moments.counts))[labels][:, moments.outputs] - softmax(logits)
    lengths = np.linalg.norm(residuals, axis=1) + 1e-3
    # Noise grows with the clip, and a residual's direction says nearly as much as its length.
    clip = CLIP * float(np.sqrt(np.mean(lengths**2))) if noisy else 2.0
    shift = np.zeros(residuals.shape[1])
    for _ in range(12):
        moved = residuals + shift
        clipped = moved * np.minimum(clip / (np.linalg.norm(moved, axis=1) + 1e-9), 1)[:, None]
        shift -= clipped.mean(axis=0)
    kept = float((clipped * residuals).sum() / max((residuals**2).sum(), 1e-12))
    covariance = residuals.T @ residuals / draws
    return Residuals(covariance, clip, shift * noisy, max(kept, 0.05), float(np.mean(clipped**2)))


def taught_evidence(
    student: ClassMoments, shared: int, relayed: Relayed, residuals: Residuals, priors: Matrix
) -> tuple[Fit, float]:
    """A student's evidence and its strength, from its columns' covariance with the residuals.

    That covariance is (class gaps) x Cov(residuals), so it gives the gaps that are left once the
    teacher's columns are known, and from them the discriminant. priors: the outputs' classes'.
    """
    cut, covariance = total_width(student.columns[:shared]), student.scatter / student.rows
    floor = (1e-3 + student.scatter_noise) / student.rows * np.eye(cut)
    net = np.vstack(
        [
            -np.linalg.solve(covariance[:cut, :cut] + floor, covariance[:cut, cut:]),
            np.eye(len(covariance) - cut),
        ]
    )
    covariance = net.T @ covariance @ net
    values, vectors = np.linalg.eigh(residuals.covariance)
    size = float(np.sqrt(values.mean()))
    own = replace(relayed, sums=net.T @ relayed.sums)
    regression = _regress(student, shared, covariance, own, size)

    # The residuals of several classes sum to 0, which leaves one direction empty.
    real = values > 1e-9
    whiten = vectors[:, real] / np.sqrt(values[real] + 0.05 * values.mean() * (len(values) > 1))
    explained = whiten.T @ regression.T @ covariance @ regression @ whiten
    shares, axes = np.linalg.eigh(explained)
    shares = shares.clip(1e-12)
    believed = np.minimum(shares, MOST_EXPLAINED)
    back = (whiten @ axes).T
    # The discriminant would divide by 1 - believed. But the teacher's own weights stay as they
    # are, where the joint model would lower them, and full strength beside them ranks worse.
    weights = net @ regression @ back.T * (TRUST * np.sqrt(believed / shares)) @ back
    gaps = back.T * (TRUST * believed) @ back
    intercept = gaps @ priors - gaps.diagonal() / 2 - student.mean @ weights
    separations = (back.T * (believed / (1 - believed)) @ back).diagonal()
    strength = float(np.average(separations, weights=priors))
    return Fit(student.columns, intercept, weights), strength


def correction(own: Own, current: Fit, relayed: Relayed, size: float) -> tuple[Fit, float]:
    """One step of a labelled peer's evidence toward the joint discriminant, and its squared length.

    `relayed` holds the joint loss's gradient in the peer's own columns. Along the evidence itself
    it is one number, and so well measured; the rest must stand out from the noise to count.
    """
    moments = own.moments
    weights = current.over(moments.columns).weights[len(own.regression) :]
    pushed = moments.rows * own.covariance @ weights
    curvature = max(float((weights * pushed).sum()), 1e-9)
    stretch = float((weights * relayed.sums).sum()) / curvature
    doubt = (relayed.spread * curvature + relayed.noise**2 * (weights**2).sum()) / curvature**2
    rest = replace(relayed, sums=relayed.sums - stretch * pushed)
    turn = STRIDE * _regress(moments, own.shared, own.covariance, rest, size)
    stretch = STRIDE * np.clip(stretch * SCALE_DOUBT**2 / (SCALE_DOUBT**2 + doubt), -1, 1)
    moved = stretch * weights + turn
    length = float((moved * (own.covariance @ moved)).sum()) / weights.shape[1]
    return current * stretch + evidence_along(own, turn), length
