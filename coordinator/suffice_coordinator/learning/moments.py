"""From noisy class sums and Gram cells to moments that some real table could have had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suffice_common.arrays import Integers, Mask, Matrix, Vector
from suffice_common.encoding import Encoding, gram_cells, spans, total_width


@dataclass(frozen=True)
class ClassMoments:
    """First and second moments of one population's encoded rows, as sums over its rows."""

    columns: tuple[Encoding, ...]
    counts: Vector
    """(classes,)."""
    sums: Matrix
    """(classes, width)."""
    scatter: Matrix
    """(width, width): rows times the covariance. Positive semi-definite."""
    sum_noise: float
    """The standard deviation of the privacy noise on each of `sums`."""
    scatter_noise: float
    dispersion: float = 1.0
    """What all of these have been divided by, to count rows by what weak labels are worth."""

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def priors(self) -> Vector:
        return self.counts / self.rows

    @property
    def mean(self) -> Vector:
        mean: Vector = self.sums.sum(axis=0) / self.rows
        return mean

    @property
    def contrasts(self) -> Matrix:
        """(width, classes): rows times the covariance of each slot with each class."""
        return (self.sums - np.outer(self.counts, self.mean)).T

    @property
    def outputs(self) -> slice:
        """The classes that get a logit: with two classes, only the second."""
        return slice(1 if len(self.counts) == 2 else 0, None)

    @property
    def class_means(self) -> Matrix:
        return self.sums / self.counts[:, None]

    @property
    def gaps(self) -> Matrix:
        """(outputs, width): each class's mean less the mean of all other rows."""
        return ((self.class_means - self.mean) / (1 - self.priors[:, None]))[self.outputs]

    @property
    def within(self) -> Matrix:
        """The covariance inside a class, averaged over the classes."""
        apart = self.class_means - self.mean
        return (self.scatter - (apart.T * self.counts) @ apart) / self.rows

    def thinned(self, dispersion: float) -> "ClassMoments":
        """As if from fewer rows with clean labels, whose sampling error solvers assume."""
        scaled = ("counts", "sums", "scatter", "sum_noise", "scatter_noise")
        fields = {name: getattr(self, name) / dispersion for name in scaled}
        return replace(self, dispersion=dispersion, **fields)

    def with_contrasts(self, priors: Vector, contrasts: Matrix) -> "ClassMoments":
        """The same rows in other classes, from (width, classes) covariances with each class."""
        sums = self.rows * (np.outer(priors, self.mean) + contrasts.T)
        return replace(self, counts=self.rows * priors, sums=sums)

    def reweighted(self, blocks: Matrix, noise: float) -> "ClassMoments":
        """The population that these rows stand for, from its (classes, 1 + width) sums.

        Within each class, slots are taken to be correlated as they are among these rows.
        """
        counts = np.maximum(best_totals(blocks, self.columns), 1e-6)
        rows = zip(blocks[:, 1:], counts, strict=True)
        sums = np.array([_onto_simplex(own, self.columns, count) for own, count in rows])
        mean, member = sums.sum(axis=0) / counts.sum(), membership(self.columns)
        floor = (1 + self.sum_noise) / self.rows
        stretch = (np.eye(len(mean)) - mean[:, None] * (member @ member.T)) * np.sqrt(
            mean / (self.mean + floor)
        )
        apart = sums / counts[:, None] - mean
        scatter = stretch @ self.scatter @ stretch.T * counts.sum() / self.rows
        scatter += (apart.T * counts) @ apart
        return ClassMoments(self.columns, counts, sums, scatter, noise, self.scatter_noise)

    def only(self, names: Sequence[str]) -> "ClassMoments":
        slots = slots_of(self.columns, names)
        by_name = {column.name: column for column in self.columns}
        return replace(
            self,
            columns=tuple(by_name[name] for name in names),
            sums=self.sums[:, slots],
            scatter=self.scatter[np.ix_(slots, slots)],
        )


def slots_of(columns: Sequence[Encoding], names: Sequence[str]) -> Integers:
    where = {column.name: span for column, span in zip(columns, spans(columns), strict=True)}
    slots = [slot for name in names for slot in range(where[name].start, where[name].stop)]
    return np.array(slots, dtype=np.intp)


def membership(columns: Sequence[Encoding]) -> Matrix:
    """(width, columns): 1 where a slot belongs to a column."""
    return np.repeat(np.eye(len(columns)), [column.width for column in columns], axis=0)


def released_cells(panels: Sequence[Sequence[Encoding]]) -> Mask:
    """Where a moments release's values go in the Gram matrix of all the panels side by side."""
    width = sum(map(total_width, panels))
    cells, start = np.zeros((width, width), dtype=np.bool_), 0
    for panel in panels:
        span = slice(start, start := start + total_width(panel))
        cells[span, span] = gram_cells(panel)
    return cells


def best_totals(sums: Matrix, columns: Sequence[Encoding]) -> Vector:
    """For (groups, 1 + width) sums: each group's total, which every column states once more."""
    widths = np.array([column.width for column in columns], dtype=np.intp)
    trust = np.concatenate([[1.0], np.repeat(1 / widths, widths)])
    totals: Vector = sums @ trust / (1 + (1 / widths).sum())
    return totals


def reconcile(
    panels: Sequence[Sequence[Encoding]],
    blocks: Matrix,
    sum_noise: float,
    cells: Vector,
    cell_noise: float,
) -> ClassMoments:
    """Moments from `blocks`, (classes, 1 + width) with the count first, and the Gram's `cells`.

    Each column's slots sum to 1, so the releases state the same totals many times over. Averaging
    those statements removes part of the noise, and what the encoding fixes is then made to hold.
    """
    columns = tuple(column for panel in panels for column in panel)
    member, known = membership(columns), released_cells(panels)
    widths, owner = member.sum(axis=0), member.argmax(axis=1)
    gram = np.zeros(known.shape)
    gram[known] = cells
    gram += gram.T
    crossed = (known | known.T) & (owner[:, None] != owner)

    counts = np.maximum(best_totals(blocks, columns), 1e-6)
    sums, rows = blocks[:, 1:], counts.sum()
    totals, doubt = sums.sum(axis=0), np.full(len(owner), len(counts) ** 0.5 * sum_noise)
    if sum_noise and cell_noise:
        trust = crossed / (widths[owner] * cell_noise**2)
        own = 1 / (len(counts) * sum_noise**2)
        precision = own + trust @ (1 / widths[owner])
        totals, doubt = (own * totals + (trust * gram).sum(axis=1)) / precision, precision**-0.5
    # "Other" is usually empty. Noise there would give unseen and missing values a random weight.
    others = np.cumsum(widths).astype(np.intp) - 1
    totals[others] = np.where(totals[others] > 3.5 * doubt[others], totals[others], -rows)
    totals = _onto_simplex(totals, columns, rows)
    sums = sums + (totals - sums.sum(axis=0)) / len(counts)
    # A slot that nobody fills has nothing to say about the classes, and takes no correction.
    sums *= (filled := totals > 0)
    sums += ((counts[:, None] - sums @ member) / (filled @ member))[:, owner] * filled

    scatter, start = np.zeros(gram.shape), 0
    for panel in filter(None, panels):
        span = slice(start, start := start + total_width(panel))
        scatter[span, span] = _scatter(panel, gram[span, span], totals[span], rows, cell_noise)
    return ClassMoments(columns, counts, sums, scatter, sum_noise, cell_noise)


def _scatter(
    panel: Sequence[Encoding], gram: Matrix, totals: Vector, rows: float, noise: float
) -> Matrix:
    """Of one panel. Columns of different panels are taken to be uncorrelated."""
    member, mean = membership(panel), totals / rows
    owner = member.argmax(axis=1)
    within = owner[:, None] == owner
    scatter = np.where(within, 0, gram - rows * np.outer(mean, mean))
    if noise:
        scatter = _shrink(scatter, mean, member, noise)
    # Noise must not make two neighbouring knots share more mass than rows plausibly could.
    touching = np.clip(gram * within, 0, np.minimum.outer(totals, totals) / 3 if noise else None)
    scatter += touching + np.diag(totals - touching.sum(axis=1))
    scatter -= within * rows * np.outer(mean, mean)
    return _nearest_psd(scatter, totals + noise) if noise else scatter


def _onto_simplex(totals: Vector, columns: Sequence[Encoding], rows: float) -> Vector:
    """The nearest totals that are not negative and, for each column, sum to `rows`."""
    fixed = np.empty_like(totals)
    for span in spans(columns):
        ordered = np.sort(totals[span])[::-1]
        excess = ((np.cumsum(ordered) - rows) / np.arange(1, len(ordered) + 1)).max()
        fixed[span] = totals[span] - excess
    return np.where(fixed > 1e-9 * rows, fixed, 0)


def _shrink(cross: Matrix, mean: Vector, member: Matrix, noise: float) -> Matrix:
    """Keep of each cell the share that is likely to be signal, and restore the zero margins.

    A cell's signal is taken to grow with the sizes of its two slots, by a factor that is estimated
    for each pair of columns.
    """
    owner = member.argmax(axis=1)
    size = np.outer(mean, mean)
    signal = member.T @ (size * (cross**2 - noise**2)) @ member
    spread = member.T @ size**2 @ member
    doubt = noise**2 * np.sqrt(2 * spread)
    expected = size * ((np.maximum(signal, 0) + 0.3 * doubt) / spread)[np.ix_(owner, owner)]
    expected = np.maximum(expected, cross**2 - 9 * noise**2)
    cross = cross * expected / (expected + noise**2)
    cross -= (cross @ member)[:, owner] * mean
    return cross - mean[:, None] * (member.T @ cross)[owner]


def _nearest_psd(scatter: Matrix, sizes: Vector) -> Matrix:
    scale = np.sqrt(np.outer(sizes, sizes))
    values, vectors = np.linalg.eigh(scatter / scale)
    clipped: Matrix = (vectors * np.maximum(values, 0)) @ vectors.T * scale
    return clipped
