"""The training loop, which is the same for every model."""

import math
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice, repeat

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.loaders.base import Loader
from mtcnn_models.core.devices import has_bfloat16, manual_seed
from mtcnn_models.training import distributed
from mtcnn_models.training.checkpoint import TrainState
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import Batch, TrainingTask, to_device

CHECKPOINT_SECONDS = 30
_BATCHES_AHEAD = 8
_SETTLING_STEPS = 10  # by then 1 / (step + 1) has fallen to BatchNorm's default momentum of 0.1


def run_steps(state: TrainState, settings: TrainSettings, save: Callable[[TrainState], None]) -> None:
    """Trains from `state.step` to the end of the optimiser's schedule.

    Args:
        state: Changed in place.
        settings: The run's settings.
        save: Stores the state. The first rank calls it after each report, and every `CHECKPOINT_SECONDS`.
    """
    task = state.task
    steps = state.optimizer.steps
    rank = distributed.rank()
    autocast = autocast_for(task, settings)
    with autocast:
        task.eval().prepare()
    task.train()
    forward = DistributedDataParallel(task) if distributed.world_size() > 1 else task

    report_every = math.ceil(steps / settings.validations)
    saved_at = reported_at = time.perf_counter()
    waited = 0.0
    bar = progress(steps, "steps", state.step) if rank == 0 else progress(0, "steps")
    bar.set_description(task.net.name, refresh=False)
    with bar, closing(_batches(task.loader, state.step)) as batches:
        while state.step < steps:
            asked_at = time.perf_counter()
            batch = to_device(next(batches), task.device)
            waited += time.perf_counter() - asked_at

            # Seeded by the step, a resumed run drops out the same units as an unbroken one.
            manual_seed(hash((settings.seed, rank, state.step)) % 2**63, task.device)
            task.begin_step(state.step, steps)
            if state.step < _SETTLING_STEPS:
                # A plain mean of the batches so far, or a short run would store BatchNorm's initial statistics.
                for norm in state.new_norms:
                    norm.momentum = 1 / (state.step + 1)

            with autocast:
                losses = forward(batch)
            torch.stack(list(losses.values())).sum().backward()
            state.optimizer.step(state.step)
            state.step += 1
            _accumulate(state.sums, losses)
            bar.update()

            reports = state.step % report_every == 0 or state.step == steps
            if reports:
                mean_losses = _take_mean_losses(state)
                if rank == 0:
                    data_wait = waited / (time.perf_counter() - reported_at)
                    bar.set_postfix(_report(state, mean_losses, data_wait), refresh=False)
                reported_at = time.perf_counter()
                waited = 0.0
            if rank == 0 and (reports or time.perf_counter() > saved_at + CHECKPOINT_SECONDS):
                save(state)
                saved_at = time.perf_counter()


def autocast_for(task: TrainingTask, settings: TrainSettings) -> torch.autocast:
    """The context in which the forward pass runs, at the settings' precision."""
    device = task.device
    if settings.precision == "auto":
        enabled = has_bfloat16(device) and (device.type == "cuda" or task.benefits_from_bfloat16)
    else:
        enabled = settings.precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def _batches(loader: Loader[Batch], first_step: int) -> Generator[Batch, None, None]:
    """The batches from a step on, epoch after epoch. A thread loads the next few while these are used."""
    epoch, step = divmod(first_step, len(loader))
    loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "step": step})
    endless = chain.from_iterable(repeat(loader))  # each pass moves on to the next epoch

    def load_some() -> list[Batch]:
        return list(islice(endless, _BATCHES_AHEAD))

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(load_some)
        while True:
            ready = coming.result()
            coming = thread.submit(load_some)
            yield from ready


def _accumulate(sums: dict[str, Tensor], losses: dict[str, Tensor]) -> None:
    """Adds one step. The sums stay tensors, because reading a number would wait for the GPU."""
    for name, value in (losses | {"steps": torch.ones(())}).items():
        sums[name] = sums.get(name, 0) + value.detach()


def _take_mean_losses(state: TrainState) -> dict[str, float]:
    """The mean of each loss since the last report. Empties the sums."""
    steps = state.sums.pop("steps")
    losses = {f"{name}_loss": float(total / steps) for name, total in state.sums.items()}
    state.sums.clear()
    if not all(map(math.isfinite, losses.values())):
        raise UserError(f"The loss is not finite by step {state.step}. Lower the learning rate.")
    return losses


def _report(state: TrainState, losses: dict[str, float], data_wait: float) -> dict[str, float]:
    """Validates, adds a row to the history, and returns the figures to show beside the progress bar."""
    with torch.no_grad():
        scores = {f"val_{name}": value for name, value in state.task.eval().validate().items()}
    state.task.train()
    epoch = round(state.step / len(state.task.loader), 3)
    state.history.append({"step": state.step, "epoch": epoch, **losses, **scores, "data_wait": round(data_wait, 4)})
    return scores or losses
