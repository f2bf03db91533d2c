import numpy as np

from mtcnn_models.cascade.threshold import choose_threshold
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.coco import Labels

BOXES = np.array([[50.0 * at, 0, 50 * at + 40, 40] for at in range(40)])


def found(right, false=()):
    boxes = np.vstack([BOXES[: len(right)], np.add(BOXES[: len(false)], [0, 100, 0, 100])])
    return [Faces.without_landmarks(boxes, np.array([*right, *false]))]


def chosen(start, tuned):
    return choose_threshold([Labels(BOXES, np.zeros(40, bool))], start, tuned, 0.8)


def test_the_starts_threshold_stays_where_it_does_as_well():
    assert chosen(found([0.9] * 30, [0.85]), found([0.95] * 30 + [0.5] * 2, [0.9])) == 0.8


def test_the_threshold_falls_to_keep_the_starts_recall():
    assert chosen(found([0.9] * 30), found([0.9] * 28 + [0.6] * 2, [0.7, 0.3])) == 0.6


def test_the_threshold_rises_to_keep_the_starts_false_faces():
    assert chosen(found([0.9] * 30), found([0.95] * 30, [0.855])) == 0.86


def test_a_clear_gain_moves_the_threshold():
    assert 0.2 < chosen(found([0.9] * 5), found([0.9] * 10 + [0.5] * 25, [0.6, 0.2, 0.2, 0.2])) <= 0.5
    assert chosen(found([0.9] * 30), found([0.9] * 29 + [0.3], [0.4] * 20)) > 0.4
