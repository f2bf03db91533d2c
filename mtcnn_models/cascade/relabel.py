"""Adds what the start knows to a user's labels, so that fine-tuning does not unlearn it."""

import numpy as np

from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS
from mtcnn_data.sources.photo import INVALID, OTHER_CLASS
from mtcnn_data.windows.overlap import match
from mtcnn_models.detection.faces import Faces

SAME_FACE_IOU = 0.25  # low, since the user may draw boxes otherwise, such as about whole heads
_DECIMALS = 1  # of a pixel, so that rounding in the nets does not make the same labels look new


def relabelled(labels: np.ndarray, found: Faces, is_complete: bool) -> np.ndarray:
    """One photo's labels, with model-labelled landmarks and regions to ignore.

    Args:
        labels: (N, FACE_WIDTH) rows of a source's face columns.
        found: What the start takes for faces. A labelled face without landmarks gets those of its match.
        is_complete: Whether every face is labelled. If not, a detection that matches no label may be a face, and is
            added as a box to ignore. The rest of the photo can then be taught as background.
    """
    faces, others = labels[labels[:, FLAW] != OTHER_CLASS], labels[labels[:, FLAW] == OTHER_CLASS]
    boxes = found.boxes.astype(np.float64)
    best, ious = match(faces, boxes)
    their_best, their_ious = match(boxes, faces)
    for row in np.flatnonzero((ious >= SAME_FACE_IOU) & np.isnan(faces[:, LANDMARKS.start])):
        if their_best[best[row]] == row:
            faces[row, LANDMARKS] = found.landmarks[best[row]].ravel().round(_DECIMALS)
    if is_complete:
        return np.concatenate([faces, others])

    unlabelled = boxes[their_ious < SAME_FACE_IOU]
    ignored = np.full((len(unlabelled), FACE_WIDTH), np.nan)
    ignored[:, BOX] = unlabelled.round(_DECIMALS)
    ignored[:, FLAW] = INVALID
    return np.concatenate([faces, ignored, others])
