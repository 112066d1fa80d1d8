"""AUC, Brier score and calibration from noisy histograms; and what the moments alone suggest."""

from statistics import NormalDist

import numpy as np

from suffice_common.arrays import Matrix, Vector, softmax
from suffice_common.encoding import spans
from suffice_common.evaluation import CalibrationBin, Estimate, Measured
from suffice_coordinator.learning.calibration import ScoreCounts
from suffice_coordinator.learning.fits import Fit
from suffice_coordinator.learning.moments import ClassMoments

Z = 1.96


def measure(scores: ScoreCounts) -> Measured | None:
    """None if the held-out rows of a class are too few to stand out from the noise."""
    (noes, yeses), noise = scores.counts, scores.noise
    totals, bins = scores.counts.sum(axis=1), len(noes)
    if (totals < np.maximum(5, 2 * noise * bins**0.5)).any():
        return None
    logits = scores.middles
    chance = softmax(logits[:, None])[:, 0]

    def estimate(value: float, slopes: Matrix) -> Estimate:
        """The delta method, from how the figure moves with each count."""
        variance = (slopes**2 * (np.maximum(scores.counts, 0.2) + noise[:, None] ** 2)).sum()
        low, value, high = np.clip(value + np.array([-Z, 0, Z]) * np.sqrt(variance), 0, 1)
        return Estimate(value=value, low=low, high=high)

    # Within one bin of calibrated logits, a yes still outscores a no more often than not.
    tie = min(0.5 + (logits[1] - logits[0]) / 12, 0.75)
    beats = (np.cumsum(noes) - (1 - tie) * noes) / totals[0]
    beaten = (np.cumsum(yeses[::-1])[::-1] - (1 - tie) * yeses) / totals[1]
    auc = float(yeses @ beats / totals[1])
    losses = np.array([chance**2, (1 - chance) ** 2])
    brier = float((losses * scores.counts).sum() / totals.sum())
    accuracy = None
    if scores.right is not None:
        share = float(np.clip(scores.right / totals[1], 0, 1))
        error = np.sqrt(share * (1 - share) / totals[1] + bins * (noise[1] / totals[1]) ** 2 / 2)
        accuracy = Estimate(
            value=share, low=max(share - Z * error, 0), high=min(share + Z * error, 1)
        )
    rates = np.cumsum(np.pad(scores.counts[:, ::-1], ((0, 0), (1, 0))), axis=1) / totals[:, None]
    return Measured(
        rows=round(totals.sum() / scores.questions),
        auc=estimate(auc, (np.array([beaten, beats]) - auc) / totals[:, None]),
        brier=estimate(brier, (losses - brier) / totals.sum()),
        accuracy=accuracy,
        calibration=_calibration(scores, chance),
        roc=np.maximum.accumulate(rates.clip(0, 1), axis=1).T.round(4).tolist(),
    )


def _calibration(scores: ScoreCounts, chances: Vector) -> tuple[CalibrationBin, ...]:
    """Neighbouring bins, merged from the top until each stands out from its noise."""
    sizes, merged, end = scores.counts.sum(axis=0), [], len(chances)
    for start in reversed(range(end)):
        rows, span = sizes[start:end].sum(), slice(start, end)
        if rows >= max(20, 4 * scores.noise.max() * (end - start) ** 0.5):
            predicted = np.average(chances[span], weights=np.maximum(sizes[span], 0))
            observed = np.clip(scores.counts[1, span].sum() / rows, 0, 1)
            merged.append(CalibrationBin(predicted=predicted, observed=observed, rows=round(rows)))
            end = start
    return tuple(reversed(merged))


def auc_of(separation: float) -> float:
    """The AUC of two normal scores whose means lie sqrt(`separation`) deviations apart."""
    return NormalDist().cdf((max(separation, 0) / 2) ** 0.5)


def separation_of(auc: float) -> float:
    return 2 * NormalDist().inv_cdf(min(max(auc, 0.5), 0.9999)) ** 2


def separation(moments: ClassMoments, fit: Fit) -> float:
    """The squared gap between a class's scores and the rest's, in within-class deviations."""
    weights = fit.over(moments.columns).weights
    gaps = np.einsum("kw,wk->k", moments.gaps, weights)
    variances = np.einsum("wk,wk->k", weights, moments.within @ weights)
    return mean_separation(gaps, variances, moments)


def mean_separation(gaps: Vector, variances: Vector, moments: ClassMoments) -> float:
    # For a calibrated logit the two are equal; noise must not make the variance vanish.
    variances = np.maximum(variances, np.abs(gaps) / 4 + 1e-12)
    return float(np.average(gaps**2 / variances, weights=moments.priors[moments.outputs]))


def unique_shares(moments: ClassMoments, fit: Fit) -> dict[str, float]:
    """For each column, the share of the score's variance that no other could stand in for."""
    weights = fit.over(moments.columns).weights
    floor = 1 + moments.scatter_noise + 1e-3 * moments.scatter.diagonal()
    inverse = np.linalg.inv(moments.scatter + np.diag(floor))
    whole = (weights * (moments.scatter @ weights)).sum() + 1e-12
    shares = {}
    for column, span in zip(moments.columns, spans(moments.columns), strict=True):
        unique = np.linalg.inv(inverse[span, span]) - np.diag(floor[span])
        share = (weights[span] * (unique @ weights[span])).sum() / whole
        shares[column.name] = float(np.clip(share, 0, 1))
    return shares
