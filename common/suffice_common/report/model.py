"""The report on a model, for those who must decide whether to rely on it."""

import math
from collections.abc import Sequence

import numpy as np

from suffice_common.evaluation import CalibrationBin
from suffice_common.model import ModelFile
from suffice_common.parts import model_id
from suffice_common.privacy import THRESHOLD_SHARE, Cost, epsilon_of
from suffice_common.report.charts import Scale, unit_square
from suffice_common.report.effects import effects
from suffice_common.report.page import render
from suffice_common.report.summary import class_facts, target_facts

MOST_CURVES = 5  # in one chart; the stylesheet has a colour and a dash for each
POOLS = 6  # of a calibration curve; finer bins show their noise and little else


def model_report(model: ModelFile) -> str:
    """One HTML page."""
    return render("model.html", **model_values(model))


def model_values(model: ModelFile) -> dict[str, object]:
    """What `model.html`, and any template that extends it, is filled from."""
    evaluation = model.evaluation
    measured = {"The model": evaluation.joint} if evaluation.joint else evaluation.peers
    aucs = [each.auc for each in (evaluation.joint, *evaluation.peers.values()) if each]
    lows = [each.low for each in (*aucs, evaluation.joint_auc) if each]
    epsilons = [spent.epsilon for spent in model.privacy.values() if spent.epsilon is not None]
    epsilon = max(epsilons) if len(epsilons) == len(model.privacy) > 0 else None
    return {
        "model": model,
        "model_id": model_id(model),
        "effects": effects(model),
        "curves": list(measured.items())[:MOST_CURVES],
        "pooled": pooled,
        "class_facts": list(class_facts(model)),
        "target_facts": list(target_facts(model)),
        "square": unit_square(),
        "auc_scale": Scale(math.floor(10 * min([0.5, *lows])) / 10, 1),
        "epsilon": epsilon,
        "factor": None if epsilon is None else odds_factor(epsilon),
        "epsilon_if_known_to_all": None if epsilon is None else _combined(model),
    }


def pooled(bins: Sequence[CalibrationBin]) -> list[CalibrationBin]:
    """Neighbouring bins merged, in steps that are even in rows and probability taken together."""
    held = sorted((each.predicted, each.observed, each.rows) for each in bins if each.rows > 0)
    if not held:
        return []
    predicted, observed, rows = np.array(held).T
    progress = ((np.cumsum(rows) - rows / 2) / rows.sum() + predicted) / (1 + predicted[-1])
    pool = (POOLS * progress).astype(int)
    return [
        CalibrationBin(
            predicted=np.average(predicted[members], weights=rows[members]),
            observed=np.average(observed[members], weights=rows[members]),
            rows=rows[members].sum(),
        )
        for members in pool == np.unique(pool)[:, None]
    ]


def odds_factor(epsilon: float) -> str:
    """How many times likelier one person can make any outcome, in words."""
    if epsilon > math.log(1e6):
        return "over a million"
    factor = math.exp(epsilon)
    return f"{factor:.2f}" if factor < 10 else f"{math.ceil(factor):,}"


def _combined(model: ModelFile) -> float | None:
    deltas = [spent.delta for spent in model.privacy.values() if spent.delta]
    if len(deltas) < 2:
        return None
    rho, delta = sum(spent.rho or 0 for spent in model.privacy.values()), min(deltas)
    return epsilon_of(Cost(rho=rho, delta=THRESHOLD_SHARE * delta), delta)
