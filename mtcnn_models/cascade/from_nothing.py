"""The stages that train either detector from nothing."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from mtcnn_data.building.build import read_for_build
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.photos.kind import Photos
from mtcnn_data.sources.photo import TRAIN
from mtcnn_data.sources.source import Source
from mtcnn_models.cascade.settings import SIZES, CascadeSettings, StageSettings
from mtcnn_models.cascade.stages import Building, Estimate, Job, Mining, Stage, Training
from mtcnn_models.detection.loading import PYRAMID
from mtcnn_models.evaluation.detector import DetectorEvaluation
from mtcnn_models.mtcnn.settings import NETS

_SCORED_PHOTOS = 4000  # of each source, at most
_TIMED_PHOTOS = 8


class Scoring(Stage):
    """Scores the finished detector on photos that were not trained on, into scores.json."""

    title = "scoring"

    def __init__(self, crops: CropSettings, single_pass: bool) -> None:
        self.crops = crops
        self.single_pass = single_pass

    def run(self, job: Job) -> None:
        """Scores each source."""
        evaluation = DetectorEvaluation(job.models, limit=_SCORED_PHOTOS, device=job.device)
        if not evaluation.detector.has_landmarks:
            log.warning("O-Net learnt no landmarks, so this detector gives boxes alone.")
        sources = read_for_build(Crops(self.crops), job.sources, job.options)
        self.result = {source.name: scores for source in sources if (scores := evaluation.summary(source))}
        storage.write(f"{job.models}/scores.json", json.dumps(self.result, indent=1).encode())

    def estimate(self, job: Job) -> Estimate:
        """Times the bundled detector of the same kind."""
        evaluation = DetectorEvaluation(None if self.single_pass else PYRAMID, device=job.device)
        sources = read_for_build(Crops(self.crops), job.sources, replace(job.options, dry_run=True))
        counts = [min(int((source.split != TRAIN).sum()), _SCORED_PHOTOS) for source in sources]
        return Estimate(time_detection(evaluation, sources, counts), 0)


def time_detection(evaluation: DetectorEvaluation, sources: Sequence[Source], counts: Sequence[int]) -> float:
    """The seconds in which a detector would search so many photos of each source."""
    seconds = 0.0
    for source, count in zip(sources, counts, strict=True):
        rows = source.sample(_TIMED_PHOTOS)
        evaluation.scored_photos(source, rows[:1])  # loads the compiled kernels
        started = time.perf_counter()
        evaluation.scored_photos(source, rows)
        seconds += (time.perf_counter() - started) * count / max(len(rows), 1)
    return seconds


def pyramid_stages(job: Job, cascade: CascadeSettings, settings: StageSettings) -> list[Stage]:
    """P-Net mines for itself, and then each net for the next."""
    crops = settings.crops(list(NETS))
    pnet, pnet_mining = settings.training("pnet"), settings.mining("pnet")
    stages: list[Stage] = [Building(crops)]
    for number in range(1, cascade.pnet_rounds + 1):
        early = f"{job.models}/round-{number}"
        stages.append(Training("pnet", replace(pnet, steps=cascade.first_steps or pnet.steps), early))
        stages.append(Mining(replace(pnet_mining, name=f"{pnet_mining.name}{number}"), early))
    stages.append(Training("pnet", pnet, job.models))
    for net in ("rnet", "onet"):
        stages += [Mining(settings.mining(net), job.models), Training(net, settings.training(net), job.models)]
    _check_crops(job, crops)
    return [*stages, Scoring(crops, single_pass=False)]


def single_pass_stages(job: Job, settings: StageSettings) -> list[Stage]:
    """The proposal net learns from whole photos, and then mines for O-Net."""
    photos, crops = settings.photos(), settings.crops([SIZES["onet"]])
    stages = [
        Building(photos),
        Training("proposal", settings.training("proposal"), job.models),
        Building(crops),
        Mining(settings.mining("onet"), job.models, single_pass=True),
        Training("onet", settings.training("onet"), job.models),
        Scoring(crops, single_pass=True),
    ]
    sources = read_for_build(Photos(photos), job.sources, replace(job.options, dry_run=True))
    if not any(source.role == "complete" for source in sources):
        raise UserError(
            "A single-pass detector learns background only from photos in which every face is labelled. If these are, "
            f'put `{sources[0].name} = "complete"` under [build.roles] in a recipe. If not, add WIDER FACE, or '
            "fine-tune with --start bundled."
        )
    return stages


def _check_crops(job: Job, crops: CropSettings) -> None:
    planned = replace(job, options=replace(job.options, dry_run=True)).plan(Crops(crops))
    if not {"negative", "positive"} <= {count.kind for count in planned.totals}:
        raise UserError("These sources give landmark crops only. Add CelebA, WIDER FACE or boxes of your own.")
