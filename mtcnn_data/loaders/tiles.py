"""Where the tiles of a photo lie, and what each of them teaches."""

from typing import NamedTuple

import cv2
import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.geometry import ANGLE, FLIPPED
from mtcnn_data.loaders.photo_augment import PhotoAugment
from mtcnn_data.records.photos.layout import COMPLETE, LANDMARKS_ONLY, FaceLists

_MOST_TILT = 35  # degrees
_CLOSE_UP_MARGIN = 0.45  # the most that a close-up shows beyond each edge of its face, as a share of the face's side
_WIDEST_WINDOW = 1.25  # of the photo's longest side
_SLACK = 1e-3  # pixels by which rounding may push a box over an edge or under a limit


class Views(NamedTuple):
    """What N tiles show of their photos."""

    windows: np.ndarray  # (N, WINDOW_WIDTH), as in `geometry`
    frames: np.ndarray  # (N, 4) boxes in the photo, beyond which the tiles are black


class TileTargets(NamedTuple):
    """The targets of N tiles. `PhotoBatch` describes them."""

    boxes: np.ndarray
    landmarks: np.ndarray
    has_box: np.ndarray
    has_landmarks: np.ndarray
    ignore: np.ndarray

    @property
    def smallest_faces(self) -> np.ndarray:
        """(N,) the shortest side of a face in each tile; infinite where there is none."""
        short_sides = (self.boxes[..., 2:] - self.boxes[..., :2]).min(axis=2)
        return short_sides.min(axis=1, where=self.has_box | self.has_landmarks, initial=np.inf)


def whole_view(size: np.ndarray) -> Views:
    """The one view that shows the whole of a photo of this width and height, at its top left."""
    side = size.max(keepdims=True)
    return Views(geometry.windows_at(np.full((1, 2), side / 2), side), np.array([[0.0, 0, *size]]))


def random_views(
    boxes: np.ndarray,
    size: np.ndarray,
    is_complete: bool,
    count: int,
    tile: int,
    min_face: float,
    augment: PhotoAugment,
    rng: np.random.Generator,
) -> Views:
    """`count` views of a photo. Most hold a whole face; the others lie anywhere.

    A window's side is log-uniform over those at which its face is large enough to learn and still fits. Faces are
    chosen by the width of that range, so that a crowd of tiny ones does not drown out a large one.

    Args:
        boxes: (F, 4) the faces to learn, clipped to the photo.
        size: The photo's width and height.
        is_complete: Whether the photo has any background. If not, every window is placed on a face.
        count: How many windows to draw.
        tile: The tiles' side.
        min_face: The shortest side of a face to learn, in a tile.
        augment: How the windows vary.
        rng: Draws them.
    """
    face_sides = geometry.sides(boxes)
    narrowest, widest = tile / augment.zoom, _WIDEST_WINDOW * size.max()
    least = np.maximum(face_sides.max(axis=1) / augment.largest_face, narrowest)
    most = np.minimum(face_sides.min(axis=1) * tile / min_face, np.maximum(least, widest))
    weights = np.log(np.maximum(most / least, 1)) + _SLACK * (most >= least)

    side = narrowest * max(1, size.max() / narrowest) ** rng.random(count)
    # The range of each window's top left corner, which as yet no face limits.
    low, high = np.full((count, 2), -np.inf), np.full((count, 2), np.inf)
    subjects = np.full((count, 4), np.nan)
    if weights.any():
        on_face = np.flatnonzero(rng.random(count) >= (augment.background if is_complete else 0))
        face = weights.cumsum().searchsorted(rng.random(len(on_face)) * weights.sum(), side="right")
        side[on_face] = least[face] * (most[face] / least[face]) ** rng.random(len(face))
        low[on_face], high[on_face] = boxes[face, 2:] - side[on_face, None], boxes[face, :2]
        subjects[on_face] = boxes[face]
    room = size - side[:, None]  # negative where the window is the larger
    low, high = np.maximum(low, np.minimum(room, 0)), np.minimum(high, np.maximum(room, 0))
    windows = geometry.windows_at(low + (high - low) * rng.random((count, 2)) + side[:, None] / 2, side)
    windows[:, FLIPPED] = (rng.random(count) < 0.5) & augment.mirror
    windows[:, ANGLE] = np.where(rng.random(count) < augment.tilted, rng.uniform(-_MOST_TILT, _MOST_TILT, count), 0)

    frames = np.tile([0.0, 0, *size], (count, 1))
    close = np.flatnonzero(rng.random(count) < augment.close_up)
    frames[close] = _close_frames(subjects[close], windows[close], rng).clip(0, np.tile(size, 2))
    return Views(windows, frames)


def _close_frames(faces: np.ndarray, windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, 4) boxes just around some faces. A window whose face is NaN gets one too, or black would mean a face."""
    sides = geometry.sides(windows)[:, 0] * rng.uniform(0.1, 0.5, len(windows))
    subjects = np.where(np.isnan(faces), geometry.windows_at(geometry.centres(windows), sides)[:, :4], faces)
    margins = _CLOSE_UP_MARGIN * rng.random((len(faces), 1)) * rng.random((len(faces), 4))
    return subjects + margins * np.tile(geometry.sides(subjects), 2) * [-1, -1, 1, 1]


def in_tiles(boxes: np.ndarray, windows: np.ndarray, tile: int) -> np.ndarray:
    """(N, 4) boxes of the photo, each in the pixels of its window's tile.

    A turned face gets the box of the ellipse that filled its upright one. That of its corners would be far too large.
    """
    centres = geometry.project(geometry.centres(boxes)[:, None], windows)[:, 0]
    sides = geometry.sides(boxes) / geometry.sides(windows)
    radians = np.radians(windows[:, ANGLE, None])
    halves = np.hypot(sides * np.cos(radians), sides[:, ::-1] * np.sin(radians)) / 2
    return tile * np.hstack([centres - halves, centres + halves])


def blank_margins(tiles: np.ndarray, views: Views) -> None:
    """Blackens what lies beyond the frames in (N, T, T, 3) tiles. The crop kernel smears a photo's edge there."""
    tile = tiles.shape[1]
    corners = tile * geometry.project(views.frames[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], views.windows)
    extents = np.hstack([corners.min(axis=1), corners.max(axis=1)]).round().clip(0, tile).astype(int)
    for pixels, (left, top, right, bottom) in zip(tiles, extents.tolist(), strict=True):
        pixels[:top] = pixels[bottom:] = pixels[:, :left] = pixels[:, right:] = 0
    for at in np.flatnonzero(views.windows[:, ANGLE]):
        shown = cv2.fillConvexPoly(np.zeros_like(tiles[at]), (corners[at] - 0.5).round().astype(np.int32), (1, 1, 1))
        tiles[at] *= shown


def tile_targets(faces: FaceLists, roles: np.ndarray, views: Views, tile: int, min_face: float) -> TileTargets:
    """What N tiles teach.

    Args:
        faces: For each tile, all the boxes of its photo, clipped to the photo.
        roles: (N,) the role of each tile's photo.
        views: What each tile shows.
        tile: The tiles' side.
        min_face: The shortest side of a face to learn, in a tile.
    """
    owner = faces.owners
    windows, frames = views.windows, views.frames[owner]
    is_in_frame = np.hstack([faces.boxes[:, :2] - frames[:, :2], frames[:, 2:] - faces.boxes[:, 2:]]) >= -_SLACK
    boxes = in_tiles(faces.boxes, windows[owner], tile)
    is_whole = (is_in_frame & (boxes >= -_SLACK) & (boxes <= tile + _SLACK)).all(axis=1)
    is_learnt = ~faces.ignore & is_whole & (geometry.sides(boxes).min(axis=1) >= min_face - _SLACK)
    boxes = boxes.clip(0, tile)
    learns_box = is_learnt & (roles != LANDMARKS_ONLY)[owner]
    ignore = _ignore_masks(boxes, owner, learns_box, roles == COMPLETE, tile)

    learnt = np.flatnonzero(is_learnt)
    points = geometry.encode_points(faces.landmarks[learnt], windows[owner[learnt]])
    learns_points = geometry.inside(points)
    is_kept = learns_box[learnt] | learns_points
    learnt, points, learns_points = learnt[is_kept], points[is_kept], learns_points[is_kept]
    counts = np.bincount(owner[learnt], minlength=len(windows))
    is_filled = np.arange(max(1, counts.max())) < counts[:, None]

    def padded(values: np.ndarray) -> np.ndarray:
        slots = np.zeros((*is_filled.shape, *values.shape[1:]), values.dtype)
        slots[is_filled] = values
        return slots

    return TileTargets(
        boxes=padded(boxes[learnt].astype(np.float32)),
        landmarks=padded(np.where(learns_points[:, None, None], tile * points, 0).astype(np.float32)),
        has_box=padded(learns_box[learnt]),
        has_landmarks=padded(learns_points),
        ignore=ignore,
    )


def _ignore_masks(
    boxes: np.ndarray, owner: np.ndarray, is_learnt: np.ndarray, is_complete: np.ndarray, tile: int
) -> np.ndarray:
    """bool (N, T, T), from (F, 4) boxes that are clipped to their tiles. A box claims every pixel that it touches.

    Where boxes overlap, the smaller decides. So a face in a crowd is learnt, and a tiny one before a large one is not
    taken for background.
    """
    masks = np.empty((len(is_complete), tile, tile), bool)
    masks[:] = ~is_complete[:, None, None]
    areas = geometry.sides(boxes).clip(0).prod(axis=1)
    order = np.lexsort((is_learnt, -areas))[: np.count_nonzero(areas)]
    pixels = np.hstack([np.floor(boxes[order, :2] + _SLACK), np.ceil(boxes[order, 2:] - _SLACK)]).astype(int)
    for at, (x1, y1, x2, y2) in zip(order.tolist(), pixels.tolist(), strict=True):
        masks[owner[at], y1:y2, x1:x2] = not is_learnt[at]
    return masks
