import numpy as np
import pytest

from mtcnn_models.detection.stages import Faces
from mtcnn_models.evaluation.detection import average_precision, precision_recall


def test_average_precision_by_hand():
    truth = np.array([[0.0, 0, 20, 20], [50, 0, 70, 20], [100, 0, 120, 20], [150, 0, 170, 20]])
    found = np.array([truth[0], truth[2], [300, 0, 320, 20], truth[0], truth[1]])  # hit, ignored, false, twice, hit
    photos = [(Faces(found, np.array([0.9, 0.8, 0.7, 0.6, 0.5]), None), truth, np.array([True, True, False, True]))]
    assert average_precision(*precision_recall(photos)) == pytest.approx(1 / 3 * 1 + 1 / 3 * 2 / 4)
