"""From any tool's keypoints to our five landmarks: the eyes, the nose and the mouth corners."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

# Each point's x and y, NaN where it is not labelled: by name, or in order where the file gives no names.
Keypoints = Mapping[str, Sequence[float]] | Sequence[Sequence[float]]
NO_LANDMARKS = (np.nan,) * 10

_FILLER = r"centre|center|pupil|corner|tip|keypoint|landmark|point|kpt|kp|lmk|lm|face|of|the"
_PART = re.compile(r"(?P<before>left|right|l|r)?(?P<part>eye|nose|mouth|lip)(?P<after>left|right|l|r)?")
_PART_WORDS = ("eye(?!.?brow)", "nose", "mouth")
_NUMBERED = re.compile(r"p|pt|")  # what is left of names such as "3", "kp_3" and "p3"


@lru_cache(maxsize=256)
def landmark_order(names: tuple[str, ...]) -> tuple[int, ...] | None:
    """Where our five landmarks stand among named keypoints, or None if they are not all there."""
    keys = [re.sub(rf"{_FILLER}|[\W\d_]", "", name.lower()) for name in names]
    if len(keys) == 5 and all(map(_NUMBERED.fullmatch, keys)):
        return tuple(sorted(range(5), key=names.__getitem__))
    parts: dict[str, list[tuple[str, int]]] = {"eye": [], "nose": [], "mouth": []}
    for at, key in enumerate(keys):
        if found := _PART.fullmatch(key):
            side = (found["before"] or found["after"] or "")[:1]
            parts[found["part"].replace("lip", "mouth")].append((side, at))
    # A set with a mouth's centre or a nose's wings has more than we need.
    eyes, mouth = ([p for p in parts[part] if p[0]] or parts[part] for part in ("eye", "mouth"))
    nose = [point for point in parts["nose"] if not point[0]]
    if (len(eyes), len(nose), len(mouth)) == (2, 1, 2):
        return tuple(at for _, at in [*sorted(eyes), *nose, *sorted(mouth)])
    return _order_by_words(names) if len(names) == 5 else None


def _order_by_words(names: Sequence[str]) -> tuple[int, ...] | None:
    """Just five points leave little doubt, even under names such as `eye_a`."""
    lower = [name.lower() for name in names]
    eyes, nose, mouth = ([at for at, name in enumerate(lower) if re.search(part, name)] for part in _PART_WORDS)
    return (*eyes, *nose, *mouth) if (len(eyes), len(nose), len(mouth)) == (2, 1, 2) else None


def five_landmarks(keypoints: Keypoints) -> list[float] | None:
    """Our ten values, or None if the keypoints do not hold them. Five without names are taken to be in our order."""
    if isinstance(keypoints, Mapping):
        order, points = landmark_order(tuple(keypoints)), list(keypoints.values())
    else:
        order, points = tuple(range(5)) if len(keypoints) == 5 else None, list(keypoints)
    return None if order is None else [value for at in order for value in points[at][:2]]


def unlabelled_as_nan(points: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    """Points of x, y and perhaps a visibility flag, as COCO and YOLO write them. A flag of 0 means not labelled."""
    return [(np.nan, np.nan) if 0 in point[2:] else point[:2] for point in points]


def drop_placeholders(landmarks: np.ndarray) -> None:
    """Sets to NaN the rows of (N, 10) landmarks in which a point is (0, 0) or (-1, -1), or all the points coincide."""
    points = landmarks.reshape(-1, 5, 2)
    is_placeholder = ((points == 0).all(axis=2) | (points == -1).all(axis=2)).any(axis=1)
    landmarks[is_placeholder | (points == points[:, :1]).all(axis=(1, 2))] = np.nan


def put_left_first(landmarks: np.ndarray) -> np.ndarray:
    """(N, 10) landmarks with "left" as the picture's left, also where they were named by the person's left."""
    points = landmarks.reshape(-1, 5, 2)
    across = points[:, 1] - points[:, 0]
    down = points[:, 3] + points[:, 4] - points[:, 0] - points[:, 1]
    is_swapped = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
    return np.where(is_swapped[:, None, None], points[:, [1, 0, 2, 4, 3]], points).reshape(-1, 10)


def box_around(landmarks: np.ndarray) -> np.ndarray:
    """(N, 4) squares of a face's usual extent around (N, 10) landmarks, for labels that have no boxes."""
    points = landmarks.reshape(-1, 5, 2)
    low, high = points.min(axis=1), points.max(axis=1)
    side = 2.2 * (high - low).max(axis=1, keepdims=True)
    corner = (high + low - side * [1, 1.1]) / 2
    return np.concatenate([corner, corner + side], axis=1)
