import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtcnn_data.core import geometry
from mtcnn_data.images.align import TEMPLATE, aligned

seeds = st.integers(0, 2**32 - 1)


def some_windows(rng, count=20):
    windows = geometry.windows_at(rng.uniform(0, 500, (count, 2)), rng.uniform(5, 200, count))
    windows[:, geometry.ANGLE], windows[:, geometry.FLIPPED] = rng.uniform(-180, 180, count), rng.random(count) < 0.5
    return windows


@given(seeds)
def test_alignment_finds_the_window_that_shows_the_template(seed):
    window = some_windows(np.random.default_rng(seed), 1)
    window[:, geometry.FLIPPED] = 0
    assert np.allclose(aligned(geometry.decode_points(TEMPLATE[None], window)[0]), window)
