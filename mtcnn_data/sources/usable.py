"""Which labelled faces can give records, and why the others cannot."""

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.sources.columns import FLAW, LANDMARKS
from mtcnn_data.sources.photo import FLAWS, OTHER_CLASS, OUT_OF_RANGE

OUTSIDE = "face outside the photo"
_LEAST_VISIBLE = 0.25


def reasons_left_out(faces: np.ndarray, min_face: float, needs_landmarks: bool | np.ndarray = False) -> np.ndarray:
    """For each of (N, FACE_WIDTH) faces, why it is left out; "" for one that is used.

    Args:
        faces: As in `AnnotatedPhotos`.
        min_face: The shortest side that a box may have, in pixels.
        needs_landmarks: Whether a face without landmarks is of no use; for all of them, or (N,) for each.
    """
    flaw = faces[:, FLAW].astype(np.int64)
    short_side = geometry.sides(faces).min(axis=1)
    reasons = np.full(len(faces), "", object)
    reasons[np.isnan(faces[:, LANDMARKS.start]) & needs_landmarks] = "no landmarks"
    reasons[short_side < min_face] = "face too small"
    reasons[flaw > 0] = np.array(FLAWS, object)[flaw[flaw > 0]]
    reasons[(short_side <= 0) & (flaw != OUT_OF_RANGE) & (flaw != OTHER_CLASS)] = "empty box"
    return reasons


def mostly_outside(faces: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N,) which faces have under a quarter of their box in the photo. `sizes` is its width and height, or (N, 2)."""
    near, far = faces[:, :2], faces[:, 2:4]
    visible = (far.clip(0, sizes) - near.clip(0, sizes)).prod(axis=1)
    return visible < _LEAST_VISIBLE * (far - near).prod(axis=1)
