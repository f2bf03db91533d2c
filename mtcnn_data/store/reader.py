"""Checked reads of blocks from the shards of one or more datasets. What a block holds is for others to know."""

import os
import sys
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from io import FileIO

import numpy as np
import pyarrow as pa

from mtcnn_data.core.errors import DamagedShard, UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES, Cache
from mtcnn_data.store import tar
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.manifest import take

EXTENT_BYTES = 4 << 20  # the unit of read-ahead, of remote requests and of sharing among ranks
MAX_OPEN_FILES = 136  # `ratio` reads from a window of 32 extents for each of four kinds
Manifests = storage.Location | Sequence[storage.Location]


class Shards:
    """The shards of several datasets, end to end. A position counts rows from the first shard's first row.

    Attributes:
        kind: Of their records.
        size: The side of every picture, in pixels.
        listed: Each shard with its dataset. A shard's index is its place here, and in `urls`, `digests` and `lengths`.
        lengths: The bytes of each shard's records.
        starts: The position of each shard's first row, and then the number of rows.
    """

    def __init__(
        self, datasets: Sequence[StoredDataset], cache: storage.Location | None = None, cache_bytes: int = DEFAULT_BYTES
    ) -> None:
        if len({(d.description.content, d.description.size) for d in datasets}) != 1:
            named = ", ".join(f"{d.paths.name} ({d.description.size} px)" for d in datasets)
            raise UserError(f"Give one or more manifests of one size, not: {named or 'none'}.")
        self.datasets = datasets
        self.size = datasets[0].description.size
        self.listed = [(dataset, shard) for dataset in datasets for shard in dataset.shards]
        self.urls = [dataset.paths.tar(shard.name) for dataset, shard in self.listed]
        self.digests = [int(shard.digest, 16) for _, shard in self.listed]
        self.lengths = [shard.bytes - len(tar.END) for _, shard in self.listed]
        self.starts = np.cumsum([0, *(shard.rows for _, shard in self.listed)])
        self.kind = datasets[0].kind
        self.extent_bytes = self.kind.extent_bytes(self.size, EXTENT_BYTES)
        self.cache = Cache(cache, cache_bytes) if any(map(storage.is_remote, self.urls)) else None

    @classmethod
    def open(
        cls,
        manifests: Manifests,
        content: str | None = None,
        root: storage.Location | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> "Shards":
        """Opens one manifest or several.

        Args:
            manifests: Paths or URLs, or with `root` the names of datasets.
            content: The kind of record that they must hold, or None for any.
            root: The OUT folder of datasets that are given by name.
            cache: The folder for pieces of remote shards, or None for a temporary one.
            cache_bytes: The most that the cache holds.
        """
        listed = manifests if isinstance(manifests, list | tuple) else [manifests]
        datasets = []
        for manifest in listed:
            if not isinstance(manifest, str | os.PathLike):
                raise UserError(
                    f"A manifest is a path or a URL, not a {type(manifest).__name__}. "
                    "To load chosen rows, give one pandas DataFrame."
                )
            location = manifest if root is None else f"{storage.normal(root)}/manifests/{manifest}"
            datasets.append(StoredDataset.open(location, content))
        return cls(datasets, cache, cache_bytes)

    @property
    def extent_rows(self) -> int:
        """How many records an extent holds; about how many, where records differ in length."""
        return max(1, self.extent_bytes // self.kind.record_bytes(self.size))

    @cached_property
    def column_types(self) -> dict[str, pa.DataType]:
        """Every column that any of the manifests has, with its type in the first that has it."""
        types: dict[str, pa.DataType] = {}
        for dataset in self.datasets:
            for field in dataset.schema:
                types.setdefault(field.name, field.type)
        return types

    def shard_of(self, positions: np.ndarray) -> np.ndarray:
        """The index of the shard that holds each position."""
        return self.starts.searchsorted(positions, side="right") - 1

    def check_sizes(self, used: np.ndarray) -> None:
        """Raises DamagedShard if a shard of these indices is missing or cut: now, not an hour into training."""
        faults = {id(dataset): dataset.wrong_sizes() for dataset in self.datasets}
        for dataset, shard in (self.listed[index] for index in used):
            if fault := faults[id(dataset)].get(shard.name):
                raise fault

    def part(self, index: int, columns: Sequence[str] | None) -> pa.Table:
        """One shard's rows of its manifest. A column that only other manifests have is null."""
        dataset, shard = self.listed[index]
        if columns is None:
            return dataset.part(shard)
        held = dataset.part(shard, [name for name in columns if name in dataset.schema.names])
        absent = {name: pa.nulls(shard.rows, self.column_types[name]) for name in set(columns) - set(held.column_names)}
        return pa.table({name: absent[name] if name in absent else held[name] for name in columns})

    def rows(self, positions: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
        """The manifests' rows at some positions, in that order. Only the parts that hold them are read."""
        indices = self.shard_of(positions)
        groups = group_by_value(indices)

        def rows_of(group: np.ndarray) -> pa.Table:
            index = indices[group[0]]
            return take(self.part(index, columns), positions[group] - self.starts[index])

        return take(_joined(storage.each(rows_of, groups)), np.concatenate(groups).argsort())

    def table(self, columns: Sequence[str]) -> pa.Table:
        """Some columns of all the manifests, end to end."""
        return _joined(storage.each(lambda index: self.part(index, columns), range(len(self.listed))))


def group_by_value(values: np.ndarray) -> list[np.ndarray]:
    """For each distinct value, in rising order, the indices at which it stands."""
    order = values.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _joined(parts: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise UserError(f"These manifests disagree on a column's type. {error}. Load them one at a time.") from None


def _open_file_bound() -> int:
    """Leaves most of the process's allowance, which is 256 on macOS, to its other loaders and files."""
    if sys.platform == "win32":
        return MAX_OPEN_FILES
    import resource

    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_OPEN_FILES if allowed == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, allowed // 4)


class Reader:
    """Reads and checks blocks, with a bounded number of open files. Use it in a `with` statement.

    Remote shards come through the cache, an extent at a time.
    """

    def __init__(self, shards: Shards) -> None:
        self.shards = shards
        self._is_remote = [storage.is_remote(url) for url in shards.urls]
        self._bound = _open_file_bound()
        # Least recently used first. A local shard's key is its index; a remote extent's is (shard, extent).
        self._open: OrderedDict[int | tuple[int, int], FileIO | Future[FileIO]] = OrderedDict()
        self._threads = ThreadPoolExecutor(storage.REQUESTS)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        while self._open:
            _close(self._open.popitem()[1])

    def block(self, shard: int, offset: int, block: memoryview) -> None:
        """Fills `block` with a shard's bytes from `offset` on, and checks them.

        Raises:
            DamagedShard: If two tries fail. The second is in case the transfer was at fault.
        """
        url = self.shards.urls[shard]
        for refetch in (False, True):
            try:
                if self._is_remote[shard]:
                    filled = self._read_remote(shard, offset, block, refetch)
                else:
                    file = self._local_file(shard)
                    file.seek(offset)
                    filled = file.readinto(block)
            except FileNotFoundError:
                raise DamagedShard(url, "is missing") from None
            if filled == len(block) and tar.is_intact(block, self.shards.digests[shard], offset):
                return
        raise DamagedShard(url, f"fails its checksum at byte {offset:,}" if filled == len(block) else "is cut short")

    def read_ahead(self, shard: int, offset: int) -> None:
        """Starts loading the extent that holds a shard's byte `offset`."""
        length = self.shards.extent_bytes
        extent = offset // length
        if self._is_remote[shard]:
            self._remote_extent(shard, extent)
        elif hasattr(os, "posix_fadvise"):
            self._threads.submit(_advise, self.shards.urls[shard], extent * length, length)

    def _local_file(self, shard: int) -> FileIO:
        file = self._open.get(shard)
        if isinstance(file, FileIO):
            self._open.move_to_end(shard)
            return file
        self._make_room()
        file = self._open[shard] = FileIO(self.shards.urls[shard])
        return file

    def _remote_extent(self, shard: int, extent: int) -> Future[FileIO]:
        coming = self._open.get((shard, extent))
        if isinstance(coming, Future):
            self._open.move_to_end((shard, extent))
            return coming
        shards = self.shards
        assert shards.cache
        start = extent * shards.extent_bytes
        stop = min(start + shards.extent_bytes, shards.lengths[shard])
        self._make_room()
        coming = self._threads.submit(shards.cache.open, shards.urls[shard], shards.digests[shard], start, stop)
        self._open[shard, extent] = coming
        return coming

    def _make_room(self) -> None:
        if len(self._open) >= self._bound:
            _close(self._open.popitem(last=False)[1])

    def _read_remote(self, shard: int, offset: int, block: memoryview, refetch: bool) -> int:
        shards = self.shards
        assert shards.cache
        filled = 0
        for extent in range(offset // shards.extent_bytes, (offset + len(block) - 1) // shards.extent_bytes + 1):
            start = extent * shards.extent_bytes
            if refetch:
                _close(self._open.pop((shard, extent), None))
                shards.cache.forget(shards.urls[shard], shards.digests[shard], start)
            file = self._remote_extent(shard, extent).result()
            file.seek(max(offset - start, 0))
            filled += file.readinto(block[filled:])
        return filled


def _advise(path: str, start: int, length: int) -> None:
    with FileIO(path) as file:
        os.posix_fadvise(file.fileno(), start, length, os.POSIX_FADV_WILLNEED)


def _close(handle: FileIO | Future[FileIO] | None) -> None:
    if isinstance(handle, Future):
        handle.add_done_callback(lambda done: _close(None if done.cancelled() or done.exception() else done.result()))
    elif handle:
        handle.close()
