"""Checked reads of records from the shards of one or more datasets, by row position."""

import os
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from io import FileIO
from typing import Any

import numpy as np
import pyarrow as pa

from mtcnn_data.core.errors import DamagedShard, UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES, Cache
from mtcnn_data.store import records
from mtcnn_data.store.dataset import StoredDataset, dataset_of
from mtcnn_data.store.manifest import numbers, take
from mtcnn_data.store.records import BLOCK_ROWS

EXTENT_BYTES = 4 << 20  # the unit of read-ahead, of remote requests and of sharing among ranks
OPEN_EXTENTS = 72
_BUFFER_BYTES = 3 << 19
Manifests = storage.Location | Sequence[storage.Location]


class Shards:
    """The shards of several datasets, end to end. A position counts rows from the first."""

    def __init__(
        self, datasets: Sequence[StoredDataset], cache: storage.Location | None = None, cache_bytes: int = DEFAULT_BYTES
    ) -> None:
        if len({(d.description.content, d.description.size) for d in datasets}) != 1:
            named = ", ".join(f"{d.paths.name} ({d.description.size} px)" for d in datasets)
            raise UserError(f"Give one or more manifests of one size, not: {named or 'none'}.")
        self.datasets, self.size = datasets, datasets[0].description.size
        self.listed = [(dataset, shard) for dataset in datasets for shard in dataset.shards]
        self.urls = [dataset.paths.tar(shard.name) for dataset, shard in self.listed]
        self.seals = [int(shard.seal, 16) for _, shard in self.listed]
        self.lengths = [shard.bytes - len(records.END) for _, shard in self.listed]
        self.starts = np.cumsum([0, *(shard.rows for _, shard in self.listed)])
        self.layout = records.CropLayout(self.size)
        self.extent_rows = BLOCK_ROWS * max(1, EXTENT_BYTES // (BLOCK_ROWS * self.layout.length))
        self.crops = datasets[0].description.content == "crops"
        self.extent_bytes = self.extent_rows * self.layout.length if self.crops else EXTENT_BYTES
        self.cache = Cache(cache, cache_bytes) if any(map(storage.is_remote, self.urls)) else None

    @classmethod
    def open(cls, manifests: Any, content: str | None, root: storage.Location | None, **cache: Any) -> "Shards":
        """From one manifest, several, or a DataFrame of manifest rows with its `root`."""
        if is_frame(manifests):
            if root is None or not {"shard", "offset"} <= set(manifests.columns) or not len(manifests):
                raise UserError("A DataFrame needs rows, the columns `shard` and `offset`, and root=OUT.")
            names = sorted({dataset_of(path) for path in manifests["shard"].unique()})
            manifests = [f"{storage.normal(root)}/manifests/{name}" for name in names]
        listed = manifests if isinstance(manifests, list | tuple) else [manifests]
        return cls([StoredDataset.open(manifest, content) for manifest in listed], **cache)

    def shard_of(self, positions: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(positions, side="right") - 1

    def check_sizes(self, used: np.ndarray) -> None:
        """Fails now rather than an hour into training."""
        faults = {id(d): d.wrong_sizes() for d in self.datasets}
        for dataset, shard in (self.listed[index] for index in used):
            if fault := faults[id(dataset)].get(shard.name):
                raise fault

    def positions(self, frame: Any) -> np.ndarray:
        """Where each row of a DataFrame lies."""
        index = {shard.path: at for at, (_, shard) in enumerate(self.listed)}
        codes, paths = frame["shard"].factorize()
        if unknown := set(paths) - index.keys():
            raise UserError(f"{min(unknown)} is not among the dataset's shards. Read the manifest again.")
        shards, offsets = np.array([index[path] for path in paths])[codes], frame["offset"].to_numpy(np.int64)
        bases = np.cumsum([0, *self.lengths])
        if self.crops:
            positions = self.starts[shards] + offsets // self.layout.length
            valid = offsets % self.layout.length == 0
        else:
            stored = numbers(self.table(["offset"])["offset"]) + np.repeat(bases[:-1], np.diff(self.starts))
            positions = stored.searchsorted(bases[shards] + offsets)
            valid = stored.take(positions, mode="clip") == bases[shards] + offsets
        if not (valid & (offsets >= 0) & (offsets < np.diff(bases)[shards])).all():
            raise UserError("The DataFrame has offsets at which no record starts. Read the manifest again.")
        return positions

    def rows(self, positions: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
        """The manifest's rows at some positions, reading only the parts that hold them."""
        indices, parts = self.shard_of(positions), []
        order = indices.argsort(kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(indices[order])) + 1):
            dataset, shard = self.listed[index := indices[group[0]]]
            parts.append(take(dataset.part(shard, columns), positions[group] - self.starts[index]))
        return take(pa.concat_tables(parts), order.argsort())

    def table(self, columns: Sequence[str]) -> pa.Table:
        return pa.concat_tables(dataset.table(columns) for dataset in self.datasets)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


class Reader:
    """One process's open files. Remote shards come through the cache, an extent at a time."""

    def __init__(self, shards: Shards) -> None:
        self.shards = shards
        self._open: OrderedDict[tuple[int, int], FileIO | Future[FileIO]] = OrderedDict()
        self._pool = ThreadPoolExecutor(storage.REQUESTS)
        block = BLOCK_ROWS * shards.layout.length
        self._buffer = np.empty((max(1, _BUFFER_BYTES // block) * BLOCK_ROWS, shards.layout.length), np.uint8)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        while self._open:
            self._close_oldest()

    def _close_oldest(self) -> None:
        _close(self._open.popitem(last=False)[1])

    def _handle(self, shard: int, extent: int) -> FileIO | Future[FileIO]:
        """A local shard's file (extent -1), or a remote extent's on its way."""
        key, shards = (shard, extent), self.shards
        if key in self._open:
            self._open.move_to_end(key)
        elif extent < 0:
            self._open[key] = FileIO(shards.urls[shard])
        else:
            assert shards.cache
            start = extent * shards.extent_bytes
            stop = min(start + shards.extent_bytes, shards.lengths[shard])
            self._open[key] = self._pool.submit(shards.cache.open, shards.urls[shard], shards.seals[shard], start, stop)
        if len(self._open) > OPEN_EXTENTS:
            self._close_oldest()
        return self._open[key]

    def read_ahead(self, positions: np.ndarray) -> None:
        """Starts loading the extents that hold these crops."""
        shards = self.shards
        indices = shards.shard_of(positions)
        extents = (positions - shards.starts[indices]) // shards.extent_rows
        for shard, extent in zip(indices.tolist(), extents.tolist(), strict=True):
            if storage.is_remote(shards.urls[shard]):
                self._handle(shard, extent)
            elif hasattr(os, "posix_fadvise"):
                self._pool.submit(_advise, shards.urls[shard], extent * shards.extent_bytes, shards.extent_bytes)

    def _fill(self, shard: int, offset: int, block: memoryview, fresh: bool = False) -> int:
        shards, filled = self.shards, 0
        if shards.cache is None or not storage.is_remote(shards.urls[shard]):
            file: Any = self._handle(shard, -1)
            file.seek(offset)
            return file.readinto(block)
        for extent in range(offset // shards.extent_bytes, (offset + len(block) - 1) // shards.extent_bytes + 1):
            if fresh:
                _close(self._open.pop((shard, extent), None))
                shards.cache.forget(shards.urls[shard], shards.seals[shard], extent * shards.extent_bytes)
            file = self._handle(shard, extent)
            file.result().seek(max(offset - extent * shards.extent_bytes, 0))
            filled += file.result().readinto(block[filled:])
        return filled

    def block(self, shard: int, offset: int, block: memoryview) -> None:
        """Fills `block` and checks it. A failure is tried once more, in case the transfer was at fault."""
        url, seal = self.shards.urls[shard], self.shards.seals[shard]
        for fresh in (False, True):
            try:
                whole = self._fill(shard, offset, block, fresh) == len(block)
            except FileNotFoundError:
                raise DamagedShard(url, "is missing") from None
            if whole and records.is_intact(block, seal, offset):
                return
        raise DamagedShard(url, f"fails its checksum at byte {offset:,}" if whole else "is cut short")

    def crops(self, positions: np.ndarray, pixels: np.ndarray, targets: np.ndarray, slots: np.ndarray) -> None:
        """Copies each record's pixels and packed targets into the rows `slots` of two arrays of bytes."""
        shards, layout = self.shards, self.shards.layout
        order = positions.argsort()
        positions, slots = positions[order], slots[order]
        indices = shards.shard_of(positions)
        local = positions - shards.starts[indices]
        within = local % BLOCK_ROWS
        begins = np.ones(len(positions), bool)
        np.not_equal((positions - within)[1:], (positions - within)[:-1], out=begins[1:])
        held = ((begins.cumsum() - 1) * BLOCK_ROWS + within) % len(self._buffer)
        firsts = np.flatnonzero(begins)
        blocks = list(zip(indices[firsts].tolist(), ((local - within)[firsts] * layout.length).tolist(), strict=True))
        buffer, length, room = (
            self._buffer.reshape(-1).data,
            BLOCK_ROWS * layout.length,
            len(self._buffer) // BLOCK_ROWS,
        )
        for at in range(0, len(blocks), room):
            for start, (shard, offset) in zip(range(0, len(buffer), length), blocks[at : at + room], strict=False):
                self.block(shard, offset, buffer[start : start + min(length, shards.lengths[shard] - offset)])
            rows = slice(firsts[at], firsts[at + room] if at + room < len(blocks) else None)
            pixels[slots[rows]] = self._buffer[held[rows], layout.pixels]
            targets[slots[rows]] = self._buffer[held[rows], layout.targets]

    def faces(self, positions: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Decoded (N, S, S, 3) faces."""
        import simplejpeg

        size = self.shards.size
        images, buffer = np.empty((len(positions), size, size, 3), np.uint8), memoryview(bytearray(lengths.max()))
        places = zip(self.shards.shard_of(positions).tolist(), offsets.tolist(), lengths.tolist(), strict=True)
        for image, (shard, offset, length) in zip(images, places, strict=True):
            self.block(shard, offset, buffer[:length])
            simplejpeg.decode_jpeg(records.face_jpeg(buffer), buffer=image)
        return images


def _advise(path: str, start: int, length: int) -> None:
    with FileIO(path) as file:
        os.posix_fadvise(file.fileno(), start, length, os.POSIX_FADV_WILLNEED)


def _close(handle: FileIO | Future[FileIO] | None) -> None:
    if isinstance(handle, Future):
        handle.add_done_callback(lambda done: _close(None if done.cancelled() or done.exception() else done.result()))
    elif handle:
        handle.close()
