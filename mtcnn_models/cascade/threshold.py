"""Places a fine-tuned detector's threshold on a few held-out photos."""

from collections.abc import Sequence

import numpy as np

from mtcnn_models.cascade.relabel import SAME_FACE_IOU
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation import coco

_CHOICES = np.arange(5, 100) / 100
_DEVIATIONS = 2  # a gain is clear if it is this many times what chance would give


def choose_threshold(
    labels: Sequence[coco.Labels], start_faces: Sequence[Faces], candidates: Sequence[Faces], start_threshold: float
) -> float:
    """The threshold that keeps the start's recall, unless the photos clearly speak for another.

    Of the thresholds that also give no more false faces than the start, it is the nearest to the start's own.

    Args:
        labels: Of each photo.
        start_faces: What the start finds in each, at `start_threshold`.
        candidates: What the fine-tuned detector finds at a threshold of 0.
        start_threshold: The start's least score.
    """
    start_right, start_false = map(len, _right_and_false(labels, start_faces))
    right, false = ((scores >= _CHOICES[:, None]).sum(axis=1) for scores in _right_and_false(labels, candidates))
    keeps_recall = np.flatnonzero(right >= min(start_right, right.max()))
    also_no_worse = keeps_recall[false[keeps_recall] <= start_false]
    if len(also_no_worse):
        usual = also_no_worse[np.abs(_CHOICES[also_no_worse] - start_threshold).argmin()]
    else:
        usual = keeps_recall[-1]

    # A sign test: of the detections between two thresholds, are clearly more right than false, or clearly fewer?
    more_right, more_false = right - right[usual], false - false[usual]
    margin = more_right - more_false - _DEVIATIONS * np.sqrt(np.abs(more_right + more_false))
    return float(_CHOICES[margin.argmax() if margin.max() > 0 else usual])


def _right_and_false(labels: Sequence[coco.Labels], found: Sequence[Faces]) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the detections that match a labelled face, and of those that match nothing."""
    right, false = [], []
    for labelled, faces in zip(labels, found, strict=True):
        (matches,) = coco.match_greedily(faces.boxes, labelled, labelled.is_crowd, np.array([SAME_FACE_IOU]))
        right.append(faces.scores[np.isin(matches, np.flatnonzero(~labelled.is_crowd))])
        false.append(faces.scores[matches == coco.UNMATCHED])
    return np.concatenate(right), np.concatenate(false)
