"""Windows, and targets as seen through them. Each encoder stands beside its decoder.

Coordinates are continuous and in pixels: pixel (0, 0) covers 0..1, and y points down. A box is x1, y1, x2, y2.
A window is the square that a crop shows. The compiled kernels fill and read windows as the rows of a float array:

    0 to 3   its box, before turning
    ANGLE    the degrees by which the picture is turned counter-clockwise about the window's centre
    FLIPPED  1 if the crop is then mirrored
    KIND     an index into KINDS
    FACE     the index of its face in the photo
    IOU      its highest IoU with a labelled face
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
MIRRORED_POINTS = [1, 0, 2, 4, 3]
_UNIT_BOX = np.array([0, 0, 1, 1])


def turn(x: Any, y: Any, cos: Any, sin: Any) -> tuple[Any, Any]:
    """Where a point lands when the picture turns counter-clockwise about the origin; y points down."""
    return x * cos + y * sin, y * cos - x * sin


def centres(boxes: np.ndarray) -> np.ndarray:
    """The (N, 2) centres of boxes or windows."""
    return (boxes[:, :2] + boxes[:, 2:4]) / 2


def sides(boxes: np.ndarray) -> np.ndarray:
    """The (N, 2) widths and heights of boxes or windows."""
    return boxes[:, 2:4] - boxes[:, :2]


def windows_at(centre: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Upright, unlabelled windows from (N, 2) centres and (N,) sides."""
    windows = np.zeros((len(centre), WINDOW_WIDTH))
    windows[:, :2], windows[:, 2:4] = centre - side[:, None] / 2, centre + side[:, None] / 2
    return windows


def squares(boxes: np.ndarray) -> np.ndarray:
    """The window of each of (N, 4) boxes: its enclosing square, on whole pixels."""
    side = np.maximum(sides(boxes).max(axis=1).round(), 1)
    corner = (centres(boxes) - side[:, None] / 2).round()
    return windows_at(corner + side[:, None] / 2, side)


def mirror_offsets(offsets: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """(N, 4) box offsets as they are in the mirrored crop, in the rows where the (N,) mask `flipped` is set."""
    return np.where(flipped[:, None], offsets[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], np.int8), offsets)


def mirror_points(points: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """(N, 5, 2) encoded landmarks as they are in the mirrored crop, where left and right swap names."""
    mirrored = points[:, MIRRORED_POINTS]
    mirrored[..., 0] = 1 - mirrored[..., 0]
    return np.where(flipped[:, None, None], mirrored, points)


def encode_boxes(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(N, 4) offsets: how far each edge of a face's box lies from its window's edge, in window sides."""
    offsets = (boxes - windows[:, :4]) / sides(windows)[:, :1]
    return mirror_offsets(offsets, windows[:, FLIPPED] > 0)


def decode_boxes(offsets: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The (N, 4) boxes in the photo that the offsets describe. This undoes `encode_boxes`."""
    flipped = windows[:, FLIPPED] > 0
    if flipped.any():
        offsets = mirror_offsets(offsets, flipped)
    return windows[:, :4] + offsets * np.tile(sides(windows), 2)


def offsets_as_box(offsets: np.ndarray) -> np.ndarray:
    """From (N, 4) offsets, each face's box in its crop, where the crop spans 0..1."""
    return offsets + _UNIT_BOX


def _turned(points: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    radians = np.radians(degrees)[:, None]
    return np.stack(turn(points[..., 0], points[..., 1], np.cos(radians), np.sin(radians)), axis=-1)


def project(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(N, K, 2) points of the photo, as 0..1 in each window's crop."""
    relative = (points - centres(windows)[:, None]) / sides(windows)[:, None]
    seen = _turned(relative, windows[:, ANGLE]) + 0.5
    flipped = windows[:, FLIPPED] > 0
    seen[flipped, :, 0] = 1 - seen[flipped, :, 0]
    return seen


def encode_points(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """`project` for (N, 5, 2) landmarks, whose left and right swap names in a mirrored crop."""
    seen = project(points, windows)
    return np.where(windows[:, FLIPPED, None, None] > 0, seen[:, MIRRORED_POINTS], seen)


def decode_points(points: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The (N, 5, 2) points in the photo's pixels. This undoes `encode_points`."""
    relative = _turned(mirror_points(points, windows[:, FLIPPED] > 0) - 0.5, -windows[:, ANGLE])
    return relative * sides(windows)[:, None] + centres(windows)[:, None]


def inside(points: np.ndarray) -> np.ndarray:
    """For (N, 5, 2) encoded landmarks, whether all five lie in the crop. Absent ones (NaN) do not."""
    return np.all((points >= 0) & (points <= 1), axis=(1, 2))
