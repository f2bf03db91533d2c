"""Where several label files hold one photo, each face still counts once."""

from collections.abc import Iterator

import numpy as np

from mtcnn_data.core.arrays import ranges, spans
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.photo import OTHER_CLASS
from mtcnn_data.sources.spill import SpilledArray

_SAME_PIXELS = 1.5  # formats round differently, and some count from 1
_SAME_FACE_IOU = 0.3
_BATCH_FACES, _BATCH_PAIRS = 1 << 16, 1 << 19


class Conflict(Exception):
    """Two label files, by their numbers, put different boxes on one face of the photo at some row."""

    def __init__(self, photo: int, files: tuple[int, int]) -> None:
        super().__init__(photo, files)
        self.photo = photo
        self.files = files


def repeated_rows(rows: SpilledArray, order: np.ndarray, count: np.ndarray, file_ends: np.ndarray) -> np.ndarray:
    """The rows whose box another label file has too. A copy with landmarks is kept, and otherwise the first.

    Args:
        rows, order, count: As in `FaceList`.
        file_ends: Where each label file's rows end.

    Raises:
        Conflict: If two files disagree about a face.
    """
    first = np.cumsum(count) - count
    labelled = np.flatnonzero(count)
    first_file = file_ends.searchsorted(np.minimum.reduceat(order, first[labelled]), "right")
    last_file = file_ends.searchsorted(np.maximum.reduceat(order, first[labelled]), "right")
    shared = labelled[first_file != last_file]

    repeats = [np.empty(0, np.int32)]
    for photos in spans(shared, count[shared], _BATCH_FACES):
        batch = order[ranges(first[photos], count[photos])]
        file = file_ends.searchsorted(batch, "right")
        repeats.append(batch[_are_repeats(rows.take(batch)["face"], np.repeat(photos, count[photos]), file)])
    return np.concatenate(repeats)


def _are_repeats(faces: np.ndarray, photo: np.ndarray, file: np.ndarray) -> np.ndarray:
    """Which of some photos' faces repeat another. `photo`, which rises, and `file` say where each is from."""
    boxes = faces[:, BOX]
    is_face = faces[:, FLAW] != OTHER_CLASS
    rank = np.where(np.isfinite(faces[:, LANDMARKS.start]), file, file + file.max() + 1)
    is_repeat = np.zeros(len(faces), bool)
    has_twin = np.zeros(len(faces), bool)
    for a, b in _pairs_across_files(photo, file):
        is_same = (is_face[a] == is_face[b]) & (np.abs(boxes[a] - boxes[b]) <= _SAME_PIXELS).all(axis=1)
        has_twin[a[is_same]] = True
        is_repeat[a[is_same & (rank[b] < rank[a])]] = True

    left = np.flatnonzero(is_face & ~is_repeat)
    for a, b in _pairs_across_files(photo[left], file[left]):
        a, b = left[a], left[b]
        # A file that has both boxes knows of two faces, which may well overlap.
        differ = np.flatnonzero(~has_twin[a] & ~has_twin[b] & _overlap(boxes[a], boxes[b]))
        if len(differ):
            one, other = a[differ[0]], b[differ[0]]
            raise Conflict(int(photo[one]), (int(file[one]), int(file[other])))
    return is_repeat


def _pairs_across_files(photo: np.ndarray, file: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of all the pairs of rows that are of one photo, but from two files."""
    first = photo.searchsorted(photo)
    count = photo.searchsorted(photo, "right") - first
    for rows in spans(np.arange(len(photo)), count, _BATCH_PAIRS):
        a, b = np.repeat(rows, count[rows]), ranges(first[rows], count[rows])
        yield a[file[a] != file[b]], b[file[a] != file[b]]


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each of (N, 4) boxes overlaps its partner enough to be of the same face."""
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    areas = (a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1)
    return shared > _SAME_FACE_IOU * (areas - shared)
