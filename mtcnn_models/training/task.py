"""What the training loop needs to know of a model."""

from collections.abc import Iterable
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from mtcnn_data.loaders.base import Loader
from mtcnn_models.core.weights import Model

Batch = TypeVar("Batch", bound=tuple[Tensor, ...])


class TrainingTask(nn.Module):
    """A net with its data and its losses.

    A subclass is made from the manifests and the settings, sets `net` and `loader`, and defines `forward(batch)`,
    which returns the weighted losses by name. The loop minimises their sum. The other methods are optional.

    Attributes:
        net: The net that is trained.
        loader: The training batches, which are named tuples of tensors.
        progress: The share of the run's steps that are done, 0..1.
        benefits_from_bfloat16: Whether `precision = "auto"` takes bfloat16 on a CPU that has it.
        keeps_statistics: Whether BatchNorm keeps the statistics that it came with, as it does in eval mode.
        muon_iterations: Newton-Schulz iterations in each step of Muon.
    """

    net: Model
    loader: Loader[Any]
    progress = 0.0
    benefits_from_bfloat16 = True
    keeps_statistics = False
    muon_iterations = 5

    def train(self, mode: bool = True) -> Self:
        """As `nn.Module.train`, but for `keeps_statistics`."""
        super().train(mode)
        for module in self.modules():
            if self.keeps_statistics and isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.eval()
        return self

    @property
    def device(self) -> torch.device:
        """Where the parameters are."""
        return next(self.parameters()).device

    def prepare(self) -> None:
        """Work done once, on the device, before the first step of a new or resumed run."""

    def begin_step(self, step: int, steps: int) -> None:
        """Called before each step. `step` counts from 0, and `steps` is the length of the run."""
        self.progress = step / steps

    def matrices(self) -> Iterable[Tensor]:
        """The hidden layers' weights, which `optimizer = "muon"` trains. AdamW trains the rest."""
        return ()

    def validate(self) -> dict[str, float]:
        """Scores on the val split by name, or none. Called on the first rank, in eval mode, without gradients."""
        return {}

    def finished(self) -> Model:
        """The net to store, once the last step is done."""
        return self.net


def mean_of(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean. It is zero, not NaN, when all weights are zero."""
    return (values * weights).sum() / weights.sum().clamp(min=1)


def to_device(batch: Batch, device: torch.device) -> Batch:
    """A named tuple of tensors, copied to a device."""
    return type(batch)(*(tensor.to(device, non_blocking=True) for tensor in batch))
