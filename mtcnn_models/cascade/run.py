"""`cascade`: chooses the stages, and runs or estimates them in turn."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtcnn_data.building.options import Options
from mtcnn_data.core.console import duration, quiet
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.sources.discover import Sources
from mtcnn_models.cascade.budget import Budget, TimedTraining
from mtcnn_models.cascade.fine_tuning import SHARES, defaults_from, fine_tuning_stages
from mtcnn_models.cascade.from_nothing import pyramid_stages, single_pass_stages
from mtcnn_models.cascade.settings import MINUTES, CascadeSettings, StageSettings
from mtcnn_models.cascade.stages import Job, Stage
from mtcnn_models.core.devices import pick_device
from mtcnn_models.core.weights import local_path
from mtcnn_models.detection.loading import is_single_pass
from mtcnn_models.evaluation.detector import DetectorEvaluation
from mtcnn_models.mtcnn.net import ONet, PNet
from mtcnn_models.registry import MODELS
from mtcnn_models.training.run import local_folder

_BUNDLED = "bundled"  # as `start`, the default detector


def train_cascade(
    sources: Sources = None,
    out: storage.Location = ".",
    *,
    recipe: storage.Location | None = None,
    workers: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    detector: str | None = None,
    start: storage.Location | None = None,
    minutes: float | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """`mtcnn-models cascade` from Python. Each stage resumes, so the same call goes on after a kill.

    Args:
        sources: Dataset folders or annotation files. None is ./data.
        out: A local folder for the datasets. The weights and scores.json go to its `models` folder.
        recipe: A TOML file with any of the tables `[cascade]`, `[build]`, `[build_photos]`, `[mine]` and `[train]`.
        workers: Processes for building and mining. None is one a core.
        device: "cpu", "cuda" or "cuda:N". None is CUDA where there is one.
        overwrite: Replace what is in `out`, where it would otherwise be kept or refused.
        dry_run: Only estimate each stage's time and disk. Nothing is written to `out`.
        detector: "pyramid", the default, or "single-pass".
        start: A detector to fine-tune: "bundled", "pyramid" or a folder of weights.
        minutes: For all of fine-tuning. None is 10.
        **flags: `arch` and `seed`, and how to read the labels: `classes`, `boxes`, `sizes` and `splits`.

    Returns:
        What scores.json holds: by source, the scores on photos that were not trained on; or after fine-tuning, those
        `before` and `after`. A dry run gives `stages`, each with its `title`, `seconds` and `bytes`.
    """
    # Every setting is checked before the first stage, which may be hours before the last.
    file = Recipe(recipe, MODELS)
    given = {"detector": detector, "start": start and str(start), "minutes": minutes}
    cascade = file.settings(CascadeSettings, file.table("cascade"), given)
    pick_device(device)
    job = Job(sources, Options(local_folder(out).as_posix(), workers, overwrite=overwrite), device)
    budget = None
    with quiet():  # the builds say it all again
        if cascade.start:
            stages, budget = _fine_tuning(job, cascade, file, flags)
        else:
            stages = _from_nothing(job, cascade, StageSettings(file, flags, {}))
    if dry_run:
        return _estimate(stages, job, budget)
    for number, stage in enumerate(stages, 1):
        left = f" Time left: about {duration(budget.seconds_left)}." if budget and budget.seconds_left else ""
        log.info("Stage %d of %d: %s.%s", number, len(stages), stage.title, left)
        if budget:
            budget.reserve = sum(later.passes for later in stages[number:]) * budget.pass_seconds
        stage.run(job)
    return stages[-1].result


def _from_nothing(job: Job, cascade: CascadeSettings, settings: StageSettings) -> list[Stage]:
    if cascade.minutes:
        raise UserError(
            "--minutes is for fine-tuning, so add --start. From nothing, a recipe's `steps` set the length."
        )
    single_pass = cascade.detector == "single-pass"
    _check_other_kind(job.models, single_pass)
    return single_pass_stages(job, settings) if single_pass else pyramid_stages(job, cascade, settings)


def _fine_tuning(
    job: Job, cascade: CascadeSettings, file: Recipe, flags: dict[str, Any]
) -> tuple[list[Stage], Budget | None]:
    start = DetectorEvaluation(None if cascade.start == _BUNDLED else cascade.start, device=job.device)
    names = tuple(net.name for net in start.detector.stages.nets)
    single_pass = "proposal" in names
    if cascade.detector and single_pass != (cascade.detector == "single-pass"):
        raise UserError(f"--start {cascade.start} is no {cascade.detector} detector. Leave --detector out.")
    if local_path(start.detector.weights).resolve() in (Path(job.models, name).resolve() for name in (".", "tuned")):
        raise UserError(f"The result would replace the start in {job.models}. Choose another --out.")
    _check_other_kind(job.models, single_pass)
    minutes = cascade.minutes or MINUTES
    budget = Budget(job.models, minutes, dict(zip(names, SHARES[names], strict=True)), job.options.overwrite)
    is_ours = ONet.file_in(f"{job.models}/tuned")
    if any(net.file_in(job.models) for net in start.detector.stages.nets) and not (is_ours or job.options.overwrite):
        raise UserError(f"{job.models} holds other weights. Add --overwrite to replace them, or choose another --out.")
    settings = StageSettings(file, flags, defaults_from(start.detector, minutes))
    stages = fine_tuning_stages(job, start, settings, budget)
    return stages, budget if any(isinstance(stage, TimedTraining) for stage in stages) else None


def _check_other_kind(models: str, single_pass: bool) -> None:
    """Each detector has an O-Net of its own, so two cannot share a folder."""
    if PNet.file_in(models) if single_pass else is_single_pass(models):
        raise UserError(f"{models} holds a detector of the other kind. Choose another --out.")


def _estimate(stages: Sequence[Stage], job: Job, budget: Budget | None) -> dict[str, Any]:
    log.info("Timing each stage on a few photos.")
    with tempfile.TemporaryDirectory() as folder, quiet():
        rehearsal = replace(job, options=replace(job.options, out=folder))
        rows = [{"title": stage.title, **stage.estimate(rehearsal)._asdict()} for stage in stages]
    if budget:
        for_training = max(60 * budget.record.minutes - sum(row["seconds"] for row in rows), 0)
        for stage, row in zip(stages, rows, strict=True):
            if isinstance(stage, TimedTraining):
                row["seconds"] = for_training * budget.shares[stage.net]
    return {"stages": rows}
