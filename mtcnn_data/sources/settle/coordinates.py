"""From a file's numbers to corners and landmarks in the pixels of the photo as we read it."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS
from mtcnn_data.sources.keypoints import box_around, drop_placeholders, put_left_first
from mtcnn_data.sources.labels import Labels, Layout
from mtcnn_data.sources.photo import OUT_OF_RANGE

_LARGEST_FRACTION = 1.5  # a box may overhang its photo
_SAMPLED_BOXES = 20_000
_GUESSED_SIDE = 1024  # of a photo that has not been read, as in a dry run
_SHAPE_TOLERANCE = 1.5  # pixels by which resizing may have rounded a side
_LEAST_INSIDE = 0.5
# By EXIF orientation: whether turning the stored pixels upright swaps the axes, and then reverses x and y.
_SWAPS = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1], bool)
_REVERSES = np.array([[0, 0], [0, 0], [1, 0], [1, 1], [0, 1], [0, 0], [1, 0], [1, 1], [0, 1]], bool)


class Frames(NamedTuple):
    """For each of a label file's N photos, the picture that its coordinates refer to."""

    size: np.ndarray  # (N, 2) its real width and height
    scale: np.ndarray  # (N, 2) from the stated pixels to the real ones
    orientation: np.ndarray  # (N,) the EXIF turn that is still to be applied; 1 for none
    is_read: np.ndarray  # (N,) false where `size` is a guess
    is_unfit: np.ndarray  # (N,) whether the stated size has another shape than the photo


def sample(labels: Labels) -> np.ndarray:
    """Some of a file's rows that have a box or landmarks, by which its conventions are judged."""
    count = min(len(labels.boxes), _SAMPLED_BOXES)
    spread = np.linspace(0, len(labels.boxes) - 1, count).astype(np.int64)
    pieces = np.array_split(spread, 1 + len(labels.boxes) // 500_000)  # each maps a bounded part of the file
    rows = np.concatenate([labels.boxes.take(piece) for piece in pieces])
    return rows[_extent(rows) > 0]


def _extent(rows: np.ndarray) -> np.ndarray:
    """Each row's largest coordinate: of its box, or without one, of its landmarks. NaN if it has neither."""
    box, landmarks = (np.abs(rows[name]).max(axis=1) for name in ("box", "landmarks"))
    return np.where(np.isnan(box), landmarks, box)


def has_fractions(labels: Labels) -> bool:
    """Whether a file's coordinates are 0..1. As pixels, such boxes would all lie in the photo's very corner."""
    if labels.units:
        return labels.units == "fractions"
    extent = _extent(sample(labels))
    return (extent <= _LARGEST_FRACTION).sum() > len(extent) / 2


def _same_shape(stated: np.ndarray, real: np.ndarray) -> np.ndarray:
    across = np.abs(stated[:, 0] * real[:, 1] - stated[:, 1] * real[:, 0])
    return across <= _SHAPE_TOLERANCE * np.maximum(stated.max(axis=1), real.max(axis=1))


def frames(labels: Labels, facts: np.ndarray, upright: bool, sizes: str | None) -> Frames:
    """Holds the sizes that a file states against the real ones.

    Args:
        labels: The file.
        facts: `survey.FACTS` for each of its photos.
        upright: Whether the source's photos are read as EXIF turns them.
        sizes: The user's `--sizes`.
    """
    stated = labels.photos["size"].astype(np.float64)
    is_stated = (stated.min(axis=1) > 1) & (sizes != "ignore")
    is_read = facts["size"][:, 0] > 0
    stored = np.where(is_read[:, None], facts["size"], np.where(is_stated[:, None], stated, _GUESSED_SIDE))
    orientation = facts["orientation"] if upright else np.ones_like(facts["orientation"])
    turned = np.where(_SWAPS[orientation, None], stored[:, ::-1], stored)

    # Some tools ignore EXIF. That shows only where a quarter turn changes the shape, but then holds for the whole file.
    fits_turned = is_stated & _same_shape(stated, turned)
    fits_stored = is_stated & _same_shape(stated, stored)
    ignores_exif = (fits_stored & ~fits_turned).sum() > (fits_turned & ~fits_stored).sum()
    as_stored = np.where(fits_stored == fits_turned, ignores_exif, fits_stored)
    size = np.where(as_stored[:, None], stored, turned)

    scale = np.divide(size, stated, out=np.ones_like(size), where=is_stated[:, None])
    is_unfit = is_stated & ~fits_turned & ~fits_stored & (sizes != "stretch")
    return Frames(size, scale, np.where(as_stored, orientation, 1), is_read, is_unfit)


def layout(labels: Labels, frames: Frames, fractions: bool, settings: LabelSettings, place: str) -> Layout:
    """What four unnamed numbers mean. Corners never run backwards, and widths never reach far outside the photo."""
    if labels.layout:
        return labels.layout
    if settings.boxes in ("corners", "xywh", "centres"):
        return settings.boxes
    rows = sample(labels)
    box, photo = rows["box"], rows["photo"]
    backwards = (box[:, 2:] < box[:, :2]).any(axis=1)
    if backwards.sum() > len(rows) / 4 and not fractions:
        return "xywh"
    size = np.ones((len(rows), 2)) if fractions else frames.size[photo] / frames.scale[photo]
    outside = (box[:, :2] + box[:, 2:] > 1.1 * size).any(axis=1)[frames.is_read[photo]]
    if backwards.sum() <= len(rows) / 100 and (outside.sum() > len(outside) / 4 or not len(outside)):
        return "corners"
    raise UserError(
        f"{place}: the boxes could be corners (x1 y1 x2 y2), x y w h, or a centre with w h. "
        "Say which with --boxes corners, --boxes xywh or --boxes centres."
    )


def _turned_upright(points: np.ndarray, size: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """(N, K, 2) points of stored pictures of (N, 2) sizes, as they lie once EXIF has turned those."""
    swaps = _SWAPS[orientation]
    points = np.where(swaps[:, None, None], points[..., ::-1], points)
    size = np.where(swaps[:, None], size[:, ::-1], size)
    return np.where(_REVERSES[orientation][:, None], size[:, None] - points, points)


class Placed(NamedTuple):
    """N rows of a label file, in pixels."""

    faces: np.ndarray  # (N, FACE_WIDTH)
    has_box: np.ndarray  # (N,) false for a row that only names a photo
    is_judged: np.ndarray  # (N,) whether it has a box, on a photo whose size is known
    fails: np.ndarray  # (N,) whether that box runs backwards, or lies mostly outside the photo
    lost_landmarks: int  # rows whose landmarks were 0..1 beside a box in pixels


def place(rows: np.ndarray, frames: Frames, layout: Layout, fractions: bool, is_own: bool) -> Placed:
    """Converts `labels.BOX_ROW`s. Users' own landmarks also lose placeholders, and get the picture's order."""
    photo, box, landmarks = rows["photo"], rows["box"].copy(), rows["landmarks"].copy()
    size = frames.size[photo]
    landmarks[~(np.abs(landmarks) <= limits.COORDINATE).all(axis=1)] = np.nan
    is_small = _extent(rows) <= _LARGEST_FRACTION
    scale = np.where((is_small & fractions)[:, None], size, frames.scale[photo])
    landmark_scale, mixed = scale, np.zeros(len(rows), bool)
    if is_own:
        drop_placeholders(landmarks)
        has_small_landmarks = np.abs(landmarks).max(axis=1) <= _LARGEST_FRACTION
        landmark_scale = np.where(has_small_landmarks[:, None], scale, frames.scale[photo])
        mixed = has_small_landmarks & ~is_small  # fractions of the box, or of the photo?
        landmarks[mixed] = np.nan

    with np.errstate(invalid="ignore", over="ignore"):  # infinite coordinates are marked below
        if layout == "centres":
            box[:, :2] -= box[:, 2:] / 2
        box *= np.tile(scale, 2)
        if layout != "corners":
            box[:, 2:] += box[:, :2]
    landmarks *= np.tile(landmark_scale, 5)
    unboxed = np.isnan(rows["box"]).all(axis=1)
    has_box = ~unboxed | np.isfinite(landmarks[:, 0])
    box[unboxed] = box_around(landmarks[unboxed])
    is_wild = ~(np.abs(box) <= limits.COORDINATE).all(axis=1)
    box[is_wild] = 0

    sides = box[:, 2:] - box[:, :2]
    inside = (box[:, 2:].clip(0, size) - box[:, :2].clip(0, size)).prod(axis=1)
    fails = is_wild | (sides < 0).any(axis=1) | (inside < _LEAST_INSIDE * sides.prod(axis=1))

    to_turn = np.flatnonzero((frames.orientation[photo] > 1) & (sides > 0).all(axis=1))
    turn = size[to_turn], frames.orientation[photo[to_turn]]
    box[to_turn] = np.sort(_turned_upright(box[to_turn].reshape(-1, 2, 2), *turn), axis=1).reshape(-1, 4)
    landmarks[to_turn] = _turned_upright(landmarks[to_turn].reshape(-1, 5, 2), *turn).reshape(-1, 10)

    faces = np.empty((len(rows), FACE_WIDTH))
    faces[:, BOX] = box
    faces[:, LANDMARKS] = put_left_first(landmarks) if is_own else landmarks
    faces[:, FLAW] = np.where(is_wild, OUT_OF_RANGE, rows["flaw"])
    is_judged = has_box & frames.is_read[photo]
    return Placed(faces, has_box, is_judged, fails & is_judged, int(mixed.sum()))
