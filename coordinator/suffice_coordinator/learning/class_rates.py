"""A target's class rates, from its mean and the source's class means, and whether to trust them."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from suffice_common.arrays import Vector
from suffice_coordinator.learning.shift import Populations, by_chance, mean_noise

UNEXPLAINED = 0.1  # of the distance, that class rates may leave: real classes drift a little too
RATE_ROUNDS = 8  # each shrinks the error by the share of the classes' gaps that is noise
LEAST_RATE = 1e-3  # keeps a class that the target seems to lack at a finite logit
UNLUCKY = 0.05  # the chance that a class that is truly absent is taken to have a rate below 0
MERGED = 4  # rows that exact mode moves into or out of a slot, whatever the other columns say


@dataclass(frozen=True)
class Mixture:
    """Of the source's classes, the one that is nearest to the target."""

    rates: Vector
    inside: bool
    """Whether every class has a rate above 0."""
    fits: bool
    """Whether it leaves no gap to speak of, overall or in the column that differs most."""
    tells: bool
    """Whether it is clearly better than no shift."""
    promising: bool
    """Whether it fits overall, and better than no shift or a shift in one column."""

    @property
    def explains(self) -> bool:
        return self.fits and self.promising


def nearest_mixture(both: Populations) -> Mixture:
    """Total least squares, along the covariance's own axes.

    A rare class's mean is uncertain, and the more so a mixture that leans on it.
    """
    source, target = both.source, both.target
    spreads, axes = np.linalg.eigh(both.mixture(both.rows / source.rows)[1])
    spreads = np.maximum(spreads, 0)
    apart, gap = both.without_rare(source.class_means - source.mean) @ axes, both.gap @ axes
    sizes = np.maximum(source.counts, 1)[:, None]
    doubts = spreads / sizes + (source.sum_noise / sizes) ** 2
    merging = 0 if both.noise else (MERGED / both.rows) ** 2
    fixed = spreads / target.rows + mean_noise(target) ** 2 + both.rows**-2 + merging
    chance = both.chance + merging * np.eye(len(axes))
    rates, centring = source.priors, np.eye(len(sizes)) - 1 / len(sizes)
    for _ in range(RATE_ROUNDS):
        trust = 1 / (fixed + rates**2 @ doubts)
        missed = (gap - rates @ apart) * trust
        pull = apart @ (gap * trust) + rates * (doubts @ missed**2)
        # Rates sum to 1. The ridge holds them at the source's where the classes look alike.
        system = centring @ (apart * trust) @ apart.T @ centring + np.eye(len(sizes))
        unbounded = source.priors + np.linalg.solve(system, centring @ pull)
        rates = np.maximum(unbounded, LEAST_RATE * source.priors)
        rates /= rates.sum()
    errors = np.sqrt(np.diag(centring @ np.linalg.solve(system, centring)))
    possible = (unbounded > NormalDist().inv_cdf(UNLUCKY / len(rates)) * errors).all()
    whole, left = gap**2 @ trust, (gap - rates @ apart) ** 2 @ trust
    freedom = int(np.count_nonzero(both.gap)) - len(source.columns)
    # A gap that would need a rate below 0 is more than drift, so it gets no such allowance.
    inside = bool((rates > 2 * LEAST_RATE * source.priors).all())
    overall = possible and left < by_chance(freedom) + inside * UNEXPLAINED * (whole - left)
    # Among many columns, chance would hide that the one which differs most is left unexplained.
    clearest = both.excesses.argmax()
    beyond = both.beyond(axes @ (gap - rates @ apart), chance)[clearest]
    fits = overall and beyond < inside * UNEXPLAINED * max(both.excesses[clearest], 0)
    # Where chance could hide the rest, a shift in one column would pass for class rates.
    gained = both.gap @ np.linalg.solve(chance, both.gap) - left
    by_column = (both.squares(both.gap, chance) - 2 * both.freedoms).max()  # as Akaike
    lead = gained - by_chance(len(rates) - 1)
    promising = overall and lead > max(by_column, 0)
    return Mixture(rates, inside, bool(fits), bool(lead > 0), bool(promising))
