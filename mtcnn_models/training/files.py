"""The files of a run in its output folder. A run never takes up or replaces another's without being told to."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from xxhash import xxh3_64

from mtcnn_data.core.errors import UserError, log, redact
from mtcnn_data.io import storage
from mtcnn_data.recipe import changes
from mtcnn_models.core.plots import plot_curves
from mtcnn_models.core.weights import read_file
from mtcnn_models.registry import model_spec
from mtcnn_models.training import distributed
from mtcnn_models.training.checkpoint import TrainState, read_checkpoint
from mtcnn_models.training.settings import TrainSettings

_CURE = "Add --overwrite to replace it, or choose another --out."


class RunFiles:
    """MODEL.safetensors, .metrics.jsonl and .curves.png, and until the run is finished MODEL.checkpoint.

    Args:
        folder: Where they go.
        model: The model's name in the registry.
        settings: The run's settings.
        data: The loader's digest of its data.

    Attributes:
        identity: All that the trained weights depend on. It is stored with them, and in the checkpoint.
    """

    def __init__(self, folder: Path, model: str, settings: TrainSettings, data: int) -> None:
        self.folder = folder
        self.model = model
        self.spec = model_spec(model)
        self.settings = settings
        self.weights = folder / f"{model}.safetensors"
        self.checkpoint = folder / f"{model}.checkpoint"
        self.identity = _training_values(settings) | {"data": data, "ranks": distributed.world_size()}
        if start := getattr(settings, "start", None):
            with self.spec.load("net").locate_start(start).open("rb") as file:
                self.identity["start"] = hashlib.file_digest(file, xxh3_64).hexdigest()

    def resume(self, state: TrainState, overwrite: bool) -> None:
        """Restores `state` from the checkpoint. One that is damaged or of another run needs `overwrite`."""
        checkpoint = read_checkpoint(self.checkpoint)
        fault = "is damaged" if checkpoint is None else self._mismatch(checkpoint["identity"])
        if checkpoint is not None and not fault:
            state.restore(checkpoint)
            log.info("Resuming %s from step %d of %d.", self.model, state.step, state.optimizer.steps)
        elif overwrite:
            log.info("%s %s. Starting afresh.", self.checkpoint, fault)
        else:
            raise UserError(f"{self.checkpoint} {fault}. {_CURE}")

    def reuse_weights(self) -> dict[str, float]:
        """Checks that the weights are this run's, updates their inference settings, and returns their metrics."""
        try:
            header = read_file(self.weights).header
        except UserError as error:
            raise UserError(f"{self.weights} cannot be read. {_CURE}") from error
        metadata = header.metadata if header else {}
        if fault := self._mismatch(metadata.get("training", {})):
            raise UserError(f"{self.weights} {fault}. {_CURE}")
        log.info("%s is already trained.", self.weights)
        updated = metadata | self.settings.for_inference()
        if updated != metadata and distributed.rank() == 0:
            net = self.spec.load("net").load(self.weights)
            net.metadata = updated
            net.save(self.folder, half=self.spec.half)
        return metadata["metrics"]

    def save_progress(self, state: TrainState) -> None:
        """Writes the metrics so far and, unless the last step is done, a checkpoint."""
        lines = "".join(json.dumps(row) + "\n" for row in state.history)
        storage.write(str(self.folder / f"{self.model}.metrics.jsonl"), lines.encode())
        if state.step < state.optimizer.steps:
            state.save(self.checkpoint, self.identity)

    def save_weights(self, state: TrainState) -> None:
        """Writes the finished net and its curves, and removes the checkpoint."""
        net = state.task.eval().finished()
        # data_wait is a timing, and the same run should give the same file.
        metrics = {name: value for name, value in state.history[-1].items() if name != "data_wait"}
        net.metadata |= self.settings.for_inference() | {"training": self.identity, "metrics": metrics}
        plot_curves(state.history, self.folder / f"{self.model}.curves.png")
        net.save(self.folder, half=self.spec.half)
        self.checkpoint.unlink(missing_ok=True)

    def _mismatch(self, stored: dict[str, Any]) -> str | None:
        """How the run with a stored identity differs from this one, in words, or None if it is this run."""
        if not stored:
            return "is of another run: it comes from elsewhere"
        # Files of earlier releases lack the newer settings, and know `start` by its path.
        stored = _training_values(type(self.settings)()) | stored
        if stored.get("start") and stored["start"] == getattr(self.settings, "start", None):
            stored["start"] = self.identity["start"]
        changed = changes(stored, self.identity)
        return f"is of another run: {'; '.join(changed)}" if changed else None


def _training_values(settings: TrainSettings) -> dict[str, Any]:
    """The settings that training depends on, as they read back from JSON, without any URL's password."""
    for_inference = {name for group in settings.for_inference().values() for name in group}
    values = json.loads(json.dumps(asdict(settings)))
    return {
        name: redact(value) if isinstance(value, str) else value
        for name, value in values.items()
        if name not in for_inference
    }
