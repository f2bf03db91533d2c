import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtcnn_data.core import geometry

seeds = st.integers(0, 2**32 - 1)


def some_windows(rng, count=20):
    windows = geometry.windows_at(rng.uniform(0, 500, (count, 2)), rng.uniform(5, 200, count))
    windows[:, geometry.ANGLE], windows[:, geometry.FLIPPED] = rng.uniform(-180, 180, count), rng.random(count) < 0.5
    return windows


def some_boxes(rng, count):
    corners = rng.uniform(0, 100, (count, 2))
    return np.column_stack([corners, corners + np.exp(rng.uniform(1, 4.5, (count, 2)))])


@given(seeds)
def test_decoding_undoes_encoding(seed):
    rng = np.random.default_rng(seed)
    windows, boxes, points = some_windows(rng), some_boxes(rng, 20), rng.uniform(0, 500, (20, 5, 2))
    assert np.allclose(geometry.decode_boxes(geometry.encode_boxes(boxes, windows), windows), boxes)
    assert np.allclose(geometry.decode_points(geometry.encode_points(points, windows), windows), points)


@given(seeds)
def test_two_mirrors_restore_box_and_landmarks(seed):
    rng, yes = np.random.default_rng(seed), np.ones(9, bool)
    offsets, points = rng.normal(size=(9, 4)), rng.random((9, 5, 2))
    assert np.allclose(geometry.mirror_offsets(geometry.mirror_offsets(offsets, yes), yes), offsets)
    assert np.allclose(geometry.mirror_points(geometry.mirror_points(points, yes), yes), points)


def test_a_mirror_swaps_the_sides():
    yes, points = np.ones(1, bool), np.arange(10.0).reshape(1, 5, 2) / 10
    assert geometry.mirror_offsets(np.array([[0.1, 0.2, 0.3, 0.4]]), yes).tolist() == [[-0.3, 0.2, -0.1, 0.4]]
    assert np.allclose(
        geometry.mirror_points(points, yes), [[[0.8, 0.3], [1, 0.1], [0.6, 0.5], [0.2, 0.9], [0.4, 0.7]]]
    )
