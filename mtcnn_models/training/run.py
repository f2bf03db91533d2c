"""One training run: from settings and manifests to a weights file, resuming where an earlier attempt stopped."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_models.core.devices import forked_rng, manual_seed
from mtcnn_models.registry import MODELS, model_spec
from mtcnn_models.training import distributed
from mtcnn_models.training.checkpoint import TrainState
from mtcnn_models.training.files import RunFiles
from mtcnn_models.training.loop import run_steps
from mtcnn_models.training.optimizer import ScheduledOptimizer
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask


class Trained(NamedTuple):
    """A finished run: the path of its weights, and the last row of its metrics, which only the first rank has."""

    weights: str
    metrics: dict[str, float]


def train(
    model: str,
    manifests: storage.Location | Sequence[storage.Location],
    out: storage.Location = "models",
    *,
    recipe: storage.Location | None = None,
    device: str | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> Trained:
    """`mtcnn-models train` from Python. The same call resumes a run that was stopped.

    Args:
        model: A name in the registry, such as "pnet".
        manifests: One dataset or several, such as "manifests/crops-12".
        out: The local folder for the weights, metrics and checkpoint.
        recipe: A TOML file with a `[train]` table.
        device: "cpu", "cuda" or "cuda:N". None is CUDA where there is one.
        overwrite: Replace what another run has left in `out`.
        **flags: Keys of the `[train]` table, which beat the recipe.
    """
    listed = list(manifests) if isinstance(manifests, list | tuple) else [manifests]
    return fit(model, listed, out, read_settings(model, recipe, flags), device, overwrite)  # type: ignore[arg-type]


def read_settings(model: str, recipe: storage.Location | None, flags: dict[str, Any]) -> TrainSettings:
    """A model's settings, from a recipe's `[train]` table and the flags that beat it."""
    file = Recipe(recipe, MODELS)
    return file.settings(model_spec(model).load("settings"), file.table("train", model), flags)


def fit(
    model: str,
    manifests: Sequence[storage.Location],
    out: storage.Location,
    settings: TrainSettings,
    device: str | None,
    overwrite: bool,
) -> Trained:
    """`train`, with the settings already read."""
    folder = local_folder(out)
    if start := getattr(settings, "start", None):
        model_spec(model).load("net").locate_start(start)  # names a missing file before the data is opened
    with distributed.process_group(device) as chosen, forked_rng(chosen):
        manual_seed(settings.seed, chosen)
        task: TrainingTask = model_spec(model).load("task")(manifests, settings).to(chosen)
        steps = settings.steps or settings.epochs * len(task.loader)
        state = TrainState(task, ScheduledOptimizer(task, settings, steps))
        files = RunFiles(folder, model, settings, data=task.loader.state_dict()["selection"])
        is_first_rank = distributed.rank() == 0

        if files.checkpoint.exists():
            files.resume(state, overwrite)
        elif files.weights.exists() and not overwrite:
            metrics = files.reuse_weights()
            return Trained(str(files.weights), metrics if is_first_rank else {})

        run_steps(state, settings, save=files.save_progress)
        if not is_first_rank:
            return Trained(str(files.weights), {})
        files.save_weights(state)
        return Trained(str(files.weights), state.history[-1])


def local_folder(out: storage.Location) -> Path:
    """The folder for a run's files. Raises UserError for a URL."""
    if storage.is_remote(storage.normal(out)):
        raise UserError("Weights and checkpoints go to a local folder. Give --out a path.")
    return Path(storage.normal(out))
