"""Suffice's learners as scikit-learn estimators, on data in memory. Needs the extra `sklearn`."""

from suffice.sklearn.base import MeanOperatorClassifier
from suffice.sklearn.importance import ULSIF, RuLSIF
from suffice.sklearn.proportions import LabelProportionsClassifier
from suffice.sklearn.weak import (
    ComplementaryLabelClassifier,
    ConfidenceClassifier,
    NoisyLabelClassifier,
    PartialLabelClassifier,
    PositiveNegativeUnlabeledClassifier,
    PositiveUnlabeledClassifier,
    SimilarDissimilarClassifier,
    UnlabeledUnlabeledClassifier,
)

__all__ = [
    "ULSIF",
    "ComplementaryLabelClassifier",
    "ConfidenceClassifier",
    "LabelProportionsClassifier",
    "MeanOperatorClassifier",
    "NoisyLabelClassifier",
    "PartialLabelClassifier",
    "PositiveNegativeUnlabeledClassifier",
    "PositiveUnlabeledClassifier",
    "RuLSIF",
    "SimilarDissimilarClassifier",
    "UnlabeledUnlabeledClassifier",
]
