"""The order of an epoch, worked out a window at a time, so that any place in it is quick to reach.

Shards are shuffled when they are built. An epoch shuffles their extents, deals each rank a stretch of them,
and shuffles the blocks within each window of extents. So ranks share no extent but at their edges.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mtcnn_data.sources.columns import ranges
from mtcnn_data.store.reader import Reader, Shards

WINDOW = 32  # extents


class Spans(NamedTuple):
    """Ranges of indices, end to end."""

    first: np.ndarray
    length: np.ndarray

    @property
    def total(self) -> int:
        return int(self.length.sum())

    def shuffled(self, rng: np.random.Generator) -> "Spans":
        order = rng.permutation(len(self.first))
        return Spans(self.first[order], self.length[order])

    def stretch(self, start: int, count: int) -> "Spans":
        """`count` indices from the `start`th on, going round at the end."""
        start, length = start % self.total, np.tile(self.length, 2)
        begins = np.cumsum(length) - length
        low, high = (start - begins).clip(0, length), (start + count - begins).clip(0, length)
        return Spans((np.tile(self.first, 2) + low)[high > low], (high - low)[high > low])


class Pool(NamedTuple):
    """Rows to draw from. The spans, one to an extent, index `positions`, or are positions themselves."""

    spans: Spans
    positions: np.ndarray | None = None
    rows: np.ndarray | None = None

    @classmethod
    def of(cls, shards: Shards, used: np.ndarray, positions: np.ndarray | None, rows: np.ndarray | None) -> "Pool":
        extents = -(-np.diff(shards.starts)[used] // shards.extent_rows)
        first = np.repeat(shards.starts[used], extents) + shards.extent_rows * ranges(0 * extents, extents)
        last = np.minimum(first + shards.extent_rows, np.repeat(shards.starts[used + 1], extents))
        if positions is not None:
            first, last = (positions.searchsorted(edge.astype(positions.dtype)) for edge in (first, last))
        return cls(Spans(first[last > first], (last - first)[last > first]), positions, rows)

    def at(self, indices: np.ndarray) -> np.ndarray:
        return indices if self.positions is None else self.positions[indices].astype(np.int64)


_Window = tuple[int, Spans, np.ndarray, tuple[int, ...]]  # its place, its spans, the next one's starts, its seed


class Stream:
    """One rank's stretch of the `total` rows that an epoch draws from a pool.

    These are whole passes over the pool and then a remainder. Remainders take turns from epoch to epoch,
    so that no row repeats before all have been used.
    """

    def __init__(
        self,
        pool: Pool,
        reader: Reader,
        stretch: range,
        total: int,
        epoch: int,
        rng: Callable[..., np.random.Generator] | None,
        run: int,
    ) -> None:
        self.pool, self.reader, self.stretch, self.total = pool, reader, stretch, total
        self.epoch, self.rng, self.run = epoch, rng, run
        self._held, self._from = np.empty(0, np.int64), 0
        self._windows: Iterator[_Window] = iter(())

    def take(self, start: int, stop: int) -> np.ndarray:
        """Indices into the pool. Calls must come in rising order."""
        taken = [self._held[:0]]
        while start < stop:
            if start >= self._from + len(self._held):
                self._advance(start)
            taken.append(self._held[start - self._from : stop - self._from])
            start += len(taken[-1])
        return np.concatenate(taken)

    def _advance(self, start: int) -> None:
        while True:
            for begin, spans, following, key in self._windows:
                if start < begin + spans.total:
                    self.reader.read_ahead(self.pool.at(np.append(spans.first, following)))
                    self._from, self._held = begin, self._mixed(spans, key)
                    return
            self._windows = self._pass(start // self.pool.spans.total)

    def _pass(self, number: int) -> Iterator[_Window]:
        spans, size = self.pool.spans, self.pool.spans.total
        count, turn = min(size, self.total - number * size), 0
        if count < size:
            spans = (spans.shuffled(self.rng()) if self.rng else spans).stretch(self.epoch * count, count)
        if self.rng:
            rng = self.rng(self.epoch, number)
            spans = spans.shuffled(rng)
            turn = int(rng.integers(count)) if len(self.stretch) < self.total else 0  # ranks trade rows
        begin = max(self.stretch.start, number * size)
        spans = spans.stretch(turn + begin - number * size, min(self.stretch.stop, number * size + count) - begin)
        windows = np.array_split(np.arange(len(spans.first)), -(-len(spans.first) // WINDOW))
        for at, window in enumerate(windows):
            held = Spans(spans.first[window], spans.length[window])
            yield (begin, held, spans.first[window[-1] + 1 :][:WINDOW], (self.epoch, number, at, self.stretch.start))
            begin += held.total

    def _mixed(self, spans: Spans, key: tuple[int, ...]) -> np.ndarray:
        indices = ranges(spans.first, spans.length)
        if self.rng is None:
            return indices
        starts = self.reader.shards.starts
        bases = starts[self.reader.shards.shard_of(self.pool.at(spans.first))]
        runs = (self.pool.at(indices) + np.repeat(-bases % self.run, spans.length)) // self.run
        first = np.flatnonzero(np.diff(runs, prepend=-1))
        # Each extent's runs are shuffled and then spread evenly, so that a batch draws on as many as it can.
        rng, extent = self.rng(*key), np.cumsum(spans.length).searchsorted(first, side="right")
        count, chance = np.bincount(extent), rng.random((2, len(first)))
        order = np.argsort(extent + chance[0])[np.argsort((ranges(0 * count, count) + chance[1]) / count[extent])]
        return indices[ranges(first[order], np.diff(first, append=len(indices))[order])]


def apportion(sizes: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Splits each size by the shares, to within one, and without favouring any share in the long run."""
    edges = sizes[..., None] * (np.cumsum(shares) / shares.sum()) + rng.uniform(1e-6, 1 - 1e-6, (*sizes.shape, 1))
    return np.diff(edges.astype(np.int64), prepend=0)
