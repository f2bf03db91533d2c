"""Small NumPy operations that planning uses on whole columns."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest

T = TypeVar("T")
TEXT = np.dtypes.StringDType()  # a quarter of the memory of Python's strings


def ranges(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Concatenates `range(first[i], first[i] + count[i])` for every i."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def hashes(texts: Iterable[str], seed: int = 0) -> np.ndarray:
    """A uint64 for each text, the same on every machine."""
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(xxh3_64_intdigest, encoded, repeat(seed)), np.uint64)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items, and then the rest. `itertools.batched` needs Python 3.12."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def slices(length: int, size: int) -> Iterator[slice]:
    """Cuts `range(length)` into slices of at most `size`."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def spans(rows: np.ndarray, weights: np.ndarray, most: int) -> list[np.ndarray]:
    """Cuts `rows` into runs whose weights add up to about `most`."""
    run = np.cumsum(weights) // most
    return np.split(rows, np.flatnonzero(np.diff(run)) + 1) if len(rows) else []


class Lookup:
    """Finds many keys at once in a column of keys. Unlike a dict, it takes only 16 bytes for each."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = keys.argsort(kind="stable")
        self._sorted = keys[self._order]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each key: the first row that holds it, or -1, and how many rows do."""
        if not len(self._sorted):
            return np.full(len(keys), -1), np.zeros(len(keys), np.int64)
        rising = keys.argsort()  # searching in order is several times as fast, since it stays in the processor's cache
        start, stop = np.empty((2, len(keys)), np.int64)
        start[rising] = self._sorted.searchsorted(keys[rising])
        stop[rising] = self._sorted.searchsorted(keys[rising], side="right")
        return np.where(stop > start, self._order.take(start, mode="clip"), -1), stop - start

    def rows(self, key: np.generic) -> np.ndarray:
        """All the rows that hold one key."""
        return self._order[self._sorted.searchsorted(key) : self._sorted.searchsorted(key, side="right")]
