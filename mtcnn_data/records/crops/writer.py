"""A task's crops: windows from a proposer, cut from each photo, labelled, shuffled and packed."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import hashes
from mtcnn_data.core.arrow import Coded, Column
from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.core.geometry import FACE, FLIPPED, IOU, KIND, KINDS, WINDOW_WIDTH
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.records.crops import layout
from mtcnn_data.records.kind import ShardContents, Task
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.photo import OTHER_CLASS, UNREADABLE, Skip
from mtcnn_data.sources.usable import OUTSIDE, mostly_outside
from mtcnn_data.store import tar
from mtcnn_data.store.dataset import Count
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.windows.targets import targets


class CropRequest(NamedTuple):
    """The windows that are wanted of one photo: its Q entries of the quotas."""

    image: LazyImage
    faces: np.ndarray  # (F, FACE_WIDTH) all its labelled faces, as in `AnnotatedPhotos`
    face: np.ndarray  # (Q,) indices into `faces`; -1 is the background
    counts: np.ndarray  # (Q, 4) windows of each kind
    role: str  # of its source
    seed: int


# Gives labelled windows, (N, WINDOW_WIDTH), for each size; at most as many as were asked for.
Proposer = Callable[[CropRequest, Sequence[int]], list[np.ndarray]]


class _Crops:
    """The crops of one size, as they are cut."""

    def __init__(self, most: int, size: int) -> None:
        self.pixels = np.empty((most, size, size, 3), np.uint8)
        self.windows = np.empty((most, WINDOW_WIDTH))
        self.photo = np.empty(most, np.int64)
        self.count = 0

    def add(self, image: LazyImage, photo: int, windows: np.ndarray) -> None:
        rows = slice(self.count, self.count + len(windows))
        image.cut(windows, self.pixels.shape[1], self.pixels[rows])
        self.windows[rows] = windows
        self.photo[rows] = photo
        self.count = rows.stop


def write_crops(task: Task, key_prefixes: Mapping[int, str], propose: Proposer, seed: int) -> Iterator[ShardContents]:
    """A task's shard for each size. Each photo is read once."""
    photos, quotas = task.photos, task.quotas
    sizes = list(key_prefixes)
    by_size = [_Crops(int(quotas.counts.sum()), size) for size in sizes]
    photo_sizes = np.zeros((len(photos), 2), np.int32)  # zeros for a photo that cannot be read
    skipped = []
    bounds = quotas.photo.searchsorted(np.arange(len(photos) + 1)).tolist()
    seeds = _photo_seeds(task, bounds[:-1], seed)
    each_faces = photos.each_faces()
    if (photos.faces[:, FLAW] == OTHER_CLASS).any():
        each_faces = list(map(_without_parts_of_people, each_faces))
    for at, open_image in enumerate(photos.pictures()):
        before = [crops.count for crops in by_size]
        rows = slice(bounds[at], bounds[at + 1])
        try:
            image = open_image()
            request = CropRequest(
                image, each_faces[at], quotas.face[rows], quotas.counts[rows], photos.origin(at).role, seeds[at]
            )
            for crops, windows in zip(by_size, propose(request, sizes), strict=True):
                crops.add(image, at, windows)
            photo_sizes[at] = image.width, image.height
        except BadPhoto as error:
            skipped.append(photos.skip(at, UNREADABLE, error))
            for crops, count in zip(by_size, before, strict=True):
                crops.count = count
    for crops, prefix in zip(by_size, key_prefixes.values(), strict=True):
        yield _pack(task, prefix, crops, photo_sizes, skipped, seed)


def _photo_seeds(task: Task, first_rows: list[int], seed: int) -> list[int]:
    """A seed for each photo. A crowded photo may be split among tasks, and each part gets its own."""
    parts = task.quotas.face[first_rows].astype(np.uint64) * np.uint64(0x9E3779B1)
    return ((hashes(task.photos.image, seed) + parts) & np.uint64(2**32 - 1)).tolist()


def _without_parts_of_people(faces: np.ndarray) -> np.ndarray:
    """Drops the boxes of unused classes that touch a face, such as an eye or a body: they would claim its windows.

    The others stay, so that negatives keep clear of what may be a face under another name. Unused classes come last
    among a photo's boxes, so no face's index changes.
    """
    is_other = faces[:, FLAW] == OTHER_CLASS
    others, real = faces[is_other, None], faces[~is_other]
    touches = (np.minimum(others[..., 2:4], real[:, 2:4]) > np.maximum(others[..., :2], real[:, :2])).all(axis=2)
    return np.concatenate([real, faces[is_other][~touches.any(axis=1)]])


def _pack(
    task: Task, prefix: str, crops: _Crops, photo_sizes: np.ndarray, skipped: list[Skip], seed: int
) -> ShardContents:
    photos, quotas = task.photos, task.quotas
    pixels, windows, photo = crops.pixels[: crops.count], crops.windows[: crops.count], crops.photo[: crops.count]
    face = windows[:, FACE].astype(np.int64)

    # Only now are the photos' sizes known. False is appended so that the background, row -1, is never outside.
    is_outside = np.append(mostly_outside(photos.faces, np.repeat(photo_sizes, photos.count, axis=0)), False)
    is_read = photo_sizes[quotas.photo, 0] > 0
    is_lost = is_read & is_outside[photos.face_rows(quotas.photo, quotas.face)]
    lost = [
        photos.skip(row, OUTSIDE, face=at) for row, at in zip(quotas.photo[is_lost], quotas.face[is_lost], strict=True)
    ]

    shuffle = np.random.default_rng([seed, zlib.crc32(task.name.encode())])
    order = shuffle.permutation(np.flatnonzero(~is_outside[photos.face_rows(photo, face)]))
    windows, photo, face = windows[order], photo[order], face[order]
    labels = windows[:, KIND].astype(np.int64)
    values = layout.rounded(targets(windows, photos.faces, photos.face_rows(photo, face)))
    source_names = [origin.name for origin in photos.origins]
    record = layout.CropLayout(pixels.shape[1])
    columns: dict[str, Column] = {
        "offset": np.arange(len(order)) * record.length,
        "kind": Coded(KINDS, labels),
        "label": labels,
        "source": Coded(source_names, photos.source[photo]),
        "image": Coded(photos.image, photo),
        "face": face,
        "identity": photos.identities(photo, face),
        "image_width": photo_sizes[photo, 0],
        "image_height": photo_sizes[photo, 1],
        "flipped": windows[:, FLIPPED],
        "iou": windows[:, IOU],
        **dict(zip(layout.WINDOW_COLUMNS, windows.T, strict=False)),
        **dict(zip(TARGET_COLUMNS, values.T, strict=True)),
        **photos.further_columns(photo, face),
    }

    made = np.zeros((len(source_names), len(KINDS)), np.int64)
    np.add.at(made, (photos.source[photo], labels), 1)
    counts = [Count(task.split, KINDS[kind], source_names[at], int(made[at, kind])) for at, kind in np.argwhere(made)]
    missed = quotas.counts[is_read & ~is_lost].sum(axis=0) - made.sum(axis=0)
    shortfall = {kind: int(count) for kind, count in zip(KINDS, missed, strict=True) if count > 0}

    packed = layout.pack_targets(labels, values)
    digest = layout.shard_digest(pixels, packed)
    shard = record.shard(prefix, pixels, order, packed, digest)
    length = len(order) * record.length + len(tar.END)
    return ShardContents(shard, length, digest, columns, counts, skipped + lost, shortfall)
