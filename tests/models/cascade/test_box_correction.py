import numpy as np
import pytest

from mtcnn_data.demo.drawing import draw
from mtcnn_models import Detector
from mtcnn_models.cascade.box_correction import fit_correction, store_correction, with_correction
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.boxes import ScoredPhoto
from mtcnn_models.evaluation.coco import Labels

BOX = np.array([[20.0, 40, 100, 140]])


def scored(faces, labelled):
    return ScoredPhoto("a.jpg", Labels(labelled, np.zeros(len(labelled), bool)), faces, faces)


def turned_head(turn):
    """Its label is higher than the face, and lies further back the more the nose points forward."""
    landmarks = np.array([[[45.0, 75], [75, 75], [60 + turn, 95], [48, 115], [72, 115]]])
    return scored(Faces(BOX, np.ones(1), landmarks), BOX + np.array([-8 - turn / 2, -30, 8 - turn / 2, 0]))


HEADS = [turned_head(turn) for turn in np.linspace(-30, 30, 100)]


def test_it_follows_the_pose_and_is_not_led_astray_by_a_bad_label():
    bad = scored(HEADS[0].faces, BOX + 25)
    missed = scored(HEADS[0].faces[:0], BOX)
    for photo in with_correction(HEADS[::33], fit_correction([*HEADS, bad, missed])):
        assert photo.candidates.boxes == pytest.approx(photo.labels.boxes, abs=1.5)


def test_too_few_faces_give_none():
    assert not fit_correction(HEADS[:19]).any()


def test_without_landmarks_it_is_a_constant():
    plain = [scored(Faces.without_landmarks(BOX, np.ones(1)), photo.labels.boxes) for photo in HEADS]
    (photo,) = with_correction(plain[:1], fit_correction(plain))
    assert photo.faces.boxes[0] == pytest.approx([12, 10, 108, 140], abs=1)


@pytest.mark.parametrize("weights", [None, "pyramid"])
def test_once_stored_it_moves_a_detectors_boxes_and_not_its_landmarks(weights):
    pixels, correction = draw(5, np.random.default_rng(5), 240, 200, 80).pixels, fit_correction(HEADS)
    detector = Detector(weights, threshold=0.3)
    before = detector(pixels)[:1]
    store_correction(detector.stages, correction)
    after, (wanted,) = detector(pixels)[:1], with_correction([scored(before, BOX)], correction)
    assert after.boxes == pytest.approx(wanted.faces.boxes, abs=3) and after.boxes[0, 1] < before.boxes[0, 1] - 20
    assert after.landmarks == pytest.approx(before.landmarks, abs=1)
