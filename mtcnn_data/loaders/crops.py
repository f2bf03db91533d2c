"""Batches of crops for P-Net, R-Net and O-Net."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch import Tensor

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import Augment, as_augment
from mtcnn_data.loaders.base import Loader, as_batch, through_pipe
from mtcnn_data.loaders.order import Pool, Spans, Stream, apportion
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.records import BLOCK_ROWS, TARGETS
from mtcnn_data.store.selection import Selection, select

_LEAST_PLACES = 16  # a batch draws on this many places in the shards, or on one for each row


class CropBatch(NamedTuple):
    images: Tensor  # uint8 (N, 3, S, S)
    labels: Tensor  # int64 (N,)
    boxes: Tensor  # float32 (N, 4)
    landmarks: Tensor  # float32 (N, 10)
    has_box: Tensor
    has_landmarks: Tensor
    rows: Tensor  # int64 positions in the manifests, or in the DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


def planar(pixels: np.ndarray) -> np.ndarray:
    """(N, S, S, 3) as contiguous (N, 3, S, S); NumPy's own transpose is ten times slower."""
    count, size = pixels.shape[:2]
    planes = np.empty((count, 3, size * size), np.uint8)
    cv2.split(pixels.reshape(count, -1, 3), [planes[:, channel] for channel in range(3)])
    return planes.reshape(count, 3, size, size)


class CropLoader(Loader[CropBatch]):
    """Streams whole batches from one manifest, several, or a DataFrame of manifest rows with its `root`.

    An epoch gives each row once across all ranks and workers. `ratio` instead fixes each batch's mix of
    negative, positive, part and landmark rows. `where` takes pyarrow filters.
    """

    def __init__(
        self,
        manifest: Any,
        batch_size: int = 512,
        split: str | None = "train",
        seed: int = 0,
        *,
        shuffle: bool = True,
        ratio: Sequence[float] | None = None,
        augment: bool | Augment | None = False,
        where: Any = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        shards = Shards.open(manifest, "crops", root, cache=cache, cache_bytes=cache_bytes)
        self.shuffle, self.augment, self.shares = shuffle, as_augment(augment, Augment()), _shares(ratio)
        selection = select(shards, manifest, split, where, labels=ratio is not None)
        shards.check_sizes(selection.shards)
        if selection.positions is None:
            items = int(np.diff(shards.starts)[selection.shards].sum())
        else:
            items = len(selection.positions)
        self.pools = [_pool(shards, selection, None, shuffle)] if ratio is None else self._by_kind(shards, selection)
        identity = (*selection[:2], shuffle, self.shares, self.augment)
        super().__init__(shards, items, batch_size, seed, rank, world_size, identity)

    def _by_kind(self, shards: Shards, selection: Selection) -> list[Pool]:
        pools = []
        for label in np.flatnonzero(self.shares):
            if not (wanted := np.asarray(selection.labels == label)).any():
                raise UserError(
                    f"The ratio asks for {geometry.KINDS[label]} rows, but there are none. Make its share 0."
                )
            pools.append(_pool(shards, selection, wanted, self.shuffle))
        return pools

    def _batches(self, epoch: int, steps: range) -> Iterator[CropBatch]:
        sizes = np.diff([self.edges(rank) for rank in range(self.world_size)])
        counts = apportion(sizes, self.shares[self.shares > 0], self.rng())  # alike in every epoch
        before, totals = counts[: self.rank].sum(axis=(0, 1)), counts.sum(axis=(0, 1))
        edges = np.cumsum([before, *counts[self.rank]], axis=0)
        run = min(BLOCK_ROWS, 1 << max(0, (self.batch_size // _LEAST_PLACES).bit_length() - 1))
        with ExitStack() as readers:
            streams = [
                Stream(
                    pool,
                    readers.enter_context(Reader(self.shards)),
                    range(edges[0, at], edges[-1, at]),
                    int(totals[at]),
                    epoch,
                    partial(self.rng, 1, at) if self.shuffle else None,
                    run,
                )
                for at, pool in enumerate(self.pools)
            ]
            for step in steps:
                yield self._batch(streams, edges[step : step + 2].T.tolist(), self.rng(2, epoch, self.rank, step))

    def _batch(self, streams: list[Stream], spans: list[list[int]], rng: np.random.Generator) -> CropBatch:
        count = sum(stop - start for start, stop in spans)
        pixels, rows = np.empty((count, self.size, self.size, 3), np.uint8), np.empty(count, np.int64)
        targets, slots = np.empty(count, TARGETS), rng.permutation(count) if self.shuffle else np.arange(count)
        for stream, (start, stop) in zip(streams, spans, strict=True):
            if stop > start:
                indices, mine, slots = stream.take(start, stop), slots[: stop - start], slots[stop - start :]
                positions = stream.pool.at(indices)
                stream.reader.crops(positions, pixels.reshape(count, -1), targets[:, None].view(np.uint8), mine)
                rows[mine] = positions if stream.pool.rows is None else stream.pool.rows[indices]
        images, boxes, landmarks = planar(pixels), targets["values"][:, :4].copy(), targets["values"][:, 4:].copy()
        has_box, has_landmarks = targets["has_box"].copy(), targets["has_landmarks"].copy()
        if self.augment:
            images, flipped = self.augment.apply(images, rng)
            boxes = geometry.mirror_offsets(boxes, flipped & has_box)
            landmarks = geometry.mirror_points(landmarks.reshape(-1, 5, 2), flipped & has_landmarks).reshape(-1, 10)
        labels = targets["label"].astype(np.int64)
        return as_batch(CropBatch, images, labels, boxes, landmarks, has_box, has_landmarks, rows)


def _shares(ratio: Sequence[float] | None) -> np.ndarray:
    shares = np.array([1] if ratio is None else ratio)
    four = shares.shape == (4,) and shares.dtype.kind in "iuf"
    if ratio is not None and not (four and shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise UserError(f"ratio needs four shares, for {', '.join(geometry.KINDS)}, such as (3, 1, 1, 2).")
    return shares.astype(np.float64)


def _pool(shards: Shards, selection: Selection, wanted: np.ndarray | None, shuffle: bool) -> Pool:
    positions, rows = (a if a is None or wanted is None else a[wanted] for a in (selection.positions, selection.rows))
    if rows is not None and positions is not None:
        if not shuffle:  # a DataFrame's own order
            first = np.arange(0, len(rows), shards.extent_rows)
            return Pool(Spans(first, np.diff(first, append=len(rows))), positions, rows)
        order = positions.argsort(kind="stable")
        positions, rows = positions[order], rows[order]
    return Pool.of(shards, selection.shards, positions, rows)
