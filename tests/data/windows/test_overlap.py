import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import iou

from mtcnn_data.core import geometry
from mtcnn_data.windows.overlap import match, nms

seeds = st.integers(0, 2**32 - 1)


def some_boxes(rng, count):
    corners = rng.uniform(0, 100, (count, 2))
    return np.column_stack([corners, corners + np.exp(rng.uniform(1, 4.5, (count, 2)))])


@given(seeds, st.sampled_from([0.3, 0.5, 0.7]), st.booleans())
def test_suppression_equals_the_plain_greedy_loop(seed, limit, of_smaller):
    rng = np.random.default_rng(seed)
    boxes, scores, kept = some_boxes(rng, 80), rng.random(80), []
    areas = geometry.sides(boxes).prod(axis=1)

    def overlap(a, b):
        share = iou(boxes[a], boxes[b])
        return share * (areas[a] + areas[b]) / (1 + share) / min(areas[a], areas[b]) if of_smaller else share

    for index in np.argsort(-scores):
        kept += [index] * all(overlap(index, other) <= limit for other in kept)
    assert nms(boxes, scores, limit, of_smaller)[0].tolist() == kept


@given(seeds)
def test_matching_gives_the_highest_iou(seed):
    rng = np.random.default_rng(seed)
    a, b = some_boxes(rng, 10), some_boxes(rng, 7)
    assert np.allclose(match(a, b)[1], [max(iou(x, y) for y in b) for x in a])
