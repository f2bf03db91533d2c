"""Where several label files hold one photo, each face still counts once."""

import numpy as np

from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.photo import OTHER_CLASS

_SAME_PIXELS = 1.5  # formats round differently, and some count from 1
_SAME_FACE_IOU = 0.3


class Conflict(Exception):
    """Two label files, by their numbers, put different boxes on one face."""


def repeated(faces: np.ndarray, file: np.ndarray) -> np.ndarray:
    """Which of one photo's faces repeat those of another file.

    Args:
        faces: (N, FACE_WIDTH) the photo's faces.
        file: (N,) the number of the label file that each came from. The file with the most landmarks is kept whole.

    Raises:
        Conflict: If two files disagree about a face.
    """
    is_repeat = np.zeros(len(faces), bool)
    is_marked = np.isfinite(faces[:, LANDMARKS.start])
    boxes, is_face = faces[:, BOX], faces[:, FLAW] != OTHER_CLASS
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    kept = np.zeros(len(faces), bool)
    for number in sorted(set(file.tolist()), key=lambda number: -is_marked[file == number].sum()):
        for row in np.flatnonzero(file == number) if kept.any() else ():
            others = np.flatnonzero(kept & (is_face == is_face[row]))
            if (np.abs(boxes[others] - boxes[row]) <= _SAME_PIXELS).all(axis=1).any():
                is_repeat[row] = True
                continue
            sides = np.minimum(boxes[others, 2:], boxes[row, 2:]) - np.maximum(boxes[others, :2], boxes[row, :2])
            shared = sides.clip(0).prod(axis=1)
            overlapping = others[shared > _SAME_FACE_IOU * (areas[others] + areas[row] - shared)]
            if is_face[row] and len(overlapping):
                raise Conflict(int(file[overlapping[0]]), number)
        kept |= (file == number) & ~is_repeat
    return is_repeat
