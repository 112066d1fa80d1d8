"""Dynamic importance weighting (Fang et al. 2020): kernel mean matching on a batch's losses."""

import math

import torch
from torch import Tensor

from suffice.torch.base import column, number, widened

RIDGE = 0.01  # damps the chance differences between two batches of about a hundred rows
MAX_ROWS = 8_192  # of both batches together, whose kernel then takes 256 MB in float32


def dynamic_importance_weights(
    losses: Tensor, validation_losses: Tensor, *, ridge: float = RIDGE
) -> Tensor:
    """Weights under which a training batch's losses look like those of a trusted batch.

    They minimise  squared MMD + ridge * mean(weights^2)  under a Gaussian kernel whose width is
    the median distance between losses. They are at least 0, have a mean of 1, and carry no
    gradient: train on `(weights * losses).mean()`.

    losses, validation_losses: one for each row, as `reduction="none"` gives them.
    ridge: more keeps the weights nearer to 1.
    """
    train = widened(column("losses", losses).detach())
    trusted = column("validation_losses", validation_losses).detach().to(train)
    pooled, rows = torch.cat([train, trusted]), len(train)
    ridge = number("ridge", ridge)
    if not 1e-6 <= ridge < math.inf:
        raise ValueError(f"ridge is {ridge:g}. Give a finite number, at least 1e-6")
    if not (rows and len(trusted) and len(pooled) <= MAX_ROWS):
        raise ValueError(
            f"the batches have {rows} and {len(trusted)} losses. Give at least one in each, and at "
            f"most {MAX_ROWS:,} in all"
        )
    if not pooled.isfinite().all():
        raise ValueError("the losses hold NaN or infinity. Lower the learning rate")
    distances = (train[:, None] / 2 - pooled / 2).abs()  # halved, so that none overflows
    if not distances.any():
        return torch.ones_like(losses)
    kernel = torch.exp(-0.5 * (distances / distances[distances > 0].median()) ** 2)
    with torch.autocast(train.device.type, enabled=False):
        weights = _match(kernel[:, :rows] / rows, kernel[:, rows:].mean(dim=1), ridge)
    return weights.to(losses.dtype).reshape(losses.shape)


def _match(gram: Tensor, wanted: Tensor, ridge: float) -> Tensor:
    """Minimise w' (gram + ridge) w / 2 - wanted' w by accelerated projected gradient descent.

    The gram's eigenvalues are at most 1, so the error falls by e in every `root` steps.
    """
    root = math.sqrt(1 + 1 / ridge)
    weights = ahead = torch.ones_like(wanted)
    for _ in range(math.ceil(12 * root)):
        previous, weights = weights, _project((ahead - gram @ ahead + wanted) / (1 + ridge))
        ahead = weights + (root - 1) / (root + 1) * (weights - previous)
    return weights


def _project(values: Tensor) -> Tensor:
    """The nearest vector that is at least 0 and has a mean of 1."""
    excess = values.sort(descending=True).values.cumsum(dim=0) - len(values)
    counts = torch.arange(1, len(values) + 1, device=values.device)
    return (values - (excess / counts).max()).clamp(min=0)
