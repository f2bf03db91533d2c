"""Random windows of each kind about a photo's faces."""

import math

import numpy as np

from mtcnn_data.core.geometry import ANGLE, FACE, FLIPPED, IOU, KIND, LANDMARK, NEGATIVE, PART, WINDOW_WIDTH
from mtcnn_data.images.kernel import compiled, turn
from mtcnn_data.windows.overlap import closest, overlap

TRIES = 120
_FREE_TRIES = 40  # after these, positives close in on the best square, which a long box needs
MARGIN = 1e-4  # keeps an IoU off the thresholds, where float32 would blur its kind
_SMALLEST_BACKGROUND = 12


@compiled
def _between(low: float, high: float) -> float:
    return low + (high - low) * np.random.random()


@compiled
def _place(window: np.ndarray, x: float, y: float, side: float) -> None:
    side = max(round(side), 2)
    window[0], window[1] = round(x - side / 2), round(y - side / 2)
    window[2], window[3] = window[0] + side, window[1] + side


@compiled
def _about(window: np.ndarray, box: np.ndarray, low: float, high: float, shift: float, spread: float) -> None:
    """A square from `low` of the box's short side to `high` of its long one, shifted up to `shift`."""
    width, height = box[2] - box[0], box[3] - box[1]
    side = _between(low * min(width, height), high * max(width, height))
    x = (box[0] + box[2]) / 2 + spread * width * _between(-shift, shift)
    y = (box[1] + box[3]) / 2 + spread * height * _between(-shift, shift)
    _place(window, x, y, spread * side + (1 - spread) * math.sqrt(width * height))


@compiled
def _anywhere(window: np.ndarray, smallest: float, width: int, height: int) -> None:
    """These overhang the photo now and then, as face windows do, so that padding tells nothing."""
    largest = 0.8 * min(width, height)
    side = math.exp(_between(math.log(min(smallest, largest / 2)), math.log(largest)))
    _place(window, _between(0.4 * side, width - 0.4 * side), _between(0.4 * side, height - 0.4 * side), side)


@compiled
def _shows(window: np.ndarray, face: np.ndarray) -> bool:
    cos, sin = math.cos(math.radians(window[ANGLE])), math.sin(math.radians(window[ANGLE]))
    half = (window[2] - window[0]) / 2
    for at in range(4, 14, 2):
        x, y = turn(face[at] - window[0] - half, face[at + 1] - window[1] - half, cos, sin)
        if not max(abs(x), abs(y)) < half * (1 - MARGIN):
            return False
    return True


@compiled
def _negative(
    windows: np.ndarray, at: int, faces: np.ndarray, face: int, beside: bool, width: int, height: int, limit: float
) -> bool:
    window, smallest = windows[at], float(_SMALLEST_BACKGROUND)
    if face >= 0:
        smallest = max(smallest, min(faces[face, 2] - faces[face, 0], faces[face, 3] - faces[face, 1]) / 2)
    for attempt in range(TRIES):
        if beside and attempt < _FREE_TRIES:
            _about(window, faces[face], 0.5, 1.6, 0.9, 1.0)
            overhang = max(max(-window[0], -window[1]), max(window[2] - width, window[3] - height))
            if overhang > (window[2] - window[0]) * 0.4:
                continue
        else:
            _anywhere(window, smallest if attempt < 2 * _FREE_TRIES else 4.0, width, height)
        window[FACE], window[IOU] = -1, closest(windows, at, faces)[1]
        if window[IOU] < limit - MARGIN:
            return True
    return False


@compiled
def _on_face(
    windows: np.ndarray, at: int, faces: np.ndarray, face: int, enclosing: bool, part: float, positive: float
) -> bool:
    window, box, kind = windows[at], faces[face], windows[at, KIND]
    low, high = (part, positive) if kind == PART else (positive, 2.0)
    for attempt in range(TRIES):
        if enclosing and attempt == 0:
            _place(window, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, max(box[2] - box[0], box[3] - box[1]))
        else:
            spread = 1.0 if kind == PART else min(1.0, (TRIES - 1 - attempt) / (TRIES - _FREE_TRIES))
            _about(window, box, 0.8, 1.25, 0.2, spread)
            if not low + MARGIN < overlap(windows, at, faces, face, False) < high - MARGIN:
                continue
        window[FACE], window[IOU] = closest(windows, at, faces)
        if window[FACE] == face and (kind != LANDMARK or _shows(window, box)):
            return True
    return False


@compiled
def sample(faces: np.ndarray, quotas: np.ndarray, width: int, height: int, seed: int, rules: np.ndarray) -> np.ndarray:
    """Labelled windows for rows of (face, count of each kind). Those not found in TRIES are left out."""
    negative, part, positive, rotation, mirror = rules[0], rules[1], rules[2], rules[3], rules[4]
    np.random.seed(seed)
    total = 0
    for quota in quotas:
        total += quota[1] + quota[2] + quota[3] + quota[4]
    windows, at = np.zeros((total, WINDOW_WIDTH)), 0
    for quota in quotas:
        face = quota[0]
        for kind in range(4):
            for index in range(quota[1 + kind]):
                window = windows[at]
                window[KIND], window[ANGLE], window[FLIPPED] = kind, 0, np.random.random() < mirror / 2
                if kind == LANDMARK and index < 2:
                    window[FLIPPED] = index * mirror
                elif kind == LANDMARK and index % 4 >= 2:
                    window[ANGLE] = np.float32(rotation * _between(0.1, 1.0) * (-1 if index % 2 else 1))
                if kind == NEGATIVE:
                    at += _negative(windows, at, faces, face, face >= 0 and index % 3 == 1, width, height, negative)
                else:
                    at += _on_face(windows, at, faces, face, kind == LANDMARK and index == 0, part, positive)
    return windows[:at]
