"""The training loop of all five models."""

import io
import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.core.memory import keep_freed_memory
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe, changes
from mtcnn_models.core.plots import plot_curves
from mtcnn_models.core.weights import FORMAT_VERSION, pick_device, read_file
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.facenet.task import FaceNetTask
from mtcnn_models.mtcnn.net import CASCADE
from mtcnn_models.mtcnn.settings import NETS, NetSettings, Scoring
from mtcnn_models.mtcnn.task import CropTask
from mtcnn_models.registry import MODELS
from mtcnn_models.siamese.settings import SiameseSettings
from mtcnn_models.siamese.task import SiameseTask
from mtcnn_models.training.optimizer import ScheduledOptimizer
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask, has_bfloat16, on_device

TRAINING: dict[str, type[TrainSettings]] = dict.fromkeys(NETS.values(), NetSettings) | {
    "facenet": FaceNetSettings,
    "siamese": SiameseSettings,
}
CHECKPOINT_SECONDS = 30
_BATCHES_AHEAD = 8
_REPORTS = 20  # validations in a run


class Trained(NamedTuple):
    weights: str
    metrics: dict[str, float]  # the last row of the metrics file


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
    """`mtcnn-models train` from Python. `flags` are the keys of a recipe's `[train]` table."""
    if model not in TRAINING:
        raise UserError(f"There is no model {model!r}. Choose from {', '.join(TRAINING)}.")
    file = Recipe(recipe, MODELS)
    settings = file.settings(TRAINING[model], file.table("train", model), flags)
    listed = list(manifests) if isinstance(manifests, list | tuple) else [manifests]
    return fit(model, listed, out, settings, device, overwrite)


def _task(model: str, manifests: Sequence[Any], settings: Any) -> TrainingTask:
    torch.manual_seed(settings.seed)
    if kind := next((net for net in CASCADE if net.name == model), None):
        return CropTask(kind, manifests, settings)
    return (FaceNetTask if model == "facenet" else SiameseTask)(manifests, settings)


@contextmanager
def _joined(device: str | None) -> Iterator[torch.device]:
    """Joins the other ranks under `torchrun`."""
    chosen, launched = pick_device(device), "RANK" in os.environ and not dist.is_initialized()
    if launched:
        # DDP would import this later, and its default arguments would then keep the group's threads running.
        # Those can abort the process as Python exits.
        import_module("torch.distributed.nn")
        if chosen.type == "cuda":
            chosen = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(chosen)
        dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield chosen
    finally:
        if launched:
            dist.destroy_process_group()


def fit(
    model: str,
    manifests: Sequence[Any],
    out: storage.Location,
    settings: TrainSettings,
    device: str | None,
    overwrite: bool,
) -> Trained:
    if storage.is_remote(str(out)):
        raise UserError("Weights and checkpoints go to a local folder. Give --out a path.")
    with _joined(device) as chosen, torch.random.fork_rng(devices=[]):
        run = _Run(_task(model, manifests, settings).to(chosen), settings, Path(storage.normal(out)) / model)
        if not run.resume(overwrite):
            run.train()
        return Trained(str(run.weights), run.history[-1] if run.leads else {})


class _Run:
    def __init__(self, task: TrainingTask, settings: TrainSettings, stem: Path) -> None:
        self.task, self.settings, self.stem = task, settings, stem
        self.weights, self.checkpoint = stem.with_suffix(".safetensors"), stem.with_suffix(".checkpoint")
        self.steps = settings.steps or settings.epochs * len(task.loader)
        self.optimiser, self.leads = ScheduledOptimizer(task, settings, self.steps), task.loader.rank == 0
        data, values = task.loader.state_dict(), json.loads(json.dumps(asdict(settings)))
        scoring = {name: values.pop(name) for name in vars(Scoring()) if name in values}
        self.notes = {"scoring": scoring} if scoring else {}
        self.identity = values | {"data": data["selection"], "ranks": data["world_size"]}
        self.step, self.history, self.sums = 0, list[dict[str, float]](), dict[str, Any]()

    def _is_this_run(self, other: dict[str, Any], path: Path, overwrite: bool) -> bool:
        changed = changes(other, self.identity)
        if changed and not overwrite:
            named = "; ".join(changed) if other else "it comes from elsewhere"
            raise UserError(
                f"{path} is of another run: {named}. Add --overwrite to replace it, or choose another --out."
            )
        return not changed

    def resume(self, overwrite: bool) -> bool:
        """Takes up a checkpoint of this run. True if the run is already finished."""
        if self.checkpoint.exists():
            saved = read_file(self.checkpoint)[0]
            if self._is_this_run(saved["identity"], self.checkpoint, overwrite):
                self.task.load_state_dict(saved["model"], strict=False)
                self.optimiser.load_state_dict(saved["optimiser"])
                self.step, self.history, self.sums = saved["step"], saved["history"], saved["sums"]
                log.info("Resuming %s from step %d of %d.", self.stem.name, self.step, self.steps)
        elif self.weights.exists() and not overwrite:
            about = (read_file(self.weights)[1] or {}).get("about", {})
            self._is_this_run(about.get("training", {}), self.weights, overwrite)
            log.info("%s is already trained.", self.weights)
            self.history = [about["metrics"]]
            if self.leads and about | self.notes != about:
                model = type(self.task.eval().finished()).load(self.weights)
                model.metadata |= self.notes
                model.save(self.stem.parent)
            return True
        return False

    def _save_checkpoint(self) -> None:
        frozen = {name for name, p in self.task.named_parameters() if not p.requires_grad}
        state = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "model": {name: tensor for name, tensor in self.task.state_dict().items() if name not in frozen},
            "optimiser": self.optimiser.state_dict(),
        }
        torch.save(state | {"step": self.step, "history": self.history, "sums": self.sums}, buffer := io.BytesIO())
        storage.write(str(self.checkpoint), buffer.getbuffer())

    def _autocast(self) -> torch.autocast:
        kind, precision = self.task.device.type, self.settings.precision
        fast = has_bfloat16(self.task.device) and (kind == "cuda" or self.task.benefits_from_bfloat16)
        return torch.autocast(kind, torch.bfloat16, enabled=precision == "bfloat16" or (precision == "auto" and fast))

    def _batches(self) -> Iterator[Any]:
        """From the current step on. The next batches load in a thread while these are used."""
        loader = self.task.loader
        epoch, step = divmod(self.step, len(loader))
        loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "step": step})
        endless = chain.from_iterable(repeat(loader))  # each pass moves on to the next epoch
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(lambda: list(islice(endless, _BATCHES_AHEAD)))
            while True:
                ready, coming = coming.result(), thread.submit(lambda: list(islice(endless, _BATCHES_AHEAD)))
                yield from ready

    def train(self) -> None:
        task, loader, autocast = self.task, self.task.loader, self._autocast()
        keep_freed_memory()
        with autocast:
            task.eval().prepare()
        forward = DistributedDataParallel(task.train()) if loader.world_size > 1 else task.train()
        batches, every = self._batches(), -(-self.steps // _REPORTS)
        saved = began = time.perf_counter()
        waited = 0.0
        with progress(self.steps * self.leads, "steps", self.step * self.leads) as bar:
            bar.set_description(self.stem.name, refresh=False)
            while self.step < self.steps:
                asked = time.perf_counter()
                batch = on_device(next(batches), task.device)
                waited += time.perf_counter() - asked
                self._seed_dropout()
                task.begin_step(self.step, self.steps)
                with autocast:
                    losses = forward(batch)
                torch.stack(list(losses.values())).sum().backward()
                self.optimiser.step(self.step)
                self.step += 1
                for name, value in (losses | {"steps": torch.ones(())}).items():
                    self.sums[name] = self.sums.get(name, 0) + value.detach()
                bar.update()
                reports = self.step % every == 0 or self.step == self.steps
                if reports:
                    bar.set_postfix(self._report(waited / (time.perf_counter() - began)), refresh=False)
                    began, waited = time.perf_counter(), 0.0
                due = reports or time.perf_counter() > saved + CHECKPOINT_SECONDS
                if due and self.leads and self.step < self.steps:
                    self._save_checkpoint()
                    saved = time.perf_counter()
        if self.leads:
            self._finish()

    def _seed_dropout(self) -> None:
        """By the step, so that a resumed run draws what an unbroken one would."""
        seed = hash((self.settings.seed, self.task.loader.rank, self.step)) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.task.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _report(self, waiting: float) -> dict[str, float]:
        steps = self.sums.pop("steps")
        losses, self.sums = {f"{name}_loss": float(total / steps) for name, total in self.sums.items()}, {}
        if not all(map(math.isfinite, losses.values())):
            raise UserError(f"The loss is not finite by step {self.step}. Lower the learning rate.")
        if not self.leads:
            return {}
        with torch.no_grad():
            scores = {f"val_{name}": value for name, value in self.task.eval().validate().items()}
        self.task.train()
        epoch = round(self.step / len(self.task.loader), 3)
        self.history.append({"step": self.step, "epoch": epoch, **losses, **scores, "data_wait": round(waiting, 4)})
        storage.write(f"{self.stem}.metrics.jsonl", "".join(json.dumps(row) + "\n" for row in self.history).encode())
        return scores or losses

    def _finish(self) -> None:
        model = self.task.eval().finished()
        metrics = {name: value for name, value in self.history[-1].items() if name != "data_wait"}
        model.metadata |= self.notes | {"training": self.identity, "metrics": metrics}
        plot_curves(self.history, f"{self.stem}.curves.png")
        model.save(self.stem.parent, half=model.name in ("facenet", "siamese"))
        self.checkpoint.unlink(missing_ok=True)
