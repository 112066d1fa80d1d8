"""Each row's share of a logistic gradient under weak labels. Peers and in-memory fits use the same.

Chances are (rows, outputs). With two classes there is one output, the second class's.
"""

import numpy as np

from suffice_common.arrays import Matrix

TINY = 1e-12


def of_all_classes(chances: Matrix) -> Matrix:
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def posterior(chances: Matrix, likelihoods: Matrix) -> Matrix:
    """The chances once the label is seen. likelihoods: (rows, classes), P(its label | class).

    Less the chances themselves, this is the gradient of the forward-corrected log-likelihood.
    """
    joint = (of_all_classes(chances) + TINY) * (likelihoods + TINY**2)
    return (joint / joint.sum(axis=1, keepdims=True))[:, -chances.shape[1] :]


def information(chances: Matrix, likelihoods: Matrix) -> Matrix:
    """The variance of that gradient over the labels, for (labels, classes) `likelihoods`."""
    every = of_all_classes(chances)
    ratio = (1 / (every @ likelihoods.T + TINY)) @ likelihoods**2
    return (every**2 * np.maximum(ratio - 1, 0))[:, -chances.shape[1] :]


def confidence_weights(confidences: Matrix, own: int, most: float) -> Matrix:
    """(rows, classes): how many rows of each class one row of class `own` stands for.

    That is each confidence over the own class's, scaled down if the others come to over `most`.
    """
    weights = confidences / np.maximum(confidences[:, [own]], TINY)
    weights[:, own] = 0
    weights *= most / np.maximum(weights.sum(axis=1, keepdims=True), most)
    weights[:, own] = 1
    return weights
