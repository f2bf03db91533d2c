"""Batches of tiles from whole photos, for single-stage detectors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.core.geometry import ANGLE, FLIPPED
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import as_augment
from mtcnn_data.loaders.base import Loader, whole_number
from mtcnn_data.loaders.batch import as_batch, channels_first, through_pipe
from mtcnn_data.loaders.columns import ColumnNames, read_columns
from mtcnn_data.loaders.order import EpochOrder
from mtcnn_data.loaders.photo_augment import PhotoAugment
from mtcnn_data.loaders.photo_rows import PhotoRows
from mtcnn_data.loaders.pool import Pool
from mtcnn_data.loaders.tiles import Views, blank_margins, random_views, tile_targets, whole_view
from mtcnn_data.loaders.transform import Transform
from mtcnn_data.records.photos.layout import COMPLETE
from mtcnn_data.store.reader import Reader
from mtcnn_data.store.selection import Filters, Rows, open_rows, select

_LARGEST_TILE = 864  # the crop kernel reaches 1,024 px from a window's centre, in steps of up to 2.3
_TILES_PER_PHOTO = 8
_ORDER_KEY, _BATCH_KEY = 1, 2  # keep the random streams apart


class PhotoBatch(NamedTuple):
    """N tiles of side T. Each has M slots for faces, as many as the fullest needs. Targets are in the tile's pixels."""

    images: Tensor  # uint8 (N, 3, T, T), RGB
    boxes: Tensor  # float32 (N, M, 4): x1, y1, x2, y2, or zeros in an empty slot
    landmarks: Tensor  # float32 (N, M, 5, 2): x and y of five points, or zeros
    has_box: Tensor  # bool (N, M): the boxes to learn
    has_landmarks: Tensor  # bool (N, M): the landmarks to learn
    ignore: Tensor  # bool (N, T, T): the pixels that must not be taught as background
    windows: Tensor  # float32 (N, 4): the square of the stored photo that each tile shows
    angles: Tensor  # float32 (N,): the degrees by which the picture is turned counter-clockwise about its centre
    flipped: Tensor  # bool (N,): whether it is then mirrored
    rows: Tensor  # int64 (N,): its photo's position in the manifests, or in the DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class PhotoLoader(Loader[PhotoBatch]):
    """Streams batches of square tiles. An epoch gives each photo once across all ranks and workers.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame, whose own split, faces and roles are the ones given.
        batch_size: The most tiles in a batch.
        tile: Their side, in pixels.
        tiles_per_photo: How many are cut from one decoding of a photo. It must divide `batch_size`. None takes the
            most of 8, 4, 2 and 1 that does.
        min_face: A face whose box has a shorter side than this, in the tile's pixels, is ignored.
        augment: True, or a `PhotoAugment`, varies scale, place, mirror and light. With False, each photo gives one
            tile, which shows all of it.

    The other arguments are those of `CropLoader`.

    Attributes:
        batch_size: The most photos in a batch, since steps and ranks are counted in photos.
    """

    def __init__(
        self,
        manifest: Rows,
        batch_size: int = 64,
        split: str | None = "train",
        seed: int = 0,
        *,
        tile: int = 160,
        tiles_per_photo: int | None = None,
        min_face: float = 8.0,
        shuffle: bool = True,
        augment: bool | PhotoAugment | None = True,
        transform: Transform | None = None,
        columns: ColumnNames = None,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.tile = whole_number("tile", tile, 16)
        if self.tile > _LARGEST_TILE:
            raise UserError(f"tile can be at most {_LARGEST_TILE}, not {tile}.")
        if not (isinstance(min_face, int | float | np.number) and 1 <= min_face <= self.tile):
            raise UserError(f"min_face must be from 1 to the tile's side of {tile} px, not {min_face!r}.")
        self.min_face = float(min_face)
        self.shuffle = shuffle
        self.augment = as_augment(augment, PhotoAugment())
        batch_size = whole_number("batch_size", batch_size, 1)
        self.tiles_per_photo = _tiles_per_photo(tiles_per_photo, batch_size, self.augment)

        shards, frame = open_rows(manifest, "photos", root, cache, cache_bytes)
        selection = select(shards, frame, split, where)
        shards.check_sizes(selection.shards)
        self._pool = Pool(shards, selection, None, keep_order=not shuffle)
        self._photos = photos = PhotoRows(shards, selection)
        if COMPLETE not in photos.roles:
            log.warning(
                "None of these photos is known to have all its faces labelled, so the tiles teach no background. "
                'If they have, set their source\'s role to "complete" under [build_photos.roles] in a recipe.'
            )
        settings = [self.tile, self.tiles_per_photo, self.min_face, shuffle, self.augment]
        fingerprint = [selection.shards, selection.positions, *settings, photos.roles, *photos.faces]
        per_batch = batch_size // self.tiles_per_photo
        further = read_columns(shards, frame, columns)
        super().__init__(shards, len(photos), per_batch, seed, rank, world_size, fingerprint, transform, further)

    def _batches(self, epoch: int, steps: range) -> Iterator[PhotoBatch]:
        rank = self.rank
        edges = self.edges(rank).tolist()
        with Reader(self.shards) as reader:
            order = EpochOrder(
                self._pool,
                epoch,
                draws=self.items,
                share=range(edges[0], edges[-1]),
                run=1,
                rng=partial(self.rng, _ORDER_KEY) if self.shuffle else None,
                read_ahead=partial(self._photos.read_ahead, reader),
            )
            for step in steps:
                rows = self._pool.rows_at(order[edges[step] : edges[step + 1]])
                yield self._batch(reader, rows, self.rng(_BATCH_KEY, epoch, rank, step))

    def _batch(self, reader: Reader, rows: np.ndarray, rng: np.random.Generator) -> PhotoBatch:
        photos, tile, per_photo = self._photos, self.tile, self.tiles_per_photo
        chosen = photos.indices_of(rows)
        by_photo = [self._views(photo, rng) for photo in chosen.tolist()]
        views = Views(*map(np.concatenate, zip(*by_photo, strict=True)))
        windows = views.windows
        tiles = np.empty((len(windows), tile, tile, 3), np.uint8)
        for at, photo in enumerate(chosen.tolist()):
            own = slice(at * per_photo, (at + 1) * per_photo)
            photos.image(reader, photo).cut(windows[own], tile, tiles[own])
        chosen = chosen.repeat(per_photo)
        blank_margins(tiles, views)
        targets = tile_targets(photos.faces_of(chosen), photos.roles[chosen], views, tile, self.min_face)
        images = channels_first(tiles)
        if self.augment:
            # The tiles were mirrored as they were cut.
            images, _ = replace(self.augment, mirror=False).apply(images, rng, targets.smallest_faces)
        places = windows[:, :4].astype(np.float32), windows[:, ANGLE].astype(np.float32), windows[:, FLIPPED] > 0
        return as_batch(PhotoBatch, images, *targets, *places, rows.repeat(per_photo).astype(np.int64))

    def _views(self, photo: int, rng: np.random.Generator) -> Views:
        photos = self._photos
        if self.augment is None:
            return whole_view(photos.sizes[photo])
        return random_views(
            photos.boxes_to_learn(photo),
            photos.sizes[photo],
            photos.roles[photo] == COMPLETE,
            self.tiles_per_photo,
            self.tile,
            self.min_face,
            self.augment,
            rng,
        )


def _tiles_per_photo(given: int | None, batch_size: int, augment: PhotoAugment | None) -> int:
    if given is None:
        return math.gcd(batch_size, _TILES_PER_PHOTO) if augment else 1
    count = whole_number("tiles_per_photo", given, 1)
    if count > 1 and not augment:
        raise UserError("Without augment, all of a photo's tiles would be the same. Leave tiles_per_photo out.")
    if batch_size % count:
        raise UserError(f"batch_size counts tiles, so it must be a multiple of tiles_per_photo, which is {count}.")
    return count
