"""Muon (Jordan et al., 2024): momentum that is orthogonalised before each step.

PyTorch's own always multiplies in bfloat16, which is up to fifty times slower than float32 on a CPU that lacks it.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from mtcnn_models.core.devices import has_bfloat16

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # coefficients of x, x³ and x⁵; iterated, the polynomial takes 0..1 to about 1
_ADAMW_RMS = 0.2  # updates of this size let Muon and AdamW share a learning rate


def newton_schulz(matrix: Tensor, iterations: int) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    rows, columns = matrix.shape
    if rows > columns:  # the Gram matrix of the shorter side is cheaper
        return newton_schulz(matrix.T, iterations).T
    dtype = torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32
    x = (matrix / matrix.norm().clamp(min=1e-7)).to(dtype)
    linear, cubic, quintic = _QUINTIC
    for _ in range(iterations):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _as_matrix(weight: Tensor) -> Tensor:
    """A weight as (outputs, inputs). For a matrix or a channels-last kernel this is a view, not a copy."""
    return (weight.permute(0, 2, 3, 1) if weight.ndim == 4 else weight).flatten(1)


def _like(weight: Tensor, matrix: Tensor) -> Tensor:
    """The inverse of `_as_matrix`."""
    if weight.ndim != 4:
        return matrix.reshape(weight.shape)
    outputs, inputs, height, width = weight.shape
    return matrix.reshape(outputs, height, width, inputs).permute(0, 3, 1, 2)


class Muon(torch.optim.Optimizer):
    """Muon with Nesterov momentum and decoupled weight decay. The caller sets the group's `lr` before each step.

    Args:
        weights: Matrices and convolution kernels.
        weight_decay: As AdamW's.
        iterations: Of `newton_schulz`, in each step.
    """

    def __init__(self, weights: Iterable[Tensor], weight_decay: float, iterations: int) -> None:
        super().__init__(weights, {"lr": 0.0})
        self.weight_decay = weight_decay
        self.iterations = iterations

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Updates each weight from its gradient."""
        (group,) = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            if not state:
                state["mean"] = torch.zeros_like(weight)
            momentum = state["mean"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = newton_schulz(_as_matrix(weight.grad.lerp(momentum, _MOMENTUM)), self.iterations)
            step_size = group["lr"] * _ADAMW_RMS * math.sqrt(max(update.shape))
            weight.mul_(1 - group["lr"] * self.weight_decay).sub_(_like(weight, update), alpha=step_size)
