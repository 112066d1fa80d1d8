"""What every loss shares: its precision, its reduction and the checks of its input.

Matrices and priors stay in NumPy and follow each batch to its device. As buffers, they would be
rounded by `module.half()`, and a device without float64 could not hold them.
"""

import reprlib
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, SupportsFloat, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from suffice_common.arrays import Matrix

Reduction = Literal["mean", "sum", "none"]
MarginLoss = Literal["sigmoid", "logistic"]

# The most that one class's loss counts for. Were it infinite, a weight of 0 or weights of both
# signs would give NaN. No training gets near it, and float32 can still add up 1e18 of them.
MAX_LOSS = 1e20
# Batches in a row that may train nothing. If even a tenth of them hold every group, such a run
# comes by chance once in 400,000 batches.
MAX_IDLE = 100

_OF_MARGIN: dict[MarginLoss, Callable[[Tensor], Tensor]] = {
    "sigmoid": lambda margins: torch.sigmoid(-margins),
    "logistic": lambda margins: -nn.functional.logsigmoid(margins),
}


class WeakLoss(nn.Module):
    """A loss with one term for each row. The mean of the terms is the risk."""

    def __init__(self, *, reduction: Reduction = "mean") -> None:
        super().__init__()
        check_option("reduction", reduction, Reduction)
        self.reduction = reduction
        self._patience = 1  # none at first, since a loss may be made anew for each batch

    def _watch(self, fault: str | None) -> None:
        """fault: why this batch trains nothing, if so. It warns once for a run of such batches."""
        self._patience = self._patience - 1 if fault else MAX_IDLE
        if self._patience == 0:
            warnings.warn(f"{type(self).__name__} is training nothing: {fault}", stacklevel=2)

    def _reduce(self, terms: Tensor, outputs: Tensor) -> Tensor:
        """In the dtype of the network's `outputs`. Autocast keeps float32, as for torch's own."""
        if self.reduction != "none":
            terms = (terms / max(terms.numel(), 1) if self.reduction == "mean" else terms).sum()
        device = outputs.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            return terms
        return terms.to(outputs.dtype)


def check_option(name: str, value: object, options: object) -> None:
    """options: a Literal type."""
    known = get_args(options)
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} is {value!r}. Choose one of: {', '.join(known)}")


def check_tensor(name: str, given: object) -> None:
    """Nothing is converted: outputs that have been through a list or NumPy have no gradient."""
    if not isinstance(given, Tensor):
        raise ValueError(
            f"{name} is of type {type(given).__name__}. Pass a tensor: the network's outputs as "
            "they are, and other values through torch.as_tensor"
        )


def number(name: str, value: object) -> float:
    """From a number of Python or NumPy, or a tensor that holds one."""
    if isinstance(value, SupportsFloat) and not isinstance(value, str):
        with suppress(TypeError, ValueError, RuntimeError):
            return float(value)
    raise ValueError(f"{name} is {reprlib.repr(value)}. Give one number, as an int or a float")


def whole_number(name: str, value: object) -> int:
    if not (given := number(name, value)).is_integer():
        raise ValueError(f"{name} is {given:g}. Give a whole number")
    return int(given)


def widened(outputs: Tensor) -> Tensor:
    """At least float32: corrected risks are differences, which half precision would cancel."""
    if not outputs.is_floating_point():
        raise ValueError(f"the network's outputs are {outputs.dtype}. Pass them first, as floats")
    return outputs.to(torch.promote_types(outputs.dtype, torch.float32))


def as_array(values: Tensor | ArrayLike) -> Matrix:
    if isinstance(values, Tensor):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, dtype=np.float64)


def numbers(name: str, values: Tensor | ArrayLike) -> Matrix:
    try:
        return as_array(values)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"{name} is {reprlib.repr(values)}. Give a tensor, an array or a list of numbers, "
            "with any rows of one length"
        ) from None


def like(values: Matrix, other: Tensor) -> Tensor:
    return torch.as_tensor(values, dtype=other.dtype, device=other.device)


def check_shape(name: str, given: Tensor, shape: tuple[int, ...]) -> None:
    check_tensor(name, given)
    if given.shape != shape:
        raise ValueError(
            f"{name} has the shape {tuple(given.shape)}. Give it the shape {tuple(shape)}"
        )


def whole_numbers(name: str, labels: Tensor, lowest: int, highest: int) -> Tensor:
    """The labels as indices. Unchecked, a negative one would count from the end of a table."""
    whole = labels.long()
    wrong = (whole != labels) | (whole < lowest) | (whole > highest)
    if not labels.is_meta and wrong.any():
        raise ValueError(
            f"{name} holds {labels[wrong][0].item():g}. "
            f"Give whole numbers from {lowest} to {highest}"
        )
    return whole


def column(name: str, values: Tensor) -> Tensor:
    """(rows,) from (rows,) or (rows, 1). Mixing the two would broadcast to a square."""
    check_tensor(name, values)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has the shape {tuple(values.shape)}. Give one value for each row")
    return values.flatten()


def _bounded(values: Tensor, most: float) -> Tensor:
    """Clamped, but with the gradient left whole, so that a row far in the wrong still learns."""
    bounded = values.clone()
    bounded.detach().clamp_(-most, most)
    return bounded


def margin_losses(scores: Tensor, loss: MarginLoss) -> Tensor:
    """(rows, 2): each row's loss if it is negative, and if it is positive."""
    margins = _bounded(widened(column("scores", scores)), MAX_LOSS)
    return _OF_MARGIN[loss](torch.stack([-margins, margins], dim=1))


def log_chances(logits: Tensor, classes: int | None = None) -> Tensor:
    """(rows, ..., classes) from (rows, classes, ...) logits. Equal infinities tie."""
    check_tensor("logits", logits)
    if logits.ndim < 2 or logits.shape[1] < 2 or classes not in (None, logits.shape[1]):
        raise ValueError(
            f"logits has the shape {tuple(logits.shape)}. Give a row for each example, and a "
            f"column for each of {classes or 'two or more'} classes"
        )
    wide = widened(logits)
    finite = _bounded(wide, torch.finfo(wide.dtype).max)
    return _bounded(finite.log_softmax(dim=1), MAX_LOSS).movedim(1, -1)
