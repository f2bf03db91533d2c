"""Where the tiles of a photo lie, and what each of them teaches."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.geometry import FLIPPED
from mtcnn_data.loaders.photo_augment import PhotoAugment
from mtcnn_data.records.photos.layout import COMPLETE, LANDMARKS_ONLY, FaceLists

_LARGEST_FACE = 0.95  # of the tile's side, for the face that a tile is placed on
_WIDEST_WINDOW = 1.25  # of the photo's longest side
_SLACK = 1e-3  # pixels by which rounding may push a box over an edge or under a limit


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


def whole_window(size: np.ndarray) -> np.ndarray:
    """The one window that shows the whole of a photo of this width and height, at its top left."""
    side = size.max(keepdims=True)
    return geometry.windows_at(np.full((1, 2), side / 2), side)


def random_windows(
    boxes: np.ndarray,
    size: np.ndarray,
    is_complete: bool,
    count: int,
    tile: int,
    min_face: float,
    augment: PhotoAugment,
    rng: np.random.Generator,
) -> np.ndarray:
    """`count` windows of a photo, as in `geometry`. Most hold a whole face; the others lie anywhere.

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
    least = np.maximum(face_sides.max(axis=1) / _LARGEST_FACE, narrowest)
    most = np.minimum(face_sides.min(axis=1) * tile / min_face, np.maximum(least, widest))
    weights = np.log(np.maximum(most / least, 1)) + _SLACK * (most >= least)

    side = narrowest * max(1, size.max() / narrowest) ** rng.random(count)
    # The range of each window's top left corner, which as yet no face limits.
    low, high = np.full((count, 2), -np.inf), np.full((count, 2), np.inf)
    if weights.any():
        on_face = np.flatnonzero(rng.random(count) >= (augment.background if is_complete else 0))
        face = weights.cumsum().searchsorted(rng.random(len(on_face)) * weights.sum(), side="right")
        side[on_face] = least[face] * (most[face] / least[face]) ** rng.random(len(face))
        low[on_face], high[on_face] = boxes[face, 2:] - side[on_face, None], boxes[face, :2]
    room = size - side[:, None]  # negative where the window is the larger
    low, high = np.maximum(low, np.minimum(room, 0)), np.minimum(high, np.maximum(room, 0))
    windows = geometry.windows_at(low + (high - low) * rng.random((count, 2)) + side[:, None] / 2, side)
    windows[:, FLIPPED] = (rng.random(count) < 0.5) & augment.mirror
    return windows


def in_tiles(boxes: np.ndarray, windows: np.ndarray, tile: int) -> np.ndarray:
    """(N, 4) boxes of the photo, each in the pixels of its window's tile."""
    return tile * geometry.offsets_as_box(geometry.encode_boxes(boxes, windows))


def blank_margins(tiles: np.ndarray, windows: np.ndarray, sizes: np.ndarray) -> None:
    """Blackens what lies beyond the photos in (N, T, T, 3) tiles, where the crop kernel has smeared their edges."""
    tile = tiles.shape[1]
    extents = in_tiles(np.hstack([np.zeros_like(sizes), sizes]), windows, tile).round().clip(0, tile).astype(int)
    for pixels, (left, top, right, bottom) in zip(tiles, extents.tolist(), strict=True):
        pixels[:top] = pixels[bottom:] = pixels[:, :left] = pixels[:, right:] = 0


def tile_targets(faces: FaceLists, roles: np.ndarray, windows: np.ndarray, tile: int, min_face: float) -> TileTargets:
    """What N tiles teach.

    Args:
        faces: For each tile, all the boxes of its photo, clipped to the photo.
        roles: (N,) the role of each tile's photo.
        windows: (N, WINDOW_WIDTH).
        tile: The tiles' side.
        min_face: The shortest side of a face to learn, in a tile.
    """
    owner = faces.owners
    boxes = in_tiles(faces.boxes, windows[owner], tile)
    is_whole = ((boxes >= -_SLACK) & (boxes <= tile + _SLACK)).all(axis=1)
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
