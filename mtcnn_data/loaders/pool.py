"""The rows that a crop loader draws from, grouped by the extents of the shards that hold them."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import ranges
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import Selection


def count_up(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... up to each count, end to end."""
    return ranges(np.zeros_like(counts), counts)


class Spans(NamedTuple):
    """A long list of indices, held as ranges that lie end to end."""

    first: np.ndarray
    length: np.ndarray

    @property
    def total(self) -> int:
        """The number of indices."""
        return int(self.length.sum())

    def shuffled(self, rng: np.random.Generator) -> "Spans":
        """The same ranges in a random order."""
        order = rng.permutation(len(self.first))
        return Spans(self.first[order], self.length[order])

    def cut(self, start: int, count: int) -> "Spans":
        """`count` indices from the `start`th on, going round at the end."""
        start %= self.total
        first, length = np.tile(self.first, 2), np.tile(self.length, 2)
        begins = np.cumsum(length) - length
        low = (start - begins).clip(0, length)
        high = (start + count - begins).clip(0, length)
        kept = high > low
        return Spans((first + low)[kept], (high - low)[kept])

    def grouped(self, most: int) -> list["Spans"]:
        """The ranges in the fewest even groups of at most `most`."""
        groups = -(-len(self.first) // most)
        return list(map(Spans, np.array_split(self.first, groups), np.array_split(self.length, groups)))


class Pool:
    """Some rows of a selection. A row's index is its position if whole shards are selected, which takes no memory.

    Args:
        shards: The datasets.
        selection: The selected rows.
        wanted: bool (N,), those of the selected rows that the pool holds, or None for all.
        keep_order: Whether a DataFrame's rows stay in its order. Otherwise they are in the shards' order.

    Attributes:
        extents: The rows' indices, as one range for each extent.
    """

    def __init__(self, shards: Shards, selection: Selection, wanted: np.ndarray | None, keep_order: bool) -> None:
        self._shards = shards
        positions, frame_rows = selection.positions, selection.rows
        if positions is not None and wanted is not None:
            positions = positions[wanted]
            frame_rows = None if frame_rows is None else frame_rows[wanted]
        if positions is not None and frame_rows is not None and not keep_order:
            order = positions.argsort(kind="stable")
            positions, frame_rows = positions[order], frame_rows[order]
        self._positions, self._frame_rows = positions, frame_rows

        if frame_rows is not None and keep_order:
            first = np.arange(0, len(frame_rows), shards.extent_rows)
            self.extents = Spans(first, np.diff(first, append=len(frame_rows)))
        else:
            self.extents = self._extents_of(selection.shards)
        self._length = self.extents.total

    def _extents_of(self, used: np.ndarray) -> Spans:
        starts, extent_rows = self._shards.starts, self._shards.extent_rows
        counts = -(-np.diff(starts)[used] // extent_rows)
        first = np.repeat(starts[used], counts) + extent_rows * count_up(counts)
        stop = np.minimum(first + extent_rows, np.repeat(starts[used + 1], counts))
        if self._positions is not None:
            first = self._positions.searchsorted(first.astype(self._positions.dtype))
            stop = self._positions.searchsorted(stop.astype(self._positions.dtype))
        return Spans(first[stop > first], (stop - first)[stop > first])

    def __len__(self) -> int:
        return self._length

    def positions_at(self, indices: np.ndarray) -> np.ndarray:
        """Where these rows lie in the shards."""
        return indices if self._positions is None else self._positions[indices].astype(np.int64)

    def rows_at(self, indices: np.ndarray) -> np.ndarray:
        """What a batch calls these rows: their places in the DataFrame, or else their positions."""
        return self.positions_at(indices) if self._frame_rows is None else self._frame_rows[indices]

    def run_starts(self, extents: Spans, run: int) -> np.ndarray:
        """The places among these extents' rows where a new run begins. A shard is cut into runs of `run` records."""
        shard_starts = self._shards.starts[self._shards.shard_of(self.positions_at(extents.first))]
        to_whole_runs = np.repeat(-shard_starts % run, extents.length)
        runs = (self.positions_at(ranges(extents.first, extents.length)) + to_whole_runs) // run
        return np.flatnonzero(np.diff(runs, prepend=-1))
