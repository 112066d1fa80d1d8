"""One linear solve serves every learner: the posterior mean of weights under a Gaussian prior.

    observed = curvature @ weights + error,    Cov(error) = curvature + noise^2 I

The first part of the error is sampling, the second is privacy noise. Without noise this is ridge
regression. With it, directions that few rows fill are trusted less, by just as much as they should.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.arrays import Integers, Matrix, Vector
from suffice_common.encoding import Encoding, spans
from suffice_coordinator.learning.panels import diagonal_blocks

FIRST_SCALE = 0.5  # a column's prior variance, in squared logits, before the data have spoken
SCALES = (1e-4, 25.0)
POOLING = 4.0  # degrees of freedom with which a column's scale leans toward the others'


@dataclass(frozen=True)
class Prior:
    """weights = centre + root @ z, where each z has the variance that is its column's scale."""

    root: Matrix
    """(width, rank)."""
    owner: Integers
    """(rank,): the column of each z."""
    slot_owner: Integers
    """(width,): the column of each slot."""
    scales: Vector
    learns: bool
    """Whether the scales are estimated, by maximum marginal likelihood."""
    centre: Matrix | float = 0.0

    @property
    def precision(self) -> Matrix:
        return self.precision_of(slice(None))

    def precision_of(self, ranks: slice) -> Matrix:
        return np.diag(1 / self.scales[self.owner[ranks]])

    def ranks_of(self, slots: slice) -> slice:
        """The z of a run of whole columns."""
        columns = self.slot_owner[slots]
        return slice(*np.searchsorted(self.owner, [columns[0], columns[-1] + 1]))


def make_prior(
    columns: Sequence[Encoding],
    mean: Vector,
    penalty: float | None,
    left_out: Collection[str] = (),
) -> Prior:
    """With a penalty, the plain ridge. Without, smooth along knots, at scales to be learnt."""
    roots = [
        np.zeros((column.width, 0))
        if column.name in left_out
        else np.eye(column.width)
        if penalty
        else _smooth_root(column, mean[span])
        for column, span in zip(columns, spans(columns), strict=True)
    ]
    owner = np.repeat(np.arange(len(roots)), [root.shape[1] for root in roots])
    root = np.zeros((len(mean), len(owner)))
    for j, span in enumerate(spans(columns)):
        root[span, owner == j] = roots[j]
    scales = np.full(len(columns), 1 / penalty if penalty else FIRST_SCALE)
    slot_owner = np.repeat(np.arange(len(roots)), [column.width for column in columns])
    return Prior(root, owner, slot_owner, scales, learns=not penalty)


def _smooth_root(column: Encoding, mean: Vector) -> Matrix:
    """Levels are independent; knots follow a trend, a smooth bend and a little roughness."""
    covariance, knots = np.eye(column.width), len(column.knots)
    if knots > 1:
        at = np.linspace(-0.5, 0.5, knots)
        bend = np.exp(-np.abs(at[:, None] - at))
        covariance[:knots, :knots] = 4 * np.outer(at, at) + 2 * bend + 0.06 * np.eye(knots)
    centring = np.eye(column.width) - mean / mean.sum()
    # A level that no row has gets the weight of the average row.
    centring[knots:] *= mean[knots:, None] > 0
    values, vectors = np.linalg.eigh(centring @ covariance @ centring.T)
    real = values > 1e-9
    root: Matrix = vectors[:, real] * np.sqrt(values[real])
    return root


@dataclass(frozen=True)
class Block:
    """The equation above in the prior's coordinates, for slots that no other slot bears on."""

    slots: slice
    ranks: slice
    information: Matrix
    """(rank, rank)."""
    gain: Matrix
    """(rank, width): turns what was observed into the right-hand side."""

    def precision(self, prior: Prior) -> Matrix:
        return self.information + prior.precision_of(self.ranks)

    def pull(self, observed: Matrix) -> Matrix:
        return self.gain @ observed[self.slots]


@dataclass(frozen=True)
class Likelihood:
    """For the outputs that share one curvature."""

    blocks: list[Block]

    @classmethod
    def of(cls, curvature: Matrix, noise: float, prior: Prior) -> "Likelihood":
        blocks, variance = [], noise**2 + 1e-12 * curvature.trace()
        for slots in diagonal_blocks(curvature, prior.slot_owner):
            ranks, own = prior.ranks_of(slots), curvature[slots, slots]
            root = prior.root[slots, ranks]
            spread = own @ root
            gain = np.linalg.solve(own + variance * np.eye(len(own)), spread) if noise else root
            blocks.append(Block(slots, ranks, gain.T @ spread, gain.T))
        return cls(blocks)

    def solve(self, observed: Matrix, prior: Prior) -> Matrix:
        """Weights less the prior's centre, for each column of `observed`."""
        weights = np.empty(observed.shape)
        for block in self.blocks:
            z = np.linalg.solve(block.precision(prior), block.pull(observed))
            weights[block.slots] = prior.root[block.slots, block.ranks] @ z
        return weights


def learn_scales(problems: Sequence[tuple[Likelihood, Matrix]], prior: Prior, rounds: int) -> Prior:
    """MacKay's update. A column that explains nothing shrinks away, and its noise with it."""
    for _ in range(rounds if prior.learns and len(prior.owner) else 0):
        size, freedom = np.zeros((2, len(prior.scales)))
        for block, observed in ((b, each) for own, each in problems for b in own.blocks):
            covariance, owner = np.linalg.inv(block.precision(prior)), prior.owner[block.ranks]
            z = covariance @ block.pull(observed)
            determined = 1 - covariance.diagonal() / prior.scales[owner]
            size += np.bincount(owner, (z**2).sum(axis=1), len(size))
            freedom += np.bincount(owner, determined.clip(0), len(size)) * z.shape[1]
        overall = max(size.sum() / (freedom.sum() + 1e-9), SCALES[0])
        typical = np.exp(np.log((size + overall) / (freedom + 1))[np.unique(prior.owner)].mean())
        scales = np.clip((size + POOLING * typical) / (freedom + POOLING), *SCALES)
        prior = replace(prior, scales=scales)
    return prior
