"""What the nets should say of a labelled window."""

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.geometry import ANGLE, KIND, NEGATIVE, PART, POSITIVE
from mtcnn_data.sources.columns import BOX, LANDMARKS


def targets(windows: np.ndarray, faces: np.ndarray, face_rows: np.ndarray) -> np.ndarray:
    """(N, 14): four box offsets and ten landmark values for each window, NaN where absent.

    Args:
        windows: (N, WINDOW_WIDTH), labelled.
        faces: (F, FACE_WIDTH).
        face_rows: (N,) each window's row in `faces`. It is not read for a negative.
    """
    values = np.full((len(windows), 14), np.nan)
    kind = windows[:, KIND]
    boxed = np.flatnonzero(((kind == POSITIVE) | (kind == PART)) & (windows[:, ANGLE] == 0))
    values[boxed, BOX] = geometry.encode_boxes(faces[face_rows[boxed], BOX], windows[boxed])
    marked = np.flatnonzero(kind != NEGATIVE)
    marked = marked[np.isfinite(faces[face_rows[marked], LANDMARKS.start])]
    points = geometry.encode_points(faces[face_rows[marked], LANDMARKS].reshape(-1, 5, 2), windows[marked])
    shown = geometry.inside(points)
    values[marked[shown], LANDMARKS] = points[shown].reshape(-1, 10)
    return values
