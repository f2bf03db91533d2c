"""The order of an epoch, as a function of the index of a draw, so that any place in it is quick to reach.

Shards are shuffled when they are built, and are cheapest to read in long stretches. So an epoch shuffles extents
(stretches of a few megabytes), deals each rank a share of them, and shuffles short runs of rows within each window of
extents. Ranks share no extent but at the edges of their shares.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np

from mtcnn_data.core.arrays import ranges
from mtcnn_data.loaders.pool import Pool, Spans, count_up

WINDOW = 32  # extents


@dataclass
class EpochOrder:
    """The rows that one rank draws from a pool in one epoch. `order[start:stop]` gives their indices in the pool.

    Draws are counted over all ranks. With `ratio` there may be more or fewer draws than rows, so they make whole
    passes over the pool and then a partial one.

    Attributes:
        pool: The rows to draw from.
        epoch: The epoch's number.
        draws: How many rows all ranks together draw.
        share: This rank's draws. Only these can be looked up.
        run: How many neighbouring rows stay together.
        rng: Gives the generator for a key of whole numbers. None keeps the pool's order.
        read_ahead: Is told a position in each extent that will soon be needed.
    """

    pool: Pool
    epoch: int
    draws: int
    share: range
    run: int
    rng: Callable[..., np.random.Generator] | None
    read_ahead: Callable[[np.ndarray], None]

    def __post_init__(self) -> None:
        # Neighbouring draws nearly always fall in one window, so the last answers are kept.
        self._windows = lru_cache(1)(self._windows_of_pass)
        self._rows = lru_cache(1)(self._rows_of_window)

    def __getitem__(self, draws: slice) -> np.ndarray:
        pieces = []
        draw = draws.start
        while draw < draws.stop:
            pass_number = draw // len(self.pool)
            first_draws, _ = self._windows(pass_number)
            window = bisect_right(first_draws, draw) - 1
            first = first_draws[window]
            pieces.append(self._rows(pass_number, window)[draw - first : draws.stop - first])
            draw += len(pieces[-1])
        return np.concatenate(pieces)

    def _windows_of_pass(self, pass_number: int) -> tuple[list[int], list[Spans]]:
        """This rank's part of a pass, cut into windows: the first draw of each, and its extents."""
        extents = self.pool.extents
        pass_start = pass_number * len(self.pool)
        count = min(len(self.pool), self.draws - pass_start)
        if count < len(self.pool):
            # Partial passes take turns along one fixed order, so that no row repeats before all have been used.
            fixed = extents.shuffled(self.rng()) if self.rng else extents
            extents = fixed.cut(self.epoch * count, count)
        rotation = 0
        if self.rng:
            rng = self.rng(self.epoch, pass_number)
            extents = extents.shuffled(rng)
            if len(self.share) < self.draws:  # so that ranks trade rows even if there is only one extent
                rotation = int(rng.integers(count))
        start = max(self.share.start, pass_start)
        stop = min(self.share.stop, pass_start + count)
        windows = extents.cut(rotation + start - pass_start, stop - start).grouped(WINDOW)
        return list(accumulate((window.total for window in windows[:-1]), initial=start)), windows

    def _rows_of_window(self, pass_number: int, window: int) -> np.ndarray:
        _, windows = self._windows(pass_number)
        for upcoming in windows[window : window + 2]:
            self.read_ahead(self.pool.positions_at(upcoming.first))
        extents = windows[window]
        rows = ranges(extents.first, extents.length)
        if self.rng is None:
            return rows
        run_starts = self.pool.run_starts(extents, self.run)
        run_lengths = np.diff(run_starts, append=len(rows))
        extent_of_run = np.cumsum(extents.length).searchsorted(run_starts, side="right")
        order = _interleaved(extent_of_run, self.rng(self.epoch, pass_number, window, self.share.start))
        return rows[ranges(run_starts[order], run_lengths[order])]


def _interleaved(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A permutation that shuffles each group's items and spreads them evenly, so that a batch meets many groups.

    `groups` is each item's group, in rising order.
    """
    sort_key, jitter = rng.random((2, len(groups)))
    shuffled_within_groups = np.argsort(groups + sort_key)
    sizes = np.bincount(groups)
    place = (count_up(sizes) + jitter) / sizes[groups]  # 0..1
    return shuffled_within_groups[np.argsort(place)]


def apportion(sizes: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Splits each size by the shares, to within one, and without favouring any share in the long run.

    Returns:
        int64 (*sizes.shape, len(shares)).
    """
    edges = sizes[..., None] * (np.cumsum(shares) / shares.sum()) + rng.uniform(1e-6, 1 - 1e-6, (*sizes.shape, 1))
    return np.diff(edges.astype(np.int64), prepend=0)
