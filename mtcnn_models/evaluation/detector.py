"""Running a detector on a source's photos, and scoring what it finds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.core.console import progress, short
from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import LANDMARKS
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.source import Source, read_sources
from mtcnn_data.views.drawing import check_png, write_png
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.evaluation import coco
from mtcnn_models.evaluation.boxes import BoxScores, ScoredPhoto, size_scores, worst_mistakes
from mtcnn_models.evaluation.detection import Curves, Scores, Seen, score_boxes, score_landmarks
from mtcnn_models.evaluation.mistake_sheet import draw_mistakes
from mtcnn_models.evaluation.scoring_set import ScoringSet, scoring_set

_BEST_FOR_BOXES = ("complete", "partial", "landmarks")  # roles
_NAMED_PHOTOS = 10
_SPLIT_NAMES = {
    "train": "its train split",
    "val": "its val split (photos held out of training)",
    "test": "its test split (WIDER's val list, or FacePoint's test list)",
    "all": "its photos of all splits, also any that the weights were trained on",
}
_CAVEATS = {  # by role
    "partial": "may be only partly labelled, so false faces may be real ones. --sheet shows them",
    "landmarks": "is labelled for landmarks: its boxes may be drawn otherwise, and false faces may be real ones",
}


class _Photo(NamedTuple):
    """A photo that could be read."""

    row: int  # in its source
    image: str
    faces: np.ndarray  # rows of the source's face columns
    picture: LazyImage


class DetectorEvaluation:
    """Scores one detector on whole photos. A photo that cannot be read is named, and left out of the scores.

    Args:
        weights: A folder of weights, or None for the bundled ones.
        split: "train", "val", "test" or "all". None is a source's test split if it has one, else val.
        limit: The most photos of a source to score, or None for all.
        labels: How the sources' labels are read.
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

    def boxes(self, sources: Sources, sheet: storage.Location | None = None) -> BoxScores:
        """COCO's scores on the most fully labelled of the sources. `sheet` names a PNG for the worst mistakes."""
        if sheet:
            check_png(sheet)
        source = self._best_for_boxes(sources)
        split, rows = self._choose_photos(source)
        scored = self.scored_photos(source, rows)
        _check_any_read(source, len(scored))
        photos = list(scored.values())
        worst_missed, worst_false = worst_mistakes(photos)
        scores = BoxScores(
            source=source.name,
            split=split,
            photos=len(photos),
            fully_labelled=source.role == "complete",
            threshold=self.detector.threshold,
            sizes=size_scores(photos),
            worst_missed=worst_missed,
            worst_false=worst_false,
        )
        if source.role in _CAVEATS:
            log.warning("%s %s.", source.name, _CAVEATS[source.role])
        if crowded := sum((~photo.labels.is_crowd).sum() > coco.MAX_DETECTIONS for photo in photos):
            log.warning("Photos with more faces than the %d that COCO's AP counts: %d.", coco.MAX_DETECTIONS, crowded)
        if sheet:
            _write_sheet(sheet, source, scored, scores)
        return scores

    def wider(self, sources: Sources) -> tuple[Scores, Curves]:
        """`score_boxes` on the most fully labelled of the sources."""
        source = self._best_for_boxes(sources)
        return score_boxes(source, self._detect_in_split(source))

    def landmarks(self, sources: Sources) -> Scores:
        """`score_landmarks` on the source that suits best: one with landmarks, and above all one made for them."""
        if not self.detector.has_landmarks:
            raise UserError(
                f"The O-Net in {self.detector.weights} learnt no landmarks, so there are none to score. "
                "Train it on a source that has them, such as FacePoint or CelebA."
            )
        read = read_sources(sources, "boxes", self.labels)
        source = max(read, key=lambda source: (_labels_landmarks(source), source.role == "landmarks"))
        return score_landmarks(self._detect_in_split(source))

    def summary(self, source: Source) -> Scores:
        """The `split`, with the scores of `wider` (as `boxes`) and of `landmarks`. Empty if neither applies."""
        split, rows = scoring_set(source, self.detector, self.split, self.limit)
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

    def _best_for_boxes(self, sources: Sources) -> Source:
        read = read_sources(sources, "boxes", self.labels)
        best = min(read, key=lambda source: _BEST_FOR_BOXES.index(source.role))
        if others := [source.name for source in read if source is not best]:
            log.warning("Only %s is scored. To score %s, name its own folder.", best.name, " or ".join(others))
        return best

    def _choose_photos(self, source: Source) -> ScoringSet:
        """At least one photo to score. Says which they are."""
        split, rows = scoring_set(source, self.detector, self.split, self.limit)
        if not len(rows):
            raise UserError(f"{source.url} has no photos to score in its {split} split. Try --split all.")
        log.info("%s. Scoring %s of %s.", source, f"{len(rows):,}", _SPLIT_NAMES[split])
        if self.split is None and split == "val":
            log.info("--split all scores every photo, which is fair if the weights were not trained on them.")
        if missing := [skip.image for skip in source.missing]:
            named = ", ".join(missing[:_NAMED_PHOTOS])
            log.warning(
                "%s listed photos are missing or too large, so not scored. Among them: %s.", len(missing), named
            )
        return ScoringSet(split, rows)

    def _detect_in_split(self, source: Source) -> list[Seen]:
        seen = self._detect(source, self._choose_photos(source).rows)
        _check_any_read(source, len(seen))
        return seen

    def _detect(self, source: Source, rows: np.ndarray) -> list[Seen]:
        names = [net.name for net in self.detector.stages.nets]
        seen = []
        for group in groups(_readable(source, rows), lambda photo: photo.picture):
            by_stage = self.detector.by_stage([photo.picture for photo in group])
            for photo, *stages in zip(group, *by_stage, strict=True):
                seen.append(Seen(photo.image, photo.faces, dict(zip(names, stages, strict=True))))
        return seen

    def scored_photos(self, source: Source, rows: np.ndarray) -> dict[int, ScoredPhoto]:
        """The readable photos by their rows, each with its faces at the detector's threshold and at 0."""
        scored = {}
        for group in groups(_readable(source, rows), lambda photo: photo.picture):
            found = self.detector.by_threshold([photo.picture for photo in group], [self.detector.threshold, 0])
            for photo, faces, candidates in zip(group, *found, strict=True):
                scored[photo.row] = ScoredPhoto(photo.image, coco.Labels.of(photo.faces), faces, candidates)
        return scored


def _readable(source: Source, rows: np.ndarray) -> Iterator[_Photo]:
    """The photos at some rows, decoded one at a time. Those that cannot be read are named in warnings."""
    if not len(rows):
        return
    photos = source.photos(rows)
    each = zip(rows.tolist(), photos.image, photos.each_faces(), photos.pictures(), strict=True)
    with progress(len(rows), "photos") as bar:
        for row, image, faces, open_picture in each:
            try:
                picture = open_picture().decode_whole()
            except BadPhoto as error:
                log.warning("%s/%s cannot be read, so it is not scored: %s.", source.url, image, error)
            else:
                yield _Photo(row, image, faces, picture)
            bar.update()


def _check_any_read(source: Source, count: int) -> None:
    if not count:
        raise UserError(f"{source.url}: none of the photos to score can be read. Replace them.")


def _write_sheet(path: storage.Location, source: Source, scored: dict[int, ScoredPhoto], scores: BoxScores) -> None:
    """Reads the photos of the worst mistakes again, and draws those."""
    shown = {mistake.image for mistake in scores.worst_missed + scores.worst_false}
    rows = np.array([row for row, photo in scored.items() if photo.image in shown], np.int64)
    photos = ((scored[photo.row], photo.picture) for photo in _readable(source, rows))
    log.info("The worst mistakes are in %s.", short(write_png(path, draw_mistakes(scores, photos))))


def _any_landmarks(faces: np.ndarray) -> bool:
    return bool(np.isfinite(faces[:, LANDMARKS]).any())


def _labels_landmarks(source: Source) -> bool:
    return any(_any_landmarks(photos.faces) for _, photos in source.batches(np.arange(len(source))))
