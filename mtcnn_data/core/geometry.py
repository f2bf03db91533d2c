"""Windows, and targets as seen through them. Each encoder stands beside its decoder.

Coordinates are continuous: pixel (0, 0) covers 0..1. A window is a row of x1, y1, x2, y2, angle, flipped.
A labelled window goes on with its kind, its face's index and its highest IoU.
"""

from typing import Any

import numpy as np

ANGLE, FLIPPED, KIND, FACE, IOU = range(4, 9)
WINDOW_WIDTH = IOU + 1
KINDS = ("negative", "positive", "part", "landmark")
NEGATIVE, POSITIVE, PART, LANDMARK = range(4)
POINTS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
POINT_COLUMNS = tuple(f"{point}_{axis}" for point in POINTS for axis in "xy")
BOX_COLUMNS = ("dx1", "dy1", "dx2", "dy2")
_MIRRORED_POINTS = [1, 0, 2, 4, 3]
_UNIT_BOX = np.array([0, 0, 1, 1])


def turn(x: Any, y: Any, cos: Any, sin: Any) -> tuple[Any, Any]:
    """Where a point lands when the picture turns counter-clockwise about the origin; y points down."""
    return x * cos + y * sin, y * cos - x * sin


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:4]) / 2


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:4] - boxes[:, :2]


def windows_at(centre: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Upright, unlabelled windows."""
    windows = np.zeros((len(centre), WINDOW_WIDTH))
    windows[:, :2], windows[:, 2:4] = centre - side[:, None] / 2, centre + side[:, None] / 2
    return windows


def squares(boxes: np.ndarray) -> np.ndarray:
    """Each box's enclosing square, on whole pixels."""
    side = np.maximum(sides(boxes).max(axis=1).round(), 1)
    corner = (centres(boxes) - side[:, None] / 2).round()
    return windows_at(corner + side[:, None] / 2, side)


def mirror_offsets(offsets: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    return np.where(flipped[:, None], offsets[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], np.int8), offsets)


def mirror_points(points: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    mirrored = points[:, _MIRRORED_POINTS]
    mirrored[..., 0] = 1 - mirrored[..., 0]
    return np.where(flipped[:, None, None], mirrored, points)


def encode_boxes(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    offsets = (boxes - windows[:, :4]) / sides(windows)[:, :1]
    return mirror_offsets(offsets, windows[:, FLIPPED] > 0)


def decode_boxes(offsets: np.ndarray, windows: np.ndarray) -> np.ndarray:
    flipped = windows[:, FLIPPED] > 0
    if flipped.any():
        offsets = mirror_offsets(offsets, flipped)
    return windows[:, :4] + offsets * np.tile(sides(windows), 2)


def offsets_as_box(offsets: np.ndarray) -> np.ndarray:
    """The face's box in the stored crop, 0..1."""
    return offsets + _UNIT_BOX


def _turned(points: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    radians = np.radians(degrees)[:, None]
    return np.stack(turn(points[..., 0], points[..., 1], np.cos(radians), np.sin(radians)), axis=-1)


def encode_points(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(N, 5, 2) points of the photo, as 0..1 in each window's crop."""
    relative = (points - centres(windows)[:, None]) / sides(windows)[:, None]
    return mirror_points(_turned(relative, windows[:, ANGLE]) + 0.5, windows[:, FLIPPED] > 0)


def decode_points(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    relative = _turned(mirror_points(points, windows[:, FLIPPED] > 0) - 0.5, -windows[:, ANGLE])
    return relative * sides(windows)[:, None] + centres(windows)[:, None]


def inside(points: np.ndarray) -> np.ndarray:
    """Whether all five encoded points lie in the crop; absent ones do not."""
    return np.all((points >= 0) & (points <= 1), axis=(1, 2))
