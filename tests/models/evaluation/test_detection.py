from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW, LANDMARKS
from mtcnn_data.sources.photo import OTHER_CLASS
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.detection import (
    GroundTruth,
    Seen,
    average_precision,
    official_lists,
    precision_recall,
    score_boxes,
    score_landmarks,
)


def detections(*boxes):
    return Faces.without_landmarks(np.array(boxes, float).reshape(-1, 4), np.linspace(0.9, 0.5, len(boxes)))


def labelled(*boxes):
    faces = np.zeros((len(boxes), FACE_WIDTH))
    faces[:, BOX] = boxes
    return faces


def test_average_precision_by_hand():
    boxes = np.array([[0.0, 0, 20, 20], [50, 0, 70, 20], [100, 0, 120, 20], [150, 0, 170, 20]])
    truth = GroundTruth(boxes, {"hard": np.array([True, True, False, True])})
    found = detections(boxes[0], boxes[2], [300, 0, 320, 20], boxes[0], boxes[1])  # hit, ignored, false, twice, hit
    assert average_precision(*precision_recall([found], [truth], "hard")) == pytest.approx(1 / 3 * 1 + 1 / 3 * 2 / 4)


def test_levels_recall_and_false_faces_by_hand(tmp_path):
    large, small, elsewhere = [0, 0, 49, 50], [100, 0, 119, 19], [300, 0, 320, 20]
    half_of_small = [100, 0, 109, 19]  # a match only because both end pixels count
    found = [detections(large, half_of_small, elsewhere), detections(large, elsewhere), detections(elsewhere)]
    stages = dict(zip(["pnet", "rnet", "onet"], found, strict=True))
    scores, _ = score_boxes(SimpleNamespace(url=str(tmp_path)), [Seen("a.jpg", labelled(large, small), stages)])
    assert scores["easy"] == {"ap": 0, "faces": 1, "recall_pnet": 1, "recall_rnet": 1, "recall_onet": 0}
    assert scores["hard"] == {"ap": 0, "faces": 2, "recall_pnet": 1, "recall_rnet": 0.5, "recall_onet": 0}
    assert (scores["false_faces"], scores["boxes_per_photo"]) == (1, [3, 2, 1])


def test_landmark_error_is_a_share_of_the_eye_distance():
    faces = labelled([0, 0, 100, 100], [200, 0, 300, 100])
    points = np.array([[30.0, 30], [70, 30], [50, 60], [35, 80], [65, 80]])
    faces[:, LANDMARKS] = points.ravel()
    points[2] += 6, 8
    scores = score_landmarks([Seen("a.jpg", faces, {"onet": Faces(faces[:1, BOX], np.ones(1), points[None])})])
    assert (scores["found"], scores["by_point"]["nose"], scores["error"]) == pytest.approx((0.5, 0.25, 0.05))


def test_the_official_lists_give_corners_and_number_their_faces_from_one(tmp_path):
    def cell(value):
        wrapped = np.empty((1, 1), object)
        wrapped[0, 0] = value
        return wrapped

    for level, numbers in {"easy": [[2]], "medium": [[1]], "hard": [[1], [2]]}.items():
        columns = {"file_list": "a", "face_bbx_list": np.array([[1, 2, 10, 20], [5, 5, 60, 70]]), "gt_list": numbers}
        savemat(tmp_path / f"wider_{level}_val.mat", {name: cell(cell(value)) for name, value in columns.items()})
    truth = official_lists(SimpleNamespace(url=str(tmp_path)))["a"]
    assert truth.boxes.tolist() == [[1, 2, 11, 22], [5, 5, 65, 75]]
    assert [counted.tolist() for counted in truth.counted.values()] == [[False, True], [True, False], [True, True]]


def test_a_box_of_another_class_is_no_face_and_takes_no_match_from_one(tmp_path):
    face, head, apart = [0, 0, 60, 60], [0, 0, 70, 70], [200, 0, 260, 60]
    faces = labelled(face, head, apart)
    faces[1:, FLAW] = OTHER_CLASS
    scores, _ = score_boxes(
        SimpleNamespace(url=str(tmp_path)), [Seen("a.jpg", faces, {"onet": detections(apart, head)})]
    )
    assert (scores["easy"]["faces"], scores["easy"]["ap"], scores["false_faces"]) == (1, 1, 0)
