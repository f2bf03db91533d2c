"""Running a detector on a source's photos, and scoring what it finds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import LANDMARKS
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.source import Source, read_sources
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.detection import Curves, Scores, Seen, score_boxes, score_landmarks
from mtcnn_models.evaluation.scoring_set import scoring_set

_BEST_FOR_BOXES = ("complete", "partial", "landmarks")  # roles
_NAMED_PHOTOS = 10
_SPLIT_NAMES = {
    "train": "its train split",
    "val": "its val split (photos held out of training)",
    "test": "its test split (WIDER's val list, or FacePoint's test list)",
}


class DetectorEvaluation:
    """Scores one detector on whole photos. A photo that cannot be read is named, and left out of the scores.

    Args:
        weights: A folder of weights, or None for the bundled ones.
        split: "train", "val" or "test". None is a source's test split if it has one, else val.
        limit: The most photos of a source to score, or None for all.
        labels: How `boxes` and `landmarks` read their sources' labels.
        **options: The other arguments of `Detector`. None stands for the default.
    """

    def __init__(
        self,
        weights: storage.Location | None,
        split: str | None = None,
        limit: int | None = None,
        labels: LabelSettings | None = None,
        **options: Any,
    ) -> None:
        self.split = split
        self.limit = limit or 0
        self.labels = labels
        self.detector = Detector(weights, **{name: value for name, value in options.items() if value is not None})
        self.weights = self.detector.weights

    def boxes(self, sources: Sources) -> tuple[Scores, Curves]:
        """`score_boxes` on the most fully labelled of the sources."""
        read = read_sources(sources, "boxes", self.labels)
        source = min(read, key=lambda source: _BEST_FOR_BOXES.index(source.role))
        return score_boxes(source, self._detect_in_split(source))

    def landmarks(self, sources: Sources) -> Scores:
        """`score_landmarks` on the source that suits best: one with landmarks, and above all one made for them."""
        if not self.detector.has_landmarks:
            raise UserError(
                f"The O-Net in {self.weights} learnt no landmarks, so there are none to score. "
                "Train it on a source that has them, such as FacePoint or CelebA."
            )
        read = read_sources(sources, "boxes", self.labels)
        source = max(read, key=lambda source: (_labels_landmarks(source), source.role == "landmarks"))
        return score_landmarks(self._detect_in_split(source))

    def summary(self, source: Source) -> Scores:
        """The `split`, with the scores of `boxes` and `landmarks` where they apply. Empty if neither does."""
        split, rows = scoring_set(source, self.weights, self.split, self.limit)
        seen = self._detect(source, rows)
        if not seen:
            log.warning("%s has no %s photos to score on.", source.name, split)
            return {}
        scores: Scores = {}
        if source.role != "landmarks":
            scores["boxes"], _ = score_boxes(source, seen)
        if self.detector.has_landmarks and any(_any_landmarks(photo.faces) for photo in seen):
            scores["landmarks"] = score_landmarks(seen)
        return {"split": split, **scores} if scores else {}

    def _detect_in_split(self, source: Source) -> list[Seen]:
        split, rows = scoring_set(source, self.weights, self.split, self.limit)
        if not len(rows):
            raise UserError(f"{source.url} has no photos to score in its {split} split. Choose another with --split.")
        log.info("%s. Scoring %s of %s.", source, f"{len(rows):,}", _SPLIT_NAMES[split])
        if missing := [skip.image for skip in source.missing]:
            named = ", ".join(missing[:_NAMED_PHOTOS])
            log.warning(
                "%s listed photos are missing or too large, so not scored. Among them: %s.", len(missing), named
            )
        seen = self._detect(source, rows)
        if not seen:
            raise UserError(f"{source.url}: no photo of its {split} split can be read. Replace them.")
        return seen

    def _detect(self, source: Source, rows: np.ndarray) -> list[Seen]:
        if not len(rows):
            return []
        photos = source.photos(rows)
        readable: list[tuple[str, np.ndarray]] = []
        found: list[tuple[Faces, ...]] = []

        def pictures() -> Iterator[LazyImage]:
            for image, faces, open_picture in zip(photos.image, photos.each_faces(), photos.pictures(), strict=True):
                try:
                    picture = open_picture().decode_whole()
                except BadPhoto as error:
                    log.warning("%s/%s cannot be read, so it is not scored: %s.", source.url, image, error)
                else:
                    readable.append((image, faces))
                    yield picture
                bar.update()

        with progress(len(rows), "photos") as bar:
            for group in groups(pictures()):
                found += zip(*self.detector.by_stage(group), strict=True)
        return [Seen(image, faces, stages) for (image, faces), stages in zip(readable, found, strict=True)]


def _any_landmarks(faces: np.ndarray) -> bool:
    return bool(np.isfinite(faces[:, LANDMARKS]).any())


def _labels_landmarks(source: Source) -> bool:
    return any(_any_landmarks(photos.faces) for _, photos in source.batches(np.arange(len(source))))
