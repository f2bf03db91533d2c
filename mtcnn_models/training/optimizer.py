"""The optimisers of a run, and their learning rate schedule."""

import math
from typing import Any

import torch

from mtcnn_models.training.muon import Muon
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask

_WARM_UP = 0.04  # of the run's steps


class ScheduledOptimizer:
    """Adam or AdamW on everything, or Muon on the hidden matrices and AdamW on the rest.

    Args:
        task: Its parameters that require gradients are trained. Biases and other vectors are not decayed.
        settings: They name the optimiser, the peak learning rate and the schedule.
        steps: The length of the run.
    """

    def __init__(self, task: TrainingTask, settings: TrainSettings, steps: int) -> None:
        self.settings = settings
        self.steps = steps
        hidden = list(task.matrices()) if settings.optimizer == "muon" else []
        hidden_ids = {id(weight) for weight in hidden}
        rest = [p for p in task.parameters() if p.requires_grad and id(p) not in hidden_ids]
        decay = 0.0 if settings.optimizer == "adam" else settings.weight_decay
        groups = [
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": decay},
        ]
        self.optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)]
        if hidden:
            self.optimizers.append(Muon(hidden, decay, task.muon_iterations))

    def learning_rate(self, step: int) -> float:
        """The rate at a step, counted from 0: constant, or a warm-up times a decay to 0."""
        if self.settings.schedule == "constant":
            return self.settings.learning_rate
        warm_up = min(1, (step + 1) / (_WARM_UP * self.steps))
        if self.settings.schedule == "linear":
            return self.settings.learning_rate * warm_up * (1 - step / self.steps)
        return self.settings.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2

    def step(self, step: int) -> None:
        """Applies the gradients at this step's rate, and clears them."""
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate(step)
            optimizer.step()
            optimizer.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        """The state of each optimiser."""
        return [optimizer.state_dict() for optimizer in self.optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Restores what `state_dict` gave."""
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
