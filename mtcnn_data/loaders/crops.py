"""Batches of crops for P-Net, R-Net and O-Net."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import Augment, as_augment
from mtcnn_data.loaders.base import Loader
from mtcnn_data.loaders.batch import as_batch, channels_first, through_pipe
from mtcnn_data.loaders.columns import ColumnNames, read_columns
from mtcnn_data.loaders.order import EpochOrder, apportion
from mtcnn_data.loaders.pool import Pool
from mtcnn_data.loaders.transform import Transform
from mtcnn_data.records.crops.layout import BLOCK_ROWS, TARGETS, pack_targets
from mtcnn_data.records.crops.reader import CropReader
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.selection import Filters, Rows, Selection, open_rows, select

_LEAST_RUNS = 16  # a batch draws on this many places in the shards, or on one for each row
_ORDER_KEY, _BATCH_KEY = 1, 2  # keep the random streams apart


class CropBatch(NamedTuple):
    """N crops of side S, with their targets."""

    images: Tensor  # uint8 (N, 3, S, S), RGB
    labels: Tensor  # int64 (N,): 0 negative, 1 positive, 2 part, 3 landmark
    boxes: Tensor  # float32 (N, 4): (face edge - crop edge) / side, or zeros
    landmarks: Tensor  # float32 (N, 10): x and y of five points, 0..1 from the crop's top left, or zeros
    has_box: Tensor  # bool (N,)
    has_landmarks: Tensor  # bool (N,)
    rows: Tensor  # int64 (N,): positions in the manifests, or in the DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class CropLoader(Loader[CropBatch]):
    """Streams whole batches of crops. An epoch gives each row once across all ranks and workers.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame of manifest rows. A DataFrame's own split, labels and
            targets are the ones given.
        batch_size: The most rows in a batch.
        split: "train", "val", "test", or None for all rows.
        seed: Of the order and the augmentation.
        shuffle: False keeps the order of the manifests or of the DataFrame.
        ratio: The shares of negative, positive, part and landmark rows in each batch. Scarce kinds then repeat.
        augment: True, or an `Augment`, mirrors and recolours the crops.
        transform: A function from a batch to what is given instead. The global generators of torch, NumPy and Python
            are seeded for each call, and put back after it.
        columns: The names of further columns. Each batch then ends in a field `columns`, a dict of their values.
        where: pyarrow filters, such as `[("iou", ">", 0.7)]`.
        root: For a DataFrame, the folder that holds `manifests` and `shards`.
        rank: None takes torch.distributed's, at the time of use.
        world_size: Likewise.
        cache: The folder for pieces of remote shards, or None for a temporary one.
        cache_bytes: The most that the cache holds.
    """

    def __init__(
        self,
        manifest: Rows,
        batch_size: int = 512,
        split: str | None = "train",
        seed: int = 0,
        *,
        shuffle: bool = True,
        ratio: Sequence[float] | None = None,
        augment: bool | Augment | None = False,
        transform: Transform | None = None,
        columns: ColumnNames = None,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        shards, frame = open_rows(manifest, "crops", root, cache, cache_bytes)
        self.shuffle = shuffle
        self.augment = as_augment(augment, Augment())
        self.shares = _shares(ratio)
        selection = select(shards, frame, split, where, labels=ratio is not None)
        shards.check_sizes(selection.shards)
        if ratio is None:
            self._pools = [Pool(shards, selection, None, keep_order=not shuffle)]
        else:
            self._pools = self._pools_by_kind(shards, selection)

        # By the DataFrame's row. They are None unless edited, since every record holds its own.
        self._labels: np.ndarray | None = None
        self._targets: np.ndarray | None = None
        if frame is not None and frame.has_edits(["label"]):
            self._labels = frame.labels
        if frame is not None and frame.has_edits(TARGET_COLUMNS):
            self._targets = pack_targets(np.zeros(len(frame)), frame.targets())
        edits = [values.view(np.uint8) for values in (self._labels, self._targets) if values is not None]

        items = len(self._pools[0]) if selection.positions is None else len(selection.positions)
        fingerprint = [selection.shards, selection.positions, shuffle, self.shares, self.augment, *edits]
        further = read_columns(shards, frame, columns)
        super().__init__(shards, items, batch_size, seed, rank, world_size, fingerprint, transform, further)

    def _pools_by_kind(self, shards: Shards, selection: Selection) -> list[Pool]:
        labels = selection.labels
        assert labels is not None
        if labels.min() < 0 or labels.max() >= len(geometry.KINDS):
            raise UserError(f"ratio needs labels from 0 to 3, but `label` runs from {labels.min()} to {labels.max()}.")
        pools = []
        for label in np.flatnonzero(self.shares):
            wanted = labels == label
            if not wanted.any():
                kind = geometry.KINDS[label]
                raise UserError(f"The ratio asks for {kind} rows, but there are none. Make its share 0.")
            pools.append(Pool(shards, selection, wanted, keep_order=not self.shuffle))
        return pools

    def _batches(self, epoch: int, steps: range) -> Iterator[CropBatch]:
        rank = self.rank
        sizes = np.diff([self.edges(each) for each in range(self.world_size)])
        counts = apportion(sizes, self.shares[self.shares > 0], self.rng())  # (rank, step, pool), alike in every epoch
        # (step + 1, pool): the draw from each pool at which each of this rank's batches begins
        first_draws = np.cumsum([counts[:rank].sum(axis=(0, 1)), *counts[rank]], axis=0)
        longest_run = max(1, self.batch_size // _LEAST_RUNS)
        run = min(BLOCK_ROWS, 2 ** (longest_run.bit_length() - 1))  # a power of two, so that it lies in one block
        # Batches get a transposed copy of the pixels, so one buffer serves them all.
        buffer = np.empty((sizes.max(), self.size, self.size, 3), np.uint8)
        with Reader(self.shards) as reader:
            crops = CropReader(reader)
            orders = [
                EpochOrder(
                    pool,
                    epoch,
                    draws=int(counts[..., index].sum()),
                    share=range(first_draws[0, index], first_draws[-1, index]),
                    run=run,
                    rng=partial(self.rng, _ORDER_KEY, index) if self.shuffle else None,
                    read_ahead=crops.read_ahead,
                )
                for index, pool in enumerate(self._pools)
            ]
            for step in steps:
                draws = zip(orders, *first_draws[step : step + 2].tolist(), strict=True)
                drawn = [(order.pool, order[start:stop]) for order, start, stop in draws if stop > start]
                pixels = buffer[: sizes[rank, step]]
                yield self._batch(crops, drawn, pixels, self.rng(_BATCH_KEY, epoch, rank, step))

    def _batch(
        self, crops: CropReader, drawn: list[tuple[Pool, np.ndarray]], pixels: np.ndarray, rng: np.random.Generator
    ) -> CropBatch:
        """Reads the drawn indices of each pool, by way of the buffer `pixels`."""
        count = len(pixels)
        slots = rng.permutation(count) if self.shuffle else np.arange(count)
        targets = np.empty(count, TARGETS)
        crops.read(np.concatenate([pool.positions_at(indices) for pool, indices in drawn]), pixels, targets, slots)
        rows = np.empty(count, np.int64)
        rows[slots] = np.concatenate([pool.rows_at(indices) for pool, indices in drawn])

        labels = targets["label"].astype(np.int64) if self._labels is None else self._labels[rows]
        if self._targets is not None:
            targets = self._targets[rows]
        images = channels_first(pixels)
        boxes, landmarks = targets["values"][:, :4].copy(), targets["values"][:, 4:].copy()
        has_box, has_landmarks = targets["has_box"].copy(), targets["has_landmarks"].copy()
        if self.augment:
            images, flipped = self.augment.apply(images, rng)
            boxes = geometry.mirror_offsets(boxes, flipped & has_box)
            landmarks = geometry.mirror_points(landmarks.reshape(-1, 5, 2), flipped & has_landmarks).reshape(-1, 10)
        return as_batch(CropBatch, images, labels, boxes, landmarks, has_box, has_landmarks, rows)


def _shares(ratio: Sequence[float] | None) -> np.ndarray:
    """Each pool's share of a batch. Without a ratio there is one pool."""
    if ratio is None:
        return np.ones(1)
    shares = np.array(ratio)
    are_four_numbers = shares.shape == (4,) and shares.dtype.kind in "iuf"
    if not (are_four_numbers and shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise UserError(f"ratio needs four shares, for {', '.join(geometry.KINDS)}, such as (3, 1, 1, 2).")
    return shares.astype(np.float64)
