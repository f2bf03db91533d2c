"""Matching detections to labels, and average precision, by the rules of COCO's scorer for one category."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.sources.columns import BOX, FLAW
from mtcnn_data.sources.photo import OTHER_CLASS, SOUND
from mtcnn_models.detection.faces import Faces

IOUS = np.linspace(0.5, 0.95, 10)  # AP is the mean over these, and AP50 takes the first
MAX_DETECTIONS = 100  # AP counts only each photo's best
AREAS = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # square pixels
UNMATCHED = -1
_RECALLS = np.linspace(0, 1, 101)


class Labels(NamedTuple):
    """A photo's G labelled boxes.

    Attributes:
        boxes: (G, 4): x1, y1, x2, y2 in pixels.
        is_crowd: (G,) whether a box is a region to ignore. It need not be found, and detections in it do not count.
    """

    boxes: np.ndarray
    is_crowd: np.ndarray

    @classmethod
    def of(cls, faces: np.ndarray) -> "Labels":
        """From rows of a source's face columns. Invalid boxes become crowds; empty ones and other classes go."""
        faces = faces[(faces[:, FLAW] != OTHER_CLASS) & (geometry.sides(faces) > 0).all(axis=1)]
        return cls(faces[:, BOX], faces[:, FLAW] != SOUND)


class AveragePrecision(NamedTuple):
    """COCO's AP over all of `IOUS`, and at an IoU of 0.5. Both are None where there is no face to find."""

    ap: float | None
    ap50: float | None


def areas(boxes: np.ndarray) -> np.ndarray:
    """The (N,) areas of (N, 4) boxes."""
    return geometry.sides(boxes.astype(np.float64)).prod(axis=1)


def match_greedily(boxes: np.ndarray, labels: Labels, is_ignored: np.ndarray, ious: np.ndarray) -> np.ndarray:
    """Lets each detection in turn take the free label that it overlaps most. A crowd is always free.

    Args:
        boxes: (D, 4) detections, best first.
        labels: Of the same photo.
        is_ignored: (G,) the labels that a detection takes only if no other fits.
        ious: (T,) the least overlaps for a match. Each gives a matching of its own.

    Returns:
        (T, D) indices into the labels, or UNMATCHED.
    """
    matches = np.full((len(ious), len(boxes)), UNMATCHED)
    is_free = np.ones((len(ious), len(labels.boxes)), bool)
    for index, box in enumerate(boxes.astype(np.float64)):
        overlaps = _overlaps(box, labels)
        fits = is_free & (overlaps >= ious[:, None])
        rows = np.flatnonzero(fits.any(axis=1))
        if len(rows):
            preference = np.lexsort((overlaps, ~is_ignored))[::-1]  # of equals, COCO takes the last
            taken = preference[fits[rows][:, preference].argmax(axis=1)]
            matches[rows, index] = taken
            is_free[rows, taken] = labels.is_crowd[taken]
    return matches


def average_precision(found: Sequence[Faces], labels: Sequence[Labels], size: str = "all") -> AveragePrecision:
    """The AP of some photos' detections, on the faces of one of the sizes in `AREAS`."""
    scores, is_right, is_false = [], [], []
    face_count = 0
    for faces, truth in zip(found, labels, strict=True):
        best = faces[:MAX_DETECTIONS]
        is_ignored = truth.is_crowd | ~_has_size(truth.boxes, size)
        matches = match_greedily(best.boxes, truth, is_ignored, IOUS)
        scores.append(best.scores)
        is_right.append(np.isin(matches, np.flatnonzero(~is_ignored)))
        is_false.append((matches == UNMATCHED) & _has_size(best.boxes, size))
        face_count += int((~is_ignored).sum())
    if not face_count:
        return AveragePrecision(None, None)

    order = np.argsort(-np.concatenate(scores), kind="stable")
    right = np.hstack(is_right)[:, order].cumsum(axis=1)
    false = np.hstack(is_false)[:, order].cumsum(axis=1)
    precisions = right / np.maximum(right + false, 1)
    by_iou = [_mean_precision(*curve) for curve in zip(precisions, right / face_count, strict=True)]
    return AveragePrecision(float(np.mean(by_iou)), by_iou[0])


def _mean_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or a higher one; 0 where none is reached."""
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(np.append(envelope, 0)[recall.searchsorted(_RECALLS)].mean())


def _overlaps(box: np.ndarray, labels: Labels) -> np.ndarray:
    """(G,) a box's IoU with each label, but for a crowd the share of the box that lies in it."""
    shared = (np.minimum(box[2:], labels.boxes[:, 2:]) - np.maximum(box[:2], labels.boxes[:, :2])).clip(0).prod(axis=1)
    own = areas(box[None])
    return shared / np.where(labels.is_crowd, own, own + areas(labels.boxes) - shared)


def _has_size(boxes: np.ndarray, size: str) -> np.ndarray:
    """COCO's ranges include both ends."""
    least, most = AREAS[size]
    return (areas(boxes) >= least) & (areas(boxes) <= most)
