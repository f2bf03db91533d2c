"""Muon (Jordan et al., 2024): momentum whose singular values are evened out.

PyTorch's own always multiplies in bfloat16, which is up to fifty times slower than float32 on a CPU that lacks it.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from mtcnn_models.training.task import has_bfloat16

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # of x, x³ and x⁵; applied again and again, it takes 0..1 to about 1
_ADAMW_RMS = 0.2  # steps of this size let both optimisers share a learning rate


def _evened(matrix: Tensor, iterations: int) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _evened(matrix.T, iterations).T
    x = (matrix / matrix.norm().clamp(min=1e-7)).to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
    linear, cubic, quintic = _QUINTIC
    for _ in range(iterations):
        square = x @ x.T
        x = x.addmm(square.addmm(square, square, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _flat(weight: Tensor) -> Tensor:
    """A channels-last kernel as a matrix over the same memory."""
    return (weight.permute(0, 2, 3, 1) if weight.ndim == 4 else weight).flatten(1)


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], weight_decay: float, iterations: int) -> None:
        super().__init__(weights, {"lr": 0.0})
        self.weight_decay, self.iterations = weight_decay, iterations

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if not (state := self.state[weight]):
                state["mean"] = torch.zeros_like(weight)
            mean = state["mean"].lerp_(weight.grad, 1 - _MOMENTUM)
            change = _evened(_flat(weight.grad.lerp(mean, _MOMENTUM)), self.iterations)
            size = group["lr"] * _ADAMW_RMS * math.sqrt(max(change.shape))
            _flat(weight).mul_(1 - group["lr"] * self.weight_decay).sub_(change, alpha=size)
