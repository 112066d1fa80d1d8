"""Checks of a density ratio's source and target, column by column."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import hypergeom
from sklearn.utils.validation import check_array

from suffice_common.arrays import Matrix, Vector

# Past this share of target rows above every source row's ratio, no weighting can stand for them.
MAX_UNCOVERED = 0.9
# A few rows can fall apart in one of many columns by luck. At most this share of them is refused.
MAX_CHANCE = 0.001


def check_names(name: str, given: list[str], known: list[str]) -> None:
    if given != known:
        lacks, adds = [c for c in known if c not in given], [c for c in given if c not in known]
        faults = [f"{how} {which}" for how, which in (("lacks", lacks), ("adds", adds)) if which]
        raise ValueError(
            f"{name} differs in its columns from the source given to fit: it "
            f"{' and '.join(faults) or 'orders them differently'}. Give both the same columns, in "
            "the same order"
        )


def finite_numbers(name: str, table: ArrayLike, columns: list[str]) -> Matrix:
    try:
        rows = check_array(table, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is not a dense table of numbers. Give it the shape (rows, columns), and "
            "encode text and dates alike in the source and the target"
        ) from error
    if (bad := ~np.isfinite(rows)).any():
        row, column = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name} has NaN or infinity in {bad.any(axis=1).sum():,} of its rows, first in row "
            f"{row}, column {columns[column] if columns else column!r}. Drop those rows, or fill "
            "the source and the target alike, as with one SimpleImputer"
        )
    return rows


def _most_in_a_gap(source: Vector, target: Vector) -> int:
    """The most target values between two neighbours of the source, or beyond both of its ends."""
    known = np.unique(source)
    gaps = np.searchsorted(known, target[~np.isin(target, known)]) % len(known)
    return int(np.bincount(gaps, minlength=1).max())


def check_columns(source: Matrix, target: Matrix, columns: list[object]) -> None:
    """Refuse a column that parts the samples alone. Among many, it hardly moves a distance."""
    apart = np.array([_most_in_a_gap(*pair) for pair in zip(source.T, target.T, strict=True)])
    # Of one population, a gap holds k target rows if the k rows after its start are all such.
    by_luck = source.size * hypergeom.pmf(apart, len(source) + len(target) - 1, len(target), apart)
    found = np.flatnonzero((apart > MAX_UNCOVERED * len(target)) & (by_luck < MAX_CHANCE))
    if len(found):
        named = ", ".join(f"column {columns[each]!r}" for each in found[:5])
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        raise ValueError(
            f"the source has almost no rows like the target's in {named}{more}, so no weights can "
            "make it stand for the target. Drop what only tells the two apart, such as an "
            "identifier, a site or a date"
        )
