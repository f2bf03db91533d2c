"""From a file's numbers to corners and landmarks in the pixels of the photo as we read it."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS
from mtcnn_data.sources.keypoints import box_around, drop_placeholders, put_left_first
from mtcnn_data.sources.labels import Layout, Units
from mtcnn_data.sources.photo import OUT_OF_RANGE

_LARGEST_FRACTION = 1.5  # a box may overhang its photo
_GUESSED_SIDE = 1024  # of a photo that has not been read, as in a dry run
_SHAPE_TOLERANCE = 1.5  # pixels by which resizing may have rounded a side
_LEAST_INSIDE = 0.5
# By EXIF orientation: whether turning the stored pixels upright swaps the axes, and then reverses x and y.
_SWAPS = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1], bool)
_REVERSES = np.array([[0, 0], [0, 0], [1, 0], [1, 1], [0, 1], [0, 0], [1, 0], [1, 1], [0, 1]], bool)


class Frames(NamedTuple):
    """For each of a label file's N photos, the picture that its coordinates refer to."""

    size: np.ndarray  # (N, 2) its real width and height
    stated_size: np.ndarray  # (N, 2) those that the file's pixels refer to
    orientation: np.ndarray  # (N,) the EXIF turn that is still to be applied; 1 for none
    is_read: np.ndarray  # (N,) false where `size` is a guess
    is_unfit: np.ndarray  # (N,) whether the stated size has another shape than the photo

    @property
    def is_resized(self) -> np.ndarray:
        """(N,) whether the photo's size is not the stated one."""
        return (self.size != self.stated_size).any(axis=1)


class Placed(NamedTuple):
    """N rows of a label file, in pixels."""

    faces: np.ndarray  # (N, FACE_WIDTH)
    has_box: np.ndarray  # (N,) false for a row that only names a photo
    is_judged: np.ndarray  # (N,) whether it has a box, on a photo whose size is known
    fails: np.ndarray  # (N,) whether that box runs backwards, or lies mostly outside the photo
    lost_landmarks: dict[str, int]  # how many rows lost theirs, by reason


def _same_shape(stated: np.ndarray, real: np.ndarray) -> np.ndarray:
    across = np.abs(stated[:, 0] * real[:, 1] - stated[:, 1] * real[:, 0])
    return across <= _SHAPE_TOLERANCE * np.maximum(stated.max(axis=1), real.max(axis=1))


def frames(stated: np.ndarray, facts: np.ndarray, upright: bool, sizes: str | None) -> Frames:
    """Holds the sizes that a file states against the real ones.

    Args:
        stated: (N, 2) float32 widths and heights; 0 where there is none.
        facts: `survey.FACTS` for each photo.
        upright: Whether the source's photos are read as EXIF turns them.
        sizes: The user's `--sizes`.
    """
    is_stated = (stated[:, 0] > 1) & (stated[:, 1] > 1) & (sizes != "ignore")
    is_read = facts["size"][:, 0] > 0
    guessed = np.where(is_stated[:, None], stated, _GUESSED_SIDE)
    stored = np.where(is_read[:, None], facts["size"].astype(np.float32), guessed)
    orientation = facts["orientation"] if upright else np.ones_like(facts["orientation"])
    turned = np.where(_SWAPS[orientation, None], stored[:, ::-1], stored)
    if not is_stated.any():
        return Frames(turned, turned, np.ones_like(orientation), is_read, is_stated)

    # Some tools ignore EXIF. That shows only where a quarter turn changes the shape, but then holds for the whole file.
    fits_turned = is_stated & _same_shape(stated, turned)
    fits_stored = is_stated & _same_shape(stated, stored)
    ignores_exif = (fits_stored & ~fits_turned).sum() > (fits_turned & ~fits_stored).sum()
    as_stored = np.where(fits_stored == fits_turned, ignores_exif, fits_stored)
    size = np.where(as_stored[:, None], stored, turned)

    is_unfit = is_stated & ~fits_turned & ~fits_stored & (sizes != "stretch")
    stated_size = np.where(is_stated[:, None], stated, size)
    return Frames(size, stated_size, np.where(as_stored, orientation, 1), is_read, is_unfit)


def is_small(rows: np.ndarray) -> np.ndarray:
    """Whether each `labels.BOX_ROW` lies within about 0..1: its box, or without one, its landmarks."""
    has_box = ~np.isnan(rows["box"][:, 0])
    return np.where(has_box, _are_small(rows["box"]), _are_small(rows["landmarks"]))


def _are_small(values: np.ndarray) -> np.ndarray:
    return (np.abs(values) <= _LARGEST_FRACTION).all(axis=1)


def looks_like_fractions(rows: np.ndarray) -> np.ndarray:
    """Which rows are fractions even in a file of pixels. A box such as 0 0 1 1 is not."""
    return is_small(rows) & (rows["box"] != rows["box"].round()).any(axis=1)


def is_placeholder(box: np.ndarray) -> np.ndarray:
    """Which of (N, 4) boxes are all 0 or all -1, as some tables write for a photo without a face."""
    return (box == 0).all(axis=1) | (box == -1).all(axis=1)


def as_corners(box: np.ndarray, layout: Layout, scale: np.ndarray | None = None) -> np.ndarray:
    """(N, 4) boxes of any layout as x1 y1 x2 y2, multiplied by an (N, 2) scale for x and y."""
    corners = box.copy()
    with np.errstate(invalid="ignore", over="ignore"):  # infinite coordinates are the caller's to mark
        if layout == "centres":
            corners[:, :2] -= corners[:, 2:] / 2
        if scale is not None:
            corners *= np.tile(scale, 2)
        if layout != "corners":
            corners[:, 2:] += corners[:, :2]
    return corners


def place(rows: np.ndarray, frames: Frames, layout: Layout, units: Units, is_own: bool) -> Placed:
    """Converts `labels.BOX_ROW`s. Users' own landmarks also lose placeholders, and get the picture's order."""
    photo = rows["photo"]
    size = frames.size[photo].astype(np.float64)
    scale = size / (100 if units == "percent" else frames.stated_size[photo])
    landmarks = rows["landmarks"].copy()
    was_marked = ~np.isnan(landmarks).all(axis=1)
    landmarks[~(np.abs(landmarks) <= limits.COORDINATE).all(axis=1)] = np.nan

    box_scale, landmark_scale, lost = scale, scale, {}
    if is_own:
        drop_placeholders(landmarks)
        is_partial = was_marked & np.isnan(landmarks[:, 0]) & (rows["landmarks"] > 0).any(axis=1)
        is_fraction = is_small(rows) if units == "fractions" else looks_like_fractions(rows) & (units == "pixels")
        box_scale = np.where(is_fraction[:, None], size, scale)
        has_small_landmarks = _are_small(landmarks)
        landmark_scale = np.where(has_small_landmarks[:, None], size, scale)
        is_unclear = has_small_landmarks & ~is_fraction  # fractions of the box, or of the photo?
        landmarks[is_unclear] = np.nan
        lost["only some of the five landmarks are labelled"] = int(is_partial.sum())
        lost["its landmarks are 0..1, beside boxes in pixels"] = int(is_unclear.sum())
    landmarks *= np.tile(landmark_scale, 5)

    box = as_corners(rows["box"], layout, box_scale)
    unboxed = np.isnan(rows["box"]).all(axis=1)
    has_box = ~unboxed | np.isfinite(landmarks[:, 0])
    box[unboxed] = box_around(landmarks[unboxed])
    is_wild = ~(np.abs(box) <= limits.COORDINATE).all(axis=1)
    box[is_wild] = 0
    is_judged = has_box & frames.is_read[photo] & ~is_placeholder(rows["box"])
    fails = is_judged & (is_wild | _is_misplaced(box, size))

    to_turn = np.flatnonzero((frames.orientation[photo] > 1) & (box[:, 2:] > box[:, :2]).all(axis=1))
    turn = size[to_turn], frames.orientation[photo[to_turn]]
    box[to_turn] = np.sort(_turned_upright(box[to_turn].reshape(-1, 2, 2), *turn), axis=1).reshape(-1, 4)
    landmarks[to_turn] = _turned_upright(landmarks[to_turn].reshape(-1, 5, 2), *turn).reshape(-1, 10)

    faces = np.empty((len(rows), FACE_WIDTH))
    faces[:, BOX] = box
    faces[:, LANDMARKS] = put_left_first(landmarks) if is_own else landmarks
    faces[:, FLAW] = np.where(is_wild, OUT_OF_RANGE, rows["flaw"])
    return Placed(faces, has_box, is_judged, fails, lost)


def _is_misplaced(box: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Whether each box runs backwards, or lies mostly outside a photo of that size."""
    sides = box[:, 2:] - box[:, :2]
    inside = (box[:, 2:].clip(0, size) - box[:, :2].clip(0, size)).prod(axis=1)
    return (sides < 0).any(axis=1) | (inside < _LEAST_INSIDE * sides.prod(axis=1))


def _turned_upright(points: np.ndarray, size: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """(N, K, 2) points of stored pictures of (N, 2) sizes, as they lie once EXIF has turned those."""
    swaps = _SWAPS[orientation]
    points = np.where(swaps[:, None, None], points[..., ::-1], points)
    size = np.where(swaps[:, None], size[:, ::-1], size)
    return np.where(_REVERSES[orientation][:, None], size[:, None] - points, points)
