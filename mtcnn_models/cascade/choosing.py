"""The last stage of fine-tuning: which weights and which threshold to keep, by the held-out photos."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from mtcnn_data.core.console import quiet
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_models.cascade.box_correction import fit_correction, store_correction, with_correction
from mtcnn_models.cascade.labelling import Labelling
from mtcnn_models.cascade.merging import input_moments, merged, stand_in_photos
from mtcnn_models.cascade.stages import Estimate, Job, Stage
from mtcnn_models.cascade.threshold import choose_threshold
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.detector import Detector
from mtcnn_models.evaluation.boxes import ScoredPhoto, size_scores
from mtcnn_models.evaluation.detector import DetectorEvaluation

# Weights part of the way from the start's to the trained ones often have most of the gain, and forget far less. The
# shortest way that has `_ENOUGH_GAIN` is kept.
_SHARES_OF_THE_WAY = (0.0, 0.3, 0.4, 0.5, 0.7, 1.0)
_MEASURED_PHOTOS = 24  # of each source, for merging
_ENOUGH_GAIN = 0.85


class _Trial(NamedTuple):
    """A detector, and its results on the held-out photos."""

    detector: Detector
    photos: Sequence[ScoredPhoto]

    @property
    def ap(self) -> float:
        return size_scores(self.photos)["all"].ap or 0

    def corrected(self) -> "_Trial":
        """With the boxes moved towards the labels, as `box_correction` does."""
        return self._replace(photos=with_correction(self.photos, fit_correction(self.photos)))

    def summary(self) -> dict[str, float]:
        return asdict(size_scores(self.photos)["all"]) | {"threshold": self.detector.threshold}


class Choosing(Stage):
    """Stores the better of the start and the nets in the folder `tuned`, with the scores before and after."""

    title = "scoring before and after"
    passes = 1.9

    def __init__(self, labelling: Labelling, tuned: str) -> None:
        self.labelling = labelling
        self.tuned = tuned

    def run(self, job: Job) -> None:
        """Writes the weights and scores.json."""
        before = _Trial(self.labelling.start.detector, self.labelling.scored)
        trained = Detector(self.tuned, threshold=0, device=job.device)
        ordinary = input_moments(Detector(before.detector.weights, threshold=0, device=job.device), stand_in_photos())
        own = input_moments(trained, self._own_photos())
        trials = {
            share: self._try(merged(before.detector.stages.nets, trained.stages.nets, share, ordinary, own), job)
            for share in _SHARES_OF_THE_WAY
        }
        # Correcting the boxes costs no forgetting, so only what training gains beyond that counts.
        aps = {share: trial.corrected().ap for share, trial in trials.items()}
        best = max(aps.values())
        enough = min(best, aps[0] + _ENOUGH_GAIN * (best - aps[0]))
        share = next(share for share, ap in aps.items() if ap >= enough)

        chosen = trials[share]
        labels, start_faces = [photo.labels for photo in before.photos], [photo.faces for photo in before.photos]
        candidates = [photo.candidates for photo in chosen.corrected().photos]
        threshold = choose_threshold(labels, start_faces, candidates, before.detector.threshold)
        store_correction(chosen.detector.stages, fit_correction(chosen.photos))
        after = self._try(chosen.detector.stages.nets, job, threshold)

        kept = after if after.ap > before.ap else before
        for net, scoring in zip(kept.detector.stages.nets, kept.detector.stages.scoring, strict=True):
            net.metadata["scoring"] = asdict(scoring)
            net.save(job.models)
        self.result = {
            "photos": len(before.photos),
            "before": before.summary(),
            "after": after.summary(),
            "kept": "fine-tuned" if kept is after else "start",
            "share_of_the_way": share,
            "steps": {net.name: net.metadata["metrics"]["step"] for net in trained.stages.nets},
        }
        storage.write(f"{job.models}/scores.json", json.dumps(self.result, indent=1).encode())

    def estimate(self, job: Job) -> Estimate:
        """A few passes over the held-out photos, and weights as large as the start's."""
        start = self.labelling.start.detector
        weights = sum(net.locate(start.weights).stat().st_size for net in start.stages.nets)
        return Estimate(self.passes * self.labelling.budget.pass_seconds, weights)

    def _own_photos(self) -> Iterator[LazyImage]:
        for source, rows in self.labelling.held_out:
            for open_picture in source.photos(rows[:_MEASURED_PHOTOS]).pictures():
                yield open_picture().decode_whole()

    def _try(self, nets: Sequence[Model], job: Job, threshold: float | None = None) -> _Trial:
        with tempfile.TemporaryDirectory() as folder:
            for net in nets:
                net.save(folder)
            evaluation = DetectorEvaluation(folder, device=job.device, threshold=threshold)
        with quiet():  # a bar for each trial would bury the result
            by_source = [evaluation.scored_photos(source, rows) for source, rows in self.labelling.held_out]
        return _Trial(evaluation.detector, [photo for scored in by_source for photo in scored.values()])
