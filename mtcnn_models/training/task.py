"""What the training loop needs to know of a model."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from mtcnn_data.loaders.base import Loader
from mtcnn_models.core.weights import Model

_SETTLING_STEPS = 10  # by which the momentum has fallen to its default of 0.1


class TrainingTask(nn.Module):
    """A model with its data and its losses. Calling it on a batch gives the weighted losses by name."""

    loader: Loader[Any]
    progress = 0.0  # of the run, 0..1
    benefits_from_bfloat16 = True  # on a CPU that has it
    muon_iterations = 5

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self) -> None:
        """Work done once, on the device, before the first step."""

    def begin_step(self, step: int, steps: int) -> None:
        self.progress = step / steps
        # BatchNorm's statistics start as a plain mean, or a short run would store their initial values.
        for module in self.modules() if step < _SETTLING_STEPS else ():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1 / (step + 1)

    def matrices(self) -> Iterable[Tensor]:
        """The hidden weights, which Muon can train."""
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Scores on the val split; none if there is no such split."""
        raise NotImplementedError

    def finished(self) -> Model:
        """The model to store."""
        raise NotImplementedError


def mean_of(values: Tensor, weights: Tensor) -> Tensor:
    """Zero, not NaN, when nothing is selected."""
    return (values * weights).sum() / weights.sum().clamp(min=1)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def on_device(batch: Any, device: torch.device) -> Any:
    return type(batch)(*(tensor.to(device, non_blocking=True) for tensor in batch))
