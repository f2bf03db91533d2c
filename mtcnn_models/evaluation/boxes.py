"""The scores of `evaluate boxes`: COCO's AP, what is found and missed at the threshold, and the worst mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtcnn_data.windows.overlap import match, paired_box_iou
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation import coco

WORST = 24  # of each kind of mistake


class ScoredPhoto(NamedTuple):
    """A labelled photo that a detector has been run on.

    Attributes:
        image: Its path within its source.
        labels: Its labelled boxes.
        faces: What the detector gives at its threshold.
        candidates: What it gives at a threshold of 0, from which AP is computed.
    """

    image: str
    labels: coco.Labels
    faces: Faces
    candidates: Faces


@dataclass(frozen=True)
class SizeScores:
    """The scores on faces of one size, or of all. A share of nothing is None.

    Attributes:
        faces: How many are labelled, without crowds and invalid boxes.
        ap: COCO's average precision, over IoUs from 0.5 to 0.95.
        ap50: The same at an IoU of 0.5. The rest are at that IoU, and at the detector's threshold.
        mean_iou: Of the found faces with their labels.
    """

    faces: int
    ap: float | None
    ap50: float | None
    precision: float | None
    recall: float | None
    missed: int
    false_faces: int
    mean_iou: float | None


@dataclass(frozen=True)
class Mistake:
    """A missed face, or a false one.

    Attributes:
        image: The photo's path within its source.
        box: x1, y1, x2, y2 in pixels: the label of a missed face, or the detection of a false one.
        score: A false face's score; None for a missed one.
        iou: The highest IoU with a detection, or for a false face with a label.
    """

    image: str
    box: list[float]
    score: float | None
    iou: float


@dataclass(frozen=True)
class BoxScores:
    """What `evaluate boxes --json` prints.

    Attributes:
        fully_labelled: False if the photos may hold faces without a label, which count as false when found.
        threshold: The detector's least score.
        sizes: By "all", "small", "medium" and "large".
        worst_missed: The largest missed faces.
        worst_false: The false faces with the highest scores.
    """

    source: str
    split: str
    photos: int
    fully_labelled: bool
    threshold: float
    sizes: dict[str, SizeScores]
    worst_missed: list[Mistake]
    worst_false: list[Mistake]


class _Outcome(NamedTuple):
    """One photo at the threshold."""

    found: np.ndarray  # (N, 4) the labels that a detection matches
    ious: np.ndarray  # (N,) of those matches
    missed: np.ndarray  # (M, 4) the other labels, without crowds
    false: Faces  # the detections that match nothing


def size_scores(photos: Sequence[ScoredPhoto]) -> dict[str, SizeScores]:
    """The scores of at least one photo, by size. A found or missed face has its label's size, a false one its own."""
    outcomes = [_outcome(photo) for photo in photos]
    ious = np.concatenate([outcome.ious for outcome in outcomes])
    found = np.concatenate([outcome.found for outcome in outcomes])
    missed = np.concatenate([outcome.missed for outcome in outcomes])
    false = np.concatenate([outcome.false.boxes for outcome in outcomes])

    scores = {}
    for size in coco.AREAS:
        ap, ap50 = coco.average_precision([p.candidates for p in photos], [p.labels for p in photos], size)
        found_count, missed_count, false_count = (int(_is_of(size, boxes).sum()) for boxes in (found, missed, false))
        scores[size] = SizeScores(
            faces=found_count + missed_count,
            ap=ap,
            ap50=ap50,
            precision=_share(found_count, found_count + false_count),
            recall=_share(found_count, found_count + missed_count),
            missed=missed_count,
            false_faces=false_count,
            mean_iou=_share(float(ious[_is_of(size, found)].sum()), found_count),
        )
    return scores


def worst_mistakes(photos: Sequence[ScoredPhoto]) -> tuple[list[Mistake], list[Mistake]]:
    """The largest missed faces, and the false faces with the highest scores: up to `WORST` of each, worst first."""
    missed, false = [], []
    for photo in photos:
        outcome = _outcome(photo)
        _, ious = match(outcome.missed, photo.faces.boxes.astype(np.float64))
        for box, iou in zip(outcome.missed.tolist(), ious.tolist(), strict=True):
            missed.append(Mistake(photo.image, box, None, iou))
        _, ious = match(outcome.false.boxes.astype(np.float64), photo.labels.boxes[~photo.labels.is_crowd])
        for face, iou in zip(outcome.false, ious.tolist(), strict=True):
            false.append(Mistake(photo.image, face.box.tolist(), face.score, iou))
    missed.sort(key=lambda miss: (miss.box[2] - miss.box[0]) * (miss.box[3] - miss.box[1]), reverse=True)
    false.sort(key=lambda face: face.score or 0, reverse=True)
    return missed[:WORST], false[:WORST]


def _outcome(photo: ScoredPhoto) -> _Outcome:
    labels, faces = photo.labels, photo.faces
    (matches,) = coco.match_greedily(faces.boxes, labels, labels.is_crowd, coco.IOUS[:1])
    wanted = np.flatnonzero(~labels.is_crowd)
    is_right = np.isin(matches, wanted)
    found = labels.boxes[matches[is_right]]
    return _Outcome(
        found=found,
        ious=paired_box_iou(found, faces.boxes[is_right].astype(np.float64)),
        missed=labels.boxes[np.setdiff1d(wanted, matches)],
        false=faces[matches == coco.UNMATCHED],
    )


def _is_of(size: str, boxes: np.ndarray) -> np.ndarray:
    """A box on the border of two sizes has the larger, so that the counts add up."""
    least, most = coco.AREAS[size]
    return (coco.areas(boxes) >= least) & (coco.areas(boxes) < most)


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
