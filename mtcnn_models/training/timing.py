"""How long a training run would take, from a few steps that are thrown away."""

import time
from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple

import torch

from mtcnn_data.io import storage
from mtcnn_models.core.devices import forked_rng, pick_device
from mtcnn_models.registry import model_spec
from mtcnn_models.training.loop import autocast_for
from mtcnn_models.training.optimizer import ScheduledOptimizer
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask, to_device

_WARM_UP_STEPS = 2
_MOST_STEPS, _MOST_SECONDS = 30, 2.0  # of those that are timed
_COPIES_ON_DISK = 4  # of the parameters: a checkpoint has them with two moments, and then come the weights


class Timing(NamedTuple):
    """What a run would take on one rank."""

    steps: int
    step_seconds: float
    validating_seconds: float  # in all
    bytes: int  # on disk, at most

    @property
    def seconds(self) -> float:
        """Of the whole run."""
        return self.steps * self.step_seconds + self.validating_seconds


def time_training(
    model: str, manifests: Sequence[storage.Location], settings: TrainSettings, device: str | None, rows: int = 0
) -> Timing:
    """Times a run of `fit`. If the manifests are only a sample, `rows` is the number of train rows in the whole."""
    chosen = pick_device(device)
    with forked_rng(chosen):
        task: TrainingTask = model_spec(model).load("task")(manifests, settings).to(chosen)
        loader = task.loader
        steps_an_epoch = -(-rows // loader.batch_size) if rows else len(loader)
        steps = settings.steps or settings.epochs * steps_an_epoch
        step_seconds = _time_steps(task, settings)
        if rows:  # a small sample's batches are not full
            step_seconds *= rows / steps_an_epoch * len(loader) / loader.items
        started = time.perf_counter()
        with torch.no_grad():
            task.eval().validate()
        validating = (time.perf_counter() - started) * min(settings.validations, steps)
    size = sum(parameter.nbytes for parameter in task.parameters())
    return Timing(steps, step_seconds, validating, _COPIES_ON_DISK * size)


def _time_steps(task: TrainingTask, settings: TrainSettings) -> float:
    """The mean seconds of a step, with the loading of its batch."""
    optimizer = ScheduledOptimizer(task, settings, _WARM_UP_STEPS + _MOST_STEPS)
    autocast = autocast_for(task, settings)
    with autocast:
        task.eval().prepare()
    task.train()
    ends = []
    for step, batch in zip(range(optimizer.steps), chain.from_iterable(repeat(task.loader)), strict=False):
        with autocast:
            loss = torch.stack(list(task(to_device(batch, task.device)).values())).sum()
        loss.backward()
        optimizer.step(step)
        loss.item()  # waits for a GPU
        ends.append(time.perf_counter())
        if step >= _WARM_UP_STEPS and ends[-1] - ends[_WARM_UP_STEPS - 1] > _MOST_SECONDS:
            break
    return (ends[-1] - ends[_WARM_UP_STEPS - 1]) / (len(ends) - _WARM_UP_STEPS)
