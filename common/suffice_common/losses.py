"""The linear-odd losses: those whose odd part is a line, loss(v) - loss(-v) = 2 a v.

For such a loss and labels y of -1 or 1, the risk of scores v = x . w splits in two:

    mean of loss(y v) = mean of even(v) + a w . mean of (y x)

The first term needs no label. The second needs them only through the mean operator, mean of (y x).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from suffice_common.arrays import Matrix

LossName = Literal[
    "square", "logistic", "matsushita", "unhinged", "perceptron", "double_hinge", "rho"
]
RHO = 1.0  # any other slope of the rho loss is the same as another penalty


@dataclass(frozen=True)
class Loss:
    value: Callable[[Matrix], Matrix]
    """Of the margin y v."""
    odd: float
    """The slope a of the odd part."""
    even_slope: Callable[[Matrix], Matrix]
    """The derivative of the even part; at a kink, a subgradient."""
    steepest: float
    """The bound on `even_slope`."""
    curvature: float
    """The bound on the second derivative. For a loss with kinks, the scale of a sound step."""
    smooth: bool = True


LOSSES: dict[LossName, Loss] = {
    "square": Loss(lambda v: (1 - v) ** 2, -2, lambda v: 2 * v, np.inf, 2),
    "logistic": Loss(lambda v: np.logaddexp(0, -v), -0.5, lambda v: np.tanh(v / 2) / 2, 0.5, 0.25),
    "matsushita": Loss(lambda v: np.hypot(1, v) - v, -1, lambda v: v / np.hypot(1, v), 1, 1),
    "unhinged": Loss(lambda v: 1 - v, -1, np.zeros_like, 0, 0),
    "perceptron": Loss(
        lambda v: np.maximum(0, -v), -0.5, lambda v: np.sign(v) / 2, 0.5, 0.5, smooth=False
    ),
    "double_hinge": Loss(
        lambda v: np.maximum(-v, np.maximum(0, 1 - v) / 2),
        -0.5,
        lambda v: np.sign(v) * (np.abs(v) > 1) / 2,
        0.5,
        0.5,
        smooth=False,
    ),
    "rho": Loss(
        lambda v: RHO * (np.abs(v) - v) + 1,
        -RHO,
        lambda v: RHO * np.sign(v),
        RHO,
        RHO,
        smooth=False,
    ),
}
