"""The optimisers of a run, and their schedule."""

import math
from typing import Any

import torch

from mtcnn_models.training.muon import Muon
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask

_WARM_UP = 0.04


class ScheduledOptimizer:
    """Adam or AdamW on everything, or Muon on the hidden matrices and AdamW on the rest."""

    def __init__(self, task: TrainingTask, settings: TrainSettings, steps: int) -> None:
        self.settings, self.steps = settings, steps
        hidden = list(task.matrices()) if settings.optimizer == "muon" else []
        rest = [p for p in task.parameters() if p.requires_grad and not any(p is other for other in hidden)]
        decay = 0.0 if settings.optimizer == "adam" else settings.weight_decay
        groups = [
            {"params": [p for p in rest if (p.ndim > 1) == large], "weight_decay": decay * large}
            for large in (False, True)
        ]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)]
        if hidden:
            self.parts.append(Muon(hidden, decay, task.muon_iterations))

    def rate(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return self.settings.learning_rate
        warm = min(1, (step + 1) / (_WARM_UP * self.steps))
        return self.settings.learning_rate * warm * (1 + math.cos(math.pi * step / self.steps)) / 2

    def step(self, step: int) -> None:
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.rate(step)
            part.step()
            part.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
