"""Random windows of each kind about a photo's faces."""

import math
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.geometry import ANGLE, FACE, FLIPPED, IOU, KIND, LANDMARK, NEGATIVE, PART, WINDOW_WIDTH
from mtcnn_data.core.jit import compiled
from mtcnn_data.images.kernel import turn
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.photo import CROWD
from mtcnn_data.windows.overlap import closest, overlap

TRIES = 120
_FREE_TRIES = 40  # after these, positives close in on the best square, which a long box needs
MARGIN = 1e-4  # keeps an IoU off the thresholds, where float32 would blur its kind
_SMALLEST_BACKGROUND = 12  # pixels


class Rules(NamedTuple):
    """The settings that decide the windows."""

    negative_iou: float
    part_iou: float
    positive_iou: float
    rotation: float  # degrees at most
    mirror: bool


@compiled
def share_in_crowd(window: np.ndarray, faces: np.ndarray) -> float:
    """The largest share of a window's own area that lies in one crowd. Its IoU with a large crowd is always low."""
    largest = 0.0
    for face in faces:
        if face[FLAW] == CROWD:
            width = min(window[2], face[2]) - max(window[0], face[0])
            height = min(window[3], face[3]) - max(window[1], face[1])
            largest = max(largest, max(width, 0.0) * max(height, 0.0) / (window[2] - window[0]) ** 2)
    return largest


@compiled
def shares_in_crowd(windows: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`share_in_crowd` for each of (N, WINDOW_WIDTH) windows."""
    shares = np.empty(len(windows))
    for at in range(len(windows)):
        shares[at] = share_in_crowd(windows[at], faces)
    return shares


@compiled
def _uniform(low: float, high: float) -> float:
    return low + (high - low) * np.random.random()


@compiled
def _place(window: np.ndarray, x: float, y: float, side: float) -> None:
    """Makes the window a square about (x, y), on whole pixels."""
    side = max(round(side), 2)
    window[0], window[1] = round(x - side / 2), round(y - side / 2)
    window[2], window[3] = window[0] + side, window[1] + side


@compiled
def _about(window: np.ndarray, box: np.ndarray, low: float, high: float, shift: float, spread: float) -> None:
    """A square from `low` of the box's short side to `high` of its long one, shifted up to `shift`."""
    width, height = box[2] - box[0], box[3] - box[1]
    side = _uniform(low * min(width, height), high * max(width, height))
    x = (box[0] + box[2]) / 2 + spread * width * _uniform(-shift, shift)
    y = (box[1] + box[3]) / 2 + spread * height * _uniform(-shift, shift)
    _place(window, x, y, spread * side + (1 - spread) * math.sqrt(width * height))


@compiled
def _anywhere(window: np.ndarray, smallest: float, width: int, height: int) -> None:
    """These overhang the photo now and then, as face windows do, so that padding tells nothing."""
    largest = 0.8 * min(width, height)
    side = math.exp(_uniform(math.log(min(smallest, largest / 2)), math.log(largest)))
    _place(window, _uniform(0.4 * side, width - 0.4 * side), _uniform(0.4 * side, height - 0.4 * side), side)


@compiled
def _shows(window: np.ndarray, face: np.ndarray) -> bool:
    """Whether all five of the face's landmarks lie in the turned window."""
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
    """Tries to make `windows[at]` a negative, `beside` the face or anywhere. Returns whether that worked."""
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
        if window[IOU] < limit - MARGIN and share_in_crowd(window, faces) < limit:
            return True
    return False


@compiled
def _on_face(
    windows: np.ndarray, at: int, faces: np.ndarray, face: int, enclosing: bool, part: float, positive: float
) -> bool:
    """Tries to make `windows[at]` one of its kind on the face, first as its `enclosing` square if asked."""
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
def sample(
    faces: np.ndarray, wanted: np.ndarray, counts: np.ndarray, width: int, height: int, seed: int, rules: Rules
) -> np.ndarray:
    """Random labelled windows of one photo. Those that are not found in TRIES are left out.

    Args:
        faces: (F, FACE_WIDTH) all the photo's faces.
        wanted: (Q,) indices into `faces`; -1 is the background.
        counts: (Q, 4) how many windows of each kind each of those is to get.
        width: Of the photo, in pixels.
        height: Likewise.
        seed: Seeds Numba's own generator, which is apart from NumPy's.
        rules: The thresholds, and how far windows are turned and mirrored.

    Returns:
        (N, WINDOW_WIDTH).
    """
    np.random.seed(seed)
    windows = np.zeros((counts.sum(), WINDOW_WIDTH))
    found = 0
    for row in range(len(wanted)):
        face = wanted[row]
        for kind in range(4):
            for index in range(counts[row, kind]):
                window = windows[found]
                window[KIND] = kind
                window[ANGLE] = 0
                window[FLIPPED] = np.random.random() < 0.5 and rules.mirror
                # Of every four landmark windows, two are upright and two are turned, one each way.
                if kind == LANDMARK and index < 2:
                    window[FLIPPED] = index == 1 and rules.mirror
                elif kind == LANDMARK and index % 4 >= 2:
                    window[ANGLE] = np.float32(rules.rotation * _uniform(0.1, 1.0) * (-1 if index % 2 else 1))
                if kind == NEGATIVE:
                    beside = face >= 0 and index % 3 == 1
                    found += _negative(windows, found, faces, face, beside, width, height, rules.negative_iou)
                else:
                    enclosing = kind == LANDMARK and index == 0
                    found += _on_face(windows, found, faces, face, enclosing, rules.part_iou, rules.positive_iou)
    return windows[:found]
