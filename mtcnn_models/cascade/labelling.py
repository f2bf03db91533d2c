"""The first stage of fine-tuning: the start looks at the user's photos."""

import time
from dataclasses import replace

import numpy as np

from mtcnn_data.building.build import read_for_build
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.sources.face_list import FaceList
from mtcnn_data.sources.photo import TEST, TRAIN, VAL
from mtcnn_data.sources.source import Source
from mtcnn_models.cascade.budget import Budget
from mtcnn_models.cascade.from_nothing import time_detection
from mtcnn_models.cascade.relabel import relabelled
from mtcnn_models.cascade.stages import SAMPLED_PHOTOS, Estimate, Job, Stage
from mtcnn_models.evaluation.boxes import ScoredPhoto
from mtcnn_models.evaluation.detector import DetectorEvaluation

_POSSIBLE_FACE = 0.4  # the start's least score for what may be a face


class Labelling(Stage):
    """Runs the start on the user's photos, to add to their labels and to score it.

    Attributes:
        held_out: Each source with the rows of its val photos.
        scored: The start's results on those photos.
    """

    title = "running the start on the photos"

    def __init__(self, start: DetectorEvaluation, crops: CropSettings, budget: Budget) -> None:
        self.start = start
        self.crops = crops
        self.budget = budget
        self.held_out: list[tuple[Source, np.ndarray]] = []
        self.scored: list[ScoredPhoto] = []

    def run(self, job: Job) -> None:
        """Gives the job the relabelled sources."""
        sources = self._read(job)
        started = time.monotonic()
        job.relabelled = [self._relabelled(source, self.crops.limit) for source in sources]
        self.budget.pass_seconds = time.monotonic() - started
        if not any(len(photo.labels.boxes) for photo in self.scored):
            raise UserError("No held-out photo has a labelled face, so the result could not be judged. Label more.")

    def estimate(self, job: Job) -> Estimate:
        """Relabels a few photos, which the later stages then build."""
        limit = self.crops.limit
        whole = self._read(replace(job, options=replace(job.options, dry_run=True)))
        few = replace(self.crops, limit=min(limit or SAMPLED_PHOTOS, SAMPLED_PHOTOS))
        sample = read_for_build(Crops(few), job.sources, job.options)
        job.relabelled = [self._relabelled(source, few.limit) for source in sample]
        self.budget.pass_seconds = time_detection(self.start, sample, [len(_rows(source, limit)) for source in whole])
        return Estimate(self.budget.pass_seconds, 0)

    def _read(self, job: Job) -> list[Source]:
        limit = self.crops.limit
        sources = read_for_build(Crops(self.crops), job.sources, job.options)
        boxed = [source for source in sources if source.role != "landmarks"]
        splits = {split for source in boxed for split in source.split[_rows(source, limit)].tolist()}
        if not splits:
            raise UserError("These sources have no boxes to learn outside a test split. Add labels of your own.")
        if splits != {TRAIN, VAL}:
            lacking = "held out to judge the result" if TRAIN in splits else "left to train on"
            raise UserError(f"None of these photos is {lacking}. Label more of them: 100 is a good start.")
        for source in sources:
            if 0 < limit < len(source):
                log.info("%s: using %s photos. More --minutes use more.", source.name, f"{limit:,}")
        return sources

    def _relabelled(self, source: Source, limit: int) -> Source:
        if source.role == "landmarks":
            return source
        rows = _rows(source, limit)
        scored = self.start.scored_photos(source, rows)
        val = np.array([row for row in scored if source.split[row] == VAL], np.int64)
        self.held_out.append((source, val))
        self.scored += [scored[row] for row in val.tolist()]
        faces = dict(zip(rows.tolist(), source.photos(rows).each_faces(), strict=True))
        least = min(_POSSIBLE_FACE, self.start.detector.threshold)
        for row, photo in scored.items():
            possible = photo.candidates[photo.candidates.scores >= least]
            faces[row] = relabelled(faces[row], possible, source.role == "complete")
        return replace(source, faces=FaceList.of(faces, len(source)), role="complete")


def _rows(source: Source, limit: int) -> np.ndarray:
    """The photos that fine-tuning uses."""
    rows = source.sample(limit)
    return rows[source.split[rows] != TEST]
