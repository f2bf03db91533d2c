"""Random permutations that are looked up an index at a time, without being made whole."""

import numpy as np

_ROUNDS = 16  # each moves an index with probability one half


def permuted(indices: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each index goes under the permutation of `range(size)` that its key chooses. The arrays broadcast.

    This is the swap-or-not shuffle. A round pairs every index with its mirror image about a random pivot, and a coin
    that both see says whether the two change places.
    """
    sizes = sizes.astype(np.uint64)
    indices = indices.astype(np.uint64)
    keys = keys.astype(np.uint64)
    for round_number in range(_ROUNDS):
        keys = _hashed(keys + round_number)
        partners = (keys % sizes + sizes - indices) % sizes
        swapped = _hashed(keys + np.maximum(indices, partners)) >= 2**63
        indices = np.where(swapped, partners, indices)
    return indices.astype(np.int64)


def _hashed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing function, on uint64."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)
