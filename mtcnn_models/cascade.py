"""From photos to a trained, scored detector. Each step resumes, so the same command goes on after a kill."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from mtcnn_data.building.crops import RandomWindows, crop_job
from mtcnn_data.building.run import Options, run
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.settings import CropSettings
from mtcnn_data.sources.columns import LANDMARKS
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.source import Source
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.mining import mine_with
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.evaluation.detection import look, score_boxes, score_landmarks, scoring_set
from mtcnn_models.mtcnn.settings import NETS, NetSettings
from mtcnn_models.registry import MODELS
from mtcnn_models.training.run import fit
from mtcnn_models.training.settings import Positive

_SCORED_PHOTOS = 4000  # of each source, at most


@dataclass(frozen=True)
class CascadeSettings:
    pnet_rounds: Annotated[int, Meta(ge=0, le=9)] = 1
    first_steps: Positive | None = None


def train_cascade(
    sources: Sources = None,
    out: storage.Location = ".",
    *,
    recipe: storage.Location | None = None,
    workers: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    arch: str | None = None,
    seed: int | None = None,
) -> dict[str, Any]:
    """`mtcnn-models cascade` from Python. Gives the scores by source; the weights are in OUT/models."""
    file, root = Recipe(recipe, MODELS), storage.normal(out)
    plan = file.settings(CascadeSettings, file.table("cascade"), {})
    crops = file.settings(CropSettings, file.table("build", loose=False), {"size": list(NETS), "seed": seed})
    shared = {key: getattr(crops, key) for key in ("roles", "boxes", "val_share", "limit")}
    mining, training = {}, {}
    for size, net in NETS.items():
        mining[size] = file.settings(
            MineSettings, shared | file.table("mine", net, False), {"size": size, "seed": seed}
        )
        training[size] = file.settings(NetSettings, file.table("train", net, False), {"arch": arch, "seed": seed})
    options, models = Options(root, workers, overwrite=overwrite), f"{root}/models"

    job = crop_job(sources, crops, RandomWindows(crops))
    if not {"negative", "positive"} <= {count.kind for count in job.counts}:
        raise UserError("These sources give landmark crops only. Add CelebA, WIDER FACE or boxes of your own.")
    manifests = {built.description.size: [built.manifest] for built in run(job, options)}

    def train(size: int, folder: str, settings: NetSettings) -> None:
        log.info("Training %s.", NETS[size])
        fit(NETS[size], manifests[size], folder, settings, device, overwrite)

    def mine(settings: MineSettings, weights: str) -> None:
        log.info("Mining for %s.", NETS[settings.size[0]])
        manifests[settings.size[0]].append(mine_with(sources, settings, weights, device, options)[0].manifest)

    for number in range(1, plan.pnet_rounds + 1):
        early = f"{models}/round-{number}"
        train(12, early, replace(training[12], steps=plan.first_steps or training[12].steps))
        mine(replace(mining[12], name=f"{mining[12].name}{number}"), early)
    train(12, models, training[12])
    for size in (24, 48):
        mine(mining[size], models)
        train(size, models, training[size])

    log.info("Scoring on photos that were not trained on.")
    detector = Detector(models, device=device)
    scores = {source.name: scored for source in job.work.sources if (scored := _score(detector, source))}
    storage.write(f"{models}/scores.json", json.dumps(scores, indent=1).encode())
    return scores


def _score(detector: Detector, source: Source) -> dict[str, Any]:
    split, rows = scoring_set(source, None, _SCORED_PHOTOS)
    seen = look(detector, source, rows) if len(rows) else []
    scores: dict[str, Any] = {"boxes": score_boxes(source, seen)[0]} if seen and source.role != "landmarks" else {}
    if any(np.isfinite(photo.faces[:, LANDMARKS]).any() for photo in seen):
        scores["landmarks"] = score_landmarks(seen)
    return scores and {"split": split, **scores}
