"""Notice, from releases alone, that peers mean different things by the same column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from suffice_common.arrays import Matrix, Vector
from suffice_common.cells import MISSING, level_key
from suffice_common.errors import PeersDisagree
from suffice_common.protocol import Release
from suffice_common.study import Study
from suffice_coordinator.learning.knots import CLEAR, NUMBER_EDGES
from suffice_coordinator.learning.moments import ClassMoments

ENOUGH = 30  # rows, below which a difference between two peers says nothing
REMEDY = 'One owner must map it in their config, or leave it out with "features".'


@dataclass
class Sketch:
    """One peer's first histogram of a column, and the levels that it has named since."""

    missing: float
    texts: float
    numbers: Vector
    days: Vector
    sigma: float
    levels: dict[str, int] = field(default_factory=dict)
    threshold: float = 0.0

    def clear(self, counts: Vector) -> Vector:
        return np.where(counts > CLEAR * self.sigma, counts, 0.0)

    @property
    def kinds(self) -> dict[str, float]:
        held = {"text": np.array([self.texts]), "numbers": self.numbers, "dates": self.days}
        return {kind: float(self.clear(counts).sum()) for kind, counts in held.items()}

    @property
    def present(self) -> float:
        return sum(self.kinds.values())


def _lacked(mine: Mapping[str, int], theirs: Mapping[str, int], threshold: float) -> list[str]:
    """My levels that they would surely have named, if they had them at my rate."""
    known, scale = set(map(level_key, theirs)), sum(theirs.values()) / max(sum(mine.values()), 1)
    return [
        level
        for level, count in mine.items()
        if level != MISSING and level_key(level) not in known and count * scale > 2 * threshold
    ]


def _shown(levels: Mapping[str, int]) -> str:
    return ", ".join(sorted(level for level in levels if level != MISSING)[:8])


def check_classes(study: Study, found: Mapping[str, Release]) -> None:
    """A peer may lack a class. Two peers that each lack one of the other's spell them apart."""
    for (one, first), (other, second) in combinations(found.items(), 2):
        ours, theirs = (
            {level: n for level, n in release.levels[0].items() if level != MISSING}
            for release in (first, second)
        )
        apart = _lacked(ours, theirs, second.threshold) and _lacked(theirs, ours, first.threshold)
        disjoint = not set(map(level_key, ours)) & set(map(level_key, theirs))
        sizes = sorted([len(ours), len(theirs)])
        if apart and (study.layout == "vertical" or sizes == [2, 2] or (disjoint and sizes[0] > 1)):
            raise PeersDisagree(
                f'the label "{study.label}" has the classes {_shown(ours)} at peer "{one}", but '
                f'{_shown(theirs)} at peer "{other}". One owner must map its classes to match, '
                'or, if the peers really see different classes, list all in "classes".'
            )


def check_column(name: str, sketches: Mapping[str, Sketch]) -> None:
    telling = {p: s for p, s in sketches.items() if s.present > max(ENOUGH, 10 * s.sigma)}
    if len(telling) < 2:
        return
    one = max(telling, key=lambda peer: telling[peer].present)
    for other, sketch in telling.items():
        if views := _differing(telling[one], sketch):
            raise PeersDisagree(
                f'"{name}" holds {views[0]} at peer "{one}", but {views[1]} at peer "{other}". '
                f'{REMEDY} If the peers really differ so, declare its levels or knots in "columns".'
            )


def _differing(first: Sketch, second: Sketch) -> tuple[str, str] | None:
    """How each of two peers sees a column, if they have next to nothing in common."""
    pair = first, second
    if _overlap(*(np.array(list(sketch.kinds.values())) for sketch in pair)) < 0.1:
        one, other = (max(sketch.kinds, key=sketch.kinds.__getitem__) for sketch in pair)
        return one, other
    # A column with one value at a peer, such as the site's own name, differs by design.
    if all(len(sketch.levels) > 1 for sketch in pair):
        one_lacks, other_lacks = (
            sum(a.levels[level] for level in _lacked(a.levels, b.levels, b.threshold)) / a.present
            for a, b in (pair, pair[::-1])
        )
        if min(one_lacks, other_lacks) > 0.9:
            return f"the levels {_shown(first.levels)}", _shown(second.levels)
    sizes = [_magnitudes(sketch) for sketch in pair]
    if all(size.sum() > 0.5 * sketch.present for size, sketch in zip(sizes, pair, strict=True)):
        middles = [int(np.searchsorted(np.cumsum(size), size.sum() / 2)) for size in sizes]
        if abs(middles[0] - middles[1]) >= 2 and _overlap(*sizes) < 0.25:
            one, other = (f"numbers around {2 * 4.0 ** (k - 11):.3g}" for k in middles)
            return one, f"{other} (another unit?)"
    return None


def _magnitudes(sketch: Sketch) -> Vector:
    """Counts of the non-zero numbers by power of 4, whatever their sign."""
    counts, zero = sketch.clear(sketch.numbers), len(NUMBER_EDGES) // 2
    return counts[:zero][::-1] + counts[zero + 1 :]


def _overlap(one: Vector, other: Vector) -> float:
    return float(np.minimum(one / one.sum(), other / other.sum()).sum())


def check_label_sense(
    study: Study,
    classes: Sequence[str],
    shared: ClassMoments,
    sums: Mapping[str, tuple[Matrix, float]],
) -> None:
    """Two classes must not differ, on the shared columns, in opposite ways at two peers.

    sums: for each peer, (classes, 1 + shared width) with the count first, and their noise.
    """
    one = max(sums, key=lambda peer: sums[peer][0][:, 0].min())
    for other in sums:
        if other != one and (swapped := _swapped(study, shared, sums[one], sums[other])):
            first, second = (classes[k] for k in swapped)
            raise PeersDisagree(
                f'the label "{study.label}" looks inverted: what peer "{one}" calls "{first}", '
                f'peer "{other}" seems to call "{second}". One owner must map its classes to match.'
            )


def _swapped(
    study: Study, shared: ClassMoments, *pair: tuple[Matrix, float]
) -> tuple[int, int] | None:
    (ours, our_noise), (theirs, their_noise) = pair
    if study.layout == "vertical" and len(ours) == 2:
        # The same people, so mirrored counts are no coincidence.
        doubt = 2.5 * np.hypot(our_noise, their_noise) + 0.5
        mirrored = np.abs(ours[:, 0] - theirs[::-1, 0]).max() < doubt
        if mirrored and abs(ours[0, 0] - ours[1, 0]) > max(20 * doubt, ours[:, 0].sum() / 10):
            return 0, 1
    sizes = [np.maximum(sums[:, 0], 1) for sums, _ in pair]
    spread = shared.mean + max(our_noise, their_noise) ** 2 / np.median(sizes) + 1e-9
    covariance = shared.scatter / shared.rows / np.sqrt(np.outer(spread, spread))
    means = [s[:, 1:] / n[:, None] / np.sqrt(spread) for (s, _), n in zip(pair, sizes, strict=True)]

    def products(a: Matrix, b: Matrix) -> Matrix:
        """For each pair of classes, the inner product of their gap in `a` and their gap in `b`."""
        inner = a @ b.T
        return inner.diagonal()[:, None] + inner.diagonal() - inner - inner.T

    # A class's mean errs by sampling, which falls as 1 / rows, and by the noise on its sums and
    # on its count, which falls as 1 / rows^2 and so rules a rare class.
    centre = shared.mean / np.sqrt(spread)
    errors = np.array([covariance, np.diag(1 / spread) + np.outer(centre, centre)])
    overlaps = np.tensordot(errors, errors, axes=([1, 2], [1, 2]))
    chance = 1.0
    for (_, noise), size in zip(pair, sizes, strict=True):
        each = np.array([1 / size, (noise / size) ** 2])
        both = each[:, :, None] + each[:, None]
        chance = chance * np.sqrt(np.einsum("aij,ab,bij->ij", both, overlaps, both))
    agreement = products(*means)
    lengths = np.sqrt(np.abs(products(means[0], means[0]) * products(means[1], means[1])))
    usable = np.minimum(*sizes) > max(ENOUGH, 5 * our_noise, 5 * their_noise)
    opposed = (agreement < -6 * np.sqrt(chance)) & (agreement < -0.4 * lengths)
    found = np.argwhere(opposed & usable & usable[:, None])
    return (int(found[0, 0]), int(found[0, 1])) if len(found) else None
