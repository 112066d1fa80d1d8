"""From noisy histograms of a number to its knots.

A column's distribution is held as pieces: intervals with a mass. Each round of the profile splits
the pieces that stand well clear of the noise, which homes in on years and cents alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Vector

_MAGNITUDES = 4.0 ** np.arange(-10, 26)
_TINY = 1e-300  # the cell from 0 to here holds zero alone
NUMBER_EDGES = (*(-_MAGNITUDES[::-1]).tolist(), 0.0, _TINY, *_MAGNITUDES.tolist())
DAY_EDGES = tuple(4096.0 * k for k in range(-8, 13))  # 1880 to 2104, in steps of 11 years

CLEAR = 4.0  # sigmas; of some 100 empty cells, one passes in 300 columns
CLEAR_INSIDE = 3.5  # a false cell inside a piece that is known to hold rows does little harm


@dataclass(frozen=True)
class Piece:
    low: float
    high: float
    mass: float
    resolved: bool = True
    """False when the mass is a guess: what its parent held beyond the parts that stood out."""

    @property
    def zero(self) -> bool:
        return self.high == _TINY


def first_pieces(edges: Sequence[float], counts: Vector, sigma: float) -> list[Piece]:
    """The cells that stand clear of the noise. If none does, the two signs are tried as wholes."""
    bounds = [4 * edges[0], *edges, 4 * edges[-1]]
    pieces = [
        Piece(bounds[k], bounds[k + 1], float(counts[k]))
        for k in np.flatnonzero(counts > CLEAR * sigma)
    ]
    if edges is NUMBER_EDGES and all(piece.zero for piece in pieces):
        zero = bounds.index(0.0)
        for side, low, high in (
            (counts[:zero], -2 * _MAGNITUDES[0], -_MAGNITUDES[0]),
            (counts[zero + 1 :], _MAGNITUDES[0], 2 * _MAGNITUDES[0]),
        ):
            if side.sum() > 3 * sigma * math.sqrt(len(side)):
                pieces.append(Piece(float(low), float(high), float(side.sum()), resolved=False))
    return sorted(pieces, key=lambda piece: piece.low)


def cuts(piece: Piece, sigma: float, least: float) -> Vector:
    """The edges that split a piece, its ends included. Empty if it is not worth splitting."""
    narrow = piece.high - piece.low < 1e-9 * abs(piece.low)
    if piece.zero or narrow or not piece.resolved or piece.mass < least:
        return np.empty(0)
    parts = 2 ** int(np.clip(math.log2(piece.mass / (5 * max(sigma, 5))), 4, 7))
    return np.linspace(piece.low, piece.high, parts + 1)


def split(piece: Piece, edges: Vector, counts: Vector, sigma: float) -> list[Piece]:
    """The parts of a piece. Mass that no part shows clearly is spread over those that hide it."""
    clear = counts > CLEAR_INSIDE * sigma
    hidden = piece.mass - counts[clear].sum()
    doubt = 2.5 * sigma * math.sqrt(clear.sum() + 3) if clear.any() else 0.0
    guess = np.where(clear | (hidden <= doubt), 0, np.maximum(counts, 0) + (sigma / 4 or 1))
    masses = np.where(clear, counts, hidden * guess / max(guess.sum(), 1e-9))
    return [
        Piece(float(edges[k]), float(edges[k + 1]), float(masses[k]), bool(clear[k]))
        for k in np.flatnonzero(masses > 0)
    ]


def choose_knots(pieces: Sequence[Piece], count: int) -> tuple[tuple[float, ...], bool]:
    """About `count` round numbers that cover the distribution, and whether zero stands apart.

    They are quantiles, but a value that many rows share takes up only one of them.
    """
    total = sum(piece.mass for piece in pieces)
    values = [piece for piece in pieces if piece.resolved]
    if 1 < len(values) <= count + 2 > 4 and sum(piece.mass for piece in values) > 0.95 * total:
        return _distinct([_roundest(piece) for piece in values]), False
    rest = [piece for piece in pieces if not piece.zero]
    if not rest:  # all that can be told of the other numbers is that they are not zero
        return (1.0,), True
    apart = count > 2 and 0 < sum(piece.mass for piece in rest) < 0.9 * total
    pieces = rest if apart else pieces
    masses = np.array([piece.mass for piece in pieces])
    for _ in range(20):
        masses = np.minimum(masses, masses.sum() / (count - 0.5))
    # Quantiles alone leave the tails, where effects are often largest, to one long straight line.
    evenly = np.linspace(0, 1, count)
    shares = 0.01 + 0.98 * (0.6 * evenly + 0.2 * (1 - np.cos(np.pi * evenly)))
    chosen = np.searchsorted(np.cumsum(masses), shares * masses.sum())
    return _distinct([_roundest(pieces[k]) for k in chosen]), apart


def _distinct(knots: list[float]) -> tuple[float, ...]:
    return tuple(sorted(set(knots)))


def _roundest(piece: Piece) -> float:
    """The number in the piece with the fewest digits: for a whole-number column, the value."""
    if piece.low <= 0 < piece.high:
        return 0.0
    digits = -math.ceil(math.log10(max(abs(piece.low), abs(piece.high))))
    for places in range(digits, digits + 17):
        candidate = round(math.ceil(piece.low * 10.0**places) / 10.0**places, places)
        if piece.low <= candidate < piece.high:
            return float(candidate)
    return piece.low
