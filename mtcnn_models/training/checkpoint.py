"""The state of a run between two steps, and the file from which a stopped run resumes."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_models.core.weights import FORMAT_VERSION, read_file
from mtcnn_models.training.optimizer import ScheduledOptimizer
from mtcnn_models.training.task import TrainingTask

Checkpoint = dict[str, Any]
_KEYS = {"identity", "model", "optimiser", "step", "history", "sums"}


@dataclass
class TrainState:
    """All that a run changes as it goes. The loader's position and the random state follow from `step`.

    Attributes:
        step: The number of steps done.
        history: The rows of the metrics file.
        sums: Each loss summed since the last row, and under "steps" the number of terms.
        new_norms: The BatchNorm layers that had no statistics at step 0, unlike those of `start` weights.
    """

    task: TrainingTask
    optimizer: ScheduledOptimizer
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    sums: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        norms = [module for module in self.task.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        self.new_norms = [norm for norm in norms if norm.running_mean is not None and not norm.running_mean.any()]

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        """Writes a checkpoint. `identity` tells this run from others. Frozen parameters are left out."""
        frozen = {name for name, parameter in self.task.named_parameters() if not parameter.requires_grad}
        checkpoint = {
            "format_version": FORMAT_VERSION,
            "identity": identity,
            "model": {name: tensor for name, tensor in self.task.state_dict().items() if name not in frozen},
            "optimiser": self.optimizer.state_dict(),
            "step": self.step,
            "history": self.history,
            "sums": self.sums,
        }
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        storage.write(str(path), buffer.getbuffer())

    def restore(self, checkpoint: Checkpoint) -> None:
        """Takes up what `read_checkpoint` gave."""
        self.task.load_state_dict(checkpoint["model"], strict=False)
        self.optimizer.load_state_dict(checkpoint["optimiser"])
        self.step = checkpoint["step"]
        self.history = checkpoint["history"]
        self.sums = checkpoint["sums"]


def read_checkpoint(path: Path) -> Checkpoint | None:
    """What `TrainState.save` wrote, or None if the file is damaged or of another kind."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch.save writes checksums, but torch.load does not check them
            if archive.testzip() is not None:
                return None
        checkpoint = read_file(path).state_dict
    except (zipfile.BadZipFile, UserError, ValueError, EOFError, RuntimeError):
        return None
    return checkpoint if isinstance(checkpoint, dict) and checkpoint.keys() >= _KEYS else None
