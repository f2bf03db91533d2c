from collections import Counter

import numpy as np
import pytest

from mtcnn_data.loaders.permutation import permuted


@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
def test_every_key_gives_a_permutation(size):
    orders = permuted(np.arange(size), np.array([size]), np.arange(20)[:, None])
    assert (np.sort(orders) == np.arange(size)).all()


def test_every_four_of_eight_come_first_about_as_often():
    hands = permuted(np.arange(4), np.array([8]), np.arange(14_000)[:, None])
    counts = Counter(map(frozenset, hands.tolist())).values()
    assert len(counts) == 70 and 150 < min(counts) <= max(counts) < 260
