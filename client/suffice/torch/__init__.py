"""Losses for training deep networks on weak labels. Needs the extra `torch`.

They run on your own rows, in your own process, and are outside the privacy guarantee.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "suffice.torch needs an extra. In Suffice's checkout, run: pip install '.[torch]'",
        name="torch",
    )

from suffice.torch.binary import (
    NonNegativePULoss,
    PNULoss,
    SimilarDissimilarLoss,
    UnbiasedPULoss,
    UnlabeledUnlabeledLoss,
)
from suffice.torch.confidence import PositiveConfidenceLoss, SingleClassConfidenceLoss
from suffice.torch.importance import dynamic_importance_weights
from suffice.torch.multiclass import (
    BackwardCorrectedLoss,
    ComplementaryLabelLoss,
    ForwardCorrectedLoss,
    PartialLabelLoss,
    estimate_transition,
)

__all__ = [
    "BackwardCorrectedLoss",
    "ComplementaryLabelLoss",
    "ForwardCorrectedLoss",
    "NonNegativePULoss",
    "PNULoss",
    "PartialLabelLoss",
    "PositiveConfidenceLoss",
    "SimilarDissimilarLoss",
    "SingleClassConfidenceLoss",
    "UnbiasedPULoss",
    "UnlabeledUnlabeledLoss",
    "dynamic_importance_weights",
    "estimate_transition",
]
